package ptxsim

import "github.com/kiln-aot/kiln/internal/diag"

// members takes the operand that names the threads which execute an instruction together. Those that have
// exited are excused.
func (d *decoder) members() slot {
	masks := d.source(u32Type)
	d.partners = func(w *warp, active laneSet) (needed laneSet) {
		r := w.at(masks)
		w.mustBeDefined(r, active, "the mask of members")
		for lane := range active.all {
			named := laneSet(r.values[lane])
			if !named.has(lane) {
				w.lane = lane
				diag.Throwf("the thread is not among the members %#08x", named)
			}
			needed |= named
		}
		return needed & w.live
	}
	return masks
}

// shuffleSources give the lane to read, from the reader's, the operand, and the bits that pick a segment.
var shuffleSources = map[string]func(lane, operand, segment int) int{
	"up":   func(lane, operand, _ int) int { return lane - operand },
	"down": func(lane, operand, _ int) int { return lane + operand },
	"bfly": func(lane, operand, _ int) int { return lane ^ operand },
	"idx":  func(lane, operand, segment int) int { return lane&segment | operand&^segment },
}

func shuffle(d *decoder) operation {
	d.require("sync")
	d.require("b32")
	mode, names := d.require("up", "down", "bfly", "idx"), d.next()
	to, inRange, sourceOf := d.targetNamed(names.name), d.targetNamed(names.second), shuffleSources[mode]
	from, members := d.threeSources(u32Type, u32Type, u32Type), d.members()
	return func(w *warp, active laneSet) {
		in, operands, controls, masks := w.at(from[0]), w.at(from[1]), w.at(from[2]), w.at(members)
		values, valid := &w.scratch[0], &w.scratch[1]
		values.defined, valid.defined = 0, operands.defined&controls.defined
		for lane := range active.all {
			control := int(controls.values[lane])
			segment := control >> 8 & 31
			bound := lane&segment | control&31&^segment
			source := sourceOf(lane, int(operands.values[lane]&31), segment)
			within := pick(mode == "up", source >= bound, source <= bound)
			source = pick(within, source, lane)
			values.values[lane], valid.values[lane] = in.values[source], truth(within)
			if (in.defined & active & laneSet(masks.values[lane])).has(source) {
				values.defined |= only(lane) & valid.defined
			}
		}
		w.at(to.slot).assign(active, values)
		w.at(inRange.slot).assign(active, valid)
	}
}

// acrossMembers gives each thread a function of its fellow members' values in one register.
func acrossMembers(to target, from, members slot, f func(w *warp, group laneSet) uint64) operation {
	return func(w *warp, active laneSet) {
		out, masks := &w.scratch[0], w.at(members)
		var group laneSet
		var result uint64
		for lane := range active.all {
			if own := laneSet(masks.values[lane]) & active; own != group {
				group, result = own, f(w, own)&to.mask
			}
			out.values[lane] = result
			out.define(only(lane), pick(group&^w.at(from).defined == 0, allLanes, 0))
		}
		w.at(to.slot).assign(active, out)
	}
}

var ballots = map[string]func(ayes, group laneSet) uint64{
	"all":    func(ayes, group laneSet) uint64 { return truth(ayes == group) },
	"any":    func(ayes, _ laneSet) uint64 { return truth(ayes != 0) },
	"uni":    func(ayes, group laneSet) uint64 { return truth(ayes == group || ayes == 0) },
	"ballot": func(ayes, _ laneSet) uint64 { return uint64(ayes) },
}

func vote(d *decoder) operation {
	d.require("sync")
	d.dtype()
	outcome, to, question := mustChoose(d, ballots, "mode"), d.result(), d.condition(d.next())
	return acrossMembers(to, question.slot, d.members(), func(w *warp, group laneSet) uint64 {
		return outcome(w.holds(question)&group, group)
	})
}

func reduceWarp(d *decoder) operation {
	d.require("sync")
	t := dtypes[d.require("u32", "s32", "b32")]
	combine, to, from := mustChoose(d, updates, "operation"), d.result(), d.source(t)
	return acrossMembers(to, from, d.members(), func(w *warp, group laneSet) uint64 {
		values := &w.at(from).values
		total := values[group.first()]
		for lane := range (group & (group - 1)).all {
			total = combine(t, total, values[lane], 0) & t.mask()
		}
		return total
	})
}

func activeMask(d *decoder) operation {
	d.dtype()
	to := d.result()
	return func(w *warp, active laneSet) { w.fill(to, active, uint64(active)) }
}
