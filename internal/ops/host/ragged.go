package host

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyRagged = "it works on the rows of a ragged tensor"

func raggedOps() row.Table {
	return row.Table{
		"RaggedTensorToTensor": {Host: row.Simple(raggedToTensor), Why: whyRagged, Infer: inferRaggedToTensor},
		"RaggedTensorToSparse": {Host: row.Simple(raggedToSparse), Why: whyRagged, Infer: inferRaggedToSparse},
		"RaggedGather":         {Host: row.Simple(raggedGather), Why: whyDataShape, Infer: inferRaggedGather},
		"RaggedRange":          {Host: row.Simple(raggedRange), Why: whyDataShape, Infer: inferRaggedRange},
		"RaggedFillEmptyRows":  {Host: row.Simple(raggedFillEmptyRows), Why: whyDataShape, Infer: inferRaggedFillEmptyRows},
	}
}

// nestedSplitsIn reads the first inputs as the row splits, outermost first, of the values that follow them.
func nestedSplitsIn(c *row.Call, levels int) (nested [][]int64, values *tensor.Tensor) {
	values, nested = batchedIn(c, levels, "the ragged values"), make([][]int64, levels)
	for level, count := levels-1, values.Shape()[0]; level >= 0; level-- {
		nested[level] = splitsIn(c, level, "row_splits", count)
		count = len(nested[level]) - 1
	}
	return nested, values
}

func uniformSplits(rows, width int) []int64 {
	splits := allocate[int64](rows + 1)
	for r := range splits {
		splits[r] = int64(r * width)
	}
	return splits
}

// sparseIndicesOfSplits returns the indices and the tightest dense shape of a ragged tensor with
// valid row splits, outermost first.
func sparseIndicesOfSplits(nested ...[]int64) (indices, shape *tensor.Tensor) {
	sizes := []int64{int64(len(nested[0]) - 1)}
	var outer []int64 // the index of each row of the current level; nil at the first
	for level, splits := range nested {
		rank, longest := level+2, int64(0)
		inner := allocate[int64](int(splits[len(splits)-1]), rank)
		for r := range len(splits) - 1 {
			longest = max(longest, splits[r+1]-splits[r])
			for i := splits[r]; i < splits[r+1]; i++ {
				index := inner[int(i)*rank:][:rank]
				if level == 0 {
					index[0] = int64(r)
				} else {
					copy(index, outer[r*(rank-1):][:rank-1])
				}
				index[rank-1] = i - splits[r]
			}
		}
		outer, sizes = inner, append(sizes, longest)
	}
	return tensor.Of(outer, len(outer)/len(sizes), len(sizes)), tensors.Vector(sizes)
}

func raggedToSparse(c *row.Call) []row.Value {
	ensure(len(c.Inputs) > 1, "it needs row splits")
	nested, values := nestedSplitsIn(c, len(c.Inputs)-1)
	rows, element := values.Shape()[0], values.Shape()[1:]
	for _, size := range element {
		nested, rows = append(nested, uniformSplits(rows, size)), rows*size
	}
	indices, shape := sparseIndicesOfSplits(nested...)
	copy(tensors.Data[int64](shape)[len(c.Inputs):], fromShape(element)) // they hold even without rows
	return []row.Value{indices, flatten(values), shape}
}

func inferRaggedToSparse(n *row.Inference) {
	values := n.In(len(n.Inputs) - 1)
	if rankOf(values) < 1 {
		setSparseOutputs(n, unknown, nil)
		return
	}
	outer := tensor.Shape{plus(dimOf(n.In(0), 0), -1)}
	setSparseOutputs(n, values.Shape.Size(), slices.Concat(outer, unknownDims(len(n.Inputs)-1), values.Shape[1:]))
}

// The kinds of RaggedTensorToTensor's row partitions, which follow its first three inputs.
const (
	firstDimSize, valueRowIDs, rowSplits = "FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"
	firstPartition                       = 3
)

// partitionsIn returns the row partitions as row splits. As in TensorFlow, a level's splits may stop
// short of its values; the rest are dropped.
func partitionsIn(c *row.Call) (nested [][]int64) {
	rows := unknown
	for i, kind := range c.Strs("row_partition_types") {
		input, splits := firstPartition+i, []int64(nil)
		switch {
		case kind == firstDimSize && i == 0:
			rows = countIn(c, input, "the number of rows")
			continue
		case kind == rowSplits:
			splits = intsIn(c, input, "row_splits")
			checkSplits(splits, "row_splits")
			if rows != unknown && len(splits)-1 != rows {
				diag.Throwf("row_splits has %d elements for %d rows", len(splits), rows)
			}
		case kind == valueRowIDs && i > 0:
			splits = splitsOfRowIDs(intsIn(c, input, "value_rowids"), rows)
		default:
			diag.Throwf("row partition %d can't be of type %q", i, kind)
		}
		nested, rows = append(nested, splits), int(splits[len(splits)-1])
	}
	ensure(len(nested) > 0, "it needs a row partition")
	if values := c.In(1).Shape()[0]; rows > values {
		diag.Throwf("the row partitions need %d values, but there are %d", rows, values)
	}
	return nested
}

func splitsOfRowIDs(ids []int64, rows int) []int64 {
	splits := allocate[int64](plus(rows, 1))
	for i, id := range ids {
		if i > 0 && id < ids[i-1] {
			diag.Throwf("value_rowids are not sorted: %d follows %d", id, ids[i-1])
		}
		splits[checkIndex(id, rows, "row")+1]++
	}
	for r := range rows {
		splits[r+1] += splits[r]
	}
	return splits
}

func raggedToTensor(c *row.Call) []row.Value {
	values := batchedIn(c, 1, "values")
	nested, element := partitionsIn(c), values.Shape()[1:]
	shape := tensor.Shape{len(nested[0]) - 1}
	for _, splits := range nested {
		longest := int64(0)
		for r := range len(splits) - 1 {
			longest = max(longest, splits[r+1]-splits[r])
		}
		shape = append(shape, int(longest))
	}
	shape = append(shape, element...)
	if wanted := tensors.Int64s(c.In(0)); len(c.In(0).Shape()) > 0 {
		ensure(len(wanted) == len(shape), "shape has %d elements for a tensor of rank %d", len(wanted), len(shape))
		for axis, size := range toShape(wanted) {
			if size < unknown || size >= 0 && axis > len(nested) && size != shape[axis] {
				diag.Throwf("shape %v does not fit values of shape %v", toShape(wanted), values.Shape())
			}
			shape[axis] = firstKnown(size, shape[axis])
		}
	}
	result, source, strides := newCells(values.DType(), shape...), cellsOf(values), tensors.Strides(shape)
	result.fill(cellsOf(broadcastTo(c.In(2), element)))
	// place copies the first rows of [start, end) at a level to where they belong.
	var place func(level, start, end, at int)
	place = func(level, start, end, at int) {
		count := min(end-start, shape[level])
		if level == len(nested) {
			result.set(at, source, start*strides[level], count*strides[level])
			return
		}
		for i := range count {
			place(level+1, int(nested[level][start+i]), int(nested[level][start+i+1]), at+i*strides[level])
		}
	}
	place(0, 0, len(nested[0])-1, 0)
	return []row.Value{result.tensor(shape...)}
}

func inferRaggedToTensor(n *row.Inference) {
	kinds, wanted, values := n.Strs("row_partition_types"), n.In(0), n.In(1)
	levels, rows := len(kinds), plus(dimOf(n.In(firstPartition), 0), -1)
	if levels > 0 && kinds[0] == firstDimSize {
		levels, rows = levels-1, sizeAt(n.In(firstPartition), 0)
	}
	shape, given := wanted.AsShape()
	if rankOf(values) > 0 {
		natural := slices.Concat(unknownDims(levels+1), values.Shape[1:])
		for axis := range min(len(shape), len(natural)) {
			natural[axis] = firstKnown(shape[axis], natural[axis])
		}
		shape = natural
	} else if !given || len(shape) == 0 {
		return
	}
	if first, known := wanted.Known.At(0); rankOf(wanted) == 0 || known && first == unknown {
		shape[0] = rows
	}
	n.SetShape(0, shape...)
}

// raggedGather keeps the rows to copy as ranges, which it follows down the levels.
func raggedGather(c *row.Call) []row.Value {
	ensure(len(c.Inputs) > 2, "it needs row splits")
	nested, values := nestedSplitsIn(c, len(c.Inputs)-2)
	indices, splitsType := c.In(len(c.Inputs)-1), outputType(c.Site, 0)
	var outputs []row.Value
	for axis := 1; axis < len(indices.Shape()); axis++ {
		splits := uniformSplits(indices.Shape()[:axis].Size(), indices.Shape()[axis])
		outputs = append(outputs, indexVector(splits, splitsType))
	}
	ranges := make([][2]int64, indices.Shape().Size())
	for i, index := range tensors.Int64s(indices) {
		checkIndex(index, len(nested[0])-1, "index")
		ranges[i] = [2]int64{index, index + 1}
	}
	total := len(ranges)
	for level, splits := range nested {
		gathered := allocate[int64](total + 1)[:1]
		for i, span := range ranges {
			for r := span[0]; r < span[1]; r++ {
				gathered = append(gathered, gathered[len(gathered)-1]+splits[r+1]-splits[r])
			}
			ranges[i] = [2]int64{splits[span[0]], splits[span[1]]}
		}
		total = int(gathered[total])
		if level > 0 || len(indices.Shape()) > 0 {
			outputs = append(outputs, indexVector(gathered, splitsType))
		}
	}
	shape := withRows(values.Shape(), total)
	result, source, width, at := newCells(values.DType(), shape...), cellsOf(values), shape[1:].Size(), 0
	for _, span := range ranges {
		count := int(span[1]-span[0]) * width
		result.set(at, source, int(span[0])*width, count)
		at += count
	}
	return append(outputs, result.tensor(shape...))
}

func inferRaggedGather(n *row.Inference) {
	last, indices := len(n.Outputs)-1, n.In(len(n.Inputs)-1)
	for level := range last {
		n.SetShape(level, unknown)
		if level < rankOf(indices) {
			n.SetShape(level, plus(indices.Shape[:level+1].Size(), 1))
		}
	}
	setRows(n, last, len(n.Inputs)-2, unknown)
}

func raggedRange(c *row.Call) []row.Value {
	shape := tensor.Shape{1}
	for _, t := range c.Ins(0, 3) {
		if len(t.Shape()) > 0 {
			shape = t.Shape()
		}
	}
	for _, t := range c.Ins(0, 3) {
		ensure(len(shape) == 1 && (len(t.Shape()) == 0 || t.Shape().Equal(shape)),
			"starts, limits and deltas must be scalars, or vectors of one length")
	}
	ranges := instanceFor(c.In(0).DType(), rangesOf[int64], rangesOf[float32], rangesOf[float64], nil)
	ensure(ranges != nil, "a range can't be complex")
	splits, values := ranges(broadcastTo(c.In(0), shape), broadcastTo(c.In(1), shape), broadcastTo(c.In(2), shape))
	return []row.Value{indexVector(splits, outputType(c.Site, 0)), values}
}

func rangesOf[T ordered](first, limit, step *tensor.Tensor) (splits []int64, values *tensor.Tensor) {
	starts, limits, deltas := widen[T](first), widen[T](limit), widen[T](step)
	splits = make([]int64, len(starts)+1)
	for r, start := range starts {
		if deltas[r] == 0 {
			diag.Throwf("deltas must not be 0")
		}
		count := 0.0
		if deltas[r] > 0 && limits[r] > start || deltas[r] < 0 && limits[r] < start {
			count = math.Ceil(float64(limits[r]-start) / float64(deltas[r]))
			if first.DType().IsFloat() { // TensorFlow rounds the quotient to T
				count = math.Ceil(float64((limits[r] - start) / deltas[r]))
			}
		}
		if !(0 <= count && count <= math.MaxInt32) {
			diag.Throwf("the range from %v to %v in steps of %v is too long", start, limits[r], deltas[r])
		}
		splits[r+1] = splits[r] + int64(count)
	}
	result := allocate[T](int(splits[len(starts)]))
	for r, value := range starts {
		for i := splits[r]; i < splits[r+1]; i++ {
			result[i] = value
			value += deltas[r]
		}
	}
	return splits, narrow(result, first.DType(), len(result))
}

func inferRaggedRange(n *row.Inference) {
	rows := firstKnown(dimOf(n.In(0), 0), dimOf(n.In(1), 0), dimOf(n.In(2), 0))
	if rankOf(n.In(0)) == 0 && rankOf(n.In(1)) == 0 && rankOf(n.In(2)) == 0 {
		rows = 1
	}
	n.SetShape(0, plus(rows, 1))
	n.SetShape(1, unknown)
}

func raggedFillEmptyRows(c *row.Call) []row.Value {
	ids, rows := intsIn(c, 0, "value_rowids"), countIn(c, 2, "nrows")
	return fillEmptyRows(c, newSparse(tensor.Of(ids, len(ids), 1), c.In(1), tensors.Vector([]int64{int64(rows)})), rows)
}

func inferRaggedFillEmptyRows(n *row.Inference) {
	vectorOutputs(n)
	n.SetShape(2, sizeAt(n.In(2), 0))
	n.SetShape(3, dimOf(n.In(0), 0))
}
