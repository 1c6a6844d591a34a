package ptxsim

import (
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

// pointer is an operand in brackets.
type pointer struct {
	space  space
	base   slot
	offset uint64
}

func (d *decoder) pointer(in space) pointer {
	o := d.next()
	if !o.isAddress {
		diag.Throwf("expected an address")
	}
	p := pointer{space: in, offset: uint64(o.offset)}
	if v := d.findVariable(o.name); v != nil && in == genericSpace {
		p.space = v.space
	}
	o.offset = 0
	p.base = d.slotOf(o, u64Type)
	return p
}

// addresses returns where each active thread points. They must all be defined.
func (w *warp) addresses(p pointer, active laneSet) (addresses [warpSize]uint64) {
	base := w.at(p.base)
	w.mustBeDefined(base, active, "the address")
	for lane := range active.all {
		addresses[lane] = base.values[lane] + p.offset
	}
	return addresses
}

// semantics says how an access takes part in synchronisation.
type semantics struct {
	kind     accessKind
	releases bool
}

// accessModifiers takes those that loads, stores and atomics share. Hints for the caches change nothing.
func (d *decoder) accessModifiers() (space, semantics) {
	in, _ := choose(d, spaces)
	order := d.oneOf("volatile", "relaxed", "acquire", "release", "acq_rel")
	scope := d.oneOf("cta", "gpu", "sys")
	s := semantics{releases: (order == "release" || order == "acq_rel") && scope != "cta"}
	if order != "" {
		s.kind = atomicAccess
	} else if d.flag("nc") {
		s.kind = cachedAccess
	}
	d.oneOf("weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt")
	d.modifiers = slices.DeleteFunc(d.modifiers, func(modifier string) bool {
		return strings.HasPrefix(modifier, "L1::") || strings.HasPrefix(modifier, "L2::")
	})
	return in, s
}

func (d *decoder) vectorLength() int {
	length, _ := choose(d, map[string]int{"v2": 2, "v4": 4})
	return max(length, 1)
}

func load(d *decoder) operation {
	in, how := d.accessModifiers()
	t := d.dtype()
	to := d.results(d.vectorLength())
	if in == paramSpace {
		return d.loadParam(t, to)
	}
	from, size := d.pointer(in), t.bytes()
	return func(w *warp, active laneSet) {
		addresses := w.addresses(from, active)
		var outs [4]*register
		for i, element := range to {
			outs[i] = w.at(element.slot)
			outs[i].defined |= active
		}
		for lane := range active.all {
			w.lane = lane
			b, offset := w.locate(from.space, addresses[lane], size*len(to), size*len(to))
			data, whole := b.data[offset:], b.isWritten(offset, size*len(to))
			for i, element := range to {
				outs[i].values[lane] = t.extend(getBits(data[i*size:][:size])) & element.mask
				if !whole && !w.isDefined(b, offset+i*size, size) {
					outs[i].defined &^= only(lane)
				}
			}
			w.recordRead(b, offset, size*len(to), how.kind)
			if how.kind == atomicAccess && b.space == globalSpace {
				w.synchronise(b, offset, false)
			}
		}
		w.Report.count(from.space, &addresses, active, size*len(to))
	}
}

func (d *decoder) loadParam(t dtype, to []target) operation {
	o := d.next()
	v := d.findVariable(o.name)
	if v == nil || v.space != paramSpace || len(to) != 1 || o.offset < 0 || o.offset+t.bytes() > v.size {
		diag.Throwf("it reads no parameter of the kernel")
	}
	return func(w *warp, active laneSet) { w.fill(to[0], active, t.extend(w.params[v.param]>>(8*o.offset))) }
}

func store(d *decoder) operation {
	in, how := d.accessModifiers()
	t, to := d.dtype(), d.pointer(in)
	from, size := d.sources(t, d.vectorLength()), t.bytes()
	return func(w *warp, active laneSet) {
		addresses := w.addresses(to, active)
		if how.releases {
			w.lastFence = w.tick()
		}
		for lane := range active.all {
			w.lane = lane
			b, offset := w.locate(to.space, addresses[lane], size*len(from), size*len(from))
			for i, element := range from {
				r := w.at(element)
				w.write(b, offset+i*size, size, r.values[lane], r.defined.has(lane), how.kind)
			}
			if how.kind == atomicAccess && b.space == globalSpace {
				w.synchronise(b, offset, true)
			}
		}
		w.Report.count(to.space, &addresses, active, size*len(from))
	}
}

// updates give the new value of memory on integers, from the old one and the sources.
var updates = map[string]func(t dtype, old, a, b uint64) uint64{
	"add":  func(_ dtype, old, a, _ uint64) uint64 { return old + a },
	"and":  func(_ dtype, old, a, _ uint64) uint64 { return old & a },
	"or":   func(_ dtype, old, a, _ uint64) uint64 { return old | a },
	"xor":  func(_ dtype, old, a, _ uint64) uint64 { return old ^ a },
	"min":  func(t dtype, old, a, _ uint64) uint64 { return pick(t.less(a, old), a, old) },
	"max":  func(t dtype, old, a, _ uint64) uint64 { return pick(t.less(old, a), a, old) },
	"inc":  func(_ dtype, old, a, _ uint64) uint64 { return pick(old >= a, 0, old+1) },
	"dec":  func(_ dtype, old, a, _ uint64) uint64 { return pick(old == 0 || old > a, a, old-1) },
	"exch": func(_ dtype, _, a, _ uint64) uint64 { return a },
	"cas":  func(_ dtype, old, a, b uint64) uint64 { return pick(old == a, b, old) },
}

// addFloats is the only update of floats. It flushes subnormal float32 values in global memory alone.
func addFloats(t dtype, in space, old, a uint64) (total uint64) {
	s := style{format: t.format, ftz: t.format == f32 && in == globalSpace}
	for shift := 0; shift < t.width; shift += t.format.width {
		total |= s.write(sum.apply(&s, s.read(old>>shift), s.read(a>>shift), 0)) << shift
	}
	return total
}

func atomic(returnsOld bool) row {
	return func(d *decoder) operation {
		in, how := d.accessModifiers()
		t, to := d.dtype(), d.targetNamed("_")
		name := d.require("add", "and", "or", "xor", "min", "max", "inc", "dec", "exch", "cas")
		if d.flag("noftz"); t.class == floating && name != "add" {
			diag.Throwf("floats can only be added")
		}
		if returnsOld {
			to = d.result()
		}
		at, update, size := d.pointer(in), updates[name], t.bytes()
		from := d.threeSources(slices.Repeat([]dtype{t}, pick(name == "cas", 2, 1))...)
		return func(w *warp, active laneSet) {
			addresses, out, first, second := w.addresses(at, active), w.at(to.slot), w.at(from[0]), w.at(from[1])
			w.mustBeDefined(first, active, "the value")
			w.mustBeDefined(second, active, "the value")
			if how.releases {
				w.lastFence = w.tick()
			}
			for lane := range active.all {
				w.lane = lane
				b, offset := w.locate(at.space, addresses[lane], size, size)
				old, defined := w.read(b, offset, size)
				value := update(t, old, first.values[lane], second.values[lane])
				if t.class == floating {
					value = addFloats(t, b.space, old, first.values[lane])
				}
				w.write(b, offset, size, value, defined || name == "exch", atomicAccess)
				out.values[lane] = old & to.mask
				out.define(only(lane), pick(defined, allLanes, 0))
				if b.space == globalSpace {
					w.synchronise(b, offset, true)
				}
			}
		}
	}
}
