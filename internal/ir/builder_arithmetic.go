package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/tensor"
)

// Apply applies an elementwise op. Its arguments broadcast against each other as in NumPy.
func (b *Builder) Apply(op Op, args ...*Value) *Value {
	return b.Emit(Value{Op: op, Args: b.broadcastAll(args)})
}

func (b *Builder) broadcastAll(args []*Value) []*Value {
	shape := args[0].Shape()
	for _, arg := range args[1:] {
		shape = BroadcastShape(shape, arg.Shape())
	}
	broadcast := make([]*Value, len(args))
	for i, arg := range args {
		broadcast[i] = b.BroadcastTo(arg, shape)
	}
	return broadcast
}

// BroadcastShape returns the shape to which both shapes broadcast, as in NumPy. It throws if there is none.
func BroadcastShape(first, second tensor.Shape) tensor.Shape {
	if first.Equal(second) {
		return first
	}
	longer, shorter := first, second
	if len(longer) < len(shorter) {
		longer, shorter = shorter, longer
	}
	shape := slices.Clone(longer)
	tail := shape[len(longer)-len(shorter):]
	for i, size := range shorter {
		require(size == 1 || tail[i] == 1 || tail[i] == size, "shapes %v and %v are incompatible", first, second)
		if size != 1 {
			tail[i] = size
		}
	}
	return shape
}

// These are Apply for the commonest ops.

func (b *Builder) Add(x, y *Value) *Value          { return b.Apply(Add, x, y) }
func (b *Builder) Sub(x, y *Value) *Value          { return b.Apply(Sub, x, y) }
func (b *Builder) Mul(x, y *Value) *Value          { return b.Apply(Mul, x, y) }
func (b *Builder) Div(x, y *Value) *Value          { return b.Apply(Div, x, y) }
func (b *Builder) Max(x, y *Value) *Value          { return b.Apply(Max, x, y) }
func (b *Builder) Min(x, y *Value) *Value          { return b.Apply(Min, x, y) }
func (b *Builder) And(x, y *Value) *Value          { return b.Apply(And, x, y) }
func (b *Builder) Or(x, y *Value) *Value           { return b.Apply(Or, x, y) }
func (b *Builder) Equal(x, y *Value) *Value        { return b.Apply(Equal, x, y) }
func (b *Builder) NotEqual(x, y *Value) *Value     { return b.Apply(NotEqual, x, y) }
func (b *Builder) Less(x, y *Value) *Value         { return b.Apply(Less, x, y) }
func (b *Builder) LessEqual(x, y *Value) *Value    { return b.Apply(LessEqual, x, y) }
func (b *Builder) Greater(x, y *Value) *Value      { return b.Apply(Less, y, x) }
func (b *Builder) GreaterEqual(x, y *Value) *Value { return b.Apply(LessEqual, y, x) }
func (b *Builder) Neg(x *Value) *Value             { return b.Apply(Neg, x) }
func (b *Builder) Abs(x *Value) *Value             { return b.Apply(Abs, x) }
func (b *Builder) Not(x *Value) *Value             { return b.Apply(Not, x) }

// Select picks x where condition is true, and y elsewhere.
func (b *Builder) Select(condition, x, y *Value) *Value { return b.Apply(Select, condition, x, y) }

// Clamp limits x to [low, high]. NaN propagates.
func (b *Builder) Clamp(x, low, high *Value) *Value { return b.Min(b.Max(x, low), high) }

// Convert changes the data type as tensors.Cast does.
func (b *Builder) Convert(x *Value, dtype tensor.DType) *Value { return b.retype(Convert, x, dtype) }

// Bitcast reinterprets elements as another type of the same size.
func (b *Builder) Bitcast(x *Value, dtype tensor.DType) *Value { return b.retype(Bitcast, x, dtype) }

func (b *Builder) retype(op Op, x *Value, dtype tensor.DType) *Value {
	if x.DType() == dtype {
		return x
	}
	return b.Emit(Value{Op: op, Args: []*Value{x}, Type: Type{DType: dtype}})
}

// Reduce folds away the given axes, which may repeat and come in any order.
func (b *Builder) Reduce(combine Op, x *Value, axes ...int) *Value {
	if len(axes) == 0 {
		return x
	}
	axes = slices.Compact(slices.Sorted(slices.Values(axes)))
	return b.Emit(Value{Op: Reduce, Args: []*Value{x}, Attrs: Attrs{Combine: combine, Dims: axes}})
}

// ReduceKeepDims is Reduce with the folded axes left as dimensions of size 1.
func (b *Builder) ReduceKeepDims(combine Op, x *Value, axes ...int) *Value {
	reduced := b.Reduce(combine, x, axes...)
	shape := slices.Clone(x.Shape())
	for _, axis := range axes {
		shape[axis] = 1
	}
	return b.Reshape(reduced, shape)
}

// Scan returns the inclusive running fold along an axis.
func (b *Builder) Scan(combine Op, x *Value, axis int) *Value {
	return b.Emit(Value{Op: Scan, Args: []*Value{x}, Attrs: Attrs{Combine: combine, Axis: axis}})
}

// Pool folds each position of a window that has an entry for every dimension.
func (b *Builder) Pool(combine Op, x *Value, window []WindowDim) *Value {
	return b.Emit(Value{Op: Pool, Args: []*Value{x}, Attrs: Attrs{Combine: combine, Window: window}})
}

// Dot multiplies [batch..., rows..., k] by [batch..., k, n].
func (b *Builder) Dot(x, y *Value) *Value { return b.Emit(Value{Op: Dot, Args: []*Value{x, y}}) }

// Conv correlates [batch, space..., channels] with a filter [taps..., channels/groups, outputs].
func (b *Builder) Conv(x, filter *Value, window []WindowDim, groups int) *Value {
	return b.Emit(Value{Op: Conv, Args: []*Value{x, filter}, Attrs: Attrs{Window: window, Count: groups}})
}

// Pack lays out the second argument of a Dot or Conv for a kernel that computes panel output columns
// at a time and reads its factors in one stream. The columns are padded with zeros to whole panels.
// [batch..., k, n] becomes [batch..., panels, k, panel], and a filter [taps..., channels, outputs]
// becomes [groups, panels, taps..., channels, panel].
func (b *Builder) Pack(op Op, factor *Value, groups, panel int) *Value {
	shape, last := factor.Shape(), factor.Rank()-1
	if op == Dot {
		groups = 1
	}
	columns := shape[last] / groups
	panels := CeilDiv(columns, panel)
	grouped := b.Reshape(factor, slices.Concat(shape[:last], tensor.Shape{groups, columns}))
	padded := b.PadAxis(grouped, b.Like(factor, 0), last+1, 0, panels*panel-columns)
	split := b.Reshape(padded, slices.Concat(shape[:last], tensor.Shape{groups, panels, panel}))
	batch := 0
	if op == Dot {
		batch = last - 1
	}
	order := slices.Concat(Axes(0, batch), []int{last, last + 1}, Axes(batch, last), []int{last + 2})
	return b.Reshape(b.Transpose(split, order...), PackedShape(op, shape, groups, panel))
}
