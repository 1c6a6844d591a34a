package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func segments() row.Table {
	return row.Table{
		"UnsortedSegmentSum":  linear(unsortedSegments(ir.Add)),
		"UnsortedSegmentProd": unsortedSegments(ir.Mul),
		"UnsortedSegmentMax":  unsortedSegments(ir.Max),
		"UnsortedSegmentMin":  unsortedSegments(ir.Min),

		"SegmentSumV2":  linear(unsortedSegments(ir.Add)),
		"SegmentProdV2": unsortedSegments(ir.Mul),
		"SegmentMaxV2":  unsortedSegments(ir.Max),
		"SegmentMinV2":  unsortedSegments(ir.Min),

		"SegmentSum":  linear(sortedFold{combine: ir.Add}.row()),
		"SegmentMean": linear(sortedFold{combine: ir.Add, averages: true}.row()),
		"SegmentProd": sortedFold{combine: ir.Mul, ifEmpty: 1}.row(),
		"SegmentMax":  sortedFold{combine: ir.Max}.row(),
		"SegmentMin":  sortedFold{combine: ir.Min}.row(),
	}
}

func unsortedSegments(combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x, ids, count := input(b, n, 0), indexInput(b, n, 1), n.ConstInt(2)
		requireBetween("the number of segments", 0, maxExtent, count)
		require(ids.Rank() <= x.Rank() && ids.Shape().Equal(x.Shape()[:ids.Rank()]),
			"segment ids of shape %v do not fit data of shape %v", ids.Shape(), x.Shape())
		if !knownTo(n, 1, func(id int) bool { return id < count }) { // a negative id drops its row
			check(ids.lt(count), ids, "segment id {} is out of range [0, %d)", count)
		}
		start := x.with(b.Const(ir.Identity(combine, x.DType())))
		switch combine {
		case ir.Max:
			start = lowest(x)
		case ir.Min:
			start = highest(x)
		}
		shape := shapeOf([]int{count}, x.Shape()[ids.Rank():])
		return start.widen().broadcast(shape).scatter(combine, x.widen(), ids).to(x.DType())
	}
	infer := func(n *row.Inference) {
		if x, ids := n.In(0), n.In(1); !x.UnknownRank && !ids.UnknownRank && len(ids.Shape) <= len(x.Shape) {
			n.SetShape(0, shapeOf([]int{sizeAt(n.In(2), 0)}, x.Shape[len(ids.Shape):])...)
		}
	}
	return row.Row{Lower: single(lower), Infer: infer}
}

// sortedFold describes an op over runs of rows, whose last id sets the size of the result.
type sortedFold struct {
	combine  ir.Op
	averages bool
	ifEmpty  int
}

func (f sortedFold) row() row.Row {
	infer := func(n *row.Inference) {
		if x := n.In(0); len(x.Shape) > 0 {
			n.SetShape(0, ir.WithDim(x.Shape, 0, unknown)...)
		}
	}
	const why = "its segment ids are not constants"
	return row.Row{Lower: single(f.lower), Host: row.Simple(f.host), Why: why, Infer: infer}
}

// segmentedShape checks sorted ids, and returns them with the shape of the result.
func segmentedShape(data tensor.Shape, given *tensor.Tensor) ([]int64, tensor.Shape) {
	require(len(data) > 0 && given.Shape().Equal(data[:1]),
		"segment ids of shape %v do not fit data of shape %v", given.Shape(), data)
	ids, count := tensors.Int64s(given), 0
	for _, id := range ids {
		require(id >= max(int64(count)-1, 0) && id < maxExtent, "segment ids must ascend from 0, but one is %d", id)
		count = int(id) + 1
	}
	return ids, ir.WithDim(data, 0, count)
}

func (f sortedFold) lower(b *ir.Builder, n *row.Node) expr {
	x, given := input(b, n, 0).widen(), n.Const(1)
	ids, shape := segmentedShape(x.Shape(), given)
	requireTable(shape[0])
	counts := make([]int, shape[0])
	for _, id := range ids {
		counts[id]++
	}
	sizes := indexVector(b, counts).spreadLeading(shape)
	start := x.with(b.Const(ir.Identity(f.combine, x.DType()))).broadcast(shape)
	result := start.scatter(f.combine, x, x.with(b.Const(given)))
	if f.averages {
		result = result.div(sizes.max(1).to(x.DType()))
	}
	return where(sizes.eq(0), f.ifEmpty, result).to(n.In(0).DType())
}

func (f sortedFold) host(c *row.Call) []row.Value {
	x := c.In(0)
	require(f.combine == ir.Add || !x.DType().IsComplex(), "%s is not supported for %v", c.Op, x.DType())
	segmentedShape(x.Shape(), c.In(1))
	held := row.ToIR(x)
	var result *tensor.Tensor
	switch dtype := wideType(held.DType()); {
	case dtype == tensor.Float32:
		result = foldRuns[float32](f, tensors.Cast(held, dtype), c.In(1))
	case dtype == tensor.Float64:
		result = foldRuns[float64](f, held, c.In(1))
	case dtype.IsUnsigned():
		result = foldRuns[uint64](f, tensors.Cast(held, tensor.Uint64), c.In(1))
	default:
		result = foldRuns[int64](f, tensors.Cast(held, tensor.Int64), c.In(1))
	}
	return []row.Value{row.FromIR(tensors.Cast(result, held.DType()), x.DType())}
}

func foldRuns[T float32 | float64 | int64 | uint64](f sortedFold, x, given *tensor.Tensor) *tensor.Tensor {
	ids, shape := segmentedShape(x.Shape(), given)
	result := tensors.Zeros(x.DType(), shape)
	data, out, width := tensors.Data[T](x), tensors.Data[T](result), shape[1:].Size()
	if f.ifEmpty != 0 {
		for i := range out {
			out[i] = T(f.ifEmpty)
		}
	}
	for first, next := 0, 0; first < len(ids); first = next {
		sums := out[int(ids[first])*width:][:width]
		copy(sums, data[first*width:])
		for next = first + 1; next < len(ids) && ids[next] == ids[first]; next++ {
			foldRow(f.combine, sums, data[next*width:][:width])
		}
		for i := 0; f.averages && i < width; i++ {
			sums[i] /= T(next - first)
		}
	}
	return result
}

func foldRow[T tensors.Number](combine ir.Op, into, values []T) {
	for i, value := range values {
		switch combine {
		case ir.Add:
			into[i] += value
		case ir.Mul:
			into[i] *= value
		case ir.Max:
			into[i] = max(into[i], value)
		default:
			into[i] = min(into[i], value)
		}
	}
}
