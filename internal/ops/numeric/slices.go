package numeric

import (
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func slicing() row.Table {
	return row.Table{
		"Slice": {Lower: single(slice), Complex: row.Linear, Infer: inferSlice},
		"StridedSlice": {
			Lower: single(stridedSlice), Complex: row.Linear, Infer: inferStridedSlice, Shortcut: stridedSliceShortcut,
		},

		"TensorStridedSliceUpdate": {Lower: single(stridedSliceUpdate), Complex: row.Linear, Infer: row.SameShape},

		"XlaDynamicSlice":       {Lower: single(dynamicSlice), Complex: row.Linear, Infer: inferShapeFrom(2)},
		"XlaDynamicUpdateSlice": {Lower: single(dynamicUpdateSlice), Complex: row.Linear, Infer: row.SameShape},
	}
}

// block is a strided part of a tensor, some of whose starts may come at run time.
type block struct {
	start, step []int
	shape       tensor.Shape
	offsets     []*ir.Value // replaces start where it is not nil; the step is then 1
}

func newBlock(rank int) block {
	return block{make([]int, rank), repeated(1, rank), make([]int, rank), make([]*ir.Value, rank)}
}

// read takes the static part of the block first, and then the part that comes at run time.
func (k block) read(x expr) expr {
	outer := slices.Clone(k.shape)
	for axis, offset := range k.offsets {
		if offset != nil {
			outer[axis] = x.dim(axis)
		}
	}
	sliced := x.b.Slice(x.Value, k.start, k.step, outer)
	if outer.Equal(k.shape) {
		return x.with(sliced)
	}
	return x.with(x.b.DynamicSlice(sliced, k.shape, k.offsets...))
}

// write returns x with the block replaced.
func (k block) write(x, update expr) expr {
	if update.Size() == 0 {
		return x
	}
	b := x.b
	starts, covered := slices.Clone(k.offsets), onesLike(zeros(b, tensor.Bool, k.shape))
	for axis, step := range k.step {
		first := k.start[axis]
		if step < 0 {
			first, step, update = first+(k.shape[axis]-1)*step, -step, update.reverse(axis)
		}
		if starts[axis] == nil {
			starts[axis] = b.Int(tensor.Int32, first)
		}
		update = update.with(b.Dilate(update.Value, update.zero().Value, axis, step-1))
		covered = covered.with(b.Dilate(covered.Value, covered.zero().Value, axis, step-1))
	}
	if !update.Shape().Equal(k.shape) { // what lies between the steps stays
		update = where(covered, update, b.DynamicSlice(x.Value, update.Shape(), starts...))
	}
	return x.with(b.DynamicUpdate(x.Value, update.Value, starts...))
}

func slice(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	begins, sizes := indexInput(b, n, 1), constVectorOf(n, 2, x.Rank())
	requireShape("the start", begins, x.Rank())
	k := newBlock(x.Rank())
	for axis, size := range sizes {
		whole := x.dim(axis)
		requireBetween("the size of the slice", -1, whole, size)
		k.shape[axis] = size
		if _, known := n.KnownAt(1, axis); !known && size != -1 {
			begin := begins.at(0, axis)
			checkRange(begin, 0, whole-size+1, "the slice's start")
			k.offsets[axis] = begin.to(tensor.Int32).Value
			continue
		}
		k.start[axis] = constAt(n, 1, axis)
		requireBetween("the start of the slice", 0, whole-max(size, 0), k.start[axis])
		if size == -1 {
			k.shape[axis] = whole - k.start[axis]
		}
	}
	return k.read(x)
}

func inferSlice(n *row.Inference) {
	shape, ok := n.In(2).AsShape()
	if !ok {
		inferSameRank(n, 0, 0)
		return
	}
	for axis, whole := range dimsOfRank(n.In(0), len(shape)) {
		size, known := n.In(2).Known.At(axis)
		if begin := sizeAt(n.In(1), axis); known && size == -1 && begin != unknown && begin <= whole {
			shape[axis] = whole - begin
		}
	}
	n.SetShape(0, shape...)
}

// clampedStarts splits an input into a start for each dimension of x. The IR clamps them, as XLA does.
func clampedStarts(n *row.Node, i int, x expr) []*ir.Value {
	vector := shaped(x.b, n, i, x.Rank())
	starts := make([]*ir.Value, x.Rank())
	for axis := range starts {
		starts[axis] = vector.at(0, axis).Value
	}
	return starts
}

func dynamicSlice(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	return x.with(b.DynamicSlice(x.Value, constShape(n, 2), clampedStarts(n, 1, x)...))
}

func dynamicUpdateSlice(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	return x.with(b.DynamicUpdate(x.Value, n.In(1), clampedStarts(n, 2, x)...))
}

// The inputs of a strided slice.
const (
	beginInput = 1 + iota
	endInput
	strideInput
)

// axisRule says how a strided slice treats one dimension of its input.
type axisRule struct {
	element            int // its place in the begin, end and strides vectors, or wholeAxis
	openBegin, openEnd bool
	shrinks            bool
}

const (
	wholeAxis = -1
	newAxis   = -1
)

// slicePlan is a strided slice with its masks and ellipsis spelled out.
type slicePlan struct {
	rules   []axisRule // one for each dimension of the input
	outputs []int      // for each dimension of the result, the input's dimension or newAxis
}

func planSlice(site row.Site, rank, length int) slicePlan {
	const maskBits = 32
	requireBetween("the number of indices", 0, maskBits, length)
	has := func(mask string, element int) bool { return site.Int(mask)>>element&1 != 0 }
	ellipsis := uint64(site.Int("ellipsis_mask")) & (1<<length - 1)
	require(bits.OnesCount64(ellipsis) <= 1, "a slice may have only one ellipsis")
	named := length - bits.OnesCount64((ellipsis|uint64(site.Int("new_axis_mask")))&(1<<length-1))
	require(named <= rank, "%d indices are too many for rank %d", named, rank)

	var plan slicePlan
	add := func(rule axisRule) {
		if !rule.shrinks {
			plan.outputs = append(plan.outputs, len(plan.rules))
		}
		plan.rules = append(plan.rules, rule)
	}
	for element := range length {
		switch {
		case has("ellipsis_mask", element):
			for range rank - named {
				add(axisRule{element: wholeAxis})
			}
		case has("new_axis_mask", element):
			plan.outputs = append(plan.outputs, newAxis)
		default:
			add(axisRule{
				element: element, shrinks: has("shrink_axis_mask", element),
				openBegin: has("begin_mask", element), openEnd: has("end_mask", element),
			})
		}
	}
	for len(plan.rules) < rank {
		add(axisRule{element: wholeAxis})
	}
	return plan
}

// resultShape drops the shrunk dimensions of a block, and adds the new ones.
func (p slicePlan) resultShape(block tensor.Shape) tensor.Shape {
	shape := repeated(1, len(p.outputs))
	for i, axis := range p.outputs {
		if axis != newAxis {
			shape[i] = block[axis]
		}
	}
	return shape
}

// span resolves a range over a dimension as Python does. read returns an input's element.
func (r axisRule) span(size int, read func(input int) int) (start, step, count int) {
	if r.element == wholeAxis {
		return 0, 1, size
	}
	step = read(strideInput)
	require(step != 0, "a slice cannot have a stride of 0")
	step = min(max(step, -size-1), size+1)
	first, past := 0, size
	if step < 0 {
		first, past = size-1, -1
	}
	bound := func(input int, open bool, whenOpen int) int {
		if open {
			return whenOpen
		}
		index := read(input)
		if index < 0 {
			index += size
		}
		return min(max(index, min(first, past)), max(first, past))
	}
	start, end := bound(beginInput, r.openBegin, first), bound(endInput, r.openEnd, past)
	distance := end - start
	if step < 0 {
		distance = -distance
	}
	return start, step, ir.CeilDiv(max(distance, 0), max(step, -step))
}

// stridedBlock returns the block that a node selects in a tensor of the given shape, and the result's shape.
func stridedBlock(b *ir.Builder, n *row.Node, whole tensor.Shape) (block, tensor.Shape) {
	length := ranked(b, n, strideInput, 1).Size()
	shaped(b, n, beginInput, length)
	shaped(b, n, endInput, length)
	plan, k := planSlice(n.Site, len(whole), length), newBlock(len(whole))
	for axis, rule := range plan.rules {
		size := whole[axis]
		read := func(input int) int { return constAt(n, input, rule.element) }
		if !rule.shrinks {
			k.start[axis], k.step[axis], k.shape[axis] = rule.span(size, read)
			continue
		}
		require(read(strideInput) > 0, "a single index needs a positive stride")
		require(size > 0, "cannot index the empty dimension %d of %v", axis, whole)
		k.shape[axis] = 1
		if index, known := n.KnownAt(beginInput, rule.element); known {
			require(-size <= index && index < size,
				"index %d is out of range for dimension %d of %v", index, axis, whole)
			k.start[axis] = (index + size) % size
			continue
		}
		index := indexInput(b, n, beginInput).at(0, rule.element)
		checkRange(index, -size, size, "index")
		k.offsets[axis] = where(index.lt(0), index.add(size), index).to(tensor.Int32).Value
	}
	return k, plan.resultShape(k.shape)
}

func stridedSlice(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	k, shape := stridedBlock(b, n, x.Shape())
	return k.read(x).reshape(shape...)
}

func stridedSliceUpdate(b *ir.Builder, n *row.Node) expr {
	x, update := input(b, n, 0), input(b, n, 4)
	k, shape := stridedBlock(b, n, x.Shape())
	for update.Rank() > len(shape) && update.dim(0) == 1 {
		update = update.at(0, 0)
	}
	return k.write(x, update.broadcast(shape).reshape(k.shape...))
}

func inferStridedSlice(n *row.Inference) {
	x := n.In(0)
	length, ok := shortLength(n.In(strideInput))
	if x.UnknownRank || !ok {
		return
	}
	plan, counts := planSlice(n.Site, len(x.Shape), length), unknownDims(len(x.Shape))
	for axis, rule := range plan.rules {
		if x.Shape[axis] == unknown || rule.shrinks {
			continue
		}
		complete := true
		_, _, count := rule.span(x.Shape[axis], func(input int) int {
			value, known := n.In(input).Known.At(rule.element)
			if !known {
				complete, value = false, 1
			}
			return value
		})
		if complete {
			counts[axis] = count
		}
	}
	n.SetShape(0, plan.resultShape(counts)...)
}
