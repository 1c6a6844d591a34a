package mathx_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var samples = flag.Int("samples", 2500, "arguments to draw from each range; use -v to see the worst errors")

type span struct{ low, high float64 }

// function gives the reference for one function, and the errors allowed.
type function struct {
	name      string
	reference func(a, b float64) float64
	ulps32    float64 // for float32, in units of the last place; for Gelu, in units of 1e-7*|x|
	limit64   float64 // for float64, relative; it includes the error of the reference
	spans     []span  // where the function has its features; every binade is sampled as well
}

func unary(f func(float64) float64) func(a, b float64) float64 {
	return func(a, _ float64) float64 { return f(a) }
}

var (
	expSpans  = []span{{-1, 1}, {-20, 20}, {-105, 90}, {87, 89}, {-89, -86}, {-750, 712}, {709, 710}}
	erfSpans  = []span{{-1.2, 1.2}, {-6.5, 6.5}, {0, 10.5}, {0, 28}}
	trigSpans = []span{{-1, 1}, {-7, 7}, {-300, 300}, {1e4, 1e5}}

	functions = []function{
		{"Exp", unary(exp), 2, 1e-15, expSpans},
		{"Expm1", unary(expm1), 2, 1e-15, expSpans},
		{"Logistic", unary(logistic), 4, 1e-15, expSpans},
		{"Tanh", unary(math.Tanh), 4.5, 1e-15, []span{{-0.6, 0.6}, {-3, 3}, {-21, 21}}},
		{"Log", unary(log), 1.5, 1e-15, []span{{0.5, 2}, {0.999, 1.001}, {0, 100}}},
		{"Log1p", unary(math.Log1p), 2, 1e-15, []span{{-1, 1}, {-1e-3, 1e-3}, {0, 100}}},
		{"Erf", unary(math.Erf), 8, 1e-15, erfSpans},
		{"Erfc", unary(math.Erfc), 10, 3e-15, erfSpans},
		{"Gelu", unary(gelu), 3, 3e-15, erfSpans},
		{"Sin", unary(sin), 3, 1e-15, trigSpans},
		{"Cos", unary(cos), 3, 1e-15, trigSpans},
		{"Tan", unary(tan), 5, 1e-15, trigSpans},
		{"Atan", unary(math.Atan), 2.5, 1e-15, []span{{-2, 2}, {-50, 50}}},
		{"Atan2", atan2, 2.5, 1e-15, []span{{-2, 2}, {-50, 50}}},
		{"Pow", pow, 5, 1e-14, []span{{0, 2}, {0, 30}}},
	}
)

// errorOf returns the error of got, in the unit of the function's limit for the machine's type.
func (f function) errorOf(m *machine, argument, got, want float64) float64 {
	rounded := m.round(want)
	switch {
	case math.IsNaN(got) || math.IsNaN(want):
		return choose(math.IsNaN(got) && math.IsNaN(want), 0, math.Inf(1))
	case math.IsInf(got, 0) || math.IsInf(rounded, 0):
		return choose(got == rounded, 0, math.Inf(1))
	case got == 0 && math.Abs(want) < m.minNormal() && (m.flushing || f.dropsSubnormals(m)):
		return 0
	case f.name == "Gelu" && m.flushing && math.Abs(got-want) < m.minNormal()*max(1, math.Abs(argument)):
		return 0 // one of its terms or factors was flushed
	case m.wide:
		return math.Abs(got-want) / max(math.Abs(want), 4*m.minNormal())
	case f.name == "Gelu":
		return math.Abs(got-want) / max(math.Abs(argument), 2*m.minNormal()) / 1e-7
	case math.Abs(got-want) > 1e-6*max(math.Abs(want), m.minNormal()):
		return math.Inf(1)
	}
	_, exponent := math.Frexp(max(math.Abs(want), m.minNormal()))
	return math.Abs(got-want) / math.Ldexp(1, exponent-24)
}

// check returns the function's value on the machine, and its error. A flushing machine may or may not take a subnormal
// argument for zero, since Select passes one on.
func (f function) check(m *machine, a, b float64) (got, err float64) {
	got = m.run(f.name, a, b)
	err = f.errorOf(m, a, got, f.reference(a, b))
	if err > 0 && (m.flush(a) != a || m.flush(b) != b) {
		err = min(err, f.errorOf(m, a, got, f.reference(m.flush(a), m.flush(b))))
	}
	return got, err
}

func (f function) dropsSubnormals(m *machine) bool {
	return !m.wide && (f.name == "Exp" || f.name == "Logistic" || f.name == "Erfc")
}

func (f function) limit(m *machine) float64 { return choose(m.wide, f.limit64, f.ulps32) }

func functionNamed(t *testing.T, name string) function {
	for _, f := range functions {
		if f.name == name {
			return f
		}
	}
	require.FailNow(t, "no function "+name)
	return function{}
}

// draw calls check with seeded arguments: uniform in each span, then spread over all binades and over moderate ones.
func (f function) draw(m *machine, check func(a, b float64)) {
	rng := rand.New(rand.NewPCG(1, 2))
	uniform := func(s span) float64 { return m.round(s.low + (s.high-s.low)*rng.Float64()) }
	anyFloat := func() float64 { return m.decode(m.wrap(rng.Uint64())) }
	moderate := func() float64 { return math.Ldexp(uniform(span{-1, 1}), rng.IntN(80)-40) }
	for range *samples {
		for _, s := range f.spans {
			check(uniform(s), uniform(span{-s.high, s.high}))
		}
		check(anyFloat(), anyFloat())
		check(anyFloat(), uniform(span{-1.5, 1.5}))
		check(moderate(), math.Round(uniform(span{-9, 9})))
		if f.name == "Pow" && !m.wide { // large exponents, for which math.Pow is too inexact in float64
			base := m.round(1 + math.Ldexp(uniform(span{-0.3, 0.42}), -rng.IntN(2)*rng.IntN(20)))
			check(base, m.round(uniform(span{-105, 90})/math.Log(base)))
		}
	}
}

func TestAccuracy(t *testing.T) {
	for _, f := range functions {
		for _, m := range machines {
			t.Run(f.name+"/"+m.name, func(t *testing.T) {
				var worst struct{ error, a, b, got float64 }
				f.draw(&m, func(a, b float64) {
					if got, e := f.check(&m, a, b); e > worst.error {
						worst.error, worst.a, worst.b, worst.got = e, a, b, got
					}
				})
				t.Logf("worst %+v", worst)
				assert.LessOrEqual(t, worst.error, f.limit(&m))
			})
		}
	}
}

// The floats nearest to a multiple of pi/2, and powers with huge exponents, against values from a multiple-precision
// library.
func TestHardCases(t *testing.T) {
	text, err := os.ReadFile("testdata/hard_cases.txt")
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
	require.NotEmpty(t, lines)
	for _, line := range lines {
		fields := strings.Fields(line)
		f, wide := functionNamed(t, fields[0]), fields[1] == "64"
		numbers := make([]float64, len(fields)-2)
		for i := range numbers {
			numbers[i], err = strconv.ParseFloat(fields[i+2], 64)
			require.NoError(t, err)
		}
		a, b, want := numbers[0], numbers[len(numbers)-2], numbers[len(numbers)-1]
		for _, m := range machines {
			if m.wide == wide {
				assert.LessOrEqual(t, f.errorOf(&m, a, m.run(f.name, a, b), want), f.limit(&m), "%s: %s", m.name, line)
			}
		}
	}
}
