package host

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func numberTextOps() row.Table {
	return row.Table{
		"StringToNumber": {Host: row.Simple(stringToNumber), Why: whyStrings, Infer: row.SameShape},
		"AsString":       {Host: asString, Why: whyStrings, Infer: row.SameShape},
		"StringFormat":   {Host: stringFormat, Why: whyStrings, Infer: scalarOutputs},
	}
}

func stringToNumber(c *row.Call) []row.Value {
	return []row.Value{parseNumbers(c.Strings(0), outputType(c.Site, 0), c.In(0).Shape()...)}
}

// parseNumbers reads each text as a number of the given type. Strings stay as they are.
func parseNumbers(texts []string, dtype tensor.DType, dims ...int) *tensor.Tensor {
	bits := 8 * dtype.Size()
	switch {
	case dtype == tensor.String:
		return tensor.Of(texts, dims...)
	case dtype.IsSigned():
		return parseEach(texts, dtype, dims, func(text string) (int64, error) { return strconv.ParseInt(text, 10, bits) })
	case dtype.IsUnsigned():
		return parseEach(texts, dtype, dims, func(text string) (int64, error) {
			value, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, bits)
			return int64(value), err
		})
	}
	ensure(dtype.IsFloat(), "cannot read text as %v", dtype)
	return parseEach(texts, dtype, dims, func(text string) (float64, error) { return parseFloat(text, bits) })
}

func parseEach[T computed](texts []string, dtype tensor.DType, dims []int, parse func(string) (T, error)) *tensor.Tensor {
	values := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = parse(trimSpace(text)); err != nil {
			diag.Throwf("%.60q is not a valid %v", text, dtype)
		}
	}
	return narrow(values, dtype, dims...)
}

// parseFloat follows C where Go differs: a NaN may have a sign, a hexadecimal number needs no
// exponent, digits have no separators, and overflow gives infinity.
func parseFloat(text string, bits int) (float64, error) {
	if strings.Contains(text, "_") {
		return 0, strconv.ErrSyntax
	}
	value, err := strconv.ParseFloat(text, bits)
	if errors.Is(err, strconv.ErrSyntax) {
		switch lower := strings.ToLower(text); {
		case lower == "-nan" || lower == "+nan":
			return math.NaN(), nil
		case strings.Contains(lower, "0x"):
			value, err = strconv.ParseFloat(text+"p0", bits)
		}
	}
	if errors.Is(err, strconv.ErrRange) {
		return value, nil
	}
	return value, err
}

// numberFormat is a conversion of C's printf.
type numberFormat struct {
	flag             string // one of "", " ", "+", "-", "0" and "#"
	width, precision int
	verb             byte // for floats
}

func asString(site row.Site) func(*row.Call) []row.Value {
	const defaultPrecision, longest = 6, 1 << 17
	format := numberFormat{
		flag: site.Str("fill"), width: max(site.Int("width"), 0), precision: site.Int("precision"), verb: 'f',
	}
	ensure(slices.Contains([]string{"", " ", "+", "-", "0", "#"}, format.flag), "fill %q is not supported", format.flag)
	ensure(max(format.width, format.precision) <= longest, "width and precision must be at most %d", longest)
	if format.precision < 0 {
		format.precision = defaultPrecision
	}
	if site.Bool("shortest") {
		format.verb = 'g'
	} else if site.Bool("scientific") {
		format.verb = 'e'
	}
	return func(c *row.Call) []row.Value {
		input := c.In(0)
		appendElement := format.appender(input)
		texts := newTextBuilder(input.Shape().Size())
		for i := range input.Shape().Size() {
			texts.finish(appendElement(texts.data, i))
		}
		return []row.Value{texts.tensor(input.Shape()...)}
	}
}

// appender returns a function that appends one formatted element of t.
func (f numberFormat) appender(t *tensor.Tensor) func(text []byte, i int) []byte {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		values := tensors.Data[string](t)
		return func(text []byte, i int) []byte { return f.pad(append(text, values[i]...), len(text), false) }
	case dtype == tensor.Bool:
		values := tensors.Data[bool](t)
		return func(text []byte, i int) []byte { return strconv.AppendBool(text, values[i]) }
	case dtype.IsUnsigned():
		values := tensors.Int64s(t)
		return func(text []byte, i int) []byte {
			return f.pad(strconv.AppendUint(text, uint64(values[i]), 10), len(text), true)
		}
	case dtype.IsSigned():
		values := tensors.Int64s(t)
		return func(text []byte, i int) []byte {
			return f.pad(strconv.AppendInt(f.appendPlus(text, values[i] < 0), values[i], 10), len(text), true)
		}
	case dtype.IsComplex():
		values := widen[complex128](t)
		return func(text []byte, i int) []byte {
			text = f.appendFloat(append(text, '('), real(values[i]))
			return append(f.appendFloat(append(text, ','), imag(values[i])), ')')
		}
	}
	values := tensors.Floats(t)
	return func(text []byte, i int) []byte { return f.appendFloat(text, values[i]) }
}

// appendPlus appends what the flag puts before a number that has no minus sign.
func (f numberFormat) appendPlus(text []byte, negative bool) []byte {
	if !negative && (f.flag == "+" || f.flag == " ") {
		return append(text, f.flag...)
	}
	return text
}

func (f numberFormat) appendFloat(text []byte, value float64) []byte {
	start := len(text)
	text = f.appendPlus(text, math.Signbit(value))
	if math.Signbit(value) {
		text = append(text, '-')
	}
	switch value = math.Abs(value); {
	case math.IsNaN(value):
		return f.pad(append(text, "nan"...), start, false)
	case math.IsInf(value, 0):
		return f.pad(append(text, "inf"...), start, false)
	case f.flag == "#":
		text = fmt.Appendf(text, "%#.*"+string(f.verb), f.precision, value)
	default:
		text = strconv.AppendFloat(text, value, f.verb, f.precision, 64)
	}
	return f.pad(text, start, true)
}

// pad brings text[start:] up to the width. Only digits can be padded with zeros.
func (f numberFormat) pad(text []byte, start int, digits bool) []byte {
	missing, end, filler := f.width-(len(text)-start), len(text), byte(' ')
	if missing <= 0 {
		return text
	}
	if f.flag == "-" {
		start = end
	} else if f.flag == "0" && digits {
		filler = '0'
		if text[start] == '-' {
			start++
		}
	}
	text = append(text, make([]byte, missing)...)
	copy(text[start+missing:], text[start:end])
	for i := range missing {
		text[start+i] = filler
	}
	return text
}

func stringFormat(site row.Site) func(*row.Call) []row.Value {
	pieces, edge := strings.Split(site.Str("template"), site.Str("placeholder")), site.Int("summarize")
	return func(c *row.Call) []row.Value {
		ensure(len(pieces) == len(c.Inputs)+1, "the template has %d placeholders for %d inputs",
			len(pieces)-1, len(c.Inputs))
		var text strings.Builder
		for i, piece := range pieces {
			text.WriteString(piece)
			if i < len(c.Inputs) {
				text.WriteString(summarize(c.In(i), edge))
			}
		}
		return []row.Value{tensors.Scalar(text.String())}
	}
}

// summarize prints a tensor as tf.print does, with edge elements at both ends of each dimension, or
// all of them if edge is negative.
func summarize(t *tensor.Tensor, edge int) string {
	shape := t.Shape()
	if edge < 0 || edge > shape.Size() {
		edge = shape.Size()
	}
	appendElement, strides := summaryAppender(t), tensors.Strides(shape)
	var appendBlock func(text []byte, axis, start int) []byte
	appendBlock = func(text []byte, axis, start int) []byte {
		if axis == len(shape) {
			return appendElement(text, start)
		}
		gap := " "
		if inner := len(shape) - axis - 1; inner > 0 {
			gap = strings.Repeat("\n", inner) + strings.Repeat(" ", axis+1)
		}
		text = append(text, '[')
		for i := 0; i < shape[axis]; i++ {
			if i > 0 || edge == 0 {
				text = append(text, gap...)
			}
			if i == edge && shape[axis] > 2*edge {
				text, i = append(text, "..."...), shape[axis]-edge-1
			} else {
				text = appendBlock(text, axis+1, start+i*strides[axis])
			}
		}
		return append(text, ']')
	}
	return stringOfBytes(appendBlock(nil, 0, 0))
}

func summaryAppender(t *tensor.Tensor) func(text []byte, i int) []byte {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		values := tensors.Data[string](t)
		return func(text []byte, i int) []byte { return append(appendEscaped(append(text, '"'), values[i]), '"') }
	case dtype == tensor.Bool:
		return numberFormat{}.appender(tensors.Cast(t, tensor.Uint8))
	case dtype.IsComplex():
		return func(text []byte, _ int) []byte { return append(text, '?') }
	case !dtype.IsFloat():
		return numberFormat{}.appender(t)
	}
	// A float gets few digits if those read back to the same value, and otherwise enough for any.
	values, bits, few, enough := tensors.Floats(t), 32, 6, 9
	if t.DType() == tensor.Float64 {
		bits, few, enough = 64, 15, 17
	}
	return func(text []byte, i int) []byte {
		short := numberFormat{verb: 'g', precision: few}.appendFloat(text, values[i])
		if value, _ := parseFloat(string(short[len(text):]), bits); value == values[i] {
			return short
		}
		return numberFormat{verb: 'g', precision: enough}.appendFloat(text, values[i])
	}
}

// appendEscaped escapes quotes and control characters as in C, and leaves bytes beyond ASCII alone.
func appendEscaped(text []byte, value string) []byte {
	const escaped, letters = "\n\r\t\"'\\", `nrt"'\`
	for _, char := range bytesOfString(value) {
		if i := strings.IndexByte(escaped, char); i >= 0 {
			text = append(text, '\\', letters[i])
		} else if char < ' ' || char == 0x7f {
			text = append(text, '\\', '0'+char>>6, '0'+char>>3&7, '0'+char&7)
		} else {
			text = append(text, char)
		}
	}
	return text
}
