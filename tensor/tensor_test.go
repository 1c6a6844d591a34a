package tensor

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/diag"
)

func TestShapesAndSpecs(t *testing.T) {
	assert.Equal(t, 1, Shape{}.Size())
	assert.Equal(t, Unknown, Shape{0, Unknown}.Size())
	assert.Equal(t, 0, Shape{1 << 62, 1 << 62, 0}.Size())
	assert.Equal(t, math.MaxInt, Shape{1 << 32, 1 << 32}.Size())

	spec := Spec{DType: Float32, Shape: Shape{Unknown, 3}}
	assert.Equal(t, "float32[-1,3]", spec.String())
	assert.False(t, spec.Static())
	assert.True(t, spec.Allows(Shape{5, 3}))
	assert.False(t, spec.Allows(Shape{5, 4}))
	assert.False(t, spec.Allows(Shape{3}))
	assert.True(t, Spec{UnknownRank: true}.Allows(Shape{3}))
}

func TestValuesShareMemory(t *testing.T) {
	source := []int16{1, 2}
	made := Of(source, 2)
	source[1] = 256
	assert.Equal(t, []byte{1, 0, 0, 1}, made.Bytes())
	assert.Equal(t, source, diag.Must(Values[int16](made)))
	_, err := Values[int32](made)
	assert.EqualError(t, err, "the tensor holds int16, not int32")
}

func TestFromBytesAligns(t *testing.T) {
	data := Of([]uint64{0x0100, 0}, 2).Bytes()
	assert.Equal(t, []int64{1}, diag.Must(Values[int64](FromBytes(Int64, data[1:9]))))
}

func TestCheck(t *testing.T) {
	for want, bad := range map[string]*Tensor{
		"is nil":             nil,
		"invalid type":       {},
		"negative dimension": Of([]int8{}, -1),
		"needs 2 values":     Of([]string{"a"}, 2),
		"not a whole number": FromBytes(Int32, []byte{1, 2}),
	} {
		assert.ErrorContains(t, bad.Check(), want)
		assert.Contains(t, bad.String(), want)
	}
}

func TestConvert(t *testing.T) {
	for _, c := range []struct {
		from *Tensor
		to   DType
		want string
	}{
		{Of([]float64{0.1, math.Inf(-1), math.NaN()}, 3), Float32, "float32[3] [0.1 -Inf NaN]"},
		{Of([]float32{-128, 127}, 2), Int8, "int8[2] [-128 127]"},
		{Of([]float64{-0x1p63}), Int64, "int64[] -9223372036854775808"},
		{Of([]int64{math.MaxInt64}), Uint64, "uint64[] 9223372036854775807"},
		{Of([]int32{0, 1}, 2), Bool, "bool[2] [false true]"},
		{Of([]bool{true}), Float16, "float16[] 1"},
		{Of([]int16{-257}), BFloat16, "bfloat16[] -256"},
		{Of([]float32{2}), Complex128, "complex128[] (2+0i)"},
		{Of([]float64{}, 0), String, "string[0] []"},
	} {
		assert.Equal(t, c.want, diag.Must(Convert(c.from, c.to)).String())
	}
}

func TestConvertRefusesToChangeMeaning(t *testing.T) {
	_, err := Convert(Of([]float32{1, 2, 3.5, 4}, 2, 2), Int32)
	assert.EqualError(t, err, "the value 3.5 at [1,0] cannot be represented as int32")
	for from, to := range map[*Tensor]DType{
		Of([]float64{math.NaN()}): Int64, Of([]float64{0x1p63}): Int64, Of([]float64{math.Inf(1)}): Uint64,
		Of([]int64{1 << 31}): Int32, Of([]int64{-129}): Int8, Of([]int8{-1}): Uint64, Of([]uint64{1 << 63}): Int64,
		Of([]int8{2}): Bool, Of([]float64{1e39}): Float32, Of([]int32{70000}): Float16,
		Of([]string{"1"}): Float32, Of([]int8{1}): String, Of([]complex64{1}): Float32, Of([]int8{1}): 0,
	} {
		_, err := Convert(from, to)
		assert.Error(t, err, "%v to %v", from, to)
	}
}

func TestStringElides(t *testing.T) {
	values := make([]int32, 1<<20)
	for i := range values {
		values[i] = int32(i)
	}
	assert.Equal(t, "int32[2,500] [[0 1 2 ... 497 498 499] [500 501 502 ... 997 998 999]]", Of(values[:1000], 2, 500).String())
	assert.Less(t, len(Of(values, slices.Repeat([]int{2}, 20)...).String()), 4000)
	assert.Less(t, len(Of([]string{strings.Repeat("x", 5000)}).String()), 300)
}
