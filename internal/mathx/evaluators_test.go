package mathx_test

import (
	"math"

	"github.com/kiln-aot/kiln/internal/mathx"
)

// machine imitates a target. Its values are bit patterns, so that NaNs keep their payloads as they do in hardware.
type machine struct {
	name                  string
	wide, fused, flushing bool
}

var machines = []machine{
	{name: "f32"},
	{name: "f32-fused", fused: true},
	{name: "f32-flushing", flushing: true},
	{name: "f32-fused-flushing", fused: true, flushing: true},
	{name: "f64", wide: true},
	{name: "f64-fused", wide: true, fused: true},
	{name: "f64-flushing", wide: true, flushing: true},
	{name: "f64-fused-flushing", wide: true, fused: true, flushing: true},
}

var _ mathx.Arith[uint64] = (*machine)(nil)

func choose[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func (m *machine) minNormal() float64 { return choose(m.wide, 0x1p-1022, 0x1p-126) }

func (m *machine) decode(a uint64) float64 {
	if m.wide {
		return math.Float64frombits(a)
	}
	return float64(math.Float32frombits(uint32(a)))
}

// round gives the nearest value of the type.
func (m *machine) round(x float64) float64 { return m.decode(m.Const(x)) }

func (m *machine) flush(x float64) float64 {
	if m.flushing && math.Abs(x) < m.minNormal() {
		return math.Copysign(0, x)
	}
	return x
}

func (m *machine) in(a uint64) float64  { return m.flush(m.decode(a)) }
func (m *machine) out(x float64) uint64 { return m.Const(m.flush(x)) }
func (m *machine) wrap(a uint64) uint64 { return choose(m.wide, a, a&math.MaxUint32) }

func (m *machine) Wide() bool { return m.wide }

func (m *machine) Const(c float64) uint64 {
	if m.wide {
		return math.Float64bits(c)
	}
	return uint64(math.Float32bits(float32(c)))
}

func (m *machine) Bits(bits uint64) uint64 {
	if m.wrap(bits) != bits {
		panic("the pattern is too wide for float32")
	}
	return bits
}

func (m *machine) MulAdd(a, b, c uint64) uint64 {
	if m.fused {
		return m.out(math.FMA(m.in(a), m.in(b), m.in(c)))
	}
	return m.Add(m.Mul(a, b), c)
}

func (m *machine) Add(a, b uint64) uint64            { return m.out(m.in(a) + m.in(b)) }
func (m *machine) Sub(a, b uint64) uint64            { return m.out(m.in(a) - m.in(b)) }
func (m *machine) Mul(a, b uint64) uint64            { return m.out(float64(m.in(a) * m.in(b))) }
func (m *machine) Div(a, b uint64) uint64            { return m.out(m.in(a) / m.in(b)) }
func (m *machine) Sqrt(a uint64) uint64              { return m.out(math.Sqrt(m.in(a))) }
func (m *machine) Floor(a uint64) uint64             { return m.out(math.Floor(m.in(a))) }
func (m *machine) Round(a uint64) uint64             { return m.out(math.RoundToEven(m.in(a))) }
func (m *machine) Max(a, b uint64) uint64            { return choose(m.in(a) > m.in(b), a, b) }
func (m *machine) Min(a, b uint64) uint64            { return choose(m.in(a) < m.in(b), a, b) }
func (m *machine) Less(a, b uint64) uint64           { return choose[uint64](m.in(a) < m.in(b), 1, 0) }
func (m *machine) LessEqual(a, b uint64) uint64      { return choose[uint64](m.in(a) <= m.in(b), 1, 0) }
func (m *machine) Equal(a, b uint64) uint64          { return choose[uint64](m.in(a) == m.in(b), 1, 0) }
func (m *machine) Select(mask, a, b uint64) uint64   { return choose(mask != 0, a, b) }
func (m *machine) And(a, b uint64) uint64            { return a & b }
func (m *machine) Or(a, b uint64) uint64             { return a | b }
func (m *machine) Xor(a, b uint64) uint64            { return a ^ b }
func (m *machine) IntAdd(a, b uint64) uint64         { return m.wrap(a + b) }
func (m *machine) IntSub(a, b uint64) uint64         { return m.wrap(a - b) }
func (m *machine) ShiftLeft(a uint64, n int) uint64  { return m.wrap(a << n) }
func (m *machine) ShiftRight(a uint64, n int) uint64 { return a >> n }

// tracer records the operations of a function. A value is the index of the step that makes it, or aConstant.
type tracer struct {
	wide  bool
	steps []step
}

type step struct {
	kind     string
	operands []int
}

const aConstant = -1

func (t *tracer) record(kind string, operands ...int) int {
	t.steps = append(t.steps, step{kind, operands})
	return len(t.steps) - 1
}

func (t *tracer) Wide() bool                  { return t.wide }
func (t *tracer) Const(float64) int           { return aConstant }
func (t *tracer) Bits(uint64) int             { return aConstant }
func (t *tracer) Add(a, b int) int            { return t.record("float", a, b) }
func (t *tracer) Sub(a, b int) int            { return t.record("float", a, b) }
func (t *tracer) Mul(a, b int) int            { return t.record("float", a, b) }
func (t *tracer) Div(a, b int) int            { return t.record("divide", a, b) }
func (t *tracer) MulAdd(a, b, c int) int      { return t.record("float", a, b, c) }
func (t *tracer) Sqrt(a int) int              { return t.record("divide", a) }
func (t *tracer) Floor(a int) int             { return t.record("float", a) }
func (t *tracer) Round(a int) int             { return t.record("float", a) }
func (t *tracer) Max(a, b int) int            { return t.record("float", a, b) }
func (t *tracer) Min(a, b int) int            { return t.record("float", a, b) }
func (t *tracer) Less(a, b int) int           { return t.record("compare", a, b) }
func (t *tracer) LessEqual(a, b int) int      { return t.record("compare", a, b) }
func (t *tracer) Equal(a, b int) int          { return t.record("compare", a, b) }
func (t *tracer) Select(mask, a, b int) int   { return t.record("select", mask, a, b) }
func (t *tracer) And(a, b int) int            { return t.record("bits", a, b) }
func (t *tracer) Or(a, b int) int             { return t.record("bits", a, b) }
func (t *tracer) Xor(a, b int) int            { return t.record("bits", a, b) }
func (t *tracer) IntAdd(a, b int) int         { return t.record("bits", a, b) }
func (t *tracer) IntSub(a, b int) int         { return t.record("bits", a, b) }
func (t *tracer) ShiftLeft(a int, _ int) int  { return t.record("bits", a) }
func (t *tracer) ShiftRight(a int, _ int) int { return t.record("bits", a) }

// apply calls a function by name. Those of one argument ignore b.
func apply[V any](m mathx.Arith[V], name string, a, b V) V {
	switch name {
	case "Pow":
		return mathx.Pow(m, a, b)
	case "Atan2":
		return mathx.Atan2(m, a, b)
	case "Exp":
		return mathx.Exp(m, a)
	case "Expm1":
		return mathx.Expm1(m, a)
	case "Log":
		return mathx.Log(m, a)
	case "Log1p":
		return mathx.Log1p(m, a)
	case "Tanh":
		return mathx.Tanh(m, a)
	case "Logistic":
		return mathx.Logistic(m, a)
	case "Erf":
		return mathx.Erf(m, a)
	case "Erfc":
		return mathx.Erfc(m, a)
	case "Gelu":
		return mathx.Gelu(m, a)
	case "Sin":
		return mathx.Sin(m, a)
	case "Cos":
		return mathx.Cos(m, a)
	case "Tan":
		return mathx.Tan(m, a)
	case "Atan":
		return mathx.Atan(m, a)
	}
	panic("no function " + name)
}

func (m *machine) run(name string, a, b float64) float64 {
	return m.decode(apply(m, name, m.Const(a), m.Const(b)))
}
