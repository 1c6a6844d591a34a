package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
)

// ownLayout gives a value memory of its own. Winograd's transforms touch all of a tile's points at once, so
// those are spaced out where they would otherwise compete for a few of the cache's sets.
func (p *functionPlan) ownLayout(v *ir.Value) plan.Layout {
	const line, conflicting = 16, 4 * 16 // elements
	layout := p.newLayout(v)
	axis, isTransformed := p.pointsAxis(v)
	if !isTransformed || layout.Strides[axis]%conflicting != 0 {
		return layout
	}
	stride := layout.Strides[axis] + line
	for ; axis >= 0; axis-- {
		layout.Strides[axis], stride = stride, stride*v.Shape()[axis]
	}
	layout.Buffer.Size = stride * v.DType().Size()
	return layout
}

// pointsAxis returns the axis of the points, if a value comes from or goes to a Winograd transform.
func (p *functionPlan) pointsAxis(v *ir.Value) (axis int, ok bool) {
	const transformedRank = 5
	if v.Rank() != transformedRank {
		return 0, false
	}
	source := v
	if v.Op == ir.Result {
		source = v.Args[0]
	}
	transformsBack := func(user *ir.Value) bool { return user != nil && holds(user, ir.WinogradOut) }
	switch {
	case holds(source, ir.Dot) && slices.ContainsFunc(p.users[v.ID], transformsBack):
		return 0, true
	case holds(source, ir.WinogradIn):
		return 3, true
	}
	return 0, false
}

// holds reports whether a kernel has an op in one of its stages.
func holds(kernel *ir.Value, op ir.Op) bool {
	if kernel.Op != ir.Fusion && kernel.Op != ir.Parallel {
		return kernel.Op == op
	}
	return slices.ContainsFunc(kernel.Bodies[0].Values, func(v *ir.Value) bool { return holds(v, op) })
}
