// Package atomicfile replaces a file in one step, so that a failure leaves the previous one whole.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Write calls write with a buffered temporary file beside path, and renames it to path if all went
// well. A replaced file keeps its permissions, and a link keeps pointing at it. A device or pipe,
// such as /dev/stdout, cannot be replaced, and is written directly. Errors name the path.
func Write(path string, write func(io.Writer) error) error {
	err := replace(path, write)
	// The temporary name would only confuse.
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = diag.Errorf("cannot write the file: %w", pathError.Err)
	}
	return diag.At(err, "%s", path)
}

// WriteBytes is Write for contents that are already in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func replace(path string, write func(io.Writer) error) (err error) {
	previous, statError := os.Stat(path)
	if statError == nil && !previous.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(file, write), file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}

	const readWrite = 0o666 // less the umask
	file, err := os.OpenFile(path+".tmp"+rand.Text()[:8], os.O_WRONLY|os.O_CREATE|os.O_EXCL, readWrite)
	if err != nil {
		return err
	}
	renamed := false
	defer func() {
		if !renamed {
			file.Close()
			os.Remove(file.Name())
		}
	}()
	if statError == nil {
		_ = file.Chmod(previous.Mode().Perm()) // not every file system has permissions
	}
	syncing := &syncingFile{file: file}
	if err := fill(syncing, write); err != nil {
		return err
	}
	if err := errors.Join(syncing.finish(), file.Close()); err != nil {
		return err
	}
	err = os.Rename(file.Name(), path)
	renamed = err == nil
	return err
}

func fill(file io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}
