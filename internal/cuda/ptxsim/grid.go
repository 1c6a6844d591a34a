package ptxsim

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/diag"
)

// mostSteps bounds the instructions that the warps of one block execute, to make an error of an endless loop.
var mostSteps = 1 << 29

// grid is one launch, and the state of the block that is running.
type grid struct {
	Launch
	kernel *Kernel
	params []uint64
	addressMap
	ordering

	block    [3]int
	warps    []*warp
	running  *warp
	barriers [16]rendezvous
	steps    int
}

func newGrid(k *Kernel, launch Launch) *grid {
	g := &grid{Launch: launch, kernel: k}
	g.mapMemory()
	for first := 0; first < product(launch.Block); first += warpSize {
		w := &warp{grid: g, index: len(g.warps), registers: make([]register, k.registers), constants: k.constants}
		w.threads = laneSet(lowBits(min(warpSize, product(launch.Block)-first)))
		g.warps = append(g.warps, w)
	}
	return g
}

func (g *grid) run() {
	for index := range product(g.Grid) {
		g.block, g.barriers, g.steps = coordinates(index, g.Grid), [16]rendezvous{}, 0
		g.startBlock()
		g.clearBlockMemory()
		for _, w := range g.warps {
			w.start()
		}
		g.runBlock()
	}
}

func (g *grid) runBlock() {
	for moved := true; moved; {
		moved = false
		for _, w := range g.warps {
			if w.waiting == nil && w.live != 0 {
				g.running, moved = w, true
				w.run()
			}
		}
	}
	for _, w := range g.warps {
		if w.waiting != nil {
			g.running = w
			diag.Throwf("divergence: only %d of %d warps reach the barrier", w.waiting.arrived, w.waiting.expected)
		}
	}
}

func (g *grid) place() string {
	w := g.running
	who := fmt.Sprintf("warp %d", w.index)
	if w.lane >= 0 {
		who = fmt.Sprintf("thread %d", w.thread())
	}
	return fmt.Sprintf("line %d (%s), block %v, %s", w.current.line, w.current.text, g.block, who)
}

func (w *warp) countInstruction(active laneSet) {
	if w.steps++; w.steps > mostSteps {
		diag.Throwf("the block has executed %d instructions, and seems never to end", mostSteps)
	}
	if w.Report != nil {
		w.Report.Instructions += int64(active.count())
	}
}

// rendezvous is a barrier that some warps have reached.
type rendezvous struct {
	at                *instruction
	arrived, expected int
	known             clocks
	votes             int
}

// barrier is stricter than a card, which excuses the threads that have exited. CUDA C does not.
func barrier(d *decoder) operation {
	if d.flag("warp") {
		d.require("sync")
		d.members()
		return func(w *warp, _ laneSet) { w.known[w.index] = w.tick() }
	}
	d.flag("cta")
	d.flag("aligned")
	d.partners = func(w *warp, _ laneSet) laneSet { return w.threads }
	kind := d.require("sync", "arrive", "red")
	var tally *barrierTally
	if kind == "red" {
		d.dtype()
		tally = &barrierTally{kind: d.require("popc", "and", "or"), to: d.result()}
		if last := len(d.operands) - 1; last > 0 {
			tally.vote, d.operands = d.condition(d.operands[last]), d.operands[:last]
		}
	}
	name, threads, counted := d.source(u32Type), slot(0), len(d.operands) > 0
	if counted {
		threads = d.source(u32Type)
	}
	return func(w *warp, _ laneSet) {
		id, expected := w.uniform(name, "the barrier's number"), len(w.warps)
		if counted {
			count := w.uniform(threads, "the number of threads")
			if expected = count / warpSize; count%warpSize != 0 || expected == 0 {
				diag.Throwf("a barrier cannot wait for %d threads", count)
			}
		}
		if id >= len(w.barriers) {
			diag.Throwf("there is no barrier %d", id)
		}
		r := &w.barriers[id]
		if r.arrived > 0 && (r.expected != expected || !counted && r.at != w.current) {
			diag.Throwf("divergence: other warps wait for the same barrier at line %d", r.at.line)
		}
		r.at, r.expected = w.current, expected
		w.arrive(r, kind != "arrive", tally)
	}
}

// barrierTally is the part of bar.red that counts predicates.
type barrierTally struct {
	kind string
	to   target
	vote condition
}

func (w *warp) arrive(r *rendezvous, waits bool, tally *barrierTally) {
	r.known.merge(&w.known)
	r.known[w.index] = w.tick()
	if waits {
		w.waiting = r
	}
	if tally != nil {
		w.mustBeDefined(w.at(tally.vote.slot), w.threads, "the predicate")
		r.votes += (w.holds(tally.vote) & w.threads).count()
	}
	if r.arrived++; r.arrived < r.expected {
		return
	}
	voters := min(r.expected*warpSize, product(w.Block))
	for _, other := range w.warps {
		if other.waiting != r {
			continue
		}
		other.waiting = nil
		other.known.merge(&r.known)
		if tally != nil {
			agreed := truth(r.votes >= pick(tally.kind == "and", voters, 1))
			other.fill(tally.to, other.threads, pick(tally.kind == "popc", uint64(r.votes), agreed))
		}
	}
	*r = rendezvous{}
}

// uniform returns a value that all the warp's threads must agree on.
func (w *warp) uniform(s slot, what string) int {
	r := w.at(s)
	w.mustBeDefined(r, w.live, what)
	value := r.values[w.live.first()]
	for lane := range w.live.all {
		if r.values[lane] != value {
			diag.Throwf("%s differs between the threads of a warp", what)
		}
	}
	return int(value)
}

func (w *warp) fill(to target, lanes laneSet, value uint64) {
	out := w.at(to.slot)
	for lane := range lanes.all {
		out.values[lane] = value & to.mask
	}
	out.define(lanes, allLanes)
}
