package ptxsim

import (
	"math"
	"math/big"

	"github.com/kiln-aot/kiln/internal/diag"
)

func convert(d *decoder) operation {
	to := d.dtype()
	from := d.dtype()
	switch {
	case to.class != floating && from.class != floating:
		return d.lanewise(betweenIntegers(to, from, d.flag("sat")), from)
	case to.class != floating:
		return d.lanewise(d.floatToInteger(to, from), from)
	case from.class != floating:
		s := d.style(to)
		return d.lanewise(func(a, _, _ uint64) uint64 { return s.write(integerAsFloat(from, a)) }, from)
	}
	one := d.betweenFloats(to, from)
	if to.isPair() { // the first source goes in the upper half
		return d.lanewise(func(a, b, _ uint64) uint64 { return one(a)<<16 | one(b) }, from, from)
	}
	return d.lanewise(func(a, _, _ uint64) uint64 { return one(a) }, from)
}

// bounds returns an integer type's extremes, extended.
func (t dtype) bounds() (lowest, highest uint64) {
	if t.class == signed {
		return ^lowBits(t.width - 1), lowBits(t.width - 1)
	}
	return 0, t.mask()
}

func betweenIntegers(to, from dtype, saturates bool) scalar {
	lowest, highest := to.bounds()
	return func(a, _, _ uint64) uint64 {
		x := from.extend(a)
		switch {
		case !saturates:
			return to.extend(x)
		case from.class == signed && int64(x) < 0:
			return uint64(max(int64(x), int64(lowest)))
		}
		return min(x, highest)
	}
}

func (d *decoder) floatToInteger(to, from dtype) scalar {
	mode, s := mustChoose(d, integerRoundings, "rounding"), d.style(from)
	lowest, highest := to.bounds()
	// NaN becomes zero only if neither type has 64 bits.
	forNaN := pick(to.width == 64 || from.width == 64, to.extend(1<<(to.width-1)), 0)
	return func(a, _, _ uint64) uint64 {
		switch x := mode.toInteger(s.read(a)); {
		case x != x:
			return forNaN
		case x <= float64(int64(lowest)):
			return lowest
		case x >= float64(highest):
			return highest
		case x < 0:
			return uint64(int64(x))
		default:
			return uint64(x)
		}
	}
}

func integerAsFloat(t dtype, bits uint64) (nearest float64, shortfall int) {
	x := t.extend(bits)
	if nearest = pick(t.class == signed, float64(int64(x)), float64(x)); math.Abs(nearest) < 1<<53 {
		return nearest, 0
	}
	exact := pick(t.class == signed, new(big.Float).SetInt64(int64(x)), new(big.Float).SetUint64(x))
	return nearest, exact.Cmp(big.NewFloat(nearest))
}

func (d *decoder) betweenFloats(to, from dtype) func(uint64) uint64 {
	mode, toInteger := choose(d, integerRoundings)
	out, staysFinite := d.style(to), d.flag("satfinite")
	in := style{format: from.format, ftz: out.ftz && from.format == f32}
	out.ftz = out.ftz && to.format == f32
	largest := to.format.largest()
	return func(a uint64) uint64 {
		x := in.read(a)
		if toInteger {
			x = mode.toInteger(x)
		}
		if staysFinite && math.Abs(x) > largest {
			x = math.Copysign(largest, x)
		}
		return out.write(x, 0)
	}
}

// move copies a value, packs a vector into one, or unpacks it. The first element is the lowest.
func move(d *decoder) operation {
	t := d.dtype()
	if len(d.operands) != 2 {
		diag.Throwf("expected two operands")
	}
	if count := len(d.operands[0].elements); count > 0 {
		to, from, width := d.results(count), d.source(t), t.width/count
		return func(w *warp, active laneSet) {
			whole := w.at(from)
			for i, part := range to {
				out := w.at(part.slot)
				for lane := range active.all {
					out.values[lane] = whole.values[lane] >> (i * width) & part.mask
				}
				out.define(active, whole.defined)
			}
		}
	}
	count := max(len(d.operands[1].elements), 1)
	t.width /= count
	to, from := d.result(), d.sources(t, count)
	return func(w *warp, active laneSet) {
		whole := register{defined: allLanes}
		for i, part := range from {
			in := w.at(part)
			for lane := range active.all {
				whole.values[lane] |= in.values[lane] << (i * t.width) & to.mask
			}
			whole.defined &= in.defined
		}
		w.at(to.slot).assign(active, &whole)
	}
}
