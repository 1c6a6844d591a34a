// Package half converts between float32 and the two 16-bit floating-point types.
package half

import (
	"math"

	"github.com/x448/float16"
)

// Float16Bits rounds to the nearest half-precision value, ties to even.
func Float16Bits(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// Float16Value widens a half-precision value.
func Float16Value(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// BFloat16Bits rounds to the nearest bfloat16 value, ties to even.
func BFloat16Bits(x float32) uint16 {
	const quietNaN = 0x7fc0
	if x != x {
		return quietNaN
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// BFloat16Value widens a bfloat16 value.
func BFloat16Value(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }
