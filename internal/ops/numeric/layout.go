package numeric

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func layout() row.Table {
	return row.Table{
		"Transpose":          {Lower: single(transpose), Complex: row.Linear, Infer: inferTranspose},
		"ConjugateTranspose": whenComplex(row.Row{Lower: single(transpose), Infer: inferTranspose}, conjugateTranspose),
		"BroadcastTo":        {Lower: single(broadcastTo), Complex: row.Linear, Infer: inferBroadcastTo},
		"Tile":               {Lower: single(tile), Complex: row.Linear, Infer: inferTile},
		"Reverse":            {Lower: single(reverseV1), Complex: row.Linear, Infer: row.SameShape},
		"ReverseV2":          {Lower: single(reverseV2), Complex: row.Linear, Infer: row.SameShape},
		"ReverseSequence":    {Lower: single(reverseSequence), Complex: row.Linear, Infer: row.SameShape},
		"Roll":               {Lower: single(roll), Complex: row.Linear, Infer: row.SameShape},
	}
}

func permutation(axes []int, rank int) []int {
	require(len(axes) == rank, "the permutation %v does not fit rank %d", axes, rank)
	return distinctAxes(axes, rank)
}

func transpose(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	return x.transpose(permutation(constVector(n, 1), x.Rank())...)
}

func conjugateTranspose(b *ir.Builder, n *row.Node) complexExpr {
	order := permutation(constVector(n, 1), len(n.InShape(0)))
	return complexInput(b, n, 0).conj().each(func(part expr) expr { return part.transpose(order...) })
}

func inferTranspose(n *row.Inference) {
	if order, known := knownValues(n.In(1)); known {
		n.SetShape(0, ir.Pick(dimsOfRank(n.In(0), len(order)), permutation(order, len(order)))...)
	} else {
		inferSameRank(n, 0, 0)
	}
}

func broadcastTo(b *ir.Builder, n *row.Node) expr { return input(b, n, 0).broadcast(constShape(n, 1)) }

func inferBroadcastTo(n *row.Inference) {
	shape, ok := n.In(1).AsShape()
	if !ok {
		return
	}
	x := n.In(0).Shape
	require(len(x) <= len(shape), "cannot broadcast %v to rank %d", x, len(shape))
	tail := shape[len(shape)-len(x):]
	for axis, size := range x {
		if size != 1 {
			tail[axis] = mergeDims(tail[axis], size)
		}
	}
	n.SetShape(0, shape...)
}

func tile(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	multiples := constVectorOf(n, 1, x.Rank())
	requireBetween("a multiple", 0, maxExtent, multiples...)
	return repeatAlongAxes(x, multiples, false)
}

// repeatAlongAxes repeats each dimension as a whole or, with eachElement, element by element.
func repeatAlongAxes(x expr, multiples []int, eachElement bool) expr {
	var split, merged tensor.Shape
	var axes []int
	for axis, size := range x.Shape() {
		switch multiple := multiples[axis]; {
		case multiple == 1:
			axes, split = append(axes, len(split)), append(split, size)
		case eachElement:
			axes, split = append(axes, len(split)), append(split, size, multiple)
		default:
			axes, split = append(axes, len(split)+1), append(split, multiple, size)
		}
		merged = append(merged, size*multiples[axis])
	}
	return x.spread(split, axes...).reshape(merged...)
}

func inferTile(n *row.Inference) {
	multiples, ok := n.In(1).AsShape()
	if !ok {
		inferSameRank(n, 0, 0)
		return
	}
	shape := dimsOfRank(n.In(0), len(multiples))
	for axis, multiple := range multiples {
		shape[axis] = mulDims(shape[axis], multiple)
	}
	n.SetShape(0, shape...)
}

func reverseV1(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	flipped := constVectorOf(n, 1, x.Rank())
	return x.reverse(slices.DeleteFunc(ir.Axes(0, x.Rank()), func(axis int) bool { return flipped[axis] == 0 })...)
}

func reverseV2(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	if x.Rank() == 0 {
		return x
	}
	return x.reverse(distinctAxes(constVector(n, 1), x.Rank())...)
}

func reverseSequence(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	leading := []int{n.Int("batch_dim"), n.Int("seq_dim")}
	requireBetween("an axis", 0, x.last(), leading...)
	order := slices.Concat(distinctAxes(leading, x.Rank()), ir.OtherAxes(x.Rank(), leading))
	x = x.transpose(order...)
	lengths := checkedIndices(b, n, 1, x.dim(1)+1, "sequence length")
	requireShape("the lengths", lengths, x.dim(0))
	length, step := lengths.to(tensor.Int32).expand(1), iota32(b, x.Shape()[:2], 1)
	source := where(step.lt(length), length.sub(1).sub(step), step)
	return x.take(0, iota32(b, x.Shape()[:2], 0), source).transpose(ir.Inverse(order)...)
}

func roll(b *ir.Builder, n *row.Node) expr {
	x, axes := rankedAtLeast(b, n, 0, 1), constVector(n, 2)
	shifts := indexInput(b, n, 1)
	requireShape("the shifts", shifts, n.InShape(2)...)
	for i, axis := range axes {
		axis = row.Axis(axis, x.Rank())
		size := x.dim(axis)
		if size <= 1 {
			continue
		}
		if shift, known := n.KnownAt(1, i); known {
			kept := size - (shift%size+size)%size
			x = concat(axis, x.slice(axis, kept, size-kept), x.slice(axis, 0, kept))
			continue
		}
		shift := shifts.reshape(len(axes)).at(0, i)
		source := count32(b, size).sub(floorMod(shift, shift.with(size)).to(tensor.Int32))
		x = x.take(axis, where(source.lt(0), source.add(size), source))
	}
	return x
}
