package interp

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/mathx"
)

// Go's own transcendentals differ between CPUs, so these come from mathx. The rest are exact.
var floatFunctions = map[ir.Op]func(float64) float64{
	ir.Neg:      func(x float64) float64 { return -x },
	ir.Abs:      math.Abs,
	ir.Floor:    math.Floor,
	ir.Ceil:     math.Ceil,
	ir.Round:    math.RoundToEven,
	ir.Sqrt:     math.Sqrt,
	ir.Rsqrt:    func(x float64) float64 { return 1 / math.Sqrt(x) },
	ir.Exp:      onFloat64(mathx.Exp[float64]),
	ir.Expm1:    onFloat64(mathx.Expm1[float64]),
	ir.Log:      onFloat64(mathx.Log[float64]),
	ir.Log1p:    onFloat64(mathx.Log1p[float64]),
	ir.Tanh:     onFloat64(mathx.Tanh[float64]),
	ir.Logistic: onFloat64(mathx.Logistic[float64]),
	ir.Erf:      onFloat64(mathx.Erf[float64]),
	ir.Erfc:     onFloat64(mathx.Erfc[float64]),
	ir.Gelu:     onFloat64(mathx.Gelu[float64]),
	ir.Sin:      onFloat64(mathx.Sin[float64]),
	ir.Cos:      onFloat64(mathx.Cos[float64]),
	ir.Tan:      onFloat64(mathx.Tan[float64]),
	ir.Atan:     onFloat64(mathx.Atan[float64]),
}

func onFloat64(function func(mathx.Arith[float64], float64) float64) func(float64) float64 {
	return func(x float64) float64 { return function(mathx.Float64, x) }
}

func floatUnary[T float](op ir.Op) func(T) T {
	function := floatFunctions[op]
	return func(x T) T { return T(function(float64(x))) }
}

func integerUnary[T integer](op ir.Op) func(T) T {
	switch op {
	case ir.Neg:
		return func(x T) T { return -x }
	case ir.Not:
		return func(x T) T { return ^x }
	default:
		return func(x T) T {
			if x < 0 {
				return -x
			}
			return x
		}
	}
}

func numberBinary[T number](op ir.Op) func(x, y T) T {
	switch op {
	case ir.Add:
		return func(x, y T) T { return x + y }
	case ir.Sub:
		return func(x, y T) T { return x - y }
	case ir.Mul:
		return func(x, y T) T { return x * y }
	case ir.Max:
		return func(x, y T) T { return max(x, y) }
	default:
		return func(x, y T) T { return min(x, y) }
	}
}

func floatBinary[T float](op ir.Op, _ int) func(x, y T) T {
	switch op {
	case ir.Div:
		return func(x, y T) T { return x / y }
	case ir.Rem:
		return func(x, y T) T { return T(math.Mod(float64(x), float64(y))) }
	case ir.Pow:
		return func(x, y T) T { return T(mathx.Pow(mathx.Float64, float64(x), float64(y))) }
	case ir.Atan2:
		return func(y, x T) T { return T(mathx.Atan2(mathx.Float64, float64(y), float64(x))) }
	}
	return numberBinary[T](op)
}

// integerBinary takes the width of the type before it was widened, which limits a shift.
func integerBinary[T integer](op ir.Op, bits int) func(x, y T) T {
	switch op {
	case ir.Div:
		return func(x, y T) T {
			if y == 0 {
				return ^y
			}
			return x / y
		}
	case ir.Rem:
		return func(x, y T) T {
			if y == 0 {
				return x
			}
			return x % y
		}
	case ir.And:
		return func(x, y T) T { return x & y }
	case ir.Or:
		return func(x, y T) T { return x | y }
	case ir.Xor:
		return func(x, y T) T { return x ^ y }
	case ir.ShiftLeft:
		return func(x, y T) T { return x << min(max(y, 0), T(bits-1)) }
	case ir.ShiftRight:
		return func(x, y T) T { return x >> min(max(y, 0), T(bits-1)) }
	}
	return numberBinary[T](op)
}
