package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func elementary() row.Table {
	return row.Table{
		"Abs":        unary(expr.abs),
		"Neg":        linear(unary(expr.neg)),
		"Sign":       orComplex(unary(sign), complexExpr.sign),
		"Square":     orComplex(unary(expr.square), complexExpr.square),
		"Reciprocal": orComplex(unary(expr.reciprocal), complexExpr.reciprocal),
		"Inv":        orComplex(unary(expr.reciprocal), complexExpr.reciprocal),
		"Sqrt":       orComplex(unary(expr.sqrt), complexExpr.sqrt),
		"Rsqrt":      orComplex(unary(expr.rsqrt), func(z complexExpr) complexExpr { return z.sqrt().reciprocal() }),

		"Floor": unary(expr.floor),
		"Ceil":  unary(expr.ceil),
		"Rint":  unary(expr.round),
		"Round": unary(roundAnyType),

		"Exp":   orComplex(unary(expr.exp), complexExpr.exp),
		"Expm1": unary(expr.expm1),
		"Log":   orComplex(unary(expr.log), complexExpr.log),
		"Log1p": unary(expr.log1p),
		"Erf":   unaryOp(ir.Erf),
		"Erfc":  unaryOp(ir.Erfc),

		"Sin":   orComplex(unary(expr.sin), complexExpr.sin),
		"Cos":   orComplex(unary(expr.cos), complexExpr.cos),
		"Tan":   unaryOp(ir.Tan),
		"Asin":  composite(func(x expr) expr { return x.apply(ir.Atan2, otherLeg(x)) }),
		"Acos":  composite(func(x expr) expr { return otherLeg(x).apply(ir.Atan2, x) }),
		"Atan":  unaryOp(ir.Atan),
		"Sinh":  composite(sinh),
		"Cosh":  composite(cosh),
		"Tanh":  orComplex(unary(expr.tanh), complexExpr.tanh),
		"Asinh": composite(asinh),
		"Acosh": composite(acosh),
		"Atanh": composite(atanh),
	}
}

// unary defines an elementwise op with one input.
func unary(formula func(x expr) expr) row.Row {
	return row.Row{
		Lower: single(func(b *ir.Builder, n *row.Node) expr { return formula(input(b, n, 0)) }),
		Infer: row.SameShape,
	}
}

func unaryOp(op ir.Op) row.Row { return unary(func(x expr) expr { return x.apply(op) }) }

// composite is unary for a formula of several steps on floats, which half types take in f32.
func composite(formula func(x expr) expr) row.Row {
	return unary(func(x expr) expr {
		requireFloat(x)
		return formula(x.widen()).to(x.DType())
	})
}

// linear marks an op that treats the real and the imaginary parts alike.
func linear(definition row.Row) row.Row {
	definition.Complex = row.Linear
	return definition
}

func sign(x expr) expr {
	if x.DType().IsInteger() {
		return where(x.lt(0), -1, x.min(1))
	}
	// What is left after the two tests is a zero or NaN.
	return where(x.gt(0), 1, where(x.lt(0), -1, x.abs()))
}

func roundAnyType(x expr) expr {
	if x.DType().IsInteger() {
		return x
	}
	return x.round()
}

// otherLeg is sqrt(1 - x²), without the cancellation near 1.
func otherLeg(x expr) expr { return x.oneMinus().mul(x.add(1)).sqrt() }

// halfExp is exp(x)/2, which stays finite a little past the point where exp(x) overflows.
func halfExp(x expr) expr {
	root := x.mul(0.5).exp()
	return root.mul(0.5).mul(root)
}

func sinh(x expr) expr {
	const negligibleInverse = 20 // from here on, exp(-x) is below the precision of exp(x)
	size := x.abs()
	grown := size.expm1()
	small := grown.add(grown.div(grown.add(1))).mul(0.5)
	return where(size.lt(negligibleInverse), small, halfExp(size)).withSignOf(x)
}

func cosh(x expr) expr {
	half := halfExp(x.abs())
	return half.add(x.with(0.25).div(half))
}

// negligibleOne is a size from which x² ± 1 rounds to x², in any type.
const negligibleOne = 0x1p28

func asinh(x expr) expr {
	size := x.abs()
	square := size.square()
	small := size.add(square.div(square.add(1).sqrt().add(1))).log1p()
	return where(size.lt(negligibleOne), small, size.log().add(math.Ln2)).withSignOf(x)
}

func acosh(x expr) expr {
	excess := x.sub(1)
	small := excess.add(excess.sqrt().mul(x.add(1).sqrt())).log1p()
	return where(x.lt(negligibleOne), small, x.log().add(math.Ln2))
}

func atanh(x expr) expr {
	size := x.abs()
	return size.add(size).div(size.oneMinus()).log1p().mul(0.5).withSignOf(x)
}
