package numeric

import (
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func ordering() row.Table {
	return row.Table{
		"TopK":       ranking(topK),
		"TopKV2":     ranking(topK),
		"ApproxTopK": ranking(approxTopK),
		"NthElement": ranking(nthElement),

		"InTopK":   {Lower: single(inTopK), Infer: func(n *row.Inference) { n.CopyShape(0, 1) }},
		"InTopKV2": {Lower: single(inTopK), Infer: func(n *row.Inference) { n.CopyShape(0, 1) }},

		"LowerBound": searching(func(element, value expr) expr { return element.lt(value) }),
		"UpperBound": searching(notAbove),
		"Bucketize":  {Lower: single(bucketize), Infer: row.SameShape},
	}
}

func topK(site row.Site, rank int, count func() int) selection {
	s := selection{axis: row.Axis(-1, rank)}
	if site.Op == "TopK" {
		s.count = site.Int("k")
	} else {
		s.count = count()
	}
	return s
}

// approxTopK is exact, as it is on TensorFlow's CPU.
func approxTopK(site row.Site, rank int, _ func() int) selection {
	require(site.Bool("aggregate_to_topk"),
		"aggregate_to_topk must be set: without it, the result is particular to a TPU")
	axis := row.Axis(site.Int("reduction_dimension"), rank)
	return selection{axis: axis, count: site.Int("k"), ascending: !site.Bool("is_max_k")}
}

func nthElement(site row.Site, rank int, position func() int) selection {
	return selection{axis: row.Axis(-1, rank), count: position() + 1, ascending: !site.Bool("reverse"), lastOnly: true}
}

func inTopK(b *ir.Builder, n *row.Node) expr {
	scores, targets := ranked(b, n, 0, 2), indexInput(b, n, 1)
	requireShape("the targets", targets, scores.dim(0))
	if scores.Size() == 0 {
		return zeros(b, tensor.Bool, targets.Shape())
	}
	var k expr
	if n.Op == "InTopK" {
		k = targets.with(n.Int("k"))
	} else {
		k = scalar(b, n, 2)
	}
	better := scores.gt(takeAlong(scores, 1, targets).expand(1)).to(tensor.Int32).reduce(ir.Add, 1)
	decidable := targets.within(0, scores.dim(1)).and(scores.isFinite().reduce(ir.And, 1))
	return decidable.and(better.to(k.DType()).lt(k))
}

func notAbove(element, value expr) expr { return value.lt(element).not() }

func searching(precedes func(element, value expr) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		sorted, wanted := ranked(b, n, 0, 2), ranked(b, n, 1, 2)
		require(sorted.dim(0) == wanted.dim(0),
			"cannot search rows of %v for rows of %v", sorted.Shape(), wanted.Shape())
		return search(sorted, wanted, precedes).to(outputType(n.Site, 0))
	}
	return row.Row{Lower: single(lower), Infer: func(n *row.Inference) { n.CopyShape(0, 1) }}
}

// search counts, for each wanted value, the elements that precede it in the same row of a sorted matrix.
func search(sorted, wanted expr, precedes func(element, value expr) expr) expr {
	const shortRow = 32 // up to here, comparing with every element beats the gathers of a bisection
	length := sorted.dim(1)
	if length <= shortRow {
		return precedes(sorted.expand(2), wanted.expand(1)).to(tensor.Int32).reduce(ir.Add, 1)
	}
	found := zeros(sorted.b, tensor.Int32, wanted.Shape())
	for step := 1 << (bits.Len(uint(length)) - 1); step > 0; step /= 2 {
		further := found.add(step).min(length)
		found = where(precedes(takeAlong(sorted, 1, further.sub(1)), wanted), further, found)
	}
	return found
}

func bucketize(b *ir.Builder, n *row.Node) expr {
	x, boundaries := input(b, n, 0), n.Floats("boundaries")
	require(slices.IsSorted(boundaries), "the boundaries must ascend")
	if x.DType() != tensor.Float64 {
		x = x.to(tensor.Float32)
	}
	sorted := x.with(b.Const(tensors.Vector(boundaries))).to(x.DType()).expand(0)
	return search(sorted, x.reshape(1, x.Size()), notAbove).reshape(x.Shape()...)
}
