package fake

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestEveryTypeFitsItsSpecAndRepeats(t *testing.T) {
	for dtype := range tensor.Uint64 + 1 {
		if !dtype.Valid() {
			continue
		}
		spec := tensor.Spec{DType: dtype, Shape: tensor.Shape{tensor.Unknown, 5}}
		first, err := Tensor(spec, 1)
		require.NoError(t, err)
		require.NoError(t, first.Check())
		assert.Equal(t, tensor.Spec{DType: dtype, Shape: tensor.Shape{1, 5}}, first.Spec())
		second, _ := Tensor(spec, 1)
		assert.True(t, tensors.Identical(first, second))
	}
}

func TestHugeTensorIsRefused(t *testing.T) {
	_, err := Tensor(tensor.Spec{DType: tensor.Float32, Shape: tensor.Shape{1 << 20, 1 << 20}}, 0)
	assert.ErrorIs(t, err, limits.ErrExceeded)
}
