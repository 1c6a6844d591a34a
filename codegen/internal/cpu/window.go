package cpu

import (
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// mostUnrolledTaps is the widest window whose taps are written out. Their weights must fit the
// registers beside a tile's sums.
const mostUnrolledTaps = 7

// windowSchedule serves pools and depthwise convolutions: a vector of channels, for a few neighbouring
// positions at a time.
func windowSchedule(e *element.Emitter, model *machine.Model) schedule {
	v := e.Domain
	last := v.Rank() - 1
	window := v.Window
	if v.Op == ir.Conv {
		window = slices.Concat([]ir.WindowDim{unmoving}, window)
	}
	// A pool that also slides along its last dimension has no channels, and takes one element at a time.
	channels, sliding := 1, v.Rank()
	if last > 0 && (v.Op == ir.Conv || window[last] == unmoving) {
		channels, sliding = v.Shape()[last], last
	}
	s := newSlider(window[:sliding], v.Args[0].Shape()[:sliding], v.Shape()[:sliding], machine.Accumulators)
	run := sweep{length: channels, lanes: e.LanesFor(v), unroll: 1}
	const cyclesPerTap = 0.75
	cycles := float64(cyclesPerTap * float64(v.Flops()/model.LanesFor(v.DType())+v.Size()*weight(e.Body)/e.Lanes))
	return schedule{units: s.tiles(), cycles: cycles + 1, emit: func(e *element.Emitter, unit index.Expr) {
		s.visit(e, unit, func(t tile) {
			run.all(e, func(channel index.Expr, lanes, _ int) {
				w := windowTile{Emitter: e, tile: t, lanes: lanes}
				if sliding == last {
					w.channel = []index.Expr{channel}
				}
				w.emit()
			})
		})
	}}
}

type windowTile struct {
	*element.Emitter
	tile
	channel []index.Expr
	lanes   int
	fold    fold
	running []loop.Reg
}

func (w *windowTile) emit() {
	if a := w.Arith(w.Domain); w.Domain.Op == ir.Conv {
		w.fold = fold{a, ir.Add, a.Constant(ir.Identity(ir.Add, a.DType))}
	} else {
		w.fold = newFold(w.Emitter)
	}
	w.running = w.fold.start(w.rows)
	w.eachTapLine(w.Emitter, func(taps []index.Expr) {
		if w.window[w.axis].Size <= mostUnrolledTaps {
			w.unrolled(taps, index.Const(0), w.taps)
			return
		}
		for _, run := range w.taps {
			w.Times(run.taps.Len(), func(tap index.Expr) {
				w.unrolled(taps, tap.Plus(run.taps.Low), []tapRun{{ir.Range{High: 1}, run.rows}})
			})
		}
	})
	w.SharingLoads(func() {
		w.Interleave(w.rows, chains, func(row int) {
			w.Complete(slices.Concat(w.position(row), w.channel), w.lanes, w.running[row])
		})
	})
}

// unrolled applies taps, counted from first, reading each input once for all the rows that need it.
func (w *windowTile) unrolled(taps []index.Expr, first index.Expr, runs []tapRun) {
	type use struct{ row, tap int }
	uses := map[int][]use{} // by the distance along the input
	along := w.window[w.axis]
	for _, run := range runs {
		for tap := run.taps.Low; tap < run.taps.High; tap++ {
			for row := run.rows.Low; row < run.rows.High; row++ {
				distance := row*along.Stride + tap*along.Dilation
				uses[distance] = append(uses[distance], use{row, tap})
			}
		}
	}
	weights := map[int]loop.Reg{}
	for _, distance := range slices.Sorted(maps.Keys(uses)) {
		var x loop.Reg
		for _, u := range uses[distance] {
			taps[w.axis] = first.Plus(u.tap)
			if x == 0 {
				x = w.Value(w.Domain.Args[0], slices.Concat(w.input(u.row, taps), w.channel), w.lanes)
			}
			if w.Domain.Op == ir.Pool {
				w.fold.add(w.running[u.row], x)
				continue
			}
			if weights[u.tap] == 0 {
				at := slices.Concat(taps[1:], []index.Expr{{}}, w.channel)
				weights[u.tap] = w.Value(w.Domain.Args[1], at, w.lanes)
			}
			accumulate(w.Builder, w.running[u.row], x, weights[u.tap])
		}
	}
}

// accumulate adds a product to a variable.
func accumulate(b *loop.Builder, sum, x, y loop.Reg) {
	if b.Kind(sum).IsFloat() {
		b.Set(sum, b.Op(loop.MulAdd, x, y, sum))
	} else {
		b.Set(sum, b.Op(loop.Add, sum, b.Op(loop.Mul, x, y)))
	}
}
