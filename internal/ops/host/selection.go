package host

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func selectionOps() row.Table {
	return rowsByNames(row.Table{
		"Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2": {
			Host: row.Simple(unique), Why: whyDataShape, Infer: inferUnique,
		},

		"Where":            {Host: row.Simple(where), Why: whyDataShape, Infer: inferWhere},
		"ListDiff":         {Host: row.Simple(listDiff), Why: whyDataShape, Infer: vectorOutputs},
		"DynamicPartition": {Host: row.Simple(dynamicPartition), Why: whyDataShape, Infer: inferDynamicPartition},
	})
}

func vectorOutputs(n *row.Inference) {
	for i := range n.Outputs {
		n.SetShape(i, unknown)
	}
}

func where(c *row.Call) []row.Value {
	mask, shape, count := nonzero(c.In(0)), c.In(0).Shape(), 0
	for _, set := range mask {
		if set {
			count++
		}
	}
	rank := len(shape)
	indices, next := allocate[int64](count, rank), 0
	for position, set := range mask {
		if !set {
			continue
		}
		for axis := rank - 1; axis >= 0; axis-- {
			indices[next+axis], position = int64(position%shape[axis]), position/shape[axis]
		}
		next += rank
	}
	return []row.Value{tensor.Of(indices, count, len(shape))}
}

func inferWhere(n *row.Inference) { n.SetShape(0, unknown, rankOf(n.In(0))) }

// identify numbers a tensor's distinct elements as they first appear. It returns each element's
// number, and each number's first position. 0 equals -0, and NaN equals nothing.
func identify(t *tensor.Tensor) (ids, firsts []int) {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return identifyTexts(tensors.Data[string](t))
	case dtype.IsComplex():
		parts, _ := identify(row.ToIR(t))
		return identifyRows(parts, t.Shape().Size())
	case !dtype.IsFloat():
		return identifyInts(tensors.Int64s(t))
	}
	keys := make([]int64, t.Shape().Size())
	for i, value := range tensors.Floats(t) {
		if math.IsNaN(value) {
			keys[i] = int64(math.Float64bits(math.Inf(1))) + 1 + int64(i) // a NaN of its own
		} else if value != 0 {
			keys[i] = int64(math.Float64bits(value))
		}
	}
	return identifyInts(keys)
}

// scatterFactor is odd, and random so that no request can aim its keys at one slot.
var scatterFactor = rand.Uint64() | 1

// identifyInts probes a table that never has to grow, which beats a map on embedding ids.
func identifyInts(keys []int64) (ids, firsts []int) {
	checkResult(8, len(keys))
	slotBits := bits.Len(uint(len(keys))) + 1
	slots := make([]int32, 1<<slotBits) // one more than a key's first position
	ids, firsts = make([]int, len(keys)), make([]int, 0, len(keys))
	for i, key := range keys {
		slot := int(shiftMix(uint64(key)*scatterFactor) * murmurFactor >> (64 - slotBits))
		for slots[slot] != 0 && keys[slots[slot]-1] != key {
			slot = (slot + 1) & (len(slots) - 1)
		}
		if slots[slot] == 0 {
			slots[slot], ids[i], firsts = int32(i+1), len(firsts), append(firsts, i)
		}
		ids[i] = ids[slots[slot]-1]
	}
	return ids, firsts
}

func identifyTexts(keys []string) (ids, firsts []int) {
	const likelyDistinct = 1024
	idOf := make(map[string]int, min(len(keys), likelyDistinct))
	ids, firsts = make([]int, len(keys)), make([]int, 0, min(len(keys), likelyDistinct))
	for i, key := range keys {
		id, seen := idOf[key]
		if !seen {
			id, firsts = len(firsts), append(firsts, i)
			idOf[key] = id
		}
		ids[i] = id
	}
	return ids, firsts
}

// identifyRows is identify for the rows of a matrix of numbers.
func identifyRows(matrix []int, rows int) (ids, firsts []int) {
	keys, text := allocate[string](rows), stringOfBytes(tensors.BytesOf(matrix))
	for i := range keys {
		width := len(text) / rows
		keys[i] = text[i*width : (i+1)*width]
	}
	return identifyTexts(keys)
}

// positionsByAxis lists a shape's elements so that those of each index along an axis are together.
func positionsByAxis(shape tensor.Shape, axis int) []int {
	toFront := func(values []int) []int { return slices.Concat(values[axis:axis+1], values[:axis], values[axis+1:]) }
	return stridedPositions(toFront(shape), toFront(tensors.Strides(shape)))
}

// uniqueSlices is Unique along one axis of a tensor of any rank.
func uniqueSlices(x *tensor.Tensor, axis int) (y *tensor.Tensor, ids, firsts []int) {
	shape := slices.Clone(x.Shape())
	moved := takeRows(flatten(x), positionsByAxis(shape, axis))
	elements, _ := identify(moved)
	ids, firsts = identifyRows(elements, shape[axis])
	moved = takeRows(tensors.Reshape(moved, tensor.Shape{shape[axis], len(elements) / max(shape[axis], 1)}), firsts)
	shape[axis] = len(firsts)
	source, result := cellsOf(moved), newCells(x.DType(), shape...)
	for i, position := range positionsByAxis(shape, axis) {
		result.set(position, source, i, 1)
	}
	return result.tensor(shape...), ids, firsts
}

func unique(c *row.Call) []row.Value {
	var y *tensor.Tensor
	var ids, firsts []int
	if len(c.Inputs) > 1 && len(intsIn(c, 1, "axis")) > 0 {
		y, ids, firsts = uniqueSlices(c.In(0), row.Axis(intIn(c, 1, "axis"), len(c.In(0).Shape())))
	} else {
		ids, firsts = identify(rankedIn(c, 0, "x", 1))
		y = takeRows(c.In(0), firsts)
	}
	outputs := []row.Value{y, tensors.FromInts(outputType(c.Site, 1), ids, len(ids))}
	if len(c.OutputTypes) > 2 {
		counts := make([]int64, len(firsts))
		for _, id := range ids {
			counts[id]++
		}
		outputs = append(outputs, indexVector(counts, c.OutputTypes[2]))
	}
	return outputs
}

func inferUnique(n *row.Inference) {
	vectorOutputs(n)
	x := n.In(0)
	if len(n.Inputs) == 1 || rankOf(x) == 1 || dimOf(n.In(1), 0) == 0 {
		n.SetShape(1, dimOf(x, 0))
		return
	}
	n.CopyShape(0, 0)
	if axes, known := knownAxes(n.In(1), len(x.Shape)); known && len(axes) == 1 {
		n.SetShape(0, slices.Concat(x.Shape[:axes[0]], unknownDims(1), x.Shape[axes[0]+1:])...)
		n.SetShape(1, x.Shape[axes[0]])
	} else if !x.UnknownRank {
		n.SetShape(0, unknownDims(len(x.Shape))...)
	}
}

func listDiff(c *row.Call) []row.Value {
	x, y := rankedIn(c, 0, "x", 1), rankedIn(c, 1, "y", 1)
	ids, firsts := identify(concatRows(y, x))
	var kept []int
	for i, id := range ids[y.Shape()[0]:] {
		if firsts[id] >= y.Shape()[0] {
			kept = append(kept, i)
		}
	}
	return []row.Value{takeRows(x, kept), tensors.FromInts(outputType(c.Site, 1), kept, len(kept))}
}

func dynamicPartition(c *row.Call) []row.Value {
	partitions, element := tensors.Int64s(c.In(1)), trailingShape(c.In(0), c.In(1), "partitions")
	data := tensors.Reshape(c.In(0), slices.Concat(tensor.Shape{len(partitions)}, element))
	members := make([][]int, len(c.OutputTypes))
	for i, partition := range partitions {
		p := checkIndex(partition, len(members), "partition")
		members[p] = append(members[p], i)
	}
	outputs := make([]row.Value, len(members))
	for p, rows := range members {
		outputs[p] = takeRows(data, rows)
	}
	return outputs
}

func inferDynamicPartition(n *row.Inference) {
	for i := range n.Outputs {
		setTrailing(n, i, unknown)
	}
}
