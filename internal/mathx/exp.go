package mathx

import "math"

// ln 2 in two parts. The high one is short enough for its product with any exponent to be exact.
var (
	ln2High = byWidth[float64]{0x1.62e4p-1, 0x1.62e42fefa2p-1}
	ln2Low  = byWidth[float64]{math.Ln2 - 0x1.62e4p-1, math.Ln2 - 0x1.62e42fefa2p-1}
)

// exponent is an integer n held as rounder + bias + n, a form from which n and 2**n take one operation each.
type exponent[V any] struct{ biased V }

func exponentOrigin[V any](m Arith[V]) float64 { return rounder.in(m) + exponentBias.in(m) }

// nearestExponent rounds x*factor to an integer.
func nearestExponent[V any](m Arith[V], x V, factor float64) exponent[V] {
	return exponent[V]{m.MulAdd(x, m.Const(factor), m.Const(exponentOrigin(m)))}
}

func (e exponent[V]) value(m Arith[V]) V { return m.Sub(e.biased, m.Const(exponentOrigin(m))) }

// power is 2**n, over the same range as powerOfTwo.
func (e exponent[V]) power(m Arith[V]) V { return m.ShiftLeft(e.biased, fractionBits.in(m)) }

// addLn2 returns x + sign*n*ln(2) for an integer n, and stays accurate when the terms cancel.
func addLn2[V any](m Arith[V], x V, sign float64, n V) V {
	x = m.MulAdd(n, m.Const(sign*ln2High.in(m)), x)
	return m.MulAdd(n, m.Const(sign*ln2Low.in(m)), x)
}

// expm1Kernel returns exp(r) - 1 for |r| <= ln(2)/2.
func expm1Kernel[V any](m Arith[V], r V) V {
	return m.MulAdd(m.Mul(r, r), evaluate(m, expm1Tail, r), r)
}

// Exp returns e**x. In float32, a subnormal result may come out as 0 on any target.
func Exp[V any](m Arith[V], x V) V {
	if m.Wide() {
		x = clamp(m, m.Const(-746), x, m.Const(710))
		n := m.Round(m.Mul(x, m.Const(math.Log2E)))
		return scaleByPowerOfTwo(m, m.Add(expm1Kernel(m, addLn2(m, x, -1, n)), m.Const(1)), n)
	}
	x = m.Max(m.Const(-88), x) // where 2**n has become 0
	n := nearestExponent(m, x, math.Log2E)
	// 2**128 is no float32, so n stops at 127 and the kernel covers the rest. Further out the kernel only grows, and
	// so the product overflows without a clamp.
	n.biased = m.Min(m.Const(exponentOrigin(m)+127), n.biased)
	r := addLn2(m, x, -1, n.value(m))
	return m.Mul(evaluate(m, expKernel, r), n.power(m))
}

// Expm1 returns e**x - 1, and keeps its relative accuracy near zero.
func Expm1[V any](m Arith[V], x V) V {
	limited := clamp(m, m.Const(-40), x, constant(m, 89, 710))
	n := m.Round(m.Mul(limited, m.Const(math.Log2E)))
	kernel := expm1Kernel(m, addLn2(m, limited, -1, n))
	// The result is 2**n * kernel + (2**n - 1). Half of it is computed first, since 2**n alone may overflow.
	scale := powerOfTwo(m, m.Sub(n, m.Const(1)))
	half := m.MulAdd(kernel, scale, m.Sub(scale, m.Const(0.5)))
	return identityNearZero(m, x, m.Add(half, half))
}

// Logistic returns 1/(1 + e**-x), and keeps its relative accuracy for negative x. In float32, a subnormal result may
// come out as 0 on any target.
func Logistic[V any](m Arith[V], x V) V {
	one := m.Const(1)
	if m.Wide() {
		small := Exp(m, m.Or(x, signMask(m)))
		return m.Div(m.Select(m.Less(x, m.Const(0)), small, one), m.Add(small, one))
	}
	x = clamp(m, m.Const(-89), x, m.Const(88)) // where 2**n has become Inf and 0
	n := nearestExponent(m, x, -math.Log2E)
	r := addLn2(m, x, +1, n.value(m))
	return m.Div(one, m.MulAdd(evaluate(m, logisticKernel, r), n.power(m), one))
}

// Tanh returns the hyperbolic tangent of x.
//
// With x = r + n*ln(2)/2, s = 2**-n and g = (r - r*coth(r))/2, it is ((s-1)*g + r) / ((-1-s)*g + r). That form has no
// cancellation near zero, and is exactly 1 or -1 once s is tiny or huge.
func Tanh[V any](m Arith[V], x V) V {
	x = clamp(m, m.Const(-20), x, m.Const(20))
	minusN := nearestExponent(m, x, -2*math.Log2E)
	n := m.Sub(m.Const(exponentOrigin(m)), minusN.biased)
	// One part of ln 2 is enough: the slope of tanh falls much faster than the error of the product grows.
	r := m.MulAdd(n, m.Const(-math.Ln2/2), x)
	g := m.MulAdd(r, m.Const(0.5), evaluate(m, tanhKernel, m.Mul(r, r)))
	s := minusN.power(m)
	numerator := m.MulAdd(m.Sub(s, m.Const(1)), g, r)
	return m.Div(numerator, m.MulAdd(m.Sub(m.Const(-1), s), g, r))
}
