// Package gpu holds the schedules for GPUs: how each kind of fusion is shared among blocks and threads.
//
// Every thread of a block reaches every barrier and shuffle. So threads beyond the edge of a tensor don't
// leave: they repeat the work of the last valid ones, or skip single loads, and only their stores are guarded.
package gpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
)

// Kernel is a launch's code, before a back end encodes it.
type Kernel struct {
	Code                         *loop.Kernel
	Blocks, Threads, SharedBytes int
	// ReadOnly says, for each entry of the launch's table, that nothing read through it is also written.
	ReadOnly   []bool
	HasProduct bool // a Dot, or a Conv that is not depthwise
}

// schedule is one way to compute a fusion. Its work comes in independent units, each of which is for a
// whole block.
type schedule struct {
	units     int
	workspace int // bytes of shared memory
	emit      func(w *worker, unit index.Expr)
}

// team is what a schedule has to work with.
type team struct {
	card      *machine.GPU // a single processor, for a stage of a tile
	threads   int          // in a block
	busy      int          // the threads that it should try to occupy
	workspace int          // the most shared memory that it may use
	// trial returns a worker whose code is thrown away.
	trial func() *worker
}

// worker emits one thread's code for a stage.
type worker struct {
	*element.Emitter
	*generator
	thread index.Expr
	bases  []loop.Reg // for each entry of the table
	named  map[loop.Reg]index.Expr
}

type generator struct {
	Kernel
	step   *plan.Step
	card   *machine.GPU
	target loop.Target
	table  []plan.Layout
	// workspaceStart is where a schedule's own shared memory starts, after the tile's scratch values.
	workspaceStart int
}

const (
	vectorBytes = 16
	// bankRow is the span of shared memory's banks.
	bankRow = 128
)

// Generate makes the kernel of a launch.
func Generate(step *plan.Step, card *machine.GPU, target loop.Target) Kernel {
	g := &generator{step: step, card: card, target: target, table: step.Table()}
	g.workspaceStart = ir.CeilDiv(step.ScratchBytes, bankRow) * bankRow
	g.SharedBytes, g.Threads, g.ReadOnly = g.workspaceStart, blockSize(step, card), step.ReadOnly()
	requireIndexable(step)

	b := loop.NewBuilder(target)
	blocks, emitters := make([]int, len(step.Parts)), make([]func(block index.Expr), len(step.Parts))
	for i := range step.Parts {
		blocks[i], emitters[i] = g.part(b, &step.Parts[i])
		g.Blocks += blocks[i]
	}
	block, first := b.Var(b.Input(loop.Begin), 0, g.Blocks-1), 0
	for i, emit := range emitters {
		b.IfWithin(block, first, first+blocks[i], func(block index.Expr) { emit(block.Plus(-first)) })
		first += blocks[i]
	}
	g.Code = b.Finish()
	g.requireLaunchable()
	return g.Kernel
}

// part returns how many blocks a part takes, and what emits the code of one.
func (g *generator) part(b *loop.Builder, part *plan.Part) (blocks int, emit func(block index.Expr)) {
	if len(part.Grid) > 0 {
		return part.Tiles(), func(block index.Expr) { g.tile(b, part, block) }
	}
	s := g.choose(&part.Stages[0], nil)
	return s.units, func(block index.Expr) { s.emit(g.worker(b, &part.Stages[0], nil), block) }
}

// tile emits every stage of one tile, with a barrier wherever one needs the last to have finished.
func (g *generator) tile(b *loop.Builder, part *plan.Part, position index.Expr) {
	sizes := make([]int, len(part.Grid))
	for axis, span := range part.Grid {
		sizes[axis] = span.Len()
	}
	tile := index.Unflatten(position, sizes)
	for axis, span := range part.Grid {
		tile[axis] = tile[axis].Plus(span.Low)
	}
	var unfinished []plan.Stage
	workspaceInUse := false
	for i, stage := range part.Stages {
		s, w := g.choose(&part.Stages[i], part.Grid), g.worker(b, &part.Stages[i], tile)
		if slices.ContainsFunc(unfinished, stage.MustFollow) || workspaceInUse && s.workspace > 0 {
			b.Barrier()
			unfinished, workspaceInUse = nil, false
		}
		const mostUnrolled = 4 // so that the loads of several units are in flight together
		repeat(b, s.units, s.units <= mostUnrolled && s.workspace == 0 && isLight(stage.Body), func(unit index.Expr) {
			s.emit(w, unit)
			if s.workspace > 0 && s.units > 1 {
				b.Barrier()
			}
		})
		unfinished, workspaceInUse = append(unfinished, stage), workspaceInUse || s.workspace > 0
	}
}

// repeat runs body for each integer below count.
func repeat(b *loop.Builder, count int, unrolled bool, body func(i index.Expr)) {
	if !unrolled {
		b.Times(count, body)
		return
	}
	for i := range count {
		body(index.Const(i))
	}
}

func (g *generator) worker(b *loop.Builder, stage *plan.Stage, tile []index.Expr) *worker {
	w := &worker{
		generator: g, thread: b.Var(b.Input(loop.Thread), 0, g.Threads-1),
		bases: make([]loop.Reg, len(g.table)), named: map[loop.Reg]index.Expr{},
	}
	params := make([]element.Operand, len(stage.Args))
	for i, arg := range stage.Args {
		params[i] = w.operand(b, arg, stage.Body.Params[i].Range, tile)
	}
	w.Emitter = element.New(b, stage.Body, params, w.operand(b, stage.Out, nil, tile))
	return w
}

func (w *worker) operand(b *loop.Builder, layout plan.Layout, known *ir.Range, tile []index.Expr) element.Operand {
	size := layout.Type.DType.Size()
	switch buffer := layout.Buffer; buffer.Space {
	case plan.Tile:
		return element.Operand{Index: &tile[buffer.Index]}
	case plan.Scalar:
		if known == nil {
			known = &ir.Range{Low: math.MinInt32, High: math.MaxInt32 + 1}
		}
		value := b.Var(b.ScalarArgument(buffer.Index), known.Low, known.High-1)
		return element.Operand{Index: &value}
	case plan.Scratch:
		return element.Operand{Base: b.Input(loop.Scratch), Offset: buffer.Offset/size + layout.Offset, Strides: layout.Strides}
	}
	// Counting from an aligned base lets the index algebra tell which vectors are aligned.
	slot, excess := slices.IndexFunc(w.table, layout.SameStart), layout.Start()%vectorBytes
	w.bases[slot] = b.Pure(loop.Ptr, loop.Instr{Op: loop.Add, Args: [3]loop.Reg{b.Argument(slot), b.Int(loop.Index, -excess)}})
	return element.Operand{Base: w.bases[slot], Offset: excess / size, Strides: layout.Strides}
}

// choose returns the schedule for a stage, which has the whole card unless it is part of a tile.
func (g *generator) choose(stage *plan.Stage, grid []ir.Range) schedule {
	t := team{card: g.card, threads: g.Threads, busy: g.card.BusyThreads()}
	if len(grid) > 0 {
		t.card, t.busy = g.card.OneProcessor(), g.Threads
	}
	t.workspace = cudacode.MostSharedBytes - g.workspaceStart
	t.trial = func() *worker {
		b := loop.NewBuilder(g.target)
		tile := make([]index.Expr, len(grid))
		for axis, span := range grid {
			tile[axis] = b.Var(b.Input(loop.Begin), span.Low, span.High-1)
		}
		return g.worker(b, stage, tile)
	}
	if v := stage.Body.Anchor(); v != nil && (v.Op == ir.Dot || v.Op == ir.Conv && !machine.IsDepthwise(v)) {
		g.HasProduct = true
	}
	s := t.schedule(stage.Body)
	g.SharedBytes = max(g.SharedBytes, g.workspaceStart+s.workspace)
	return s
}

func (t team) schedule(body *ir.Func) schedule {
	switch v := body.Anchor(); {
	case v == nil:
		return t.mapSchedule()
	case body.IsAttention():
		return t.attentionSchedule(body)
	case v.Op == ir.Reduce:
		return t.reduceSchedule(v)
	case v.Op == ir.Scan:
		return t.scanSchedule(v)
	case v.Op == ir.Scatter:
		return t.scatterSchedule(v)
	case v.Op == ir.Pool || machine.IsDepthwise(v):
		return t.windowSchedule(v)
	case machine.IsTiledProduct(v):
		return t.productSchedule(v)
	default:
		return t.plainProductSchedule(v)
	}
}

// blockSize chooses the threads of a launch's blocks.
func blockSize(step *plan.Step, card *machine.GPU) int {
	const usual, large, largest, perThread = 128, 256, 512, 4
	threads := loop.WarpSize
	for _, part := range step.Parts {
		for _, stage := range part.Stages {
			v, results := stage.Body.Anchor(), stage.Work()
			if v != nil && machine.IsTiledProduct(v) {
				return machine.ProductThreads
			}
			wanted, limit := results, usual
			switch {
			case len(part.Grid) > 0:
				wanted, limit = card.TileThreads(part.Tiles(), results), largest
			case v != nil && v.Op == ir.Reduce && v.Size() < card.Processors:
				wanted, limit = max(min(results, usual), results/v.Size()/(4*perThread)), largest
			case v != nil && v.Op == ir.Scan:
				wanted, limit = max(min(results, usual), v.Shape()[v.Axis]/perThread), largest
			case results >= perThread*card.BusyThreads():
				limit = large
			}
			threads = max(threads, min(powerAtLeast(wanted), limit))
		}
	}
	return threads
}

// powerAtLeast returns the least power of two that is not below n.
func powerAtLeast(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// weight estimates the instructions that one element of a fusion takes.
func weight(body *ir.Func) int {
	total := len(body.Params)
	for _, v := range body.Values {
		total += machine.Instructions(v)
	}
	return total
}

func isLight(body *ir.Func) bool { return weight(body) <= 48 }
