package host

import "math"

// A kernel may run while compiling, so it must round alike on every processor. On some, Go fuses products with
// sums, also inside its complex arithmetic.

// field holds the operations whose results could differ.
type field[T computed] struct {
	times, over func(x, y T) T
	// addScaled adds factor times values[start], values[start+stride] and so on to the sums.
	addScaled func(sums []T, factor T, values []T, start, stride int)
}

var fields = []any{realField[int64](), realField[float32](), realField[float64](), field[complex128]{
	times: complexProduct, over: complexQuotient,
	addScaled: func(sums []complex128, factor complex128, values []complex128, start, stride int) {
		for i := range sums {
			sums[i] += complexProduct(factor, values[start+i*stride])
		}
	},
}}

func realField[T ordered]() field[T] {
	return field[T]{
		times: func(x, y T) T { return x * y }, over: func(x, y T) T { return x / y },
		addScaled: func(sums []T, factor T, values []T, start, stride int) {
			for i := range sums {
				sums[i] += T(factor * values[start+i*stride]) //nolint:unconvert // it rounds the product
			}
		},
	}
}

func fieldOf[T computed]() field[T] {
	for _, candidate := range fields {
		if f, ok := candidate.(field[T]); ok {
			return f
		}
	}
	panic("a computed type has no field")
}

func complexProduct(x, y complex128) complex128 {
	return complex(float64(real(x)*real(y))-float64(imag(x)*imag(y)), float64(real(x)*imag(y))+float64(imag(x)*real(y)))
}

// complexQuotient scales the divisor first, so that its square neither overflows nor vanishes.
func complexQuotient(x, y complex128) complex128 {
	size := modulus(y)
	switch {
	case size == 0:
		return complex(real(x)/size, imag(x)/size)
	case math.IsInf(size, 0):
		return complexProduct(x, 0)
	}
	turned := complexProduct(x, complex(real(y)/size, -imag(y)/size))
	return complex(real(turned)/size, imag(turned)/size)
}

func modulus(x complex128) float64 {
	if math.IsInf(real(x), 0) || math.IsInf(imag(x), 0) {
		return math.Inf(1)
	}
	_, exponent := math.Frexp(max(math.Abs(real(x)), math.Abs(imag(x))))
	re, im := math.Ldexp(real(x), -exponent), math.Ldexp(imag(x), -exponent)
	return math.Ldexp(math.Sqrt(float64(re*re)+float64(im*im)), exponent)
}
