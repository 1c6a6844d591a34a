package plan

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// Unit is one function on its way to one target.
type Unit struct {
	Func    *ir.Func
	Machine *machine.Model
	// StrictMath forbids rewrites that can move a NaN or an infinity, or change the sign of a zero.
	StrictMath bool
	Precision  ir.Precision
	Features   []machine.Feature

	// Prepare computes Func's weights from the model's. It is set by the pass hoist-weights.
	Prepare *ir.Func
	// Plan is set by the pass plan-buffers.
	Plan *Plan
}

// Has reports whether the user asked for a feature.
func (u *Unit) Has(feature machine.Feature) bool { return slices.Contains(u.Features, feature) }

// Verify checks the unit's functions.
func (u *Unit) Verify() error {
	if u.Prepare != nil {
		if err := ir.Verify(u.Prepare); err != nil {
			return err
		}
	}
	return ir.Verify(u.Func)
}

// Dump prints the unit.
func (u *Unit) Dump() string {
	text := u.Func.String()
	if u.Prepare != nil {
		text += "\n" + u.Prepare.String()
	}
	if u.Plan != nil {
		text += "\n" + u.Plan.String()
	}
	return text
}
