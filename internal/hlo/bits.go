package hlo

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// The integer types, by their size in bytes.
var (
	signedTypes   = map[int]tensor.DType{1: tensor.Int8, 2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}
	unsignedTypes = map[int]tensor.DType{1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64}
)

func bitsIn(x *ir.Value) int { return 8 * x.DType().Size() }

func asSigned(b *ir.Builder, x *ir.Value) *ir.Value {
	return b.Bitcast(x, signedTypes[x.DType().Size()])
}

func asUnsigned(b *ir.Builder, x *ir.Value) *ir.Value {
	return b.Bitcast(x, unsignedTypes[x.DType().Size()])
}

// mask returns the low bits of a pattern as a constant of x's type.
func mask(b *ir.Builder, x *ir.Value, pattern uint64) *ir.Value {
	return b.Int(x.DType(), int(pattern))
}

func shiftedRight(b *ir.Builder, x *ir.Value, count int) *ir.Value {
	return b.Apply(ir.ShiftRight, x, b.Int(x.DType(), count))
}

// shift is logical. XLA takes the count as unsigned, and shifts every bit out if it is too large.
func shift(b *ir.Builder, op ir.Op, x, count *ir.Value) *ir.Value {
	require(x.DType().IsInteger(), "it is not defined for %v", x.DType())
	bits, count := asUnsigned(b, x), asUnsigned(b, count)
	inRange := b.Less(count, b.Int(count.DType(), bitsIn(x)))
	return b.Bitcast(b.Select(inRange, b.Apply(op, bits, count), b.Like(bits, 0)), x.DType())
}

func shiftLeft(b *ir.Builder, x, count *ir.Value) *ir.Value { return shift(b, ir.ShiftLeft, x, count) }

func shiftRightLogical(b *ir.Builder, x, count *ir.Value) *ir.Value {
	return shift(b, ir.ShiftRight, x, count)
}

func shiftRightArithmetic(b *ir.Builder, x, count *ir.Value) *ir.Value {
	require(x.DType().IsInteger(), "it is not defined for %v", x.DType())
	count = asUnsigned(b, count)
	count = asSigned(b, b.Min(count, b.Int(count.DType(), bitsIn(x)-1)))
	return b.Bitcast(b.Apply(ir.ShiftRight, asSigned(b, x), count), x.DType())
}

// populationCount adds neighbouring fields of bits, which double in width each time.
func populationCount(b *ir.Builder, x *ir.Value) *ir.Value {
	require(x.DType().IsInteger(), "it is not defined for %v", x.DType())
	sums := asUnsigned(b, x)
	for width := 1; width < bitsIn(x); width *= 2 {
		everyOtherField := mask(b, sums, math.MaxUint64/(1<<width+1))
		sums = b.Add(b.And(sums, everyOtherField), b.And(shiftedRight(b, sums, width), everyOtherField))
	}
	return b.Bitcast(sums, x.DType())
}

// leadingZeros sets every bit below the highest that is set, and counts the others.
func leadingZeros(b *ir.Builder, x *ir.Value) *ir.Value {
	for width := 1; width < bitsIn(x); width *= 2 {
		x = b.Or(x, shiftedRight(b, x, width))
	}
	return populationCount(b, b.Not(x))
}

// totalOrder maps floats to integers in the order -NaN, -Inf, …, -0, +0, …, +Inf, +NaN.
func totalOrder(b *ir.Builder, x *ir.Value) *ir.Value {
	if !x.DType().IsFloat() {
		return x
	}
	bits := asSigned(b, x)
	flipped := b.Apply(ir.Xor, bits, b.Const(ir.Identity(ir.Min, bits.DType())))
	return b.Select(b.Less(bits, b.Like(bits, 0)), flipped, bits)
}

// bitcastConvert has a last dimension on the side of the narrower type, which holds the little end first.
func bitcastConvert(s *site) value {
	require(s.shape.isArray(), "its shape must be that of an array")
	b, x, to := s.b, s.operand(0).stored(s.b)[0], s.shape.partType().DType
	from := x.DType()
	// offsets counts the bits before each narrow element along the last dimension.
	offsets := func(wide *ir.Value, narrow tensor.DType) *ir.Value {
		return b.Mul(b.Iota(wide.DType(), wide.Shape(), wide.Rank()-1), b.Int(wide.DType(), 8*narrow.Size()))
	}
	switch {
	case from.Size() > to.Size():
		x = b.ExpandDims(asUnsigned(b, x), x.Rank())
		x = b.BroadcastTo(x, ir.WithDim(x.Shape(), x.Rank()-1, from.Size()/to.Size()))
		x = b.Convert(b.Apply(ir.ShiftRight, x, offsets(x, to)), unsignedTypes[to.Size()])
	case from.Size() < to.Size():
		require(x.Size()%(to.Size()/from.Size()) == 0, "%v does not fill whole elements of %v", x.Type, to)
		x = b.Reshape(x, tensor.Shape{x.Size() * from.Size() / to.Size(), to.Size() / from.Size()})
		x = b.Convert(asUnsigned(b, x), unsignedTypes[to.Size()])
		x = b.Reduce(ir.Or, b.Apply(ir.ShiftLeft, x, offsets(x, from)), 1)
	}
	return s.shape.fromStored(b, []*ir.Value{b.Reshape(b.Bitcast(x, to), storedType(s.shape).Shape)})
}

// reducePrecision rounds to nearest even as if to a type with fewer bits, which has no denormals.
func reducePrecision(s *site) *ir.Value {
	b, x := s.b, s.arg(0)
	format, isFloat := floatFormats[x.DType()]
	require(isFloat && s.ExponentBits >= 1 && s.MantissaBits >= 0, "it cannot give %v %d exponent and %d mantissa bits",
		x.DType(), s.ExponentBits, s.MantissaBits)
	bits := asUnsigned(b, x)
	if dropped := format.mantissaBits - int(s.MantissaBits); dropped > 0 {
		odd := b.And(shiftedRight(b, bits, dropped), b.Like(bits, 1))
		bits = b.Add(b.Add(bits, odd), mask(b, bits, 1<<(dropped-1)-1))
		bits = b.And(bits, mask(b, bits, math.MaxUint64<<dropped))
	}
	if kept := int(s.ExponentBits); kept < format.exponentBits {
		bias, keptBias := uint64(1)<<(format.exponentBits-1)-1, uint64(1)<<(kept-1)-1
		exponent := b.And(bits, mask(b, bits, format.infinities()))
		zero := b.And(bits, mask(b, bits, format.signBit()))
		overflows := b.Greater(exponent, mask(b, bits, (bias+keptBias)<<format.mantissaBits))
		underflows := b.LessEqual(exponent, mask(b, bits, (bias-keptBias)<<format.mantissaBits))
		bits = b.Select(overflows, b.Or(zero, mask(b, bits, format.infinities())), b.Select(underflows, zero, bits))
	}
	return b.Select(b.NotEqual(x, x), x, b.Bitcast(bits, x.DType()))
}
