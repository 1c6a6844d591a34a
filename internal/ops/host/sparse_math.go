package host

import (
	"math/cmplx"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func sparseMathOps() row.Table {
	return row.Table{
		"SparseAdd":           {Host: row.Simple(sparseAdd), Why: whyDataShape, Infer: inferSparseUnion},
		"SparseSparseMaximum": {Host: sparseExtreme(ir.Max), Why: whyDataShape, Infer: inferSparseUnion},
		"SparseSparseMinimum": {Host: sparseExtreme(ir.Min), Why: whyDataShape, Infer: inferSparseUnion},

		"SparseDenseCwiseAdd": {Host: sparseDenseCwise(ir.Add), Why: whySparse, Infer: inferSparseValues},
		"SparseDenseCwiseMul": {Host: sparseDenseCwise(ir.Mul), Why: whySparse, Infer: inferSparseValues},
		"SparseDenseCwiseDiv": {Host: sparseDenseCwise(ir.Div), Why: whySparse, Infer: inferSparseValues},
		"SparseSoftmax":       {Host: row.Simple(sparseSoftmax), Why: whySparse, Infer: inferSparseValues},

		"SparseReduceSum":       {Host: sparseReduce(ir.Add), Why: whySparse, Infer: inferSparseReduce},
		"SparseReduceMax":       {Host: sparseReduce(ir.Max), Why: whySparse, Infer: inferSparseReduce},
		"SparseReduceSumSparse": {Host: sparseReduce(ir.Add), Why: whyDataShape, Infer: inferSparseReduce},
		"SparseReduceMaxSparse": {Host: sparseReduce(ir.Max), Why: whyDataShape, Infer: inferSparseReduce},

		"SparseTensorDenseAdd": {
			Host: row.Simple(sparseDenseAdd), Why: whySparse, Infer: func(n *row.Inference) { n.CopyShape(0, 3) },
		},
		"SparseTensorDenseMatMul": {
			Lower: row.Single(lowerSparseMatMul), Host: row.Simple(sparseMatMul), Why: whyDataInputs, Infer: inferSparseMatMul,
		},
	}
}

// sparseUnion merges the ordered entries of the two sparse inputs, with a zero for a missing one.
// shared tells which entries both have.
func sparseUnion(c *row.Call, op ir.Op) (union *sparseTensor, shared []bool) {
	a, b := sparseIn(c, 0, 1, 2), sparseIn(c, 3, 4, 5)
	ensure(a.rank() > 0 && a.shape.Equal(b.shape), "the sparse tensors' shapes differ: %v and %v", a.shape, b.shape)
	union = &sparseTensor{shape: a.shape}
	var fromA, fromB []int
	for i, j := 0, 0; i < a.count || j < b.count; union.count++ {
		order := 1
		if j == b.count {
			order = -1
		} else if i < a.count {
			order = slices.Compare(a.index(i), b.index(j))
		}
		fromA, fromB, shared = append(fromA, absent), append(fromB, absent), append(shared, order == 0)
		var index []int64
		if order <= 0 {
			index, fromA[union.count] = a.index(i), i
			i++
		}
		if order >= 0 {
			index, fromB[union.count] = b.index(j), j
			j++
		}
		union.indices = append(union.indices, index...)
	}
	union.values = combine(op, takeRows(a.values, fromA), takeRows(b.values, fromB))
	return union, shared
}

func sparseExtreme(op ir.Op) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		union, _ := sparseUnion(c, op)
		return union.outputs()[:2]
	})
}

func sparseAdd(c *row.Call) []row.Value {
	sum, shared := sparseUnion(c, ir.Add)
	threshold := tensors.Floats(rankedIn(c, 6, "thresh", 0))[0]
	var kept []int
	for i, magnitude := range magnitudes(sum.values) {
		if !shared[i] || threshold <= magnitude {
			kept = append(kept, i)
		}
	}
	return sum.take(kept).outputs()
}

func magnitudes(t *tensor.Tensor) []float64 {
	result := make([]float64, t.Shape().Size())
	if t.DType().IsComplex() {
		for i, value := range widen[complex128](t) {
			result[i] = modulus(value)
		}
		return result
	}
	for i, value := range tensors.Floats(t) {
		result[i] = max(value, -value)
	}
	return result
}

func inferSparseUnion(n *row.Inference) {
	n.SetShape(0, unknown, firstKnown(sparseRank(n, 0, 2), sparseRank(n, 3, 5)))
	n.SetShape(1, unknown)
	if len(n.Outputs) > 2 {
		_, dense := sparseFacts(n, 0, 1, 2)
		for axis := range dense {
			dense[axis] = firstKnown(dense[axis], sizeAt(n.In(5), axis))
		}
		setSparseOutputs(n, unknown, dense)
	}
}

func inferSparseValues(n *row.Inference) {
	count, _ := sparseFacts(n, 0, 1, 2)
	n.SetShape(0, count)
}

func sparseDenseCwise(op ir.Op) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		s, dense := sparseIn(c, 0, 1, 2), c.In(3)
		operands := takeRows(flatten(dense), s.positions(broadcastStrides(dense.Shape(), s.shape)))
		return []row.Value{combine(op, s.values, operands)}
	})
}

func sparseDenseAdd(c *row.Call) []row.Value {
	s, dense := sparseIn(c, 0, 1, 2), c.In(3)
	ensure(s.shape.Equal(dense.Shape()), "cannot add tensors of shapes %v and %v", s.shape, dense.Shape())
	return []row.Value{foldInto(ir.Add, tensors.Clone(dense), s.positions(tensors.Strides(s.shape)), s.values)}
}

// sparseSoftmax returns its values in the order of their indices, whatever order they came in.
func sparseSoftmax(c *row.Call) []row.Value {
	s := sparseIn(c, 0, 1, 2).sorted()
	ensure(s.rank() >= 2, "the input must have at least rank 2, but has shape %v", s.shape)
	values, splits := tensors.Floats(s.values), s.groups(s.rank()-1)
	for g := range len(splits) - 1 {
		group := values[splits[g]:splits[g+1]]
		largest, total := slices.Max(group), 0.0
		for i, value := range group {
			group[i] = mathx.Exp(mathx.Float64, value-largest)
			total += group[i]
		}
		for i := range group {
			group[i] /= total
		}
	}
	return []row.Value{narrow(values, s.values.DType(), s.count)}
}

// sparseReduce serves the dense form, which has one output, and the sparse form.
func sparseReduce(op ir.Op) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		s, keepDims := sparseIn(c, 0, 1, 2), c.Bool("keep_dims")
		axes := positiveAxes(tensors.Ints(c.In(3)), s.rank())
		projected := &sparseTensor{count: s.count, values: s.values, shape: reducedShape(s.shape, axes, keepDims)}
		for i, index := range s.indices {
			if !slices.Contains(axes, i%s.rank()) {
				projected.indices = append(projected.indices, index)
			} else if keepDims {
				projected.indices = append(projected.indices, 0)
			}
		}
		projected = projected.sorted()
		splits, targets := projected.groups(projected.rank()), make([]int, s.count)
		for g := range len(splits) - 1 {
			for i := splits[g]; i < splits[g+1]; i++ {
				targets[i] = g
			}
			targets[splits[g]] = absent // a group starts as its first entry
		}
		reduced := projected.take(splits[:len(splits)-1])
		reduced.values = foldInto(op, reduced.values, targets, projected.values)
		if len(c.OutputTypes) > 1 {
			return reduced.outputs()
		}
		dense := newCells(s.values.DType(), reduced.shape...).tensor(reduced.shape...)
		return []row.Value{foldInto(ir.Add, dense, reduced.positions(tensors.Strides(reduced.shape)), reduced.values)}
	})
}

func inferSparseReduce(n *row.Inference) {
	_, dense := sparseFacts(n, 0, 1, 2)
	switch axes, known := knownAxes(n.In(3), len(dense)); {
	case dense != nil && known:
		dense = reducedShape(dense, axes, n.Bool("keep_dims"))
	case dense != nil && n.Bool("keep_dims"):
		dense = unknownDims(len(dense))
	default:
		dense = nil
	}
	if len(n.Outputs) > 1 {
		setSparseOutputs(n, unknown, dense)
	} else if dense != nil {
		n.SetShape(0, dense...)
	}
}

// outerAxis returns the axis of a matrix that a product keeps, given the one that it keeps by default.
func outerAxis(site row.Site, adjointAttribute string, axis int) int {
	if site.Bool(adjointAttribute) {
		return 1 - axis
	}
	return axis
}

func checkProduct(a, b tensor.Shape, outerA, outerB int) {
	ensure(len(a) == 2 && len(b) == 2 && a[1-outerA] == b[1-outerB], "cannot multiply shapes %v and %v", a, b)
}

func sparseMatMul(c *row.Call) []row.Value {
	a, b := sparseIn(c, 0, 1, 2), c.In(3)
	outerA, outerB := outerAxis(c.Site, "adjoint_a", 0), outerAxis(c.Site, "adjoint_b", 1)
	checkProduct(a.shape, b.Shape(), outerA, outerB)
	a.checkBounds()
	if outerA == 1 {
		a.values = conjugate(a.values)
	}
	if outerB == 0 {
		b = conjugate(b)
	}
	multiply := instanceFor(b.DType(),
		multiplySparse[int64], multiplySparse[float32], multiplySparse[float64], multiplySparse[complex128])
	return []row.Value{multiply(a, b, outerA, outerB)}
}

func conjugate(t *tensor.Tensor) *tensor.Tensor {
	if !t.DType().IsComplex() {
		return t
	}
	values := slices.Clone(widen[complex128](t))
	for i, value := range values {
		values[i] = cmplx.Conj(value)
	}
	return narrow(values, t.DType(), t.Shape()...)
}

func multiplySparse[T computed](a *sparseTensor, b *tensor.Tensor, outerA, outerB int) *tensor.Tensor {
	rows, columns, inner := a.shape[outerA], b.Shape()[outerB], b.Shape()[1-outerB]
	product, dense, arithmetic := allocate[T](rows, columns), widen[T](b), fieldOf[T]()
	for i, factor := range widen[T](a.values) {
		target, k := product[int(a.index(i)[outerA])*columns:][:columns], int(a.index(i)[1-outerA])
		if outerB == 0 {
			arithmetic.addScaled(target, factor, dense, k, inner)
		} else {
			arithmetic.addScaled(target, factor, dense, k*columns, 1)
		}
	}
	return narrow(product, b.DType(), rows, columns)
}

// summingType returns the type in which lowerings add up values, as the kernels do.
func summingType(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float16 || dtype == tensor.BFloat16 {
		return tensor.Float32
	}
	return dtype
}

func lowerSparseMatMul(b *ir.Builder, n *row.Node) *ir.Value {
	declineUnlessReal(n)
	shape, indices, dtype := tensor.Shape(n.ConstInts(2)), n.In(0), summingType(n.In(3).DType())
	outerA, outerB := outerAxis(n.Site, "adjoint_a", 0), outerAxis(n.Site, "adjoint_b", 1)
	checkProduct(shape, n.InShape(3), outerA, outerB)
	ensure(n.In(1).Rank() == 1 && indices.Shape().Equal(tensor.Shape{n.InShape(1)[0], 2}),
		"sparse indices of shape %v don't fit values of shape %v", indices.Shape(), n.InShape(1))
	dense := b.MoveAxis(n.In(3), outerB, 1)
	result := tensor.Shape{shape[outerA], dense.Shape()[1]}
	checkResult(dtype.Size(), result...)
	rows := checkRange(b, b.Index(indices, 1, outerA), shape[outerA], "sparse index")
	inner := checkRange(b, b.Index(indices, 1, 1-outerA), shape[1-outerA], "sparse index")
	terms := b.Mul(b.Convert(gatherRows(b, dense, inner), dtype), b.ExpandDims(b.Convert(n.In(1), dtype), 1))
	return b.Convert(b.Scatter(ir.Add, b.Zeros(dtype, result), terms, rows), n.In(3).DType())
}

// gatherRows gathers along the first dimension, which may be empty if a check refuses every index.
func gatherRows(b *ir.Builder, x, indices *ir.Value) *ir.Value {
	if x.Shape()[0] == 0 {
		return b.Zeros(x.DType(), withRows(x.Shape(), indices.Shape()[0]))
	}
	return b.Gather(x, 0, indices)
}

func inferSparseMatMul(n *row.Inference) {
	n.SetShape(0, sizeAt(n.In(2), outerAxis(n.Site, "adjoint_a", 0)), dimOf(n.In(3), outerAxis(n.Site, "adjoint_b", 1)))
}
