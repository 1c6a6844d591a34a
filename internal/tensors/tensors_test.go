package tensors

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

func TestCast(t *testing.T) {
	floats := Vector([]float64{-1.9, 300.5, 1e30, math.Inf(-1), math.NaN()})
	assert.Equal(t, []int32{-1, 300, math.MaxInt32, math.MinInt32, 0}, Data[int32](Cast(floats, tensor.Int32)))
	assert.Equal(t, []int64{-1, 300, math.MaxInt64, math.MinInt64, 0}, Data[int64](Cast(floats, tensor.Int64)))
	assert.Equal(t, []uint64{0, 300, math.MaxUint64, 0, 0}, Data[uint64](Cast(floats, tensor.Uint64)))
	assert.Equal(t, []int8{-1, 44}, Data[int8](Cast(Vector([]int64{-1, 300}), tensor.Int8)))
	assert.Equal(t, []bool{false, true}, Data[bool](Cast(Vector([]float32{0, 0.5}), tensor.Bool)))
	assert.Equal(t, []float64{2048, 0.5}, Floats(FromFloats(tensor.Float16, []float64{2049, 0.5}, 2)))
	assert.Equal(t, []int{256, -3}, Ints(Cast(FromInts(tensor.BFloat16, []int{257, -3}, 2), tensor.Int32)))
	assert.Error(t, diag.Try(func() { Cast(Scalar("1"), tensor.Int32) }))
	assert.Error(t, diag.Try(func() { Ints(floats) }))
}

func TestZeros(t *testing.T) {
	assert.Equal(t, []string{"", ""}, Data[string](Zeros(tensor.String, tensor.Shape{2})))
	assert.Equal(t, []int16{0, 0, 0}, Data[int16](Zeros(tensor.Int16, tensor.Shape{3, 1})))
	assert.ErrorIs(t, diag.Try(func() { Zeros(tensor.Int8, tensor.Shape{1 << 40}) }), limits.ErrExceeded)
}

func TestReshapeSharesAndCloneDoesNot(t *testing.T) {
	values := []int32{7, 7}
	reshaped, clone := Reshape(Vector(values), tensor.Shape{1, 2}), Clone(Vector(values))
	assert.True(t, Identical(clone, Vector(values)))
	assert.False(t, Identical(clone, reshaped))
	values[0] = 8
	assert.False(t, Uniform(reshaped))
	assert.True(t, Uniform(clone))
	assert.False(t, Uniform(Vector([]int32{})))
}

func TestStrides(t *testing.T) {
	assert.Equal(t, []int{12, 4, 1}, Strides(tensor.Shape{2, 3, 4}))
}

func TestStoredForms(t *testing.T) {
	assert.Equal(t, []byte{0, 1}, FromStoredBytes(tensor.Bool, []byte{0, 255}, tensor.Shape{2}).Bytes())
	values, ok := SplitStrings([]byte("\x01\x00\x02--abc"), 3, 2)
	assert.True(t, ok)
	assert.Equal(t, []string{"a", "", "bc"}, values)
	for _, damaged := range []string{"", "\x80", "\x02a", "\x01ab"} {
		_, ok := SplitStrings([]byte(damaged), 1, 0)
		assert.False(t, ok, "%q", damaged)
	}
}
