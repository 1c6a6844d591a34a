package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// inReach reports whether an attribute is small enough that index arithmetic on it cannot overflow.
func inReach(values ...int) bool {
	return !slices.ContainsFunc(values, func(x int) bool { return x < -limits.TensorBytes || x > limits.TensorBytes })
}

func broadcastRule(v *Value) Type {
	x := v.Args[0]
	require(len(v.Dims) == x.Rank(), "cannot broadcast %v to %v", x.Shape(), v.Shape())
	requireAscendingAxes(v.Dims, v.Rank())
	for i, axis := range v.Dims {
		size := x.Shape()[i]
		require(size == 1 || size == v.Shape()[axis], "cannot broadcast %v to %v", x.Shape(), v.Shape())
	}
	return Type{DType: x.DType(), Shape: v.Shape()}
}

func reshapeRule(v *Value) Type {
	x := v.Args[0]
	require(x.Size() == v.Size(), "cannot reshape %v (%d values) to %v", x.Shape(), x.Size(), v.Shape())
	return Type{DType: x.DType(), Shape: v.Shape()}
}

func transposeRule(v *Value) Type {
	x := v.Args[0]
	require(slices.Equal(slices.Sorted(slices.Values(v.Dims)), Axes(0, x.Rank())),
		"%v is not a permutation of the dimensions of %v", v.Dims, x.Shape())
	return Type{DType: x.DType(), Shape: Pick(x.Shape(), v.Dims)}
}

func sliceRule(v *Value) Type {
	x := v.Args[0]
	require(len(v.Start) == x.Rank() && len(v.Step) == x.Rank() && v.Rank() == x.Rank(),
		"a slice of %v needs %d dimensions", x.Shape(), x.Rank())
	for axis, count := range v.Shape() {
		size, first, step := x.Shape()[axis], v.Start[axis], v.Step[axis]
		require(step != 0 && inReach(step, first), "a slice has start %d and step %d", first, step)
		if count <= 0 {
			continue
		}
		room := size - 1 - first
		if step < 0 {
			room = first
		}
		require(first >= 0 && first < size && count-1 <= room/max(step, -step),
			"a slice of %d values from index %d leaves dimension %d of %v", count, first, axis, x.Shape())
	}
	return Type{DType: x.DType(), Shape: v.Shape()}
}

// requireBlock checks that a block fits a shape and has a start for each dimension.
func requireBlock(block, whole tensor.Shape, starts []*Value) {
	require(len(block) == len(whole) && len(starts) == len(whole), "a block of %v needs %d dimensions and starts",
		whole, len(whole))
	for axis, start := range starts {
		require(block[axis] <= whole[axis], "a block of %v does not fit in %v", block, whole)
		require(start.DType().IsInteger() && start.Rank() == 0, "a start has type %v", start.Type)
	}
}

func dynamicSliceRule(v *Value) Type {
	require(len(v.Args) >= 1, "dynamic_slice needs an argument")
	requireBlock(v.Shape(), v.Args[0].Shape(), v.Args[1:])
	return Type{DType: v.Args[0].DType(), Shape: v.Shape()}
}

func dynamicUpdateRule(v *Value) Type {
	require(len(v.Args) >= 2, "dynamic_update needs a tensor and an update")
	x, update := v.Args[0], v.Args[1]
	require(x.DType() == update.DType(), "cannot write %v into %v", update.Type, x.Type)
	requireBlock(update.Shape(), x.Shape(), v.Args[2:])
	return x.Type
}

func placeRule(v *Value) Type {
	require(len(v.Args) >= 1, "place needs a tile")
	requireBlock(v.Args[0].Shape(), v.Shape(), v.Args[1:])
	return Type{DType: v.Args[0].DType(), Shape: v.Shape()}
}

func padRule(v *Value) Type {
	x := v.Args[0]
	requireType(v.Args[1].Type, Type{DType: x.DType()})
	require(len(v.Low) == x.Rank() && len(v.High) == x.Rank(), "padding %v needs %d dimensions", x.Shape(), x.Rank())
	shape := slices.Clone(x.Shape())
	for axis := range shape {
		low, high := v.Low[axis], v.High[axis]
		require(low >= 0 && high >= 0 && inReach(low, high), "cannot pad by %d and %d", low, high)
		shape[axis] += low + high
	}
	return Type{DType: x.DType(), Shape: shape}
}

func concatRule(v *Value) Type {
	require(len(v.Args) > 0, "concat needs an argument")
	first := v.Args[0]
	requireAxis(v.Axis, first.Rank())
	total := 0
	for _, arg := range v.Args {
		fits := arg.DType() == first.DType() && arg.Rank() == first.Rank() &&
			WithDim(arg.Shape(), v.Axis, 0).Equal(WithDim(first.Shape(), v.Axis, 0))
		require(fits, "cannot join %v and %v along axis %d", first.Type, arg.Type, v.Axis)
		total += arg.Shape()[v.Axis]
	}
	return Type{DType: first.DType(), Shape: WithDim(first.Shape(), v.Axis, total)}
}

// indexedShape returns the shape of the part of x that indices address from axis on.
func indexedShape(x *Value, axis int, indices []*Value) tensor.Shape {
	require(len(indices) > 0 && axis >= 0 && axis <= x.Rank()-len(indices),
		"cannot index %d dimensions of %v from axis %d", len(indices), x.Shape(), axis)
	for _, index := range indices {
		require(index.DType().IsInteger(), "indices have type %v", index.DType())
		require(index.Shape().Equal(indices[0].Shape()), "indices %v and %v differ", indices[0].Type, index.Type)
	}
	return slices.Concat(x.Shape()[:axis], indices[0].Shape(), x.Shape()[axis+len(indices):])
}

func gatherRule(v *Value) Type {
	require(len(v.Args) >= 2, "gather needs a tensor and indices")
	x := v.Args[0]
	shape := indexedShape(x, v.Axis, v.Args[1:])
	require(x.Size() > 0 || shape.Size() == 0, "cannot gather from the empty tensor %v", x.Shape())
	return Type{DType: x.DType(), Shape: shape}
}

func scatterRule(v *Value) Type {
	require(len(v.Args) >= 3, "scatter needs a tensor, updates and indices")
	x := v.Args[0]
	requireType(v.Args[1].Type, Type{DType: x.DType(), Shape: indexedShape(x, 0, v.Args[2:])})
	if v.Combine != Invalid {
		requireCombiner(v)
	}
	return x.Type
}

// Axes returns the integers from low up to, but not including, high.
func Axes(low, high int) []int {
	axes := make([]int, max(0, high-low))
	for i := range axes {
		axes[i] = low + i
	}
	return axes
}

// OtherAxes returns the axes below rank that are not among axes, ascending.
func OtherAxes(rank int, axes []int) []int {
	return slices.DeleteFunc(Axes(0, rank), func(axis int) bool { return slices.Contains(axes, axis) })
}

// Pick returns the elements of values at the given positions.
func Pick[S ~[]T, T any](values S, positions []int) S {
	picked := make(S, len(positions))
	for i, position := range positions {
		picked[i] = values[position]
	}
	return picked
}

// Inverse returns the permutation that undoes the given one.
func Inverse(permutation []int) []int {
	inverse := make([]int, len(permutation))
	for i, axis := range permutation {
		inverse[axis] = i
	}
	return inverse
}

// WithDim returns a copy of shape with one dimension changed.
func WithDim(shape tensor.Shape, axis, size int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// CeilDiv divides non-negative integers, rounding up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }
