package numeric

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// These functions are rare in models, and their formulas cancel badly in f32. So each has one
// textbook formula, evaluated in f64 for every type.

func specialFunctions() row.Table {
	return row.Table{
		"Lgamma":    precise1(logGamma),
		"Digamma":   precise1(digamma),
		"Erfinv":    precise1(erfInverse),
		"Ndtri":     precise1(normalQuantile),
		"Igamma":    precise(2, func(x []expr) expr { return incompleteGamma(x[0], x[1], false) }),
		"Igammac":   precise(2, func(x []expr) expr { return incompleteGamma(x[0], x[1], true) }),
		"Betainc":   precise(3, func(x []expr) expr { return incompleteBeta(x[0], x[1], x[2]) }),
		"Zeta":      precise(2, func(x []expr) expr { return zeta(x[0], x[1]) }),
		"Polygamma": precise(2, func(x []expr) expr { return polygamma(x[0], x[1]) }),

		"BesselI0":  precise1(func(x expr) expr { return scaledBesselI(0, x).mul(x.abs().exp()) }),
		"BesselI1":  precise1(func(x expr) expr { return scaledBesselI(1, x).mul(x.abs().exp()) }),
		"BesselI0e": precise1(func(x expr) expr { return scaledBesselI(0, x) }),
		"BesselI1e": precise1(func(x expr) expr { return scaledBesselI(1, x) }),
		"BesselJ0":  precise1(func(x expr) expr { return besselJ(0, x) }),
		"BesselJ1":  precise1(func(x expr) expr { return besselJ(1, x) }),
		"BesselK0":  precise1(func(x expr) expr { return scaledBesselK(0, x).mul(x.neg().exp()) }),
		"BesselK1":  precise1(func(x expr) expr { return scaledBesselK(1, x).mul(x.neg().exp()) }),
		"BesselK0e": precise1(func(x expr) expr { return scaledBesselK(0, x) }),
		"BesselK1e": precise1(func(x expr) expr { return scaledBesselK(1, x) }),
		"BesselY0":  precise1(func(x expr) expr { return besselY(0, x) }),
		"BesselY1":  precise1(func(x expr) expr { return besselY(1, x) }),
	}
}

// precise defines an elementwise op whose formula sees f64 operands of one shape.
func precise(arity int, formula func(operands []expr) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		operands := exprs(b, n.Ins(0, arity))
		var shape tensor.Shape
		for _, x := range operands {
			requireFloat(x)
			shape = ir.BroadcastShape(shape, x.Shape())
		}
		for i, x := range operands {
			operands[i] = x.to(tensor.Float64).broadcast(shape)
		}
		return formula(operands).to(n.In(0).DType())
	}
	return row.Row{Lower: single(lower), Infer: inferBroadcast}
}

func precise1(formula func(x expr) expr) row.Row {
	return precise(1, func(operands []expr) expr { return formula(operands[0]) })
}

// polynomial takes the coefficients from the constant term up.
func polynomial(x expr, coefficients []float64) expr {
	sum := x.with(coefficients[len(coefficients)-1])
	for _, coefficient := range slices.Backward(coefficients[:len(coefficients)-1]) {
		sum = sum.mul(x).add(coefficient)
	}
	return sum
}

// bernoulli holds B2, B4, B6 and so on.
var bernoulli = []float64{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510}

// asymptoticFrom is the argument from which a series in those numbers is exact to f64's precision.
const asymptoticFrom = 10

// bernoulliSeries is the sum of B(k) / (divisor(k) * x^(k-2)) over even k.
func bernoulliSeries(x expr, divisor func(k int) int) expr {
	coefficients := make([]float64, len(bernoulli))
	for i, number := range bernoulli {
		coefficients[i] = number / float64(divisor(2*i+2))
	}
	return polynomial(x.square().reciprocal(), coefficients)
}

// reducedAngle returns πx modulo π, reduced before the multiplication can round.
func reducedAngle(x expr) expr { return x.sub(x.round()).mul(math.Pi) }

func logGamma(x expr) expr {
	const logRootTwoPi = 0.91893853320467274178
	positive := where(x.lt(0), x.oneMinus(), x)
	isSmall, rising := positive.lt(asymptoticFrom), positive
	for i := 1; i < asymptoticFrom; i++ {
		rising = rising.mul(positive.add(i))
	}
	large := where(isSmall, positive.add(asymptoticFrom), positive)
	correction := bernoulliSeries(large, func(k int) int { return k * (k - 1) }).div(large)
	stirling := large.sub(0.5).mul(large.log().sub(1)).add(correction.add(logRootTwoPi - 0.5))
	result := where(isSmall, stirling.sub(rising.log()), stirling)
	result = where(x.lt(0), x.with(math.Pi).div(reducedAngle(x).sin().abs()).log().sub(result), result)
	return where(x.isInf(), math.Inf(1), where(x.eq(1).or(x.eq(2)), 0, result))
}

func digamma(x expr) expr {
	positive := where(x.lt(0), x.oneMinus(), x)
	large := positive.add(asymptoticFrom)
	correction := bernoulliSeries(large, func(k int) int { return k }).div(large).add(0.5).div(large)
	result := large.log().sub(correction)
	for i := range asymptoticFrom {
		result = result.sub(positive.add(i).reciprocal())
	}
	reflected := result.sub(x.with(math.Pi).div(reducedAngle(x).apply(ir.Tan)))
	return where(x.le(0), where(x.eq(x.floor()), math.NaN(), reflected), result)
}

// inverseLogErfc solves log(erfc(x)) = target for x >= 0. The function is concave and the start lies
// right of the root, so Newton's steps close in on it from that side.
func inverseLogErfc(target expr) expr {
	const steps = 6
	root := repeat(steps, []expr{target.neg().sqrt()}, []expr{target}, func(_ expr, state, fixed []expr) []expr {
		x, tail := state[0], state[0].apply(ir.Erfc)
		logTail := where(x.lt(0.5), x.apply(ir.Erf).neg().log1p(), tail.log())
		return []expr{x.add(logTail.sub(fixed[0]).mul(logTail.add(x.square()).exp()).mul(math.SqrtPi / 2))}
	})[0]
	return where(target.eq(math.Inf(-1)), math.Inf(1), root)
}

func erfInverse(x expr) expr {
	return inverseLogErfc(x.abs().neg().log1p()).withSignOf(x)
}

func normalQuantile(p expr) expr {
	return inverseLogErfc(p.min(p.oneMinus()).mul(2).log()).mul(math.Sqrt2).withSignOf(p.sub(0.5))
}

// continuedFraction evaluates first + a1/(b1 + a2/(b2 + ...)) by Lentz's method. terms gives ak and bk.
func continuedFraction(first expr, params []expr, terms func(k expr, params []expr) (a, b expr)) expr {
	const maxTerms, precision, tiny = 2000, 0x1p-51, 1e-300
	nonZero := func(x expr) expr { return where(x.abs().lt(tiny), tiny, x) }
	first = nonZero(first)
	start := []expr{first.eq(first), first, first, first.zero().broadcast(first.Shape())}
	return repeatWhile(maxTerms, start, params, func(counter expr, state, params []expr) []expr {
		moving, value := state[0], state[1]
		a, b := terms(counter.add(1).to(value.DType()), params)
		numerators, denominators := nonZero(a.div(state[2]).add(b)), nonZero(a.mul(state[3]).add(b)).reciprocal()
		change := numerators.mul(denominators)
		value = where(moving, value.mul(change), value)
		return []expr{moving.and(change.sub(1).abs().gt(precision)), value, numerators, denominators}
	})[1]
}

// halve returns k/2 rounded down, and whether k is odd.
func halve(k expr) (half, odd expr) {
	half = k.mul(0.5).floor()
	return half, half.mul(2).ne(k)
}

// incompleteGamma is the regularised function, lower or upper. It finds the smaller of the two directly.
func incompleteGamma(a, x expr, upper bool) expr {
	isPast := x.gt(a.add(1))
	first := where(isPast, x.sub(a).add(1), a)
	fraction := continuedFraction(first, []expr{a, x, isPast}, func(k expr, p []expr) (expr, expr) {
		a, x, isPast := p[0], p[1], p[2]
		half, odd := halve(k)
		lowerTerm := where(odd, a.add(half).neg(), half).mul(x)
		return where(isPast, k.mul(a.sub(k)), lowerTerm), where(isPast, x.sub(a).add(k.mul(2).add(1)), a.add(k))
	})
	smaller := where(x.isInf(), 0, a.mul(x.log()).sub(x).sub(logGamma(a)).exp().div(fraction))
	result := where(isPast, smaller.oneMinus(), smaller)
	if upper {
		result = where(isPast, smaller, smaller.oneMinus())
	}
	return where(a.gt(0).and(x.ge(0)), result, math.NaN())
}

func incompleteBeta(givenA, givenB, givenX expr) expr {
	// The fraction converges quickly only on one side of the mean; the other follows by symmetry.
	swapped := givenX.gt(givenA.add(1).div(givenA.add(givenB).add(2)))
	a, b, x := where(swapped, givenB, givenA), where(swapped, givenA, givenB), where(swapped, givenX.oneMinus(), givenX)
	fraction := continuedFraction(onesLike(x), []expr{a, b, x}, func(k expr, p []expr) (expr, expr) {
		a, b, x := p[0], p[1], p[2]
		half, odd := halve(k)
		numerator := where(odd, a.add(half).mul(a.add(b).add(half)).neg(), half.mul(b.sub(half)))
		return numerator.mul(x).div(a.add(k.sub(1)).mul(a.add(k))), x.with(1)
	})
	gammas := logGamma(stack(0, a, b, a.add(b)))
	logBeta := gammas.at(0, 0).add(gammas.at(0, 1)).sub(gammas.at(0, 2))
	part := a.mul(x.log()).add(b.mul(x.neg().log1p())).sub(logBeta).exp().div(a.mul(fraction))
	return where(a.gt(0).and(b.gt(0)), where(swapped, part.oneMinus(), part), math.NaN())
}

// zeta is Hurwitz's function: the first terms one by one, and the rest by Euler and Maclaurin's formula.
func zeta(s, q expr) expr {
	const maxTerms = 2000 // a q further below zero gives NaN
	start := []expr{q.eq(q), q, q.zero().broadcast(q.Shape())}
	state := repeatWhile(maxTerms, start, []expr{s}, func(counter expr, state, fixed []expr) []expr {
		moving, base, sum := state[0], state[1], state[2]
		goesOn := moving.and(counter.lt(2 * asymptoticFrom).or(base.lt(2 * asymptoticFrom)))
		return []expr{goesOn, where(moving, base.add(1), base), where(moving, sum.add(base.pow(fixed[0].neg())), sum)}
	})
	base := state[1]
	rest, factor := base.div(s.sub(1)).add(0.5), s.div(base).mul(0.5)
	for i, number := range bernoulli {
		k := 2*i + 2
		rest = rest.add(factor.mul(number))
		factor = factor.mul(s.add(k - 1)).mul(s.add(k)).div(base.square().mul((k + 1) * (k + 2)))
	}
	result := state[2].add(rest.mul(base.pow(s.neg())))
	_, notEven := halve(s)
	atPole := where(notEven, math.NaN(), s.with(math.Inf(1)))
	result = where(q.le(0).and(q.eq(q.floor())), atPole, where(state[0], math.NaN(), result))
	return where(s.eq(1), math.Inf(1), where(s.gt(1), result, math.NaN()))
}

func polygamma(order, x expr) expr {
	_, odd := halve(order)
	size := logGamma(order.add(1)).exp().mul(zeta(order.add(1), x))
	result := where(order.eq(0), digamma(x), where(odd, size, size.neg()))
	return where(order.ge(0).and(order.eq(order.floor())), result, math.NaN())
}
