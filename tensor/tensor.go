package tensor

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

// Tensor is a dense array in row-major order. kiln never changes a tensor that it is given.
type Tensor struct {
	dtype   DType
	shape   Shape
	data    []byte   // little-endian elements, for every type but String
	strings []string // for String; each may hold arbitrary bytes
}

// Map holds a call's inputs or outputs by key.
type Map map[string]*Tensor

// Element lists the Go types that correspond to a data type. Float16 and BFloat16 have none: make
// such tensors with [FromBytes] or [Convert].
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128 | string
}

// Of returns a tensor that shares the memory of values. With no dims it is a scalar. If the values
// don't fill the shape, [Tensor.Check] says so, as does every function that takes the tensor.
func Of[T Element](values []T, dims ...int) *Tensor {
	t := &Tensor{dtype: dtypeOf[T](), shape: slices.Clone(dims)}
	if strings, ok := any(values).([]string); ok {
		t.strings = strings
	} else {
		t.data = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*t.dtype.Size())
	}
	return t
}

// FromBytes returns a tensor over little-endian data. It shares data's memory unless that is
// misaligned for the type. As with [Of], [Tensor.Check] reports a size that doesn't fit.
func FromBytes(dtype DType, data []byte, dims ...int) *Tensor {
	const widestAlignment = 8
	alignment := uintptr(max(1, min(dtype.Size(), widestAlignment)))
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%alignment != 0 {
		words := make([]uint64, (len(data)+widestAlignment-1)/widestAlignment)
		aligned := Of(words).data[:len(data)]
		copy(aligned, data)
		data = aligned
	}
	return &Tensor{dtype: dtype, shape: slices.Clone(dims), data: data}
}

// Values returns the tensor's elements, sharing its memory. T must match the tensor's data type.
func Values[T Element](t *Tensor) ([]T, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	if want := dtypeOf[T](); t.dtype != want {
		return nil, fmt.Errorf("the tensor holds %v, not %v", t.dtype, want)
	}
	if t.dtype == String {
		return any(t.strings).([]T), nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.data))), t.shape.Size()), nil
}

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the dimensions. The caller must not change them.
func (t *Tensor) Shape() Shape { return t.shape }

// Bytes returns the little-endian elements, sharing the tensor's memory. It is nil for strings.
func (t *Tensor) Bytes() []byte { return t.data }

// Spec returns the tensor's type and shape.
func (t *Tensor) Spec() Spec { return Spec{DType: t.dtype, Shape: t.shape} }

// Check reports whether the tensor is well formed: its data fills its shape exactly.
func (t *Tensor) Check() error {
	if t == nil {
		return errors.New("the tensor is nil")
	}
	if !t.dtype.Valid() {
		return fmt.Errorf("the tensor has the invalid type %v", t.dtype)
	}
	want := t.shape.Size()
	if want == Unknown {
		return fmt.Errorf("shape %v has a negative dimension", t.shape)
	}
	got := len(t.strings)
	if size := t.dtype.Size(); size > 0 {
		if len(t.data)%size != 0 {
			return fmt.Errorf("%d bytes are not a whole number of %v values", len(t.data), t.dtype)
		}
		got = len(t.data) / size
	}
	if got != want {
		return fmt.Errorf("shape %v needs %d values, but the tensor has %d", t.shape, want, got)
	}
	return nil
}

func dtypeOf[T Element]() DType {
	var zero T
	switch any(zero).(type) {
	case bool:
		return Bool
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	case float32:
		return Float32
	case float64:
		return Float64
	case complex64:
		return Complex64
	case complex128:
		return Complex128
	default:
		return String
	}
}
