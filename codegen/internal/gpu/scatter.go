package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// scatterSchedule works in place, in order and without atomics. Each element of the result belongs to one
// thread, which goes through all the indices and applies the updates that are its own.
func (t team) scatterSchedule(v *ir.Value) schedule {
	updates, indices := v.Args[1], v.Args[2:]
	rows, inner, count := v.Shape()[:len(indices)], v.Shape()[len(indices):], indices[0].Size()
	apply := func(w *worker, from, to []index.Expr, position index.Expr, lanes int) {
		within := index.Unflatten(position, inner)
		x, at := w.Value(updates, slices.Concat(from, within), lanes), slices.Concat(to, within)
		if v.Combine != ir.Invalid {
			x = w.Arith(v).Apply(v.Combine, w.ReadResult(at, lanes), x)
		}
		w.Complete(at, lanes, x)
	}
	lanes := t.lanesFor(inner.Size(), func(w *worker, position index.Expr, lanes int) {
		apply(w, w.anyIndex(indices[0].Shape()), w.anyIndex(rows), position, lanes)
	})
	vectors := inner.Size() / lanes
	// Row r belongs to owner r % owners. Each reads every index, so too many would only get in each other's way.
	owners := max(1, min(rows.Size(), count, t.busy/4/vectors))

	return t.eachItem(owners*vectors, func(w *worker, item index.Expr) {
		// Reading a few indices before acting on any lets their loads overlap.
		several := func(first index.Expr, size int) {
			var actions []func()
			for i := range size {
				from, to, guard := index.Unflatten(first.Plus(i), indices[0].Shape()), []index.Expr(nil), loop.Always
				for axis, indexer := range indices {
					to = append(to, w.Position(indexer, from, -1, rows[axis]))
					guard = w.Both(guard, w.Within(to[axis], rows[axis]))
				}
				owner := index.Flatten(to, rows).Mod(owners)
				guard = w.Both(guard, w.Within(owner.Add(item.Div(vectors).Times(-1)), 1))
				actions = append(actions, func() {
					w.When(guard, func() { apply(w, from, to, vectorAt(item.Mod(vectors), lanes), lanes) })
				})
			}
			for _, act := range actions {
				act()
			}
		}
		unroll := 1
		if isLight(w.Body) {
			unroll = 4
		}
		w.Times(count/unroll, func(trip index.Expr) { several(trip.Times(unroll), unroll) })
		several(index.Const(count-count%unroll), count%unroll)
	})
}
