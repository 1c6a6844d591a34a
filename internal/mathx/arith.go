// Package mathx holds the transcendental functions. Each is written once, as straight-line code over an abstract
// arithmetic, so that one text yields vector code for every target and the values that constant folding uses.
package mathx

// Arith is the arithmetic that the functions are written in. A V is a float (float32 or float64, as Wide says) or the
// mask that a comparison gives; masks only feed Select. Subnormal inputs and results may be flushed to zero.
type Arith[V any] interface {
	// Wide reports whether the type is float64 rather than float32.
	Wide() bool
	// Const gives the value rounded to the type.
	Const(float64) V
	// Bits gives the float with this bit pattern.
	Bits(uint64) V

	Add(a, b V) V
	Sub(a, b V) V
	Mul(a, b V) V
	Div(a, b V) V
	// MulAdd is a*b+c, fused on some targets and rounded twice on others.
	MulAdd(a, b, c V) V
	Sqrt(a V) V
	Floor(a V) V
	// Round rounds to the nearest integer, ties to even.
	Round(a V) V
	// Max is a > b ? a : b, so a NaN in b propagates and one in a does not.
	Max(a, b V) V
	// Min is a < b ? a : b, so a NaN in b propagates and one in a does not.
	Min(a, b V) V

	// The comparisons are false on NaN.
	Less(a, b V) V
	LessEqual(a, b V) V
	Equal(a, b V) V
	Select(mask, a, b V) V

	// The rest work on bit patterns, and never flush. Sums wrap, and shifts are logical.
	And(a, b V) V
	Or(a, b V) V
	Xor(a, b V) V
	IntAdd(a, b V) V
	IntSub(a, b V) V
	ShiftLeft(a V, n int) V
	ShiftRight(a V, n int) V
}
