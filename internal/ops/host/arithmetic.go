package host

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Kernels compute in four types, which keeps the runner small: int64 for all integers (wrapping
// gives the same low bits), float32 for it and the half types, float64, and complex128.
type (
	ordered  interface{ int64 | float32 | float64 }
	computed interface{ ordered | complex128 }
)

// instanceFor picks, among the instances of a generic function, the one that computes a data type.
func instanceFor[F any](dtype tensor.DType, forInt64, forFloat32, forFloat64, forComplex128 F) F {
	switch {
	case dtype.IsInteger():
		return forInt64
	case dtype == tensor.Float64:
		return forFloat64
	case dtype.IsFloat():
		return forFloat32
	case !dtype.IsComplex():
		diag.Throwf("expected numbers, but got %v", dtype)
	}
	return forComplex128
}

// convert is tensors.Cast that also converts between the complex types.
func convert(t *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if t.DType() != dtype && t.DType().IsComplex() && dtype.IsComplex() {
		return row.FromIR(tensors.Cast(row.ToIR(t), row.PartType(dtype)), dtype)
	}
	return tensors.Cast(t, dtype)
}

func computedType[T computed]() tensor.DType {
	switch any(*new(T)).(type) {
	case int64:
		return tensor.Int64
	case float32:
		return tensor.Float32
	case float64:
		return tensor.Float64
	default:
		return tensor.Complex128
	}
}

// widen returns a tensor's elements as T. The result may share its memory.
func widen[T computed](t *tensor.Tensor) []T { return tensors.Data[T](convert(t, computedType[T]())) }

// narrow undoes widen.
func narrow[T computed](values []T, dtype tensor.DType, dims ...int) *tensor.Tensor {
	return convert(tensor.Of(values, dims...), dtype)
}

// foldInto folds values[i] into element positions[i] of base with ir.Add, Mul, Div, Max or Min, and
// returns the result. Absent positions are skipped. It may overwrite base.
func foldInto(op ir.Op, base *tensor.Tensor, positions []int, values *tensor.Tensor) *tensor.Tensor {
	ensure(base.DType() == values.DType(), "cannot mix values of types %v and %v", base.DType(), values.DType())
	fold := instanceFor(base.DType(), foldOrdered[int64], foldOrdered[float32], foldOrdered[float64], foldAs[complex128])
	return fold(op, base, positions, values)
}

func foldAs[T computed](op ir.Op, base *tensor.Tensor, positions []int, values *tensor.Tensor) *tensor.Tensor {
	result, operands, arithmetic := widen[T](base), widen[T](values), fieldOf[T]()
	for i, at := range positions {
		switch {
		case at == absent:
		case op == ir.Add:
			result[at] += operands[i]
		case op == ir.Mul:
			result[at] = arithmetic.times(result[at], operands[i])
		case op != ir.Div:
			diag.Throwf("values of type %v have no order", base.DType())
		case operands[i] == 0 && base.DType().IsInteger():
			diag.Throwf("integer division by zero")
		default:
			result[at] = arithmetic.over(result[at], operands[i])
		}
	}
	return narrow(result, base.DType(), base.Shape()...)
}

func foldOrdered[T ordered](op ir.Op, base *tensor.Tensor, positions []int, values *tensor.Tensor) *tensor.Tensor {
	if op != ir.Max && op != ir.Min {
		return foldAs[T](op, base, positions, values)
	}
	result, operands := widen[T](base), widen[T](values)
	for i, at := range positions {
		switch {
		case at == absent:
		case op == ir.Max:
			result[at] = max(result[at], operands[i])
		default:
			result[at] = min(result[at], operands[i])
		}
	}
	return narrow(result, base.DType(), base.Shape()...)
}

// combine applies one of foldInto's ops to two tensors of one size.
func combine(op ir.Op, x, y *tensor.Tensor) *tensor.Tensor {
	return foldInto(op, tensors.Clone(x), ascending(x.Shape().Size()), y)
}

// nonzero tells which elements differ from zero.
func nonzero(t *tensor.Tensor) []bool {
	if !t.DType().IsComplex() {
		return tensors.Data[bool](tensors.Cast(t, tensor.Bool))
	}
	mask := make([]bool, t.Shape().Size())
	for i, value := range widen[complex128](t) {
		mask[i] = value != 0
	}
	return mask
}
