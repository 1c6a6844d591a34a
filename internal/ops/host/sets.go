package host

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// These ops read the last dimension of a sparse tensor as a set or a sequence.
func setOps() row.Table {
	return row.Table{
		"DenseToDenseSetOperation":   setOperationRow(1, 1),
		"DenseToSparseSetOperation":  setOperationRow(1, 3),
		"SparseToSparseSetOperation": setOperationRow(3, 3),
		"SetSize":                    {Host: row.Simple(setSize), Why: whySparse, Infer: inferSetSize},
		"EditDistance":               {Host: row.Simple(editDistance), Why: whySparse, Infer: inferEditDistance},
	}
}

// setsIn reads a dense tensor from one input, or a sparse one from three.
func setsIn(c *row.Call, first, inputs int) *sparseTensor {
	var s *sparseTensor
	if inputs == 1 {
		dense := c.In(first)
		s = &sparseTensor{count: dense.Shape().Size(), values: flatten(dense), shape: dense.Shape()}
		s.indices = allocate[int64](s.count, s.rank())[:0]
		for index := range tensors.Indices(s.shape) {
			for _, i := range index {
				s.indices = append(s.indices, int64(i))
			}
		}
	} else {
		s = sparseIn(c, first, first+1, first+2)
		s.checkBounds()
		if c.Bool("validate_indices") {
			s.checkOrder()
		}
	}
	ensure(s.rank() >= 2, "sets must have at least rank 2, but have shape %v", s.shape)
	return s
}

// valueOrder returns a comparison of the integers or strings at two positions of t.
func valueOrder(t *tensor.Tensor) func(i, j int) int {
	if t.DType() == tensor.String {
		values := tensors.Data[string](t)
		return func(i, j int) int { return cmp.Compare(values[i], values[j]) }
	}
	values := tensors.Int64s(t)
	return func(i, j int) int { return cmp.Compare(values[i], values[j]) }
}

// The operands that hold a member, as bits.
const (
	inFirst = 1 << iota
	inSecond
)

// selectMembers returns, as ordered sets, the members for which keep holds.
func selectMembers(first, second *sparseTensor, keep func(holders int) bool) *sparseTensor {
	last := first.rank() - 1
	all := &sparseTensor{
		count: first.count + second.count, indices: slices.Concat(first.indices, second.indices),
		values: concatRows(first.values, second.values), shape: slices.Clone(first.shape),
	}
	byValue := valueOrder(all.values)
	compare := func(i, j int) int {
		return cmp.Or(slices.Compare(all.index(i)[:last], all.index(j)[:last]), byValue(i, j))
	}
	order := ascending(all.count)
	slices.SortFunc(order, compare)
	var kept []int
	for start, end := 0, 0; start < len(order); start = end {
		holders := 0
		for ; end < len(order) && compare(order[start], order[end]) == 0; end++ {
			if order[end] < first.count {
				holders |= inFirst
			} else {
				holders |= inSecond
			}
		}
		if keep(holders) {
			kept = append(kept, order[start])
		}
	}
	result := all.take(kept)
	result.shape[last] = 0
	splits := result.groups(last)
	for g := range len(splits) - 1 {
		for i := splits[g]; i < splits[g+1]; i++ {
			result.index(i)[last] = int64(i - splits[g])
		}
		result.shape[last] = max(result.shape[last], splits[g+1]-splits[g])
	}
	return result
}

var setOperations = map[string]func(holders int) bool{
	"a-b":          func(holders int) bool { return holders == inFirst },
	"b-a":          func(holders int) bool { return holders == inSecond },
	"intersection": func(holders int) bool { return holders == inFirst|inSecond },
	"union":        func(int) bool { return true },
}

// setOperationRow takes the number of inputs that each operand has.
func setOperationRow(firstInputs, secondInputs int) row.Row {
	run := func(c *row.Call) []row.Value {
		a, b := setsIn(c, 0, firstInputs), setsIn(c, firstInputs, secondInputs)
		ensure(a.shape[:a.rank()-1].Equal(b.shape[:b.rank()-1]), "sets of shapes %v and %v don't pair up", a.shape, b.shape)
		keep := setOperations[c.Str("set_operation")]
		ensure(keep != nil, "set_operation %q is not a-b, b-a, intersection or union", c.Str("set_operation"))
		return selectMembers(a, b, keep).outputs()
	}
	infer := func(n *row.Inference) {
		dense := slices.Clone(n.In(0).Shape)
		if firstInputs > 1 {
			_, dense = sparseFacts(n, 0, 1, 2)
		}
		if len(dense) > 0 {
			dense[len(dense)-1] = unknown
		}
		setSparseOutputs(n, unknown, dense)
	}
	return row.Row{Host: row.Simple(run), Why: whyDataShape, Infer: infer}
}

func setSize(c *row.Call) []row.Value {
	s := setsIn(c, 0, 3)
	shape := s.shape[:s.rank()-1]
	sizes, distinct := allocate[int32](shape...), selectMembers(s, s.take(nil), setOperations["union"])
	for _, position := range distinct.positions(append(tensors.Strides(shape), 0)) {
		sizes[position]++
	}
	return []row.Value{tensor.Of(sizes, shape...)}
}

func inferSetSize(n *row.Inference) {
	if _, dense := sparseFacts(n, 0, 1, 2); len(dense) > 0 {
		n.SetShape(0, dense[:len(dense)-1]...)
	}
}

func editDistance(c *row.Call) []row.Value {
	hypothesis, truth, normalize := sparseIn(c, 0, 1, 2), sparseIn(c, 3, 4, 5), c.Bool("normalize")
	if hypothesis.rank() != truth.rank() || truth.rank() < 2 {
		diag.Throwf("shapes %v and %v must have one rank, of at least 2", hypothesis.shape, truth.shape)
	}
	shape := make(tensor.Shape, truth.rank()-1)
	for axis := range shape {
		shape[axis] = max(hypothesis.shape[axis], truth.shape[axis])
	}
	ids, _ := identify(concatRows(hypothesis.values, truth.values))
	sequences := allocate[[2][]int](shape...)
	for side, s := range []*sparseTensor{hypothesis, truth} {
		s.shape = append(slices.Clone(shape), math.MaxInt) // TensorFlow ignores the position in a sequence
		for i, position := range s.positions(append(tensors.Strides(shape), 0)) {
			sequences[position][side] = append(sequences[position][side], ids[side*hypothesis.count+i])
		}
	}
	distances := make([]float32, len(sequences))
	for i, pair := range sequences {
		if distances[i] = float32(levenshtein(c, pair[0], pair[1])); normalize && distances[i] > 0 {
			distances[i] /= float32(len(pair[1]))
		}
	}
	return []row.Value{tensor.Of(distances, shape...)}
}

func levenshtein(c *row.Call, a, b []int) int {
	costs := ascending(len(b) + 1)
	for i, x := range a {
		checkCanceled(c)
		diagonal := i
		costs[0] = i + 1
		for j, y := range b {
			if x != y {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}

func inferEditDistance(n *row.Inference) {
	_, dense := sparseFacts(n, 0, 1, 2)
	if len(dense) == 0 {
		return
	}
	for axis, size := range dense {
		if other := sizeAt(n.In(5), axis); min(size, other) == unknown {
			dense[axis] = unknown
		} else {
			dense[axis] = max(size, other)
		}
	}
	n.SetShape(0, dense[:len(dense)-1]...)
}
