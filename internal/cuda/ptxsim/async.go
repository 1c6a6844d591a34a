package ptxsim

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
)

// copyQueue holds one thread's asynchronous copies. Each lands as late as it may: at the wait that covers it.
type copyQueue struct {
	pending   []pendingCopy
	committed int // the number of groups
}

type pendingCopy struct {
	to           *buffer
	offset, size int
	data, states [16]byte
	group        int
}

func copyAsync(d *decoder) operation {
	d.require("async")
	switch d.oneOf("commit_group", "wait_group", "wait_all") {
	case "commit_group":
		return func(w *warp, active laneSet) { w.commitCopies(active) }
	case "wait_group":
		spared := d.immediate()
		return func(w *warp, active laneSet) { w.completeCopies(active, spared) }
	case "wait_all":
		return func(w *warp, active laneSet) {
			w.commitCopies(active)
			w.completeCopies(active, 0)
		}
	}
	bypassesL1 := d.require("ca", "cg") == "cg"
	d.require("shared", "shared::cta")
	d.require("global")
	d.oneOf("L2::64B", "L2::128B", "L2::256B")
	to, from, size := d.pointer(sharedSpace), d.pointer(globalSpace), d.immediate()
	if size != 16 && (bypassesL1 || size != 4 && size != 8) {
		diag.Throwf("it cannot copy %d bytes", size)
	}
	// The last operand is the number of bytes to read, or a predicate that says to read none.
	limit, ignores := d.constant(uint64(size)), false
	if len(d.operands) > 0 {
		_, t, _ := d.findRegister(d.operands[0].name)
		limit, ignores = d.source(u32Type), t.class == predicate
	}
	return func(w *warp, active laneSet) {
		targets, sources, limits := w.addresses(to, active), w.addresses(from, active), w.at(limit)
		w.mustBeDefined(limits, active, "the size of the source")
		var reading laneSet
		for lane := range active.all {
			count := int(limits.values[lane])
			if ignores {
				count = (1 - count) * size
			}
			w.lane, reading = lane, reading|pick(count > 0, only(lane), 0)
			w.startCopy(targets[lane], sources[lane], size, count)
		}
		w.Report.count(sharedSpace, &targets, active, size)
		w.Report.count(globalSpace, &sources, reading, size)
	}
}

// startCopy reads count bytes, and fills the rest of size with zeros.
func (w *warp) startCopy(to, from uint64, size, count int) {
	queue := &w.copies[w.lane]
	c := pendingCopy{size: size, group: queue.committed}
	setStates(c.states[:], written)
	switch {
	case count > size:
		diag.Throwf("the source's %d bytes are more than the %d to copy", count, size)
	case count > 0:
		b, offset := w.locate(globalSpace, from, count, size)
		w.recordRead(b, offset, count, plainAccess)
		copy(c.data[:], b.data[offset:offset+count])
		for i, state := range b.states[offset : offset+count] {
			if state != written {
				c.states[i], w.lastUnwritten = undefined, w.current
			}
		}
	case from%uint64(size) != 0:
		diag.Throwf("misaligned: the source, although it is not read, must be aligned to %d bytes", size)
	}
	c.to, c.offset = w.locate(sharedSpace, to, size, size)
	w.mustHaveArrived(c.to, c.offset, size)
	w.recordWrite(c.to, c.offset, size, plainAccess, false)
	setStates(c.to.states[c.offset:c.offset+size], arriving)
	queue.pending = append(queue.pending, c)
}

func (w *warp) commitCopies(active laneSet) {
	for lane := range active.all {
		w.copies[lane].committed++
	}
}

// completeCopies lands all groups but the latest ones. Other threads still need a barrier to see them.
func (w *warp) completeCopies(active laneSet, spared int) {
	for lane := range active.all {
		queue, done := &w.copies[lane], 0
		w.lane = lane
		for ; done < len(queue.pending) && queue.pending[done].group < queue.committed-spared; done++ {
			c := &queue.pending[done]
			copy(c.to.data[c.offset:], c.data[:c.size])
			copy(c.to.states[c.offset:], c.states[:c.size])
			w.recordWrite(c.to, c.offset, c.size, plainAccess, false)
		}
		queue.pending = slices.Delete(queue.pending, 0, done)
	}
}
