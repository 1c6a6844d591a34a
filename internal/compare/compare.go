// Package compare says whether, and how, a tensor differs from the one that was expected.
package compare

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Tolerance lets a float be off by Absolute + Relative·|expected|. A NaN matches only a NaN, and an infinity only
// itself. Values of other types must be equal. The zero Tolerance takes both defaults.
type Tolerance struct {
	// Relative defaults to a figure that suits the data type.
	Relative *float64
	// Absolute defaults to Relative times the typical size of the expected values: rounding errors follow the size
	// of what was summed, and not that of a sum that happens to be near zero.
	Absolute *float64
	// NoFloor lets that typical size be as small as the values are. Otherwise it is at least leastTypicalSize, so
	// that a result which is nothing but rounding error passes.
	NoFloor bool
}

const leastTypicalSize = 0.01

var defaultRelative = map[tensor.DType]float64{
	tensor.Float64: 1e-9, tensor.Float32: 1e-4, tensor.Float16: 1e-2, tensor.BFloat16: 4e-2,
}

// Tensors returns nil if got is within the tolerance of want, and otherwise an error that describes the difference.
func Tensors(got, want *tensor.Tensor, tolerance Tolerance) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("it is %v, but should be %v", got.Spec(), want.Spec())
	}
	if tensors.Identical(got, want) {
		return nil
	}
	excess := exactExcess(got, want)
	if want.DType().IsFloat() || want.DType().IsComplex() {
		excess = tolerance.floatExcess(row.ToIR(got), row.ToIR(want), want.DType().IsComplex())
	}
	count, worst, worstExcess := 0, 0, 0.0
	for i := range want.Shape().Size() {
		if amount := excess(i); amount > 0 {
			if count++; amount > worstExcess {
				worst, worstExcess = i, amount
			}
		}
	}
	if count == 0 {
		return nil
	}
	values := fmt.Sprintf("is %s, but should be %s", element(got, worst), element(want, worst))
	if len(want.Shape()) == 0 {
		return fmt.Errorf("it %s", values)
	}
	return fmt.Errorf("%d of %d values differ; the one at %v %s",
		count, want.Shape().Size(), indexOf(worst, want.Shape()), values)
}

// An excess is positive for an element that is outside the tolerance, and larger the further it is.
type excessFunc func(i int) float64

func exactExcess(got, want *tensor.Tensor) excessFunc {
	differs := func(i int) bool { return tensors.Bits(got, i) != tensors.Bits(want, i) }
	if want.DType() == tensor.String {
		gotStrings, wantStrings := tensors.Data[string](got), tensors.Data[string](want)
		differs = func(i int) bool { return gotStrings[i] != wantStrings[i] }
	}
	return func(i int) float64 {
		if differs(i) {
			return 1
		}
		return 0
	}
}

func (t Tolerance) floatExcess(gotParts, wantParts *tensor.Tensor, isComplex bool) excessFunc {
	got, want := tensors.Floats(gotParts), tensors.Floats(wantParts)
	relative := defaultRelative[wantParts.DType()]
	if t.Relative != nil {
		relative = *t.Relative
	}
	// Compiled code flushes denormals, and the interpreter does not.
	floor := 0x1p-126 / defaultRelative[tensor.Float32]
	if !t.NoFloor {
		floor = leastTypicalSize
	}
	absolute := relative * max(floor, typicalSize(want))
	if t.Absolute != nil {
		absolute = *t.Absolute
	}
	part := func(got, want, size float64) float64 {
		switch distance := math.Abs(got - want); {
		case got == want || math.IsNaN(got) && math.IsNaN(want):
			return 0
		case !isFinite(distance):
			return math.Inf(1)
		case !isFinite(size):
			size = math.Abs(want)
		}
		return math.Abs(got-want) - (absolute + relative*size)
	}
	if !isComplex {
		return func(i int) float64 { return part(got[i], want[i], math.Abs(want[i])) }
	}
	return func(i int) float64 {
		size := math.Hypot(want[2*i], want[2*i+1])
		return max(part(got[2*i], want[2*i], size), part(got[2*i+1], want[2*i+1], size))
	}
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// typicalSize returns the median magnitude of the finite values other than zero.
func typicalSize(values []float64) float64 {
	var sizes []float64
	for _, value := range values {
		if value != 0 && isFinite(value) {
			sizes = append(sizes, math.Abs(value))
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	// An even sample is as good, and keeps the cost linear.
	const mostSorted = 1 << 12
	sample := make([]float64, min(len(sizes), mostSorted))
	for i := range sample {
		sample[i] = sizes[i*len(sizes)/len(sample)]
	}
	slices.Sort(sample)
	return sample[(len(sample)-1)/2]
}

func indexOf(position int, shape tensor.Shape) tensor.Shape {
	index := make(tensor.Shape, len(shape))
	for axis, size := range slices.Backward(shape) {
		index[axis], position = position%size, position/size
	}
	return index
}

func element(t *tensor.Tensor, i int) string {
	const shownBytes = 80
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return fmt.Sprintf("%.*q", shownBytes, tensors.Data[string](t)[i])
	case dtype == tensor.Bool:
		return strconv.FormatBool(tensors.Bits(t, i) != 0)
	case dtype.IsComplex():
		return fmt.Sprintf("(%s, %s)", element(row.ToIR(t), 2*i), element(row.ToIR(t), 2*i+1))
	case dtype.IsUnsigned():
		return strconv.FormatUint(tensors.Bits(t, i), 10)
	}
	size := t.DType().Size()
	scalar := tensor.FromBytes(t.DType(), t.Bytes()[i*size:][:size])
	if t.DType().IsSigned() {
		return strconv.FormatInt(tensors.Int64s(scalar)[0], 10)
	}
	return strconv.FormatFloat(tensors.Floats(scalar)[0], 'g', -1, max(32, 8*size))
}
