package tensor

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

func decodeJSON(data []byte, specs map[string]Spec) (Map, error) {
	document, err := parseJSON(data)
	if err != nil {
		return nil, err
	}
	values, err := valuesByKey(document, specs)
	if err != nil {
		return nil, err
	}
	tensors := Map{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if tensors[key], err = fromJSON(values[key], specs[key]); err != nil {
			return nil, diag.At(err, "key %q", key)
		}
	}
	return tensors, nil
}

// parseJSON returns lists, objects, strings, bools, nil and json.Numbers.
func parseJSON(data []byte) (any, error) {
	if len(data) > limits.JSONBytes {
		return nil, limits.Exceeded("the JSON is larger than the limit of %d MiB", limits.JSONBytes>>20).
			WithHint("use a .npz file")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) {
		return nil, diag.Errorf("the file is not .npy, .npz, or JSON in UTF-8").
			WithHint(`save JSON as UTF-8, with binary strings as {"b64": "..."}`)
	}
	text = replaceNonFinite(text)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

	var document any
	err = decoder.Decode(&document)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, diag.Errorf("line %d: the file is not valid JSON: %w", lineAt(syntax.Offset), err)
	} else if err != nil {
		return nil, diag.Errorf("the JSON is truncated: it ends before its value does")
	}
	line := lineAt(decoder.InputOffset())
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, diag.Errorf("line %d: more follows the end of the JSON value", line).
			WithHint(`put several examples in one list, as {"instances": [...]}`)
	}
	return document, nil
}

// Python and TensorFlow Serving write NaN and Infinity, which JSON lacks. Each is replaced with a
// number that nobody writes, so that the standard parser accepts it.
const (
	nanStandIn      = "0E+99999"
	infinityStandIn = "1E+99999"
)

func replaceNonFinite(text []byte) []byte {
	var replaced []byte
	copied, inString := 0, false
	replace := func(at int, word, standIn string) {
		if bytes.HasPrefix(text[at:], []byte(word)) && (at == 0 || bytes.IndexByte([]byte("-[:, \t\r\n"), text[at-1]) >= 0) {
			replaced = append(append(append(replaced, text[copied:at]...), standIn...), ' ')
			copied = at + len(word)
		}
	}
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '"':
			inString = !inString
		case inString && text[i] == '\\':
			i++
		case !inString && text[i] == 'N':
			replace(i, "NaN", nanStandIn)
		case !inString && text[i] == 'I':
			replace(i, "Infinity", infinityStandIn)
		}
	}
	if replaced == nil {
		return text
	}
	return append(replaced, text[copied:]...)
}

// valuesByKey takes a request or a response apart into one nested list for each key.
func valuesByKey(document any, specs map[string]Spec) (map[string]any, error) {
	object, _ := document.(map[string]any)
	fields := slices.DeleteFunc(slices.Collect(maps.Keys(object)), func(key string) bool { return key == "signature_name" })
	if len(fields) != 1 {
		return keyed(document, specs)
	}
	content := object[fields[0]]
	_, isKey := specs[fields[0]]
	_, isObject := content.(map[string]any)
	switch fields[0] {
	case "inputs", "outputs":
		if isKey && !isObject {
			return map[string]any{fields[0]: content}, nil
		}
		return keyed(content, specs)
	case "instances", "predictions":
		return stackInstances(content, specs)
	default:
		return keyed(document, specs)
	}
}

// keyed takes an object of tensors, or one tensor without a key.
func keyed(value any, specs map[string]Spec) (map[string]any, error) {
	if object, ok := value.(map[string]any); ok && !isElement(object, specs) {
		return object, nil
	}
	key, err := onlyKey(specs)
	return map[string]any{key: value}, err
}

// isElement tells a binary string or a complex number from an object of tensors.
func isElement(object map[string]any, specs map[string]Spec) bool {
	for key := range object {
		if _, isKey := specs[key]; isKey {
			return false
		}
	}
	return typeOfJSON(object) != 0
}

// stackInstances turns a list of examples into a batch for each key.
func stackInstances(value any, specs map[string]Spec) (map[string]any, error) {
	instances, ok := value.([]any)
	if !ok {
		return nil, diag.Errorf(`"instances" must be a list, with an item for each example`)
	}
	batches := map[string][]any{}
	if len(instances) == 0 {
		for key := range specs {
			batches[key] = nil
		}
	}
	for i, instance := range instances {
		values, err := keyed(instance, specs)
		if err != nil {
			return nil, diag.At(err, "instance %d", i)
		}
		for key, value := range values {
			batches[key] = append(batches[key], value)
		}
	}
	stacked := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(batches)) {
		if len(batches[key]) != len(instances) {
			return nil, diag.Errorf("only %d of the %d instances have the key %q", len(batches[key]), len(instances), key)
		}
		stacked[key] = batches[key]
	}
	return stacked, nil
}
