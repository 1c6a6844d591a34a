package bundle

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// FormatVersion is the version that this package writes, and the newest that it reads.
const FormatVersion = 1

// Magic starts and ends every bundle. As in PNG, its odd bytes expose a transfer in text mode.
const Magic = "\x89KILN\r\n\x1a"

const (
	alignment   = 64
	headerSize  = len(Magic) + 4                  // magic, version
	trailerSize = 8 + 8 + len(Sum{}) + len(Magic) // the manifest's offset, size and sum; magic
)

// Sum is the XXH3-128 hash by which a blob is addressed and checked.
type Sum [16]byte

// SumOf hashes data.
func SumOf(data []byte) Sum { return xxh3.Hash128(data).Bytes() }

// extent locates a blob in the file.
type extent struct {
	offset, size int
	sum          Sum
}

func alignUp(offset int) int { return (offset + alignment - 1) &^ (alignment - 1) }

// TensorBytes returns a tensor's stored form: its little-endian elements or, for strings, their
// lengths as varints and then their bytes.
func TensorBytes(t *tensor.Tensor) []byte {
	if t.DType() != tensor.String {
		return t.Bytes()
	}
	var data []byte
	values := tensors.Data[string](t)
	for _, value := range values {
		data = binary.AppendUvarint(data, uint64(len(value)))
	}
	for _, value := range values {
		data = append(data, value...)
	}
	return data
}

// ParseTensor undoes TensorBytes. A numeric tensor shares data's memory.
func ParseTensor(spec tensor.Spec, data []byte) (*tensor.Tensor, error) {
	if spec.DType != tensor.String {
		t := tensors.FromStoredBytes(spec.DType, data, spec.Shape)
		return t, t.Check()
	}
	values, ok := tensors.SplitStrings(data, spec.Shape.Size(), 0)
	if !ok {
		return nil, diag.Errorf("%d bytes do not hold the strings of shape %v", len(data), spec.Shape)
	}
	return tensor.Of(values, spec.Shape...), nil
}
