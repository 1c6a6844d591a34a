package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// whyDataInputs goes with the ops that also have a lowering.
const whyDataInputs = "its shapes depend on the data"

func sparseLayoutOps() row.Table {
	return row.Table{
		"SparseToDense": {
			Lower: row.Single(lowerSparseToDense), Host: row.Simple(sparseToDense), Why: whyDataInputs,
			Infer: shapeFromInput(1),
		},
		"SparseReshape":       {Host: row.Simple(sparseReshape), Why: whySparse, Infer: inferSparseReshape},
		"SparseReorder":       {Host: row.Simple(sparseReorder), Why: whySparse, Infer: inferSparseReorder},
		"SparseFillEmptyRows": {Host: row.Simple(sparseFillEmptyRows), Why: whyDataShape, Infer: inferSparseFillEmptyRows},
		"SparseSlice":         {Host: row.Simple(sparseSlice), Why: whyDataShape, Infer: inferSparseSlice},
		"SparseSplit":         {Host: row.Simple(sparseSplit), Why: whyDataShape, Infer: inferSparseSplit},
		"SparseConcat":        {Host: row.Simple(sparseConcat), Why: whySparse, Infer: inferSparseConcat},
	}
}

const whySparse = "it works on the indices of a sparse tensor"

// indexMatrixShape reads SparseToDense's indices, which may be a scalar or a vector, as a matrix.
func indexMatrixShape(shape tensor.Shape) tensor.Shape {
	ensure(len(shape) <= 2, "sparse_indices must have at most rank 2, but has shape %v", shape)
	return slices.Concat(shape, tensor.Shape{1, 1})[:2]
}

func sparseToDense(c *row.Call) []row.Value {
	indices := tensors.Reshape(c.In(0), indexMatrixShape(c.In(0).Shape()))
	values, step := c.In(2), 1
	if len(values.Shape()) == 0 {
		values, step = nil, 0
	}
	s := newSparse(indices, values, c.In(1))
	dense, source := newCells(c.In(2).DType(), s.shape...), cellsOf(c.In(2))
	dense.fill(cellsOf(rankedIn(c, 3, "default_value", 0)))
	for i, position := range s.positions(tensors.Strides(s.shape)) {
		dense.set(position, source, i*step, 1)
	}
	if c.Bool("validate_indices") {
		s.checkOrder()
	}
	return []row.Value{dense.tensor(s.shape...)}
}

// checkRange makes compiled code fail unless every index lies in [0, size). It returns them as int64.
func checkRange(b *ir.Builder, indices *ir.Value, size int, name string) *ir.Value {
	indices = b.Convert(indices, tensor.Int64)
	inside := b.And(b.GreaterEqual(indices, b.Int(tensor.Int64, 0)), b.Less(indices, b.Int(tensor.Int64, size)))
	b.Check(inside, indices, name+" {} is out of range")
	return indices
}

// neighbours returns a vector without its last element, and without its first.
func neighbours(b *ir.Builder, vector *ir.Value) (earlier, later *ir.Value) {
	pairs := max(vector.Shape()[0]-1, 0)
	return b.SliceAxis(vector, 0, 0, pairs), b.SliceAxis(vector, 0, vector.Shape()[0]-pairs, pairs)
}

// declineUnlessReal leaves strings and complex numbers to the kernel.
func declineUnlessReal(n *row.Node) {
	if dtype := outputType(n.Site, 0); dtype == tensor.String || dtype.IsComplex() {
		row.Decline("it works on values of type %v", dtype)
	}
}

func lowerSparseToDense(b *ir.Builder, n *row.Node) *ir.Value {
	declineUnlessReal(n)
	shape := tensor.Shape(n.ConstInts(1))
	checkResult(n.In(2).DType().Size(), shape...)
	indices := b.Reshape(n.In(0), indexMatrixShape(n.InShape(0)))
	count := indices.Shape()[0]
	ensure(indices.Shape()[1] == len(shape), "sparse_indices of shape %v don't fit the shape %v", n.InShape(0), shape)
	ensure(n.In(3).Rank() == 0, "default_value must be a scalar, but has shape %v", n.InShape(3))
	ensure(n.In(2).Rank() == 0 || n.InShape(2).Equal(tensor.Shape{count}), "sparse_values must have %d elements", count)
	positions := b.Zeros(tensor.Int64, tensor.Shape{count})
	for axis, size := range shape {
		index := checkRange(b, b.Index(indices, 1, axis), size, "sparse index")
		positions = b.Add(b.Mul(positions, b.Int(tensor.Int64, size)), index)
	}
	if n.Bool("validate_indices") {
		b.Check(b.Less(neighbours(b, positions)), nil, "sparse_indices are repeated or out of order")
	}
	dense := b.BroadcastTo(n.In(3), tensor.Shape{shape.Size()})
	return b.Reshape(b.Scatter(ir.Invalid, dense, b.BroadcastTo(n.In(2), tensor.Shape{count}), positions), shape)
}

// resolveShape replaces a size of -1 so that a shape has a given number of elements.
func resolveShape(shape tensor.Shape, elements int) tensor.Shape {
	resolved, free := slices.Clone(shape), slices.Index(shape, -1)
	if free >= 0 {
		resolved[free] = 1
		if others := resolved.Size(); others > 0 {
			resolved[free] = elements / others
		} else {
			diag.Throwf("cannot work out the size of dimension %d in %v", free, shape)
		}
	}
	if resolved.Size() != elements {
		diag.Throwf("cannot reshape %d elements to %v", elements, shape)
	}
	return resolved
}

func sparseReshape(c *row.Call) []row.Value {
	s := sparseIn(c, 0, absent, 1)
	checkCountable(s.shape)
	shape := resolveShape(toShape(intsIn(c, 2, "new_shape")), s.shape.Size())
	if shape.Equal(s.shape) {
		return []row.Value{c.In(0), c.In(1)}
	}
	indices, from, to := allocate[int64](s.count, len(shape)), tensors.Strides(s.shape), tensors.Strides(shape)
	ensure(s.count == 0 || shape.Size() > 0, "an empty dense shape can't have entries")
	for i := range s.count {
		position := int64(0)
		for axis, index := range s.index(i) {
			position += index * int64(from[axis])
		}
		for axis, stride := range to {
			indices[i*len(to)+axis], position = position/int64(stride), position%int64(stride)
		}
	}
	return []row.Value{tensor.Of(indices, s.count, len(shape)), tensors.Vector(fromShape(shape))}
}

func inferSparseReshape(n *row.Inference) {
	count, before := sparseFacts(n, 0, absent, 1)
	n.SetShape(0, count, dimOf(n.In(2), 0))
	n.SetShape(1, dimOf(n.In(2), 0))
	shape, ok := n.In(2).AsShape()
	if !ok {
		return
	}
	if known := n.In(2).Known; known.Complete() && before != nil && before.Size() != unknown {
		_ = diag.Try(func() { shape = resolveShape(known.Values, before.Size()) }) // a misfit is the kernel's to report
	}
	setSizes(n, 1, shape...)
}

func sparseReorder(c *row.Call) []row.Value { return sparseIn(c, 0, 1, 2).sorted().outputs()[:2] }

func inferSparseReorder(n *row.Inference) {
	count, _ := sparseFacts(n, 0, 1, 2)
	n.SetShape(0, count, sparseRank(n, 0, 2))
	n.SetShape(1, count)
}

func sparseRank(n *row.Inference, indices, shape int) int {
	return firstKnown(dimOf(n.In(indices), 1), dimOf(n.In(shape), 0))
}

func sparseFillEmptyRows(c *row.Call) []row.Value {
	s := sparseIn(c, 0, 1, 2)
	ensure(s.rank() > 0, "dense_shape must not be empty")
	return fillEmptyRows(c, s, s.shape[0])
}

// fillEmptyRows orders the entries by row, keeping their order within one, and gives each empty row
// an entry. The inputs and outputs are those of SparseFillEmptyRows.
func fillEmptyRows(c *row.Call, s *sparseTensor, rows int) []row.Value {
	next, empty, total := allocate[int](rows), make([]bool, rows), 0
	for i := range s.count {
		next[checkIndex(s.index(i)[0], rows, "row")]++
	}
	for r, count := range next {
		next[r], empty[r] = total, count == 0
		total += max(count, 1)
	}
	indices, values := allocate[int64](total, s.rank()), newCells(s.values.DType(), total)
	source, fallback := cellsOf(s.values), cellsOf(rankedIn(c, 3, "default_value", 0))
	for r, at := range next {
		if empty[r] {
			indices[at*s.rank()] = int64(r)
			values.set(at, fallback, 0, 1)
		}
	}
	moved := make([]int64, s.count)
	for i := range moved {
		at := next[s.index(i)[0]]
		next[s.index(i)[0]]++
		copy(indices[at*s.rank():], s.index(i))
		values.set(at, source, i, 1)
		moved[i] = int64(at)
	}
	return []row.Value{
		tensor.Of(indices, withRows(c.In(0).Shape(), total)...), values.tensor(total),
		tensors.Vector(empty), tensors.Vector(moved),
	}
}

func inferSparseFillEmptyRows(n *row.Inference) {
	count, _ := sparseFacts(n, 0, 1, 2)
	n.SetShape(0, unknown, sparseRank(n, 0, 2))
	n.SetShape(1, unknown)
	n.SetShape(2, sizeAt(n.In(2), 0))
	n.SetShape(3, count)
}

// slice keeps the entries inside a box, which is cut to the dense shape.
func (s *sparseTensor) slice(start, size []int) *sparseTensor {
	var kept []int
entries:
	for i := range s.count {
		for axis, index := range s.index(i) {
			if offset := int(index) - start[axis]; offset < 0 || offset >= size[axis] {
				continue entries
			}
		}
		kept = append(kept, i)
	}
	part := s.take(kept)
	for i := range part.indices {
		part.indices[i] -= int64(start[i%len(start)])
	}
	part.shape = make(tensor.Shape, s.rank())
	for axis := range part.shape {
		part.shape[axis] = slicedSize(s.shape[axis], start[axis], size[axis])
	}
	return part
}

func slicedSize(whole, start, size int) int { return max(min(size, whole-start), 0) }

func sparseSlice(c *row.Call) []row.Value {
	s, start, size := sparseIn(c, 0, 1, 2), toShape(intsIn(c, 3, "start")), toShape(intsIn(c, 4, "size"))
	ensure(len(start) == s.rank() && len(size) == s.rank(), "start and size must have %d elements", s.rank())
	ensure(start.Size() != unknown && size.Size() != unknown, "start %v and size %v must not be negative", start, size)
	return s.slice(start, size).outputs()
}

func inferSparseSlice(n *row.Inference) {
	_, dense := sparseFacts(n, 0, 1, 2)
	for axis, whole := range dense {
		dense[axis] = unknown
		if start, size := sizeAt(n.In(3), axis), sizeAt(n.In(4), axis); min(whole, start, size) != unknown {
			dense[axis] = slicedSize(whole, start, size)
		}
	}
	setSparseOutputs(n, unknown, dense)
}

// partSize spreads a size over parts, the first of which get the remainder.
func partSize(whole, parts, part int) int {
	if part < whole%parts {
		return whole/parts + 1
	}
	return whole / parts
}

func sparseSplit(c *row.Call) []row.Value {
	s, parts := sparseIn(c, 1, 2, 3), len(c.OutputTypes)/3
	axis := row.Axis(intIn(c, 0, "split_dim"), s.rank())
	ensure(0 < parts && parts <= s.shape[axis], "cannot split a dimension of size %d in %d", s.shape[axis], parts)
	s.checkBounds()
	outputs, start := make([]row.Value, 3*parts), make([]int, s.rank())
	for part := range parts {
		size := ir.WithDim(s.shape, axis, partSize(s.shape[axis], parts, part))
		for kind, output := range s.slice(start, size).outputs() {
			outputs[kind*parts+part] = output
		}
		start[axis] += size[axis]
	}
	return outputs
}

func inferSparseSplit(n *row.Inference) {
	_, dense := sparseFacts(n, 1, 2, 3)
	axes, known := knownAxes(n.In(0), len(dense))
	parts := len(n.Outputs) / 3
	for part := range parts {
		if dense == nil {
			setSparseOfUnknownRank(n, part, parts+part, 2*parts+part)
			continue
		}
		shape := unknownDims(len(dense))
		if known && len(axes) == 1 {
			if shape = slices.Clone(dense); dense[axes[0]] != unknown {
				shape[axes[0]] = partSize(dense[axes[0]], parts, part)
			}
		}
		setSparse(n, part, parts+part, 2*parts+part, unknown, shape...)
	}
}

func sparseConcat(c *row.Call) []row.Value {
	parts, first := len(c.Inputs)/3, sparseIn(c, 0, len(c.Inputs)/3, len(c.Inputs)/3*2)
	axis := row.Axis(c.Int("concat_dim"), first.rank())
	joined := &sparseTensor{shape: ir.WithDim(first.shape, axis, 0)}
	for part := range parts {
		s := sparseIn(c, part, parts+part, 2*parts+part)
		if s.rank() != first.rank() || !s.shape.Equal(ir.WithDim(first.shape, axis, s.shape[axis])) {
			diag.Throwf("cannot join sparse tensors of shapes %v and %v along axis %d", first.shape, s.shape, axis)
		}
		joined.indices = append(joined.indices, s.indices...)
		for range s.count {
			joined.index(joined.count)[axis] += int64(joined.shape[axis])
			joined.count++
		}
		joined.shape[axis] += s.shape[axis]
		ensure(joined.shape[axis] >= 0, "the joined dimension is too large")
	}
	joined.values = concatRows(c.Ins(parts, 2*parts)...)
	return joined.sorted().outputs()
}

func inferSparseConcat(n *row.Inference) {
	sum := func(a, b int) int {
		if b == unknown {
			return unknown
		}
		return plus(a, b)
	}
	parts, axis := len(n.Inputs)/3, n.Int("concat_dim")
	total, joined := sparseFacts(n, 0, parts, 2*parts)
	for part := 1; part < parts; part++ {
		count, dense := sparseFacts(n, part, parts+part, 2*parts+part)
		total = sum(total, count)
		if len(dense) != len(joined) {
			dense = unknownDims(len(joined))
		}
		for i := range joined {
			if i == axis || i == axis+len(joined) {
				joined[i] = sum(joined[i], dense[i])
			} else {
				joined[i] = firstKnown(joined[i], dense[i])
			}
		}
	}
	setSparseOutputs(n, total, joined)
}
