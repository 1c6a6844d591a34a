package interp

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func dynamicUpdate(x, update *view, starts []*view) *tensor.Tensor {
	result := x.clone()
	copyView(viewOf(result).block(blockStarts(x.shape, update.shape, starts), update.shape), update)
	return result
}

func pad(v *ir.Value, x, scalar *view) *tensor.Tensor {
	result := scalar.broadcast(v.Shape(), nil).clone()
	copyView(viewOf(result).block(v.Low, x.shape), x)
	return result
}

func concat(v *ir.Value, parts []*view) *tensor.Tensor {
	result := tensors.Zeros(v.DType(), v.Shape())
	starts := make([]int, v.Rank())
	for _, part := range parts {
		copyView(viewOf(result).block(starts, part.shape), part)
		starts[v.Axis] += part.shape[v.Axis]
	}
	return result
}

const outOfRange = -1

// flatPositions turns one index tensor per dimension into row-major positions in those dimensions.
// An index out of range is clamped, or else gives the position outOfRange.
func flatPositions(sizes tensor.Shape, indices []*tensor.Tensor, clamp bool) []int {
	positions := make([]int, indices[0].Shape().Size())
	for axis, tensorOfIndices := range indices {
		for i, wide := range tensors.Int64s(tensorOfIndices) {
			index := min(max(int(wide), 0), sizes[axis]-1)
			if !clamp && (int64(index) != wide || index < 0 || positions[i] == outOfRange) {
				positions[i] = outOfRange
			} else {
				positions[i] = positions[i]*sizes[axis] + index
			}
		}
	}
	return positions
}

// rowCopier returns a function that copies row j of from over row i of to, for rows of a given length.
func rowCopier(to, from *tensor.Tensor, length int) func(i, j int) {
	if to.DType() == tensor.String {
		return sliceRowCopier(tensors.Data[string](to), tensors.Data[string](from), length)
	}
	return sliceRowCopier(to.Bytes(), from.Bytes(), length*to.DType().Size())
}

func sliceRowCopier[T any](to, from []T, length int) func(i, j int) {
	return func(i, j int) { copy(to[i*length:(i+1)*length], from[j*length:]) }
}

func gather(v *ir.Value, x *tensor.Tensor, indices []*tensor.Tensor) *tensor.Tensor {
	end := v.Axis + len(indices)
	return Take(x, v.Axis, end, flatPositions(x.Shape()[v.Axis:end], indices, true), v.Shape())
}

// Take gathers at row-major positions, which must be valid, in the dimensions from first up to end.
func Take(x *tensor.Tensor, first, end int, positions []int, resultShape tensor.Shape) *tensor.Tensor {
	result := tensors.Zeros(x.DType(), resultShape)
	if resultShape.Size() == 0 {
		return result
	}
	rows, copyRow := x.Shape()[first:end].Size(), rowCopier(result, x, x.Shape()[end:].Size())
	for outer := range x.Shape()[:first].Size() {
		for i, position := range positions {
			copyRow(outer*len(positions)+i, outer*rows+position)
		}
	}
	return result
}

// Slice returns evenly spaced elements, which must all be in x. The result may share x's memory.
func Slice(x *tensor.Tensor, starts, steps []int, counts tensor.Shape) *tensor.Tensor {
	return viewOf(x).slice(starts, steps, counts).dense()
}

func scatter(v *ir.Value, args []*tensor.Tensor) *tensor.Tensor {
	x, updates, indices := args[0], args[1], args[2:]
	positions := flatPositions(x.Shape()[:len(indices)], indices, false)
	length := x.Shape()[len(indices):].Size()
	if v.Combine != ir.Invalid {
		wide := computeType(v.DType())
		result := tensors.Clone(tensors.Cast(x, wide))
		kernelsFor(wide).scatter(v.Combine, result, tensors.Cast(updates, wide), positions, length)
		return tensors.Cast(result, v.DType())
	}
	result := tensors.Clone(x)
	copyRow := rowCopier(result, updates, length)
	for i, position := range positions {
		if position != outOfRange {
			copyRow(position, i)
		}
	}
	return result
}
