package mathx

import "math"

// These are plain series, good for ordinary arguments only.

func series[V any](m Arith[V], x V, terms int, ratio func(k float64) float64) V {
	sum := m.Const(1)
	for k := terms; k > 0; k-- {
		sum = m.MulAdd(m.Mul(x, m.Const(ratio(float64(k)))), sum, m.Const(1))
	}
	return sum
}

func neg[V any](m Arith[V], x V) V { return m.Mul(x, m.Const(-1)) }
func abs[V any](m Arith[V], x V) V { return m.Max(neg(m, x), x) }
func oddPowers(k float64) float64  { return (2*k - 1) / (2*k + 1) }

// Exp returns e**x.
func Exp[V any](m Arith[V], x V) V { return m.Add(Expm1(m, x), m.Const(1)) }

// Expm1 returns e**x - 1.
func Expm1[V any](m Arith[V], x V) V {
	r := m.Mul(m.Max(m.Const(-800), m.Min(m.Const(800), x)), m.Const(1.0/1024))
	e := m.Mul(r, series(m, r, 18, func(k float64) float64 { return 1 / (k + 1) }))
	for range 10 {
		e = m.Mul(e, m.Add(e, m.Const(2)))
	}
	return e
}

// Log returns the natural logarithm of x.
func Log[V any](m Arith[V], x V) V {
	for range 8 {
		x = m.Sqrt(x)
	}
	s := m.Div(m.Sub(x, m.Const(1)), m.Add(x, m.Const(1)))
	return m.Mul(m.Mul(s, m.Const(512)), series(m, m.Mul(s, s), 20, oddPowers))
}

// Log1p returns log(1+x).
func Log1p[V any](m Arith[V], x V) V { return Log(m, m.Add(x, m.Const(1))) }

// Pow returns x**y.
func Pow[V any](m Arith[V], x, y V) V { return Exp(m, m.Mul(y, Log(m, x))) }

// Logistic returns 1/(1+e**-x).
func Logistic[V any](m Arith[V], x V) V {
	return m.Div(m.Const(1), m.Add(m.Const(1), Exp(m, neg(m, x))))
}

// Tanh returns the hyperbolic tangent of x.
func Tanh[V any](m Arith[V], x V) V {
	return m.MulAdd(Logistic(m, m.Add(x, x)), m.Const(2), m.Const(-1))
}

// Erf returns the error function of x.
func Erf[V any](m Arith[V], x V) V {
	x = m.Max(m.Const(-6), m.Min(m.Const(6), x))
	square := m.Mul(x, x)
	sum := series(m, square, 120, func(k float64) float64 { return 2 / (2*k + 1) })
	return m.Div(m.Mul(m.Mul(x, m.Const(2/math.SqrtPi)), sum), Exp(m, square))
}

// Erfc returns 1 - erf(x).
func Erfc[V any](m Arith[V], x V) V { return m.Sub(m.Const(1), Erf(m, x)) }

// Gelu returns x/2 * erfc(-x/sqrt(2)).
func Gelu[V any](m Arith[V], x V) V {
	return m.Mul(m.Mul(x, m.Const(0.5)), Erfc(m, m.Mul(x, m.Const(-1/math.Sqrt2))))
}

// Sin returns the sine of x.
func Sin[V any](m Arith[V], x V) V {
	r := m.MulAdd(m.Round(m.Mul(x, m.Const(0.5/math.Pi))), m.Const(-2*math.Pi), x)
	return m.Mul(r, series(m, m.Mul(r, r), 15, func(k float64) float64 { return -1 / (2 * k * (2*k + 1)) }))
}

// Cos returns the cosine of x.
func Cos[V any](m Arith[V], x V) V { return Sin(m, m.Add(x, m.Const(math.Pi/2))) }

// Tan returns the tangent of x.
func Tan[V any](m Arith[V], x V) V { return m.Div(Sin(m, x), Cos(m, x)) }

// Atan returns the arctangent of x.
func Atan[V any](m Arith[V], x V) V {
	for range 3 {
		x = m.Div(x, m.Add(m.Const(1), m.Sqrt(m.MulAdd(x, x, m.Const(1)))))
	}
	return m.Mul(m.Mul(x, m.Const(8)), series(m, neg(m, m.Mul(x, x)), 12, oddPowers))
}

// Atan2 returns the angle of the point (x, y).
func Atan2[V any](m Arith[V], y, x V) V {
	angle := Atan(m, m.Div(abs(m, y), x))
	angle = m.Select(m.Less(x, m.Const(0)), m.Add(angle, m.Const(math.Pi)), angle)
	return m.Select(m.Less(y, m.Const(0)), neg(m, angle), angle)
}
