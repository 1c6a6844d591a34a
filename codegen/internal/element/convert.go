package element

import (
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// convertsOneLaneAtATime reports whether a conversion passes through a scalar register.
func convertsOneLaneAtATime(from, to tensor.DType) bool {
	return from == tensor.Uint32 && to.IsFloat() || from.IsFloat() && to == tensor.Uint32
}

// convertFrom converts a value to the data type, as tensors.Cast does.
func (a Arith) convertFrom(dtype tensor.DType, x loop.Reg) loop.Reg {
	from := Arith{a.Builder, dtype}
	switch {
	case dtype == a.DType:
		return x
	case a.DType == tensor.Bool:
		return a.Not(a.Compare(loop.Equal, x, from.int(0)))
	case dtype == tensor.Bool && a.DType.IsFloat():
		return a.Op(loop.Select, x, a.float(1), a.float(0))
	case dtype == tensor.Bool:
		return a.Op(loop.Select, x, a.int(1), a.int(0))
	case dtype.IsFloat() && a.DType.IsInteger():
		x = a.truncate(x)
	case dtype == tensor.Uint64 && a.DType.IsFloat():
		x = a.fromUint64(x)
	case dtype.IsInteger() && (a.kind() == loop.F64 || a.kind() == loop.I64 || convertsOneLaneAtATime(dtype, a.DType)):
		x = from.ToI64(x)
	}
	return a.Normalize(a.Convert(a.kind(), x))
}

// truncate is tensors.FloatToInt: the result is an I32 or an I64, still to be wrapped into the type.
func (a Arith) truncate(x loop.Reg) loop.Reg {
	saturating := func(kind loop.Kind, x loop.Reg, bits int) loop.Reg {
		float, limit := a.Kind(x), math.Ldexp(1, bits-1)
		result := a.Convert(kind, x)
		result = a.Op(loop.Select, a.Compare(loop.Less, x, a.Float(float, limit)), result, a.Int(kind, 1<<(bits-1)-1))
		result = a.Op(loop.Select, a.Compare(loop.Less, a.Float(float, -limit), x), result, a.Int(kind, -1<<(bits-1)))
		return a.Op(loop.Select, a.Compare(loop.Equal, x, x), result, a.Int(kind, 0))
	}
	switch {
	case a.DType == tensor.Uint64:
		x = a.Op(loop.Max, a.Float(loop.F64, 0), a.Convert(loop.F64, x))
		half := a.Float(loop.F64, 0x1p63)
		upper := a.Op(loop.Xor, saturating(loop.I64, a.Op(loop.Sub, x, half), 64), a.signBit())
		return a.Op(loop.Select, a.Compare(loop.LessEqual, half, x), upper, saturating(loop.I64, x, 64))
	case a.DType == tensor.Int64 || a.DType == tensor.Uint32:
		return saturating(loop.I64, a.Convert(loop.F64, x), 64)
	case a.Kind(x) == loop.F64:
		return saturating(loop.I64, x, 32)
	}
	return saturating(loop.I32, x, 32)
}

// fromUint64 halves a value that looks negative, keeping its last bit so that it rounds the same way.
func (a Arith) fromUint64(x loop.Reg) loop.Reg {
	halved := a.Op(loop.Or, a.Shift(loop.ShiftRightUnsigned, x, 1), a.Op(loop.And, x, a.Int(loop.I64, 1)))
	half := a.Convert(a.kind(), halved)
	isLarge := a.Compare(loop.Less, x, a.Int(loop.I64, 0))
	return a.Op(loop.Select, isLarge, a.Op(loop.Add, half, half), a.Convert(a.kind(), x))
}

// elem returns how the data type lies in memory.
func (a Arith) elem() loop.Elem {
	switch a.DType {
	case tensor.Int8:
		return loop.Int8
	case tensor.Int16:
		return loop.Int16
	default:
		return [...]loop.Elem{1: loop.Uint8, 2: loop.Uint16, 4: loop.Bits32, 8: loop.Bits64}[a.DType.Size()]
	}
}

// storedKind returns the kind of register that memory is read into.
func (a Arith) storedKind() loop.Kind {
	if a.DType.Size() < 4 {
		return loop.I32
	}
	return a.kind()
}

// decode turns a register read from memory into a value.
func (a Arith) decode(bits loop.Reg) loop.Reg {
	switch a.DType {
	case tensor.Bool:
		return a.Compare(loop.Less, a.Int(loop.I32, 0), bits)
	case tensor.BFloat16:
		return a.Bitcast(loop.F32, a.Shift(loop.ShiftLeft, bits, 16))
	case tensor.Float16:
		return a.decodeFloat16(bits)
	}
	return bits
}

// encode is the reverse of decode.
func (a Arith) encode(x loop.Reg) loop.Reg {
	switch a.DType {
	case tensor.Bool:
		return a.Op(loop.Select, x, a.Int(loop.I32, 1), a.Int(loop.I32, 0))
	case tensor.BFloat16:
		return a.Shift(loop.ShiftRightUnsigned, a.Bitcast(loop.I32, x), 16)
	case tensor.Float16:
		return a.encodeFloat16(x)
	}
	return x
}

// bitcastFrom reinterprets a value of another type of the same size.
func (a Arith) bitcastFrom(dtype tensor.DType, x loop.Reg) loop.Reg {
	bits := Arith{a.Builder, dtype}.encode(x)
	switch {
	case a.DType.Size() >= 4:
		return a.Bitcast(a.kind(), bits)
	case a.DType.IsFloat():
		return a.decode(a.Op(loop.And, bits, a.Int(loop.I32, math.MaxUint16)))
	}
	return a.Normalize(bits)
}

// The layout of the two formats. Everything below uses plain arithmetic, so it serves every target,
// and never meets a float32 subnormal, which would be flushed.
const (
	droppedBits     = 13 // of a float32's mantissa, in a float16
	float32Unit     = 1 << 23
	exponentGap     = (127 - 15) * float32Unit
	float32Infinity = 0xff * float32Unit
	float16Infinity = 0x7c00
	float16NaN      = 0x7e00
	float16Sign     = 0x8000
	leastNormal16   = 0x1p-14
	greatestFloat16 = 65504
)

func (a Arith) word(value int) loop.Reg { return a.Int(loop.I32, value) }

func (a Arith) decodeFloat16(bits loop.Reg) loop.Reg {
	size := a.Shift(loop.ShiftLeft, a.Op(loop.And, bits, a.word(float16Sign-1)), droppedBits)
	normal := a.Op(loop.Add, size, a.word(exponentGap))
	// A subnormal is read as if it had the least exponent, and the leading 1 that implies is taken away.
	subnormal := a.Op(loop.Sub, a.Bitcast(loop.F32, a.Op(loop.Add, normal, a.word(float32Unit))), a.float(leastNormal16))
	isFinite := a.Compare(loop.Less, size, a.word(float16Infinity<<droppedBits))
	result := a.Bitcast(loop.F32, a.Op(loop.Select, isFinite, normal, a.Op(loop.Or, size, a.word(float32Infinity))))
	result = a.Op(loop.Select, a.Compare(loop.Less, size, a.word(float32Unit)), subnormal, result)
	sign := a.Shift(loop.ShiftLeft, a.Op(loop.And, bits, a.word(float16Sign)), 16)
	return a.Op(loop.Or, result, a.Bitcast(loop.F32, sign))
}

// encodeFloat16 takes a value that is already rounded.
func (a Arith) encodeFloat16(x loop.Reg) loop.Reg {
	size := a.magnitude(x)
	normal := a.Shift(loop.ShiftRight, a.Op(loop.Sub, a.Bitcast(loop.I32, size), a.word(exponentGap)), droppedBits)
	subnormal := a.Convert(loop.I32, a.Op(loop.Mul, size, a.float(0x1p24)))
	bits := a.Op(loop.Select, a.Compare(loop.Less, size, a.float(leastNormal16)), subnormal, normal)
	bits = a.Op(loop.Select, a.Compare(loop.Equal, x, x), a.Op(loop.Min, bits, a.word(float16Infinity)), a.word(float16NaN))
	sign := a.Op(loop.And, a.Shift(loop.ShiftRightUnsigned, a.Bitcast(loop.I32, x), 16), a.word(float16Sign))
	return a.Op(loop.Or, bits, sign)
}

// roundToFloat16 adds and subtracts a power of two so large that the sum has a float16's precision.
func (a Arith) roundToFloat16(x loop.Reg) loop.Reg {
	size := a.magnitude(x)
	binade := a.Op(loop.And, size, a.Bits(loop.F32, float32Infinity))
	binade = a.Op(loop.Min, a.float(0x1p16), a.Op(loop.Max, a.float(leastNormal16), binade))
	large := a.Op(loop.Mul, binade, a.float(1<<droppedBits))
	rounded := a.Op(loop.Sub, a.Op(loop.Add, size, large), large)
	rounded = a.Op(loop.Select, a.Compare(loop.Less, a.float(greatestFloat16), rounded), a.float(math.Inf(1)), rounded)
	return a.Op(loop.Or, rounded, a.Op(loop.And, x, a.signBit()))
}

func (a Arith) roundToTF32(x loop.Reg) loop.Reg {
	rounded := a.Op(loop.And, a.Op(loop.Add, a.Bitcast(loop.I32, x), a.word(ir.TF32Unit/2)), a.word(-ir.TF32Unit))
	return a.Op(loop.Select, a.Compare(loop.Equal, x, x), a.Bitcast(loop.F32, rounded), x)
}

func (a Arith) roundToBFloat16(x loop.Reg) loop.Reg {
	const quietNaN = 0x7fc0 << 16
	bits := a.Bitcast(loop.I32, x)
	odd := a.Op(loop.And, a.Shift(loop.ShiftRightUnsigned, bits, 16), a.word(1))
	rounded := a.Op(loop.And, a.Op(loop.Add, a.Op(loop.Add, bits, a.word(0x7fff)), odd), a.word(-1<<16))
	return a.Bitcast(loop.F32, a.Op(loop.Select, a.Compare(loop.Equal, x, x), rounded, a.word(quietNaN)))
}
