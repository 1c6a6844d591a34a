package mathx

import "math"

// Float64 evaluates in plain Go and gives the same bits on every CPU: each operation is rounded separately, and
// arithmetic yields one NaN only. It does not flush subnormal numbers.
var Float64 Arith[float64] = plain{}

// plain represents a mask as 0 or 1.
type plain struct{}

func (plain) Wide() bool               { return true }
func (plain) Const(c float64) float64  { return c }
func (plain) Bits(bits uint64) float64 { return math.Float64frombits(bits) }

func (plain) Add(a, b float64) float64 { return canonical(a + b) }
func (plain) Sub(a, b float64) float64 { return canonical(a - b) }
func (plain) Div(a, b float64) float64 { return canonical(a / b) }
func (plain) Sqrt(a float64) float64   { return canonical(math.Sqrt(a)) }
func (plain) Floor(a float64) float64  { return canonical(math.Floor(a)) }
func (plain) Round(a float64) float64  { return canonical(math.RoundToEven(a)) }

// The conversions round the product, which keeps Go from fusing it with a sum.
func (plain) Mul(a, b float64) float64       { return canonical(float64(a * b)) }
func (plain) MulAdd(a, b, c float64) float64 { return canonical(float64(a*b) + c) }

func (plain) Max(a, b float64) float64          { return pick(a > b, a, b) }
func (plain) Min(a, b float64) float64          { return pick(a < b, a, b) }
func (plain) Less(a, b float64) float64         { return pick(a < b, 1.0, 0.0) }
func (plain) LessEqual(a, b float64) float64    { return pick(a <= b, 1.0, 0.0) }
func (plain) Equal(a, b float64) float64        { return pick(a == b, 1.0, 0.0) }
func (plain) Select(mask, a, b float64) float64 { return pick(mask != 0, a, b) }

func (p plain) And(a, b float64) float64    { return p.Bits(math.Float64bits(a) & math.Float64bits(b)) }
func (p plain) Or(a, b float64) float64     { return p.Bits(math.Float64bits(a) | math.Float64bits(b)) }
func (p plain) Xor(a, b float64) float64    { return p.Bits(math.Float64bits(a) ^ math.Float64bits(b)) }
func (p plain) IntAdd(a, b float64) float64 { return p.Bits(math.Float64bits(a) + math.Float64bits(b)) }
func (p plain) IntSub(a, b float64) float64 { return p.Bits(math.Float64bits(a) - math.Float64bits(b)) }

func (p plain) ShiftLeft(a float64, n int) float64  { return p.Bits(math.Float64bits(a) << n) }
func (p plain) ShiftRight(a float64, n int) float64 { return p.Bits(math.Float64bits(a) >> n) }

// canonical replaces any NaN by the same one, since CPUs disagree on a NaN's sign and payload.
func canonical(x float64) float64 {
	if math.IsNaN(x) {
		return math.Float64frombits(0x7ff8 << 48)
	}
	return x
}

func pick[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}
