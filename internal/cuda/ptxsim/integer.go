package ptxsim

import (
	"math"
	"math/bits"
	"slices"
)

// integer is a row whose sources, one or two, have the instruction's type.
func integer(arity int, f func(t dtype, a, b uint64) uint64) row {
	return func(d *decoder) operation {
		t := d.dtype()
		return d.lanewise(func(a, b, _ uint64) uint64 { return f(t, a, b) }, slices.Repeat([]dtype{t}, arity)...)
	}
}

func saturating(f func(a, b uint64) uint64) row {
	return func(d *decoder) operation {
		t := d.dtype()
		if d.flag("sat") {
			return d.lanewise(func(a, b, _ uint64) uint64 {
				return uint64(min(max(int64(f(t.extend(a), t.extend(b))), math.MinInt32), math.MaxInt32))
			}, t, t)
		}
		return d.lanewise(func(a, b, _ uint64) uint64 { return f(a, b) }, t, t)
	}
}

func multiply(withAddend bool) row {
	return func(d *decoder) operation {
		t := d.dtype()
		addend := t
		var f scalar
		switch d.require("lo", "hi", "wide") {
		case "lo":
			f = func(a, b, c uint64) uint64 { return a*b + c }
		case "wide":
			addend.width *= 2
			f = func(a, b, c uint64) uint64 { return t.extend(a)*t.extend(b) + c }
		default:
			f = func(a, b, c uint64) uint64 { return highProduct(t, a, b) + c }
		}
		if withAddend {
			return d.lanewise(f, t, t, addend)
		}
		return d.lanewise(f, t, t)
	}
}

func highProduct(t dtype, a, b uint64) uint64 {
	if t.width < 64 {
		return t.extend(a) * t.extend(b) >> t.width
	}
	high, _ := bits.Mul64(a, b)
	return high - pick(t.less(a, 0), b, 0) - pick(t.less(b, 0), a, 0)
}

// divide leaves the result undefined where the divisor is zero.
func divide(remainder bool) row {
	return func(d *decoder) operation {
		t := d.dtype()
		to, from := d.result(), d.threeSources(t, t)
		return func(w *warp, active laneSet) {
			out, left, right := w.at(to.slot), w.at(from[0]), w.at(from[1])
			defined := left.defined & right.defined
			for lane := range active.all {
				a, b := t.extend(left.values[lane]), t.extend(right.values[lane])
				switch {
				case b == 0:
					defined &^= only(lane)
				case t.class == signed:
					out.values[lane] = uint64(pick(remainder, int64(a)%int64(b), int64(a)/int64(b))) & to.mask
				default:
					out.values[lane] = pick(remainder, a%b, a/b)
				}
			}
			out.define(active, defined)
		}
	}
}

// connective is a bitwise operator. One operand with the deciding value makes the other irrelevant.
type connective struct {
	apply       func(a, b uint64) uint64
	canDecide   bool
	decidingBit uint64
}

var connectives = map[string]connective{
	"and": {func(a, b uint64) uint64 { return a & b }, true, 0},
	"or":  {func(a, b uint64) uint64 { return a | b }, true, 1},
	"xor": {func(a, b uint64) uint64 { return a ^ b }, false, 0},
}

func (c connective) combine(out, a, b *register, mask uint64, active laneSet) {
	defined := a.defined & b.defined
	if c.canDecide {
		deciding := c.decidingBit * mask
		for lane := range (active &^ defined).all {
			if a.defined.has(lane) && a.values[lane] == deciding || b.defined.has(lane) && b.values[lane] == deciding {
				defined |= only(lane)
			}
		}
	}
	for lane := range active.all {
		out.values[lane] = c.apply(a.values[lane], b.values[lane]) & mask
	}
	out.define(active, defined)
}

func logic(name string) row {
	return func(d *decoder) operation {
		t, c := d.dtype(), connectives[name]
		to, from := d.result(), d.threeSources(t, t)
		return func(w *warp, active laneSet) { c.combine(w.at(to.slot), w.at(from[0]), w.at(from[1]), to.mask, active) }
	}
}

// PTX clamps the amount of a shift to the width, which has the same effect as Go's unbounded shifts.
func shiftLeft(d *decoder) operation {
	return d.lanewise(func(a, amount, _ uint64) uint64 { return a << amount }, d.dtype(), u32Type)
}

func shiftRight(d *decoder) operation {
	t := d.dtype()
	if t.class == signed {
		return d.lanewise(func(a, amount, _ uint64) uint64 { return uint64(int64(t.extend(a)) >> amount) }, t, u32Type)
	}
	return d.lanewise(func(a, amount, _ uint64) uint64 { return a >> amount }, t, u32Type)
}

func funnelShift(d *decoder) operation {
	t, left, wraps := d.dtype(), d.require("l", "r") == "l", d.require("wrap", "clamp") == "wrap"
	return d.lanewise(func(low, high, amount uint64) uint64 {
		both, amount := high<<32|low, pick(wraps, amount%32, min(amount, 32))
		return pick(left, both<<amount>>32, both>>amount)
	}, t, t, u32Type)
}

func findBit(d *decoder) operation {
	t, asShift := d.dtype(), d.flag("shiftamt")
	return d.lanewise(func(a, _, _ uint64) uint64 {
		position := bits.Len64(pick(t.less(a, 0), ^a&t.mask(), a)) - 1
		return uint64(pick(asShift && position >= 0, t.width-1-position, position))
	}, t)
}

func extractBits(d *decoder) operation {
	t := d.dtype()
	return d.lanewise(func(a, position, length uint64) uint64 {
		position, length = position&0xff, length&0xff
		if length == 0 {
			return 0
		}
		field := dtype{class: t.class, width: int(min(length, 64))}
		return field.extend(pick(t.class == signed, uint64(int64(t.extend(a))>>position), a>>position))
	}, t, u32Type, u32Type)
}

func insertBits(d *decoder) operation {
	t := d.dtype()
	to, from, last := d.result(), d.threeSources(t, t, u32Type), d.source(u32Type)
	return func(w *warp, active laneSet) {
		out, field, base, position, length := w.at(to.slot), w.at(from[0]), w.at(from[1]), w.at(from[2]), w.at(last)
		for lane := range active.all {
			shift := position.values[lane] & 0xff
			replaced := lowBits(int(length.values[lane]&0xff)) << shift
			out.values[lane] = (base.values[lane]&^replaced | field.values[lane]<<shift&replaced) & to.mask
		}
		out.define(active, field.defined&base.defined&position.defined&length.defined)
	}
}

func lookUpLogic(d *decoder) operation {
	var table int
	t := d.dtype()
	execute := d.lanewise(func(a, b, c uint64) (result uint64) {
		for entry := range 8 {
			if table>>entry&1 != 0 {
				result |= pick(entry&4 != 0, a, ^a) & pick(entry&2 != 0, b, ^b) & pick(entry&1 != 0, c, ^c)
			}
		}
		return result
	}, t, t, t)
	table = d.immediate()
	return execute
}

func permuteBytes(d *decoder) operation {
	t := d.dtype()
	return d.lanewise(func(low, high, selectors uint64) (result uint64) {
		for i := range 4 {
			selector := selectors >> (4 * i)
			chosen := uint8((high<<32 | low) >> (8 * (selector & 7)))
			if selector&8 != 0 {
				chosen = uint8(int8(chosen) >> 7)
			}
			result |= uint64(chosen) << (8 * i)
		}
		return result
	}, t, t, t)
}
