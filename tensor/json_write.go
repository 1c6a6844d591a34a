package tensor

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"math"
	"unicode/utf8"
)

// writeJSON writes TensorFlow Serving's response form, with a line for each key.
func writeJSON(w io.Writer, keys []string, tensors Map) error {
	out := bufio.NewWriter(w) // it keeps the first error for Flush
	out.WriteString(`{"outputs": {`)
	for i, key := range keys {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString("\n  ")
		out.Write(appendJSONString(out.AvailableBuffer(), key))
		out.WriteString(": ")
		writeJSONBlock(out, tensors[key], tensors[key].shape, 0)
	}
	out.WriteString("\n}}\n")
	return out.Flush()
}

// writeJSONBlock writes the block of the given shape that starts at an element.
func writeJSONBlock(out *bufio.Writer, t *Tensor, shape Shape, start int) {
	if len(shape) == 0 {
		out.Write(t.appendJSONElement(out.AvailableBuffer(), start))
		return
	}
	stride := shape[1:].Size()
	out.WriteByte('[')
	for i := range shape[0] {
		if i > 0 {
			out.WriteString(", ")
		}
		writeJSONBlock(out, t, shape[1:], start+i*stride)
	}
	out.WriteByte(']')
}

func (t *Tensor) appendJSONElement(text []byte, i int) []byte {
	switch {
	case t.dtype == String && utf8.ValidString(t.strings[i]):
		return appendJSONString(text, t.strings[i])
	case t.dtype == String:
		text = base64.StdEncoding.AppendEncode(append(text, `{"b64": "`...), []byte(t.strings[i]))
		return append(text, `"}`...)
	case t.dtype.IsComplex():
		text = appendJSONFloat(append(text, `{"real": `...), t.dtype.partType(), t.number(i).real)
		text = appendJSONFloat(append(text, `, "imag": `...), t.dtype.partType(), t.number(i).imag)
		return append(text, '}')
	case t.dtype.IsFloat():
		return appendJSONFloat(text, t.dtype, t.number(i).real)
	default:
		return t.appendElement(text, i)
	}
}

func appendJSONFloat(text []byte, dtype DType, value float64) []byte {
	switch {
	case math.IsInf(value, 1):
		return append(text, "Infinity"...)
	case math.IsInf(value, -1):
		return append(text, "-Infinity"...)
	}
	start := len(text)
	text = appendFloat(text, dtype, value)
	// A reader that goes by the spelling should still see a float.
	if !math.IsNaN(value) && !bytes.ContainsAny(text[start:], ".e") {
		text = append(text, ".0"...)
	}
	return text
}

func appendJSONString(text []byte, value string) []byte {
	quoted, _ := json.Marshal(value) // a string always encodes
	return append(text, quoted...)
}
