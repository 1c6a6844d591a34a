package runner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/race"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

func upload(t testing.TB, model *runner.Model, contents *tensor.Tensor) []*runner.Buffer {
	t.Helper()
	buffer := model.NewBuffer()
	require.NoError(t, buffer.Upload(contents))
	return []*runner.Buffer{buffer}
}

func download(t *testing.T, buffer *runner.Buffer) *tensor.Tensor {
	t.Helper()
	contents, err := buffer.Download()
	require.NoError(t, err)
	return contents
}

func oneEmpty(model *runner.Model) []*runner.Buffer { return []*runner.Buffer{model.NewBuffer()} }

func TestExecute(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		x, y := upload(t, model, matrix(1, 2, 3, 4)), oneEmpty(model)
		require.NoError(t, model.Execute(t.Context(), "", upload(t, model, matrix(5, 5, 5, 5)), y))
		require.NoError(t, model.Execute(t.Context(), "", x, y))
		assert.Equal(t, matrix(2, 6, 6, 12), download(t, y[0]))
		assert.Equal(t, matrix(1, 2, 3, 4), download(t, x[0]))

		require.NoError(t, model.Execute(t.Context(), "", y, y), "a result may be an argument")
		into := matrix(0, 0, 0, 0)
		require.NoError(t, y[0].DownloadTo(into))
		assert.Equal(t, matrix(4, 18, 12, 36), into)

		require.NoError(t, x[0].Upload(matrix(1, 1, 2, 2, 3, 3)))
		require.NoError(t, model.Execute(t.Context(), "", x, y), "a batch that has to be split")
		assert.Equal(t, matrix(2, 3, 4, 6, 6, 9), download(t, y[0]))
		assert.EqualError(t, y[0].DownloadTo(into), "the buffer holds float32[3,2], but the tensor is float32[2,2]")

		require.NoError(t, model.Execute(t.Context(), "lookup", upload(t, model, tensors.Vector([]string{"b"})), y))
		assert.Equal(t, bundletest.Spec(tensor.Int32, 1), y[0].Spec())
	})
}

func TestResultsThatRepeatOrAreArgumentsAreNotOverwritten(t *testing.T) {
	bundletest.Register("swap", bundletest.Func(func(_ *device.Call, args, results []device.Buffer) error {
		copy(results[1].Host, args[0].Host)
		copy(results[0].Host, args[1].Host)
		results[1].Host[0]++
		return nil
	}))
	b, spec := bundletest.New("swap"), bundletest.Spec(tensor.Uint8)
	b.Cluster("func f(%a u8[], %b u8[]) { return %b %a }")
	ports := bundletest.Ports{"a": spec, "b": spec}
	b.ShapeSet("f", ports, ports, false, "r2, r3 = launch #0 r0, r1; return r2, r3")
	model := load(t, b)
	pair := append(upload(t, model, tensors.Scalar(uint8(10))), upload(t, model, tensors.Scalar(uint8(20)))...)
	require.NoError(t, model.Execute(t.Context(), "", pair, pair))
	assert.Equal(t, tensors.Scalar(uint8(20)), download(t, pair[0]))
	assert.Equal(t, tensors.Scalar(uint8(11)), download(t, pair[1]))

	twice := upload(t, model, tensors.Scalar(uint8(0)))
	require.NoError(t, model.Execute(t.Context(), "", pair, append(twice, twice[0])))
	assert.Equal(t, tensors.Scalar(uint8(21)), download(t, twice[0]))
}

func TestFillingABufferLeavesTheStateAlone(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		step, total := upload(t, model, tensors.Scalar(int32(1))), oneEmpty(model)
		require.NoError(t, model.Execute(t.Context(), "count", step, total))
		require.NoError(t, total[0].Upload(tensors.Scalar(int32(50))))
		require.NoError(t, model.Execute(t.Context(), "count", step, total))
		require.NoError(t, model.Reset())
		_, err := count(model, 30)
		require.NoError(t, err)
		assert.Equal(t, tensors.Scalar(int32(12)), download(t, total[0]))
	})
}

func TestAFailureLeavesNoHalfWrittenResult(t *testing.T) {
	model := load(t, bundletest.Sample("interp"))
	y := upload(t, model, matrix(9, 9, 9, 9))
	require.Error(t, model.Execute(t.Context(), "", upload(t, model, matrix(0, 0, 0, 0)), y))
	_, err := y[0].Download()
	assert.EqualError(t, err, "the buffer is empty")
}

func TestWrongBuffers(t *testing.T) {
	model, other := load(t, bundletest.Sample("interp")), load(t, bundletest.Sample("interp"))
	x, y := upload(t, model, matrix(1, 2, 3, 4)), oneEmpty(model)
	for want, c := range map[string][2][]*runner.Buffer{
		"it needs 1 argument and 1 result buffers, but got 1 and 0": {x, nil},
		`input "x": the buffer is empty`:                            {y, y},
		`input "x": the buffer does not come from this model`:       {upload(t, other, matrix(1, 2, 3, 4)), y},
		`output "y": the buffer does not come from this model`:      {x, {nil}},
		`input "x": expected float32, but got string`:               {upload(t, model, tensors.Scalar("")), y},
		`input "x": expected shape [-1,2], but got []`:              {upload(t, model, tensors.Scalar(float32(1))), y},
	} {
		assert.ErrorContains(t, model.Execute(t.Context(), "", c[0], c[1]), want)
	}
}

func TestProfileNamesNodes(t *testing.T) {
	model := load(t, bundletest.Sample("interp"))
	steps, err := model.Profile(t.Context(), "", upload(t, model, matrix(1, 2, 3, 4)), oneEmpty(model))
	require.NoError(t, err)
	last := steps[len(steps)-1]
	want := runner.Step{Name: "mul f32[2,2]", Nodes: []string{"scale"}, Runs: 1, Elapsed: last.Elapsed, Bytes: 48}
	assert.Equal(t, want, last)

	steps, err = model.Profile(t.Context(), "lookup", upload(t, model, tensors.Vector([]string{"a"})), oneEmpty(model))
	require.NoError(t, err)
	require.Len(t, steps, 1)
	assert.True(t, steps[0].Host)
	assert.Equal(t, []string{"my/LookupTableFindV2"}, steps[0].Nodes)
}

// loadIdle returns the sample on a device that does nothing, which leaves the runner's own cost.
func loadIdle(t testing.TB) *runner.Model {
	bundletest.Register("idle", bundletest.Func(func(*device.Call, []device.Buffer, []device.Buffer) error { return nil }))
	return load(t, bundletest.Sample("idle"))
}

func TestSteadyStateAllocations(t *testing.T) {
	if race.Enabled {
		t.Skip("under the race detector, sync.Pool drops what it is given")
	}
	model, ctx := loadIdle(t), t.Context()
	for signature, input := range map[string]*tensor.Tensor{"": matrix(1, 2, 3, 4), "count": tensors.Scalar(int32(1))} {
		args, results, output := upload(t, model, input), oneEmpty(model), tensors.Clone(input)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			require.NoError(t, args[0].Upload(input))
			require.NoError(t, model.Execute(ctx, signature, args, results))
			require.NoError(t, results[0].DownloadTo(output))
		}), "signature %q", signature)
	}
	inputs := tensor.Map{"x": matrix(1, 2, 3, 4)}
	const mapParts, tensorParts = 2, 3
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		_, err := model.Run(ctx, "", inputs)
		require.NoError(t, err)
	}), float64(mapParts+tensorParts))
}

func BenchmarkOverhead(b *testing.B) {
	model, ctx := loadIdle(b), b.Context()
	inputs := tensor.Map{"x": matrix(1, 2, 3, 4)}
	x, step, results := upload(b, model, inputs["x"]), upload(b, model, tensors.Scalar(int32(1))), oneEmpty(model)
	measure := func(name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	measure("execute", func() error { return model.Execute(ctx, "serving_default", x, results) })
	measure("execute-stateful", func() error { return model.Execute(ctx, "count", step, results) })
	measure("run", func() error {
		_, err := model.Run(ctx, "serving_default", inputs)
		return err
	})
}
