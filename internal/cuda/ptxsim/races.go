package ptxsim

import (
	"fmt"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Two accesses to the same bytes race if one writes, they are not both atomic, and nothing orders them.
// Barriers order the threads of a block or a warp, and a fence before an atomic orders a block before those
// that use the same atomic later. Threads of a warp are not assumed to run in step. Threads that all store
// the same value are let pass.

type accessKind uint8

const (
	plainAccess accessKind = iota
	atomicAccess
	// cachedAccess is ld.global.nc, whose memory must not change at any time during the kernel.
	cachedAccess
)

// access is a thread's use of some memory. The time is zero if there was none.
type access struct {
	time   uint32
	thread uint16
	kind   accessKind
}

// cell holds the accesses to a word or a byte that a later one could race with. Two readers are enough to
// show a writer one that is not itself.
type cell struct{ write, earlyRead, lateRead access }

const pageBytes = 256

// page has a cell for each word, until something touches less than a word.
type page struct {
	words [pageBytes / 4]cell
	bytes *[pageBytes]cell
}

var idlePages = sync.Pool{New: func() any { return new(page) }}

// history holds the cells of some memory.
type history struct {
	firstPage int
	pages     []*page
}

func newHistory(start, end int) *history {
	return &history{firstPage: start / pageBytes, pages: make([]*page, end/pageBytes-start/pageBytes+1)}
}

func (h *history) forget() {
	if h == nil {
		return
	}
	for i, p := range h.pages {
		if p != nil {
			*p, h.pages[i] = page{}, nil
			idlePages.Put(p)
		}
	}
}

// cells takes an aligned access, which cannot straddle pages.
func (h *history) cells(offset, size int) []cell {
	if h == nil {
		return nil
	}
	entry := &h.pages[offset/pageBytes-h.firstPage]
	if *entry == nil {
		*entry = idlePages.Get().(*page)
	}
	p, offset := *entry, offset%pageBytes
	if p.bytes == nil {
		if size%4 == 0 {
			return p.words[offset/4 : (offset+size)/4]
		}
		p.bytes = new([pageBytes]cell)
		for i := range p.bytes {
			p.bytes[i] = p.words[i/4]
		}
	}
	return p.bytes[offset : offset+size]
}

// clocks has a time for each warp of a block.
type clocks [mostBlockThreads / warpSize]uint32

func (c *clocks) merge(other *clocks) {
	for i := range c {
		c[i] = max(c[i], other[i])
	}
}

// release is an atomic that followed a fence, and so published what its thread knew of its block's accesses.
type release struct {
	blockStart, fence uint32
	thread            uint16
	known             clocks
}

func (r *release) covers(a access) bool {
	return a.time >= r.blockStart && a.time < r.fence && (a.thread == r.thread || a.time < r.known[a.thread/warpSize])
}

// acquisition is an atomic of the current block that came after some releases.
type acquisition struct {
	by       access
	releases []release
}

type location struct {
	memory *Memory
	offset int
}

// ordering is a launch's logical time, which moves on at each synchronisation.
type ordering struct {
	now, blockStart uint32
	lastFence       uint32 // of any thread in the block; zero if there was none
	releases        map[location][]release
	acquisitions    []acquisition
}

func (o *ordering) tick() uint32 {
	o.now++
	return o.now
}

func (o *ordering) startBlock() {
	o.blockStart, o.lastFence, o.acquisitions = o.tick(), 0, o.acquisitions[:0]
}

// follows reports whether an earlier access is sure to come before the current thread's.
func (w *warp) follows(a access) bool {
	if a.time >= w.blockStart {
		return a.time < w.known[a.thread/warpSize%warpSize] || int(a.thread) == w.thread()
	}
	return a.time == 0 || w.hasAcquired(a)
}

func (w *warp) hasAcquired(a access) bool {
	for _, acquired := range w.acquisitions {
		for i := range acquired.releases {
			if acquired.releases[i].covers(a) && w.follows(acquired.by) {
				return true
			}
		}
	}
	return false
}

// synchronise notes an atomic on global memory.
func (w *warp) synchronise(b *buffer, offset int, writes bool) {
	at, self := location{b.Memory, offset}, w.stamp(atomicAccess)
	if earlier := w.releases[at]; len(earlier) > 0 {
		w.acquisitions = append(w.acquisitions, acquisition{self, earlier})
	}
	if writes && w.lastFence != 0 {
		if w.releases == nil {
			w.releases = map[location][]release{}
		}
		w.releases[at] = append(w.releases[at], release{w.blockStart, w.lastFence, self.thread, w.known})
	}
}

func (w *warp) stamp(kind accessKind) access { return access{w.now, uint16(w.thread()), kind} }

func (w *warp) conflicts(earlier access, kind accessKind) bool {
	return !w.follows(earlier) && (earlier.kind != atomicAccess || kind != atomicAccess)
}

func (w *warp) recordRead(b *buffer, offset, size int, kind accessKind) {
	cells, self := b.history.cells(offset, size), w.stamp(kind)
	for i := range cells {
		c := &cells[i]
		if w.conflicts(c.write, kind) {
			w.failRace(b, offset, "reads", "wrote", c.write)
		}
		if kind == cachedAccess && c.write.time != 0 {
			w.failCached(b, offset)
		}
		if w.follows(c.earlyRead) && c.earlyRead.kind != cachedAccess {
			c.earlyRead = self
		} else {
			c.lateRead = self
		}
	}
}

func (w *warp) recordWrite(b *buffer, offset, size int, kind accessKind, sameValue bool) {
	cells := b.history.cells(offset, size)
	for i := range cells {
		c := &cells[i]
		if !sameValue && w.conflicts(c.write, kind) {
			w.failRace(b, offset, "writes", "wrote", c.write)
		}
		for _, read := range [...]access{c.earlyRead, c.lateRead} {
			if w.conflicts(read, kind) {
				w.failRace(b, offset, "writes", "read", read)
			}
			if read.kind == cachedAccess {
				w.failCached(b, offset)
			}
		}
		c.write = w.stamp(kind)
	}
}

func (w *warp) failRace(b *buffer, offset int, does, did string, earlier access) {
	who := fmt.Sprintf("thread %d%s", earlier.thread, pick(earlier.time < w.blockStart, " of another block", ""))
	diag.Throwf("race: it %s offset %d of %s, which %s %s with no barrier between", does, offset-b.start, b.name, who, did)
}

func (w *warp) failCached(b *buffer, offset int) {
	diag.Throwf("race: the kernel both writes offset %d of %s and reads it with ld.global.nc", offset-b.start, b.name)
}

func fence(d *decoder) operation {
	d.oneOf("sc", "acq_rel")
	reachesGrid := d.require("cta", "gl", "gpu", "sys") != "cta"
	return func(w *warp, _ laneSet) {
		if reachesGrid {
			w.lastFence = w.tick()
		}
	}
}
