package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/mathx"
)

// samplingKernel weighs a pixel by its distance from the point that is sampled.
type samplingKernel struct {
	radius float32
	weight func(distance float64) float64
}

var samplingKernels = map[string]samplingKernel{
	"lanczos1":      lanczos(1),
	"lanczos3":      lanczos(3),
	"lanczos5":      lanczos(5),
	"gaussian":      {1.5, gaussian},
	"box":           {1, box},
	"triangle":      {1, func(distance float64) float64 { return max(1-distance, 0) }},
	"keyscubic":     {2, func(distance float64) float64 { return cubic(distance, -0.5) }},
	"mitchellcubic": {2, mitchell},
}

func lanczos(radius float64) samplingKernel {
	const nearCentre = 1e-3
	sinc := func(x float64) float64 { return mathx.Sin(mathx.Float64, math.Pi*x) / (math.Pi * x) }
	return samplingKernel{float32(radius), func(distance float64) float64 {
		switch {
		case distance > radius:
			return 0
		case distance <= nearCentre:
			return 1
		}
		return sinc(distance) * sinc(distance/radius)
	}}
}

// gaussian has a standard deviation of 1/2, and is cut off at three of them.
func gaussian(distance float64) float64 {
	if distance >= 1.5 {
		return 0
	}
	return mathx.Exp(mathx.Float64, -2*distance*distance)
}

func box(distance float64) float64 {
	switch {
	case distance < 0.5:
		return 1
	case distance == 0.5:
		return 0.5
	}
	return 0
}

// cubic is Keys's interpolating kernel, whose slope at a distance of 1 is a.
func cubic(distance, a float64) float64 {
	switch {
	case distance <= 1:
		return polynomialAt(distance, 1, 0, -(a + 3), a+2)
	case distance < 2:
		return a * polynomialAt(distance, -4, 8, -5, 1)
	}
	return 0
}

// mitchell is the Mitchell-Netravali kernel with B = C = 1/3.
func mitchell(distance float64) float64 {
	switch {
	case distance < 1:
		return polynomialAt(distance, 16, 0, -36, 21) / 18
	case distance < 2:
		return polynomialAt(distance, 32, -60, 36, -7) / 18
	}
	return 0
}

// polynomialAt takes the coefficients from the constant term up.
func polynomialAt(x float64, coefficients ...float64) float64 {
	sum := 0.0
	for i := len(coefficients) - 1; i >= 0; i-- {
		sum = float64(sum*x) + coefficients[i]
	}
	return sum
}
