package tensors

import (
	"math"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/half"
	"github.com/kiln-aot/kiln/tensor"
)

// Number lists the Go types of the real numeric data types.
type Number interface {
	Integer | float32 | float64
}

// Integer lists the Go types of the integer data types.
type Integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// The conversions of package half, for code that works on tensors.
var (
	Float16Bits, Float16Value   = half.Float16Bits, half.Float16Value
	BFloat16Bits, BFloat16Value = half.BFloat16Bits, half.BFloat16Value
)

// Cast converts every element to a real or boolean type, with the same result on every machine:
// integers wrap, floats round to nearest, and a float becomes an integer as in FloatToInt. Values
// reach a half type by way of float32, as in TensorFlow. It returns t itself if the type is the same.
func Cast(t *tensor.Tensor, to tensor.DType) *tensor.Tensor {
	if t.DType() == to {
		return t
	}
	switch t.DType() {
	case tensor.Bool, tensor.Uint8:
		return castFrom(View[uint8](t.Bytes()), t, to)
	case tensor.Int8:
		return castFrom(Data[int8](t), t, to)
	case tensor.Int16:
		return castFrom(Data[int16](t), t, to)
	case tensor.Int32:
		return castFrom(Data[int32](t), t, to)
	case tensor.Int64:
		return castFrom(Data[int64](t), t, to)
	case tensor.Uint16:
		return castFrom(Data[uint16](t), t, to)
	case tensor.Uint32:
		return castFrom(Data[uint32](t), t, to)
	case tensor.Uint64:
		return castFrom(Data[uint64](t), t, to)
	case tensor.Float32:
		return castFrom(Data[float32](t), t, to)
	case tensor.Float64:
		return castFrom(Data[float64](t), t, to)
	case tensor.Float16:
		return Cast(tensor.Of(mapSlice(View[uint16](t.Bytes()), half.Float16Value), t.Shape()...), to)
	case tensor.BFloat16:
		return Cast(tensor.Of(mapSlice(View[uint16](t.Bytes()), half.BFloat16Value), t.Shape()...), to)
	}
	diag.Throwf("cannot convert %v to %v", t.DType(), to)
	return nil
}

// FloatToInt defines the conversion that TensorFlow leaves open for values out of range. It
// truncates toward zero and saturates at the range of int32 for the types that int32 can hold, of
// int64 for int64 and uint32, and of uint64 for uint64. NaN gives 0. The caller wraps the result
// into the type itself.
func FloatToInt(x float64, to tensor.DType) int64 {
	switch {
	case x != x:
		return 0
	case to == tensor.Uint64 && x >= 0x1p64:
		return -1
	case to == tensor.Uint64:
		return int64(uint64(max(x, 0)))
	case to != tensor.Int64 && to != tensor.Uint32:
		return int64(min(max(x, math.MinInt32), math.MaxInt32))
	case x >= 0x1p63:
		return math.MaxInt64
	default:
		return int64(max(x, math.MinInt64))
	}
}

func castFrom[S Number](values []S, t *tensor.Tensor, to tensor.DType) *tensor.Tensor {
	if t.DType().IsFloat() && to.IsInteger() {
		whole := mapSlice(values, func(x S) int64 { return FloatToInt(float64(x), to) })
		return Cast(tensor.Of(whole, t.Shape()...), to)
	}
	var data []byte
	switch to {
	case tensor.Bool:
		data = BytesOf(mapSlice(values, func(x S) bool { return x != 0 }))
	case tensor.Int8, tensor.Uint8:
		data = BytesOf(convertSlice[uint8](values))
	case tensor.Int16, tensor.Uint16:
		data = BytesOf(convertSlice[uint16](values))
	case tensor.Int32, tensor.Uint32:
		data = BytesOf(convertSlice[uint32](values))
	case tensor.Int64, tensor.Uint64:
		data = BytesOf(convertSlice[uint64](values))
	case tensor.Float32:
		data = BytesOf(convertSlice[float32](values))
	case tensor.Float64:
		data = BytesOf(convertSlice[float64](values))
	case tensor.Float16:
		data = BytesOf(mapSlice(values, func(x S) uint16 { return half.Float16Bits(float32(x)) }))
	case tensor.BFloat16:
		data = BytesOf(mapSlice(values, func(x S) uint16 { return half.BFloat16Bits(float32(x)) }))
	default:
		diag.Throwf("cannot convert %v to %v", t.DType(), to)
	}
	return tensor.FromBytes(to, data, t.Shape()...)
}

func convertSlice[D, S Number](values []S) []D {
	converted := make([]D, len(values))
	for i, value := range values {
		converted[i] = D(value)
	}
	return converted
}

func mapSlice[S, D any](values []S, convert func(S) D) []D {
	converted := make([]D, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// Int64s returns the elements of an integer or boolean tensor. The result may share t's memory.
func Int64s(t *tensor.Tensor) []int64 {
	if !t.DType().IsInteger() && t.DType() != tensor.Bool {
		diag.Throwf("expected integers, but got %v", t.DType())
	}
	return Data[int64](Cast(t, tensor.Int64))
}

// Ints returns a copy of the elements of an integer or boolean tensor.
func Ints(t *tensor.Tensor) []int {
	return mapSlice(Int64s(t), func(x int64) int { return int(x) })
}

// Floats returns the elements of any real tensor. The result may share t's memory.
func Floats(t *tensor.Tensor) []float64 { return Data[float64](Cast(t, tensor.Float64)) }

// FromInts returns a tensor of the given type that holds values.
func FromInts(dtype tensor.DType, values []int, dims ...int) *tensor.Tensor {
	return Cast(tensor.Of(mapSlice(values, func(x int) int64 { return int64(x) }), dims...), dtype)
}

// FromFloats returns a tensor of the given type that holds values.
func FromFloats(dtype tensor.DType, values []float64, dims ...int) *tensor.Tensor {
	return Cast(tensor.Of(values, dims...), dtype)
}
