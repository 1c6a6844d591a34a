package host

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyDataShape = "its result's shape depends on the data"

// sparseTensor is TensorFlow's triple of indices, values and dense shape. Its parts fit each other,
// but its indices may be out of bounds or out of order.
type sparseTensor struct {
	count   int
	indices []int64 // count rows of rank elements
	values  *tensor.Tensor
	shape   tensor.Shape
}

func newSparse(indices, values, shape *tensor.Tensor) *sparseTensor {
	dims := indices.Shape()
	if len(dims) != 2 || !shape.Shape().Equal(dims[1:]) || values != nil && !values.Shape().Equal(dims[:1]) {
		if values == nil {
			diag.Throwf("sparse indices of shape %v don't fit a dense shape of shape %v", dims, shape.Shape())
		}
		diag.Throwf("sparse indices of shape %v don't fit values of shape %v and a dense shape of shape %v",
			dims, values.Shape(), shape.Shape())
	}
	s := &sparseTensor{
		count: dims[0], indices: tensors.Int64s(indices), values: values, shape: toShape(tensors.Int64s(shape)),
	}
	if s.shape.Size() == unknown {
		diag.Throwf("the dense shape %v has a negative dimension", s.shape)
	}
	return s
}

// sparseIn reads a sparse tensor from three inputs. values may be absent.
func sparseIn(c *row.Call, indices, values, shape int) *sparseTensor {
	if values == absent {
		return newSparse(c.In(indices), nil, c.In(shape))
	}
	return newSparse(c.In(indices), c.In(values), c.In(shape))
}

func (s *sparseTensor) rank() int { return len(s.shape) }

func (s *sparseTensor) index(i int) []int64 { return s.indices[i*len(s.shape):][:len(s.shape)] }

// outputs returns the indices, the values and the dense shape.
func (s *sparseTensor) outputs() []row.Value {
	return []row.Value{tensor.Of(s.indices, s.count, s.rank()), s.values, tensors.Vector(fromShape(s.shape))}
}

func (s *sparseTensor) checkBounds() {
	for i := range s.count {
		for axis, position := range s.index(i) {
			if position < 0 || position >= int64(s.shape[axis]) {
				diag.Throwf("indices[%d] = %v is out of bounds for the shape %v", i, toShape(s.index(i)), s.shape)
			}
		}
	}
}

// checkOrder throws unless the indices ascend strictly.
func (s *sparseTensor) checkOrder() {
	for i := 1; i < s.count; i++ {
		if order := slices.Compare(s.index(i-1), s.index(i)); order == 0 {
			diag.Throwf("indices[%d] = %v is repeated", i, toShape(s.index(i)))
		} else if order > 0 {
			diag.Throw(diag.Errorf("indices[%d] = %v is out of order", i, toShape(s.index(i))).
				WithHint("sort them, as tf.sparse.reorder does"))
		}
	}
}

// positions returns the product of each index with strides. It throws if one is out of bounds.
func (s *sparseTensor) positions(strides []int) []int {
	s.checkBounds()
	positions := make([]int, s.count)
	for i := range positions {
		for axis, position := range s.index(i) {
			positions[i] += int(position) * strides[axis]
		}
	}
	return positions
}

// take returns the entries at these positions, in new memory.
func (s *sparseTensor) take(entries []int) *sparseTensor {
	indices := make([]int64, 0, len(entries)*s.rank())
	for _, i := range entries {
		indices = append(indices, s.index(i)...)
	}
	return &sparseTensor{count: len(entries), indices: indices, values: takeRows(s.values, entries), shape: s.shape}
}

// order lists the entries by ascending index.
func (s *sparseTensor) order() []int {
	order, compare := ascending(s.count), func(a, b int) int { return slices.Compare(s.index(a), s.index(b)) }
	if !slices.IsSortedFunc(order, compare) {
		slices.SortStableFunc(order, compare)
	}
	return order
}

func (s *sparseTensor) sorted() *sparseTensor { return s.take(s.order()) }

// groups cuts the entries into runs whose indices start with the same width elements.
func (s *sparseTensor) groups(width int) (splits []int) {
	for i := range s.count {
		if i == 0 || !slices.Equal(s.index(i)[:width], s.index(i - 1)[:width]) {
			splits = append(splits, i)
		}
	}
	return append(splits, s.count)
}

// checkCountable throws if a dense shape has more elements than an int64 counts.
func checkCountable(shape tensor.Shape) {
	if shape.Size() == math.MaxInt {
		diag.Throwf("the dense shape %v has too many elements", shape)
	}
}

// sparseFacts returns what is known of a sparse input's number of entries and dense shape. The
// shape is nil if the rank is unknown.
func sparseFacts(n *row.Inference, indices, values, shape int) (count int, dense tensor.Shape) {
	count = dimOf(n.In(indices), 0)
	if values != absent {
		count = firstKnown(count, dimOf(n.In(values), 0))
	}
	dense, ok := n.In(shape).AsShape()
	if rank := dimOf(n.In(indices), 1); !ok && rank != unknown && rank <= row.MaxPartial {
		dense = unknownDims(rank)
	}
	return count, dense
}

// setSparseOutputs describes a sparse result in the first three outputs. dense is as from sparseFacts.
func setSparseOutputs(n *row.Inference, count int, dense tensor.Shape) {
	if dense == nil {
		setSparseOfUnknownRank(n, 0, 1, 2)
		return
	}
	setSparse(n, 0, 1, 2, count, dense...)
}
