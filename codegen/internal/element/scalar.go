package element

import (
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Arith computes IR ops on registers that hold one data type. Halves are held as F32 and narrow
// integers as I32, so a result may need Normalize to be a value of its type.
type Arith struct {
	*loop.Builder
	DType tensor.DType
}

// KindOf returns the kind of register that holds a data type.
func KindOf(dtype tensor.DType) loop.Kind {
	switch {
	case dtype == tensor.Bool:
		return loop.Mask
	case dtype == tensor.Float64:
		return loop.F64
	case dtype.IsFloat():
		return loop.F32
	case dtype.Size() == 8:
		return loop.I64
	}
	return loop.I32
}

func (a Arith) kind() loop.Kind { return KindOf(a.DType) }

func (a Arith) int(value int) loop.Reg { return a.Int(a.kind(), value) }

func (a Arith) float(value float64) loop.Reg { return a.Float(a.kind(), value) }

// Constant returns a scalar tensor's value.
func (a Arith) Constant(t *tensor.Tensor) loop.Reg {
	switch {
	case a.DType == tensor.Float32 || a.DType == tensor.Float64:
		return a.Bits(a.kind(), tensors.Bits(t, 0))
	case a.DType.IsFloat():
		return a.float(tensors.Floats(t)[0])
	case a.DType == tensor.Bool:
		return a.int(-tensors.Ints(t)[0])
	}
	return a.int(tensors.Ints(t)[0])
}

// Normalize rounds or wraps a register's value into the data type.
func (a Arith) Normalize(x loop.Reg) loop.Reg {
	switch spare := 32 - 8*a.DType.Size(); {
	case a.DType == tensor.Float16:
		return a.roundToFloat16(x)
	case a.DType == tensor.BFloat16:
		return a.roundToBFloat16(x)
	case spare <= 0 || a.DType == tensor.Bool:
		return x
	case a.DType.IsSigned():
		return a.Shift(loop.ShiftRight, a.Shift(loop.ShiftLeft, x, spare), spare)
	default:
		return a.Op(loop.And, x, a.int(1<<(32-spare)-1))
	}
}

var directOps = map[ir.Op]loop.Op{
	ir.Add: loop.Add, ir.Sub: loop.Sub, ir.Mul: loop.Mul, ir.And: loop.And, ir.Or: loop.Or, ir.Xor: loop.Xor,
	ir.Floor: loop.Floor, ir.Ceil: loop.Ceil, ir.Round: loop.Round, ir.Sqrt: loop.Sqrt,
}

var transcendentals = map[ir.Op]func(mathx.Arith[loop.Reg], loop.Reg) loop.Reg{
	ir.Exp: mathx.Exp[loop.Reg], ir.Expm1: mathx.Expm1[loop.Reg], ir.Log: mathx.Log[loop.Reg],
	ir.Log1p: mathx.Log1p[loop.Reg], ir.Tanh: mathx.Tanh[loop.Reg], ir.Logistic: mathx.Logistic[loop.Reg],
	ir.Erf: mathx.Erf[loop.Reg], ir.Erfc: mathx.Erfc[loop.Reg], ir.Gelu: mathx.Gelu[loop.Reg],
	ir.Sin: mathx.Sin[loop.Reg], ir.Cos: mathx.Cos[loop.Reg], ir.Tan: mathx.Tan[loop.Reg], ir.Atan: mathx.Atan[loop.Reg],
}

// Apply computes an arithmetic op or a comparison, without normalizing. It needs uniform arguments
// where OneLaneAtATime says so.
func (a Arith) Apply(op ir.Op, args ...loop.Reg) loop.Reg {
	if direct, ok := directOps[op]; ok {
		return a.Op(direct, args...)
	}
	x, y := args[0], args[len(args)-1]
	switch op {
	case ir.Equal, ir.NotEqual, ir.Less, ir.LessEqual:
		return a.compare(op, x, y)
	case ir.Max, ir.Min:
		return a.extreme(op, x, y)
	}
	if !a.DType.IsFloat() {
		return a.applyInteger(op, x, y)
	}
	switch m := (floatArith{a.Builder, a.kind()}); op {
	case ir.Neg:
		return a.Op(loop.Xor, x, a.signBit())
	case ir.Abs:
		return a.magnitude(x)
	case ir.RoundTF32:
		return a.roundToTF32(x)
	case ir.Rsqrt:
		return a.Op(loop.Div, a.float(1), a.Op(loop.Sqrt, x))
	case ir.Div:
		return a.Op(loop.Div, x, y)
	case ir.Rem:
		return a.Convert(a.kind(), floatRemainder(a.Builder, a.Convert(loop.F64, x), a.Convert(loop.F64, y)))
	case ir.Pow:
		return mathx.Pow(m, x, y)
	case ir.Atan2:
		return mathx.Atan2(m, x, y)
	default:
		return transcendentals[op](m, x)
	}
}

// OneLaneAtATime reports whether an op has no vector form for these arguments.
func (a Arith) OneLaneAtATime(op ir.Op, args ...loop.Reg) bool {
	switch op {
	case ir.Rem:
		return true
	case ir.Div:
		return !a.DType.IsFloat()
	case ir.ShiftLeft, ir.ShiftRight:
		_, isConstant := a.Register(args[1]).Int()
		return !isConstant
	}
	return false
}

func (a Arith) width() int {
	if a.kind().IsVector() {
		return 32
	}
	return 64
}

func (a Arith) signBit() loop.Reg { return a.Bits(a.kind(), 1<<(a.width()-1)) }

func (a Arith) magnitude(x loop.Reg) loop.Reg {
	return a.Op(loop.And, x, a.Bits(a.kind(), 1<<(a.width()-1)-1))
}

// fillsUnsigned reports whether the type is unsigned and uses its register's sign bit.
func (a Arith) fillsUnsigned() bool { return a.DType == tensor.Uint32 || a.DType == tensor.Uint64 }

func (a Arith) compare(op ir.Op, x, y loop.Reg) loop.Reg {
	switch {
	case op == ir.NotEqual && a.DType == tensor.Bool:
		return a.Op(loop.Xor, x, y)
	case op == ir.NotEqual:
		return a.Not(a.compare(ir.Equal, x, y))
	case op == ir.Equal && a.DType == tensor.Bool:
		return a.Not(a.Op(loop.Xor, x, y))
	case op == ir.Equal:
		return a.Compare(loop.Equal, x, y)
	case a.fillsUnsigned():
		x, y = a.Op(loop.Xor, x, a.signBit()), a.Op(loop.Xor, y, a.signBit())
	}
	if op == ir.Less {
		return a.Compare(loop.Less, x, y)
	}
	return a.Compare(loop.LessEqual, x, y)
}

func (a Arith) extreme(op ir.Op, x, y loop.Reg) loop.Reg {
	direct, logical, onLess, otherwise := loop.Max, loop.Or, y, x
	if op == ir.Min {
		direct, logical, onLess, otherwise = loop.Min, loop.And, x, y
	}
	switch {
	case a.DType == tensor.Bool:
		return a.Op(logical, x, y)
	case a.fillsUnsigned():
		return a.Op(loop.Select, a.compare(ir.Less, x, y), onLess, otherwise)
	case !a.DType.IsFloat() || a.MaxKeepsNaN || a.isNumber(x):
		return a.Op(direct, x, y)
	case a.isNumber(y):
		return a.Op(direct, y, x)
	}
	// y is tested, and not x, because in a reduction x is the running value: this keeps the chain short.
	return a.Op(loop.Select, a.Compare(loop.Equal, y, y), a.Op(direct, y, x), y)
}

// isNumber reports whether a float is a constant other than NaN.
func (a Arith) isNumber(x loop.Reg) bool {
	described := a.Register(x)
	if described.Origin != loop.Constant {
		return false
	}
	if described.Kind == loop.F32 {
		return !math.IsNaN(float64(math.Float32frombits(uint32(described.Bits[0]))))
	}
	return !math.IsNaN(math.Float64frombits(described.Bits[0]))
}

func (a Arith) applyInteger(op ir.Op, x, y loop.Reg) loop.Reg {
	switch op {
	case ir.Not:
		return a.Not(x)
	case ir.Neg:
		return a.Op(loop.Sub, a.int(0), x)
	case ir.Abs:
		if a.DType.IsUnsigned() {
			return x
		}
		return a.Op(loop.Max, x, a.Op(loop.Sub, a.int(0), x))
	case ir.Div:
		return a.divide(x, y)
	case ir.Rem:
		return a.Op(loop.Sub, x, a.Op(loop.Mul, a.divide(x, y), y))
	default:
		return a.shift(op, x, y)
	}
}

// ToI64 extends a uniform integer.
func (a Arith) ToI64(x loop.Reg) loop.Reg {
	wide := a.Convert(loop.I64, x)
	if a.DType == tensor.Uint32 {
		return a.Op(loop.And, wide, a.Int(loop.I64, math.MaxUint32))
	}
	return wide
}

// divide steers clear of the two divisions that trap.
func (a Arith) divide(x, y loop.Reg) loop.Reg {
	op := loop.Div
	if a.DType == tensor.Uint64 {
		op = loop.DivUnsigned
	}
	quotient := func(divisor loop.Reg) loop.Reg { return a.Convert(a.kind(), a.Op(op, a.ToI64(x), a.ToI64(divisor))) }
	if value, isConstant := a.Register(y).Int(); isConstant && value > 0 {
		return quotient(y)
	}
	byZero := a.Compare(loop.Equal, y, a.int(0))
	divisor := a.Op(loop.Select, byZero, a.int(1), y)
	if a.DType == tensor.Int64 {
		negates := a.Compare(loop.Equal, y, a.int(-1))
		x = a.Op(loop.Select, negates, a.Op(loop.Sub, a.int(0), x), x)
		divisor = a.Op(loop.Select, negates, a.int(1), divisor)
	}
	return a.Op(loop.Select, byZero, a.int(-1), quotient(divisor))
}

func (a Arith) shift(op ir.Op, x, count loop.Reg) loop.Reg {
	direct, longest := loop.ShiftLeft, 8*a.DType.Size()-1
	if op == ir.ShiftRight {
		if direct = loop.ShiftRight; a.DType.IsUnsigned() {
			direct = loop.ShiftRightUnsigned
		}
	}
	if value, isConstant := a.Register(count).Int(); isConstant {
		if value < 0 && a.DType.IsUnsigned() {
			value = int64(longest)
		}
		return a.Shift(direct, x, min(max(int(value), 0), longest))
	}
	count = a.extreme(ir.Min, a.extreme(ir.Max, count, a.int(0)), a.int(longest))
	return a.Convert(a.kind(), a.Op(direct, a.ToI64(x), a.ToI64(count)))
}

// floatRemainder computes x modulo y exactly. Each trip subtracts the largest y·2ⁿ that fits, which
// is never rounded. It works on the bits, where the order of magnitudes is that of integers.
func floatRemainder(b *loop.Builder, x, y loop.Reg) loop.Reg {
	const exponentUnit, leastNormal, typicalTrips = 1 << 52, 0x1p-1022, 4
	a := Arith{b, tensor.Float64}
	size, modulus := a.magnitude(x), a.magnitude(y)
	defined := b.Op(loop.And, b.Compare(loop.Less, size, a.float(math.Inf(1))),
		b.Compare(loop.LessEqual, a.float(leastNormal), modulus))
	rest := b.Variable(b.Bitcast(loop.I64, b.Op(loop.Select, defined, size, a.float(0))))
	step := b.Bitcast(loop.I64, b.Op(loop.Select, defined, modulus, a.float(1)))
	b.If(loop.LessEqual, step, rest, func() {
		b.Repeat(typicalTrips, func() (loop.Cond, loop.Reg, loop.Reg) {
			doublings := b.Op(loop.And, b.Op(loop.Sub, rest, step), b.Int(loop.I64, -exponentUnit))
			multiple := b.Bitcast(loop.F64, b.Op(loop.Add, step, doublings))
			b.Set(rest, b.Bitcast(loop.I64, b.Op(loop.Sub, b.Bitcast(loop.F64, rest), multiple)))
			return loop.LessEqual, step, rest
		})
	})
	signed := b.Op(loop.Or, b.Bitcast(loop.F64, rest), b.Op(loop.And, x, a.signBit()))
	return b.Op(loop.Select, defined, signed, a.float(math.NaN()))
}

// floatArith lets package mathx generate code.
type floatArith struct {
	b    *loop.Builder
	kind loop.Kind
}

func (m floatArith) Wide() bool                          { return m.kind == loop.F64 }
func (m floatArith) Const(value float64) loop.Reg        { return m.b.Float(m.kind, value) }
func (m floatArith) Bits(bits uint64) loop.Reg           { return m.b.Bits(m.kind, bits) }
func (m floatArith) Add(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Add, x, y) }
func (m floatArith) Sub(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Sub, x, y) }
func (m floatArith) Mul(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Mul, x, y) }
func (m floatArith) Div(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Div, x, y) }
func (m floatArith) MulAdd(x, y, z loop.Reg) loop.Reg    { return m.b.Op(loop.MulAdd, x, y, z) }
func (m floatArith) Sqrt(x loop.Reg) loop.Reg            { return m.b.Op(loop.Sqrt, x) }
func (m floatArith) Floor(x loop.Reg) loop.Reg           { return m.b.Op(loop.Floor, x) }
func (m floatArith) Round(x loop.Reg) loop.Reg           { return m.b.Op(loop.Round, x) }
func (m floatArith) Max(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Max, x, y) }
func (m floatArith) Min(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Min, x, y) }
func (m floatArith) Less(x, y loop.Reg) loop.Reg         { return m.b.Compare(loop.Less, x, y) }
func (m floatArith) LessEqual(x, y loop.Reg) loop.Reg    { return m.b.Compare(loop.LessEqual, x, y) }
func (m floatArith) Equal(x, y loop.Reg) loop.Reg        { return m.b.Compare(loop.Equal, x, y) }
func (m floatArith) Select(mask, x, y loop.Reg) loop.Reg { return m.b.Op(loop.Select, mask, x, y) }
func (m floatArith) And(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.And, x, y) }
func (m floatArith) Or(x, y loop.Reg) loop.Reg           { return m.b.Op(loop.Or, x, y) }
func (m floatArith) Xor(x, y loop.Reg) loop.Reg          { return m.b.Op(loop.Xor, x, y) }

func (m floatArith) IntAdd(x, y loop.Reg) loop.Reg {
	return m.b.Bitcast(m.kind, m.b.Op(loop.Add, m.integer(x), m.integer(y)))
}

func (m floatArith) IntSub(x, y loop.Reg) loop.Reg {
	return m.b.Bitcast(m.kind, m.b.Op(loop.Sub, m.integer(x), m.integer(y)))
}

func (m floatArith) ShiftLeft(x loop.Reg, count int) loop.Reg {
	return m.b.Bitcast(m.kind, m.b.Shift(loop.ShiftLeft, m.integer(x), count))
}

func (m floatArith) ShiftRight(x loop.Reg, count int) loop.Reg {
	return m.b.Bitcast(m.kind, m.b.Shift(loop.ShiftRightUnsigned, m.integer(x), count))
}

func (m floatArith) integer(x loop.Reg) loop.Reg {
	if m.Wide() {
		return m.b.Bitcast(loop.I64, x)
	}
	return m.b.Bitcast(loop.I32, x)
}
