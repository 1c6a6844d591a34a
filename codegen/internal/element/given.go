package element

import (
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// Forward is Compute for elements of the domain that a schedule already got from Value.
func (e *Emitter) Forward(at []index.Expr, lanes int, domain loop.Reg) {
	e.evaluation(lanes).finish(at, value{regs: []loop.Reg{domain}, varies: hasLane(at)})
}

// Following returns one element of a value that follows elementwise from the domain, given the domain's.
func (e *Emitter) Following(v *ir.Value, at []index.Expr, domain loop.Reg) loop.Reg {
	ev := e.evaluation(1)
	ev.known = map[string]value{keyOf(e.Domain, at): uniform(domain)}
	return ev.value(v, at).regs[0]
}

// StoreResult stores elements of the fusion's result that a schedule computed by itself.
func (e *Emitter) StoreResult(at []index.Expr, lanes int, result loop.Reg) {
	e.evaluation(lanes).store(e.Arith(e.Body.Results[0]), at, value{regs: []loop.Reg{result}, varies: hasLane(at)})
}
