package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
)

// Bessel functions of the orders 0 and 1, in f64.

// besselSeries is the power series of I, or of J if sign is -1.
func besselSeries(order int, x expr, sign float64, terms int) expr {
	coefficients := []float64{1}
	for k := 1; k < terms; k++ {
		coefficients = append(coefficients, coefficients[k-1]/float64(k*(k+order)))
	}
	sum := polynomial(x.square().mul(sign/4), coefficients)
	if order == 1 {
		return sum.mul(x).mul(0.5)
	}
	return sum
}

// withParity extends a function of |x| to negative x: order 0 is even, and order 1 is odd.
func withParity(order int, value, x expr) expr {
	if order == 1 {
		return value.withSignOf(x)
	}
	return value
}

// scaledBesselI is I(x) / exp(|x|).
func scaledBesselI(order int, x expr) expr {
	const seriesReach, seriesTerms, asymptoticTerms = 20, 40, 24
	size := x.abs()
	coefficients := []float64{1}
	for k := 1; k < asymptoticTerms; k++ {
		coefficients = append(coefficients, coefficients[k-1]*float64((2*k-1)*(2*k-1)-4*order)/float64(8*k))
	}
	far := polynomial(size.reciprocal(), coefficients).mul(size.mul(2 * math.Pi).rsqrt())
	near := besselSeries(order, size, 1, seriesTerms).mul(size.neg().exp())
	return withParity(order, where(size.lt(seriesReach), near, far), x)
}

// hankelIntegral is the mean of f(u/2x) over u drawn from a gamma distribution of shape order+1/2.
// It is the factor by which K, J and Y differ from their leading asymptotic terms. The trapezoid
// rule in log u converges exponentially on it.
func hankelIntegral(order int, x expr, f func(ratio expr) complexExpr) complexExpr {
	const nodes, spacing, highestLog = 640, 0.2, 4
	logs := count32(x.b, nodes).to(x.DType()).mul(-spacing).add(highestLog)
	gamma := math.SqrtPi / float64(1+order)
	weights := logs.mul(float64(order) + 0.5).sub(logs.exp()).exp().mul(spacing / gamma)
	integrand := f(logs.exp().div(x.mul(2).expand(x.Rank())))
	return integrand.each(func(part expr) expr { return part.mul(weights).reduce(ir.Add, x.Rank()) })
}

// scaledBesselK is K(x) * exp(x).
func scaledBesselK(order int, x expr) expr {
	integral := hankelIntegral(order, x, func(ratio expr) complexExpr {
		return complexExpr{re: ratio.add(1).pow(float64(order) - 0.5)}
	})
	return where(x.eq(0), math.Inf(1), integral.re.mul(x.mul(2/math.Pi).rsqrt()))
}

// hankel is J + iY, for positive x.
func hankel(order int, x expr) complexExpr {
	integral := hankelIntegral(order, x, func(ratio expr) complexExpr {
		root := complexExpr{onesLike(ratio), ratio}.sqrt()
		if order == 0 {
			return root.reciprocal()
		}
		return root
	})
	// The phase is x - (2*order+1)π/4. Turning by the constant separately keeps x exact.
	lag := complexExpr{x.with(1 - 2*order), x.with(-1)}
	return integral.mul(complexExpr{x.cos(), x.sin()}).mul(lag).over(x.mul(math.Pi).sqrt())
}

func besselJ(order int, x expr) expr {
	const seriesReach, seriesTerms = 2, 14 // near zero, J is lost in the rounding of Y
	size := x.abs()
	near, far := besselSeries(order, size, -1, seriesTerms), hankel(order, size).re
	return withParity(order, where(size.lt(seriesReach), near, far), x)
}

func besselY(order int, x expr) expr { return where(x.eq(0), math.Inf(-1), hankel(order, x).im) }
