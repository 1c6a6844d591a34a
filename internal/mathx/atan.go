package mathx

import "math"

// Atan returns the arctangent of x.
func Atan[V any](m Arith[V], x V) V {
	one, magnitude := m.Const(1), abs(m, x)
	steep := m.Less(one, magnitude)
	angle := firstQuadrantAngle(m, steep, m.Select(steep, m.Div(one, magnitude), magnitude))
	return m.Or(angle, signOf(m, x))
}

// Atan2 returns the angle of the point (x, y), in [-pi, pi], with the special cases of C's atan2.
func Atan2[V any](m Arith[V], y, x V) V {
	zero := m.Const(0)
	rise, run := abs(m, y), abs(m, x)
	ratio := m.Div(m.Min(rise, run), m.Max(run, rise)) // in this order, either NaN gets through
	// Two zeros lie on the axis, and two infinities on the diagonal.
	ratio = m.Select(m.Equal(rise, run), m.Select(m.Equal(rise, zero), zero, m.Const(1)), ratio)
	angle := firstQuadrantAngle(m, m.Less(run, rise), ratio)
	angle = m.Select(signIsSet(m, x), m.Sub(m.Const(math.Pi), angle), angle)
	return m.Or(angle, signOf(m, y))
}

// firstQuadrantAngle returns atan(ratio), or atan(1/ratio) where steep, for a ratio in [0, 1].
func firstQuadrantAngle[V any](m Arith[V], steep, ratio V) V {
	angle := oddSeries(m, atanTail, ratio, m.Mul(ratio, ratio))
	return m.Select(steep, m.Sub(m.Const(math.Pi/2), angle), angle)
}
