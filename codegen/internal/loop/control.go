package loop

import (
	"math"
	"math/bits"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// counter is the state of a counted loop that is being built.
type counter struct {
	reg      Reg
	first    Reg
	hasLoops bool           // its body holds another loop
	cursors  map[cursor]Reg // pointers that advance with the counter
	advances []Instr
}

// Var names an Index register, whose value lies in [low, high], in index expressions.
func (b *Builder) Var(r Reg, low, high int) index.Expr {
	b.variables = append(b.variables, r)
	return index.Var(len(b.variables)-1, low, high)
}

// Value computes an index expression that is the same in every lane.
func (b *Builder) Value(e index.Expr) Reg {
	if low, high := e.Bounds(); !b.WideIndex && (low < math.MinInt32 || high > math.MaxInt32) {
		diag.Throw(limits.Exceeded("a kernel counts up to %d, but this target's indices have 32 bits", max(high, -low)).
			WithHint("compile for a smaller batch, or for another target"))
	}
	var sum Reg
	for _, part := range b.parts(e) {
		value := part.reg
		if part.factor != 1 {
			value = b.Op(Mul, value, b.Int(Index, part.factor))
		}
		if sum != 0 {
			value = b.Op(Add, sum, value)
		}
		sum = value
	}
	switch {
	case sum == 0:
		return b.Int(Index, e.Offset)
	case e.Offset == 0:
		return sum
	}
	return b.Op(Add, sum, b.Int(Index, e.Offset))
}

func (b *Builder) atom(atom *index.Atom) Reg {
	if atom.Kind == index.Variable {
		return b.variables[atom.ID]
	}
	if atom.Kind == index.Lane {
		panic("a lane number has no scalar value")
	}
	x, divisor := b.Value(atom.Operand), atom.Divisor
	isPowerOfTwo := divisor&(divisor-1) == 0
	if isPowerOfTwo && atom.Kind == index.Remainder {
		return b.Op(And, x, b.Int(Index, divisor-1))
	}
	var quotient Reg
	switch _, high := atom.Operand.Bounds(); {
	case isPowerOfTwo:
		quotient = b.Shift(ShiftRight, x, bits.TrailingZeros(uint(divisor)))
	case b.WideIndex && high < 1<<30:
		// Multiplying by 2^shift/divisor, rounded up, errs by less than high/2^shift < 1/divisor.
		shift := bits.Len(uint(high)) + bits.Len(uint(divisor))
		quotient = b.Shift(ShiftRight, b.Op(Mul, x, b.Int(Index, 1<<shift/divisor+1)), shift)
	default:
		quotient = b.Op(Div, x, b.Int(Index, divisor))
	}
	if atom.Kind == index.Quotient {
		return quotient
	}
	return b.Op(Sub, x, b.Op(Mul, quotient, b.Int(Index, divisor)))
}

// Min returns the lesser of two indices.
func (b *Builder) Min(x, y index.Expr) index.Expr {
	if low, high := x.Add(y.Times(-1)).Bounds(); high <= 0 {
		return x
	} else if low >= 0 {
		return y
	}
	xLow, xHigh := x.Bounds()
	yLow, yHigh := y.Bounds()
	return b.Var(b.Op(Min, b.Value(x), b.Value(y)), min(xLow, yLow), min(xHigh, yHigh))
}

// Max returns the greater of two indices.
func (b *Builder) Max(x, y index.Expr) index.Expr {
	if low, high := x.Add(y.Times(-1)).Bounds(); low >= 0 {
		return x
	} else if high <= 0 {
		return y
	}
	xLow, xHigh := x.Bounds()
	yLow, yHigh := y.Bounds()
	return b.Var(b.Op(Max, b.Value(x), b.Value(y)), max(xLow, yLow), max(xHigh, yHigh))
}

// If runs body if a comparison of two scalar integers holds.
func (b *Builder) If(cond Cond, x, y Reg, body func()) {
	b.open(true)
	body()
	b.close(Instr{Op: If, Cond: cond, Args: [3]Reg{x, y}})
}

// IfLess runs body if x < y, deciding at compile time where it can.
func (b *Builder) IfLess(x, y index.Expr, body func()) {
	switch low, high := y.Add(x.Times(-1)).Bounds(); {
	case low > 0:
		body()
	case high > 0:
		b.If(Less, b.Value(x), b.Value(y), body)
	}
}

// IfWithin runs body if low <= x < high. body gets x with those bounds, or as a constant if it can be.
func (b *Builder) IfWithin(x index.Expr, low, high int, body func(x index.Expr)) {
	least, most := x.Bounds()
	switch {
	case max(low, least) > min(high-1, most):
	case low <= least && most < high:
		body(x)
	case high-low == 1:
		b.If(Equal, b.Value(x), b.Int(Index, low), func() { body(index.Const(low)) })
	default:
		b.IfLess(x, index.Const(high), func() {
			b.IfLess(index.Const(low-1), x, func() { body(b.Var(b.Value(x), max(low, least), min(high-1, most))) })
		})
	}
}

// Repeat runs body, and again while the comparison that it returns holds. trips is an estimate.
func (b *Builder) Repeat(trips int, body func() (cond Cond, x, y Reg)) {
	b.noteInnerLoop()
	b.open(false)
	cond, x, y := body()
	b.close(Instr{Op: Repeat, Cond: cond, Args: [3]Reg{x, y}, Imm: trips})
}

func (b *Builder) noteInnerLoop() {
	for _, s := range b.scopes {
		if s.counter != nil {
			s.counter.hasLoops = true
		}
	}
}

// Times runs body for each integer below a constant.
func (b *Builder) Times(count int, body func(i index.Expr)) {
	b.For(index.Const(0), index.Const(count), body)
}

// For runs body for each integer from low up to, but not including, high.
func (b *Builder) For(low, high index.Expr, body func(i index.Expr)) {
	trips := high.Add(low.Times(-1))
	_, most := trips.Bounds()
	b.IfLess(low, high, func() {
		switch {
		case most == 1:
			body(low)
		case trips.IsConst():
			b.ForStep(index.Const(0), trips, 1, func(i index.Expr) { body(low.Add(i)) })
		default:
			b.ForStep(low, high, 1, body)
		}
	})
}

// ForStep is For with a constant step, for a range that is known not to be empty.
func (b *Builder) ForStep(low, high index.Expr, step int, body func(i index.Expr)) {
	least, _ := low.Bounds()
	_, most := high.Bounds()
	if most-least <= step {
		body(low)
		return
	}
	c := &counter{first: b.Value(low), cursors: map[cursor]Reg{}}
	limit := b.Value(high)
	c.reg = b.Variable(c.first)
	b.Repeat((most-least+step-1)/step, func() (Cond, Reg, Reg) {
		// Within one trip the counter is as good as a constant.
		b.depths[c.reg], b.scopes[b.depth()].counter = b.depth(), c
		body(b.Var(c.reg, least, most-1))
		for _, advance := range c.advances {
			advance.Args[1] = b.Int(Index, advance.Imm*step)
			advance.Imm = 0
			b.Emit(advance)
		}
		b.Emit(Instr{Op: Add, Dst: c.reg, Args: [3]Reg{c.reg, b.Int(Index, step)}})
		return Less, c.reg, limit
	})
}
