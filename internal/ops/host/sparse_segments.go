package host

import (
	"math"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func sparseSegmentOps() row.Table {
	return row.Table{
		"SparseSegmentSum":                  segmentSum.row(),
		"SparseSegmentMean":                 segmentMean.row(),
		"SparseSegmentSqrtN":                segmentSqrtN.row(),
		"SparseSegmentSumWithNumSegments":   segmentSum.rowWithCount(),
		"SparseSegmentMeanWithNumSegments":  segmentMean.rowWithCount(),
		"SparseSegmentSqrtNWithNumSegments": segmentSqrtN.rowWithCount(),
	}
}

// segmentCombiner says what a segment's sum is divided by.
type segmentCombiner uint8

const (
	segmentSum   segmentCombiner = iota // nothing
	segmentMean                         // its length
	segmentSqrtN                        // the square root of its length
)

// segmentCountInput is the input that only the ops "WithNumSegments" have.
const segmentCountInput = 3

func (s segmentCombiner) row() row.Row {
	return row.Row{
		Host: row.Simple(s.run), Why: whyDataShape, Infer: func(n *row.Inference) { setRows(n, 0, 0, unknown) },
	}
}

func (s segmentCombiner) rowWithCount() row.Row {
	return row.Row{
		Lower: row.Single(s.lower), Host: row.Simple(s.run), Why: whyDataInputs,
		Infer: func(n *row.Inference) { setRows(n, 0, 0, sizeAt(n.In(segmentCountInput), 0)) },
	}
}

func (s segmentCombiner) run(c *row.Call) []row.Value {
	data, indices, ids := batchedIn(c, 0, "data"), intsIn(c, 1, "indices"), intsIn(c, 2, "segment_ids")
	if len(indices) != len(ids) {
		diag.Throwf("there are %d indices for %d segment ids", len(indices), len(ids))
	}
	segments := 0
	if len(c.Inputs) > segmentCountInput {
		segments = countIn(c, segmentCountInput, "num_segments")
	} else if len(ids) > 0 {
		segments = max(int(ids[len(ids)-1])+1, 0)
	}
	for i, id := range ids {
		if i > 0 && id < ids[i-1] {
			diag.Throwf("segment_ids are not sorted: %d follows %d", id, ids[i-1])
		}
	}
	sum := instanceFor(data.DType(), sumSegments[int64], sumSegments[float32], sumSegments[float64], nil)
	ensure(sum != nil && (s == segmentSum || data.DType().IsFloat()), "it is not defined for the type of its data")
	return []row.Value{sum(s, data, indices, ids, segments)}
}

func sumSegments[T ordered](s segmentCombiner, data *tensor.Tensor, indices, ids []int64, segments int) *tensor.Tensor {
	shape, rows := withRows(data.Shape(), segments), data.Shape()[0]
	result, width := allocate[T](shape...), shape[1:].Size()
	if data.DType() != computedType[T]() && len(indices) < rows { // spare converting a whole embedding table
		picked := make([]int, len(indices))
		for i, index := range indices {
			picked[i] = checkIndex(index, rows, "index")
		}
		data, indices = takeRows(data, picked), fromShape(ascending(len(indices)))
	}
	source := widen[T](data)
	rowAt := func(i int) []T { return source[checkIndex(indices[i], rows, "index")*width:][:width] }
	for start, end := 0, 0; start < len(ids); start = end {
		target := result[checkIndex(ids[start], segments, "segment id")*width:][:width]
		for ; end+3 < len(ids) && ids[end+3] == ids[start]; end += 4 { // four rows for each load and store of the sum
			a, b, c, d := rowAt(end), rowAt(end+1), rowAt(end+2), rowAt(end+3)
			for j := range target {
				target[j] += a[j] + b[j] + (c[j] + d[j])
			}
		}
		for ; end < len(ids) && ids[end] == ids[start]; end++ {
			for j, value := range rowAt(end) {
				target[j] += value
			}
		}
		if divisor := T(end - start); s != segmentSum && divisor > 1 {
			if s == segmentSqrtN {
				divisor = T(math.Sqrt(float64(divisor)))
			}
			for j := range target {
				target[j] /= divisor
			}
		}
	}
	return narrow(result, data.DType(), shape...)
}

func (s segmentCombiner) lower(b *ir.Builder, n *row.Node) *ir.Value {
	data, segments, dtype := n.In(0), n.ConstInt(segmentCountInput), summingType(n.In(0).DType())
	ensure(data.Rank() > 0, "data must not be a scalar")
	ensure(n.In(1).Rank() == 1 && n.InShape(1).Equal(n.InShape(2)),
		"indices of shape %v don't fit segment_ids of shape %v", n.InShape(1), n.InShape(2))
	shape := withRows(data.Shape(), segments)
	checkResult(dtype.Size(), shape...)
	ids := checkRange(b, n.In(2), segments, "segment id")
	b.Check(b.LessEqual(neighbours(b, ids)), nil, "segment_ids are not sorted")
	rows := b.Convert(gatherRows(b, data, checkRange(b, n.In(1), data.Shape()[0], "index")), dtype)
	sums := b.Scatter(ir.Add, b.Zeros(dtype, shape), rows, ids)
	if s != segmentSum {
		one := b.Scalar(dtype, 1)
		divisors := b.Max(b.Scatter(ir.Add, b.Zeros(dtype, shape[:1]), b.BroadcastTo(one, ids.Shape()), ids), one)
		if s == segmentSqrtN {
			divisors = b.Apply(ir.Sqrt, divisors)
		}
		sums = b.Div(sums, b.Broadcast(divisors, shape, 0))
	}
	return b.Convert(sums, data.DType())
}
