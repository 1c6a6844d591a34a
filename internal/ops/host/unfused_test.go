package host

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestComplexArithmeticIsCloseToGo(t *testing.T) {
	values := []complex128{1, -2i, 3 + 4i, 0.1 - 7i, 1e150 + 1e149i, -1e-150 + 3e-151i}
	for _, x := range values {
		assert.InEpsilon(t, cmplx.Abs(x), modulus(x), 1e-15)
		for _, y := range values {
			assert.LessOrEqual(t, cmplx.Abs(complexProduct(x, y)-x*y), 1e-15*cmplx.Abs(x*y))
			assert.LessOrEqual(t, cmplx.Abs(complexQuotient(x, y)-x/y), 1e-15*cmplx.Abs(x/y))
		}
	}
	assert.True(t, cmplx.IsInf(complexQuotient(1+1i, 0)))
	assert.Zero(t, complexQuotient(1+1i, cmplx.Inf()))
	assert.Equal(t, math.Inf(1), modulus(complex(math.NaN(), math.Inf(-1))))
}
