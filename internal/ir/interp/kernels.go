package interp

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// number lists the types in which arithmetic happens. The others are widened to one of these, and
// the result is narrowed again, which is also how generated code treats them.
type number interface {
	integer | float
}

type integer interface{ int32 | int64 | uint64 }

type float interface{ float32 | float64 }

func computeType(dtype tensor.DType) tensor.DType {
	switch dtype {
	case tensor.Float16, tensor.BFloat16:
		return tensor.Float32
	case tensor.Bool, tensor.Int8, tensor.Int16, tensor.Uint8, tensor.Uint16:
		return tensor.Int32
	case tensor.Uint32:
		return tensor.Int64
	}
	return dtype
}

// kernels are the computations for one compute type, which all their tensors have.
type kernels interface {
	unary(op ir.Op, result, x *tensor.Tensor)
	binary(op ir.Op, bits int, result *tensor.Tensor, x, y *view)
	compare(op ir.Op, result []bool, x, y *tensor.Tensor)
	scatter(combine ir.Op, result, updates *tensor.Tensor, positions []int, length int)
	reduce(combine ir.Op, result, x *tensor.Tensor, count, inner int)
	scan(combine ir.Op, x *tensor.Tensor, count, inner int)
	pool(v *ir.Value, result, x *tensor.Tensor)
	dot(result, x, y *tensor.Tensor)
	conv(v *ir.Value, result, x, filter *tensor.Tensor)
}

// typed implements kernels for T, with sums of products kept in the wider type Sum.
type typed[T, Sum number] struct {
	unaryFunc  func(op ir.Op) func(x T) T
	binaryFunc func(op ir.Op, bits int) func(x, y T) T
}

var (
	float32Kernels = &typed[float32, float64]{floatUnary[float32], floatBinary[float32]}
	float64Kernels = &typed[float64, float64]{floatUnary[float64], floatBinary[float64]}
	int32Kernels   = &typed[int32, int64]{integerUnary[int32], integerBinary[int32]}
	int64Kernels   = &typed[int64, int64]{integerUnary[int64], integerBinary[int64]}
	uint64Kernels  = &typed[uint64, uint64]{integerUnary[uint64], integerBinary[uint64]}
)

func kernelsFor(wide tensor.DType) kernels {
	switch wide {
	case tensor.Float32:
		return float32Kernels
	case tensor.Float64:
		return float64Kernels
	case tensor.Int32:
		return int32Kernels
	case tensor.Int64:
		return int64Kernels
	default:
		return uint64Kernels
	}
}
