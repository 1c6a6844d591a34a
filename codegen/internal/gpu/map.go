package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// mapSchedule serves a fusion in which each element is computed alone. Neighbouring threads write
// neighbouring vectors.
func (t team) mapSchedule() schedule {
	probe := t.trial()
	shape := probe.Domain.Shape()
	load, store := t.accesses(shape, func(w *worker, at []index.Expr) { w.Compute(at, 1) })
	if s, ok := t.transposeSchedule(probe.Domain, load, store); ok {
		return s
	}
	run := runOf(shape, store.order(shape))
	compute := func(w *worker, position index.Expr, lanes int) {
		w.SharingLoads(func() { w.Compute(run.set(make([]index.Expr, len(shape)), position), lanes) })
	}
	lanes := 1
	// A long computation on few elements ends sooner if each has a thread.
	if isLight(probe.Body) || run.size() > t.busy {
		lanes = t.lanesFor(run.size(), compute)
	}
	return t.eachItem(run.size()/lanes, func(w *worker, item index.Expr) { compute(w, vectorAt(item, lanes), lanes) })
}

// transposeSchedule serves a fusion whose input and result have their neighbours along different axes. It
// passes squares through shared memory, so that both are touched in order.
func (t team) transposeSchedule(domain *ir.Value, load, store access) (_ schedule, ok bool) {
	const side, leastSide = loop.WarpSize, loop.WarpSize / 2
	const pitch = side + 1 // puts a column's elements in different banks
	shape := domain.Shape()
	if load.bytes < domain.Size() || domain.Size() < side*side {
		return schedule{}, false
	}
	loadOrder, storeOrder := load.order(shape), store.order(shape)
	written := innermost(shape, storeOrder, side, loadOrder[len(loadOrder)-1:])
	read := innermost(shape, loadOrder, side, written.axes)
	if read.size() < leastSide || written.size() < leastSide {
		return schedule{}, false
	}
	others := runOf(shape, ir.OtherAxes(len(shape), slices.Concat(read.axes, written.axes)))
	grid := tensor.Shape{others.size(), ir.CeilDiv(read.size(), side), ir.CeilDiv(written.size(), side)}

	emit := func(w *worker, unit index.Expr) {
		square, warps := index.Unflatten(unit, grid), t.threads/loop.WarpSize
		// sweep covers the square, with the threads of a warp along the first coordinate that it gives.
		sweep := func(body func(byThread, byWarp index.Expr)) {
			repeat(w.Builder, side/warps, isLight(w.Body) && warps >= 4, func(pass index.Expr) {
				body(w.thread.Mod(side), pass.Times(warps).Add(w.thread.Div(side)))
			})
		}
		positions := func(r, c index.Expr) (_, _ index.Expr) {
			return square[1].Times(side).Add(r), square[2].Times(side).Add(c)
		}
		indexOf := func(r, c index.Expr) []index.Expr {
			return written.set(read.set(others.set(make([]index.Expr, len(shape)), square[0]), r), c)
		}
		sweep(func(r, c index.Expr) {
			inRead, inWritten := positions(r, c)
			at := indexOf(w.clamped(inRead, read.size()), w.clamped(inWritten, written.size()))
			w.put(c.Times(pitch).Add(r), w.Value(w.Domain, at, 1), 1)
		})
		w.Barrier()
		sweep(func(c, r index.Expr) {
			inRead, inWritten := positions(r, c)
			w.When(w.Both(w.Within(inRead, read.size()), w.Within(inWritten, written.size())), func() {
				w.Forward(indexOf(inRead, inWritten), 1, w.get(c.Times(pitch).Add(r), element.KindOf(domain.DType()), 1))
			})
		})
	}
	return schedule{units: grid.Size(), workspace: side * pitch * slotBytes(domain), emit: emit}, true
}

// innermost takes axes from the end of an order until they hold enough elements, or it meets a taken one.
func innermost(shape tensor.Shape, order []int, enough int, taken []int) axisRun {
	first := len(order)
	for first > 0 && ir.Pick(shape, order[first:]).Size() < enough && !slices.Contains(taken, order[first-1]) {
		first--
	}
	return runOf(shape, order[first:])
}
