package hlo

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// String prints the literal as XLA does, starting with its shape.
func (l Literal) String() string {
	p := literalPrinter{arrays: l.Arrays}
	p.value(l.Shape)
	return p.text.String()
}

type literalPrinter struct {
	text   strings.Builder
	arrays []*tensor.Tensor // that are still to be printed

	// Of the array that is being printed:
	dims    tensor.Shape
	element func(i int) string
	next    int
}

func (p *literalPrinter) value(shape Shape) {
	switch {
	case shape.isToken:
		p.text.WriteString("token")
	case shape.isArray():
		p.text.WriteString(shape.String() + " ")
		p.dims, p.element, p.next = shape.Dims, elementFormatter(p.arrays[0]), 0
		p.arrays = p.arrays[1:]
		p.array()
	default:
		p.text.WriteString("(\n")
		for i, element := range shape.Tuple {
			if i > 0 {
				p.text.WriteString(",\n")
			}
			p.value(element)
		}
		p.text.WriteString("\n)")
	}
}

func (p *literalPrinter) array() {
	// An empty array takes no memory, however many empty rows it has.
	const mostEmptyRows = 1 << 10
	rows := 1
	for _, size := range p.dims {
		if size == 0 && rows > mostEmptyRows {
			p.text.WriteString("{}")
			return
		}
		rows *= size
	}
	p.block(0, 0)
}

// block prints the part of the array that starts at an axis, and is at a position along the axis before.
func (p *literalPrinter) block(axis, position int) {
	rank := len(p.dims)
	if axis == rank {
		p.text.WriteString(p.element(p.next))
		p.next++
		return
	}
	const leastRankWithIndices = 4
	size := p.dims[axis]
	opening, separator, closing := "{\n", ",\n", "\n}"
	switch {
	case rank == 1:
		opening, separator, closing = "{", ", ", "}"
	case axis == rank-1 && size <= 1:
		opening, closing = "  {", "}"
	case axis == rank-1:
		opening, separator, closing = "  { ", ", ", " }"
	case axis > 0 && rank >= leastRankWithIndices:
		if opening = fmt.Sprintf("{ /*i%d=%d*/", axis-1, position); size > 0 {
			opening += "\n"
		}
	}
	p.text.WriteString(opening)
	for i := range size {
		if i > 0 {
			p.text.WriteString(separator)
		}
		p.block(axis+1, i)
	}
	p.text.WriteString(closing)
}

func elementFormatter(t *tensor.Tensor) func(i int) string {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return func(i int) string { return strconv.Quote(tensors.Data[string](t)[i]) }
	case dtype == tensor.Bool && len(t.Shape()) == 0:
		return func(int) string { return strconv.FormatBool(t.Bytes()[0] != 0) }
	case dtype == tensor.Uint64:
		return func(i int) string { return strconv.FormatUint(tensors.Bits(t, i), 10) }
	case dtype.IsComplex():
		part := elementFormatter(row.ToIR(t))
		return func(i int) string { return "(" + part(2*i) + ", " + part(2*i+1) + ")" }
	case dtype.IsFloat():
		values := tensors.Floats(t)
		return func(i int) string { return floatFormats[dtype].print(values[i], tensors.Bits(t, i)) }
	}
	values := tensors.Int64s(t)
	return func(i int) string { return strconv.FormatInt(values[i], 10) }
}

// floatFormat describes a floating-point type.
type floatFormat struct {
	exponentBits, mantissaBits int
	// A value is printed with usualDigits, or with allDigits if it would not read back exactly.
	usualDigits, allDigits int
}

var floatFormats = map[tensor.DType]floatFormat{
	tensor.Float16:  {exponentBits: 5, mantissaBits: 10, usualDigits: 5, allDigits: 5},
	tensor.BFloat16: {exponentBits: 8, mantissaBits: 7, usualDigits: 4, allDigits: 4},
	tensor.Float32:  {exponentBits: 8, mantissaBits: 23, usualDigits: 6, allDigits: 9},
	tensor.Float64:  {exponentBits: 11, mantissaBits: 52, usualDigits: 15, allDigits: 17},
}

func (f floatFormat) bits() int          { return 1 + f.exponentBits + f.mantissaBits }
func (f floatFormat) quietBit() uint64   { return 1 << (f.mantissaBits - 1) }
func (f floatFormat) signBit() uint64    { return 1 << (f.bits() - 1) }
func (f floatFormat) mantissas() uint64  { return 1<<f.mantissaBits - 1 }
func (f floatFormat) infinities() uint64 { return f.signBit() - 1 - f.mantissas() }

func (f floatFormat) print(value float64, bits uint64) string {
	sign := ""
	if bits&f.signBit() != 0 {
		sign = "-"
	}
	switch payload := bits & f.mantissas(); {
	case math.IsInf(value, 0):
		return sign + "inf"
	case math.IsNaN(value) && payload == f.quietBit():
		return sign + "nan"
	case math.IsNaN(value):
		return fmt.Sprintf("%snan(%#x)", sign, payload)
	}
	text := percentG(value, f.usualDigits)
	if again, _ := strconv.ParseFloat(text, max(32, f.bits())); again != value {
		return percentG(value, f.allDigits)
	}
	return text
}

// percentG is C's %.*g. Go's switches to an exponent earlier when the last digits are zeros.
func percentG(value float64, digits int) string {
	const leastPlainExponent = -4
	mantissa, suffix, _ := strings.Cut(strconv.FormatFloat(value, 'e', digits-1, 64), "e")
	exponent, _ := strconv.Atoi(suffix)
	if exponent < leastPlainExponent || exponent >= digits {
		return withoutTrailingZeros(mantissa) + "e" + suffix
	}
	return withoutTrailingZeros(strconv.FormatFloat(value, 'f', digits-1-exponent, 64))
}

func withoutTrailingZeros(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}
