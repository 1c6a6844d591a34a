package numeric

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func reductions() row.Table {
	return row.Table{
		"Sum":           linear(folding(ir.Add)),
		"Prod":          folding(ir.Mul),
		"Max":           folding(ir.Max),
		"Min":           folding(ir.Min),
		"All":           folding(ir.And),
		"Any":           folding(ir.Or),
		"Mean":          linear(reduction(mean)),
		"EuclideanNorm": whenComplex(reduction(euclideanNorm), complexNorm),
		"L2Loss":        {Lower: single(l2Loss), Infer: func(n *row.Inference) { n.SetShape(0) }},

		"ArgMax": argExtreme(ir.Max),
		"ArgMin": argExtreme(ir.Min),

		"Cumsum":              linear(scanning(ir.Add)),
		"Cumprod":             scanning(ir.Mul),
		"CumulativeLogsumexp": {Lower: single(cumulativeLogSumExp), Infer: row.SameShape},
	}
}

// reducedShape drops the axes, or leaves them with size 1.
func reducedShape(shape tensor.Shape, axes []int, keepDims bool) tensor.Shape {
	if !keepDims {
		return ir.Pick(shape, ir.OtherAxes(len(shape), axes))
	}
	kept := slices.Clone(shape)
	for _, axis := range axes {
		kept[axis] = 1
	}
	return kept
}

// reduceWith folds x over the axes in the node's second input. Half types are folded in f32.
func reduceWith(n *row.Node, x expr, fold func(x expr, axes ...int) expr) expr {
	axes := distinctAxes(n.ConstInts(1), x.Rank())
	return fold(x.widen(), axes...).to(x.DType()).reshape(reducedShape(x.Shape(), axes, n.Bool("keep_dims"))...)
}

func reduction(fold func(x expr, axes ...int) expr) row.Row {
	return row.Row{
		Lower: single(func(b *ir.Builder, n *row.Node) expr { return reduceWith(n, input(b, n, 0), fold) }),
		Infer: inferReduction,
	}
}

func folding(combine ir.Op) row.Row {
	return reduction(func(x expr, axes ...int) expr { return x.reduce(combine, axes...) })
}

func inferReduction(n *row.Inference) {
	x, keepDims := n.In(0), n.Bool("keep_dims")
	switch axes, known := knownValues(n.In(1)); {
	case known && !x.UnknownRank:
		n.SetShape(0, reducedShape(x.Shape, distinctAxes(axes, len(x.Shape)), keepDims)...)
	case keepDims:
		inferSameRank(n, 0, 0)
	}
}

// mean sums integers in 64 bits, so that only the result has to fit their type.
func mean(x expr, axes ...int) expr {
	count := ir.Pick(x.Shape(), axes).Size()
	switch {
	case x.DType().IsSigned():
		x, count = x.to(tensor.Int64), max(count, 1)
	case x.DType().IsUnsigned():
		x, count = x.to(tensor.Uint64), max(count, 1)
	}
	return x.reduce(ir.Add, axes...).div(count)
}

func euclideanNorm(x expr, axes ...int) expr {
	sum := x.square().reduce(ir.Add, axes...)
	if sum.DType().IsInteger() {
		sum = sum.to(tensor.Float64)
	}
	return sum.sqrt()
}

func complexNorm(b *ir.Builder, n *row.Node) complexExpr {
	return fromReal(reduceWith(n, complexInput(b, n, 0).abs(), euclideanNorm))
}

func l2Loss(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	return x.widen().square().reduce(ir.Add, ir.Axes(0, x.Rank())...).mul(0.5).to(x.DType())
}

func argExtreme(combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x := input(b, n, 0).widen()
		axis := row.Axis(n.ConstInt(1), x.Rank())
		require(x.dim(axis) > 0, "axis %d of %v is empty", axis, x.Shape())
		// TensorFlow starts from index 0 and the worst finite value, which NaN never beats.
		if x.DType().IsFloat() && combine == ir.Max {
			x = where(x.gt(lowest(x)), x, lowest(x))
		} else if x.DType().IsFloat() {
			x = where(x.lt(highest(x)), x, highest(x))
		}
		return firstWhere(x.eq(x.reduceKeepDims(combine, axis)), axis).to(outputType(n.Site, 0))
	}
	infer := func(n *row.Inference) {
		if axis, known := knownScalar(n.In(1)); known && !n.In(0).UnknownRank {
			shape := n.In(0).Shape
			n.SetShape(0, reducedShape(shape, []int{row.Axis(axis, len(shape))}, false)...)
		}
	}
	return row.Row{Lower: single(lower), Infer: infer}
}

// firstWhere returns the first index along an axis at which a condition holds, or the axis's size.
func firstWhere(condition expr, axis int) expr {
	return where(condition, iota32(condition.b, condition.Shape(), axis), condition.dim(axis)).reduce(ir.Min, axis)
}

func scanning(combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x := input(b, n, 0)
		axis := row.Axis(n.ConstInt(1), x.Rank())
		return scan(combine, x.widen(), axis, n.Bool("exclusive"), n.Bool("reverse")).to(x.DType())
	}
	return row.Row{Lower: single(lower), Infer: row.SameShape}
}

func scan(combine ir.Op, x expr, axis int, exclusive, reverse bool) expr {
	neutral := x.with(x.b.Const(ir.Identity(combine, x.DType())))
	return orientedScan(x, neutral, axis, exclusive, reverse, func(x expr) expr {
		return x.with(x.b.Scan(combine, x.Value, axis))
	})
}

// orientedScan derives the other kinds of scan from the inclusive one that runs forward.
func orientedScan(x, neutral expr, axis int, exclusive, reverse bool, forward func(x expr) expr) expr {
	if reverse {
		return orientedScan(x.reverse(axis), neutral, axis, exclusive, false, forward).reverse(axis)
	}
	if exclusive {
		x = delay(x, neutral, axis, 1)
	}
	return forward(x)
}

// delay moves the elements along an axis to later places, and fills the first ones.
func delay(x, filler expr, axis, distance int) expr {
	return x.with(x.b.PadAxis(x.Value, filler.Value, axis, distance, -distance))
}

// cumulativeLogSumExp doubles the reach of each partial result until it covers the axis.
func cumulativeLogSumExp(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	requireFloat(x)
	axis, neutral := row.Axis(n.ConstInt(1), x.Rank()), x.widen().with(math.Inf(-1))
	result := orientedScan(x.widen(), neutral, axis, n.Bool("exclusive"), n.Bool("reverse"), func(sums expr) expr {
		for level := range bits.Len(uint(max(x.dim(axis)-1, 0))) {
			sums = logAddExp(sums, delay(sums, neutral, axis, 1<<level))
		}
		return sums
	})
	return result.to(x.DType())
}

func logAddExp(x, y expr) expr {
	larger := x.max(y)
	return where(larger.isInf(), larger, larger.add(x.min(y).sub(larger).exp().log1p()))
}
