package ptxsim

import (
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

type class int

const (
	untyped class = iota
	unsigned
	signed
	floating
	predicate
)

// dtype is the type of an operand. A float twice as wide as its format holds two values.
type dtype struct {
	class  class
	width  int
	format *format
}

var (
	predType = dtype{class: predicate, width: 1}
	u32Type  = dtype{class: unsigned, width: 32}
	u64Type  = dtype{class: unsigned, width: 64}
)

var dtypes = map[string]dtype{
	"b8": {untyped, 8, nil}, "b16": {untyped, 16, nil}, "b32": {untyped, 32, nil}, "b64": {untyped, 64, nil},
	"u8": {unsigned, 8, nil}, "u16": {unsigned, 16, nil}, "u32": u32Type, "u64": u64Type,
	"s8": {signed, 8, nil}, "s16": {signed, 16, nil}, "s32": {signed, 32, nil}, "s64": {signed, 64, nil},
	"f16": {floating, 16, f16}, "bf16": {floating, 16, bf16},
	"f16x2": {floating, 32, f16}, "bf16x2": {floating, 32, bf16},
	"tf32": {floating, 32, tf32}, "f32": {floating, 32, f32}, "f64": {floating, 64, f64},
	"pred": predType,
}

func typeNamed(word string) dtype {
	t, ok := dtypes[strings.TrimPrefix(word, ".")]
	if !ok {
		diag.Throwf("the simulator lacks the type %s", word)
	}
	return t
}

func (t dtype) bytes() int   { return t.width / 8 }
func (t dtype) mask() uint64 { return lowBits(t.width) }
func (t dtype) isPair() bool { return t.class == floating && t.width > t.format.width }

func lowBits(count int) uint64 { return 1<<uint(count) - 1 }

// extend widens a value to 64 bits, with its sign if the type has one.
func (t dtype) extend(x uint64) uint64 {
	spare := uint(64-t.width) & 63
	if t.class == signed {
		return uint64(int64(x<<spare) >> spare)
	}
	return x << spare >> spare
}

// less orders two integers.
func (t dtype) less(a, b uint64) bool {
	if t.class == signed {
		return int64(t.extend(a)) < int64(t.extend(b))
	}
	return a < b
}

// decoder turns one statement into an instruction. Whatever it does not take from the statement is an error.
type decoder struct {
	*parser
	instruction
	modifiers []string
	operands  []operand
}

func (d *decoder) decode(word string) {
	parts := strings.Split(word, ".")
	row, known := instructions[parts[0]]
	if !known {
		diag.Throwf("the simulator lacks the instruction %s; add a row to its table", word)
	}
	d.modifiers = parts[1:]
	if err := diag.Try(func() { d.execute = row(d) }); err != nil {
		diag.Throwf("%s: %w", d.text, err)
	}
	if len(d.modifiers) > 0 {
		diag.Throwf("%s: the simulator lacks the modifier .%s here", d.text, d.modifiers[0])
	}
	if len(d.operands) > 0 {
		diag.Throwf("%s: too many operands", d.text)
	}
}

// oneOf takes whichever of the modifiers comes first, or returns "".
func (d *decoder) oneOf(names ...string) string {
	for i, modifier := range d.modifiers {
		if slices.Contains(names, modifier) {
			d.modifiers = slices.Delete(d.modifiers, i, i+1)
			return modifier
		}
	}
	return ""
}

func (d *decoder) flag(name string) bool { return d.oneOf(name) != "" }

func (d *decoder) require(names ...string) string {
	found := d.oneOf(names...)
	if found == "" {
		diag.Throwf("the simulator knows it only with .%s", strings.Join(names, " or ."))
	}
	return found
}

// choose takes the modifier that is a key of the table.
func choose[T any](d *decoder, table map[string]T) (entry T, found bool) {
	for _, modifier := range d.modifiers {
		if entry, found = table[modifier]; found {
			d.flag(modifier)
			break
		}
	}
	return entry, found
}

func mustChoose[T any](d *decoder, table map[string]T, what string) T {
	entry, found := choose(d, table)
	if !found {
		diag.Throwf("it has no %s that the simulator knows", what)
	}
	return entry
}

func (d *decoder) dtype() dtype { return mustChoose(d, dtypes, "type") }

func (d *decoder) next() operand {
	if len(d.operands) == 0 {
		diag.Throwf("too few operands")
	}
	o := d.operands[0]
	d.operands = d.operands[1:]
	return o
}

// vector takes an operand of so many elements.
func (d *decoder) vector(count int) []operand {
	o := d.next()
	if o.elements == nil {
		o.elements = []operand{o}
	}
	if len(o.elements) != count {
		diag.Throwf("expected %d elements, not %d", count, len(o.elements))
	}
	return o.elements
}

// target is a register to write. A value is cut to the register's width.
type target struct {
	slot slot
	mask uint64
}

func (d *decoder) targetNamed(name string) target {
	if name == "_" || name == "" {
		return target{slot: d.newSlot()}
	}
	at, t, found := d.findRegister(name)
	if !found {
		diag.Throwf("%s is not a register", name)
	}
	return target{at, t.mask()}
}

func (d *decoder) result() target { return d.results(1)[0] }

func (d *decoder) results(count int) (targets []target) {
	for _, o := range d.vector(count) {
		if o.name == "" || o.second != "" || o.isAddress {
			diag.Throwf("a result must be one register")
		}
		targets = append(targets, d.targetNamed(o.name))
	}
	return targets
}

func (d *decoder) source(t dtype) slot { return d.sources(t, 1)[0] }

func (d *decoder) sources(t dtype, count int) (slots []slot) {
	for _, o := range d.vector(count) {
		if o.negated || o.isAddress || o.offset != 0 && d.findVariable(o.name) == nil {
			diag.Throwf("expected a plain value")
		}
		slots = append(slots, d.slotOf(o, t))
	}
	return slots
}

func (d *decoder) slotOf(o operand, t dtype) slot {
	if o.name == "" {
		return d.constant(o.value.as(t))
	}
	if at, _, found := d.findRegister(o.name); found {
		return at
	}
	if v := d.findVariable(o.name); v != nil && v.space != paramSpace {
		return d.constant((d.addressOf(v) + uint64(o.offset)) & t.mask())
	}
	value, found := specialRegisters[o.name]
	if !found {
		diag.Throwf("%s is not declared", o.name)
	}
	if _, used := d.specials[o.name]; !used {
		d.specials[o.name] = d.newSlot()
		d.kernel.specials = append(d.kernel.specials, specialUse{d.specials[o.name], value})
	}
	return d.specials[o.name]
}

func (d *decoder) constant(bits uint64) slot {
	if _, known := d.constants[bits]; !known {
		filled := register{defined: allLanes}
		for lane := range filled.values {
			filled.values[lane] = bits
		}
		d.constants[bits] = ^slot(len(d.kernel.constants))
		d.kernel.constants = append(d.kernel.constants, filled)
	}
	return d.constants[bits]
}

func (d *decoder) immediate() int {
	o := d.next()
	if o.name != "" || o.value.format != nil {
		diag.Throwf("expected an integer")
	}
	return int(o.value.bits)
}

// condition is a predicate or its opposite.
type condition struct {
	slot    slot
	negated bool
}

func (d *decoder) condition(o operand) condition { return condition{d.slotOf(o, predType), o.negated} }

// scalar computes one thread's result from its sources, which are not extended. Spare ones are zero.
type scalar func(a, b, c uint64) uint64

// lanewise takes a result and sources of the given types, and applies f in each thread.
func (d *decoder) lanewise(f scalar, types ...dtype) operation {
	to, from := d.result(), d.threeSources(types...)
	return func(w *warp, active laneSet) {
		out, a, b, c := w.at(to.slot), w.at(from[0]), w.at(from[1]), w.at(from[2])
		for lane := range active.all {
			out.values[lane] = f(a.values[lane], b.values[lane], c.values[lane]) & to.mask
		}
		out.define(active, a.defined&b.defined&c.defined)
	}
}

func (d *decoder) threeSources(types ...dtype) [3]slot {
	zero := d.constant(0)
	from := [3]slot{zero, zero, zero}
	for i, t := range types {
		from[i] = d.source(t)
	}
	return from
}
