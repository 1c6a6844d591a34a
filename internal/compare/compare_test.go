package compare

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestTensors(t *testing.T) {
	floats := func(values ...float64) *tensor.Tensor { return tensors.FromFloats(tensor.Float32, values, len(values)) }
	inf, nan := math.Inf(1), math.NaN()
	for name, test := range map[string]struct {
		got, want  *tensor.Tensor
		tolerance  Tolerance
		difference string
	}{
		"rounding":              {got: floats(1.00001, 1e-5, nan, inf), want: floats(1, 0, -nan, inf)},
		"zero among large ones": {got: floats(1000, 2000, 0.01), want: floats(1000, 2000, 0)},
		"only rounding error":   {got: floats(1e-8), want: floats(-3e-8)},
		"small, without a floor": {got: floats(1e-8), want: floats(-3e-8), tolerance: Tolerance{NoFloor: true},
			difference: "1 of 1 values differ; the one at [0] is 1e-08, but should be -3e-08"},
		"one large value hides nothing": {got: floats(1e10, 0.5, 0.26), want: floats(1e10, 0.5, 0.25),
			difference: "1 of 3 values differ; the one at [2] is 0.26, but should be 0.25"},
		"the worst is shown": {got: floats(2, nan, 9), want: floats(1, 1, 1), tolerance: Tolerance{Absolute: new(2.0)},
			difference: "2 of 3 values differ; the one at [1] is NaN, but should be 1"},
		"infinities": {got: floats(-inf, 1e38), want: floats(inf, inf),
			difference: "2 of 2 values differ; the one at [0] is -Inf, but should be +Inf"},
		"exact": {got: floats(1.000001), want: floats(1), tolerance: Tolerance{Relative: new(0.0)},
			difference: "1 of 1 values differ; the one at [0] is 1.000001, but should be 1"},
		"halves": {got: tensors.Cast(floats(1.002), tensor.Float16), want: tensors.Cast(floats(1), tensor.Float16)},
		"complex": {got: tensor.Of([]complex64{1000 + 0.01i, 2i}, 2), want: tensor.Of([]complex64{1000, 1i}, 2),
			difference: "1 of 2 values differ; the one at [1] is (0, 2), but should be (0, 1)"},
		"integers": {got: tensors.Scalar[int64](1<<60 + 1), want: tensors.Scalar[int64](1 << 60),
			difference: "it is 1152921504606846977, but should be 1152921504606846976"},
		"strings": {got: tensor.Of([]string{"a", "b"}, 2, 1), want: tensor.Of([]string{"a", "\n"}, 2, 1),
			difference: `1 of 2 values differ; the one at [1,0] is "b", but should be "\n"`},
		"shapes": {got: floats(1), want: floats(1, 1), difference: "it is float32[1], but should be float32[2]"},
	} {
		if err := Tensors(test.got, test.want, test.tolerance); test.difference == "" {
			assert.NoError(t, err, name)
		} else {
			assert.EqualError(t, err, test.difference, name)
		}
	}
}
