// Package cpu holds the schedules for CPUs: how each kind of fusion becomes loops over vectors. They
// are written once, for any vector width and number of registers.
package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
)

// Kernel is a launch's code, before a back end encodes it.
type Kernel struct {
	*loop.Kernel
	Tasks  int
	Cycles int // a rough estimate for all the tasks together, on one core
}

// schedule is one way to compute a fusion. Its work comes in units, which are independent and small
// enough to share out evenly; neighbouring units use neighbouring memory.
type schedule struct {
	units  int
	cycles float64 // 0 if they follow from the instructions
	emit   func(e *element.Emitter, unit index.Expr)
}

// Generate makes the kernel of a launch.
func Generate(step *plan.Step, model *machine.Model, target loop.Target) Kernel {
	g := &generator{model: model, target: target, table: step.Table()}
	b := loop.NewBuilder(target)
	forTasks := func(tasks int, body func(task index.Expr)) {
		b.ForStep(b.Var(b.Input(loop.Begin), 0, tasks-1), b.Var(b.Input(loop.End), 1, tasks), 1, body)
	}
	if part := step.Parts[0]; len(part.Grid) == 0 {
		s := g.choose(&part.Stages[0], nil)
		e := g.emitter(b, &part.Stages[0], nil)
		g.sharing(e, func() { forTasks(s.units, func(unit index.Expr) { s.emit(e, unit) }) })
		return Kernel{Kernel: b.Finish(), Tasks: s.units, Cycles: int(s.cycles)}
	}
	tasks, cycles := 0, 0.0
	for _, part := range step.Parts {
		tasks += part.Tiles()
	}
	forTasks(tasks, func(task index.Expr) {
		first := 0
		for _, part := range step.Parts {
			b.IfWithin(task, first, first+part.Tiles(), func(task index.Expr) {
				cycles += float64(float64(part.Tiles()) * g.tile(b, &part, task.Plus(-first)))
			})
			first += part.Tiles()
		}
	})
	return Kernel{Kernel: b.Finish(), Tasks: tasks, Cycles: int(cycles)}
}

type generator struct {
	model  *machine.Model
	target loop.Target
	table  []plan.Layout
}

// tile emits every stage of one tile, and returns their cycles.
func (g *generator) tile(b *loop.Builder, part *plan.Part, position index.Expr) (cycles float64) {
	sizes := make([]int, len(part.Grid))
	for axis, span := range part.Grid {
		sizes[axis] = span.Len()
	}
	tile := index.Unflatten(position, sizes)
	for axis, span := range part.Grid {
		tile[axis] = tile[axis].Plus(span.Low)
	}
	for i := range part.Stages {
		s := g.choose(&part.Stages[i], part.Grid)
		e := g.emitter(b, &part.Stages[i], tile)
		g.sharing(e, func() { b.Times(s.units, func(unit index.Expr) { s.emit(e, unit) }) })
		cycles += s.cycles
	}
	return cycles
}

// sharing lets the loads of a plain elementwise stage move out of its loops. Other schedules place
// their loads themselves.
func (g *generator) sharing(e *element.Emitter, emit func()) {
	if e.Body.Anchor() == nil {
		e.SharingLoads(emit)
	} else {
		emit()
	}
}

func (g *generator) emitter(b *loop.Builder, stage *plan.Stage, tile []index.Expr) *element.Emitter {
	operand := func(layout plan.Layout) element.Operand {
		switch buffer := layout.Buffer; buffer.Space {
		case plan.Tile:
			return element.Operand{Index: &tile[buffer.Index]}
		case plan.Scratch:
			offset := buffer.Offset/layout.Type.DType.Size() + layout.Offset
			return element.Operand{Base: b.Input(loop.Scratch), Offset: offset, Strides: layout.Strides}
		}
		return element.Operand{Base: b.Argument(slices.IndexFunc(g.table, layout.SameStart)), Strides: layout.Strides}
	}
	params := make([]element.Operand, len(stage.Args))
	for i, arg := range stage.Args {
		params[i] = operand(arg)
	}
	return element.New(b, stage.Body, params, operand(stage.Out))
}

// choose returns the schedule for a stage that runs the fewest instructions.
func (g *generator) choose(stage *plan.Stage, grid []ir.Range) schedule {
	trial := func() *element.Emitter {
		b := loop.NewBuilder(g.target)
		tile := make([]index.Expr, len(grid))
		for axis, span := range grid {
			tile[axis] = b.Var(b.Input(loop.Begin), span.Low, span.High-1)
		}
		return g.emitter(b, stage, tile)
	}
	var best schedule
	for i, s := range g.candidates(trial()) {
		if s.cycles == 0 {
			const instructionsPerCycle = 2.5
			e := trial()
			g.sharing(e, func() { e.Times(s.units, func(unit index.Expr) { s.emit(e, unit) }) })
			s.cycles = e.Finish().Body.Executed() / instructionsPerCycle
		}
		if i == 0 || s.cycles < best.cycles {
			best = s
		}
	}
	best.cycles = max(best.cycles, g.model.TrafficCycles(stage.Body))
	return best
}

// candidates returns the schedules that could serve a fusion. They may ask e about addresses.
func (g *generator) candidates(e *element.Emitter) []schedule {
	switch v := e.Body.Anchor(); {
	case v == nil:
		return mapSchedules(e)
	case v.Op == ir.Reduce:
		return reduceSchedules(e)
	case v.Op == ir.Scan:
		return []schedule{scanSchedule(e)}
	case v.Op == ir.Scatter:
		return []schedule{scatterSchedule(e)}
	case v.Op == ir.Pool || machine.IsDepthwise(v):
		return []schedule{windowSchedule(e, g.model)}
	case v.Op == ir.WinogradIn || v.Op == ir.WinogradOut:
		return []schedule{winogradSchedule(e)}
	default:
		return []schedule{productSchedule(e, g.model)}
	}
}
