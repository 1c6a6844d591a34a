package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/tensor"
)

// Broadcast maps dimension i of x to dimension dims[i] of the given shape. dims must ascend.
func (b *Builder) Broadcast(x *Value, shape tensor.Shape, dims ...int) *Value {
	if x.Shape().Equal(shape) && len(dims) == len(shape) {
		return x
	}
	return b.Emit(Value{Op: Broadcast, Args: []*Value{x}, Type: Type{Shape: shape}, Attrs: Attrs{Dims: dims}})
}

// BroadcastTo broadcasts as NumPy does, lining up the last dimensions.
func (b *Builder) BroadcastTo(x *Value, shape tensor.Shape) *Value {
	require(x.Rank() <= len(shape), "cannot broadcast %v to %v", x.Shape(), shape)
	return b.Broadcast(x, shape, Axes(len(shape)-x.Rank(), len(shape))...)
}

// Reshape gives x another shape of the same size.
func (b *Builder) Reshape(x *Value, shape tensor.Shape) *Value {
	if x.Shape().Equal(shape) {
		return x
	}
	return b.Emit(Value{Op: Reshape, Args: []*Value{x}, Type: Type{Shape: shape}})
}

// ExpandDims inserts a dimension of size 1 at axis.
func (b *Builder) ExpandDims(x *Value, axis int) *Value {
	requireAxis(axis, x.Rank()+1)
	return b.Reshape(x, slices.Insert(slices.Clone(x.Shape()), axis, 1))
}

// Transpose takes dimension i of the result from dimension order[i] of x.
func (b *Builder) Transpose(x *Value, order ...int) *Value {
	if slices.Equal(order, Axes(0, x.Rank())) {
		return x
	}
	return b.Emit(Value{Op: Transpose, Args: []*Value{x}, Attrs: Attrs{Dims: order}})
}

// MoveAxis moves one dimension, keeping the order of the others.
func (b *Builder) MoveAxis(x *Value, from, to int) *Value {
	requireAxis(from, x.Rank())
	requireAxis(to, x.Rank())
	return b.Transpose(x, slices.Insert(OtherAxes(x.Rank(), []int{from}), to, from)...)
}

// Slice reads shape[d] elements along each dimension, at start[d], start[d]+step[d] and so on.
// A nil step means 1 throughout.
func (b *Builder) Slice(x *Value, start, step []int, shape tensor.Shape) *Value {
	ones := slices.Repeat([]int{1}, x.Rank())
	if step == nil {
		step = ones
	}
	if shape.Equal(x.Shape()) && slices.Equal(step, ones) && slices.Equal(start, make([]int, x.Rank())) {
		return x
	}
	return b.Emit(Value{Op: Slice, Args: []*Value{x}, Type: Type{Shape: shape}, Attrs: Attrs{Start: start, Step: step}})
}

// SliceAxis reads count neighbouring elements along one axis.
func (b *Builder) SliceAxis(x *Value, axis, start, count int) *Value {
	requireAxis(axis, x.Rank())
	return b.Slice(x, WithDim(make([]int, x.Rank()), axis, start), nil, WithDim(x.Shape(), axis, count))
}

// Index reads one position along an axis, and drops the axis.
func (b *Builder) Index(x *Value, axis, position int) *Value {
	return b.Reshape(b.SliceAxis(x, axis, position, 1), Pick(x.Shape(), OtherAxes(x.Rank(), []int{axis})))
}

// Reverse flips the given axes.
func (b *Builder) Reverse(x *Value, axes ...int) *Value {
	start, step := make([]int, x.Rank()), slices.Repeat([]int{1}, x.Rank())
	for _, axis := range axes {
		requireAxis(axis, x.Rank())
		if size := x.Shape()[axis]; size > 1 {
			start[axis], step[axis] = size-1, -1
		}
	}
	return b.Slice(x, start, step, x.Shape())
}

// starts pads a list of scalar indices to a rank, taking missing and nil ones as 0.
func (b *Builder) starts(rank int, given []*Value) []*Value {
	starts := slices.Concat(given, make([]*Value, max(0, rank-len(given))))
	for axis, start := range starts {
		if start == nil {
			starts[axis] = b.Int(tensor.Int32, 0)
		}
	}
	return starts
}

// DynamicSlice reads a block at scalar indices, clamped so that it fits. Missing and nil starts are 0.
func (b *Builder) DynamicSlice(x *Value, shape tensor.Shape, starts ...*Value) *Value {
	args := slices.Concat([]*Value{x}, b.starts(x.Rank(), starts))
	return b.Emit(Value{Op: DynamicSlice, Args: args, Type: Type{Shape: shape}})
}

// DynamicUpdate replaces the block that DynamicSlice would read.
func (b *Builder) DynamicUpdate(x, update *Value, starts ...*Value) *Value {
	return b.Emit(Value{Op: DynamicUpdate, Args: slices.Concat([]*Value{x, update}, b.starts(x.Rank(), starts))})
}

// Place makes tile a block of a Parallel op's result of the given shape.
func (b *Builder) Place(tile *Value, shape tensor.Shape, starts ...*Value) *Value {
	args := slices.Concat([]*Value{tile}, b.starts(tile.Rank(), starts))
	return b.Emit(Value{Op: Place, Args: args, Type: Type{Shape: shape}})
}

// Pad surrounds x with a scalar. Negative amounts crop.
func (b *Builder) Pad(x, scalar *Value, low, high []int) *Value {
	require(len(low) == x.Rank() && len(high) == x.Rank(), "padding %v needs %d dimensions", x.Shape(), x.Rank())
	start, kept := make([]int, x.Rank()), slices.Clone(x.Shape())
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	for axis, size := range x.Shape() {
		require(inReach(low[axis], high[axis]), "cannot pad by %d and %d", low[axis], high[axis])
		padded := size + low[axis] + high[axis]
		require(padded >= 0, "cropping leaves dimension %d of %v negative", axis, x.Shape())
		start[axis] = min(max(-low[axis], 0), size)
		kept[axis] = max(0, size-start[axis]+min(high[axis], 0))
		before[axis] = min(max(low[axis], 0), padded)
		after[axis] = padded - kept[axis] - before[axis]
	}
	x = b.Slice(x, start, nil, kept)
	if none := make([]int, x.Rank()); slices.Equal(before, none) && slices.Equal(after, none) {
		return x
	}
	return b.Emit(Value{Op: Pad, Args: []*Value{x, scalar}, Attrs: Attrs{Low: before, High: after}})
}

// PadAxis pads or crops one axis.
func (b *Builder) PadAxis(x, scalar *Value, axis, low, high int) *Value {
	requireAxis(axis, x.Rank())
	none := make([]int, x.Rank())
	return b.Pad(x, scalar, WithDim(none, axis, low), WithDim(none, axis, high))
}

// Dilate puts gap copies of a scalar between the neighbours along an axis.
func (b *Builder) Dilate(x, scalar *Value, axis, gap int) *Value {
	requireAxis(axis, x.Rank())
	size := x.Shape()[axis]
	if gap == 0 || size <= 1 {
		return x
	}
	spaced := b.PadAxis(b.ExpandDims(x, axis+1), scalar, axis+1, 0, gap)
	return b.SliceAxis(b.Reshape(spaced, WithDim(x.Shape(), axis, size*(gap+1))), axis, 0, size*(gap+1)-gap)
}

// Concat joins values along an axis.
func (b *Builder) Concat(axis int, values ...*Value) *Value {
	if len(values) == 1 {
		requireAxis(axis, values[0].Rank())
		return values[0]
	}
	return b.Emit(Value{Op: Concat, Args: values, Attrs: Attrs{Axis: axis}})
}

// Stack joins values of one shape along a new axis.
func (b *Builder) Stack(axis int, values ...*Value) *Value {
	expanded := make([]*Value, len(values))
	for i, v := range values {
		expanded[i] = b.ExpandDims(v, axis)
	}
	return b.Concat(axis, expanded...)
}

// Gather indexes one dimension of x for each of indices, from axis on. The indices broadcast against
// each other, and are clamped.
func (b *Builder) Gather(x *Value, axis int, indices ...*Value) *Value {
	require(len(indices) > 0, "gather needs indices")
	return b.Emit(Value{Op: Gather, Args: slices.Concat([]*Value{x}, b.broadcastAll(indices)), Attrs: Attrs{Axis: axis}})
}

// Scatter folds updates into the leading dimensions of x, or replaces elements if combine is Invalid.
// The indices broadcast against each other; an update with one out of range is dropped.
func (b *Builder) Scatter(combine Op, x, updates *Value, indices ...*Value) *Value {
	require(len(indices) > 0, "scatter needs indices")
	args := slices.Concat([]*Value{x, updates}, b.broadcastAll(indices))
	return b.Emit(Value{Op: Scatter, Args: args, Attrs: Attrs{Combine: combine}})
}
