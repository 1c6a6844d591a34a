package element

import (
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// Forward is Compute for elements of the domain that a schedule already got from Value.
func (e *Emitter) Forward(at []index.Expr, lanes int, domain loop.Reg) {
	e.evaluation(lanes).finish(at, value{regs: []loop.Reg{domain}, varies: hasLane(at)})
}
