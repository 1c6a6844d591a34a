package codegen_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/ops/opstest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

var precisions = []ir.Precision{ir.Exact, ir.TF32, ir.F16, ir.BF16}

func precisionName(precision ir.Precision) string {
	if precision == ir.Exact {
		return "exact"
	}
	return string(precision)
}

// withRounding returns f with the arguments of its products rounded, where the target may do that.
func withRounding(f *ir.Func, precision ir.Precision) *ir.Func {
	return ir.Rewrite(f, func(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
		if precision != ir.Exact && machine.IsTiledProduct(v) && !machine.IsMatrixVector(v) && v.DType() == tensor.Float32 {
			for i, arg := range args {
				args[i] = b.Convert(b.RoundTo(arg, precision), tensor.Float32)
			}
		}
		return b.Copy(v, args...)
	})
}

// checkRounded holds a function, whose products take exactly known values, to the accuracy of float32 once
// those are rounded. Truncating them, or rounding more or less than they should be, fails.
func (target gpuTarget) checkRounded(t *testing.T, f *ir.Func) {
	t.Helper()
	c := irtest.WithInputs(f, 1)
	for _, input := range slices.Concat(c.Args, c.Weights) {
		for i := 0; input.DType() == tensor.Float32 && i < len(input.Bytes()); i += 4 {
			input.Bytes()[i] |= 1 // so that none is a tie, which may go either way
		}
	}
	rounded := irtest.Case{Func: withRounding(f, ir.Precision(target.Options.Precision)), Args: c.Args, Weights: c.Weights}
	answer, err := rounded.Answer()
	require.NoError(t, err)
	require.Equal(t, 1.0, answer.Sharpness(5e-5))
	require.NoError(t, answer.Check(backendtest.Run(t, target.Target, c)))
}

func window(size, stride, dilation, low, high int) ir.WindowDim {
	return ir.WindowDim{Size: size, Stride: stride, Dilation: dilation, Low: low, High: high}
}

func (b *sketch) conv(x *ir.Value, outputs, groups int, windows ...ir.WindowDim) *ir.Value {
	var filter []int
	for _, w := range windows {
		filter = append(filter, w.Size)
	}
	return b.Conv(x, b.weight(append(filter, x.Shape()[x.Rank()-1]/groups, outputs)...), windows, groups)
}

func (b *sketch) relu(x *ir.Value) *ir.Value { return b.Max(x, b.Like(x, 0)) }

var same3 = window(3, 1, 1, 1, 1)

// products has a case for each way in which a side can reach shared memory, or a result can leave registers.
var products = map[string]func(b *sketch) *ir.Value{
	"dense layer with a residual": func(b *sketch) *ir.Value {
		return b.relu(b.Add(b.Add(b.Dot(b.input(2, 19, 72), b.weight(72, 40)), b.weight(40)), b.input(2, 19, 40)))
	},
	"odd sizes":             func(b *sketch) *ir.Value { return b.Dot(b.input(33, 45), b.weight(45, 19)) },
	"even sizes":            func(b *sketch) *ir.Value { return b.Dot(b.input(9, 50), b.weight(50, 22)) },
	"half a step":           func(b *sketch) *ir.Value { return b.Dot(b.input(70, 16), b.weight(16, 24)) },
	"two inputs in a batch": func(b *sketch) *ir.Value { return b.Dot(b.input(3, 17, 40), b.input(3, 40, 20)) },
	"transposed sides": func(b *sketch) *ir.Value {
		return b.Transpose(b.Dot(b.Transpose(b.input(48, 20), 1, 0), b.Transpose(b.input(24, 48), 1, 0)), 1, 0)
	},
	"misaligned slice": func(b *sketch) *ir.Value { return b.Dot(b.SliceAxis(b.input(20, 40), 1, 3, 32), b.weight(32, 16)) },
	"computed left side": func(b *sketch) *ir.Value { // which is stored as halves for those precisions
		return b.Dot(b.relu(b.input(21, 200)), b.weight(200, 24))
	},
	"constant left side": func(b *sketch) *ir.Value {
		x := b.input(20, 12)
		return b.Dot(b.BroadcastTo(b.Like(x, 0.75), tensor.Shape{5, 20}), x)
	},
	"padded convolution": func(b *sketch) *ir.Value { return b.conv(b.relu(b.input(2, 5, 6, 16)), 24, 1, same3, same3) },
	"three channels": func(b *sketch) *ir.Value {
		return b.conv(b.input(1, 13, 12, 3), 16, 1, window(5, 2, 1, 1, 2), window(5, 2, 1, 2, 2))
	},
	"one channel": func(b *sketch) *ir.Value { return b.conv(b.input(2, 40, 1), 8, 1, window(20, 4, 1, 6, 5)) },
	"dilated and grouped": func(b *sketch) *ir.Value {
		return b.conv(b.input(1, 7, 7, 12), 18, 2, window(3, 1, 2, 2, 2), same3)
	},
	"three dimensions": func(b *sketch) *ir.Value {
		return b.conv(b.input(1, 3, 4, 5, 4), 3, 1, same3, window(2, 2, 1, 0, 0), same3)
	},
	"narrow groups": func(b *sketch) *ir.Value { return b.conv(b.input(1, 6, 6, 12), 12, 3, same3, same3) },
	"shallow":       func(b *sketch) *ir.Value { return b.Dot(b.input(30, 5), b.weight(5, 12)) },
	"one row":       func(b *sketch) *ir.Value { return b.Dot(b.input(1, 300), b.weight(300, 50)) },
	"one column":    func(b *sketch) *ir.Value { return b.Dot(b.input(50, 70), b.input(70, 1)) },
}

func TestCUDAProducts(t *testing.T) {
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		for name, body := range products {
			for _, precision := range precisions {
				t.Run(name+"/"+precisionName(precision), func(t *testing.T) {
					target.precision(precision).checkRounded(t, build(tensor.Float32, body))
				})
			}
			for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float64, tensor.Int8} {
				t.Run(fmt.Sprint(name, "/", dtype), func(t *testing.T) { target.check(t, build(dtype, body)) })
			}
		}
	})
}

func TestCPUsEmulateThePrecisionOfAGPU(t *testing.T) {
	hosts, err := backend.ResolveTargets(nil)
	require.NoError(t, err)
	if machine.ByTarget[hosts[0]] == nil {
		t.Skip("this machine runs no generated code")
	}
	host := gpuTarget{nativeTarget(hosts[0])}
	for _, name := range []string{"dense layer with a residual", "three channels", "one row"} {
		f := build(tensor.Float32, products[name])
		for _, precision := range precisions[1:] {
			host.precision(precision).feature(machine.EmulatePrecision).checkRounded(t, f)
			host.precision(precision).check(t, f)
		}
	}
}

func TestCUDAProductTiles(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		for i, tile := range target.Machine.GPU.Tiles {
			// There are two tiles of rows, the second partial, and more steps than stages.
			f := build(tensor.Float32, func(b *sketch) *ir.Value {
				return b.conv(b.input(1, tile.Rows+3, 72), tile.Columns-4*(i%2), 1, same3)
			})
			only := target.with(func(card *machine.GPU) { card.Tiles = []machine.ProductTile{tile} }).without("spread-products")
			for _, precision := range []ir.Precision{ir.Exact, ir.TF32, precisions[2+i%2]} {
				if precision != ir.Exact || tile.SuitsScalarCores() {
					t.Run(fmt.Sprint(tile, precisionName(precision)), func(t *testing.T) {
						only.precision(precision).checkRounded(t, f)
					})
				}
			}
		}
	})
}

func TestCUDASplitsDeepProducts(t *testing.T) {
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		for name, body := range map[string]func(b *sketch) *ir.Value{
			"dot":  func(b *sketch) *ir.Value { return b.relu(b.Dot(b.input(2, 5, 1024), b.weight(1024, 20))) },
			"conv": func(b *sketch) *ir.Value { return b.relu(b.conv(b.input(1, 4, 4, 128), 20, 1, same3, same3)) },
		} {
			for _, precision := range precisions[:3] {
				f, target := build(tensor.Float32, body), target.precision(precision)
				assert.Equal(t, [][]string{{name}, {"map"}}, target.launches(t, f))
				target.checkRounded(t, f)
			}
		}
	})
}

// The recorded cases that run on tensor cores come as near TensorFlow's answers as rounding lets them.
func TestCUDARecordedProductsInTF32(t *testing.T) {
	eachGPU(t, cudacode.SM80, func(t *testing.T, target gpuTarget) {
		ran := 0
		for _, p := range opstest.Programs() {
			c := &irtest.Case{Func: p.Func, Args: p.Args}
			exact, err := c.Interpret(t.Context(), p.Func)
			if err != nil || withRounding(p.Func, ir.TF32).Len() == p.Func.Len() {
				continue
			}
			require.NoError(t, p.Check(exact, nil), p.Name)
			got, err := backendtest.Run(t, target.precision(ir.TF32).Target, c)
			require.NoError(t, err, p.Name)
			for i := range exact {
				assert.Less(t, relativeError(got[i], exact[i]), 2e-3, p.Name)
			}
			ran++
		}
		assert.Greater(t, ran, 5)
	})
}

// relativeError returns the greatest difference, as a share of the greatest value. NaNs must match.
func relativeError(got, want *tensor.Tensor) float64 {
	var difference, size float64
	values := tensors.Floats(got)
	for i, wanted := range tensors.Floats(want) {
		if values[i] != wanted && (!math.IsNaN(wanted) || !math.IsNaN(values[i])) {
			difference, size = max(difference, math.Abs(values[i]-wanted)), max(size, math.Abs(wanted))
		}
	}
	return difference / max(size, math.SmallestNonzeroFloat32)
}

// checkNear compares a function in a lowered precision with the exact result.
func (target gpuTarget) checkNear(t *testing.T, c *irtest.Case) {
	t.Helper()
	want, err := c.Interpret(t.Context(), c.Func)
	require.NoError(t, err)
	got, err := backendtest.Run(t, target.Target, c)
	require.NoError(t, err)
	tolerance := map[ir.Precision]float64{ir.Exact: 1e-5, ir.TF32: 3e-3, ir.F16: 3e-3, ir.BF16: 2e-2}
	assert.Less(t, relativeError(got[0], want[0]), tolerance[ir.Precision(target.Options.Precision)])
}

func (b *sketch) softmax(x *ir.Value) *ir.Value {
	weights := b.Apply(ir.Exp, b.Sub(x, b.ReduceKeepDims(ir.Max, x, x.Rank()-1)))
	return b.Mul(weights, b.Div(b.Like(x, 1), b.ReduceKeepDims(ir.Add, weights, x.Rank()-1)))
}

// attention has two heads. mask gets the scaled scores.
func attention(queries, keys, depth, columns int, mask func(b *sketch, scores *ir.Value) *ir.Value) *ir.Func {
	return build(tensor.Float32, func(b *sketch) *ir.Value {
		q, k := b.Transpose(b.input(1, queries, 2, depth), 0, 2, 1, 3), b.Transpose(b.input(1, keys, 2, depth), 0, 2, 3, 1)
		scores := mask(b, b.Mul(b.Dot(q, k), b.Like(q, 0.5)))
		return b.Dot(b.softmax(scores), b.Transpose(b.input(1, keys, 2, columns), 0, 2, 1, 3))
	})
}

func TestCUDAFusedAttention(t *testing.T) {
	unmasked := func(_ *sketch, scores *ir.Value) *ir.Value { return scores }
	biased := func(b *sketch, scores *ir.Value) *ir.Value { return b.Add(scores, b.input(scores.Shape()[3])) }
	// A query sees only keys from its own position on. So some see none of the first panels, and the last none at all.
	later := func(b *sketch, scores *ir.Value) *ir.Value {
		visible := b.LessEqual(b.Iota(tensor.Int32, scores.Shape(), 2), b.Iota(tensor.Int32, scores.Shape(), 3))
		return b.Select(visible, scores, b.Like(scores, math.Inf(-1)))
	}
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		for i, f := range []*ir.Func{
			attention(20, 17, 16, 8, unmasked), attention(16, 128, 64, 64, biased), attention(70, 67, 24, 21, later),
			attention(5, 100, 80, 128, biased),
		} {
			for _, precision := range precisions[1:] {
				t.Run(fmt.Sprint(i, precision), func(t *testing.T) {
					assert.Len(t, target.precision(precision).launches(t, f), 3, "it is off by default")
					fusing := target.precision(precision).feature(machine.FusedAttention)
					assert.Equal(t, [][]string{{"attention"}}, fusing.launches(t, f))
					fusing.checkNear(t, irtest.WithInputs(f, 1))
				})
			}
		}
	})
}

func TestCUDAFusedInvertedResidual(t *testing.T) {
	f := build(tensor.Float32, func(b *sketch) *ir.Value {
		x := b.input(2, 5, 8, 16)
		expanded := b.relu(b.Dot(x, b.weight(16, 48)))
		return b.Add(x, b.Dot(b.relu(b.conv(expanded, 48, 48, same3, same3)), b.weight(48, 16)))
	})
	eachGPU(t, cudacode.SM90, func(t *testing.T, target gpuTarget) {
		for _, precision := range precisions[:3] {
			assert.Len(t, target.precision(precision).launches(t, f), 3, "it is off by default")
			fusing := target.precision(precision).feature(machine.FusedProducts)
			launches := fusing.launches(t, f)
			require.Len(t, launches, 1)
			assert.Equal(t, []string{"dot", "depthwise", "dot"}, launches[0][:3])
			fusing.checkNear(t, irtest.WithInputs(f, 1))
		}
	})
}
