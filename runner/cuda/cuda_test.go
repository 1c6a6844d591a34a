package cuda_test

import (
	"bytes"
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/simcard"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/race"
	"github.com/kiln-aot/kiln/runner"
	_ "github.com/kiln-aot/kiln/runner/cuda"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	digits    = "../../testdata/digits/"
	signature = "serving_default"
	target    = cudacode.SM80
)

func compile(t *testing.T, path string, source savedmodel.Options, options compiler.Options) []byte {
	model, err := savedmodel.Open(path, source)
	require.NoError(t, err)
	defer model.Close()
	var bundle bytes.Buffer
	_, err = compiler.Compile(t.Context(), model, options, &bundle)
	require.NoError(t, err)
	return bundle.Bytes()
}

func compileDigits(t *testing.T, batches []int, targets ...string) []byte {
	return compile(t, digits+"model", savedmodel.Options{}, compiler.Options{Batch: batches, Targets: targets})
}

func load(t *testing.T, api driver.API, bundle []byte, options ...runner.Option) *runner.Model {
	cudatest.Install(t, api)
	model, err := runner.Load(bundle, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

func recorded(file, key string) []float32 {
	return diag.Must(tensor.Values[float32](diag.Must(tensor.ReadFile(digits+file, nil))[key]))
}

func images(count int) *tensor.Tensor {
	return tensor.Of(recorded("inputs.npz", "image")[:64*count], count, 8, 8, 1)
}

// classify compares the first images' results with TensorFlow's.
func classify(t *testing.T, model *runner.Model, count int) {
	outputs, err := model.Run(t.Context(), signature, tensor.Map{"image": images(count)})
	require.NoError(t, err)
	got := diag.Must(tensor.Values[float32](outputs["probabilities"]))
	assert.InDeltaSlice(t, recorded("expected.npz", "probabilities")[:10*count], got, 1e-5)
}

func TestAModelWithSeveralBatchSizes(t *testing.T) {
	bundle := compileDigits(t, []int{1, 2}, target, "interp")
	cudatest.EachAPI(t, target, func(t *testing.T, api driver.API) {
		model := load(t, api, bundle)
		assert.Equal(t, target, model.Device().Target)
		assert.Contains(t, model.Device().Name, "GPU 0, ")
		for _, count := range []int{1, 2, 3} {
			classify(t, model, count)
		}
	})
}

func TestAnIndexOutOfRange(t *testing.T) {
	graph := graphtest.Write(t, t.TempDir(), `
		x = Placeholder dtype=f32 shape=[3]
		i = Placeholder dtype=i32 shape=[2]
		y = GatherV2 x i i32:0`)
	bundle := compile(t, graph, savedmodel.Options{Fetches: []string{"y"}}, compiler.Options{Targets: []string{target}})
	cudatest.EachAPI(t, target, func(t *testing.T, api driver.API) {
		model := load(t, api, bundle)
		pick := func(indices ...int32) (tensor.Map, error) {
			return model.Run(t.Context(), signature, tensor.Map{"x": tensor.Of([]float32{5, 6, 7}, 3), "i": tensor.Of(indices, 2)})
		}
		_, err := pick(1, 1<<30)
		assert.ErrorContains(t, err, `node "y"`)
		assert.ErrorContains(t, err, "1073741824")
		outputs, err := pick(2, 0)
		require.NoError(t, err)
		assert.Equal(t, []float32{7, 5}, diag.Must(tensor.Values[float32](outputs["y"])))
	})
}

func TestChoiceOfTarget(t *testing.T) {
	bundle := compileDigits(t, []int{1}, cudacode.SM80, cudacode.SM90, "interp")
	machine := simcard.New(75, 89, 90, 120)
	for device, want := range map[string]string{"": "interp", "cuda:1": "cuda-sm80", "cuda:2": "cuda-sm90", "cuda:3": "cuda-sm90"} {
		model := load(t, machine, bundle, runner.WithDevice(device))
		assert.Equal(t, want, model.Device().Target, device)
		classify(t, model, 1)
		require.NoError(t, model.Close())
	}
	assert.Empty(t, machine.Live())

	_, err := runner.Load(bundle, runner.WithDevice("cuda"))
	assert.ErrorContains(t, err, "cuda-sm80: it needs compute capability 8.0, and GPU 0, simulated sm_75 has 7.5")

	full := cudatest.Simulator(t, target)
	full.MemoryBytes = 1000
	device := load(t, full, bundle).Device()
	assert.Equal(t, "interp", device.Target)
	require.Len(t, device.Skipped, 2)
	assert.Contains(t, device.Skipped[1], "bytes of weights: Allocate: CUDA_ERROR_OUT_OF_MEMORY")
}

func TestShapeSetsShareWeights(t *testing.T) {
	allocations := func(batches ...int) int {
		machine := cudatest.Simulator(t, target)
		load(t, machine, compileDigits(t, batches, target))
		return machine.Live()["allocation"]
	}
	assert.Equal(t, allocations(1), allocations(1, 2))
}

func TestRunningOutOfMemory(t *testing.T) {
	machine := cudatest.Simulator(t, target)
	model, plenty := load(t, machine, compileDigits(t, []int{1}, target)), machine.MemoryBytes
	machine.MemoryBytes = 0
	_, err := model.Run(t.Context(), signature, tensor.Map{"image": images(1)})
	assert.ErrorContains(t, err, "has no room for")
	machine.MemoryBytes = plenty
	classify(t, model, 1)
}

// idle is an API whose steady-state calls do nothing, and whose others panic.
type idle struct{ driver.API }

func (idle) PushContext(driver.Context) error               { return nil }
func (idle) PopContext() error                              { return nil }
func (idle) LaunchGraph(driver.Exec, driver.Stream) error   { return nil }
func (idle) CopyToCard(uint64, []byte, driver.Stream) error { return nil }
func (idle) CopyToHost([]byte, uint64, driver.Stream) error { return nil }
func (idle) SynchronizeStream(driver.Stream) error          { return nil }

func TestTheSteadyStateAllocatesNothing(t *testing.T) {
	machine := cudatest.Simulator(t, target)
	switched := &struct{ driver.API }{machine}
	model := load(t, switched, compileDigits(t, []int{1}, target))
	args, results := []*runner.Buffer{model.NewBuffer()}, []*runner.Buffer{model.NewBuffer()}
	image, answer := images(1), tensor.Of(make([]float32, 10), 1, 10)
	call := func() {
		require.NoError(t, args[0].Upload(image))
		require.NoError(t, model.Execute(context.Background(), signature, args, results))
		require.NoError(t, results[0].DownloadTo(answer))
	}
	call()
	classify(t, model, 1)
	before := machine.Calls()
	call()
	classify(t, model, 1)
	after := machine.Calls()
	maps.DeleteFunc(after, func(name string, count int) bool { return count == before[name] })
	for _, costly := range []string{"Allocate", "AllocatePinned", "CreateStream", "Instantiate", "Launch"} {
		assert.NotContains(t, after, costly)
	}

	call()
	switched.API = idle{}
	defer func() { switched.API = machine }()
	if allocations := testing.AllocsPerRun(10, call); !race.Enabled {
		assert.Zero(t, allocations)
	}
}
