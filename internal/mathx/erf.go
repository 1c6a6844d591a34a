package mathx

import "math"

// Erf returns the error function of x.
func Erf[V any](m Arith[V], x V) V {
	one := m.Const(1)
	square := m.Mul(x, x)
	if m.Wide() {
		near := m.Mul(x, evaluate(m, erfKernel, square))
		far := m.Or(m.Sub(one, erfcOfMagnitude(m, limitErfcArgument(m, x))), signOf(m, x))
		return m.Select(m.Less(square, one), near, far)
	}
	// Past 4 the product goes on as a straight line, which the clamp cuts off at exactly 1.
	y := m.Mul(x, evaluate(m, erfKernel, m.Min(m.Const(16), square)))
	return clamp(m, m.Const(-1), y, one)
}

// Erfc returns 1 - erf(x), and keeps its relative accuracy for positive x. In float32, a subnormal result may come
// out as 0 on any target.
func Erfc[V any](m Arith[V], x V) V {
	x = limitErfcArgument(m, x)
	y := erfcOfMagnitude(m, x)
	return m.Select(m.Less(x, m.Const(0)), m.Sub(m.Const(2), y), y)
}

// limitErfcArgument clamps x to where erfc(|x|) has just become 0.
func limitErfcArgument[V any](m Arith[V], x V) V {
	return clamp(m, constant(m, -9.38, -27.3), x, constant(m, 9.38, 27.3))
}

// erfcOfMagnitude returns erfc(|x|), as exp(-x²) times a smooth factor, for an x within limitErfcArgument's range.
func erfcOfMagnitude[V any](m Arith[V], x V) V {
	// A rounded x² would cost the tail two digits, so it is taken as high² + (x-high)*(x+high).
	high := highHalf(m, x)
	square := m.Mul(high, high)
	n := nearestExponent(m, square, -math.Log2E)
	nValue := n.value(m)
	r := addLn2(m, square, +1, nValue)
	r = m.MulAdd(m.Sub(x, high), m.Add(x, high), r)
	gauss := evaluate(m, gaussKernel, r)
	if m.Wide() {
		return scaleByPowerOfTwo(m, m.Mul(gauss, evaluate(m, scaledErfc, abs(m, x))), nValue)
	}
	return m.Mul(m.Mul(gauss, n.power(m)), evaluate(m, scaledErfc, abs(m, x)))
}

// Gelu returns x/2 * erfc(-x/sqrt(2)), which is NaN for -Inf. In float32 its error is absolute, under 3e-7*|x|, and
// the far negative tail is +0.
func Gelu[V any](m Arith[V], x V) V {
	if m.Wide() {
		return m.Mul(m.Mul(x, m.Const(0.5)), Erfc(m, m.Mul(x, m.Const(-math.Sqrt2/2))))
	}
	// With P the normal distribution function and a = -|x|, the result is x/2 + a*(P(a) - 1/2). The fourth root of P
	// has so mild a tail that a short polynomial fits it, which avoids both an exponential and a division.
	a := m.Or(x, signMask(m))
	root := evaluate(m, geluRoot, m.Max(m.Const(-5.6), a))
	square := m.Mul(root, root)
	return m.MulAdd(a, m.MulAdd(square, square, m.Const(-0.5)), m.Mul(x, m.Const(0.5)))
}
