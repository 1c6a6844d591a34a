package numeric

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func joins() row.Table {
	return row.Table{
		"Concat":         concatenation(true),
		"ConcatV2":       concatenation(false),
		"ParallelConcat": {Lower: single(parallelConcat), Complex: row.Linear},
		"Pack":           {Lower: single(pack), Complex: row.Linear, Infer: inferPack},
		"Unpack":         {Lower: unpack, Complex: row.Linear, Infer: inferUnpack},
		"Split":          {Lower: split, Complex: row.Linear, Infer: inferSplit},
		"SplitV":         {Lower: splitV, Complex: row.Linear, Infer: inferSplitV},
	}
}

// concatenation defines a join whose axis is its first or its last input.
func concatenation(axisFirst bool) row.Row {
	positions := func(inputs int) (axis, low, high int) {
		require(inputs >= 2, "it needs an axis and something to join")
		if axisFirst {
			return 0, 1, inputs
		}
		return inputs - 1, 0, inputs - 1
	}
	lower := func(b *ir.Builder, n *row.Node) *ir.Value {
		axis, low, high := positions(len(n.Inputs))
		return b.Concat(row.Axis(n.ConstInt(axis), n.In(low).Rank()), n.Ins(low, high)...)
	}
	infer := func(n *row.Inference) {
		axis, low, high := positions(len(n.Inputs))
		inferConcat(n, n.In(axis), n.Inputs[low:high])
	}
	return row.Row{Lower: row.Single(lower), Complex: row.Linear, Infer: infer}
}

func inferConcat(n *row.Inference, axisFact row.Fact, parts []row.Fact) {
	withRank := slices.IndexFunc(parts, func(part row.Fact) bool { return !part.UnknownRank })
	if withRank < 0 {
		return
	}
	rank := len(parts[withRank].Shape)
	n.SetShape(0, unknownDims(rank)...)
	axis, known := knownScalar(axisFact)
	if !known {
		return
	}
	axis, total := row.Axis(axis, rank), 0
	for _, part := range parts {
		dims := dimsOfRank(part, rank)
		total = addDims(total, dims[axis])
		refineShape(n, 0, tensor.Spec{Shape: ir.WithDim(dims, axis, unknown)})
	}
	n.SetShape(0, ir.WithDim(n.Out(0).Shape, axis, total)...)
}

func parallelConcat(b *ir.Builder, n *row.Node) expr {
	return expr{b, b.Concat(0, n.Ins(0, len(n.Inputs))...)}
}

func pack(b *ir.Builder, n *row.Node) expr {
	return expr{b, b.Stack(row.Axis(n.Int("axis"), n.In(0).Rank()+1), n.Ins(0, len(n.Inputs))...)}
}

func inferPack(n *row.Inference) {
	inferEqualShapes(n)
	if element := n.Out(0); !element.UnknownRank {
		axis := row.Axis(n.Int("axis"), len(element.Shape)+1)
		n.SetShape(0, slices.Insert(slices.Clone(element.Shape), axis, len(n.Inputs))...)
	}
}

func unpack(b *ir.Builder, n *row.Node) []*ir.Value {
	x := input(b, n, 0)
	axis := row.Axis(n.Int("axis"), x.Rank())
	require(x.dim(axis) == n.Int("num"), "cannot unpack %d values along axis %d of %v", n.Int("num"), axis, x.Shape())
	requireOutputs(n.Site, x.dim(axis))
	outputs := make([]*ir.Value, x.dim(axis))
	for i := range outputs {
		outputs[i] = x.at(axis, i).Value
	}
	return outputs
}

func inferUnpack(n *row.Inference) {
	if x := n.In(0); !x.UnknownRank {
		kept := ir.OtherAxes(len(x.Shape), []int{row.Axis(n.Int("axis"), len(x.Shape))})
		for i := range n.Outputs {
			n.SetShape(i, ir.Pick(x.Shape, kept)...)
		}
	}
}

func evenSizes(site row.Site, total int) []int {
	count := site.Int("num_split")
	requireOutputs(site, count)
	if total == unknown {
		return unknownDims(count)
	}
	require(count > 0 && total%count == 0, "cannot split a dimension of %d into %d equal parts", total, count)
	return repeated(total/count, count)
}

func cut(x expr, axis int, sizes []int) []*ir.Value {
	parts, start := make([]*ir.Value, len(sizes)), 0
	for i, size := range sizes {
		parts[i] = x.slice(axis, start, size).Value
		start += size
	}
	return parts
}

func split(b *ir.Builder, n *row.Node) []*ir.Value {
	x := input(b, n, 1)
	axis := row.Axis(n.ConstInt(0), x.Rank())
	return cut(x, axis, evenSizes(n.Site, x.dim(axis)))
}

func splitV(b *ir.Builder, n *row.Node) []*ir.Value {
	x := input(b, n, 0)
	axis, sizes := row.Axis(n.ConstInt(2), x.Rank()), constVectorOf(n, 1, len(n.OutputTypes))
	filled := fillRemainder(sizes, x.dim(axis))
	require(addDims(filled...) == x.dim(axis), "the sizes %v do not add up to %d", sizes, x.dim(axis))
	return cut(x, axis, filled)
}

// fillRemainder replaces the one size of -1, if there is one, by what the others leave of a total.
func fillRemainder(sizes []int, total int) []int {
	free := slices.Index(sizes, unknown)
	if free < 0 || total == unknown {
		return sizes
	}
	if others := addDims(ir.WithDim(sizes, free, 0)...); others != unknown && others <= total {
		return ir.WithDim(sizes, free, total-others)
	}
	return sizes
}

// inferParts gives each output the shape of x, with its own size along an axis.
func inferParts(n *row.Inference, x, axisFact row.Fact, sizes func(total int) []int) {
	if x.UnknownRank {
		return
	}
	axis, known := knownScalar(axisFact)
	if !known {
		for i := range n.Outputs {
			n.SetShape(i, unknownDims(len(x.Shape))...)
		}
		return
	}
	axis = row.Axis(axis, len(x.Shape))
	for i, size := range sizes(x.Shape[axis]) {
		n.SetShape(i, ir.WithDim(x.Shape, axis, size)...)
	}
}

func inferSplit(n *row.Inference) {
	inferParts(n, n.In(1), n.In(0), func(total int) []int { return evenSizes(n.Site, total) })
}

func inferSplitV(n *row.Inference) {
	inferParts(n, n.In(0), n.In(2), func(total int) []int {
		sizes := make([]int, len(n.Outputs))
		for i := range sizes {
			sizes[i] = sizeAt(n.In(1), i)
		}
		return fillRemainder(sizes, total)
	})
}
