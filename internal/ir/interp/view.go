package interp

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// view is a value: elements of base, found through strides. Views put off copying, so that a chain
// of broadcasts, slices and transposes over a large weight costs one pass at most.
type view struct {
	base    *tensor.Tensor
	shape   tensor.Shape
	offset  int
	strides []int // nil if the view is all of base, in order

	tuple    []*view    // instead of the above, for a tuple
	placedAt *placement // for the result of an ir.Place
}

type placement struct{ starts []int }

func viewOf(t *tensor.Tensor) *view { return &view{base: t, shape: t.Shape()} }

func (v *view) steps() []int {
	if v.strides == nil {
		return tensors.Strides(v.shape)
	}
	return v.strides
}

// dense returns the view as a tensor, and keeps it for the next caller.
func (v *view) dense() *tensor.Tensor {
	// Strings are costly to copy, since the collector follows each, and need no alignment.
	if v.strides != nil && v.base.DType() == tensor.String && v.isRun() {
		end := v.offset + v.shape.Size()
		v.base, v.offset, v.strides = tensor.Of(tensors.Data[string](v.base)[v.offset:end:end], v.shape...), 0, nil
	}
	if v.strides != nil {
		v.base, v.offset, v.strides = v.clone(), 0, nil
	}
	if !v.base.Shape().Equal(v.shape) {
		v.base = tensors.Reshape(v.base, v.shape)
	}
	return v.base
}

// clone returns the view as a tensor that the caller may change.
func (v *view) clone() *tensor.Tensor {
	copied := tensors.Zeros(v.base.DType(), v.shape)
	copyView(viewOf(copied), v)
	return copied
}

func (v *view) broadcast(shape tensor.Shape, dims []int) *view {
	strides := make([]int, len(shape))
	for i, stride := range v.steps() {
		if v.shape[i] != 1 {
			strides[dims[i]] = stride
		}
	}
	return &view{base: v.base, shape: shape, offset: v.offset, strides: strides}
}

func (v *view) transpose(order []int) *view {
	return &view{base: v.base, shape: ir.Pick(v.shape, order), offset: v.offset, strides: ir.Pick(v.steps(), order)}
}

// block returns the neighbouring elements that start at an index.
func (v *view) block(starts []int, shape tensor.Shape) *view {
	block := &view{base: v.base, shape: shape, offset: v.offset, strides: slices.Clone(v.steps())}
	for axis, start := range starts {
		block.offset += start * block.strides[axis]
	}
	return block
}

func (v *view) slice(starts, steps []int, shape tensor.Shape) *view {
	sliced := v.block(starts, shape)
	for axis, step := range steps {
		sliced.strides[axis] *= step
	}
	return sliced
}

// compact is dense, except that it returns a scalar for a view that repeats one element.
func (v *view) compact() *tensor.Tensor {
	if v.strides == nil || slices.ContainsFunc(v.strides, func(stride int) bool { return stride != 0 }) {
		return v.dense()
	}
	return (&view{base: v.base, offset: v.offset, strides: []int{}}).dense()
}

// isRun reports whether the view's elements are neighbours, and in order.
func (v *view) isRun() bool {
	size := 1
	for axis, length := range slices.Backward(v.shape) {
		if length > 1 && v.strides[axis] != size {
			return false
		}
		size *= length
	}
	return size > 0
}

// reindex evaluates an op of kind ir.View.
func reindex(v *ir.Value, args []*view) *view {
	x := args[0]
	switch v.Op {
	case ir.Broadcast:
		return x.broadcast(v.Shape(), v.Dims)
	case ir.Transpose:
		return x.transpose(v.Dims)
	case ir.DynamicSlice:
		if x.placedAt != nil {
			return x.block(nil, v.Shape())
		}
		return x.block(blockStarts(x.shape, v.Shape(), args[1:]), v.Shape())
	case ir.Slice:
		return x.slice(v.Start, v.Step, v.Shape())
	default:
		return &view{base: x.dense(), shape: v.Shape()}
	}
}

// blockStarts clamps scalar indices so that a block fits the whole.
func blockStarts(whole, block tensor.Shape, scalars []*view) []int {
	starts := make([]int, len(scalars))
	for axis, scalar := range scalars {
		starts[axis] = min(max(int(tensors.Int64s(scalar.dense())[0]), 0), whole[axis]-block[axis])
	}
	return starts
}

// walk steps through views of one shape together, a run along the last dimension at a time.
type walk struct {
	outer   tensor.Shape
	length  int     // of a run
	strides [][]int // per view: for the outer dimensions, and then within a run
	offsets []int   // per view: the start of the current run
}

// newWalk merges the dimensions that every view steps through evenly, to make runs long.
func newWalk(views ...*view) *walk {
	w := &walk{strides: make([][]int, len(views)), offsets: make([]int, len(views))}
	steps := make([][]int, len(views))
	for i, v := range views {
		steps[i], w.offsets[i], w.strides[i] = v.steps(), v.offset, []int{0}
	}
	shape := tensor.Shape{1}
	for axis, size := range views[0].shape {
		if size == 1 {
			continue
		}
		last, merges := len(shape)-1, true
		for i := range views {
			merges = merges && w.strides[i][last] == steps[i][axis]*size
		}
		if merges || shape[last] == 1 {
			shape[last] *= size
		} else {
			shape = append(shape, size)
		}
		for i := range views {
			w.strides[i] = append(w.strides[i][:len(shape)-1], steps[i][axis])
		}
	}
	w.outer, w.length = shape[:len(shape)-1], shape[len(shape)-1]
	return w
}

// stride returns a view's step within a run.
func (w *walk) stride(view int) int { return w.strides[view][len(w.outer)] }

// each calls visit with w.offsets at each run in turn.
func (w *walk) each(visit func()) {
	index := make([]int, len(w.outer))
	for range w.outer.Size() {
		visit()
		for axis := len(index) - 1; axis >= 0; axis-- {
			move := 1
			if index[axis]++; index[axis] == w.outer[axis] {
				index[axis], move = 0, 1-w.outer[axis]
			}
			for i := range w.offsets {
				w.offsets[i] += move * w.strides[i][axis]
			}
			if index[axis] != 0 {
				break
			}
		}
	}
}

// copyView writes one view's elements into another's.
func copyView(to, from *view) {
	if to.shape.Size() == 0 {
		return
	}
	w := newWalk(to, from)
	switch to.base.DType().Size() {
	case 0:
		copyRuns(w, tensors.Data[string](to.base), tensors.Data[string](from.base))
	case 1:
		copyRuns(w, to.base.Bytes(), from.base.Bytes())
	case 2:
		copyRuns(w, elements[uint16](to.base), elements[uint16](from.base))
	case 4:
		copyRuns(w, elements[uint32](to.base), elements[uint32](from.base))
	default:
		copyRuns(w, elements[uint64](to.base), elements[uint64](from.base))
	}
}

func copyRuns[T any](w *walk, to, from []T) {
	toStride, fromStride := w.stride(0), w.stride(1)
	w.each(func() {
		target, source := w.offsets[0], w.offsets[1]
		if toStride == 1 && fromStride == 1 {
			copy(to[target:target+w.length], from[source:])
			return
		}
		for range w.length {
			to[target] = from[source]
			target, source = target+toStride, source+fromStride
		}
	})
}

// elements reinterprets a tensor's data.
func elements[T any](t *tensor.Tensor) []T { return tensors.View[T](t.Bytes()) }
