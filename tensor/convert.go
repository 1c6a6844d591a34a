package tensor

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// Convert returns a tensor of another type with the same values, or t itself if it has that type.
// Floats are rounded. A conversion that would change a value's meaning is an error: a fraction or
// NaN to an integer, a value out of the type's range, anything but 0 and 1 to a bool, a complex type
// to a real one, and text to or from numbers.
func Convert(t *Tensor, dtype DType) (*Tensor, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	if t.dtype == dtype {
		return t, nil
	}
	size := t.shape.Size()
	unrelated := t.dtype == String || dtype == String || t.dtype.IsComplex() && !dtype.IsComplex()
	if !dtype.Valid() || unrelated && size > 0 {
		return nil, diag.Errorf("cannot convert %v to %v", t.dtype, dtype)
	}
	converted, err := zeros(dtype, t.shape)
	if err != nil {
		return nil, err
	}
	for i := range size {
		if !converted.setNumber(i, t.number(i)) {
			return nil, misfit(string(t.appendElement(nil, i)), position(t.shape, i), dtype)
		}
	}
	return converted, nil
}

func zeros(dtype DType, shape Shape) (*Tensor, error) {
	if err := limits.CheckTensor(dtype, shape); err != nil {
		return nil, err
	}
	if dtype == String {
		return Of(make([]string, shape.Size()), shape...), nil
	}
	return FromBytes(dtype, make([]byte, shape.Size()*dtype.Size()), shape...), nil
}

// position names the i-th element for a message, as in " at [2,0]". It is empty for a scalar.
func position(shape Shape, i int) string {
	if len(shape) == 0 {
		return ""
	}
	index := make(Shape, len(shape))
	for axis, size := range slices.Backward(shape) {
		index[axis], i = i%size, i/size
	}
	return " at " + index.String()
}

func misfit(value, position string, dtype DType) *diag.Error {
	return diag.Errorf("the value %.40s%s cannot be represented as %v", value, position, dtype)
}
