package runner_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

func load(t testing.TB, b *bundletest.Builder) *runner.Model {
	t.Helper()
	data, err := b.Bytes()
	require.NoError(t, err)
	model, err := runner.Load(data)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

// onEachMemory tests the sample bundle on the host's memory and on a card's.
func onEachMemory(t *testing.T, test func(t *testing.T, model *runner.Model)) {
	bundletest.Register("card", &bundletest.Card{})
	for _, target := range []string{"interp", "card"} {
		t.Run(target, func(t *testing.T) { test(t, load(t, bundletest.Sample(target))) })
	}
}

func matrix(values ...float32) *tensor.Tensor { return tensor.Of(values, len(values)/2, 2) }

func count(model *runner.Model, step int32) (int32, error) {
	outputs, err := model.Run(context.Background(), "count", tensor.Map{"step": tensors.Scalar(step)})
	if err != nil {
		return 0, err
	}
	return tensors.Data[int32](outputs["total"])[0], nil
}

func TestOpenAndRun(t *testing.T) {
	data, err := bundletest.Sample("interp").Bytes()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "sample.kiln")
	require.NoError(t, os.WriteFile(path, data, 0o400))
	model, err := runner.Open(path, runner.WithThreads(2), runner.WithDevice("interp"))
	require.NoError(t, err)
	outputs, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(1, 2, 3, 4)})
	require.NoError(t, err)
	require.NoError(t, model.Close())
	assert.Equal(t, tensor.Map{"y": matrix(2, 6, 6, 12)}, outputs, "outputs outlive the mapping")
	assert.Equal(t, runner.Device{Target: "interp", Name: "IR interpreter"}, model.Device())
}

func TestSignatures(t *testing.T) {
	model := load(t, bundletest.Sample("interp"))
	rows := func(n int) []tensor.Spec { return []tensor.Spec{bundletest.Spec(tensor.Float32, n, 2)} }
	want := runner.Signature{
		Key:    "serving_default",
		Inputs: []runner.Port{{Key: "x", Spec: rows(-1)[0]}}, Outputs: []runner.Port{{Key: "y", Spec: rows(-1)[0]}},
		ShapeSets: []runner.ShapeSet{
			{Inputs: rows(2), Outputs: rows(2), AnyBatch: true}, {Inputs: rows(4), Outputs: rows(4), AnyBatch: true},
		},
	}
	all := model.Signatures()
	require.Len(t, all, 4)
	assert.Equal(t, want, all[0])
	assert.True(t, all[1].Stateful)
	all[0].ShapeSets[0].Inputs[0].Shape[0] = 99
	again, err := model.Signature("")
	require.NoError(t, err)
	assert.Equal(t, want, again, "a description is a copy")
}

func TestDefaultSignature(t *testing.T) {
	b := bundletest.Sample("interp")
	b.Signatures = b.Signatures[1:2]
	only, err := load(t, b).Signature("")
	require.NoError(t, err)
	assert.Equal(t, "count", only.Key)

	b = bundletest.Sample("interp")
	b.Signatures = b.Signatures[1:3]
	_, err = load(t, b).Run(t.Context(), "", nil)
	assert.EqualError(t, err, "the bundle has no default signature\n  hint: choose one of \"count\", \"lookup\"")
}

func TestWrongInputs(t *testing.T) {
	model, x := load(t, bundletest.Sample("interp")), matrix(1, 2, 3, 4)
	const place = `signature "serving_default"`
	for _, c := range []struct {
		inputs tensor.Map
		want   string
	}{
		{nil, `: no value is given for "x"` + "\n" + `  hint: the signature's inputs are "x"`},
		{tensor.Map{"X": x}, `: no value is given for "x", and there is no input named "X"` + "\n" +
			`  hint: the signature's inputs are "x"`},
		{tensor.Map{"x": x, "z": x}, `: there is no input named "z"` + "\n" + `  hint: the signature's inputs are "x"`},
		{tensor.Map{"x": nil}, `, input "x": the tensor is nil`},
		{tensor.Map{"x": tensor.Of([]float32{1}, 2, 2)}, `, input "x": shape [2,2] needs 4 values, but the tensor has 1`},
		{tensor.Map{"x": tensor.Of([]float64{1, 2}, 1, 2)},
			`, input "x": expected float32, but got float64` + "\n  hint: convert it with tensor.Convert"},
		{tensor.Map{"x": tensor.Of([]float32{1, 2, 3}, 1, 3)}, `, input "x": expected shape [-1,2], but got [1,3]` +
			"\n  hint: the bundle was compiled for x=[2,2] or x=[4,2]"},
		{tensor.Map{"x": matrix(1, 2, 3, -4)}, `, node "positive" (Op): x must be positive`},
	} {
		_, err := model.Run(t.Context(), "", c.inputs)
		assert.EqualError(t, err, place+c.want)
	}
	_, err := model.Run(t.Context(), "predict", nil)
	assert.EqualError(t, err, `the bundle has no signature "predict"`+"\n"+
		`  hint: choose one of "serving_default", "count", "lookup", "insert"`)
}

func TestOptionalInput(t *testing.T) {
	b := bundletest.Sample("interp")
	b.Signatures[1].Inputs[0].Default = b.Stored(tensors.Scalar(int32(5)))
	model := load(t, b)
	outputs, err := model.Run(t.Context(), "count", nil)
	require.NoError(t, err)
	assert.Equal(t, tensors.Scalar(int32(15)), outputs["total"])
	total := model.NewBuffer()
	require.NoError(t, model.Execute(t.Context(), "count", []*runner.Buffer{nil}, []*runner.Buffer{total}))
	assert.Equal(t, tensors.Scalar(int32(20)), download(t, total))
	_, err = model.Run(t.Context(), "count", tensor.Map{"stop": tensors.Scalar(int32(1))})
	assert.ErrorContains(t, err, `"count": there is no input named "stop"`)
}

func TestVariablesPersistRollBackAndReset(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		expect := func(step, want int32) {
			t.Helper()
			total, err := count(model, step)
			require.NoError(t, err)
			assert.Equal(t, want, total)
		}
		expect(1, 11)
		expect(2, 13)
		_, err := count(model, 200)
		require.EqualError(t, err, `signature "count", node "limit" (Op): 213 is too much`)
		expect(3, 16)
		require.NoError(t, model.Reset())
		expect(1, 11)
	})
}

func TestTablesPersistRollBackAndReset(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		insert := func(word string, id int32) error {
			_, err := model.Run(t.Context(), "insert", tensor.Map{"word": tensors.Scalar(word), "id": tensors.Scalar(id)})
			return err
		}
		expect := func(want ...int32) {
			t.Helper()
			outputs, err := model.Run(t.Context(), "lookup", tensor.Map{"words": tensors.Vector([]string{"a", "c", "d"})})
			require.NoError(t, err)
			assert.Equal(t, want, tensors.Data[int32](outputs["ids"]))
		}
		expect(1, -1, -1)
		require.NoError(t, insert("c", 3))
		require.Error(t, insert("d", 400))
		require.Error(t, insert("a", 400))
		expect(1, 3, -1)
		require.NoError(t, model.Reset())
		expect(1, -1, -1)
	})
}

func TestConcurrentCalls(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		const callers = 64
		var running sync.WaitGroup
		var totals sync.Map
		for i := range callers {
			running.Go(func() {
				x := float32(i + 1)
				for range 10 {
					outputs, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(x, x, 1, 1, x, 1)})
					assert.NoError(t, err)
					assert.Equal(t, matrix(2*x, 3*x, 2, 3, 2*x, 3), outputs["y"])
					_, err = count(model, 1000)
					assert.Error(t, err)
				}
				total, err := count(model, 1)
				assert.NoError(t, err)
				_, repeated := totals.LoadOrStore(total, true)
				assert.False(t, repeated, "two calls saw the same state")
			})
		}
		running.Wait()
		total, err := count(model, 0)
		require.NoError(t, err)
		assert.Equal(t, int32(10+callers), total)
	})
}

// loadGated returns a model whose launches announce themselves and then wait for the gate to close.
func loadGated(t *testing.T) (model *runner.Model, entered, gate chan struct{}, finished *atomic.Int32) {
	entered, gate, finished = make(chan struct{}, 10), make(chan struct{}), new(atomic.Int32)
	bundletest.Register("gated", bundletest.Func(func(*device.Call, []device.Buffer, []device.Buffer) error {
		entered <- struct{}{}
		<-gate
		finished.Add(1)
		return nil
	}))
	return load(t, bundletest.Sample("gated")), entered, gate, finished
}

func TestCallsOverlapAndCloseWaitsForThem(t *testing.T) {
	model, entered, gate, finished := loadGated(t)
	var running sync.WaitGroup
	for range 2 {
		running.Go(func() {
			_, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(1, 2, 3, 4)})
			assert.NoError(t, err)
		})
		<-entered
	}
	buffer := model.NewBuffer()
	running.Go(func() {
		assert.NoError(t, model.Close())
		assert.Equal(t, int32(2), finished.Load())
	})
	close(gate)
	running.Wait()

	_, err := model.Run(t.Context(), "", nil)
	assert.ErrorIs(t, err, runner.ErrClosed)
	assert.ErrorIs(t, model.Reset(), runner.ErrClosed)
	assert.ErrorIs(t, model.Execute(t.Context(), "", nil, nil), runner.ErrClosed)
	assert.ErrorIs(t, buffer.Upload(matrix(1, 2)), runner.ErrClosed)
}

func TestWaitingForATurnCanBeCancelled(t *testing.T) {
	model, entered, gate, _ := loadGated(t)
	var running sync.WaitGroup
	running.Go(func() {
		_, err := count(model, 1)
		assert.NoError(t, err)
	})
	<-entered
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := model.Run(cancelled, "count", tensor.Map{"step": tensors.Scalar(int32(1))})
	assert.ErrorIs(t, err, context.Canceled)
	close(gate)
	running.Wait()
}

func TestLoadLeanRefusesHostOps(t *testing.T) {
	data, err := bundletest.Sample("interp").Bytes()
	require.NoError(t, err)
	_, err = runner.LoadLean(data)
	assert.ErrorContains(t, err, `node "my/LookupTableFindV2" (LookupTableFindV2): it runs on the host`)
}
