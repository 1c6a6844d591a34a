package main

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// readInputs reads each --inputs: a file of tensors by key, or saved_model_cli's "a=a.npy;b=b.npz[name]".
func readInputs(sources []string, specs map[string]tensor.Spec) (tensor.Map, error) {
	inputs := tensor.Map{}
	for _, source := range sources {
		parts := []string{source}
		if !exists(source) {
			parts = strings.FieldsFunc(source, func(r rune) bool { return r == ';' })
		}
		for _, part := range parts {
			read, err := readSource(part, specs)
			if err != nil {
				return nil, err
			}
			for _, key := range slices.Sorted(maps.Keys(read)) {
				if _, repeated := inputs[key]; repeated {
					return nil, usagef("input %q is given twice", key)
				}
				inputs[key] = read[key]
			}
		}
	}
	return inputs, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readSource(source string, specs map[string]tensor.Spec) (tensor.Map, error) {
	key, path, keyed := strings.Cut(source, "=")
	if !keyed || exists(source) {
		return tensor.ReadFile(source, specs)
	}
	key, path = strings.TrimSpace(key), strings.TrimSpace(path)
	name, named := key, false
	if open := strings.LastIndexByte(path, '['); open > 0 && strings.HasSuffix(path, "]") && !exists(path) {
		path, name, named = path[:open], path[open+1:len(path)-1], true
	}
	// Reading under the input's own type keeps large integers in JSON exact.
	spec, isInput := specs[key]
	var wanted map[string]tensor.Spec
	if isInput {
		wanted = map[string]tensor.Spec{name: spec}
	}
	file, err := tensor.ReadFile(path, wanted)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(file))
	if len(names) == 1 && !named {
		name = names[0]
	}
	t, found := file[name]
	if !found {
		return nil, diag.At(diag.Errorf("it has no tensor named %q", name).
			WithHint("write '%s=%s[NAME]' with one of %s", key, path, diag.List(names)), "%s", path)
	}
	if isInput {
		if t, err = tensor.Convert(t, spec.DType); err != nil {
			return nil, diag.At(err, "%s, input %q", path, key)
		}
	}
	return tensor.Map{key: t}, nil
}
