package codegen_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// combiner returns a fold that suits the sketch's data type, and whose result depends on every element.
func (b *sketch) combiner() ir.Op {
	if b.dtype == tensor.Bool {
		return ir.Xor
	}
	return ir.Add
}

func (b *sketch) indices(shape ...int) *ir.Value {
	// Test inputs are small, so this spreads them from just below 0 to just past 40.
	x := b.Param(ir.Type{DType: tensor.Int32, Shape: shape})
	spread := b.Add(b.Mul(x, b.Like(x, 7)), b.Iota(tensor.Int32, shape, 0))
	return b.Sub(b.Apply(ir.Rem, spread, b.Like(x, 43)), b.Like(x, 1))
}

var unmoving = window(1, 1, 1, 0, 0)

// schedules has a case for each way in which threads share a fusion other than a product.
var schedules = map[string]func(b *sketch) *ir.Value{
	"broadcast":            func(b *sketch) *ir.Value { return b.Max(b.input(9, 14, 12), b.input(12)) },
	"misaligned parts":     func(b *sketch) *ir.Value { return b.Concat(1, b.input(40, 3), b.input(40, 64), b.input(40, 6)) },
	"transpose":            func(b *sketch) *ir.Value { return b.Transpose(b.input(2, 45, 33), 0, 2, 1) },
	"transpose of a block": func(b *sketch) *ir.Value { return b.Transpose(b.input(6, 7, 2, 5, 9), 3, 4, 2, 0, 1) },
	"short rows":           func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(300, 3), 1) },
	"rows":                 func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(21, 200), 1) },
	"long rows":            func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(3, 1501), 1) },
	"columns":              func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(2, 70, 44), 1) },
	"few columns":          func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(700, 3), 0) },
	"outer and inner axes": func(b *sketch) *ir.Value { return b.Reduce(b.combiner(), b.input(9, 5, 24), 0, 2) },
	"short scan":           func(b *sketch) *ir.Value { return b.Scan(b.combiner(), b.input(5, 9, 7), 1) },
	"long scan":            func(b *sketch) *ir.Value { return b.Scan(b.combiner(), b.input(2, 700), 1) },
	"gather":               func(b *sketch) *ir.Value { return b.Gather(b.input(40, 12), 0, b.indices(50)) },
	"colliding scatter": func(b *sketch) *ir.Value {
		return b.Scatter(ir.Invalid, b.input(40, 8), b.input(103, 8), b.indices(103))
	},
	"folding scatter": func(b *sketch) *ir.Value {
		columns := b.Param(ir.Type{DType: tensor.Uint8, Shape: []int{90}})
		return b.Scatter(b.combiner(), b.input(40, 3), b.input(90), b.indices(90), columns)
	},
	"pool": func(b *sketch) *ir.Value {
		return b.Pool(ir.Max, b.input(2, 30, 37, 16), []ir.WindowDim{unmoving, window(3, 2, 1, 1, 1), same3, unmoving})
	},
	"wide pool": func(b *sketch) *ir.Value {
		return b.Pool(ir.Max, b.input(9, 40), []ir.WindowDim{window(2, 1, 3, 1, 0), window(13, 3, 1, 7, 9)})
	},
}

func TestCUDASchedules(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		for name, body := range schedules {
			for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.Int64, tensor.Int8, tensor.Bool} {
				t.Run(fmt.Sprint(name, "/", dtype), func(t *testing.T) {
					target.check(t, build(dtype, body))
					target.small().check(t, build(dtype, body))
				})
			}
		}
	})
}

func TestCUDADepthwiseSharesLoads(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		for _, w := range []ir.WindowDim{same3, window(5, 2, 1, 1, 2), window(3, 1, 2, 2, 2)} {
			target.small().check(t, build(tensor.Float32, func(b *sketch) *ir.Value {
				return b.conv(b.input(1, 22*w.Stride, 15*w.Stride, 32), 32, 32, w, w)
			}))
		}
	})
}

func TestCUDASplitsLongReductions(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		for _, axes := range [][]int{{0, 1, 2, 3}, {0, 1, 2}, {1, 3}} {
			f := build(tensor.Int32, func(b *sketch) *ir.Value { return b.Reduce(ir.Add, b.input(1, 60, 2, 1200), axes...) })
			if len(axes) != 3 {
				assert.Equal(t, [][]string{{"reduce"}, {"reduce"}}, target.launches(t, f))
			}
			target.check(t, f)
		}
	})
}

func (b *sketch) layerNorm(x *ir.Value) *ir.Value {
	last := x.Rank() - 1
	mean := func(x *ir.Value) *ir.Value {
		return b.Div(b.ReduceKeepDims(ir.Add, x, last), b.Like(x, float64(x.Shape()[last])))
	}
	centred := b.Sub(x, mean(x))
	scale := b.Apply(ir.Rsqrt, b.Add(mean(b.Mul(centred, centred)), b.Like(x, 1e-3)))
	return b.Add(b.Mul(b.Mul(centred, scale), b.weight(x.Shape()[last])), b.weight(x.Shape()[last]))
}

func TestCUDANormalizesInOneKernel(t *testing.T) {
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		for _, shape := range [][]int{{1, 1000}, {3, 45, 100}, {5, 3001}} {
			for _, f := range []*ir.Func{
				build(tensor.Float32, func(b *sketch) *ir.Value { return b.softmax(b.input(shape...)) }),
				build(tensor.Float32, func(b *sketch) *ir.Value { return b.layerNorm(b.Add(b.input(shape...), b.input(shape...))) }),
			} {
				assert.Len(t, target.launches(t, f), 1, "%v", f)
				target.check(t, f)
			}
		}
	})
}

func TestCUDALoopsTakeTheirCountersByValue(t *testing.T) {
	f, err := ir.Parse(`func f(%x i32[4,3], %limit i32[]) {
		%loop = for %x %limit count=1 {
			func outer(%i i32[] range=[0,4], %x i32[4,3], %limit i32[]) {
				%ok = lt %i %limit
				%c = check %ok %i text="row {} is too far"
				%choice = case %i %x {
					func first(%x i32[4,3]) { %y = neg %x; return %y }
					func later(%x i32[4,3]) { %y = add %x %x; return %y }
				}
				%chosen = result %choice
				%loop = for %chosen %i count=1 {
					func inner(%j i32[] range=[1,3], %x i32[4,3], %i i32[]) {
						%product = mul %i %j
						%cell = reshape %product : i32[1,1]
						%y = dynamic_update %x %cell %i %j
						return %y
					}
				}
				%y = result %loop
				return %y
			}
		}
		%y = result %loop
		return %y
	}`)
	require.NoError(t, err)
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		c := irtest.WithInputs(f, 1)
		for _, limit := range []int32{4, 2} {
			backendtest.Check(t, target.Target, f, []*tensor.Tensor{c.Args[0], tensor.Of([]int32{limit})}, nil)
		}
	})
}

// The simulator counts what would slow a card down.
func TestCUDAKernelsUseMemoryWell(t *testing.T) {
	t.Parallel()
	dense := func(b *sketch) *ir.Value { return b.relu(b.Dot(b.input(64, 256), b.weight(256, 64))) }
	cases := map[string]func(b *sketch) *ir.Value{
		"dense":      dense,
		"two inputs": func(b *sketch) *ir.Value { return b.Dot(b.input(64, 64), b.Transpose(b.input(64, 64), 1, 0)) },
		"conv":       func(b *sketch) *ir.Value { return b.conv(b.relu(b.input(1, 8, 8, 64)), 32, 1, same3, same3) },
		"transpose":  func(b *sketch) *ir.Value { return b.Transpose(b.input(64, 96), 1, 0) },
		"columns":    func(b *sketch) *ir.Value { return b.Reduce(ir.Add, b.input(64, 256), 0) },
	}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		for _, precision := range precisions[:3] {
			var report ptxsim.Report
			simulator := cudatest.Simulator(t, cudacode.SM90)
			simulator.Report = func(string) *ptxsim.Report { return &report }
			newGPUTarget(cudacode.SM90, simulator).precision(precision).checkRounded(t, build(tensor.Float32, cases[name]))
			assert.Zero(t, report.BankConflicts, "%s in %s: %v", name, precisionName(precision), report)
			assert.Zero(t, report.ExcessSectors, "%s in %s: %v", name, precisionName(precision), report)
			assert.Positive(t, report.GlobalSectors)
		}
	}
}

func generate(t *testing.T, f *ir.Func, target string, options backend.Options) (*backend.Executable, error) {
	unit, err := backend.Plan(t.Context(), f, machine.ByTarget[target], "test", options)
	require.NoError(t, err)
	return backend.Generate(t.Context(), unit, target, options)
}

func TestCUDARefusesWhatItCannotIndex(t *testing.T) {
	huge := build(tensor.Int8, func(b *sketch) *ir.Value { return b.Neg(b.input(1<<16, 1<<15)) })
	_, err := generate(t, huge, cudacode.SM80, backend.Options{})
	require.ErrorIs(t, err, limits.ErrExceeded)
	assert.ErrorContains(t, err, "2147483648 elements")

	// Addresses have 64 bits, and pairs that are only summed are never counted.
	for _, body := range []func(b *sketch) *ir.Value{
		func(b *sketch) *ir.Value { return b.Transpose(b.input(1<<15, 3<<14), 1, 0) },
		func(b *sketch) *ir.Value {
			return b.Reduce(ir.Add, b.Sub(b.input(2048, 1, 512), b.input(4096, 512)), 2)
		},
	} {
		_, err = generate(t, build(tensor.Int16, body), cudacode.SM80, backend.Options{})
		assert.NoError(t, err)
	}
}
