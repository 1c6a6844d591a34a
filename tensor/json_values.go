package tensor

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

// fromJSON makes a tensor from nested lists. If spec has no type, the values decide it.
func fromJSON(value any, spec Spec) (*Tensor, error) {
	shape := shapeOfJSON(value, spec)
	elements, err := flattenJSON(nil, value, shape, make(Shape, 0, len(shape)))
	if err != nil {
		return nil, err
	}
	dtype := spec.DType
	if dtype == 0 {
		dtype = commonType(elements)
	}
	if !dtype.Valid() {
		return nil, diag.Errorf("tensors of type %v cannot be read", dtype)
	}
	t, err := zeros(dtype, shape)
	if err != nil {
		return nil, err
	}
	for i, element := range elements {
		if t.setFromJSON(i, element) {
			continue
		}
		err := misfit(describeJSON(element), position(shape, i), dtype)
		if _, isText := element.(string); isText {
			err = err.WithHint("it is text; write numbers, NaN, true and false without quotes")
		}
		return nil, err
	}
	return t, nil
}

// shapeOfJSON follows the first item of each list. An empty list hides the dimensions within it,
// so those come from the spec.
func shapeOfJSON(value any, spec Spec) Shape {
	var shape Shape
	for {
		list, ok := value.([]any)
		if !ok {
			return shape
		}
		if shape = append(shape, len(list)); len(list) == 0 {
			for _, dim := range spec.Shape[min(len(shape), len(spec.Shape)):] {
				shape = append(shape, max(dim, 0))
			}
			return shape
		}
		value = list[0]
	}
}

// flattenJSON appends the elements of the value at an index, which must have the given shape.
func flattenJSON(elements []any, value any, shape, index Shape) (_ []any, err error) {
	list, isList := value.([]any)
	if !isList && len(shape) == 0 {
		return append(elements, value), nil
	}
	if !isList || len(shape) == 0 || len(list) != shape[0] {
		return nil, diag.Errorf("the lists are not rectangular: the item at %v differs in size from the first", index).
			WithHint("pad the rows to one length")
	}
	for i, item := range list {
		if elements, err = flattenJSON(elements, item, shape[1:], append(index, i)); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

// typeOfJSON returns the natural type of an element, or 0 if it is not one.
func typeOfJSON(element any) DType {
	switch element := element.(type) {
	case bool:
		return Bool
	case string:
		return String
	case json.Number:
		if strings.ContainsAny(string(element), ".eE") {
			return Float64
		}
		return Int64
	case map[string]any:
		_, hasBytes := element["b64"].(string)
		_, hasReal := element["real"].(json.Number)
		_, hasImag := element["imag"].(json.Number)
		if hasBytes && len(element) == 1 {
			return String
		}
		if hasReal && hasImag && len(element) == 2 {
			return Complex128
		}
	}
	return 0
}

func commonType(elements []any) DType {
	widening := []DType{Bool, Int64, Float64, Complex128, String}
	widest := -1
	for _, element := range elements {
		widest = max(widest, slices.Index(widening, typeOfJSON(element)))
	}
	if widest < 0 {
		return Float64
	}
	return widening[widest]
}

// setFromJSON stores the i-th element, and reports whether it fits the tensor's type.
func (t *Tensor) setFromJSON(i int, element any) (ok bool) {
	kind := typeOfJSON(element)
	if kind == 0 || (kind == String) != (t.dtype == String) {
		return false
	}
	var n number
	switch element := element.(type) {
	case string:
		t.strings[i] = element
		return true
	case bool:
		if ok = true; element {
			n = unsignedNumber(1)
		}
	case json.Number:
		n, ok = parseNumber(string(element), t.dtype)
	case map[string]any:
		if kind == String {
			t.strings[i], ok = decodeBase64(element["b64"].(string))
			return ok
		}
		realPart, realOK := parseNumber(string(element["real"].(json.Number)), t.dtype)
		imagPart, imagOK := parseNumber(string(element["imag"].(json.Number)), t.dtype)
		n, ok = number{real: realPart.real, imag: imagPart.real}, realOK && imagOK && t.dtype.IsComplex()
	}
	return ok && t.setNumber(i, n)
}

// parseNumber rounds once for a float type, and not at all for an integer type.
func parseNumber(text string, dtype DType) (number, bool) {
	switch text {
	case nanStandIn, "-" + nanStandIn:
		const quietNaN = 0x7ff8 << 48 // as NumPy's; math.NaN has a payload
		return number{real: math.Float64frombits(quietNaN)}, true
	case infinityStandIn:
		return number{real: math.Inf(1)}, true
	case "-" + infinityStandIn:
		return number{real: math.Inf(-1)}, true
	}
	if part := dtype.partType(); part.IsFloat() {
		value, err := strconv.ParseFloat(text, 8*max(part.Size(), Float32.Size()))
		return number{real: value}, err == nil
	}
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return signedNumber(value), true
	}
	// What is left is a large uint64, or is written as a float: 3.0, 1e6.
	const longest, precision = 100, 400
	if _, err := strconv.ParseFloat(text, 64); err != nil || len(text) > longest {
		return number{}, false
	}
	value, _, err := big.ParseFloat(text, 10, precision, big.ToNearestEven)
	if err != nil || !value.IsInt() {
		return number{}, false
	}
	magnitude, accuracy := new(big.Float).Abs(value).Uint64()
	return number{isInteger: true, negative: value.Sign() < 0, magnitude: magnitude}, accuracy == big.Exact
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "\r", "", "\n", "")

// decodeBase64 takes the standard and the URL alphabet, with or without padding.
func decodeBase64(text string) (string, bool) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(toStandardBase64.Replace(text), "="))
	return string(decoded), err == nil
}

var fromStandIns = strings.NewReplacer(nanStandIn, "NaN", infinityStandIn, "Infinity")

func describeJSON(element any) string {
	text, _ := json.Marshal(element) // it came from JSON
	return fromStandIns.Replace(string(text))
}
