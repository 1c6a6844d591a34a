package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func countOps() row.Table {
	return rowsByNames(row.Table{
		"Bincount DenseBincount": {
			Lower: row.Single(lowerBincount), Host: bincount(denseBatch, 1), Why: whyDataInputs,
			Infer: inferBincount(denseBatchFacts, 1),
		},
		"SparseBincount": {Host: bincount(sparseBatch, 3), Why: whySparse, Infer: inferBincount(sparseBatchFacts, 3)},
		"RaggedBincount": {Host: bincount(raggedBatch, 2), Why: whyRagged, Infer: inferBincount(raggedBatchFacts, 2)},

		"DenseCountSparseOutput":  {Host: countSparse(denseBatch), Why: whyDataShape, Infer: inferCount(denseBatchFacts)},
		"SparseCountSparseOutput": {Host: countSparse(sparseBatch), Why: whyDataShape, Infer: inferCount(sparseBatchFacts)},
		"RaggedCountSparseOutput": {Host: countSparse(raggedBatch), Why: whyDataShape, Infer: inferCount(raggedBatchFacts)},

		"BoostedTreesBucketize": {Host: row.Simple(bucketizeFeatures), Why: "it searches boundaries", Infer: inferBucketize},
	})
}

// valueBatch is the integers to count. The weights are always an op's last input.
type valueBatch struct {
	values *tensor.Tensor
	shape  tensor.Shape      // of the batch: empty, or the number of rows
	rowOf  func(i int) int64 // called with ascending i
}

func firstRow(int) int64 { return 0 }

// denseBatchShape returns the dimensions that a dense op counts separately.
func denseBatchShape(op string, input tensor.Shape) tensor.Shape {
	if op == "Bincount" || len(input) < 2 {
		return tensor.Shape{}
	}
	return input[:len(input)-1]
}

func denseBatch(c *row.Call) valueBatch {
	values := c.In(0)
	shape := denseBatchShape(c.Op, values.Shape())
	ensure(len(shape) <= 1, "the input must have at most rank 2, but has shape %v", values.Shape())
	if len(shape) == 0 {
		return valueBatch{values, shape, firstRow}
	}
	return valueBatch{values, shape, func(i int) int64 { return int64(i / values.Shape()[1]) }}
}

func sparseBatch(c *row.Call) valueBatch {
	s := sparseIn(c, 0, 1, 2)
	ensure(s.rank() > 0, "dense_shape must not be empty")
	if s.rank() == 1 {
		return valueBatch{s.values, nil, firstRow}
	}
	return valueBatch{s.values, s.shape[:1], func(i int) int64 { return s.index(i)[0] }}
}

func raggedBatch(c *row.Call) valueBatch {
	splits, r := splitsIn(c, 0, "splits", c.In(1).Shape().Size()), int64(0)
	return valueBatch{c.In(1), tensor.Shape{len(splits) - 1}, func(i int) int64 {
		for splits[r+1] <= int64(i) {
			r++
		}
		return r
	}}
}

// The functions that go with those three for inference return the batch's shape, or nil.

func denseBatchFacts(n *row.Inference) tensor.Shape {
	if n.In(0).UnknownRank && n.Op != "Bincount" {
		return nil
	}
	return denseBatchShape(n.Op, n.In(0).Shape)
}

func sparseBatchFacts(n *row.Inference) tensor.Shape {
	if _, dense := sparseFacts(n, 0, 1, 2); len(dense) > 0 {
		return dense[:min(len(dense)-1, 1)]
	}
	return nil
}

func raggedBatchFacts(n *row.Inference) tensor.Shape {
	return tensor.Shape{plus(dimOf(n.In(0), 0), -1)}
}

// cellsOfBins returns, for each value, its position in a matrix of rows by bins, or absent.
func (v valueBatch) cellsOfBins(bins int) []int {
	rows := v.shape.Size()
	positions := make([]int, v.values.Shape().Size())
	for i, value := range tensors.Int64s(v.values) {
		if value < 0 {
			diag.Throwf("the values to count must not be negative, but one is %d", value)
		}
		if positions[i] = absent; value < int64(bins) {
			positions[i] = checkIndex(v.rowOf(i), rows, "row")*bins + int(value)
		}
	}
	return positions
}

func hasBinaryOutput(site row.Site) bool {
	return site.Has("binary_output") && site.Bool("binary_output")
}

// tally adds up the weights, or ones, at their positions in a tensor of zeros.
func (v valueBatch) tally(c *row.Call, positions []int, shape tensor.Shape) *tensor.Tensor {
	weights := c.In(len(c.Inputs) - 1)
	dtype, op := weights.DType(), ir.Add
	if weights.Shape().Size() > 0 && weights.Shape().Size() != len(positions) {
		diag.Throwf("weights of shape %v don't fit values of shape %v", weights.Shape(), v.values.Shape())
	}
	if hasBinaryOutput(c.Site) {
		op = ir.Max
	}
	if op == ir.Max || weights.Shape().Size() == 0 {
		weights = broadcastTo(tensors.FromInts(dtype, []int{1}), tensor.Shape{len(positions)})
	}
	return foldInto(op, newCells(dtype, shape...).tensor(shape...), positions, weights)
}

func bincount(batchOf func(*row.Call) valueBatch, sizeInput int) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		batch, bins := batchOf(c), countIn(c, sizeInput, "size")
		shape := slices.Concat(batch.shape, tensor.Shape{bins})
		checkResult(8, shape...)
		return []row.Value{batch.tally(c, batch.cellsOfBins(bins), shape)}
	})
}

func inferBincount(batchOf func(*row.Inference) tensor.Shape, sizeInput int) func(*row.Inference) {
	return func(n *row.Inference) {
		if batch := batchOf(n); batch != nil {
			n.SetShape(0, slices.Concat(batch, tensor.Shape{sizeAt(n.In(sizeInput), 0)})...)
		}
	}
}

func lowerBincount(b *ir.Builder, n *row.Node) *ir.Value {
	values, bins, weights := n.In(0), n.ConstInt(1), n.In(2)
	batch, op := denseBatchShape(n.Op, values.Shape()), ir.Add
	ensure(len(batch) <= 1, "the input must have at most rank 2, but has shape %v", values.Shape())
	ensure(weights.Shape().Size() == 0 || weights.Shape().Size() == values.Shape().Size(),
		"weights of shape %v don't fit values of shape %v", weights.Shape(), values.Shape())
	shape := slices.Concat(batch, tensor.Shape{bins})
	checkResult(weights.DType().Size(), shape...)
	if hasBinaryOutput(n.Site) {
		op = ir.Max
	}
	if op == ir.Max || weights.Shape().Size() == 0 {
		weights = b.BroadcastTo(b.Like(weights, 1), values.Shape())
	}
	b.Check(b.GreaterEqual(values, b.Like(values, 0)), values, "the values to count must not be negative, but one is {}")
	indices := []*ir.Value{values}
	if len(batch) > 0 {
		indices = []*ir.Value{b.Iota(values.DType(), values.Shape(), 0), values}
	}
	return b.Scatter(op, b.Zeros(weights.DType(), shape), b.Reshape(weights, values.Shape()), indices...)
}

func countSparse(batchOf func(*row.Call) valueBatch) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		batch, bins := batchOf(c), c.Int("maxlength")
		if bins < 0 {
			bins = max(c.Int("minlength"), 1)
			for _, value := range tensors.Int64s(batch.values) {
				bins = max(bins, int(value)+1)
			}
		}
		result := &sparseTensor{shape: slices.Concat(batch.shape, tensor.Shape{bins})}
		checkCountable(result.shape)
		positions := batch.cellsOfBins(bins)
		used := slices.Compact(slices.Sorted(slices.Values(positions)))
		used = slices.DeleteFunc(used, func(position int) bool { return position == absent })
		for i, position := range positions {
			if position != absent {
				positions[i], _ = slices.BinarySearch(used, position)
			}
		}
		for _, position := range used {
			index := [2]int64{int64(position / bins), int64(position % bins)}
			result.indices = append(result.indices, index[2-result.rank():]...)
		}
		result.count, result.values = len(used), batch.tally(c, positions, tensor.Shape{len(used)})
		return result.outputs()
	})
}

func inferCount(batchOf func(*row.Inference) tensor.Shape) func(*row.Inference) {
	return func(n *row.Inference) {
		dense := batchOf(n)
		if dense != nil {
			dense = slices.Concat(dense, tensor.Shape{max(n.Int("maxlength"), unknown)})
		}
		setSparseOutputs(n, unknown, dense)
	}
}

func bucketizeFeatures(c *row.Call) []row.Value {
	outputs := make([]row.Value, len(c.OutputTypes))
	for f := range outputs {
		values := tensors.Data[float32](batchedIn(c, f, "float_values"))
		boundaries := tensors.Data[float32](c.In(len(outputs) + f))
		buckets := allocate[int32](c.In(f).Shape()[0])
		ensure(len(values) >= len(buckets), "float_values of shape %v are empty", c.In(f).Shape())
		for i := range buckets {
			bucket, _ := slices.BinarySearch(boundaries, values[i])
			buckets[i] = int32(max(min(bucket, len(boundaries)-1), 0))
		}
		outputs[f] = tensors.Vector(buckets)
	}
	return outputs
}

func inferBucketize(n *row.Inference) {
	for f := range n.Outputs {
		n.SetShape(f, dimOf(n.In(f), 0))
	}
}
