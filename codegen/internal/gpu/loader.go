package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// source is a matrix within one of a fusion's values.
type source struct {
	value       *ir.Value
	rows, depth int
	run         int // the depth comes in runs of this length, each of which is all padding or none
	// indexOf returns an element's index in the value, and the guard that it is not padding.
	indexOf func(row, k index.Expr) ([]index.Expr, loop.Guard)
}

// loader fills a panel from a source, whatever its layout. Rows beyond the source repeat its last, and
// depth beyond it is zero.
type loader struct {
	*worker
	from    source
	to      panel
	width   int // elements in each copy
	isAsync bool

	// The thread copies, in each of some rows, from its first k onwards at a regular spacing.
	rows    []index.Expr // of the panel
	sources []index.Expr // the rows that go there
	firstK  index.Expr
	spacing int
	takes   loop.Guard // that the thread has anything to copy
}

// newLoader prepares to fill a panel. rowOf gives the source's row for each of the panel's.
func (w *worker) newLoader(from source, to panel, rowOf func(row index.Expr) index.Expr) *loader {
	l := &loader{worker: w, from: from, to: to}
	l.chooseWidth()
	// A warp fills whole rows of the banks: with four rows' vectors, or else with one chunk of eight rows.
	perRow := to.perChunk() / l.width
	if perRow == 1 {
		perRow = bankRow / vectorBytes
	}
	perRow = min(max(perRow, w.Threads/to.rows), to.depth/l.width)
	l.firstK, l.spacing = w.thread.Mod(perRow).Times(l.width), perRow*l.width
	l.takes = w.Within(w.thread.Div(perRow), to.rows)
	for first := 0; first < to.rows; first += w.Threads / perRow {
		row := w.thread.Div(perRow).Plus(first)
		l.rows, l.sources = append(l.rows, row), append(l.sources, w.clamped(rowOf(row), from.rows))
	}
	return l
}

func (l *loader) chooseWidth() {
	// Copies that only write zeros must be aligned too, so this looks well past the end of the depth.
	const overshoot = 16
	placeOf := func(width int) (loop.Place, bool) {
		k := vectorAt(l.anyBelow((l.from.depth+overshoot*l.to.depth)/width), width)
		at, _ := l.from.indexOf(l.anyBelow(l.from.rows), k)
		return l.Place(l.from.value, at)
	}
	place, inMemory := placeOf(1)
	if l.width = 1; !inMemory {
		return
	}
	widest := l.Lanes
	if l.isAsync = l.isReadOnly(place.Base); l.isAsync {
		widest = l.to.perChunk()
	}
	for width := 2; width <= widest && l.from.run%width == 0; width *= 2 {
		if place, _ := placeOf(width); place.IsAlignedRun(width) {
			l.width = width
		}
	}
	l.isAsync = l.isAsync && l.width*l.to.size >= 4
}

// isReadOnly reports whether a base pointer is to global memory that the kernel leaves alone.
func (w *worker) isReadOnly(base loop.Reg) bool {
	slot := slices.Index(w.bases, base)
	return slot >= 0 && w.ReadOnly[slot]
}

// load fills the panel, moved by some bytes, with the source from a depth on.
func (l *loader) load(moved, firstK index.Expr) {
	l.When(l.takes, func() {
		var stores []func() // after all the loads, so that those overlap
		for skipped := 0; skipped < l.to.depth; skipped += l.spacing {
			k := l.firstK.Plus(skipped)
			for i, row := range l.rows {
				at, guard := l.from.indexOf(l.sources[i], firstK.Add(k))
				guard = l.Both(l.Within(firstK.Add(k), l.from.depth), guard)
				to := l.to.moved(moved).place(l.worker, row, k)
				if l.isAsync {
					from, _ := l.Place(l.from.value, at)
					l.CopyAsync(to, from, l.width*l.to.size/4, guard)
					continue
				}
				bits := l.Guarded(guard, l.Int(loop.I32, 0), func() loop.Reg { return l.read(at) })
				stores = append(stores, func() { l.Store(l.widened(to), bits, l.width) })
			}
		}
		for _, store := range stores {
			store()
		}
	})
}

func (l *loader) widened(p loop.Place) loop.Place {
	p.At = p.At.Add(index.Lanes(l.width))
	return p
}

// read returns the bits of the elements from an index on.
func (l *loader) read(at []index.Expr) loop.Reg {
	if place, inMemory := l.Place(l.from.value, at); inMemory {
		return l.Load(loop.I32, l.widened(place), l.width)
	}
	x := l.Value(l.from.value, at, 1)
	switch l.from.value.DType() {
	case tensor.Float16:
		return l.PackHalves(loop.Float16, x, x)
	case tensor.BFloat16:
		return l.PackHalves(loop.BFloat16, x, x)
	}
	return l.Bitcast(loop.I32, x)
}

// pipeline runs steps whose data comes through shared memory, where it has room for several stages. fetch
// starts to fill a stage, also for steps past the last. consume uses a full one, and must call refill once.
func (w *worker) pipeline(steps, stages int,
	fetch func(step, stage index.Expr), consume func(step, stage index.Expr, refill func()),
) {
	if steps <= stages {
		w.Times(steps, func(step index.Expr) { fetch(step, step) })
		w.CommitCopies()
		w.AwaitCopies(0)
		w.Barrier()
		w.Times(steps, func(step index.Expr) { consume(step, step, func() {}) })
		return
	}
	start := func(step index.Expr) {
		fetch(step, step.Mod(stages))
		w.CommitCopies()
	}
	w.Times(stages-1, start)
	w.Times(steps, func(step index.Expr) {
		// Past the barrier this step's stage is full, and no thread still reads the last one's.
		w.AwaitCopies(stages - 2)
		w.Barrier()
		consume(step, step.Mod(stages), func() { start(step.Plus(stages - 1)) })
	})
	w.AwaitCopies(0)
}
