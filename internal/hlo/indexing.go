package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// windows describes the blocks of an operand that a gather reads or a scatter writes, one for each index vector.
//
// The IR indexes leading dimensions, element by element. So the operand's dimensions are sorted into those that
// a window covers whole, which go last, and the others, which get an index for each element of each window.
// The windows together then have the shape [batch..., sizes of partial..., sizes of whole...].
type windows struct {
	*site
	target         tensor.Shape // the operand's
	sizes          tensor.Shape // a window's, along each dimension of the operand
	batch          tensor.Shape
	starts         []*ir.Value // of the batch's shape, by dimension of the operand; nil means 0
	partial, whole []int       // dimensions of the operand
	kept           []int       // the dimensions of the operand that also are dimensions of the data
	dataWindow     []int       // where those are in the data: a gather's result, or a scatter's updates
}

func newWindows(s *site, axes *hlopb.IndexAxes, target tensor.Shape, indices *ir.Value) *windows {
	b, rank := s.b, len(target)
	w := &windows{site: s, target: target, starts: make([]*ir.Value, rank), dataWindow: integers(axes.GetWindow())}
	indexed, vectorAxis := integers(axes.GetIndexed()), integer(axes.GetIndexVector())
	operandBatch, indicesBatch := integers(axes.GetOperandBatch()), integers(axes.GetIndicesBatch())
	dropped := slices.Concat(integers(axes.GetCollapsed()), operandBatch)
	requireAxes(dropped, rank)
	requireAxes(slices.Concat(indexed, operandBatch), rank)
	w.kept = ir.OtherAxes(rank, dropped)

	if indices = asIndex(b, indices); vectorAxis == indices.Rank() {
		indices = b.ExpandDims(indices, vectorAxis)
	}
	requireAxes(append(indicesBatch, vectorAxis), indices.Rank())
	require(indices.Shape()[vectorAxis] == len(indexed) && len(operandBatch) == len(indicesBatch),
		"its dimension numbers don't fit indices of shape %v", indices.Shape())
	batchAxes := ir.OtherAxes(indices.Rank(), []int{vectorAxis})
	w.batch = ir.Pick(indices.Shape(), batchAxes)
	require(len(w.dataWindow) == len(w.kept), "it names %d window dimensions, but a window has %d",
		len(w.dataWindow), len(w.kept))
	requireAxes(w.dataWindow, len(w.batch)+len(w.kept))

	for i, axis := range indexed {
		w.starts[axis] = b.Index(indices, vectorAxis, i)
	}
	for i, axis := range operandBatch {
		require(indices.Shape()[indicesBatch[i]] == target[axis], "its batching dimensions differ in size")
		w.starts[axis] = b.Iota(tensor.Int32, w.batch, slices.Index(batchAxes, indicesBatch[i]))
	}
	return w
}

// setSizes completes the description.
func (w *windows) setSizes(sizes tensor.Shape) {
	require(len(sizes) == len(w.target), "a window needs a size for each dimension of %v", w.target)
	w.sizes = sizes
	for axis, size := range sizes {
		require(size >= 0 && size <= w.target[axis] || size == 1, "a window of %v does not fit in %v", sizes, w.target)
		if w.starts[axis] != nil {
			w.noteIndex(w.starts[axis], w.lastStart(axis)+1)
		}
		if w.starts[axis] == nil && size == w.target[axis] {
			w.whole = append(w.whole, axis)
		} else {
			w.partial = append(w.partial, axis)
		}
	}
}

func (w *windows) lastStart(axis int) int { return w.target[axis] - w.sizes[axis] }

// order lists the operand's dimensions as the IR needs them.
func (w *windows) order() []int { return slices.Concat(w.partial, w.whole) }

// indexable returns an array of the operand's shape in that order. It has an extra first dimension of size 1, so
// that there always is one to index.
func (w *windows) indexable(x *ir.Value) *ir.Value {
	return w.b.ExpandDims(w.b.Transpose(x, w.order()...), 0)
}

// indices returns the index of every element of the windows along the extra dimension, which is given, and
// then along each partial one.
func (w *windows) indices(extra *ir.Value) []*ir.Value {
	b, shape := w.b, slices.Concat(w.batch, ir.Pick(w.sizes, w.partial))
	spread := func(x *ir.Value) *ir.Value { return b.Broadcast(x, shape, ir.Axes(0, x.Rank())...) }
	indices := []*ir.Value{spread(extra)}
	for i, axis := range w.partial {
		start := w.starts[axis]
		if start == nil {
			start = b.Int(tensor.Int32, 0)
		}
		index := spread(start)
		if w.sizes[axis] > 1 {
			index = b.Add(index, b.Iota(start.DType(), shape, len(w.batch)+i))
		}
		indices = append(indices, index)
	}
	return indices
}

// dataOrder returns the dimensions of the data in the order of the windows' own.
func (w *windows) dataOrder() []int {
	order := ir.OtherAxes(len(w.batch)+len(w.kept), w.dataWindow)
	for _, axis := range w.order() {
		if position := slices.Index(w.kept, axis); position >= 0 {
			order = append(order, w.dataWindow[position])
		}
	}
	return order
}

// dataShape returns the shape of the data in that order.
func (w *windows) dataShape() tensor.Shape {
	kept := slices.DeleteFunc(w.order(), func(axis int) bool { return !slices.Contains(w.kept, axis) })
	return slices.Concat(w.batch, ir.Pick(w.sizes, kept))
}

// gather moves each window so that it lies inside the operand.
func gather(s *site) *ir.Value {
	b, x := s.b, s.arg(0)
	w := newWindows(s, s.Gather, x.Shape(), s.arg(1))
	w.setSizes(integers(s.SliceSizes))
	if x.Size() == 0 || s.shape.Dims.Size() == 0 {
		return b.Zeros(x.DType(), s.shape.Dims)
	}
	for axis, start := range w.starts {
		if start != nil && w.sizes[axis] > 1 { // the IR clamps a single index by itself
			w.starts[axis] = b.Clamp(start, b.Like(start, 0), b.Int(start.DType(), w.lastStart(axis)))
		}
	}
	axis, indices := 0, w.indices(b.Int(tensor.Int32, 0))
	if len(indices) > 1 {
		axis, indices = 1, indices[1:]
	}
	read := b.Reshape(b.Gather(w.indexable(x), axis, indices...), w.dataShape())
	return b.Transpose(read, ir.Inverse(w.dataOrder())...)
}

// scatter takes some arrays, the indices, and updates for each array. It drops every window that does not lie
// wholly inside, by indexing the extra dimension out of range.
func scatter(s *site) value {
	require(len(s.args)%2 == 1 && len(s.args) >= 3, "it takes arrays, indices, and updates for each array")
	b, count := s.b, len(s.args)/2
	targets, updates := s.sameShaped(0, count), s.sameShaped(count+1, len(s.args))
	require(len(targets) == len(updates), "its arrays and their updates differ in type")
	w := newWindows(s, s.Scatter, targets[0].Shape(), s.arg(count))
	require(updates[0].Rank() == len(w.batch)+len(w.kept), "its updates have the wrong rank")
	sizes := slices.Repeat(tensor.Shape{1}, len(w.target))
	for i, axis := range w.kept {
		sizes[axis] = updates[0].Shape()[w.dataWindow[i]]
	}
	w.setSizes(sizes)
	require(ir.Pick(updates[0].Shape(), w.dataOrder()).Equal(w.dataShape()), "its updates don't fit its indices")
	if targets[0].Size() == 0 || updates[0].Size() == 0 {
		return s.shape.fromLeaves(targets)
	}

	inside := b.Scalar(tensor.Bool, 1)
	for axis, start := range w.starts {
		if start != nil && sizes[axis] > 1 { // the IR drops a single index by itself
			last := b.Int(start.DType(), w.lastStart(axis))
			inside = b.And(inside, b.And(b.LessEqual(b.Like(start, 0), start), b.LessEqual(start, last)))
		}
	}
	indices := w.indices(b.Convert(b.Not(inside), tensor.Int32))
	// One dimension for the whole batch lets a loop walk it.
	flat := slices.Concat(tensor.Shape{w.batch.Size()}, ir.Pick(sizes, w.order()))
	for i, index := range indices {
		indices[i] = b.Reshape(index, flat[:1+len(w.partial)])
	}
	for i := range targets {
		targets[i], updates[i] = w.indexable(targets[i]), b.Reshape(b.Transpose(updates[i], w.dataOrder()...), flat)
	}
	results := scatterRows(b, s.combiner(0, targets), targets, updates, indices)
	return s.shape.fromLeaves(mapSlice(results, func(x *ir.Value) *ir.Value {
		return b.Transpose(b.Index(x, 0, 0), ir.Inverse(w.order())...)
	}))
}

// scatterRows folds updates into targets as ir.Scatter does, but with any computation. Within one position along
// their first dimension, the indices must all differ.
func scatterRows(b *ir.Builder, c combiner, targets, updates, indices []*ir.Value) []*ir.Value {
	if ops, ok := c.ops(true); ok {
		return mapSlice(ir.Axes(0, len(targets)), func(i int) *ir.Value {
			return b.Scatter(ops[i], targets[i], updates[i], indices...)
		})
	}
	count := len(targets)
	return b.For(updates[0].Shape()[0], targets, slices.Concat(updates, indices),
		func(b *ir.Builder, position *ir.Value, targets, fixed []*ir.Value) []*ir.Value {
			rows := rowsAt(b, fixed, position)
			indices := rows[count:]
			present := mapSlice(targets, func(x *ir.Value) *ir.Value { return b.Gather(x, 0, indices...) })
			next := c.combine(b, present, rows[:count])
			return mapSlice(ir.Axes(0, count), func(i int) *ir.Value {
				return b.Scatter(ir.Invalid, targets[i], next[i], indices...)
			})
		})
}
