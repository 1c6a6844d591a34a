package ir

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func requireCombiner(v *Value) {
	switch dtype := v.Args[0].DType(); v.Combine {
	case Add, Mul:
		requireClass(v.Combine, dtype, numbers)
	case Max, Min:
		requireClass(v.Combine, dtype, numbers|booleans)
	case And, Or, Xor:
		requireClass(v.Combine, dtype, integers|booleans)
	default:
		require(false, "%v cannot combine with %v", v.Op, v.Combine)
	}
}

// Identity returns the scalar that leaves a value unchanged under a combining op.
func Identity(combine Op, dtype tensor.DType) *tensor.Tensor {
	integer := func(value int64) *tensor.Tensor { return tensors.Cast(tensors.Scalar(value), dtype) }
	lowest, highest := int64(0), int64(-1)
	if dtype.IsSigned() {
		lowest = -1 << (8*dtype.Size() - 1)
		highest = ^lowest
	}
	switch {
	case combine == Mul:
		return integer(1)
	case combine == Max && dtype.IsFloat():
		return tensors.Cast(tensors.Scalar(math.Inf(-1)), dtype)
	case combine == Min && dtype.IsFloat():
		return tensors.Cast(tensors.Scalar(math.Inf(1)), dtype)
	case combine == Max:
		return integer(lowest)
	case combine == Min:
		return integer(highest)
	case combine == And:
		return integer(-1)
	}
	return integer(0)
}

func reduceRule(v *Value) Type {
	x := v.Args[0]
	requireCombiner(v)
	requireAscendingAxes(v.Dims, x.Rank())
	return Type{DType: x.DType(), Shape: Pick(x.Shape(), OtherAxes(x.Rank(), v.Dims))}
}

func scanRule(v *Value) Type {
	requireCombiner(v)
	requireAxis(v.Axis, v.Args[0].Rank())
	return v.Args[0].Type
}

func windowPositions(window []WindowDim, sizes tensor.Shape) tensor.Shape {
	const reach = 1 << 30
	require(len(window) == len(sizes), "a window of %d dimensions cannot slide over %v", len(window), sizes)
	positions := make(tensor.Shape, len(sizes))
	for axis, w := range window {
		valid := min(w.Size, w.Stride, w.Dilation) >= 1 && min(w.Low, w.High) >= 0 &&
			max(w.Size, w.Stride, w.Dilation, w.Low, w.High) < reach && w.Span() < reach
		require(valid, "a window has size %d, stride %d, dilation %d and padding %d and %d",
			w.Size, w.Stride, w.Dilation, w.Low, w.High)
		positions[axis] = w.Positions(sizes[axis])
	}
	return positions
}

func poolRule(v *Value) Type {
	requireCombiner(v)
	return Type{DType: v.Args[0].DType(), Shape: windowPositions(v.Window, v.Args[0].Shape())}
}

func requireFactors(v *Value) {
	requireClass(v.Op, v.Args[0].DType(), numbers)
	fits := v.Args[0].DType() == productType(v) && v.Args[1].DType() == productType(v)
	if v.Precision != Exact {
		fits = v.Precision.takes(v.Args[0].DType()) && v.Precision.takes(v.Args[1].DType())
	}
	require(fits, "cannot multiply %v by %v", v.Args[0].Type, v.Args[1].Type)
	require(v.Panel >= 0 && inReach(v.Panel) && (v.Panel == 0 || v.Rank() > 0), "a packed %v needs its type", v.Op)
}

// Factor returns the shape that the second argument of a Dot or Conv has before it is packed.
func (v *Value) Factor() tensor.Shape {
	packed := v.Args[1].Shape()
	if v.Panel == 0 {
		return packed
	}
	require(len(packed) >= 3, "a packed argument cannot have shape %v", packed)
	columns := v.Shape()[v.Rank()-1]
	if v.Op == Conv {
		return append(slices.Clone(packed[2:len(packed)-1]), columns)
	}
	panelAxis := len(packed) - 3
	return slices.Concat(packed[:panelAxis], tensor.Shape{packed[panelAxis+1], columns})
}

// PackedShape returns the shape of the second argument of a Dot or Conv once it is packed.
func PackedShape(op Op, factor tensor.Shape, groups, panel int) tensor.Shape {
	last := len(factor) - 1
	if op == Conv {
		return slices.Concat(tensor.Shape{groups, CeilDiv(factor[last]/groups, panel)}, factor[:last], tensor.Shape{panel})
	}
	return slices.Concat(factor[:last-1], tensor.Shape{CeilDiv(factor[last], panel), factor[last-1], panel})
}

func requirePacking(v *Value) {
	if v.Panel > 0 {
		want := PackedShape(v.Op, v.Factor(), v.Count, v.Panel)
		require(v.Args[1].Shape().Equal(want), "a packed argument has shape %v, not %v", v.Args[1].Shape(), want)
	}
}

func dotRule(v *Value) Type {
	requireFactors(v)
	left, right := v.Args[0].Shape(), v.Factor()
	batch := len(right) - 2
	fits := batch >= 0 && len(left) > batch && left[:batch].Equal(right[:batch]) && left[len(left)-1] == right[batch]
	require(fits, "cannot multiply matrices of shapes %v and %v", left, right)
	requirePacking(v)
	return Type{DType: productType(v), Shape: WithDim(left, len(left)-1, right[batch+1])}
}

func convRule(v *Value) Type {
	requireFactors(v)
	x, filter := v.Args[0].Shape(), v.Factor()
	require(len(x) >= 2 && len(filter) == len(x), "cannot convolve %v with a filter of shape %v", x, filter)
	last := len(x) - 1
	fits := v.Count >= 1 && x[last]%v.Count == 0 && x[last]/v.Count == filter[last-1] && filter[last]%v.Count == 0
	require(fits, "the input has %d channels, which a filter of shape %v does not take", x[last], filter)
	space := windowPositions(v.Window, x[1:last])
	for axis, w := range v.Window {
		require(w.Size == filter[axis], "the window does not match a filter of shape %v", filter)
	}
	requirePacking(v)
	return Type{DType: productType(v), Shape: slices.Concat(x[:1], space, filter[last:])}
}

// requireWinogradPair checks an image and its transformed tiles against each other, but for their sizes.
func requireWinogradPair(v *Value, image, tiles tensor.Shape) {
	require(v.Args[0].DType() == tensor.Float32, "%v takes f32", v.Op)
	require(v.Count == 2 || v.Count == 4, "%v has tiles of 2 or 4 pixels, not %d", v.Op, v.Count)
	fits := len(image) == 4 && len(tiles) == 5 && image[0] == tiles[0] && image[3] == tiles[4] &&
		tiles[3] == (v.Count+2)*(v.Count+2)
	require(fits, "tiles %v don't belong to an image %v", tiles, image)
}

func winogradInRule(v *Value) Type {
	requireWinogradPair(v, v.Args[0].Shape(), v.Shape())
	require(len(v.Low) == 2 && slices.Min(v.Low) >= 0 && inReach(v.Low...), "winograd_in needs two paddings")
	return Type{DType: tensor.Float32, Shape: v.Shape()}
}

func winogradOutRule(v *Value) Type {
	tiles := v.Args[0].Shape()
	requireWinogradPair(v, v.Shape(), tiles)
	for axis := 1; axis <= 2; axis++ {
		require(CeilDiv(v.Shape()[axis], v.Count) == tiles[axis], "tiles %v don't cover %v", tiles, v.Shape())
	}
	return Type{DType: tensor.Float32, Shape: v.Shape()}
}
