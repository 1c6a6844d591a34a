package mathx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/mathx"
)

// Float64 must agree to the bit with the unfused machine, and so has the accuracy measured on that.
func TestFloat64MatchesTheUnfusedMachine(t *testing.T) {
	m := &machine{wide: true}
	for _, f := range functions {
		compare := func(a, b float64) {
			got, want := apply(mathx.Float64, f.name, a, b), m.run(f.name, a, b)
			if math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
				t.Fatalf("%s(%g, %g) = %g, want %g", f.name, a, b, got, want)
			}
		}
		f.draw(m, compare)
		for _, a := range edges(m) {
			for _, b := range edges(m) {
				compare(a, b)
			}
		}
	}
}

func TestFloat64IsTheSameOnEveryCPU(t *testing.T) {
	m := mathx.Float64
	const a, b = 1 + 0x1p-30, 1 - 0x1p-30 // whose product rounds to 1
	assert.Zero(t, m.MulAdd(a, b, -1))
	assert.Zero(t, m.Add(m.Mul(a, b), -1))

	inf := math.Inf(1)
	for _, nan := range []float64{m.Sub(inf, inf), m.Mul(0, inf), m.Div(0, 0), m.Sqrt(-1), m.Add(-math.NaN(), 1)} {
		assert.Equal(t, uint64(0x7ff8000000000000), math.Float64bits(nan))
	}
}
