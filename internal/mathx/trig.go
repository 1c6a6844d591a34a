package mathx

import "math"

// Sin returns the sine of x. Like Cos and Tan, it keeps its relative accuracy for every finite x of either type.
func Sin[V any](m Arith[V], x V) V {
	quadrant, r := reduceAngle(m, abs(m, x))
	return m.Xor(sinInQuadrant(m, quadrant, r), signOf(m, x))
}

// Cos returns the cosine of x.
func Cos[V any](m Arith[V], x V) V {
	quadrant, r := reduceAngle(m, abs(m, x))
	return sinInQuadrant(m, m.Add(quadrant, m.Const(1)), r)
}

// Tan returns the tangent of x.
func Tan[V any](m Arith[V], x V) V {
	quadrant, r := reduceAngle(m, abs(m, x))
	sin, cos := sinCosKernel(m, r)
	even := isEven(m, quadrant)
	y := m.Div(m.Select(even, sin, cos), m.Select(even, cos, m.Xor(sin, signMask(m))))
	return m.Xor(y, signOf(m, x))
}

// sinInQuadrant returns sin(quadrant*pi/2 + r).
func sinInQuadrant[V any](m Arith[V], quadrant, r V) V {
	sin, cos := sinCosKernel(m, r)
	// Bit 1 of the quadrant is the sign.
	sign := signOf(m, m.ShiftLeft(m.Add(quadrant, m.Const(rounder.in(m))), totalBits.in(m)-2))
	return m.Xor(m.Select(isEven(m, quadrant), sin, cos), sign)
}

func sinCosKernel[V any](m Arith[V], r V) (sin, cos V) {
	square := m.Mul(r, r)
	return oddSeries(m, sinTail, r, square), evaluate(m, cosKernel, square)
}

// digitBits is the size of the digits in twoOverPi: about half a float, so that half a float times a digit is exact.
var digitBits = byWidth[int]{12, 26}

// windowDigits is how many digits of 2/pi one argument needs. It allows for the floats nearest to a multiple of pi/2,
// which lose 30 bits (float32) and 62 bits (float64) to cancellation.
const windowDigits = 8

// reduceAngle returns a small integer and an r, with |r| at most a little over pi/4, such that x = quadrant*pi/2 + r
// modulo 2*pi. The argument must not be negative, and r is NaN unless it is finite.
func reduceAngle[V any](m Arith[V], x V) (quadrant, r V) {
	bits := digitBits.in(m)
	scaled, digits := digitWindow(m, x)

	// The product with 2/pi is summed by columns, as in long multiplication. A column is exact, and column i counts
	// units of weight(i). The window puts the last bit of column 0 at no more than 2 and no less than 4/2**bits.
	high := clearLowBits(m, scaled, bits)
	low := m.Sub(scaled, high)
	high = m.Mul(high, m.Const(math.Ldexp(1, -bits)))
	column := func(i int) V { return m.MulAdd(high, digits[i+1], m.Mul(low, digits[i])) }
	weight := func(i int) V { return m.Const(math.Ldexp(1, (2-i)*bits)) }

	// Columns 0 and 1 may be huge, but modulo 4 their sum is exact. Column 2 settles the nearest quadrant.
	sum := m.Add(moduloFour(m, m.Mul(column(0), weight(0))), moduloFour(m, m.Mul(column(1), weight(1))))
	third := column(2) // whose weight is 1
	quadrant = m.Round(m.Add(sum, third))
	sum = m.Sub(sum, quadrant)

	// What remains after column 4 is too small to need exact products.
	lastDigits := m.MulAdd(digits[7], m.Const(math.Ldexp(1, -bits)), digits[6])
	rest := m.Mul(m.MulAdd(scaled, lastDigits, m.Mul(m.Mul(low, m.Const(math.Ldexp(1, bits))), digits[5])), weight(6))
	for _, term := range []V{third, m.Mul(column(3), weight(3)), m.Mul(column(4), weight(4))} {
		next := m.Add(sum, term)
		rest = m.Add(rest, m.Add(m.Sub(sum, next), term)) // the rounding error of next
		sum = next
	}

	r = m.MulAdd(sum, m.Const(halfPiLow.in(m)), m.Mul(rest, m.Const(math.Pi/2)))
	r = m.MulAdd(sum, m.Const(math.Pi/2), r)
	return quadrant, m.Select(m.Less(x, m.Const(0.78)), x, r)
}

// halfPiLow is what rounding pi/2 to the type loses.
var halfPiLow = byWidth[float64]{math.Pi/2 - 0x1.921fb6p0, math.Pi/2 - 0x1.921fb54442d18p0}

// digitWindow skips the leading digits of 2/pi whose products with x are multiples of 4, and so whole turns. It returns
// the digits that follow, and x divided by the base once for each digit skipped.
//
// There is no indexing to do this with, so the digits go through a shifter: each stage moves them by half of the
// distance that is still possible, or leaves them.
func digitWindow[V any](m Arith[V], x V) (scaled V, digits []V) {
	bits := digitBits.in(m)
	for _, digit := range twoOverPi.in(m) {
		digits = append(digits, m.Const(digit))
	}
	for len(digits) > windowDigits {
		step := (len(digits) - windowDigits + 1) / 2
		// The last digit to go, number step-1, has the weight base**(3-step). Times the last bit of x, that must reach 4.
		skip := m.LessEqual(m.Const(math.Ldexp(4, fractionBits.in(m)+(step-3)*bits)), x)
		x = m.Select(skip, m.Mul(x, m.Const(math.Ldexp(1, -step*bits))), x)
		for i := range len(digits) - step {
			digits[i] = m.Select(skip, digits[i+step], digits[i])
		}
		digits = digits[:len(digits)-step]
	}
	return x, digits
}

// moduloFour returns the number in [-2, 2] that differs from x by a multiple of 4. It is exact.
func moduloFour[V any](m Arith[V], x V) V {
	return m.MulAdd(m.Round(m.Mul(x, m.Const(0.25))), m.Const(-4), x)
}
