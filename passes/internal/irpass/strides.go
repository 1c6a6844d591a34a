package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// viewStrides returns the strides at which a chain of views finds its elements in the dense value under
// it. It returns nil if finding them takes division.
func viewStrides(v *ir.Value) []int {
	if v.Op.Kind() != ir.View {
		return tensors.Strides(v.Shape())
	}
	x := v.Args[0]
	inner := viewStrides(x)
	if inner == nil {
		return nil
	}
	strides := make([]int, v.Rank())
	switch v.Op {
	case ir.Broadcast:
		for _, axis := range wideAxes(x.Shape()) {
			strides[v.Dims[axis]] = inner[axis]
		}
	case ir.Transpose:
		return ir.Pick(inner, v.Dims)
	case ir.Slice:
		for axis, step := range v.Step {
			strides[axis] = inner[axis] * step
		}
	case ir.DynamicSlice:
		return inner
	default:
		for _, group := range axisGroups(x.Shape(), v.Shape()) {
			for i, axis := range group.from[1:] {
				if inner[group.from[i]] != inner[axis]*x.Shape()[axis] {
					return nil
				}
			}
			stride := inner[group.from[len(group.from)-1]]
			for _, axis := range slices.Backward(group.to) {
				strides[axis], stride = stride, stride*v.Shape()[axis]
			}
		}
	}
	return strides
}

// hasContiguousRows reports whether vectors can be read along the last dimension of a chain of views.
func hasContiguousRows(v *ir.Value) bool {
	strides, last := viewStrides(v), v.Rank()-1
	return strides != nil && (last < 0 || v.Shape()[last] == 1 || strides[last] == 1)
}

// hasDensePanels reports whether each panel of a product's right side is one run of memory, in order.
func hasDensePanels(product *ir.Value) bool {
	packed := product.Args[1]
	first := packed.Rank() - 2 // of a panel's own axes
	if product.Op == ir.Conv {
		first = 2
	}
	strides := viewStrides(packed)
	wide := slices.DeleteFunc(wideAxes(packed.Shape()), func(axis int) bool { return axis < first })
	return strides != nil && slices.Equal(ir.Pick(strides, wide), ir.Pick(tensors.Strides(packed.Shape()), wide))
}
