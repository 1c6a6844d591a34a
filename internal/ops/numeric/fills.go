package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func fills() row.Table {
	return row.Table{
		"Fill":      {Lower: single(fill), Complex: row.Linear, Infer: inferShapeFrom(0)},
		"Empty":     {Lower: single(empty), Complex: row.Linear, Infer: inferShapeFrom(0)},
		"ZerosLike": linear(unary(func(x expr) expr { return x.zero().broadcast(x.Shape()) })),
		"OnesLike":  orComplex(unary(onesLike), func(z complexExpr) complexExpr { return fromReal(onesLike(z.re)) }),
		"Range":     {Lower: single(lowerRange), Infer: func(n *row.Inference) { n.SetShape(0, unknown) }},
		"LinSpace":  {Lower: single(linSpace), Infer: inferLengthFrom(2)},
		"OneHot":    {Lower: single(oneHot), Complex: row.Linear, Infer: inferOneHot},
	}
}

func fill(b *ir.Builder, n *row.Node) expr { return scalar(b, n, 1).broadcast(constShape(n, 0)) }

func empty(b *ir.Builder, n *row.Node) expr { return zeros(b, outputType(n.Site, 0), constShape(n, 0)) }

func onesLike(x expr) expr { return x.with(1).broadcast(x.Shape()) }

func lowerRange(b *ir.Builder, n *row.Node) expr {
	start, limit, delta := scalar(b, n, 0), scalar(b, n, 1), scalar(b, n, 2)
	require(limit.DType() == start.DType(), "the start is %v, but the limit is %v", start.DType(), limit.DType())
	var length int
	if start.DType().IsFloat() {
		read := func(i int) float64 { return constFloats(n, i, 1)[0] }
		length = floatRangeLength(read(0), read(1), read(2), start.DType())
	} else {
		length = integerRangeLength(n.ConstInt(0), n.ConstInt(1), n.ConstInt(2))
	}
	return start.with(b.Iota(start.DType(), tensor.Shape{length}, 0)).mul(delta).add(start)
}

func requireProgress[T int | float64](start, limit, delta T) {
	require(delta > 0 && start <= limit || delta < 0 && start >= limit,
		"steps of %v do not lead from %v to %v", delta, start, limit)
}

func integerRangeLength(start, limit, delta int) int {
	requireProgress(start, limit, delta)
	if start == limit {
		return 0
	}
	distance, step := uint64(limit-start), uint64(delta)
	if delta < 0 {
		distance, step = -distance, -step
	}
	return int(min((distance-1)/step+1, math.MaxInt))
}

// floatRangeLength rounds each step to the range's own type, since that can change the count.
func floatRangeLength(start, limit, delta float64, dtype tensor.DType) int {
	requireProgress(start, limit, delta)
	round := func(x float64) float64 { return tensors.Floats(tensors.FromFloats(dtype, []float64{x}))[0] }
	length := math.Ceil(math.Abs(round(round(limit-start) / delta)))
	require(length <= maxExtent, "a range from %v to %v in steps of %v is too long", start, limit, delta)
	return int(length)
}

func linSpace(b *ir.Builder, n *row.Node) expr {
	start, stop, count := scalar(b, n, 0), scalar(b, n, 1), n.ConstInt(2)
	requireBetween("the number of values", 1, maxExtent, count)
	if count == 1 {
		return start.reshape(1)
	}
	index := count32(b, count)
	spaced := index.to(start.DType()).mul(stop.sub(start).div(count - 1)).add(start)
	return where(index.eq(count-1), stop, spaced)
}

// oneHotShape returns the result's shape, and the axis that it adds.
func oneHotShape(site row.Site, indices tensor.Shape, depth int) (tensor.Shape, int) {
	requireBetween("the axis", -1, len(indices), site.Int("axis"))
	axis := row.Axis(site.Int("axis"), len(indices)+1)
	return shapeOf(indices[:axis], []int{depth}, indices[axis:]), axis
}

func oneHot(b *ir.Builder, n *row.Node) expr {
	indices, depth := indexInput(b, n, 0), n.ConstInt(1)
	requireBetween("the depth", 0, maxExtent, depth)
	shape, axis := oneHotShape(n.Site, indices.Shape(), depth)
	hot := iota32(b, shape, axis).eq(narrowIndices(indices, depth).expand(axis))
	return where(hot, scalar(b, n, 2), scalar(b, n, 3))
}

func inferOneHot(n *row.Inference) {
	if indices := n.In(0); !indices.UnknownRank {
		shape, _ := oneHotShape(n.Site, indices.Shape, sizeAt(n.In(1), 0))
		n.SetShape(0, shape...)
	}
}
