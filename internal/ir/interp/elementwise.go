package interp

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func elementwise(v *ir.Value, args []*view) *tensor.Tensor {
	from := v.Args[0].DType()
	switch {
	case v.Op == ir.Convert:
		return tensors.Cast(args[0].dense(), v.DType())
	case v.Op == ir.Bitcast:
		return tensor.FromBytes(v.DType(), args[0].dense().Bytes(), v.Shape()...)
	case v.Op == ir.RoundTF32:
		return roundTF32(args[0].clone())
	case v.Op == ir.Select:
		return choose(args[0].dense().Bytes(), args[1].dense(), args[2])
	case ir.Equal <= v.Op && v.Op <= ir.LessEqual:
		return comparison(v, args[0].compact(), args[1].compact())
	case from == tensor.String:
		return joinStrings(v, tensors.Data[string](args[0].dense()), tensors.Data[string](args[1].dense()))
	case from == tensor.Bool && v.Op == ir.Not:
		result := args[0].clone()
		for i := range result.Bytes() {
			result.Bytes()[i] ^= 1
		}
		return result
	}
	wide := computeType(from)
	typed := kernelsFor(wide)
	result := tensors.Zeros(wide, v.Shape())
	if len(args) == 1 {
		typed.unary(v.Op, result, tensors.Cast(args[0].dense(), wide))
	} else {
		typed.binary(v.Op, 8*from.Size(), result, args[0].widened(wide), args[1].widened(wide))
	}
	return tensors.Cast(result, v.DType())
}

func roundTF32(t *tensor.Tensor) *tensor.Tensor {
	values := elements[float32](t)
	for i, x := range values {
		// The canonical NaN is one that the rounding leaves alone.
		values[i] = math.Float32frombits((math.Float32bits(canonical(x)) + ir.TF32Unit/2) &^ (ir.TF32Unit - 1))
	}
	return t
}

func (v *view) widened(wide tensor.DType) *view {
	if v.base.DType() == wide {
		return v
	}
	return viewOf(tensors.Cast(v.dense(), wide))
}

func choose(condition []byte, onTrue *tensor.Tensor, onFalse *view) *tensor.Tensor {
	result := onFalse.clone()
	copyElement := rowCopier(result, onTrue, 1)
	for i, holds := range condition {
		if holds != 0 {
			copyElement(i, i)
		}
	}
	return result
}

// comparison takes arguments with every element, or with just one that stands for all.
func comparison(v *ir.Value, x, y *tensor.Tensor) *tensor.Tensor {
	result := make([]bool, v.Size())
	if x.DType() == tensor.String {
		compareSlices(v.Op, result, tensors.Data[string](x), tensors.Data[string](y))
	} else {
		wide := computeType(x.DType())
		kernelsFor(wide).compare(v.Op, result, tensors.Cast(x, wide), tensors.Cast(y, wide))
	}
	return tensor.Of(result, v.Shape()...)
}

func joinStrings(v *ir.Value, x, y []string) *tensor.Tensor {
	joined := slices.Clone(x)
	for i := range joined {
		joined[i] += y[i]
	}
	return tensor.Of(joined, v.Shape()...)
}

func (k *typed[T, Sum]) compare(op ir.Op, result []bool, x, y *tensor.Tensor) {
	compareSlices(op, result, elements[T](x), elements[T](y))
}

func compareSlices[T cmp.Ordered](op ir.Op, result []bool, x, y []T) {
	for i := range result {
		a, b := x[min(i, len(x)-1)], y[min(i, len(y)-1)]
		switch op {
		case ir.Equal:
			result[i] = a == b
		case ir.NotEqual:
			result[i] = a != b
		case ir.Less:
			result[i] = a < b
		default:
			result[i] = a <= b
		}
	}
}

func (k *typed[T, Sum]) unary(op ir.Op, result, x *tensor.Tensor) {
	function, out := k.unaryFunc(op), elements[T](result)
	for i, value := range elements[T](x) {
		out[i] = canonical(function(value))
	}
}

// binary reads its arguments through their strides, so that a broadcast scale is never expanded.
func (k *typed[T, Sum]) binary(op ir.Op, bits int, result *tensor.Tensor, x, y *view) {
	function := k.binaryFunc(op, bits)
	out, left, right := elements[T](result), elements[T](x.base), elements[T](y.base)
	w := newWalk(viewOf(result), x, y)
	leftStride, rightStride := w.stride(1), w.stride(2)
	w.each(func() {
		run, i, j := out[w.offsets[0]:][:w.length], w.offsets[1], w.offsets[2]
		if op == ir.Mul { // the op that folding applies to whole weights, so it is worth a loop without a call
			for n := range run {
				run[n] = canonical(left[i+n*leftStride] * right[j+n*rightStride])
			}
			return
		}
		for n := range run {
			run[n] = canonical(function(left[i+n*leftStride], right[j+n*rightStride]))
		}
	})
}

var quietNaN = math.Float64frombits(0x7ff8 << 48)

// canonical gives every NaN the same bits. CPUs differ in the NaN that an invalid operation makes.
func canonical[T number](x T) T {
	if x != x { //nolint:gocritic // only a NaN differs from itself
		return T(quietNaN)
	}
	return x
}
