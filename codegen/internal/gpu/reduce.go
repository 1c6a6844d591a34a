package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
)

// reduction shares each result among a group of threads. Each folds a part by itself, and the parts meet
// through shuffles and then shared memory, always in the same order.
type reduction struct {
	team
	v            *ir.Value
	kept, folded axisRun
	// across says that neighbours in memory belong to different results. Vectors and neighbouring threads
	// then run across the results, and otherwise along each.
	across bool
	lanes  int
	group  int // threads
}

func (t team) reduceSchedule(v *ir.Value) schedule {
	x, r := v.Args[0], &reduction{team: t, v: v}
	load, _ := t.accesses(x.Shape(), func(w *worker, at []index.Expr) { w.Value(x, at, 1) })
	order := load.order(x.Shape())
	isFolded := func(axis int) bool { return slices.Contains(v.Dims, axis) }
	r.kept = runOf(x.Shape(), slices.DeleteFunc(slices.Clone(order), isFolded))
	r.folded = runOf(x.Shape(), slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return !isFolded(axis) }))
	if r.across = !isFolded(order[len(order)-1]); r.across {
		r.lanes = t.lanesFor(r.kept.size(), func(w *worker, at index.Expr, lanes int) {
			r.read(w, at, w.anyBelow(r.folded.size()), lanes)
		})
	} else {
		r.lanes = t.lanesFor(r.folded.size(), func(w *worker, at index.Expr, lanes int) {
			r.read(w, w.anyBelow(r.kept.size()), at, lanes)
		})
	}
	r.chooseGroup()
	s := schedule{units: ir.CeilDiv(r.results(), r.slots()), emit: r.emit}
	if r.warps() > 1 {
		s.workspace = r.warps() * r.slots() * r.resultLanes() * slotBytes(v)
	}
	return s
}

func (r *reduction) resultLanes() int {
	if r.across {
		return r.lanes
	}
	return 1
}

// results and steps count the vectors, or single elements, of the result and of what is folded into each.
func (r *reduction) results() int { return r.kept.size() / r.resultLanes() }
func (r *reduction) steps() int   { return r.folded.size() * r.resultLanes() / r.lanes }

// slots returns how many groups a block has.
func (r *reduction) slots() int { return r.threads / r.group }

// warps returns over how many warps a group is spread.
func (r *reduction) warps() int {
	if r.across {
		return min(r.group, r.threads/loop.WarpSize)
	}
	return ir.CeilDiv(r.group, loop.WarpSize)
}

func (r *reduction) chooseGroup() {
	const sectorThreads = 8 // neighbours enough to use whole sectors of memory
	// A group grows while threads are idle, but each keeps a few loads to have in flight together.
	least, most := min(powerAtLeast(r.steps())/4, loop.WarpSize), r.threads
	if r.across {
		least, most = 1, r.threads/min(powerAtLeast(r.results()), sectorThreads)
	}
	for r.group = max(least, 1); r.group < most && r.results()*r.group < r.busy; r.group *= 2 {
		staysInWarp := !r.across && r.group < loop.WarpSize
		if r.steps() <= r.group || !staysInWarp && r.steps() < 4*r.group {
			break
		}
	}
}

func (r *reduction) indexOf(result, step index.Expr) []index.Expr {
	return r.folded.set(r.kept.set(make([]index.Expr, r.v.Args[0].Rank()), result), step)
}

func (r *reduction) read(w *worker, result, step index.Expr, lanes int) loop.Reg {
	return w.Value(r.v.Args[0], r.indexOf(result, step), lanes)
}

func (r *reduction) emit(w *worker, unit index.Expr) {
	slot, member, spacing := w.thread.Div(r.group), w.thread.Mod(r.group), 1
	if r.across {
		slot, member, spacing = w.thread.Mod(r.slots()), w.thread.Div(r.slots()), r.slots()
	}
	number, lanes, f := unit.Times(r.slots()).Add(slot), r.resultLanes(), w.newFold()
	result := vectorAt(w.clamped(number, r.results()), lanes)
	total := r.foldOwnPart(w, f, result, member)
	inWarp := r.group / r.warps()
	for distance := 1; distance < inWarp; distance *= 2 {
		total = f.pair(total, w.Shuffle(total, distance*spacing))
	}
	slotOf := func(warp index.Expr) index.Expr { return vectorAt(warp.Times(r.slots()).Add(slot), lanes) }
	if r.warps() > 1 {
		w.When(w.Within(member.Mod(inWarp), 1), func() { w.put(slotOf(member.Div(inWarp)), total, lanes) })
		w.Barrier()
	}
	w.When(w.Both(w.Within(member, 1), w.Within(number, r.results())), func() {
		if r.warps() > 1 {
			total = f.all(r.warps(), func(warp int) loop.Reg { return w.get(slotOf(index.Const(warp)), w.Kind(total), lanes) })
		}
		at := r.indexOf(result, index.Expr{})
		w.Complete(ir.Pick(at, ir.OtherAxes(len(at), r.v.Dims)), lanes, total)
	})
}

// foldOwnPart folds every step whose number, modulo the size of the group, is the thread's.
func (r *reduction) foldOwnPart(w *worker, f fold, result, member index.Expr) loop.Reg {
	running, unroll := f.start(), 1
	if isLight(w.Body) {
		unroll = 4
	}
	add := func(round index.Expr) {
		f.add(running, r.read(w, result, vectorAt(round.Times(r.group).Add(member), r.lanes/r.resultLanes()), r.lanes))
	}
	addAll := func(first index.Expr, count int) {
		for i := range count {
			add(first.Plus(i))
		}
	}
	rounds := r.steps() / r.group
	w.SharingLoads(func() {
		w.Times(rounds/unroll, func(trip index.Expr) { addAll(trip.Times(unroll), unroll) })
		addAll(index.Const(rounds-rounds%unroll), rounds%unroll)
		if rest := r.steps() % r.group; rest > 0 {
			w.When(w.Within(member, rest), func() { add(index.Const(rounds)) })
		}
	})
	if r.across {
		return running
	}
	return f.all(r.lanes, func(lane int) loop.Reg { return w.Spread(running, lane) })
}
