package tensors

import (
	"encoding/binary"
	"slices"

	"github.com/kiln-aot/kiln/tensor"
)

// FromStoredBytes is tensor.FromBytes for data from a file, where any byte but 0 may stand for true.
func FromStoredBytes(dtype tensor.DType, data []byte, shape tensor.Shape) *tensor.Tensor {
	if dtype == tensor.Bool && len(data) > 0 && slices.Max(data) > 1 {
		return Cast(tensor.FromBytes(tensor.Uint8, data, shape...), tensor.Bool)
	}
	return tensor.FromBytes(dtype, data, shape...)
}

// SplitStrings decodes TensorFlow's packed strings: count lengths as varints, gap bytes of other
// data, and then the strings back to back. It reports whether they fill data exactly.
func SplitStrings(data []byte, count, gap int) ([]string, bool) {
	if count > len(data) {
		return nil, false
	}
	lengths := make([]uint64, count)
	for i := range lengths {
		length, used := binary.Uvarint(data)
		if used <= 0 {
			return nil, false
		}
		lengths[i], data = length, data[used:]
	}
	if len(data) < gap {
		return nil, false
	}
	text := string(data[gap:])
	values := make([]string, count)
	for i, length := range lengths {
		if length > uint64(len(text)) {
			return nil, false
		}
		values[i], text = text[:length], text[length:]
	}
	return values, text == ""
}
