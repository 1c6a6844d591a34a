package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// unmoving is the window along a dimension that it doesn't slide along.
var unmoving = ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}

// under returns the position in the input of a tap.
func under(window ir.WindowDim, position, tap index.Expr) index.Expr {
	return position.Times(window.Stride).Add(tap.Times(window.Dilation)).Plus(-window.Low)
}

// eachTapInside loops over the taps of a window that fall inside an input of some size.
func (w *worker) eachTapInside(window ir.WindowDim, position index.Expr, size int, body func(tap index.Expr)) {
	tapsBefore := func(limit int) index.Expr {
		return position.Times(-window.Stride).Plus(limit + window.Low + window.Dilation - 1).Div(window.Dilation)
	}
	w.For(w.Max(tapsBefore(0), index.Const(0)), w.Min(tapsBefore(size), index.Const(window.Size)), body)
}

// sliding is a pool or a depthwise convolution. A thread takes a vector of channels at a few neighbouring
// positions, which share their loads.
type sliding struct {
	v      *ir.Value
	window []ir.WindowDim // for every dimension
	axis   int            // along which a thread's positions lie
	rows   int            // how many it has
	lanes  int
}

// mostUnrolledTaps bounds the taps that are written out, so that their loads overlap.
const mostUnrolledTaps = 9

func (t team) windowSchedule(v *ir.Value) schedule {
	s, last := &sliding{v: v, window: v.Window, rows: 1, lanes: 1}, v.Rank()-1
	if v.Op == ir.Conv {
		s.window = slices.Concat([]ir.WindowDim{unmoving}, v.Window, []ir.WindowDim{unmoving})
	}
	grid := slices.Clone(v.Shape())
	if s.axis = last; last > 0 && s.window[last] == unmoving {
		s.axis = machine.RowAxis(s.window[:last], grid[:last])
		s.lanes = t.lanesFor(grid[last], func(w *worker, channel index.Expr, lanes int) {
			w.Value(v.Args[0], append(w.anyIndex(v.Args[0].Shape()[:last]), channel), lanes)
		})
		grid[last] /= s.lanes
	}
	if along := s.window[s.axis]; s.axis < last && along.Size <= mostUnrolledTaps && along.Span() > along.Stride {
		for s.rows < min(4, grid[s.axis]) && grid.Size() >= 2*s.rows*t.busy {
			s.rows *= 2
		}
	}
	grid[s.axis] = ir.CeilDiv(grid[s.axis], s.rows)
	return t.eachItem(grid.Size(), func(w *worker, item index.Expr) {
		first := index.Unflatten(item, grid)
		first[last] = vectorAt(first[last], s.lanes)
		first[s.axis] = first[s.axis].Times(s.rows)
		s.emit(w, first)
	})
}

func (s *sliding) emit(w *worker, first []index.Expr) {
	f, sizes := w.newFold(), s.v.Args[0].Shape()
	running := make([]loop.Reg, s.rows)
	for row := range running {
		running[row] = f.start()
	}
	// The axis of the rows comes last, and is the first to be unrolled.
	axes := append(ir.OtherAxes(len(sizes), []int{s.axis}), s.axis)
	taps, inputs := make([]index.Expr, len(sizes)), make([]index.Expr, len(sizes))
	var nest func(axes []int, guard loop.Guard)
	nest = func(axes []int, guard loop.Guard) {
		axis, window := axes[0], s.window[axes[0]]
		descend := func(tap index.Expr, guard loop.Guard) {
			if taps[axis], inputs[axis] = tap, under(window, first[axis], tap); len(axes) > 1 {
				nest(axes[1:], guard)
			} else {
				s.add(w, f, running[0], s.read(w, f, inputs, guard), taps, first)
			}
		}
		switch {
		case s.taps(axes) > mostUnrolledTaps:
			w.eachTapInside(window, first[axis], sizes[axis], func(tap index.Expr) { descend(tap, guard) })
		case axis == s.axis:
			s.addLine(w, f, running, first, taps, inputs, guard)
		default:
			for tap := range window.Size {
				inside := w.Within(under(window, first[axis], index.Const(tap)), sizes[axis])
				descend(index.Const(tap), w.Both(guard, inside))
			}
		}
	}
	w.SharingLoads(func() {
		nest(axes, loop.Always)
		for row, sum := range running {
			at := slices.Clone(first)
			at[s.axis] = at[s.axis].Plus(row)
			w.When(w.Within(at[s.axis], s.v.Shape()[s.axis]), func() { w.Complete(at, s.lanes, sum) })
		}
	})
}

// taps counts the window's taps along some axes, as far as it matters.
func (s *sliding) taps(axes []int) int {
	count := 1
	for _, axis := range axes {
		count = min(count*s.window[axis].Size, mostUnrolledTaps+1)
	}
	return count
}

// addLine applies the taps along the rows' axis, reading each input once for all the rows that need it.
func (s *sliding) addLine(w *worker, f fold, running []loop.Reg, first, taps, inputs []index.Expr, guard loop.Guard) {
	window, size := s.window[s.axis], s.v.Args[0].Shape()[s.axis]
	byDistance := map[int]loop.Reg{}
	for tap := range window.Size {
		taps[s.axis] = index.Const(tap)
		for row, sum := range running {
			inputs[s.axis] = under(window, first[s.axis].Plus(row), taps[s.axis])
			distance := row*window.Stride + tap*window.Dilation
			if byDistance[distance] == 0 {
				byDistance[distance] = s.read(w, f, inputs, w.Both(guard, w.Within(inputs[s.axis], size)))
			}
			s.add(w, f, sum, byDistance[distance], taps, first)
		}
	}
}

func (s *sliding) read(w *worker, f fold, at []index.Expr, inside loop.Guard) loop.Reg {
	return w.Guarded(inside, f.identity, func() loop.Reg { return w.Value(s.v.Args[0], at, s.lanes) })
}

func (s *sliding) add(w *worker, f fold, running, x loop.Reg, taps, first []index.Expr) {
	if s.v.Op == ir.Pool {
		f.add(running, x)
		return
	}
	last := len(taps) - 1
	f.addProduct(running, x, w.Value(s.v.Args[1], slices.Concat(taps[1:last], []index.Expr{{}, first[last]}), s.lanes))
}
