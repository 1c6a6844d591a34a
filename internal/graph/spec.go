package graph

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// Narrow returns spec with what other adds to its shape. If the two contradict each other, it returns
// spec and false.
func Narrow(spec, other tensor.Spec) (tensor.Spec, bool) {
	switch {
	case other.UnknownRank:
		return spec, true
	case len(other.Shape) > limits.Rank:
		return spec, false
	case spec.UnknownRank:
		return tensor.Spec{DType: spec.DType, Shape: other.Shape}, true
	case len(spec.Shape) != len(other.Shape):
		return spec, false
	}
	dims := slices.Clone(spec.Shape)
	for i, dim := range other.Shape {
		if dims[i] == tensor.Unknown {
			dims[i] = dim
		} else if dim != tensor.Unknown && dim != dims[i] {
			return spec, false
		}
	}
	return tensor.Spec{DType: spec.DType, Shape: dims}, true
}

// Widen returns spec with only as much of its shape as it shares with other.
func Widen(spec, other tensor.Spec) tensor.Spec {
	if spec.UnknownRank || other.UnknownRank || len(spec.Shape) != len(other.Shape) {
		return tensor.Spec{DType: spec.DType, UnknownRank: true}
	}
	dims := slices.Clone(spec.Shape)
	for i, dim := range other.Shape {
		if dims[i] != dim {
			dims[i] = tensor.Unknown
		}
	}
	return tensor.Spec{DType: spec.DType, Shape: dims}
}

// SameSpec reports whether two specs say the same.
func SameSpec(a, b tensor.Spec) bool {
	return a.DType == b.DType && a.UnknownRank == b.UnknownRank && a.Shape.Equal(b.Shape)
}
