package mathx

import "math"

// byWidth holds one thing for float32 and another for float64.
type byWidth[T any] struct{ narrow, wide T }

func (b byWidth[T]) in(m interface{ Wide() bool }) T { return pick(m.Wide(), b.wide, b.narrow) }

// The two IEEE formats.
var (
	totalBits    = byWidth[int]{32, 64}
	fractionBits = byWidth[int]{23, 52}
	exponentBias = byWidth[float64]{127, 1023}
	minNormal    = byWidth[float64]{0x1p-126, 0x1p-1022}

	// Adding rounder to a small number rounds it to an integer, and leaves that in the low bits of the sum.
	rounder = byWidth[float64]{0x1.8p23, 0x1.8p52}
)

// constant gives the first value in float32 and the second in float64.
func constant[V any](m Arith[V], narrow, wide float64) V {
	return m.Const(pick(m.Wide(), wide, narrow))
}

func signMask[V any](m Arith[V]) V { return m.Bits(1 << (totalBits.in(m) - 1)) }

// signOf returns a zero with the sign of x.
func signOf[V any](m Arith[V], x V) V { return m.And(x, signMask(m)) }

func abs[V any](m Arith[V], x V) V { return m.And(x, m.Bits(1<<(totalBits.in(m)-1)-1)) }

// signIsSet is the mask of x's sign bit, which unlike x < 0 tells the zeros apart.
func signIsSet[V any](m Arith[V], x V) V {
	return m.Less(m.Or(signOf(m, x), m.Const(1)), m.Const(0))
}

// isEven is the mask of whether the integer n is even.
func isEven[V any](m Arith[V], n V) V {
	half := m.Mul(n, m.Const(0.5))
	return m.Equal(m.Floor(half), half)
}

// clamp limits x to [low, high], and keeps a NaN.
func clamp[V any](m Arith[V], low, x, high V) V { return m.Max(low, m.Min(high, x)) }

// clearLowBits drops the last count bits of x's fraction.
func clearLowBits[V any](m Arith[V], x V, count int) V {
	return m.And(x, m.Bits(math.MaxUint64>>(64-totalBits.in(m)+count)<<count))
}

// highHalf keeps the leading half of x's bits. The product of two such numbers is exact, which is how the functions
// carry extra precision without relying on a fused MulAdd.
func highHalf[V any](m Arith[V], x V) V { return clearLowBits(m, x, fractionBits.in(m)/2+1) }

// powerOfTwo returns 2**n for an integer n. It gives 0 for the n just below the normal range, Inf for the one just
// above, and nonsense further out.
func powerOfTwo[V any](m Arith[V], n V) V {
	return m.ShiftLeft(m.Add(n, m.Const(rounder.in(m)+exponentBias.in(m))), fractionBits.in(m))
}

// scaleByPowerOfTwo returns x * 2**n. It takes two steps, so n may reach twice as far as the exponents do, and
// overflow and gradual underflow come out right.
func scaleByPowerOfTwo[V any](m Arith[V], x, n V) V {
	half := m.Floor(m.Mul(n, m.Const(0.5)))
	return m.Mul(m.Mul(x, powerOfTwo(m, half)), powerOfTwo(m, m.Sub(n, half)))
}

// identityNearZero replaces y = f(x) by x where the two round alike, which keeps the sign of a zero and saves small
// results from being flushed on the way.
func identityNearZero[V any](m Arith[V], x, y V) V {
	return m.Select(m.Less(abs(m, x), m.Const(0x1p-60)), x, y)
}

// rational is a ratio of polynomials, lowest power first. Most have no denominator.
type rational struct{ numerator, denominator []float64 }

func evaluate[V any](m Arith[V], table byWidth[rational], x V) V {
	r := table.in(m)
	y := horner(m, r.numerator, x)
	if r.denominator == nil {
		return y
	}
	return m.Div(y, horner(m, r.denominator, x))
}

func horner[V any](m Arith[V], coefficients []float64, x V) V {
	last := len(coefficients) - 1
	sum := m.Const(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = m.MulAdd(sum, x, m.Const(coefficients[i]))
	}
	return sum
}

// oddSeries returns x + x³*tail(x²).
func oddSeries[V any](m Arith[V], tail byWidth[rational], x, square V) V {
	return m.MulAdd(m.Mul(evaluate(m, tail, square), square), x, x)
}
