package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// fold is the running value of a Reduce, Scan or Pool.
type fold struct {
	element.Arith
	combine  ir.Op
	identity loop.Reg
}

func newFold(e *element.Emitter) fold {
	v := e.Domain
	return fold{e.Arith(v), v.Combine, e.Arith(v).Constant(ir.Identity(v.Combine, v.DType()))}
}

func (f fold) start(count int) []loop.Reg {
	running := make([]loop.Reg, count)
	for i := range running {
		running[i] = f.Variable(f.identity)
	}
	return running
}

func (f fold) pair(x, y loop.Reg) loop.Reg { return f.Apply(f.combine, x, y) }

func (f fold) add(running, x loop.Reg) { f.Set(running, f.pair(running, x)) }

// inPairs folds registers as a tree.
func inPairs(regs []loop.Reg, pair func(x, y loop.Reg) loop.Reg) loop.Reg {
	if len(regs) == 1 {
		return regs[0]
	}
	return pair(inPairs(regs[:len(regs)/2], pair), inPairs(regs[len(regs)/2:], pair))
}

// reduction splits a Reduce's argument into the dimensions that stay and those that are folded.
type reduction struct {
	v            *ir.Value
	kept, folded tensor.Shape
}

func (r reduction) read(e *element.Emitter, kept, folded []index.Expr, lanes int) loop.Reg {
	x := r.v.Args[0]
	order := slices.Concat(ir.OtherAxes(x.Rank(), r.v.Dims), r.v.Dims)
	return e.Value(x, ir.Pick(slices.Concat(kept, folded), ir.Inverse(order)), lanes)
}

// reduceSchedules run vectors along the folded dimensions or across the kept ones.
func reduceSchedules(e *element.Emitter) (all []schedule) {
	v := e.Domain
	r := reduction{v: v, kept: v.Shape(), folded: ir.Pick(v.Args[0].Shape(), v.Dims)}
	lanes := e.LanesFor(v)
	if !slices.Contains(laneChoices(e), lanes) {
		lanes = 1
	}
	const heavyweight = 40
	vectors := machine.Accumulators
	if weight(e.Body) > heavyweight {
		vectors = 2
	}
	for _, first := range flattenings(r.folded) {
		all = append(all, r.along(first, sweep{length: r.folded[first:].Size(), lanes: lanes, unroll: vectors / 2, once: true}))
	}
	if r.kept.Size() > 1 {
		for _, first := range flattenings(r.kept) {
			all = append(all, r.across(first, sweep{length: r.kept[first:].Size(), lanes: lanes, unroll: vectors, once: true}))
		}
	}
	return all
}

// along computes one result at a time, and folds the lanes of a vector at the end.
func (r reduction) along(first int, run sweep) schedule {
	return schedule{units: r.kept.Size(), emit: func(e *element.Emitter, unit index.Expr) {
		f, kept := newFold(e), index.Unflatten(unit, r.kept)
		running := f.start(min(run.unroll, ir.CeilDiv(run.length, run.lanes)))
		isScalar := run.lanes == 1 || run.length == 1
		e.Times(r.folded[:first].Size(), func(outer index.Expr) {
			run.all(e, func(at index.Expr, lanes, slot int) {
				folded := slices.Concat(index.Unflatten(outer, r.folded[:first]), index.Unflatten(at, r.folded[first:]))
				x := r.read(e, kept, folded, lanes)
				if lanes < e.Lanes && !isScalar {
					x = e.Op(loop.Select, e.LaneMask(0, lanes), x, f.identity)
				}
				f.add(running[slot], x)
			})
		})
		total := inPairs(running, f.pair)
		if !isScalar {
			total = e.AcrossLanes(total, f.pair)
		}
		e.Complete(kept, 1, total)
	}}
}

// blocks returns how many units a run takes if each is one trip, or the rest.
func (s sweep) blocks() int { return ir.CeilDiv(s.length, s.lanes*s.unroll) }

// vector is the positions of a vector's elements.
type vector struct {
	at    index.Expr
	lanes int
}

// block emits body for the vectors of one of a run's blocks.
func (s sweep) block(e *element.Emitter, block index.Expr, body func(vectors []vector)) {
	var vectors []vector
	collect := func(at index.Expr, lanes, _ int) { vectors = append(vectors, vector{at, lanes}) }
	e.IfWithin(block, 0, s.trips(), func(trip index.Expr) {
		s.trip(e, trip, collect)
		body(vectors)
	})
	e.IfWithin(block, s.trips(), s.blocks(), func(index.Expr) {
		vectors = nil
		s.rest(collect)
		body(vectors)
	})
}

// across computes a few vectors of results at a time.
func (r reduction) across(first int, run sweep) schedule {
	return schedule{units: r.kept[:first].Size() * run.blocks(), emit: func(e *element.Emitter, unit index.Expr) {
		f, outer := newFold(e), index.Unflatten(unit.Div(run.blocks()), r.kept[:first])
		kept := func(v vector) []index.Expr { return slices.Concat(outer, index.Unflatten(v.at, r.kept[first:])) }
		run.block(e, unit.Mod(run.blocks()), func(vectors []vector) {
			running := f.start(len(vectors))
			e.Times(r.folded.Size(), func(position index.Expr) {
				for i, v := range vectors {
					f.add(running[i], r.read(e, kept(v), index.Unflatten(position, r.folded), v.lanes))
				}
			})
			for i, v := range vectors {
				e.Complete(kept(v), v.lanes, running[i])
			}
		})
	}}
}

// scanSchedule runs along the axis with vectors across the dimensions that follow it.
func scanSchedule(e *element.Emitter) schedule {
	v := e.Domain
	before, after := v.Shape()[:v.Axis], v.Shape()[v.Axis+1:]
	run := sweep{length: after.Size(), lanes: e.LanesFor(v), unroll: 2, once: true}
	return schedule{units: before.Size() * run.blocks(), emit: func(e *element.Emitter, unit index.Expr) {
		f, outer := newFold(e), index.Unflatten(unit.Div(run.blocks()), before)
		run.block(e, unit.Mod(run.blocks()), func(vectors []vector) {
			running := f.start(len(vectors))
			e.Times(v.Shape()[v.Axis], func(step index.Expr) {
				for i, vec := range vectors {
					at := slices.Concat(outer, []index.Expr{step}, index.Unflatten(vec.at, after))
					f.add(running[i], e.Value(v.Args[0], at, vec.lanes))
					e.Complete(at, vec.lanes, running[i])
				}
			})
		})
	}}
}

// scatterSchedule works in place. Updates may collide, so only their last dimensions are shared out.
func scatterSchedule(e *element.Emitter) schedule {
	v := e.Domain
	updates, indices := v.Args[1], v.Args[2:]
	inner := v.Shape()[len(indices):]
	run := sweep{length: inner.Size(), lanes: e.LanesFor(v), unroll: 4, once: true}
	return schedule{units: run.blocks(), emit: func(e *element.Emitter, unit index.Expr) {
		update := func(from, to []index.Expr, vec vector) {
			within := index.Unflatten(vec.at, inner)
			x, at := e.Value(updates, slices.Concat(from, within), vec.lanes), slices.Concat(to, within)
			if v.Combine != ir.Invalid {
				x = e.Arith(v).Apply(v.Combine, e.ReadResult(at, vec.lanes), x)
			}
			e.Complete(at, vec.lanes, x)
		}
		run.block(e, unit, func(vectors []vector) {
			e.Times(indices[0].Size(), func(i index.Expr) {
				from := index.Unflatten(i, indices[0].Shape())
				var locate func(to []index.Expr)
				locate = func(to []index.Expr) {
					if axis := len(to); axis < len(indices) {
						position := e.Position(indices[axis], from, -1, v.Shape()[axis])
						e.IfWithin(position, 0, v.Shape()[axis], func(valid index.Expr) { locate(append(to, valid)) })
						return
					}
					for _, vec := range vectors {
						update(from, to, vec)
					}
				}
				locate(nil)
			})
		})
	}}
}
