package mathx_test

import (
	"math"
	"math/big"
)

// Go's math package serves as the reference, except where these steer round its own faults.

// exp avoids the early overflow of math.Exp on amd64.
func exp(x float64) float64 {
	if x > 700 {
		return math.Exp(x-16) * math.Exp(16)
	}
	return math.Exp(x)
}

func expm1(x float64) float64 { return choose(x > 700, exp(x), math.Expm1(x)) }

// log avoids giving math.Log a subnormal number, which it gets wrong on amd64.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p64) - 64*math.Ln2
	}
	return math.Log(x)
}

func logistic(x float64) float64 { return choose(x < 0, exp(x), 1) / (1 + exp(-math.Abs(x))) }
func gelu(x float64) float64     { return 0.5 * x * math.Erfc(x*(-math.Sqrt2/2)) }

// atan2 keeps the sign of y, which math.Atan2 loses when y/x underflows.
func atan2(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

// pow takes the exponent of x apart, since the error of math.Pow grows with log(x) when y is a fraction.
func pow(x, y float64) float64 {
	if !(x > 0 && x <= math.MaxFloat64 && math.Abs(y) < 64) {
		return math.Pow(x, y)
	}
	fraction, exponent := math.Frexp(x)
	whole := math.Round(float64(exponent) * y)
	return math.Ldexp(math.Pow(fraction, y)*math.Exp2(math.FMA(float64(exponent), y, -whole)), int(whole))
}

func sin(x float64) float64 { s, _ := sinCos(x); return s }
func cos(x float64) float64 { _, c := sinCos(x); return c }
func tan(x float64) float64 { s, c := sinCos(x); return s / c }

// sinCos reduces x exactly near a zero of either function, where math.Sincos has only absolute accuracy.
func sinCos(x float64) (s, c float64) {
	s, c = math.Sincos(x)
	if math.Abs(x) < 1 || !(math.Abs(s*c) < 0.25) {
		return s, c
	}
	turns := new(big.Float).Quo(big.NewFloat(x), halfPi)
	quadrant, _ := new(big.Float).Add(turns, big.NewFloat(math.Copysign(0.5, x))).Int(nil)
	turns.Sub(turns, new(big.Float).SetInt(quadrant))
	r, _ := turns.Mul(turns, halfPi).Float64()
	s, c = math.Sincos(r)
	for range quadrant.Mod(quadrant, big.NewInt(4)).Int64() {
		s, c = c, -s
	}
	return s, c
}

// halfPi is the sum of k!/(2k+1)!!, each term of which adds a bit.
var halfPi = func() *big.Float {
	const bits = 1200
	term, sum := big.NewFloat(1).SetPrec(bits), new(big.Float)
	for k := 1.0; k < bits; k++ {
		sum.Add(sum, term)
		term.Mul(term, big.NewFloat(k)).Quo(term, big.NewFloat(2*k+1))
	}
	return sum
}()
