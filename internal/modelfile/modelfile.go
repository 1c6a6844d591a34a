// Package modelfile reads the files of a model, and names the cause when one is not what it should be.
package modelfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// Open opens a regular file and returns its size. A Git LFS pointer in its place is an error.
// Errors don't repeat the path.
func Open(path string) (*os.File, int64, error) {
	// Stat comes first, because opening a named pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, Cause(err)
	}
	if !info.Mode().IsRegular() {
		return nil, 0, diag.Errorf("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, Cause(err)
	}
	head := make([]byte, len(lfsPrefix))
	if _, err := file.ReadAt(head, 0); err == nil && bytes.Equal(head, []byte(lfsPrefix)) {
		file.Close()
		return nil, 0, diag.Errorf("the file is a Git LFS pointer, not the data").
			WithHint("install Git LFS and run `git lfs pull` in that repository")
	}
	return file, info.Size(), nil
}

const lfsPrefix = "version https://git-lfs."

// Read returns the contents of a file that Open accepts, unless they are larger than limit.
func Read(path string, limit int64) ([]byte, error) {
	file, size, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, limits.Exceeded("the file has %d bytes; the limit is %d", size, limit)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, Cause(err)
	}
	return data, nil
}

// Cause strips the system call and the path from a file error, for a message that gives the place itself.
func Cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}
