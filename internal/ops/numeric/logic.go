package numeric

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func logic() row.Table {
	return row.Table{
		"Equal":            equality(ir.Equal, ir.And),
		"NotEqual":         equality(ir.NotEqual, ir.Or),
		"Less":             binaryOp(ir.Less),
		"LessEqual":        binaryOp(ir.LessEqual),
		"Greater":          binary(func(x, y expr) expr { return x.gt(y) }),
		"GreaterEqual":     binary(func(x, y expr) expr { return x.ge(y) }),
		"ApproximateEqual": {Lower: single(approximateEqual), Infer: inferEqualShapes},

		"IsNan":    unary(expr.isNaN),
		"IsInf":    unary(expr.isInf),
		"IsFinite": unary(expr.isFinite),

		"LogicalNot": unary(expr.not),
		"LogicalAnd": binaryOp(ir.And),
		"LogicalOr":  binaryOp(ir.Or),

		"Invert":          unary(expr.not),
		"BitwiseAnd":      binaryOp(ir.And),
		"BitwiseOr":       binaryOp(ir.Or),
		"BitwiseXor":      binaryOp(ir.Xor),
		"LeftShift":       binaryOp(ir.ShiftLeft),
		"RightShift":      binaryOp(ir.ShiftRight),
		"PopulationCount": unary(populationCount),

		"Select":   {Lower: single(selectV1), Complex: row.Linear, Infer: inferSelectV1},
		"SelectV2": {Lower: single(selectV2), Complex: row.Linear, Infer: inferBroadcast},
		"ToBool":   {Lower: single(toBool), Infer: func(n *row.Inference) { n.SetShape(0) }},
	}
}

// equality defines Equal or NotEqual. combine joins the answers for the two parts of a complex number.
func equality(compare, combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		first, second := n.InShape(0), n.InShape(1)
		if !n.Bool("incompatible_shape_error") && diag.Try(func() { ir.BroadcastShape(first, second) }) != nil {
			return ints(b, tensor.Int32, []int{0}).apply(compare, 1)
		}
		if n.IsComplex(0) {
			z, w := complexInput(b, n, 0), complexInput(b, n, 1)
			return z.re.apply(compare, w.re).apply(combine, z.im.apply(compare, w.im))
		}
		return input(b, n, 0).apply(compare, input(b, n, 1))
	}
	infer := func(n *row.Inference) {
		alwaysBroadcasts := func(f row.Fact) bool { return f.Static() && f.Shape.Size() == 1 }
		if n.Bool("incompatible_shape_error") || alwaysBroadcasts(n.In(0)) || alwaysBroadcasts(n.In(1)) {
			inferBroadcast(n)
		}
	}
	return row.Row{Lower: single(lower), Infer: infer}
}

func approximateEqual(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	return x.sub(shaped(b, n, 1, x.Shape()...)).abs().le(n.Float("tolerance"))
}

// populationCount adds neighbouring bits, then pairs, then nibbles and so on.
func populationCount(x expr) expr {
	require(x.DType().IsInteger(), "the input must hold integers, but has type %v", x.DType())
	counts := x.bitcast(unsignedType(x.DType().Size()))
	for width := 1; width < 8*x.DType().Size(); width *= 2 {
		lowHalves := int(^uint64(0) / (1<<width + 1))
		counts = counts.and(lowHalves).add(counts.shr(width).and(lowHalves))
	}
	return counts.to(tensor.Uint8)
}

// selectV1 takes a condition that is a scalar, a vector with an element for each row, or of the full shape.
func selectV1(b *ir.Builder, n *row.Node) expr {
	condition, onTrue := input(b, n, 0), input(b, n, 1)
	shape := onTrue.Shape()
	byRows := condition.Rank() == 1 && len(shape) > 0 && condition.dim(0) == shape[0]
	require(condition.Rank() == 0 || byRows || condition.Shape().Equal(shape),
		"a condition of shape %v cannot choose between values of shape %v", condition.Shape(), shape)
	return where(condition.spreadLeading(shape), onTrue, shaped(b, n, 2, shape...))
}

func inferSelectV1(n *row.Inference) {
	n.CopyShape(0, 1)
	refineShape(n, 0, n.In(2).Spec)
	switch condition, result := n.In(0), n.Out(0); {
	case len(condition.Shape) > 1:
		refineShape(n, 0, condition.Spec)
	case len(condition.Shape) == 1 && len(result.Shape) > 0:
		n.SetShape(0, ir.WithDim(result.Shape, 0, mergeDims(result.Shape[0], condition.Shape[0]))...)
	}
}

func selectV2(b *ir.Builder, n *row.Node) expr {
	return where(input(b, n, 0), input(b, n, 1), input(b, n, 2))
}

// toBool is Python's truth: a scalar must not be zero or "", and any other tensor must not be empty.
func toBool(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	if x.Rank() > 0 {
		return ints(b, tensor.Bool, []int{min(x.Size(), 1)})
	}
	return x.ne(x.zero())
}
