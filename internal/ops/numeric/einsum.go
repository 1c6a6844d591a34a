package numeric

import (
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// label names a dimension in an equation: a letter, or a negative number for one that an ellipsis
// stands for, counted from its end.
type label = int

// equation is an Einsum's equation with its ellipses spelled out.
type equation struct {
	inputs [][]label
	output []label
	sizes  map[label]int
}

func parseEquation(text string, shapes []tensor.Shape) equation {
	left, right, ok := strings.Cut(strings.ReplaceAll(text, " ", ""), "->")
	terms := strings.Split(left, ",")
	require(ok && len(terms) == len(shapes) && len(shapes) <= 2, "equation %q does not fit %d inputs", text, len(shapes))
	e, widest := equation{sizes: map[label]int{}}, 0
	for i, term := range terms {
		unnamed := max(0, len(shapes[i])-len(strings.Replace(term, "...", "", 1)))
		labels := parseLabels(term, unnamed)
		require(len(labels) == len(shapes[i]), "the term %q does not fit shape %v", term, shapes[i])
		e.inputs, widest = append(e.inputs, labels), max(widest, unnamed)
		for axis, name := range labels {
			e.noteSize(name, shapes[i][axis])
		}
	}
	require(widest == 0 || strings.Contains(right, "..."), "the result of %q lacks an ellipsis", text)
	e.output = parseLabels(right, widest)
	for _, name := range e.output {
		_, known := e.sizes[name]
		require(known, "the result of %q has a label that no input has", text)
	}
	return e
}

func parseLabels(term string, unnamed int) []label {
	require(len(term) <= 2*limits.Rank, "the term %.20q... is too long", term)
	before, after, hasEllipsis := strings.Cut(term, "...")
	require(!strings.Contains(before+after, "."), "the term %q has a stray dot", term)
	letters := func(text string) (labels []label) {
		for _, letter := range []byte(text) {
			labels = append(labels, label(letter))
		}
		return labels
	}
	if !hasEllipsis {
		unnamed = 0
	}
	return slices.Concat(letters(before), ir.Axes(-unnamed, 0), letters(after))
}

// noteSize records the size of a dimension. Only those under an ellipsis broadcast.
func (e *equation) noteSize(name label, size int) {
	switch earlier, seen := e.sizes[name]; {
	case !seen:
		e.sizes[name] = size
	case name < 0:
		e.sizes[name] = broadcastDims([]int{earlier}, []int{size})[0]
	default:
		e.sizes[name] = mergeDims(earlier, size)
	}
}

func (e *equation) shape(labels []label) tensor.Shape {
	shape := make(tensor.Shape, len(labels))
	for i, name := range labels {
		shape[i] = e.sizes[name]
	}
	return shape
}

func inferEinsum(n *row.Inference) {
	var shapes []tensor.Shape
	for _, fact := range n.Inputs {
		if fact.UnknownRank {
			return
		}
		shapes = append(shapes, fact.Shape)
	}
	e := parseEquation(n.Str("equation"), shapes)
	n.SetShape(0, e.shape(e.output)...)
}

func lowerEinsum(b *ir.Builder, n *row.Node) expr {
	var operands []expr
	var fixed []bool
	for i, given := range n.Inputs {
		operands, fixed = append(operands, input(b, n, i).widen()), append(fixed, given.Demand != nil)
	}
	return einsumOfFixed(n.Str("equation"), operands, fixed).to(n.In(0).DType())
}

func complexEinsum(b *ir.Builder, n *row.Node) complexExpr {
	text, z := n.Str("equation"), complexInput(b, n, 0)
	require(len(n.Inputs) <= 2, "equation %q does not fit %d inputs", text, len(n.Inputs))
	if len(n.Inputs) == 1 {
		return z.each(func(part expr) expr { return einsum(text, part) })
	}
	return z.bilinear(complexInput(b, n, 1), func(x, y expr) expr { return einsum(text, x, y) })
}

// term is a tensor with a label for each dimension.
type term struct {
	expr
	labels []label
}

func einsum(text string, operands ...expr) expr {
	return einsumOfFixed(text, operands, make([]bool, len(operands)))
}

// einsumOfFixed is also told which operands are weights or constants, which cost nothing to rearrange.
func einsumOfFixed(text string, operands []expr, fixed []bool) expr {
	shapes := make([]tensor.Shape, len(operands))
	for i, x := range operands {
		shapes[i] = x.Shape()
	}
	e := parseEquation(text, shapes)
	terms := make([]term, len(operands))
	for i, x := range operands {
		terms[i] = term{x, e.inputs[i]}.withoutBroadcasts(e.sizes).diagonals()
	}
	if len(terms) == 1 {
		return e.finish(terms[0].keeping(e.output))
	}
	left := terms[0].keeping(slices.Concat(e.output, terms[1].labels))
	right := terms[1].keeping(slices.Concat(e.output, terms[0].labels))
	plan := e.planProduct(left, right)
	if swapped := e.planProduct(right, left); swapped.cost(e, fixed[1], fixed[0]) < plan.cost(e, fixed[0], fixed[1]) {
		plan = swapped
	}
	return e.finish(plan.multiply(e))
}

// finish orders the dimensions. A label that the result repeats puts the values on a diagonal.
func (e *equation) finish(t term) expr {
	distinct := distinctLabels(e.output)
	result := t.arranged(distinct)
	if len(distinct) == len(e.output) {
		return result
	}
	shape := e.shape(e.output)
	result = result.spread(shape, positionsOf(distinct, e.output)...)
	for axis, name := range e.output {
		if first := slices.Index(e.output, name); first != axis {
			result = where(iota32(t.b, shape, first).eq(iota32(t.b, shape, axis)), result, 0)
		}
	}
	return result
}

func distinctLabels(labels []label) (distinct []label) {
	for _, name := range labels {
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

func positionsOf(labels, among []label) []int {
	positions := make([]int, len(labels))
	for i, name := range labels {
		positions[i] = slices.Index(among, name)
	}
	return positions
}

// shared returns the labels that others has too, and apart returns the rest.
func shared(labels, others []label) []label {
	return slices.DeleteFunc(slices.Clone(labels), func(name label) bool { return !slices.Contains(others, name) })
}

func apart(labels, others []label) []label {
	return slices.DeleteFunc(slices.Clone(labels), func(name label) bool { return slices.Contains(others, name) })
}

func (t term) arranged(order []label) expr { return t.transpose(positionsOf(order, t.labels)...) }

// withoutBroadcasts drops the dimensions of size 1 that the other operand has in full.
func (t term) withoutBroadcasts(sizes map[label]int) term {
	kept := slices.DeleteFunc(ir.Axes(0, t.Rank()), func(axis int) bool { return t.dim(axis) != sizes[t.labels[axis]] })
	return term{t.reshape(ir.Pick(t.Shape(), kept)...), ir.Pick(t.labels, kept)}
}

// diagonals leaves one dimension for each label that the term repeats.
func (t term) diagonals() term {
	distinct := distinctLabels(t.labels)
	if len(distinct) == len(t.labels) {
		return t
	}
	shape := ir.Pick(t.Shape(), positionsOf(distinct, t.labels))
	var position []expr
	for _, axis := range positionsOf(t.labels, distinct) {
		position = append(position, iota32(t.b, shape, axis))
	}
	return term{t.take(0, position...), distinct}
}

// keeping sums over the labels that are not needed.
func (t term) keeping(needed []label) term {
	return term{t.reduce(ir.Add, positionsOf(apart(t.labels, needed), t.labels)...), shared(t.labels, needed)}
}

// productPlan sorts the labels of two terms into the roles that a Dot has for them.
type productPlan struct {
	left, right                 term
	batch, rows, inner, columns []label
}

func (e *equation) planProduct(left, right term) productPlan {
	common := shared(left.labels, right.labels)
	return productPlan{
		left: left, right: right,
		batch: shared(common, e.output), rows: apart(left.labels, common),
		inner: apart(common, e.output), columns: shared(distinctLabels(e.output), apart(right.labels, common)),
	}
}

// cost counts the elements that a plan transposes at run time.
func (p productPlan) cost(e equation, leftFixed, rightFixed bool) int {
	cost := 0
	// Only a weight on the right is packed at compile time.
	if leftFixed && !rightFixed {
		cost += limits.TensorBytes
	}
	if !slices.Equal(p.left.labels, slices.Concat(p.batch, p.rows, p.inner)) {
		cost += p.left.Size()
	}
	if !slices.Equal(p.right.labels, slices.Concat(p.batch, p.inner, p.columns)) && !rightFixed {
		cost += p.right.Size()
	}
	if !slices.Equal(e.output, slices.Concat(p.batch, p.rows, p.columns)) {
		cost += min(e.shape(e.output).Size(), limits.TensorBytes)
	}
	return cost
}

func (p productPlan) multiply(e equation) term {
	labels := slices.Concat(p.batch, p.rows, p.columns)
	shape := e.shape(labels)
	if len(p.inner) == 0 {
		spread := func(t term) expr {
			own := shared(labels, t.labels)
			return t.arranged(own).spread(shape, positionsOf(own, labels)...)
		}
		return term{spread(p.left).mul(spread(p.right)), labels}
	}
	batch, depth := e.shape(p.batch), []int{e.shape(p.inner).Size()}
	left := p.left.arranged(slices.Concat(p.batch, p.rows, p.inner)).reshape(shapeOf(batch, e.shape(p.rows), depth)...)
	right := p.right.arranged(slices.Concat(p.batch, p.inner, p.columns))
	right = right.reshape(shapeOf(batch, depth, []int{e.shape(p.columns).Size()})...)
	return term{left.dot(right).reshape(shape...), labels}
}
