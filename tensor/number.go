package tensor

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/kiln-aot/kiln/internal/half"
)

// number holds any element but a string exactly. A bool is the integer 0 or 1.
type number struct {
	isInteger  bool
	negative   bool   // of an integer
	magnitude  uint64 // of an integer
	real, imag float64
}

func unsignedNumber(value uint64) number {
	return number{isInteger: true, magnitude: value, real: float64(value)}
}

func signedNumber(value int64) number {
	if value >= 0 {
		return unsignedNumber(uint64(value))
	}
	return number{isInteger: true, negative: true, magnitude: -uint64(value), real: float64(value)}
}

// partType returns the type of a complex type's two parts, and any other type itself.
func (d DType) partType() DType {
	switch d {
	case Complex64:
		return Float32
	case Complex128:
		return Float64
	default:
		return d
	}
}

// number returns the i-th element.
func (t *Tensor) number(i int) number {
	size := t.dtype.Size()
	data := t.data[i*size:][:size]
	switch {
	case t.dtype.IsComplex():
		return number{real: loadFloat(t.dtype.partType(), data), imag: loadFloat(t.dtype.partType(), data[size/2:])}
	case t.dtype.IsFloat():
		return number{real: loadFloat(t.dtype, data)}
	}
	var wide [8]byte
	copy(wide[:], data)
	bits := binary.LittleEndian.Uint64(wide[:])
	if unused := 64 - 8*size; t.dtype.IsSigned() {
		return signedNumber(int64(bits) << unused >> unused)
	}
	return unsignedNumber(bits)
}

// setNumber stores the i-th element, rounding it if the type is a float. It reports whether the
// value fits: whole and in range for an integer, and not too large for a float.
func (t *Tensor) setNumber(i int, n number) bool {
	size := t.dtype.Size()
	data := t.data[i*size:][:size]
	switch {
	case t.dtype.IsComplex():
		return storeFloat(t.dtype.partType(), data, n.real) && storeFloat(t.dtype.partType(), data[size/2:], n.imag)
	case t.dtype.IsFloat():
		return storeFloat(t.dtype, data, n.real)
	}
	if !n.isInteger {
		if n.real != math.Trunc(n.real) || math.Abs(n.real) >= 0x1p64 {
			return false
		}
		n.negative, n.magnitude = n.real < 0, uint64(math.Abs(n.real))
	}
	largest := uint64(math.MaxUint64) >> (64 - 8*size)
	switch {
	case t.dtype.IsSigned() && n.negative:
		largest = largest/2 + 1
	case t.dtype.IsSigned():
		largest /= 2
	case n.negative:
		return false
	case t.dtype == Bool:
		largest = 1
	}
	bits := n.magnitude
	if n.negative {
		bits = -bits
	}
	var wide [8]byte
	binary.LittleEndian.PutUint64(wide[:], bits)
	copy(data, wide[:])
	return n.magnitude <= largest
}

func loadFloat(dtype DType, data []byte) float64 {
	switch dtype {
	case Float16:
		return float64(half.Float16Value(binary.LittleEndian.Uint16(data)))
	case BFloat16:
		return float64(half.BFloat16Value(binary.LittleEndian.Uint16(data)))
	case Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	default:
		return math.Float64frombits(binary.LittleEndian.Uint64(data))
	}
}

// storeFloat reports false if a finite value became infinite.
func storeFloat(dtype DType, data []byte, value float64) bool {
	switch dtype {
	case Float16:
		binary.LittleEndian.PutUint16(data, half.Float16Bits(float32(value)))
	case BFloat16:
		binary.LittleEndian.PutUint16(data, half.BFloat16Bits(float32(value)))
	case Float32:
		binary.LittleEndian.PutUint32(data, math.Float32bits(float32(value)))
	default:
		binary.LittleEndian.PutUint64(data, math.Float64bits(value))
	}
	return math.IsInf(value, 0) || !math.IsInf(loadFloat(dtype, data), 0)
}

// appendElement formats the i-th element, with as many digits as it takes to read it back.
func (t *Tensor) appendElement(text []byte, i int) []byte {
	if t.dtype == String {
		return strconv.AppendQuote(text, t.strings[i])
	}
	n := t.number(i)
	switch {
	case t.dtype == Bool:
		return strconv.AppendBool(text, n.magnitude != 0)
	case t.dtype.IsComplex():
		return append(text, strconv.FormatComplex(complex(n.real, n.imag), 'g', -1, 8*t.dtype.Size())...)
	case t.dtype.IsFloat():
		return appendFloat(text, t.dtype, n.real)
	case n.negative:
		text = append(text, '-')
	}
	return strconv.AppendUint(text, n.magnitude, 10)
}

func appendFloat(text []byte, dtype DType, value float64) []byte {
	if dtype == Float64 {
		return strconv.AppendFloat(text, value, 'g', -1, 64)
	}
	return strconv.AppendFloat(text, value, 'g', -1, 32)
}
