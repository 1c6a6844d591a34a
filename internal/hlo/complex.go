package hlo

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// imaginary returns an array's imaginary part, which is zero for a real one.
func (v value) imaginary(b *ir.Builder) *ir.Value {
	if v.im == nil {
		return b.Zeros(v.re.DType(), v.re.Shape())
	}
	return v.im
}

func storedType(s Shape) ir.Type { return row.IRType(tensor.Spec{DType: s.DType, Shape: s.Dims}) }

// on runs a lowering on other operands.
func (s *site) on(lower lowering, args ...value) *ir.Value {
	changed := *s
	changed.args = args
	return lower(&changed).re
}

// linear extends a rule to complex numbers by applying it to the real parts and to the imaginary parts.
// Real operands, such as indices, go to both.
func (r rule) linear() rule {
	r.onComplex = func(s *site) value {
		realParts := mapSlice(s.args, func(v value) value { return array(v.re) })
		imaginaryParts := mapSlice(s.args, func(v value) value {
			if v.im == nil {
				return v
			}
			return array(v.im)
		})
		return value{re: s.on(r.lower, realParts...), im: s.on(r.lower, imaginaryParts...)}
	}
	return r
}

// bilinear extends a product to complex factors.
func (r rule) bilinear() rule {
	r.onComplex = func(s *site) value {
		product := func(x, y *ir.Value) *ir.Value { return s.on(r.lower, array(x), array(y)) }
		x, y := s.operand(0), s.operand(1)
		xIm, yIm := x.imaginary(s.b), y.imaginary(s.b)
		return value{
			re: s.b.Sub(product(x.re, y.re), product(xIm, yIm)),
			im: s.b.Add(product(x.re, yIm), product(xIm, y.re)),
		}
	}
	return r
}

// orComplexAs extends a rule to complex numbers by the TensorFlow op that means the same.
func (r rule) orComplexAs(op string) rule {
	r.onComplex = func(s *site) value {
		operands := mapSlice(ir.Axes(0, len(s.args)), s.operand)
		return s.borrow(op, nil, mapSlice(operands, s.input)...)
	}
	return r
}

func compareComplex(s *site) value {
	require(s.Direction == "EQ" || s.Direction == "NE", "complex numbers have no order")
	parts := rule{lower: giving(compare)}.linear().onComplex(s)
	if s.Direction == "EQ" {
		return array(s.b.And(parts.re, parts.im))
	}
	return array(s.b.Or(parts.re, parts.im))
}
