package codegen_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/tensor"
)

// gpuTarget is a CUDA target on the simulator or on a card.
type gpuTarget struct{ backendtest.Target }

func newGPUTarget(name string, api driver.API) gpuTarget {
	open := func() (driver.API, error) { return api, nil }
	return gpuTarget{backendtest.Target{Name: name, Driver: cuda.NewDriver(open), Machine: machine.ByTarget[name], Slow: true}}
}

// eachGPU runs a test on the simulator, and on a card if there is one.
func eachGPU(t *testing.T, name string, test func(t *testing.T, target gpuTarget)) {
	t.Parallel()
	cudatest.EachAPI(t, name, func(t *testing.T, api driver.API) { test(t, newGPUTarget(name, api)) })
}

// with returns the target with a changed model of the card.
func (target gpuTarget) with(change func(card *machine.GPU)) gpuTarget {
	model, card := *target.Machine, *target.Machine.GPU
	change(&card)
	model.GPU, target.Machine = &card, &model
	return target
}

// small returns the target with a card so small that small tensors take the paths meant for large ones.
func (target gpuTarget) small() gpuTarget {
	return target.with(func(card *machine.GPU) { card.Processors = 1 })
}

func (target gpuTarget) precision(precision ir.Precision) gpuTarget {
	target.Options.Precision = string(precision)
	return target
}

func (target gpuTarget) feature(feature machine.Feature) gpuTarget {
	target.Options.GPUFeatures = []string{string(feature)}
	return target
}

func (target gpuTarget) without(passes ...string) gpuTarget {
	target.Options.Passes.Disabled = passes
	return target
}

// check compares a function with the interpreter on random inputs.
func (target gpuTarget) check(t *testing.T, f *ir.Func) {
	t.Helper()
	c := irtest.WithInputs(f, 1)
	backendtest.Check(t, target.Target, f, c.Args, c.Weights)
}

// launches returns the names of the stages of each launch.
func (target gpuTarget) launches(t *testing.T, f *ir.Func) (names [][]string) {
	t.Helper()
	unit, err := backend.Plan(t.Context(), f, target.Machine, "test", target.Options)
	require.NoError(t, err)
	plan.Walk(unit.Plan.Steps, func(step *plan.Step) {
		var stages []string
		for _, stage := range step.Stages() {
			stages = append(stages, stage.Name())
		}
		if step.Kind == plan.Launch {
			names = append(names, stages)
		}
	})
	return names
}

// sketch is a builder that numbers its weights.
type sketch struct {
	*ir.Builder
	dtype   tensor.DType
	weights int
}

func build(dtype tensor.DType, body func(b *sketch) *ir.Value) *ir.Func {
	b := &sketch{Builder: ir.NewBuilder("test"), dtype: dtype}
	return b.Finish(body(b))
}

func (b *sketch) input(shape ...int) *ir.Value { return b.Param(ir.Type{DType: b.dtype, Shape: shape}) }

func (b *sketch) weight(shape ...int) *ir.Value {
	b.weights++
	return b.Weight(b.weights-1, ir.Type{DType: b.dtype, Shape: shape})
}

func TestCUDAConforms(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) { backendtest.Conform(t, target.Target, 40) })
}

func TestCUDAOnRandomGraphs(t *testing.T) {
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		variants := []gpuTarget{
			target.small(), target.without("merge-launches"),
			target.small().without("merge-launches", "spread-products"), target.feature(machine.FusedProducts),
		}
		irtest.Each(t, 100, func(t *testing.T, c *irtest.Case, answer *irtest.Answer) {
			require.NoError(t, answer.Check(backendtest.Run(t, variants[c.Func.Len()%len(variants)].Target, c)))
		})
	})
}
