// Package tensors holds the tensor helpers that kiln's own packages share, and that users don't need.
package tensors

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"unsafe"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// Zeros returns a new tensor of zeros or empty strings. It throws if the shape is past the limits.
func Zeros(dtype tensor.DType, shape tensor.Shape) *tensor.Tensor {
	if err := limits.CheckTensor(dtype, shape); err != nil {
		diag.Throw(err)
	}
	if dtype == tensor.String {
		return tensor.Of(make([]string, shape.Size()), shape...)
	}
	return tensor.FromBytes(dtype, AlignedBytes(shape.Size()*dtype.Size()), shape...)
}

// AlignedBytes returns zeroed memory that is aligned for every data type.
func AlignedBytes(size int) []byte {
	return BytesOf(make([]uint64, (size+7)/8))[:size:size]
}

// Scalar returns a tensor of rank 0.
func Scalar[T tensor.Element](value T) *tensor.Tensor { return tensor.Of([]T{value}) }

// Vector returns a tensor of rank 1 that shares the memory of values.
func Vector[T tensor.Element](values []T) *tensor.Tensor { return tensor.Of(values, len(values)) }

// Data returns t's elements. It throws unless T matches t's data type.
func Data[T tensor.Element](t *tensor.Tensor) []T { return diag.Must(tensor.Values[T](t)) }

// View reinterprets bytes as elements of a pointer-free type. The bytes must be aligned for T.
func View[T any](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// BytesOf reinterprets elements of a pointer-free type as bytes.
func BytesOf[T any](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

// Reshape returns t with another shape of the same size, sharing its memory.
func Reshape(t *tensor.Tensor, shape tensor.Shape) *tensor.Tensor {
	if t.DType() == tensor.String {
		return tensor.Of(Data[string](t), shape...)
	}
	return tensor.FromBytes(t.DType(), t.Bytes(), shape...)
}

// Clone returns a tensor that shares no memory that can change.
func Clone(t *tensor.Tensor) *tensor.Tensor {
	if t.DType() == tensor.String {
		return tensor.Of(slices.Clone(Data[string](t)), t.Shape()...)
	}
	data := AlignedBytes(len(t.Bytes()))
	copy(data, t.Bytes())
	return tensor.FromBytes(t.DType(), data, t.Shape()...)
}

// Identical reports whether two tensors have the same type, shape and bits.
func Identical(a, b *tensor.Tensor) bool {
	if a.DType() != b.DType() || !a.Shape().Equal(b.Shape()) {
		return false
	}
	if a.DType() == tensor.String {
		return slices.Equal(Data[string](a), Data[string](b))
	}
	return bytes.Equal(a.Bytes(), b.Bytes())
}

// Uniform reports whether t has elements, all with the same bits.
func Uniform(t *tensor.Tensor) bool {
	if t.Shape().Size() == 0 {
		return false
	}
	if t.DType() == tensor.String {
		values := Data[string](t)
		return slices.Equal(values[1:], values[:len(values)-1])
	}
	data, size := t.Bytes(), t.DType().Size()
	return bytes.Equal(data[size:], data[:len(data)-size])
}

// Strides returns the row-major distance, in elements, between neighbours along each dimension.
func Strides(shape tensor.Shape) []int {
	strides := make([]int, len(shape))
	stride := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= shape[axis]
	}
	return strides
}

// Bits returns the bit pattern of element i of a real or boolean tensor, zero-extended.
func Bits(t *tensor.Tensor, i int) uint64 {
	var word [8]byte
	size := t.DType().Size()
	copy(word[:], t.Bytes()[i*size:(i+1)*size])
	return binary.LittleEndian.Uint64(word[:])
}

// Indices yields each index of a shape in row-major order. The slice is reused between steps.
func Indices(shape tensor.Shape) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		index := make([]int, len(shape))
		for range shape.Size() {
			if !yield(index) {
				return
			}
			for axis := len(shape) - 1; axis >= 0; axis-- {
				if index[axis]++; index[axis] < shape[axis] {
					break
				}
				index[axis] = 0
			}
		}
	}
}
