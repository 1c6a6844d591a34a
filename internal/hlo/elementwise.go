package hlo

import (
	"math"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

func sign(b *ir.Builder, x *ir.Value) *ir.Value {
	zero := b.Like(x, 0)
	return b.Select(b.Greater(x, zero), b.Like(x, 1), b.Select(b.Less(x, zero), b.Like(x, -1), x))
}

func isFinite(b *ir.Builder, x *ir.Value) *ir.Value {
	require(x.DType().IsFloat(), "it is not defined for %v", x.DType())
	return b.Less(b.Abs(x), b.Like(x, math.Inf(1)))
}

func roundAwayFromZero(b *ir.Builder, x *ir.Value) *ir.Value {
	size := b.Abs(x)
	whole := b.Apply(ir.Floor, size)
	up := b.GreaterEqual(b.Sub(size, whole), b.Like(x, 0.5))
	return b.Mul(sign(b, x), b.Select(up, b.Add(whole, b.Like(x, 1)), whole))
}

// widened returns a float in a type of at least 32 bits.
func widened(b *ir.Builder, x *ir.Value) *ir.Value {
	if x.DType() == tensor.Float16 || x.DType() == tensor.BFloat16 {
		return b.Convert(x, tensor.Float32)
	}
	return x
}

func cubeRoot(b *ir.Builder, x *ir.Value) *ir.Value {
	wide := widened(b, x)
	return b.Convert(b.Mul(sign(b, wide), b.Apply(ir.Pow, b.Abs(wide), b.Like(wide, 1.0/3))), x.DType())
}

// power squares and multiplies for integers. A negative exponent gives 0, unless the base is 1.
func power(b *ir.Builder, base, exponent *ir.Value) *ir.Value {
	if !base.DType().IsInteger() {
		return b.Apply(ir.Pow, base, exponent)
	}
	zero, one := b.Like(base, 0), b.Like(base, 1)
	start := []*ir.Value{b.BroadcastTo(one, base.Shape()), base, exponent}
	result := b.For(bitsIn(base), start, nil, func(b *ir.Builder, _ *ir.Value, state, _ []*ir.Value) []*ir.Value {
		product, square, rest := state[0], state[1], state[2]
		one := b.Like(rest, 1)
		product = b.Select(b.Equal(b.And(rest, one), one), b.Mul(product, square), product)
		return []*ir.Value{product, b.Mul(square, square), b.Apply(ir.ShiftRight, rest, one)}
	})[0]
	return b.Select(b.And(b.Less(exponent, zero), b.NotEqual(base, one)), zero, result)
}

func compare(s *site) *ir.Value {
	b := s.b
	x, y := s.pair()
	switch {
	case x.DType() == tensor.Bool:
		x, y = b.Convert(x, tensor.Int32), b.Convert(y, tensor.Int32)
	case s.ComparisonType == "TOTALORDER":
		x, y = totalOrder(b, x), totalOrder(b, y)
	}
	switch s.Direction {
	case "EQ":
		return b.Equal(x, y)
	case "NE":
		return b.NotEqual(x, y)
	case "LT":
		return b.Less(x, y)
	case "LE":
		return b.LessEqual(x, y)
	case "GT":
		return b.Greater(x, y)
	case "GE":
		return b.GreaterEqual(x, y)
	}
	diag.Throwf("%q is not a direction of comparison", s.Direction)
	return nil
}

// choose and clamp let a scalar stand for an array.
func choose(s *site) *ir.Value { return s.b.Select(s.arg(0), s.arg(1), s.arg(2)) }

func clamp(s *site) *ir.Value { return s.b.Clamp(s.arg(1), s.arg(0), s.arg(2)) }

func convert(s *site) value {
	x, to := s.operand(0), s.shape.partType().DType
	if s.shape.DType.IsComplex() {
		return value{re: s.b.Convert(x.re, to), im: s.b.Convert(x.imaginary(s.b), to)}
	}
	return array(saturatingConvert(s.b, x.re, to))
}

// saturatingConvert stops a float at the ends of an integer type. The IR's Convert does that only for
// int32, int64 and uint64, and wraps from one of those to the others.
func saturatingConvert(b *ir.Builder, x *ir.Value, to tensor.DType) *ir.Value {
	wide := tensor.Int32
	if to == tensor.Uint32 {
		wide = tensor.Int64
	}
	if x.DType().IsFloat() && to.IsInteger() && to.Size() < wide.Size() {
		end := func(combine ir.Op) *ir.Value { return b.Convert(b.Const(ir.Identity(combine, to)), wide) }
		x = b.Clamp(b.Convert(x, wide), end(ir.Max), end(ir.Min))
	}
	return b.Convert(x, to)
}

func batchNorm(s *site) *ir.Value {
	b, x, feature := s.b, s.arg(0), integer(s.FeatureIndex)
	perFeature := func(v *ir.Value) *ir.Value { return b.Broadcast(widened(b, v), x.Shape(), feature) }
	scale, offset, mean, variance := s.arg(1), s.arg(2), s.arg(3), widened(b, s.arg(4))
	factor := b.Mul(widened(b, scale), b.Apply(ir.Rsqrt, b.Add(variance, b.Like(variance, float64(s.Epsilon)))))
	normal := b.Add(b.Mul(b.Sub(widened(b, x), perFeature(mean)), perFeature(factor)), perFeature(offset))
	return b.Convert(normal, x.DType())
}
