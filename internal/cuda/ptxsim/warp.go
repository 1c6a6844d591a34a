package ptxsim

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
)

// laneSet has a bit for each thread of a warp.
type laneSet uint32

const allLanes = ^laneSet(0)

func only(lane int) laneSet { return 1 << (lane & 31) }

func (s laneSet) has(lane int) bool { return s&only(lane) != 0 }
func (s laneSet) first() int        { return bits.TrailingZeros32(uint32(s)) & 31 }
func (s laneSet) count() int        { return bits.OnesCount32(uint32(s)) }

func (s laneSet) all(yield func(lane int) bool) {
	for ; s != 0 && yield(s.first()); s &= s - 1 {
	}
}

// register holds a value for each thread. One that comes from a register or from memory that nothing
// wrote is undefined. It may be computed with, and is a fault only once it could be seen.
type register struct {
	defined laneSet
	values  [warpSize]uint64
}

func (r *register) define(written, defined laneSet) { r.defined = r.defined&^written | defined&written }

func (r *register) assign(written laneSet, from *register) {
	if written == allLanes {
		*r = *from
		return
	}
	for lane := range written.all {
		r.values[lane] = from.values[lane]
	}
	r.define(written, from.defined)
}

// slot is the index of a warp's register, or the complement of the index of a kernel's constant.
type slot int32

// operation executes an instruction in the active threads of a warp.
type operation func(w *warp, active laneSet)

type flow int

const (
	continues flow = iota
	branches
	exits
)

type instruction struct {
	execute operation
	flow    flow
	guarded bool
	guard   condition
	target  int
	// partners, if set, gives the threads that must execute the instruction together.
	partners func(w *warp, active laneSet) laneSet

	label string
	line  int
	text  string
}

// path is some of a warp's threads, and the instruction that they execute next.
type path struct {
	next    int
	lanes   laneSet
	stalled bool // until the instruction's other partners arrive
}

type warp struct {
	*grid
	index     int
	registers []register
	constants []register
	scratch   [2]register
	threads   laneSet // that it started with
	live      laneSet
	paths     []path
	waiting   *rendezvous
	copies    [warpSize]copyQueue
	// known holds, for each warp of the block, the time before which its accesses come before this warp's.
	known clocks

	// These place a fault.
	current *instruction
	lane    int // -1 for the whole warp
	// lastUnwritten is the last load from memory that nothing wrote.
	lastUnwritten *instruction
}

func (w *warp) at(s slot) *register {
	if s < 0 {
		return &w.constants[^s]
	}
	return &w.registers[s]
}

func (w *warp) thread() int { return w.index*warpSize + w.lane }

// start readies the warp for a new block.
func (w *warp) start() {
	for i := range w.registers {
		w.registers[i].defined = 0
	}
	for _, use := range w.kernel.specials {
		out := w.at(use.slot)
		for lane := range w.threads.all {
			out.values[lane] = uint64(uint32(use.value(w.grid, w.index*warpSize+lane)))
		}
		out.defined = w.threads
	}
	for lane := range w.copies {
		w.copies[lane] = copyQueue{pending: w.copies[lane].pending[:0]}
	}
	w.live, w.paths = w.threads, append(w.paths[:0], path{lanes: w.threads})
	w.waiting, w.known, w.lastUnwritten = nil, clocks{}, nil
}

// run executes the warp until it ends or waits at a barrier. Of the paths that its threads have taken, the
// earliest in the code goes first, so that they meet again.
func (w *warp) run() {
	for w.waiting == nil && len(w.paths) > 0 {
		earliest := -1
		for i, p := range w.paths {
			if !p.stalled && (earliest < 0 || p.next < w.paths[earliest].next) {
				earliest = i
			}
		}
		if earliest < 0 {
			w.current, w.lane = &w.kernel.code[w.paths[0].next], -1
			diag.Throwf("divergence: only the lanes %#08x arrive, and the others wait elsewhere", w.paths[0].lanes)
		}
		p := w.paths[earliest]
		w.paths = slices.Delete(w.paths, earliest, earliest+1)
		w.follow(p)
	}
}

// park sets a path aside, joined to any other at the same place.
func (w *warp) park(p path) {
	if p.lanes == 0 {
		return
	}
	if i := slices.IndexFunc(w.paths, func(other path) bool { return other.next == p.next }); i >= 0 {
		w.paths[i] = path{next: p.next, lanes: p.lanes | w.paths[i].lanes}
		return
	}
	w.paths = append(w.paths, p)
}

// follow executes a path until it branches, stalls, waits, ends or meets another.
func (w *warp) follow(p path) {
	meeting := math.MaxInt
	for _, other := range w.paths {
		if other.next > p.next {
			meeting = min(meeting, other.next)
		}
	}
	for ; p.next < meeting && p.lanes != 0 && w.waiting == nil; p.next++ {
		in, active := &w.kernel.code[p.next], p.lanes
		w.current, w.lane = in, -1
		if in.guarded {
			w.mustBeDefined(w.at(in.guard.slot), active, "the predicate")
			if active &= w.holds(in.guard); active == 0 {
				continue
			}
		}
		if in.partners != nil && !w.hasPartners(in, p.lanes, active) {
			w.park(path{p.next, p.lanes, true})
			return
		}
		w.countInstruction(active)
		switch in.flow {
		case branches:
			w.park(path{next: in.target, lanes: active})
			w.park(path{next: p.next + 1, lanes: p.lanes &^ active})
			return
		case exits:
			p.lanes, w.live = p.lanes&^active, w.live&^active
			for i := range w.paths {
				w.paths[i].stalled = false
			}
		default:
			in.execute(w, active)
		}
	}
	w.park(p)
}

// hasPartners reports whether every thread that an instruction needs is here, or else some may yet arrive.
func (w *warp) hasPartners(in *instruction, here, active laneSet) bool {
	needed := in.partners(w, active)
	if gone := needed &^ w.live; gone != 0 {
		diag.Throwf("divergence: the lanes %#08x have exited, or were never started", gone)
	}
	if skipping := needed & here &^ active; skipping != 0 {
		diag.Throwf("divergence: the predicate is false in the lanes %#08x", skipping)
	}
	return needed&^here == 0
}

func (w *warp) holds(c condition) (lanes laneSet) {
	for lane, value := range &w.at(c.slot).values {
		lanes |= laneSet(value&1) << lane
	}
	return pick(c.negated, ^lanes, lanes)
}

func (w *warp) mustBeDefined(r *register, lanes laneSet, what string) {
	if undefined := lanes &^ r.defined; undefined != 0 {
		w.lane = undefined.first()
		w.failUndefined(what)
	}
}

func (w *warp) failUndefined(what string) {
	cause := "it comes from a register that was not written, a division by zero or a lane outside a shuffle"
	if in := w.lastUnwritten; in != nil {
		cause = fmt.Sprintf("line %d (%s) read memory that was not written", in.line, in.text)
	}
	diag.Throwf("%s is undefined: %s", what, cause)
}

func branch(d *decoder) operation {
	if d.flag("uni") { // a promise that the threads which are here all go the same way
		d.partners = func(w *warp, _ laneSet) laneSet { return w.running() }
	}
	d.flow, d.label = branches, d.next().name
	return nil
}

// running returns the threads of the path that is being followed.
func (w *warp) running() laneSet {
	lanes := w.live
	for _, p := range w.paths {
		lanes &^= p.lanes
	}
	return lanes
}

func exit(d *decoder) operation {
	d.flag("uni")
	d.flow = exits
	return nil
}

func trap(*decoder) operation {
	return func(*warp, laneSet) { diag.Throwf("the kernel trapped") }
}
