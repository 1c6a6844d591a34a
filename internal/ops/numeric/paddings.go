package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func paddings() row.Table {
	return row.Table{
		"Pad":       {Lower: single(pad), Complex: row.Linear, Infer: inferPad},
		"PadV2":     {Lower: single(pad), Complex: row.Linear, Infer: inferPad},
		"MirrorPad": {Lower: single(lowerMirrorPad), Complex: row.Linear, Infer: inferPad},
	}
}

// constPaddings reads a matrix with a row of two amounts for each of some dimensions.
func constPaddings(n *row.Node, i, rank int) (low, high []int) {
	require(n.InShape(i).Equal([]int{rank, 2}), "input %d must have shape [%d,2], but has %v", i, rank, n.InShape(i))
	amounts := n.ConstInts(i)
	requireBetween("a padding", 0, maxExtent, amounts...)
	for axis := range rank {
		low, high = append(low, amounts[2*axis]), append(high, amounts[2*axis+1])
	}
	return low, high
}

func pad(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	low, high := constPaddings(n, 1, x.Rank())
	filler := x.zero()
	if len(n.Inputs) > 2 {
		filler = scalar(b, n, 2)
	}
	return x.with(b.Pad(x.Value, filler.Value, low, high))
}

func lowerMirrorPad(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	low, high := constPaddings(n, 1, x.Rank())
	return mirrorPad(n.Site, x, low, high)
}

// mirrorSkip returns how many elements at an edge are not mirrored.
func mirrorSkip(site row.Site) int {
	if oneOf(site, "mode", "REFLECT", "SYMMETRIC") == "REFLECT" {
		return 1
	}
	return 0
}

func mirrorPad(site row.Site, x expr, low, high []int) expr {
	skip := mirrorSkip(site)
	for axis, size := range x.Shape() {
		if low[axis] == 0 && high[axis] == 0 {
			continue
		}
		requireBetween("a mirrored padding", 0, size-skip, low[axis], high[axis])
		before := x.slice(axis, skip, low[axis]).reverse(axis)
		after := x.slice(axis, size-skip-high[axis], high[axis]).reverse(axis)
		x = concat(axis, before, x, after)
	}
	return x
}

func inferPad(n *row.Inference) {
	x, amounts := n.In(0), n.In(1)
	if x.UnknownRank {
		return
	}
	shape := unknownDims(len(x.Shape))
	for axis, size := range x.Shape {
		shape[axis] = addDims(size, sizeAt(amounts, 2*axis), sizeAt(amounts, 2*axis+1))
	}
	n.SetShape(0, shape...)
}
