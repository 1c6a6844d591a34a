package tensor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"math"
	"unicode/utf8"
)

// writeJSON writes TensorFlow Serving's response form, with a line for each key.
func writeJSON(w io.Writer, keys []string, tensors Map) error {
	text := []byte(`{"outputs": {`)
	for i, key := range keys {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(appendJSONString(append(text, "\n  "...), key), ": "...)
		text = tensors[key].appendJSONBlock(text, tensors[key].shape, 0)
	}
	_, err := w.Write(append(text, "\n}}\n"...))
	return err
}

// appendJSONBlock formats the block of the given shape that starts at an element.
func (t *Tensor) appendJSONBlock(text []byte, shape Shape, start int) []byte {
	if len(shape) == 0 {
		return t.appendJSONElement(text, start)
	}
	stride := shape[1:].Size()
	text = append(text, '[')
	for i := range shape[0] {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = t.appendJSONBlock(text, shape[1:], start+i*stride)
	}
	return append(text, ']')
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
