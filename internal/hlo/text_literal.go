package hlo

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/half"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

var errElided = diag.Errorf("a constant's values were left out of the dump").
	WithHint("dump the module again with --xla_dump_large_constants, or use its snapshot")

// arrays reads a literal of a known shape, and appends its arrays.
func (s *scanner) arrays(arrays []*tensor.Tensor, shape Shape) []*tensor.Tensor {
	switch {
	case s.sees("{...}"):
		diag.Throw(errElided)
	case shape.isToken:
		s.expect("token")
		return arrays
	case shape.isArray():
		return append(arrays, tensor.FromBytes(shape.DType, s.block(nil, shape.DType, shape.Dims), shape.Dims...))
	}
	s.expect("(")
	for i, element := range shape.Tuple {
		if i > 0 {
			s.expect(",")
		}
		if !element.isArray() || s.seesShape() {
			s.elementShape(element)
		}
		arrays = s.arrays(arrays, element)
	}
	s.expect(")")
	return arrays
}

// elementShape reads the shape that comes before each array in a tuple.
func (s *scanner) elementShape(want Shape) {
	if want.isArray() {
		got := s.shape(0)
		require(got.Equal(want), "a tuple holds a %v in place of a %v", got, want)
	}
}

// block appends the elements between a pair of braces. Memory grows with the text, and not with what the shape says.
func (s *scanner) block(data []byte, dtype tensor.DType, dims tensor.Shape) []byte {
	if len(dims) == 0 {
		return s.element(data, dtype)
	}
	count := 0
	s.list("{}", func() {
		data = s.block(data, dtype, dims[1:])
		count++
	})
	require(count == dims[0], "a constant has %d items where its shape needs %d", count, dims[0])
	return data
}

func (s *scanner) element(data []byte, dtype tensor.DType) []byte {
	var bits uint64
	var err error
	switch word := s.peekWord(); {
	case dtype.IsComplex():
		s.expect("(")
		data = s.element(data, row.PartType(dtype))
		s.expect(",")
		data = s.element(data, row.PartType(dtype))
		s.expect(")")
		return data
	case dtype == tensor.Bool:
		if s.boolean() {
			bits = 1
		}
	case dtype.IsSigned():
		var signed int64
		signed, err = strconv.ParseInt(s.word("an integer"), 10, 8*dtype.Size())
		bits = uint64(signed)
	case dtype.IsUnsigned():
		bits, err = strconv.ParseUint(s.word("an integer"), 10, 8*dtype.Size())
	case word == "nan" || word == "-nan":
		bits = s.notANumber(floatFormats[dtype])
	default:
		bits, err = floatBits(s.word("a number"), dtype)
	}
	require(err == nil, "a constant has a value that %v cannot hold", dtype)
	return binary.LittleEndian.AppendUint64(data, bits)[:len(data)+dtype.Size()]
}

// notANumber reads "nan", "-nan" or "nan(0x1f)".
func (s *scanner) notANumber(format floatFormat) uint64 {
	bits, payload := format.infinities(), format.quietBit()
	if strings.HasPrefix(s.word("nan"), "-") {
		bits |= format.signBit()
	}
	if s.accept("(") {
		var err error
		payload, err = strconv.ParseUint(s.word("a payload"), 0, format.mantissaBits)
		require(err == nil && payload != 0, "a NaN has an impossible payload")
		s.expect(")")
	}
	return bits | payload
}

func floatBits(word string, dtype tensor.DType) (uint64, error) {
	value, err := strconv.ParseFloat(word, max(32, 8*dtype.Size()))
	switch dtype {
	case tensor.Float16:
		return uint64(half.Float16Bits(float32(value))), err
	case tensor.BFloat16:
		return uint64(half.BFloat16Bits(float32(value))), err
	case tensor.Float32:
		return uint64(math.Float32bits(float32(value))), err
	}
	return math.Float64bits(value), err
}
