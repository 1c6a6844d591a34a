package numeric

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Feature columns gather and slice small tensors of varying length dozens of times in a call. The lowerings of
// those ops are mostly range checks, which take far longer to interpret than the copying does.

func isIndexTensor(t *tensor.Tensor) bool {
	return t.DType() == tensor.Int32 || t.DType() == tensor.Int64
}

func gatherShortcut(site row.Site, inputs []*tensor.Tensor) *tensor.Tensor {
	if len(inputs) != 3 || !isIndexTensor(inputs[1]) || !isIndexTensor(inputs[2]) || len(inputs[2].Shape()) > 0 {
		return nil
	}
	x, indices := inputs[0], inputs[1]
	shape, axis, batch := gatherShape(site, x.Shape(), indices.Shape(), tensors.Ints(inputs[2])[0])
	positions := tensors.Ints(indices)
	if batch > 0 || slices.ContainsFunc(positions, func(i int) bool { return i < 0 || i >= x.Shape()[axis] }) {
		return nil
	}
	return interp.Take(x, axis, axis+1, positions, shape)
}

func gatherNdShortcut(_ row.Site, inputs []*tensor.Tensor) *tensor.Tensor {
	if len(inputs) != 2 || !isIndexTensor(inputs[1]) || len(inputs[1].Shape()) == 0 {
		return nil
	}
	x, indices := inputs[0], inputs[1]
	shape, depth := indexedShape(x.Shape(), indices.Shape()), indices.Shape()[len(indices.Shape())-1]
	if depth == 0 {
		return nil
	}
	coordinates, sizes := tensors.Int64s(indices), x.Shape()[:depth]
	positions := make([]int, len(coordinates)/depth)
	for i := range positions {
		for axis, size := range sizes {
			index := coordinates[i*depth+axis]
			if index < 0 || index >= int64(size) {
				return nil
			}
			positions[i] = positions[i]*size + int(index)
		}
	}
	return interp.Take(x, 0, depth, positions, shape)
}

func stridedSliceShortcut(site row.Site, inputs []*tensor.Tensor) *tensor.Tensor {
	if len(inputs) != strideInput+1 {
		return nil
	}
	var vectors [strideInput + 1][]int64
	for input := beginInput; input <= strideInput; input++ {
		t := inputs[input]
		if !isIndexTensor(t) || len(t.Shape()) != 1 || !t.Shape().Equal(inputs[beginInput].Shape()) {
			return nil
		}
		vectors[input] = tensors.Int64s(t)
	}
	whole := inputs[0].Shape()
	plan := planSlice(site, len(whole), len(vectors[beginInput]))
	starts, steps, counts := make([]int, len(whole)), make([]int, len(whole)), make(tensor.Shape, len(whole))
	for axis, rule := range plan.rules {
		size := whole[axis]
		read := func(input int) int { return int(vectors[input][rule.element]) }
		if !rule.shrinks {
			starts[axis], steps[axis], counts[axis] = rule.span(size, read)
		} else if index := read(beginInput); read(strideInput) > 0 && -size <= index && index < size {
			starts[axis], steps[axis], counts[axis] = (index+size)%size, 1, 1
		} else {
			return nil
		}
	}
	return tensors.Reshape(interp.Slice(inputs[0], starts, steps, counts), plan.resultShape(counts))
}
