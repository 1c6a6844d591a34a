package gpu

import (
	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// eachItem returns a schedule that gives each of some independent items to a thread of its own.
func (t team) eachItem(items int, emit func(w *worker, item index.Expr)) schedule {
	return schedule{units: ir.CeilDiv(items, t.threads), emit: func(w *worker, unit index.Expr) {
		w.IfWithin(unit.Times(t.threads).Add(w.thread), 0, items, func(item index.Expr) { emit(w, item) })
	}}
}

// vectorAt returns the positions of the elements of a numbered vector.
func vectorAt(number index.Expr, lanes int) index.Expr {
	return number.Times(lanes).Add(index.Lanes(lanes))
}

// clamped returns a position, or the last one below count if it lies beyond.
func (w *worker) clamped(position index.Expr, count int) index.Expr {
	return w.Min(position, index.Const(count-1))
}

// workspace returns a place in the schedule's own shared memory.
func (w *worker) workspace(elem loop.Elem, at index.Expr) loop.Place {
	return loop.Place{Base: w.Input(loop.Scratch), Elem: elem, At: at.Plus(w.workspaceStart / elem.Size())}
}

// slotElem returns how a register of any kind is kept in the workspace.
func slotElem(kind loop.Kind) loop.Elem {
	if kind.IsVector() {
		return loop.Bits32
	}
	return loop.Bits64
}

func slotBytes(v *ir.Value) int { return slotElem(element.KindOf(v.DType())).Size() }

// put leaves a register in the workspace for other threads.
func (w *worker) put(slot index.Expr, x loop.Reg, lanes int) {
	if w.Kind(x) == loop.Mask {
		x = w.Op(loop.Select, x, w.Int(loop.I32, 1), w.Int(loop.I32, 0))
	}
	w.Store(w.workspace(slotElem(w.Kind(x)), slot), x, lanes)
}

// get undoes put.
func (w *worker) get(slot index.Expr, kind loop.Kind, lanes int) loop.Reg {
	if kind == loop.Mask {
		return w.Compare(loop.Less, w.Int(loop.I32, 0), w.get(slot, loop.I32, lanes))
	}
	return w.Load(kind, w.workspace(slotElem(kind), slot), lanes)
}

// fold is the running value of a Reduce, Scan or Pool, or the sum of a product.
type fold struct {
	element.Arith
	combine  ir.Op
	identity loop.Reg
}

func (w *worker) newFold() fold {
	v, combine := w.Domain, w.Domain.Combine
	if v.Op == ir.Dot || v.Op == ir.Conv {
		combine = ir.Add
	}
	return fold{w.Arith(v), combine, w.Arith(v).Constant(ir.Identity(combine, v.DType()))}
}

func (f fold) start() loop.Reg { return f.Variable(f.identity) }

func (f fold) pair(x, y loop.Reg) loop.Reg { return f.Apply(f.combine, x, y) }

func (f fold) add(running, x loop.Reg) { f.Set(running, f.pair(running, x)) }

func (f fold) addProduct(sum, x, y loop.Reg) {
	if f.Kind(sum).IsFloat() {
		f.Set(sum, f.Op(loop.MulAdd, x, y, sum))
	} else {
		f.add(sum, f.Op(loop.Mul, x, y))
	}
}

// all folds some registers as a tree.
func (f fold) all(count int, value func(i int) loop.Reg) loop.Reg {
	if count == 1 {
		return value(0)
	}
	return f.pair(f.all(count/2, value), f.all(count-count/2, func(i int) loop.Reg { return value(count/2 + i) }))
}
