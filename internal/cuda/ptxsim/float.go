package ptxsim

import (
	"math"
	"math/big"
	"slices"
)

// style holds the modifiers that say how a float instruction reads its sources and writes its result.
type style struct {
	format         *format
	mode           rounding
	ftz, sat, relu bool
}

func (d *decoder) style(t dtype) style {
	mode, _ := choose(d, floatRoundings)
	return style{format: t.format, mode: mode, ftz: d.flag("ftz"), sat: d.flag("sat"), relu: d.flag("relu")}
}

func (s *style) read(bits uint64) float64 {
	if s.ftz {
		return s.format.flush(s.format.decode(bits))
	}
	return s.format.decode(bits)
}

func (s *style) write(nearest float64, shortfall int) uint64 {
	x := s.format.round(nearest, shortfall, s.mode)
	if s.ftz {
		x = s.format.flush(x)
	}
	switch {
	case s.sat && !(x > 0), s.relu && x <= 0:
		x = 0
	case s.sat:
		x = min(x, 1)
	}
	return s.format.encode(x)
}

// floatwise is lanewise for sources of one float type, which may hold pairs.
func (d *decoder) floatwise(t dtype, arity int, f scalar) operation {
	if single := f; t.isPair() {
		f = func(a, b, c uint64) uint64 {
			return single(a>>16, b>>16, c>>16)<<16 | single(a&0xffff, b&0xffff, c&0xffff)
		}
	}
	return d.lanewise(f, slices.Repeat([]dtype{t}, arity)...)
}

// arithmetic is a correctly rounded operation. It returns the float64 nearest to its result and, unless
// the style has no use for it, the sign of what that falls short by.
type arithmetic struct {
	arity int
	apply func(s *style, a, b, c float64) (nearest float64, shortfall int)
}

var (
	fused      = &arithmetic{3, multiplyAdd}
	sum        = &arithmetic{2, func(s *style, a, b, _ float64) (float64, int) { return multiplyAdd(s, a, 1, b) }}
	difference = &arithmetic{2, func(s *style, a, b, _ float64) (float64, int) { return multiplyAdd(s, b, -1, a) }}
	multiple   = &arithmetic{2, func(s *style, a, b, _ float64) (float64, int) {
		return multiplyAdd(s, a, b, math.Copysign(0, a*b))
	}}
	quotient   = &arithmetic{2, func(s *style, a, b, _ float64) (float64, int) { return ratio(s, a, b) }}
	reciprocal = &arithmetic{1, func(s *style, a, _, _ float64) (float64, int) { return ratio(s, 1, a) }}
	squareRoot = &arithmetic{1, func(s *style, a, _, _ float64) (float64, int) {
		root := math.Sqrt(a)
		if s.mode == nearestEven || !allFinite(root) {
			return root, 0
		}
		return root, exactSign(-root, root, a, 0)
	}}
)

func multiplyAdd(s *style, a, b, c float64) (nearest float64, shortfall int) {
	nearest = math.FMA(a, b, c)
	if s.mode == downward { // there, terms that cancel give -0
		nearest = -math.FMA(-a, b, -c)
	}
	switch {
	case s.format != f64: // the product is exact, so the error of the sum can be recovered
		product := float64(a * b)
		addend := nearest - product
		return nearest, sign((product - (nearest - addend)) + (c - addend))
	case s.mode == nearestEven || !allFinite(a, b, c):
		return nearest, 0
	case !allFinite(nearest):
		return nearest, -sign(nearest)
	}
	return nearest, exactSign(a, b, c, -nearest)
}

func ratio(s *style, a, b float64) (nearest float64, shortfall int) {
	nearest = a / b
	switch {
	case s.mode == nearestEven || b == 0 || !allFinite(a, b): // a float64 has enough bits to be rounded again
		return nearest, 0
	case !allFinite(nearest):
		return nearest, -sign(nearest)
	}
	return nearest, exactSign(-nearest, b, a, 0) * sign(b)
}

func allFinite(values ...float64) bool {
	return !slices.ContainsFunc(values, func(x float64) bool { return x != x || math.IsInf(x, 0) })
}

// exactSign returns the sign of a*b + c + d.
func exactSign(a, b, c, d float64) int {
	const enoughBits = 4400
	total := new(big.Float).SetPrec(enoughBits).Mul(big.NewFloat(a), big.NewFloat(b))
	return total.Add(total, big.NewFloat(c)).Add(total, big.NewFloat(d)).Sign()
}

// rounded gives the approximate forms of an instruction the exact result, which is within their bounds.
func rounded(op *arithmetic) row {
	return func(d *decoder) operation {
		t := d.dtype()
		s := d.style(t)
		viaReciprocal := d.oneOf("approx", "full") == "approx" && op == quotient
		general := func(a, b, c uint64) uint64 {
			x, y := s.read(a), s.read(b)
			if viaReciprocal && math.Abs(y) > 0x1p126 { // the reciprocal is subnormal, and is flushed
				return s.write(x*math.Copysign(0, y), 0)
			}
			return s.write(op.apply(&s, x, y, s.read(c)))
		}
		if op == fused && s == (style{format: f32, ftz: s.ftz}) {
			return d.fusedFloat32(t, general)
		}
		return d.floatwise(t, op.arity, general)
	}
}

// fusedFloat32 is a shortcut for the instruction on which models spend their time. It leaves to the general
// form the subnormal sources, and the results that are not normal or that would be rounded twice.
func (d *decoder) fusedFloat32(t dtype, general scalar) operation {
	to, from := d.result(), d.threeSources(t, t, t)
	isSubnormal := func(bits uint64) bool { return uint32(bits)<<1-1 < 1<<24-1 }
	return func(w *warp, active laneSet) {
		out, left, right, addend := w.at(to.slot), w.at(from[0]), w.at(from[1]), w.at(from[2])
		for lane := range active.all {
			a, b, c := left.values[lane], right.values[lane], addend.values[lane]
			x := float64(asFloat32(a))*float64(asFloat32(b)) + float64(asFloat32(c))
			isTie := math.Float64bits(x)&(1<<29-1) == 1<<28
			if (math.Abs(x) >= 0x1p-126 || x == 0) && !isTie && !isSubnormal(a) && !isSubnormal(b) && !isSubnormal(c) {
				out.values[lane] = uint64(math.Float32bits(float32(x)))
			} else {
				out.values[lane] = general(a, b, c)
			}
		}
		out.define(active, left.defined&right.defined&addend.defined)
	}
}

func asFloat32(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }

func approximate(f func(float64) float64) row {
	return func(d *decoder) operation {
		d.require("approx")
		t := d.dtype()
		s := d.style(t)
		return d.floatwise(t, 1, func(a, _, _ uint64) uint64 { return s.write(f(s.read(a)), 0) })
	}
}

// extreme ignores one NaN, unless it has the modifier .NaN.
func extreme(choose func(a, b float64) float64) row {
	return func(d *decoder) operation {
		t := d.dtype()
		s, keepsNaN := d.style(t), d.flag("NaN")
		return d.floatwise(t, 2, func(a, b, _ uint64) uint64 {
			x, y := s.read(a), s.read(b)
			if x != x || y != y {
				return s.write(pick(keepsNaN, math.NaN(), pick(x != x, y, x)), 0)
			}
			return s.write(choose(x, y), 0)
		})
	}
}

func negate(x float64) float64 { return -x }

// resign changes a sign. It is arithmetic, not an operation on bits: it does not flip the sign of a NaN.
func resign(f func(float64) float64) row {
	return func(d *decoder) operation {
		t := d.dtype()
		s := d.style(t)
		return d.floatwise(t, 1, func(a, _, _ uint64) uint64 {
			x := s.read(a)
			return s.write(pick(x != x, x, f(x)), 0)
		})
	}
}

// copySign takes the sign from its first source, unlike C's.
func copySign(d *decoder) operation {
	t := d.dtype()
	signBit := t.format.signBit()
	return d.lanewise(func(a, b, _ uint64) uint64 { return a&signBit | b&^signBit }, t, t)
}

var properties = map[string]func(f *format, x float64) bool{
	"finite":     func(_ *format, x float64) bool { return allFinite(x) },
	"infinite":   func(_ *format, x float64) bool { return math.IsInf(x, 0) },
	"number":     func(_ *format, x float64) bool { return x == x },
	"notanumber": func(_ *format, x float64) bool { return x != x },
	"normal":     func(f *format, x float64) bool { return allFinite(x) && f.flush(x) == x }, // zero counts
	"subnormal":  func(f *format, x float64) bool { return allFinite(x) && f.flush(x) != x },
}

func testProperty(d *decoder) operation {
	t, holds := d.dtype(), mustChoose(d, properties, "property")
	return d.lanewise(func(a, _, _ uint64) uint64 { return truth(holds(t.format, t.format.decode(a))) }, t)
}
