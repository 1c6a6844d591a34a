package tensor

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// ReadFile reads tensors from a .npy, .npz or JSON file, which it tells apart by their contents.
//
// JSON is in TensorFlow Serving's form, {"inputs": {"key": [[1, 2]]}} or {"instances": [...]}, or
// is just {"key": [[1, 2]]}. Binary strings are {"b64": "..."}, complex numbers are
// {"real": 1, "imag": 2}, and NaN and Infinity are allowed.
//
// A tensor whose key is in specs is given that type, as by [Convert]; shapes are not checked. Any
// other keeps the file's type, which for JSON is bool, int64, float64, complex128 or string. A tensor
// without a key, as in a .npy file, takes the only key in specs, or "" if specs is empty.
func ReadFile(path string, specs map[string]Spec) (Map, error) {
	data, err := readAll(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, diag.At(err, "%s", path)
	}
	tensors, err := decodeFile(data, strings.ToLower(filepath.Ext(path)), specs)
	return tensors, diag.At(err, "%s", path)
}

// WriteFile writes tensors in the format that the path's extension names: .npz, .json as
// {"outputs": {"key": ...}}, or .npy for a single tensor. The file is replaced in one step, and equal
// tensors give equal bytes. NumPy has no bfloat16, which is written as float32, and strings become
// its S arrays, which cannot keep a string's trailing zero bytes.
func WriteFile(path string, tensors Map) error {
	keys := slices.Sorted(maps.Keys(tensors))
	for _, key := range keys {
		if err := tensors[key].Check(); err != nil {
			return diag.At(err, "%s, key %q", path, key)
		}
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		switch strings.ToLower(filepath.Ext(path)) {
		case ".npz":
			return writeNPZ(w, keys, tensors)
		case ".json":
			return writeJSON(w, keys, tensors)
		case ".npy":
			if len(keys) != 1 {
				return diag.Errorf("a .npy file holds one tensor, not %d", len(keys)).WithHint("write a .npz file")
			}
			return writeNPY(w, tensors[keys[0]])
		default:
			return diag.Errorf("the file's format is unknown").WithHint("end its name in .npz, .npy or .json")
		}
	})
}

func readAll(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > limits.TensorBytes {
		return nil, limits.Exceeded("the file is larger than the limit of %d GiB", limits.TensorBytes>>30)
	}
	if info.Mode().IsRegular() {
		return os.ReadFile(path)
	}
	stream, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	data, err := io.ReadAll(io.LimitReader(stream, limits.SmallFileBytes+1))
	if len(data) > limits.SmallFileBytes {
		return nil, limits.Exceeded("the stream is longer than the limit of %d MiB", limits.SmallFileBytes>>20).
			WithHint("save it as a file")
	}
	return data, err
}

func decodeFile(data []byte, extension string, specs map[string]Spec) (Map, error) {
	var tensors Map
	var err error
	switch {
	case len(data) == 0:
		return nil, diag.Errorf("the file is empty")
	case bytes.HasPrefix(data, []byte(npyMagic)):
		tensors, err = decodeUnnamedNPY(data, specs)
	case bytes.HasPrefix(data, []byte("PK")):
		tensors, err = decodeNPZ(data, specs)
	case extension == ".npy" || extension == ".npz":
		return nil, diag.Errorf("this is not a NumPy file").WithHint("write it with np.save or np.savez")
	default:
		return decodeJSON(data, specs)
	}
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(tensors)) {
		if spec, ok := specs[key]; ok {
			if tensors[key], err = Convert(tensors[key], spec.DType); err != nil {
				return nil, diag.At(err, "key %q", key)
			}
		}
	}
	return tensors, nil
}

func decodeUnnamedNPY(data []byte, specs map[string]Spec) (Map, error) {
	key, err := onlyKey(specs)
	if err != nil {
		return nil, err
	}
	t, err := decodeNPY(data)
	return Map{key: t}, err
}

// onlyKey returns the key for a tensor that has none.
func onlyKey(specs map[string]Spec) (string, error) {
	keys := slices.Sorted(maps.Keys(specs))
	switch len(keys) {
	case 0:
		return "", nil
	case 1:
		return keys[0], nil
	default:
		return "", diag.Errorf("the file holds one tensor without a key, but there are %d inputs", len(keys)).
			WithHint("give a tensor for each of %s", diag.List(keys))
	}
}
