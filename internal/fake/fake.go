// Package fake makes up inputs for a model that is to be timed or tried without real ones.
package fake

import (
	"math/rand/v2"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Tensor returns a tensor that fits spec, with 1 for each unknown dimension. The same seed gives the
// same values, which are meant to pass a model's checks: floats lie in [0, 1), bytes are pixels, other
// integers are 1 (an index, a mask, a length and a divisor alike), and strings are empty.
func Tensor(spec tensor.Spec, seed uint64) (_ *tensor.Tensor, err error) {
	defer diag.Catch(&err)
	shape := slices.Clone(spec.Shape)
	for i, size := range shape {
		if size == tensor.Unknown {
			shape[i] = 1
		}
	}
	if spec.DType == tensor.String {
		return tensors.Zeros(tensor.String, shape), nil
	}
	stored := row.IRType(tensor.Spec{DType: spec.DType, Shape: shape})
	t := tensors.Zeros(tensor.Float32, stored.Shape)
	random, values := rand.New(rand.NewPCG(seed, 0)), tensors.Data[float32](t)
	for i := range values {
		switch {
		case stored.DType.IsFloat():
			values[i] = random.Float32()
		case stored.DType == tensor.Uint8:
			values[i] = float32(random.IntN(256))
		default:
			values[i] = 1
		}
	}
	return row.FromIR(tensors.Cast(t, stored.DType), spec.DType), nil
}
