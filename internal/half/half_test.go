package half

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoundsTiesToEven(t *testing.T) {
	for value, bits := range map[float32]uint16{1: 0x3c00, 1 + 0x1p-11: 0x3c00, 1 + 0x3p-11: 0x3c02, 65520: 0x7c00, 0x1p-24: 1} {
		assert.Equal(t, bits, Float16Bits(value), "%v", value)
	}
	for value, bits := range map[float32]uint16{1: 0x3f80, 1 + 0x1p-8: 0x3f80, 1 + 0x3p-8: 0x3f82, math.MaxFloat32: 0x7f80} {
		assert.Equal(t, bits, BFloat16Bits(value), "%v", value)
	}
}

func TestEveryValueSurvivesWidening(t *testing.T) {
	for i := range 1 << 16 {
		bits := uint16(i)
		if value := Float16Value(bits); !math.IsNaN(float64(value)) {
			require.Equal(t, bits, Float16Bits(value))
		}
		if value := BFloat16Value(bits); math.IsNaN(float64(value)) {
			require.EqualValues(t, 0x7fc0, BFloat16Bits(value))
		} else {
			require.Equal(t, bits, BFloat16Bits(value))
		}
	}
}
