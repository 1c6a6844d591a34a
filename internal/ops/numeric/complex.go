package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func complexNumbers() row.Table {
	return row.Table{
		"Complex":    binary(func(re, im expr) expr { return complexExpr{re, im}.paired() }),
		"Real":       ofComplex(func(z complexExpr) expr { return z.re }),
		"Imag":       ofComplex(func(z complexExpr) expr { return z.im }),
		"Conj":       orComplex(unary(func(x expr) expr { return x }), complexExpr.conj),
		"ComplexAbs": ofComplex(complexExpr.abs),
		"Angle":      ofComplex(complexExpr.angle),
	}
}

// complexExpr is a complex tensor as its two parts.
type complexExpr struct{ re, im expr }

func complexInput(b *ir.Builder, n *row.Node, i int) complexExpr {
	re, im := n.Complex(b, i)
	return complexExpr{expr{b, re}, expr{b, im}}
}

func fromReal(x expr) complexExpr { return complexExpr{x, x.zero().broadcast(x.Shape())} }

// paired returns the form in which a lowering gives a complex output.
func (z complexExpr) paired() expr { return z.re.with(row.Pair(z.re.b, z.re.Value, z.im.Value)) }

// ofComplex defines an elementwise op with one complex input.
func ofComplex(formula func(z complexExpr) expr) row.Row {
	return row.Row{
		Lower: single(func(b *ir.Builder, n *row.Node) expr { return formula(complexInput(b, n, 0)) }),
		Infer: row.SameShape,
	}
}

// whenComplex gives an op a second lowering, for nodes whose first input is complex.
func whenComplex(definition row.Row, lower func(b *ir.Builder, n *row.Node) complexExpr) row.Row {
	onReal := definition.Lower
	definition.Lower = func(b *ir.Builder, n *row.Node) []*ir.Value {
		if n.IsComplex(0) {
			return values(lower(b, n).paired())
		}
		return onReal(b, n)
	}
	return definition
}

// orComplex extends an op with one input to complex numbers.
func orComplex(definition row.Row, formula func(z complexExpr) complexExpr) row.Row {
	return whenComplex(definition, func(b *ir.Builder, n *row.Node) complexExpr {
		return formula(complexInput(b, n, 0))
	})
}

// orComplex2 extends an op with two inputs to complex numbers.
func orComplex2(definition row.Row, formula func(z, w complexExpr) complexExpr) row.Row {
	return whenComplex(definition, func(b *ir.Builder, n *row.Node) complexExpr {
		return formula(complexInput(b, n, 0), complexInput(b, n, 1))
	})
}

// each applies a function to both parts. A missing imaginary part stays missing.
func (z complexExpr) each(apply func(part expr) expr) complexExpr {
	if z.im.Value == nil {
		return complexExpr{re: apply(z.re)}
	}
	return complexExpr{apply(z.re), apply(z.im)}
}

// bilinear extends a real product, such as a matrix product, to complex factors. z may lack its imaginary part.
func (z complexExpr) bilinear(w complexExpr, product func(x, y expr) expr) complexExpr {
	if z.im.Value == nil {
		return w.each(func(part expr) expr { return product(z.re, part) })
	}
	return complexExpr{product(z.re, w.re).sub(product(z.im, w.im)), product(z.re, w.im).add(product(z.im, w.re))}
}

func (z complexExpr) sub(w complexExpr) complexExpr {
	return complexExpr{z.re.sub(w.re), z.im.sub(w.im)}
}
func (z complexExpr) conj() complexExpr       { return complexExpr{z.re, z.im.neg()} }
func (z complexExpr) square() complexExpr     { return z.mul(z) }
func (z complexExpr) reciprocal() complexExpr { return fromReal(z.re.with(1)).div(z) }
func (z complexExpr) normSquared() expr       { return z.re.square().add(z.im.square()) }
func (z complexExpr) angle() expr             { return z.im.apply(ir.Atan2, z.re) }
func (z complexExpr) isZero() expr            { return z.re.eq(0).and(z.im.eq(0)) }

func (z complexExpr) mul(w complexExpr) complexExpr {
	return z.bilinear(w, func(x, y expr) expr { return x.mul(y) })
}

// over divides by a real number.
func (z complexExpr) over(divisor operand) complexExpr {
	return z.each(func(part expr) expr { return part.div(divisor) })
}

// zeroWhere replaces z by zero where a condition holds.
func (z complexExpr) zeroWhere(condition expr) complexExpr {
	return z.each(func(part expr) expr { return where(condition, 0, part) })
}

// div scales the divisor first, so that its squares neither overflow nor vanish.
func (z complexExpr) div(w complexExpr) complexExpr {
	scale := w.re.abs().max(w.im.abs())
	unit := w.over(scale)
	return z.mul(unit.conj()).over(unit.normSquared()).over(scale)
}

func (z complexExpr) divNoNaN(w complexExpr) complexExpr { return z.div(w).zeroWhere(w.isZero()) }

func (z complexExpr) abs() expr {
	larger, smaller := z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs())
	scaled := smaller.div(larger).square().add(1).sqrt().mul(larger)
	return where(larger.eq(0).or(larger.isInf()), larger, scaled)
}

func (z complexExpr) sign() complexExpr { return z.over(z.abs()).zeroWhere(z.isZero()) }

func (z complexExpr) sqrt() complexExpr {
	larger := z.abs().add(z.re.abs()).mul(0.5).sqrt()
	smaller := z.im.abs().div(larger.add(larger))
	onRight := z.re.ge(0)
	im := where(onRight, smaller, larger)
	// The sign of a zero says on which side of the cut z lies.
	below := z.im.bitcast(signedType(z.im.DType().Size())).lt(0)
	return complexExpr{where(onRight, larger, smaller), where(below, im.neg(), im)}.zeroWhere(z.isZero())
}

func (z complexExpr) exp() complexExpr {
	size := z.re.exp()
	return complexExpr{size.mul(z.im.cos()), size.mul(z.im.sin())}
}

func (z complexExpr) log() complexExpr { return complexExpr{z.abs().log(), z.angle()} }

func (z complexExpr) pow(w complexExpr) complexExpr {
	result := z.log().mul(w).exp().zeroWhere(z.isZero())
	return complexExpr{where(w.isZero(), 1, result.re), result.im}
}

func (z complexExpr) sin() complexExpr {
	return complexExpr{z.re.sin().mul(cosh(z.im)), z.re.cos().mul(sinh(z.im))}
}

func (z complexExpr) cos() complexExpr {
	return complexExpr{z.re.cos().mul(cosh(z.im)), z.re.sin().mul(sinh(z.im)).neg()}
}

// tanh uses the addition theorem, in which no term overflows.
func (z complexExpr) tanh() complexExpr {
	hyperbolic, circular := z.re.tanh(), z.im.apply(ir.Tan)
	return complexExpr{hyperbolic, circular}.div(complexExpr{z.re.with(1), hyperbolic.mul(circular)})
}
