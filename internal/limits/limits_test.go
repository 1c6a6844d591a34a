package limits_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

func TestCheckTensor(t *testing.T) {
	assert.NoError(t, limits.CheckTensor(tensor.Float32, tensor.Shape{}))
	assert.NoError(t, limits.CheckTensor(tensor.Float32, tensor.Shape{4, 1 << 30}))
	assert.ErrorContains(t, limits.CheckTensor(tensor.Float32, tensor.Shape{2, -1}), "shape [2,-1] has a negative dimension")
	for _, shape := range []tensor.Shape{{4<<30 + 1}, {1 << 40}, {1 << 32, 1 << 32}, {0, 1 << 62}, make(tensor.Shape, 33)} {
		assert.ErrorIs(t, limits.CheckTensor(tensor.Float32, shape), limits.ErrExceeded, "%v", shape)
	}
	assert.ErrorContains(t, limits.CheckTensor(tensor.String, tensor.Shape{2 << 30}), "string[2147483648] is larger")
}

func TestUnpacked(t *testing.T) {
	assert.EqualValues(t, 256<<20, limits.Unpacked(1))
	assert.EqualValues(t, 2000<<20, limits.Unpacked(10<<20))
}
