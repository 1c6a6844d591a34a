package bundle

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/edsrzf/mmap-go"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Open maps a bundle into memory, or reads it where mapping is not possible.
func Open(path string) (*Bundle, error) {
	data, release, err := mapFile(path)
	if err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = failure.Err
		}
		return nil, diag.At(err, "%s", path)
	}
	b, err := Load(data)
	if err != nil {
		_ = release()
		return nil, diag.At(err, "%s", path)
	}
	b.release = release
	return b, nil
}

func mapFile(path string) (data []byte, release func() error, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, nil, diag.Errorf("it is a folder, not a kiln bundle").WithHint("make one with `kiln compile`")
	}
	if mapped, err := mmap.Map(file, mmap.RDONLY, 0); err == nil {
		return mapped, mapped.Unmap, nil
	}
	// A pipe may never end, so read on only if it starts like a bundle.
	data, err = io.ReadAll(io.LimitReader(file, int64(alignment)))
	if err == nil && len(data) >= len(Magic) && string(data[:len(Magic)]) == Magic {
		var rest []byte
		rest, err = io.ReadAll(file)
		data = append(data, rest...)
	}
	return data, func() error { return nil }, err
}
