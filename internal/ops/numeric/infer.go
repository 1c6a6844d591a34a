package numeric

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// This file holds what the Infer functions share: arithmetic on shapes that are only partly known.

const unknown = tensor.Unknown

func unknownDims(rank int) tensor.Shape { return repeated(unknown, rank) }

// dimsOfRank returns the dimensions of an input that must have a given rank.
func dimsOfRank(f row.Fact, rank int) tensor.Shape {
	if f.UnknownRank {
		return unknownDims(rank)
	}
	require(len(f.Shape) == rank, "an input must have rank %d, but has shape %v", rank, f.Shape)
	return slices.Clone(f.Shape)
}

// knownValues returns the elements of a small integer input, if all of them are known.
func knownValues(f row.Fact) ([]int, bool) {
	if f.Static() && f.Shape.Size() == 0 {
		return nil, true
	}
	if !f.Known.Complete() {
		return nil, false
	}
	return f.Known.Values, true
}

// knownScalar returns the value of an integer input with one element, if it is known.
func knownScalar(f row.Fact) (int, bool) {
	contents, known := knownValues(f)
	if !known || len(contents) != 1 {
		return 0, false
	}
	return contents[0], true
}

// sizeAt reads one element of an input as the size of a dimension.
func sizeAt(f row.Fact, element int) int {
	if size, known := f.Known.At(element); known && size >= 0 {
		return size
	}
	return unknown
}

// shortLength returns the length of a vector that has an element for each dimension of something.
func shortLength(f row.Fact) (int, bool) {
	shape, ok := f.AsShape()
	return len(shape), ok
}

// addDims adds sizes that may be unknown.
func addDims(sizes ...int) int {
	total := 0
	for _, size := range sizes {
		if size < 0 || size > maxExtent {
			return unknown
		}
		total += size
	}
	return total
}

// mulDims multiplies sizes that may be unknown.
func mulDims(sizes ...int) int {
	if slices.Contains(sizes, 0) {
		return 0
	}
	if product := tensor.Shape(sizes).Size(); product <= maxExtent {
		return product
	}
	return unknown
}

// mergeDims combines two descriptions of one dimension.
func mergeDims(first, second int) int {
	require(first == second || first == unknown || second == unknown, "sizes %d and %d must be equal", first, second)
	return max(first, second)
}

// mergeSpecs combines two descriptions of one shape.
func mergeSpecs(first, second tensor.Spec) tensor.Spec {
	if first.UnknownRank {
		first.Shape, first.UnknownRank = second.Shape, second.UnknownRank
		return first
	}
	if second.UnknownRank {
		return first
	}
	fits := slices.EqualFunc(first.Shape, second.Shape, func(a, b int) bool { return a == b || min(a, b) == unknown })
	require(fits, "shapes %v and %v must be equal", first.Shape, second.Shape)
	first.Shape = slices.Clone(first.Shape)
	for axis, size := range second.Shape {
		first.Shape[axis] = max(first.Shape[axis], size)
	}
	return first
}

// refineShape adds what a spec says about its shape to an output.
func refineShape(n *row.Inference, output int, spec tensor.Spec) {
	n.Out(output).Spec = mergeSpecs(n.Out(output).Spec, spec)
}

// inferEqualShapes serves ops whose inputs and first output all have one shape.
func inferEqualShapes(n *row.Inference) {
	for _, fact := range n.Inputs {
		refineShape(n, 0, fact.Spec)
	}
}

// broadcastDims is ir.BroadcastShape for dimensions that may be unknown.
func broadcastDims(first, second tensor.Shape) tensor.Shape {
	if len(first) < len(second) {
		first, second = second, first
	}
	shape := slices.Clone(first)
	tail := shape[len(first)-len(second):]
	for axis, size := range second {
		switch {
		case tail[axis] == 1:
			tail[axis] = size
		case size != 1:
			require(size == tail[axis] || min(size, tail[axis]) == unknown,
				"shapes %v and %v are incompatible", first, second)
			tail[axis] = max(tail[axis], size)
		}
	}
	return shape
}

// inferBroadcast serves ops whose inputs broadcast against each other.
func inferBroadcast(n *row.Inference) {
	var shape tensor.Shape
	for _, fact := range n.Inputs {
		if fact.UnknownRank {
			return
		}
		shape = broadcastDims(shape, fact.Shape)
	}
	n.SetShape(0, shape...)
}

// inferShapeFrom serves ops that take the shape of their first output from the values of an input.
func inferShapeFrom(input int) func(n *row.Inference) {
	return func(n *row.Inference) {
		if shape, ok := n.In(input).AsShape(); ok {
			n.SetShape(0, shape...)
		}
	}
}

// inferLengthFrom serves ops that make a vector as long as a scalar input says.
func inferLengthFrom(input int) func(n *row.Inference) {
	return func(n *row.Inference) { n.SetShape(0, sizeAt(n.In(input), 0)) }
}

// inferSameRank gives an output the rank of an input, and no sizes.
func inferSameRank(n *row.Inference, output, input int) {
	if x := n.In(input); !x.UnknownRank {
		n.SetShape(output, unknownDims(len(x.Shape))...)
	}
}
