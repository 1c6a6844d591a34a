package mathx

import "math"

// Pow returns x**y, with the special cases of C's pow. Small powers are exact whenever the type can hold them.
func Pow[V any](m Arith[V], x, y V) V {
	zero, one := m.Const(0), m.Const(1)
	// From this even integer on, every base but 1 and -1 overflows or underflows, as it does for an infinite y.
	y = clamp(m, m.Const(-0x1p70), y, m.Const(0x1p70))
	magnitude := powOfMagnitude(m, abs(m, x), y)

	ifInteger := m.Select(isEven(m, y), magnitude, m.Or(magnitude, signOf(m, x)))
	ifFraction := m.Select(m.Less(x, zero), m.Const(math.NaN()), magnitude)
	ifFraction = m.Select(m.Equal(x, m.Const(math.Inf(-1))), magnitude, ifFraction)
	result := m.Select(m.Equal(m.Floor(y), y), ifInteger, ifFraction)

	result = m.Select(m.Equal(x, one), one, result)
	return m.Select(m.Equal(y, zero), one, result)
}

// powOfMagnitude returns exp(y*log(x)) for a finite y and an x that is not negative. The exponential turns an absolute
// error of the product into a relative one, so the product is carried in two parts.
func powOfMagnitude[V any](m Arith[V], x, y V) V {
	zero, inf := m.Const(0), m.Const(math.Inf(1))
	logHigh, logLow := preciseLog(m, x)
	yHigh := highHalf(m, y)
	high := m.Mul(yHigh, logHigh)
	low := m.MulAdd(y, logLow, m.Mul(m.Sub(y, yHigh), logHigh))

	// The logarithm was nonsense for 0, Inf and NaN.
	product := m.Select(m.Less(x, inf), m.Add(high, low), m.Mul(y, x))
	product = m.Select(m.Equal(x, zero), m.Mul(y, m.Const(math.Inf(-1))), product)
	saturated := m.Max(zero, m.Mul(product, inf))
	return m.Select(m.Less(abs(m, product), constant(m, 105, 746)), preciseExp(m, high, low), saturated)
}

// preciseLog returns log(x) as a sum with about six bits more than the type has. The high part is a highHalf.
func preciseLog[V any](m Arith[V], x V) (high, low V) {
	two := m.Const(2)
	e, f := decomposeSubnormal(m, x)

	// s = f/(2+f) in two parts. The low one comes from the remainder of the division, whose main term is exact.
	divisor := m.Add(f, two)
	reciprocal := m.Div(m.Const(1), divisor)
	divisorHigh := highHalf(m, divisor)
	divisorLow := m.Sub(f, m.Sub(divisorHigh, two))
	sHigh := highHalf(m, m.Mul(f, reciprocal))
	remainder := m.Sub(m.Sub(f, m.Mul(sHigh, divisorHigh)), m.Mul(sHigh, divisorLow))
	sLow := m.Mul(remainder, reciprocal)

	// log(x) = e*ln(2) + 2s + s³*tail, in which e*ln2High and 2*sHigh are exact and the rest is small.
	s := m.Add(sHigh, sLow)
	square := m.Mul(s, s)
	rest := m.MulAdd(sLow, two, m.Mul(e, m.Const(ln2Low.in(m))))
	rest = m.MulAdd(m.Mul(s, square), evaluate(m, logTail, square), rest)
	whole := m.Mul(e, m.Const(ln2High.in(m)))
	high = highHalf(m, m.Add(m.MulAdd(sHigh, two, whole), rest))
	return high, m.Add(m.MulAdd(sHigh, two, m.Sub(whole, high)), rest)
}

// preciseExp returns exp(high + low). All errors before the last rounding add up to well under half an ulp.
func preciseExp[V any](m Arith[V], high, low V) V {
	one := m.Const(1)
	n := m.Round(m.Mul(m.Add(high, low), m.Const(math.Log2E)))
	high = m.MulAdd(n, m.Const(-ln2High.in(m)), high)
	low = m.MulAdd(n, m.Const(-ln2Low.in(m)), low)
	r := m.Add(high, low)

	// exp(r) = 1 + r + r²*tail, where lost is what the roundings of r and of 1 + r dropped.
	leading := m.Add(one, r)
	lost := m.MulAdd(m.Add(m.Sub(high, r), low), leading, m.Add(m.Sub(one, leading), r))
	sum := m.Add(leading, m.MulAdd(m.Mul(r, r), evaluate(m, expm1Tail, r), lost))
	return scaleByPowerOfTwo(m, sum, n)
}
