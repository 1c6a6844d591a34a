package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// chains is how many long computations are interleaved.
const chains = 4

// sweep visits a run of elements a vector at a time.
type sweep struct {
	length, lanes int
	unroll        int // vectors in each trip of the loop
	// once forbids visiting an element twice. Otherwise the last vector steps back to be a whole one,
	// which is cheaper than a partial load and store.
	once bool
}

// visitor gets the positions of a vector's elements, and its number within the unrolled loop.
type visitor func(at index.Expr, lanes, slot int)

func (s sweep) trips() int { return s.length / (s.lanes * s.unroll) }

// all visits the whole run.
func (s sweep) all(e *element.Emitter, visit visitor) {
	e.Times(s.trips(), func(trip index.Expr) { s.trip(e, trip, visit) })
	s.rest(visit)
}

func (s sweep) trip(e *element.Emitter, trip index.Expr, visit visitor) {
	e.Interleave(s.unroll, chains, func(slot int) {
		visit(trip.Times(s.lanes*s.unroll).Plus(slot*s.lanes).Add(index.Lanes(s.lanes)), s.lanes, slot)
	})
}

// rest visits what the whole trips leave.
func (s sweep) rest(visit visitor) {
	for slot, start := 0, s.trips()*s.lanes*s.unroll; start < s.length; slot, start = slot+1, start+s.lanes {
		lanes := min(s.lanes, s.length-start)
		if !s.once && lanes > 1 && s.length >= s.lanes {
			visit(index.Lanes(s.lanes).Plus(min(start, s.length-s.lanes)), s.lanes, slot)
		} else {
			visit(index.Lanes(lanes).Plus(start), lanes, slot)
		}
	}
}

// flattenings returns the ways to treat a shape's last dimensions as one: the first dimension of each.
func flattenings(shape tensor.Shape) []int {
	firsts := []int{0}
	for axis := 1; axis < len(shape); axis++ {
		if shape[axis-1] > 1 && shape[axis:].Size() > 1 {
			firsts = append(firsts, axis)
		}
	}
	// Trying each costs compile time, and the middle ones seldom win.
	const mostTried = 4
	if len(firsts) > mostTried {
		firsts = slices.Delete(firsts, 1, len(firsts)-mostTried+1)
	}
	return firsts
}

// period returns after how many vectors the positions within a run's inner dimensions repeat. Unrolling
// by that much makes a broadcast over a few channels a constant pattern. It is 1 if that takes too long.
func period(run tensor.Shape, lanes int) int {
	const longest = 7
	if len(run) < 2 {
		return 1
	}
	inner := run[len(run)-1]
	for vectors := 1; vectors <= longest; vectors++ {
		if vectors*lanes%inner == 0 {
			return vectors
		}
	}
	return 1
}

// weight estimates the instructions that one vector of a fusion takes.
func weight(body *ir.Func) int {
	total := len(body.Params)
	for _, v := range body.Values {
		switch {
		case v.Op == ir.Sin || v.Op == ir.Cos || v.Op == ir.Tan || v.Op == ir.Pow:
			total += 100
		case v.Op >= ir.Exp && v.Op <= ir.Atan || v.Op == ir.Atan2:
			total += 20
		case v.Op.Kind() == ir.Elementwise:
			total++
		}
	}
	return total
}

// laneChoices returns the vector lengths worth trying: a fusion with 64-bit values may do better without.
func laneChoices(e *element.Emitter) []int {
	isWide := func(v *ir.Value) bool { return v.DType().Size() == 8 && v.Size() > 1 }
	switch {
	case !slices.ContainsFunc(e.Body.Values, isWide) && !slices.ContainsFunc(e.Body.Params, isWide):
		return []int{e.Lanes}
	case isWide(e.Domain) || weight(e.Body) > 100:
		return []int{1}
	}
	return []int{e.Lanes, 1}
}

// mapSchedules serve a fusion in which each element is computed alone.
func mapSchedules(e *element.Emitter) (all []schedule) {
	const lightweight, heavyweight = 8, 200
	shape, weight := e.Domain.Shape(), weight(e.Body)
	for _, lanes := range laneChoices(e) {
		for _, first := range flattenings(shape) {
			run := sweep{length: shape[first:].Size(), lanes: lanes, unroll: 1}
			if lanes > 1 && weight < heavyweight {
				run.unroll = period(shape[first:], lanes)
			}
			if run.unroll == 1 && weight <= lightweight {
				run.unroll = 2
			} else if run.unroll == 1 && lanes > 1 && weight < heavyweight/2 && run.length >= 2*chains*lanes {
				run.unroll = chains
			}
			all = append(all, mapSchedule(shape, first, run))
		}
	}
	return all
}

func mapSchedule(shape tensor.Shape, first int, run sweep) schedule {
	const tripsPerUnit = 128
	pieces := max(1, run.trips()/tripsPerUnit)
	return schedule{units: shape[:first].Size() * pieces, emit: func(e *element.Emitter, unit index.Expr) {
		outer, piece := index.Unflatten(unit.Div(pieces), shape[:first]), unit.Mod(pieces)
		visit := func(at index.Expr, lanes, _ int) {
			e.Compute(slices.Concat(outer, index.Unflatten(at, shape[first:])), lanes)
		}
		if pieces == 1 {
			run.all(e, visit)
			return
		}
		// The first pieces take one more trip each, which uses up the remainder.
		share, spare := run.trips()/pieces, index.Const(run.trips()%pieces)
		start := piece.Times(share).Add(e.Min(piece, spare))
		count := e.Min(e.Max(spare.Add(piece.Times(-1)), index.Const(0)), index.Const(1)).Plus(share)
		e.ForStep(index.Const(0), count, 1, func(trip index.Expr) { run.trip(e, start.Add(trip), visit) })
		e.IfWithin(piece, pieces-1, pieces, func(index.Expr) { run.rest(visit) })
	}}
}
