package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// This file holds what the Infer functions share. Sizes may be unknown throughout. None of it throws
// on an input of the wrong rank: that is for the kernel to report, if the node ever runs.

const unknown = tensor.Unknown

// dimOf returns a dimension's size if it is known. A negative axis counts from the end.
func dimOf(f row.Fact, axis int) int {
	if f.UnknownRank || axis >= len(f.Shape) || axis < -len(f.Shape) {
		return unknown
	}
	return f.Dim(axis)
}

func rankOf(f row.Fact) int {
	if f.UnknownRank {
		return unknown
	}
	return len(f.Shape)
}

// sizeAt returns an element of an integer input if it is known and not negative.
func sizeAt(f row.Fact, i int) int {
	if size, known := f.Known.At(i); known && size >= 0 {
		return size
	}
	return unknown
}

// firstKnown returns the first of several sizes, which must be equal, that is known.
func firstKnown(sizes ...int) int {
	for _, size := range sizes {
		if size != unknown {
			return size
		}
	}
	return unknown
}

// plus adds to a size.
func plus(size, amount int) int {
	if size == unknown || size+amount < 0 {
		return unknown
	}
	return size + amount
}

func unknownDims(rank int) tensor.Shape { return slices.Repeat(tensor.Shape{unknown}, rank) }

// setSizes says that an output is a vector that holds these sizes.
func setSizes(n *row.Inference, output int, sizes ...int) {
	n.SetShape(output, len(sizes))
	if len(sizes) <= row.MaxPartial {
		n.Out(output).Known = row.PartialOfShape(sizes)
	}
}

// setExtended gives an output the shape of an input, followed by more dimensions.
func setExtended(n *row.Inference, output, input int, more ...int) {
	if in := n.In(input); !in.UnknownRank {
		n.SetShape(output, slices.Concat(in.Shape, more)...)
	}
}

// setRows gives an output the shape of an input, with another first dimension.
func setRows(n *row.Inference, output, input, rows int) {
	if rankOf(n.In(input)) > 0 {
		n.SetShape(output, withRows(n.In(input).Shape, rows)...)
	}
}

// scalarOutputs is the Infer function of an op whose outputs are all scalars.
func scalarOutputs(n *row.Inference) {
	for i := range n.Outputs {
		n.SetShape(i)
	}
}

// allLikeFirstInput is the Infer function of an op whose outputs all have the shape of its first input.
func allLikeFirstInput(n *row.Inference) {
	for i := range n.Outputs {
		n.CopyShape(i, 0)
	}
}

// shapeFromInput returns the Infer function of an op whose first output's shape is the value of an input.
func shapeFromInput(input int) func(*row.Inference) {
	return func(n *row.Inference) {
		if shape, ok := n.In(input).AsShape(); ok {
			n.SetShape(0, shape...)
		}
	}
}

// setSparse describes the indices, values and dense shape of a sparse result of known rank.
func setSparse(n *row.Inference, indices, values, shape, count int, dense ...int) {
	n.SetShape(indices, count, len(dense))
	n.SetShape(values, count)
	setSizes(n, shape, dense...)
}

// setSparseOfUnknownRank is setSparse for when nothing is known of the dense shape.
func setSparseOfUnknownRank(n *row.Inference, indices, values, shape int) {
	n.SetShape(indices, unknown, unknown)
	n.SetShape(values, unknown)
	n.SetShape(shape, unknown)
}
