package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// scanSchedule gives each line along the axis to a thread if lines are short or many, and otherwise to a block.
func (t team) scanSchedule(v *ir.Value) schedule {
	const shortLine = 64
	lines, length := runOf(v.Shape(), ir.OtherAxes(v.Rank(), []int{v.Axis})), v.Shape()[v.Axis]
	indexOf := func(line, step index.Expr) []index.Expr {
		return lines.set(slices.Repeat([]index.Expr{step}, v.Rank()), line)
	}
	isCoalesced := v.Shape()[v.Axis+1:].Size() >= loop.WarpSize
	if length < shortLine || isCoalesced && lines.size() >= length {
		return t.eachItem(lines.size(), func(w *worker, line index.Expr) {
			f := w.newFold()
			running := f.start()
			w.Times(length, func(step index.Expr) {
				f.add(running, w.Value(v.Args[0], indexOf(line, step), 1))
				w.Complete(indexOf(line, step), 1, running)
			})
		})
	}
	emit := func(w *worker, line index.Expr) {
		f := w.newFold()
		carried := f.start()
		w.Times(ir.CeilDiv(length, t.threads), func(round index.Expr) {
			step := round.Times(t.threads).Add(w.thread)
			inside := w.Within(step, length)
			x := w.Guarded(inside, f.identity, func() loop.Reg { return w.Value(v.Args[0], indexOf(line, step), 1) })
			prefix := w.scanBlock(f, x, carried)
			w.When(inside, func() { w.Complete(indexOf(line, step), 1, prefix) })
		})
	}
	return schedule{units: lines.size(), workspace: t.threads / loop.WarpSize * slotBytes(v), emit: emit}
}

// scanBlock returns the fold of a variable and of x in every thread up to this one. It folds every thread's x
// into the variable.
func (w *worker) scanBlock(f fold, x, carried loop.Reg) loop.Reg {
	prefix, total := x, x // within ever larger aligned groups of threads
	for distance := 1; distance < loop.WarpSize; distance *= 2 {
		other := w.Shuffle(total, distance)
		isFirstHalf := loop.Reg(w.Within(w.thread.Div(distance).Mod(2), 1))
		prefix, total = w.Op(loop.Select, isFirstHalf, prefix, f.pair(other, prefix)), f.pair(total, other)
	}
	warp := w.thread.Div(loop.WarpSize)
	w.When(w.Within(w.thread.Mod(loop.WarpSize), 1), func() { w.put(warp, total, 1) })
	w.Barrier()
	before := w.Variable(carried)
	for other := range w.Threads / loop.WarpSize {
		f.add(carried, w.get(index.Const(other), w.Kind(x), 1))
		isEarlier := w.Compare(loop.Less, w.Int(loop.Index, other), w.Builder.Value(warp))
		w.Set(before, w.Op(loop.Select, isEarlier, carried, before))
	}
	w.Barrier()
	return f.pair(before, prefix)
}
