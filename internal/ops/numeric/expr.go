package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// expr is a value together with its builder, so that a formula reads from left to right.
type expr struct {
	b *ir.Builder
	*ir.Value
}

// operand is an expr, an *ir.Value, or an int or float64 that takes the type of the other operand.
type operand = any

// input returns a real input as an expr.
func input(b *ir.Builder, n *row.Node, i int) expr { return expr{b, n.In(i)} }

// iota32 counts along one axis of a shape.
func iota32(b *ir.Builder, shape tensor.Shape, axis int) expr {
	return expr{b, b.Iota(tensor.Int32, shape, axis)}
}

// count32 is the vector 0, 1, ..., length-1.
func count32(b *ir.Builder, length int) expr { return iota32(b, tensor.Shape{length}, 0) }

// with returns an operand as an expr. A number becomes a scalar of x's type.
func (x expr) with(y operand) expr {
	switch y := y.(type) {
	case expr:
		return y
	case *ir.Value:
		return expr{x.b, y}
	case int:
		return expr{x.b, x.b.Int(x.DType(), y)}
	default:
		return expr{x.b, x.b.Like(x.Value, y.(float64))}
	}
}

func (x expr) apply(op ir.Op, others ...operand) expr {
	args := []*ir.Value{x.Value}
	for _, other := range others {
		args = append(args, x.with(other).Value)
	}
	return expr{x.b, x.b.Apply(op, args...)}
}

func (x expr) add(y operand) expr { return x.apply(ir.Add, y) }
func (x expr) sub(y operand) expr { return x.apply(ir.Sub, y) }
func (x expr) mul(y operand) expr { return x.apply(ir.Mul, y) }
func (x expr) div(y operand) expr { return x.apply(ir.Div, y) }
func (x expr) rem(y operand) expr { return x.apply(ir.Rem, y) }
func (x expr) pow(y operand) expr { return x.apply(ir.Pow, y) }
func (x expr) max(y operand) expr { return x.apply(ir.Max, y) }
func (x expr) min(y operand) expr { return x.apply(ir.Min, y) }
func (x expr) and(y operand) expr { return x.apply(ir.And, y) }
func (x expr) or(y operand) expr  { return x.apply(ir.Or, y) }
func (x expr) xor(y operand) expr { return x.apply(ir.Xor, y) }
func (x expr) shl(y operand) expr { return x.apply(ir.ShiftLeft, y) }
func (x expr) shr(y operand) expr { return x.apply(ir.ShiftRight, y) }
func (x expr) eq(y operand) expr  { return x.apply(ir.Equal, y) }
func (x expr) ne(y operand) expr  { return x.apply(ir.NotEqual, y) }
func (x expr) lt(y operand) expr  { return x.apply(ir.Less, y) }
func (x expr) le(y operand) expr  { return x.apply(ir.LessEqual, y) }
func (x expr) gt(y operand) expr  { return x.with(y).lt(x) }
func (x expr) ge(y operand) expr  { return x.with(y).le(x) }

func (x expr) neg() expr     { return x.apply(ir.Neg) }
func (x expr) abs() expr     { return x.apply(ir.Abs) }
func (x expr) not() expr     { return x.apply(ir.Not) }
func (x expr) floor() expr   { return x.apply(ir.Floor) }
func (x expr) ceil() expr    { return x.apply(ir.Ceil) }
func (x expr) round() expr   { return x.apply(ir.Round) }
func (x expr) sqrt() expr    { return x.apply(ir.Sqrt) }
func (x expr) rsqrt() expr   { return x.apply(ir.Rsqrt) }
func (x expr) exp() expr     { return x.apply(ir.Exp) }
func (x expr) expm1() expr   { return x.apply(ir.Expm1) }
func (x expr) log() expr     { return x.apply(ir.Log) }
func (x expr) log1p() expr   { return x.apply(ir.Log1p) }
func (x expr) tanh() expr    { return x.apply(ir.Tanh) }
func (x expr) sigmoid() expr { return x.apply(ir.Logistic) }
func (x expr) sin() expr     { return x.apply(ir.Sin) }
func (x expr) cos() expr     { return x.apply(ir.Cos) }

func (x expr) square() expr     { return x.mul(x) }
func (x expr) reciprocal() expr { return x.with(1).div(x) }
func (x expr) oneMinus() expr   { return x.with(1).sub(x) }
func (x expr) isNaN() expr      { return x.ne(x) }
func (x expr) isInf() expr      { return x.abs().eq(math.Inf(1)) }
func (x expr) isFinite() expr   { return x.abs().lt(math.Inf(1)) }

func (x expr) clamp(low, high operand) expr { return x.max(low).min(high) }

// within reports whether x lies in [low, high).
func (x expr) within(low, high operand) expr { return x.ge(low).and(x.lt(high)) }

// trunc rounds toward zero.
func (x expr) trunc() expr { return where(x.lt(0), x.ceil(), x.floor()) }

// roundAway rounds to the nearest integer, ties away from zero.
func (x expr) roundAway() expr {
	whole := x.abs().floor()
	return where(x.abs().sub(whole).ge(0.5), whole.add(1), whole).withSignOf(x)
}

// withSignOf negates x where y is negative, and gives y itself where that is a zero of either sign.
func (x expr) withSignOf(y expr) expr { return where(y.lt(0), x.neg(), where(y.eq(0), y, x)) }

func (x expr) to(dtype tensor.DType) expr      { return x.with(x.b.Convert(x.Value, dtype)) }
func (x expr) bitcast(dtype tensor.DType) expr { return x.with(x.b.Bitcast(x.Value, dtype)) }

// widen converts a half type to f32, and leaves the others alone.
func (x expr) widen() expr { return x.to(wideType(x.DType())) }

func wideType(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float16 || dtype == tensor.BFloat16 {
		return tensor.Float32
	}
	return dtype
}

func (x expr) reshape(dims ...int) expr       { return x.with(x.b.Reshape(x.Value, dims)) }
func (x expr) expand(axis int) expr           { return x.with(x.b.ExpandDims(x.Value, axis)) }
func (x expr) transpose(order ...int) expr    { return x.with(x.b.Transpose(x.Value, order...)) }
func (x expr) moveAxis(from, to int) expr     { return x.with(x.b.MoveAxis(x.Value, from, to)) }
func (x expr) at(axis, position int) expr     { return x.with(x.b.Index(x.Value, axis, position)) }
func (x expr) reverse(axes ...int) expr       { return x.with(x.b.Reverse(x.Value, axes...)) }
func (x expr) broadcast(to tensor.Shape) expr { return x.with(x.b.BroadcastTo(x.Value, to)) }
func (x expr) dot(y expr) expr                { return x.with(x.b.Dot(x.Value, y.Value)) }

func (x expr) slice(axis, start, count int) expr {
	return x.with(x.b.SliceAxis(x.Value, axis, start, count))
}

// last returns the last axis.
func (x expr) last() int { return x.Rank() - 1 }

// dim returns the size of a dimension. A negative axis counts from the end.
func (x expr) dim(axis int) int { return x.Shape()[row.Axis(axis, x.Rank())] }

// zero returns a scalar zero, false or empty string of x's type.
func (x expr) zero() expr { return x.with(x.b.Zeros(x.DType(), nil)) }

// spread maps x's dimensions to the given ascending axes of a shape, repeating it along the others.
func (x expr) spread(shape tensor.Shape, axes ...int) expr {
	return x.with(x.b.Broadcast(x.Value, shape, axes...))
}

// spreadLeading is spread onto the first axes of a shape.
func (x expr) spreadLeading(shape tensor.Shape) expr { return x.spread(shape, ir.Axes(0, x.Rank())...) }

// padAxis pads one axis with zeros. Negative amounts crop.
func (x expr) padAxis(axis, low, high int) expr {
	return x.with(x.b.PadAxis(x.Value, x.zero().Value, axis, low, high))
}

// take gathers along neighbouring axes, from axis on.
func (x expr) take(axis int, indices ...expr) expr {
	return x.with(x.b.Gather(x.Value, axis, values(indices...)...))
}

func (x expr) reduce(combine ir.Op, axes ...int) expr {
	return x.with(x.b.Reduce(combine, x.Value, axes...))
}

func (x expr) reduceKeepDims(combine ir.Op, axes ...int) expr {
	return x.with(x.b.ReduceKeepDims(combine, x.Value, axes...))
}

// where picks elementwise. One of the choices may be a number.
func where(condition expr, onTrue, onFalse operand) expr {
	typed := onTrue
	switch onTrue.(type) {
	case int, float64:
		typed = onFalse
	}
	like := condition.with(typed)
	return condition.apply(ir.Select, like.with(onTrue), like.with(onFalse))
}

func concat(axis int, parts ...expr) expr {
	return parts[0].with(parts[0].b.Concat(axis, values(parts...)...))
}

func stack(axis int, parts ...expr) expr {
	return parts[0].with(parts[0].b.Stack(axis, values(parts...)...))
}

func values(exprs ...expr) []*ir.Value {
	plain := make([]*ir.Value, len(exprs))
	for i, x := range exprs {
		plain[i] = x.Value
	}
	return plain
}

func exprs(b *ir.Builder, values []*ir.Value) []expr {
	wrapped := make([]expr, len(values))
	for i, v := range values {
		wrapped[i] = expr{b, v}
	}
	return wrapped
}

// single makes the lowering of an op with one output.
func single(lower func(b *ir.Builder, n *row.Node) expr) row.Lowering {
	return func(b *ir.Builder, n *row.Node) []*ir.Value { return values(lower(b, n)) }
}

// scatter folds updates into the leading dimensions of x, or replaces elements if combine is ir.Invalid.
func (x expr) scatter(combine ir.Op, updates expr, indices ...expr) expr {
	return x.with(x.b.Scatter(combine, x.Value, updates.Value, values(indices...)...))
}

// unfused returns a product in a form that no target fuses with the sum that follows. It serves
// where one rounding more or less moves a point across a boundary.
func (x expr) unfused() expr { return x.max(lowest(x)) }
