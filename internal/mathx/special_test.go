package mathx_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
)

var negativeZero = math.Copysign(0, -1)

// edges returns the arguments at which something changes, with both signs.
func edges(m *machine) []float64 {
	largest := choose(m.wide, math.MaxFloat64, math.MaxFloat32)
	smallest := choose(m.wide, math.SmallestNonzeroFloat64, math.SmallestNonzeroFloat32)
	lastOdd := choose(m.wide, 0x1p53-1, 0x1p24-1)
	var values []float64
	for _, x := range []float64{
		0, smallest, m.minNormal(), 1e-30, 0.5, 0.78, 1, 2, 2.5, 3, 4, 9, 17, 45, 87.33, 88.5, 89, 104, 709.7, 745, 750,
		1e10, lastOdd / 2, lastOdd, lastOdd + 1, 3e38, largest, math.Inf(1), math.NaN(),
	} {
		values = append(values, m.round(x), -m.round(x))
	}
	return values
}

func TestSpecialValues(t *testing.T) {
	for _, f := range functions {
		for _, m := range machines {
			for _, a := range edges(&m) {
				for _, b := range choose(f.name == "Pow" || f.name == "Atan2", edges(&m), []float64{0}) {
					got, err := f.check(&m, a, b)
					want := f.reference(m.flush(a), m.flush(b))
					// The errors of math.Pow grow with the exponent.
					limit := choose(m.wide && f.name == "Pow", 1e-13, f.limit(&m))
					wrongZero := got == 0 && math.Signbit(got) != math.Signbit(want) && (f.name != "Gelu" || a == 0)
					if err > limit || wrongZero {
						t.Errorf("%s: %s(%g, %g) = %g, want %g", m.name, f.name, a, b, got, want)
					}
				}
			}
		}
	}
}

// Bit operations can turn a NaN's payload into an ordinary number.
func TestEveryNaNPropagates(t *testing.T) {
	for _, f := range functions {
		for _, m := range machines {
			for _, payload := range []uint64{1, 0x80, 0x1ff, 0xfff, 0x3fffff, 0x7fffff} {
				for _, sign := range []float64{1, -1} {
					nan := m.Const(sign*math.Inf(1)) | payload
					assert.True(t, math.IsNaN(m.decode(apply(&m, f.name, nan, m.Const(2)))), "%s: %s", m.name, f.name)
				}
			}
		}
	}
}

func TestExactValues(t *testing.T) {
	cases := []struct {
		name    string
		x, want float64
	}{
		{"Exp", 0, 1}, {"Log", 1, 0}, {"Cos", 0, 1}, {"Erfc", 0, 1}, {"Logistic", 0, 0.5},
		{"Sin", 1e-20, 1e-20}, {"Tan", 1e-20, 1e-20}, {"Atan", 1e-20, 1e-20}, {"Tanh", 1e-20, 1e-20},
		{"Expm1", 1e-20, 1e-20}, {"Log1p", 1e-20, 1e-20}, {"Gelu", negativeZero, 0},
	}
	for _, m := range machines {
		for _, c := range cases {
			assert.Equal(t, m.round(c.want), m.run(c.name, c.x, 0), "%s: %s(%g)", m.name, c.name, c.x)
		}
	}
}

func TestSaturation(t *testing.T) {
	cases := []struct {
		name           string
		limit          float64
		from32, from64 float64
	}{
		{"Tanh", 1, 9.2, 19.3}, {"Tanh", -1, -9.2, -19.3},
		{"Erf", 1, 4.001, 6}, {"Erf", -1, -4.001, -6},
		{"Erfc", 0, 10.1, 27.3}, {"Erfc", 2, -4, -6},
		{"Logistic", 1, 17.4, 37.5}, {"Logistic", 0, -104, -746},
		{"Exp", math.Inf(1), 88.72284, 709.7827128933841}, {"Exp", 0, -104, -746},
		{"Expm1", math.Inf(1), 88.72284, 709.7827128933841}, {"Expm1", -1, -17.4, -37.5},
		{"Gelu", 0, -5.6, -39},
	}
	for _, m := range machines {
		for _, c := range cases {
			from := choose(m.wide, c.from64, c.from32)
			for x := from; math.Abs(x) < 1e38; x *= choose(x/from < 3, 1.001, 3) {
				if got := m.run(c.name, x, 0); got != c.limit {
					t.Errorf("%s: %s(%g) = %g, want %g", m.name, c.name, x, got, c.limit)
					break
				}
			}
		}
		assert.False(t, math.IsInf(m.run("Exp", choose(m.wide, 709.782712893384, 88.72283), 0), 0), m.name)
	}
}

func TestResultsStayInRange(t *testing.T) {
	ranges := map[string]span{
		"Tanh": {-1, 1}, "Erf": {-1, 1}, "Erfc": {0, 2}, "Logistic": {0, 1}, "Sin": {-1, 1}, "Cos": {-1, 1},
	}
	for name, bounds := range ranges {
		for _, m := range machines {
			for x := -40.0; x < 40; x += 0.01 {
				if got := m.run(name, x, 0); !(got >= bounds.low && got <= bounds.high) {
					t.Errorf("%s: %s(%g) = %g", m.name, name, x, got)
				}
			}
		}
	}
}

func TestPowIsExactWhereItCanBe(t *testing.T) {
	for _, m := range machines {
		for base := -300.0; base <= 300; base += 0.5 {
			power := big.NewFloat(1).SetPrec(1000)
			for exponent := 1.0; exponent <= 40; exponent++ {
				want, accuracy := power.Mul(power, big.NewFloat(base)).Float64()
				if accuracy != big.Exact || m.round(want) != want {
					break
				}
				assert.Equal(t, want, m.run("Pow", base, exponent), "%s: %g**%g", m.name, base, exponent)
			}
			assert.Equal(t, math.Abs(base), m.run("Pow", base*base, 0.5), "%s: root of %g", m.name, base*base)
		}
		for exponent := -126; exponent <= 127; exponent++ {
			assert.Equal(t, math.Ldexp(1, exponent), m.run("Pow", 2, float64(exponent)), m.name)
		}
	}
}
