package gpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Views hide how a fusion touches memory, so schedules find out by emitting a trial and watching it.

// anyBelow returns a variable that stands for any position below a count.
func (w *worker) anyBelow(count int) index.Expr { return w.Var(w.Input(loop.Begin), 0, count-1) }

func (w *worker) anyIndex(shape tensor.Shape) []index.Expr {
	at := make([]index.Expr, len(shape))
	for axis, size := range shape {
		at[axis] = w.anyBelow(size)
	}
	return at
}

// lanesFor returns how many neighbours of a run each thread should take: as many as make most of the
// accesses that touch has aligned vectors.
func (t team) lanesFor(length int, touch func(w *worker, at index.Expr, lanes int)) int {
	const heavyweight = 200 // beyond which more lanes only add code
	w := t.trial()
	for lanes := w.LanesFor(w.Domain); lanes > 1 && weight(w.Body) < heavyweight; lanes /= 2 {
		aligned, scattered := 0, 0
		w.Observe = func(p loop.Place, _ bool) {
			if p.IsAlignedRun(lanes) {
				aligned++
			} else if p.At.HasLane() {
				scattered++
			}
		}
		if length%lanes == 0 {
			touch(w, vectorAt(w.anyBelow(length/lanes), lanes), lanes)
		}
		if aligned > 0 && aligned >= scattered {
			return lanes
		}
	}
	return 1
}

// access is how a load or store moves with the axes of a shape.
type access struct {
	strides []int // the distance that the first step along each axis goes
	bytes   int   // that it touches in all
}

// accesses returns the largest load and the largest store that touch makes. Either may be empty.
func (t team) accesses(shape tensor.Shape, touch func(w *worker, at []index.Expr)) (load, store access) {
	w := t.trial()
	at := w.anyIndex(shape)
	w.Observe = func(p loop.Place, isStore bool) {
		found, largest := measure(p, at, shape), &load
		if isStore {
			largest = &store
		}
		if found.bytes > largest.bytes {
			*largest = found
		}
	}
	touch(w, at)
	return load, store
}

func measure(p loop.Place, at []index.Expr, shape tensor.Shape) access {
	found := access{strides: make([]int, len(shape)), bytes: p.Elem.Size()}
	for axis, size := range shape {
		if size == 1 {
			continue
		}
		variable := at[axis].Terms[0].Atom
		step := valueWith(p.At, variable, 1) - valueWith(p.At, variable, 0)
		if found.strides[axis] = max(step, -step); step != 0 {
			found.bytes *= size
		}
	}
	return found
}

// valueWith evaluates an expression with a value for one variable, and 0 for the others.
func valueWith(e index.Expr, variable *index.Atom, value int) int {
	sum := e.Offset
	for _, term := range e.Terms {
		switch atom := term.Atom; {
		case atom == variable:
			sum += term.Factor * value
		case atom.Kind == index.Quotient:
			sum += term.Factor * (valueWith(atom.Operand, variable, value) / atom.Divisor)
		case atom.Kind == index.Remainder:
			sum += term.Factor * (valueWith(atom.Operand, variable, value) % atom.Divisor)
		}
	}
	return sum
}

// order returns a shape's axes as the access lays them out: first those that it doesn't move with, and last
// the one along which its elements are nearest.
func (a access) order(shape tensor.Shape) []int {
	axes := ir.Axes(0, len(shape))
	distance := func(axis int) int {
		switch {
		case shape[axis] == 1:
			return math.MaxInt
		case a.strides == nil || a.strides[axis] == 0:
			return math.MaxInt - 1
		}
		return a.strides[axis]
	}
	slices.SortStableFunc(axes, func(x, y int) int { return cmp.Compare(distance(y), distance(x)) })
	return axes
}

// axisRun is some of a shape's axes, counted through as if they were one.
type axisRun struct {
	axes  []int
	sizes tensor.Shape
}

func runOf(shape tensor.Shape, axes []int) axisRun { return axisRun{axes, ir.Pick(shape, axes)} }

func (r axisRun) size() int { return r.sizes.Size() }

// set fills in the run's axes of an index, and returns it.
func (r axisRun) set(at []index.Expr, position index.Expr) []index.Expr {
	for i, along := range index.Unflatten(position, r.sizes) {
		at[r.axes[i]] = along
	}
	return at
}
