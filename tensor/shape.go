package tensor

import (
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Shape lists a tensor's dimensions, outermost first. A scalar has none.
type Shape []int

// Unknown stands for a dimension whose size is not fixed. Only a [Spec] may hold one.
const Unknown = -1

// Size returns the number of elements: Unknown if a dimension is unknown, and math.MaxInt if the
// product does not fit an int.
func (s Shape) Size() int {
	if slices.ContainsFunc(s, func(dim int) bool { return dim < 0 }) {
		return Unknown
	}
	if slices.Contains(s, 0) {
		return 0
	}
	size := uint64(1)
	for _, dim := range s {
		overflow, product := bits.Mul64(size, uint64(dim))
		if overflow != 0 || product > math.MaxInt {
			return math.MaxInt
		}
		size = product
	}
	return int(size)
}

// Equal reports whether two shapes have the same dimensions.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// String formats the shape as "[1,224,224,3]".
func (s Shape) String() string {
	dims := make([]string, len(s))
	for i, dim := range s {
		dims[i] = strconv.Itoa(dim)
	}
	return "[" + strings.Join(dims, ",") + "]"
}

// Spec describes the tensors that an input or output may hold.
type Spec struct {
	DType       DType
	Shape       Shape // may hold Unknown dimensions
	UnknownRank bool  // any shape fits, and Shape is empty
}

// Static reports whether the spec allows exactly one shape.
func (s Spec) Static() bool { return !s.UnknownRank && s.Shape.Size() != Unknown }

// Allows reports whether a tensor of the given shape fits the spec.
func (s Spec) Allows(shape Shape) bool {
	return s.UnknownRank || slices.EqualFunc(s.Shape, shape, func(want, got int) bool {
		return want == Unknown || want == got
	})
}

// String formats the spec as "float32[-1,10]", or "float32[...]" if the rank is unknown.
func (s Spec) String() string {
	if s.UnknownRank {
		return s.DType.String() + "[...]"
	}
	return s.DType.String() + s.Shape.String()
}
