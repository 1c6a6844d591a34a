package mathx

import "math"

// decompose returns e and f such that x = 2**e * (1+f) and 1+f lies in [sqrt(1/2), sqrt(2)), for a positive normal x.
func decompose[V any](m Arith[V], x V) (e, f V) {
	bits := fractionBits.in(m)
	one, sqrtHalf := m.Const(1), m.Const(math.Sqrt2/2)
	// The offset makes the exponent field step at sqrt(2) rather than at 2.
	offset := pick(m.Wide(),
		math.Float64bits(1)-math.Float64bits(math.Sqrt2/2),
		uint64(math.Float32bits(1)-math.Float32bits(math.Sqrt2/2)))
	shifted := m.IntAdd(x, m.Bits(offset))
	e = exponent[V]{m.Or(m.ShiftRight(shifted, bits), m.Const(rounder.in(m)))}.value(m)
	return e, m.Sub(m.IntAdd(m.And(shifted, m.Bits(1<<bits-1)), sqrtHalf), one)
}

// decomposeSubnormal is decompose for any positive finite x.
func decomposeSubnormal[V any](m Arith[V], x V) (e, f V) {
	subnormal := m.Less(x, m.Const(minNormal.in(m)))
	e, f = decompose(m, m.Select(subnormal, m.Mul(x, m.Const(0x1p64)), x))
	return m.Select(subnormal, m.Sub(e, m.Const(64)), e), f
}

// logOfParts returns log(2**e * (1+f)).
//
// With s = f/(2+f), log(1+f) = 2*atanh(s) = 2s + s³*tail. Writing 2s as f - s*f leaves the exact f as the leading
// term, so the rounding of s hardly matters.
func logOfParts[V any](m Arith[V], e, f V) V {
	s := m.Div(f, m.Add(f, m.Const(2)))
	square := m.Mul(s, s)
	sum := m.MulAdd(s, m.Sub(m.Mul(square, evaluate(m, logTail, square)), f), f)
	sum = m.MulAdd(e, m.Const(ln2Low.in(m)), sum)
	return m.MulAdd(e, m.Const(ln2High.in(m)), sum)
}

// withLogEdges corrects y = log(x) where x is not positive and finite.
func withLogEdges[V any](m Arith[V], x, y V) V {
	zero := m.Const(0)
	y = m.Select(m.Less(x, m.Const(math.Inf(1))), y, x)
	y = m.Select(m.Less(x, zero), m.Const(math.NaN()), y)
	return m.Select(m.Equal(x, zero), m.Const(math.Inf(-1)), y)
}

// Log returns the natural logarithm of x.
func Log[V any](m Arith[V], x V) V {
	e, f := decomposeSubnormal(m, x)
	return withLogEdges(m, x, logOfParts(m, e, f))
}

// Log1p returns log(1+x), and keeps its relative accuracy near zero.
func Log1p[V any](m Arith[V], x V) V {
	one := m.Const(1)
	sum := m.Add(x, one)
	e, f := decompose(m, sum)
	// What rounding took from the sum goes back into f. It is 0 long before e reaches the limit that keeps 2**-e valid.
	lost := m.Sub(x, m.Sub(sum, one))
	f = m.MulAdd(lost, powerOfTwo(m, m.Sub(m.Const(0), m.Min(m.Const(64), e))), f)
	return identityNearZero(m, x, withLogEdges(m, sum, logOfParts(m, e, f)))
}
