package regalloc

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

const (
	mostRegisters = 32
	none          = -1
)

// state says where every live value is.
type state struct {
	holders   [2][mostRegisters]loop.Reg
	values    []value
	freeSlots []int
}

type value struct {
	register int
	slot     int
	saved    bool // its slot is up to date
}

func (s *state) reset(count int) {
	s.values = slices.Repeat([]value{{register: none, slot: none}}, count)
}

func (s *state) inRegister(r loop.Reg) bool { return s.values[r].register != none }

func (a *allocator) class(r loop.Reg) Class { return ClassOf(a.kernel.Kind(r)) }

func (a *allocator) register(r loop.Reg) Operand {
	return Operand{Where: InRegister, Register: uint8(a.values[r].register), Value: &a.kernel.Registers[r]}
}

// home returns where a value is when it is not in a register.
func (a *allocator) home(r loop.Reg) Operand {
	described := &a.kernel.Registers[r]
	if described.Origin != loop.Computed {
		return Operand{Where: AtOrigin, Value: described}
	}
	return Operand{Where: InSlot, Slot: a.values[r].slot, Value: described}
}

func (a *allocator) move(to, from Operand) {
	a.emit(Instr{Op: loop.Move, Dst: to, Args: [3]Operand{from}})
}

func (a *allocator) assign(r loop.Reg, register uint8) Operand {
	a.holders[a.class(r)][register], a.values[r].register = r, int(register)
	return a.register(r)
}

func (a *allocator) unassign(r loop.Reg) {
	if a.inRegister(r) {
		a.holders[a.class(r)][a.values[r].register], a.values[r].register = 0, none
	}
}

func (a *allocator) release(r loop.Reg) {
	a.unassign(r)
	if slot := a.values[r].slot; slot != none {
		a.freeSlots, a.values[r].slot = append(a.freeSlots, slot), none
	}
}

// evict takes a value out of its register, saving it if it can't be had again otherwise.
func (a *allocator) evict(r loop.Reg) {
	if v := &a.values[r]; !v.saved && a.kernel.Registers[r].Origin == loop.Computed {
		if v.slot == none {
			v.slot = a.newSlot()
		}
		a.move(a.home(r), a.register(r))
		v.saved = true
	}
	a.unassign(r)
}

func (a *allocator) newSlot() int {
	if last := len(a.freeSlots) - 1; last >= 0 {
		slot := a.freeSlots[last]
		a.freeSlots = a.freeSlots[:last]
		return slot
	}
	a.program.Slots++
	return a.program.Slots - 1
}

// vacate returns a free register, evicting a value other than those in keep if it must.
func (a *allocator) vacate(class Class, keep []loop.Reg) uint8 {
	for _, register := range a.machine.Registers[class] {
		if a.holders[class][register] == 0 {
			return register
		}
	}
	var victim uint8
	furthest := -1
	for _, register := range a.machine.Registers[class] {
		holder := a.holders[class][register]
		if slices.Contains(keep, holder) {
			continue
		}
		distance := a.distance(holder)
		if a.kernel.Registers[holder].Origin != loop.Computed {
			distance *= 4 // it costs no store, and can often be read from memory for free
		}
		if distance > furthest {
			victim, furthest = register, distance
		}
	}
	a.evict(a.holders[class][victim])
	return victim
}

// fetch brings a value into a register.
func (a *allocator) fetch(r loop.Reg, keep []loop.Reg) Operand {
	if !a.inRegister(r) {
		a.move(a.assign(r, a.vacate(a.class(r), keep)), a.home(r))
	}
	return a.register(r)
}

// prepare chooses the values of a class that are in registers at the top of a loop.
func (a *allocator) prepare(body *span, class Class) {
	const forReloads = 2
	wanted := slices.DeleteFunc(slices.Clone(body.entering), func(r loop.Reg) bool {
		// Inner loops will choose for themselves, so an outer one keeps only the variables that it changes.
		return a.class(r) != class || body.hasLoops && !body.changes[r]
	})
	weight := func(r loop.Reg) int {
		if body.changes[r] {
			return 4 * body.uses[r]
		}
		return body.uses[r]
	}
	slices.SortStableFunc(wanted, func(x, y loop.Reg) int { return cmp.Compare(weight(y), weight(x)) })
	room := len(a.machine.Registers[class])
	if !body.hasLoops {
		room -= a.pressure(body, class)
	}
	if len(wanted) > room {
		variables := 0
		for _, r := range wanted {
			if body.changes[r] {
				variables++
			}
		}
		wanted = wanted[:min(len(wanted), max(room-forReloads, min(variables, room), 0))]
		room = 0
	}
	spare := room - len(wanted)
	for _, register := range a.machine.Registers[class] {
		switch holder := a.holders[class][register]; {
		case holder == 0 || slices.Contains(wanted, holder):
		case spare > 0 && !body.hasLoops:
			spare--
		default:
			a.evict(holder)
		}
	}
	for _, r := range wanted {
		a.fetch(r, wanted)
	}
	for _, holder := range a.holders[class] {
		if body.changes[holder] {
			a.values[holder].saved = false
		}
	}
}

// held is a value in a register at a point where paths join.
type held struct {
	value    loop.Reg
	register uint8
	saved    bool
}

func (a *allocator) snapshot() (all []held) {
	for _, holders := range a.holders {
		for register, holder := range holders {
			if holder != 0 {
				all = append(all, held{holder, uint8(register), a.values[holder].saved})
			}
		}
	}
	return all
}

// restore emits the moves that put the values that are still live where a snapshot had them.
func (a *allocator) restore(entry []held) {
	entry = slices.DeleteFunc(entry, func(h held) bool { return a.last[h.value] < a.position })
	for _, now := range a.snapshot() {
		stays := slices.ContainsFunc(entry, func(h held) bool { return h.value == now.value })
		if !stays {
			a.evict(now.value)
		}
	}
	for _, h := range entry {
		if a.values[h.value].register != int(h.register) {
			if blocker := a.holders[a.class(h.value)][h.register]; blocker != 0 {
				a.evict(blocker)
			}
			from := a.home(h.value)
			if a.inRegister(h.value) {
				from = a.register(h.value)
				a.unassign(h.value)
			}
			a.move(a.assign(h.value, h.register), from)
		}
	}
	for _, h := range entry {
		a.values[h.value].saved = a.values[h.value].saved && h.saved
	}
}
