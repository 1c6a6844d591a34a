package ptxsim

import (
	"math"

	"github.com/kiln-aot/kiln/internal/half"
)

// format is a kind of float. A float64 holds any value of any of them.
type format struct {
	width       int
	fraction    int // bits after the point
	maxExponent int
}

var (
	f16  = &format{16, 10, 15}
	bf16 = &format{16, 7, 127}
	tf32 = &format{32, 10, 127}
	f32  = &format{32, 23, 127}
	f64  = &format{64, 52, 1023}
)

type rounding int

const (
	nearestEven rounding = iota
	nearestAway
	towardZero
	downward
	upward
)

var (
	floatRoundings = map[string]rounding{
		"rn": nearestEven, "rna": nearestAway, "rz": towardZero, "rm": downward, "rp": upward,
	}
	integerRoundings = map[string]rounding{"rni": nearestEven, "rzi": towardZero, "rmi": downward, "rpi": upward}
)

func (r rounding) toInteger(x float64) float64 {
	switch r {
	case nearestEven:
		return math.RoundToEven(x)
	case nearestAway:
		return math.Round(x)
	case towardZero:
		return math.Trunc(x)
	case downward:
		return math.Floor(x)
	}
	return math.Ceil(x)
}

// shrinks reports whether the mode never moves a value with x's sign away from zero.
func (r rounding) shrinks(x float64) bool {
	return r == towardZero || r == downward && !math.Signbit(x) || r == upward && math.Signbit(x)
}

func (f *format) signBit() uint64 { return 1 << (f.width - 1) }

func (f *format) largest() float64 { return (2 - powerOfTwo(-f.fraction)) * powerOfTwo(f.maxExponent) }

// powerOfTwo takes the exponent of a normal float64.
func powerOfTwo(exponent int) float64 { return math.Float64frombits(uint64(1023+exponent) << 52) }

func (f *format) decode(bits uint64) float64 {
	switch f {
	case f32:
		return float64(math.Float32frombits(uint32(bits)))
	case f64:
		return math.Float64frombits(bits)
	case f16:
		return float64(half.Float16Value(uint16(bits)))
	case bf16:
		return float64(half.BFloat16Value(uint16(bits)))
	}
	// Tensor cores ignore the last 13 bits, and so truncate a float32 that was not rounded first.
	return float64(math.Float32frombits(uint32(bits) &^ (1<<13 - 1)))
}

// encode takes a value that the format can hold. A card's own NaN has every bit but the sign set.
func (f *format) encode(x float64) uint64 {
	switch {
	case f == f64:
		return math.Float64bits(x)
	case x != x:
		return f.signBit() - 1
	case f == f16:
		return uint64(half.Float16Bits(float32(x)))
	}
	return uint64(math.Float32bits(float32(x))) >> (32 - f.width)
}

// flush replaces a subnormal value with a zero of the same sign.
func (f *format) flush(x float64) float64 {
	if math.Abs(x) < powerOfTwo(1-f.maxExponent) {
		return math.Copysign(0, x)
	}
	return x
}

// round rounds a real number, given the float64 nearest to it and the sign of what that falls short by.
func (f *format) round(nearest float64, shortfall int, mode rounding) float64 {
	if f == f64 {
		toward := math.Inf(shortfall)
		outward := math.Signbit(nearest) == (shortfall < 0)
		if shortfall == 0 || mode == nearestEven || outward == mode.shrinks(nearest) {
			return nearest
		}
		return math.Nextafter(nearest, toward)
	}
	// Rounding to odd first keeps the second rounding from seeing a tie or an exact value that is not there.
	x := nearest
	if shortfall != 0 && math.Float64bits(x)&1 == 0 {
		x = math.Nextafter(x, math.Inf(shortfall))
	}
	if f == f32 && mode == nearestEven {
		return float64(float32(x))
	}
	if x == 0 || x != x || math.IsInf(x, 0) {
		return x
	}
	last := max(math.Ilogb(x), 1-f.maxExponent) - f.fraction
	result := mode.toInteger(x*powerOfTwo(-last)) * powerOfTwo(last)
	if math.Abs(result) > f.largest() {
		return math.Copysign(pick(mode.shrinks(x), f.largest(), math.Inf(1)), x)
	}
	return result
}

func sign(x float64) int {
	switch {
	case x > 0:
		return 1
	case x < 0:
		return -1
	}
	return 0
}
