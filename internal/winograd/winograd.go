// Package winograd holds the one-dimensional transforms of Winograd's F(2,3) and F(4,3), which turn
// a correlation with three taps into an elementwise product. Applied along rows and then columns,
// they serve 3×3 convolutions.
//
// They follow from Toom-Cook interpolation at the points 0, ±1 and infinity for F(2,3), and 0, ±√2,
// ±1/√2 and infinity for F(4,3). Those last points lose about five times less precision than ±1, ±2.
package winograd

import "math"

const (
	outer = math.Sqrt2
	inner = 1 / math.Sqrt2
)

// Arith is the arithmetic that the transforms need, on numbers or on generated code.
type Arith[V any] interface {
	Add(x, y V) V
	Sub(x, y V) V
	Scale(factor float64, x V) V
	ScaleAdd(factor float64, x, y V) V // factor*x + y
}

// Input transforms 4 or 6 neighbouring samples.
func Input[V any](m Arith[V], d []V) []V {
	if len(d) == 4 {
		return []V{m.Sub(d[2], d[0]), m.Add(d[2], d[1]), m.Sub(d[2], d[1]), m.Sub(d[3], d[1])}
	}
	const squares = outer*outer + inner*inner
	pair := func(point, other float64) (plus, minus V) {
		even, odd := m.ScaleAdd(-other*other, d[2], d[4]), m.ScaleAdd(-other*other, d[1], d[3])
		return m.ScaleAdd(point, odd, even), m.ScaleAdd(-point, odd, even)
	}
	out := make([]V, 6)
	out[0] = m.ScaleAdd(-squares, d[2], m.Add(d[0], d[4]))
	out[5] = m.ScaleAdd(-squares, d[3], m.Add(d[1], d[5]))
	out[1], out[2] = pair(outer, inner)
	out[3], out[4] = pair(inner, outer)
	return out
}

// Output turns 4 or 6 products into 2 or 4 results.
func Output[V any](m Arith[V], p []V) []V {
	sum, difference := m.Add(p[1], p[2]), m.Sub(p[1], p[2])
	if len(p) == 4 {
		return []V{m.Add(p[0], sum), m.Add(difference, p[3])}
	}
	innerSum, innerDifference := m.Add(p[3], p[4]), m.Sub(p[3], p[4])
	return []V{
		m.Add(m.Add(p[0], sum), innerSum),
		m.ScaleAdd(outer, difference, m.Scale(inner, innerDifference)),
		m.ScaleAdd(outer*outer, sum, m.Scale(inner*inner, innerSum)),
		m.ScaleAdd(outer*outer*outer, difference, m.ScaleAdd(inner*inner*inner, innerDifference, p[5])),
	}
}

// Filter returns the matrix that transforms three taps, for tiles of 2 or 4 results.
func Filter(results int) [][3]float64 {
	if results == 2 {
		return [][3]float64{{-1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}
	}
	// Each finite point's row is 1, p, p² over the product of its distances to the other points.
	const (
		outerWeight = 1 / (2 * outer * outer * (outer*outer - inner*inner))
		innerWeight = 1 / (2 * inner * inner * (inner*inner - outer*outer))
	)
	return [][3]float64{
		{1, 0, 0},
		{outerWeight, outerWeight * outer, outerWeight * outer * outer},
		{outerWeight, -outerWeight * outer, outerWeight * outer * outer},
		{innerWeight, innerWeight * inner, innerWeight * inner * inner},
		{innerWeight, -innerWeight * inner, innerWeight * inner * inner},
		{0, 0, 1},
	}
}

// Numbers is Arith on float64.
type Numbers struct{}

func (Numbers) Add(x, y float64) float64              { return x + y }
func (Numbers) Sub(x, y float64) float64              { return x - y }
func (Numbers) Scale(factor, x float64) float64       { return float64(factor * x) }
func (Numbers) ScaleAdd(factor, x, y float64) float64 { return float64(factor*x) + y }
