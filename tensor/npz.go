package tensor

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"time"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// unnamedArray is the key that np.savez gives to an array passed without one.
const unnamedArray = "arr_0"

// decodeNPZ reads a zip archive with a .npy file for each key.
func decodeNPZ(data []byte, specs map[string]Spec) (Map, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if archive == nil { // with an archive, the error is only about names that would be unsafe to unpack to
		return nil, diag.Errorf("the .npz file is truncated or damaged: %w", err)
	}
	tensors := Map{}
	limit := uint64(min(limits.TensorBytes, limits.Unpacked(int64(len(data)))))
	room := limit
	for _, member := range archive.File {
		if member.FileInfo().IsDir() || strings.HasPrefix(member.Name, "__MACOSX/") {
			continue
		}
		key := strings.TrimSuffix(member.Name, ".npy")
		if tensors[key] != nil {
			return nil, diag.Errorf("two arrays have the key %q", key)
		}
		if member.UncompressedSize64 > room {
			return nil, limits.Exceeded("the file unpacks to more than the limit of %d MiB", limit>>20).
				WithHint("save it with np.savez, which does not compress")
		}
		room -= member.UncompressedSize64
		if tensors[key], err = decodeNPZMember(member); err != nil {
			return nil, diag.At(err, "key %q", key)
		}
	}
	if key, err := onlyKey(specs); err == nil && len(specs) > 0 && len(tensors) == 1 && tensors[unnamedArray] != nil {
		return Map{key: tensors[unnamedArray]}, nil
	}
	return tensors, nil
}

func decodeNPZMember(member *zip.File) (*Tensor, error) {
	reader, err := member.Open()
	if err != nil {
		return nil, diag.Errorf("cannot unpack the array: %w", err)
	}
	defer reader.Close()
	// Reading to the end checks the size and the checksum.
	data := bytes.NewBuffer(make([]byte, 0, member.UncompressedSize64+bytes.MinRead))
	if _, err := data.ReadFrom(reader); err != nil {
		return nil, diag.Errorf("the array is damaged: %w", err)
	}
	return decodeNPY(data.Bytes())
}

func writeNPZ(w io.Writer, keys []string, tensors Map) error {
	zipEpoch := time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)
	archive := zip.NewWriter(w)
	for _, key := range keys {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: key + ".npy", Method: zip.Store, Modified: zipEpoch})
		if err == nil {
			err = writeNPY(member, tensors[key])
		}
		if err != nil {
			return diag.At(err, "key %q", key)
		}
	}
	return archive.Close()
}
