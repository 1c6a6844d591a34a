package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"

	"github.com/edsrzf/mmap-go"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/modelfile"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// dataFile is one of the files that hold the tensors' bytes.
type dataFile struct {
	path string
	size int64

	mutex   sync.RWMutex
	file    *os.File  // nil once closed
	mapping mmap.MMap // nil if the file cannot be mapped, and is read instead
}

func openDataFile(path string) (*dataFile, error) {
	file, size, err := modelfile.Open(path)
	if err != nil {
		return nil, diag.At(explainMissing(err), "%s", path)
	}
	data := &dataFile{path: path, size: size, file: file}
	if mapping, err := mmap.Map(file, mmap.RDONLY, 0); err == nil {
		data.mapping, data.size = mapping, int64(len(mapping))
	}
	return data, nil
}

func explainMissing(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	missing := diag.Errorf("this file of the checkpoint is missing").
		WithHint("copy the model's whole folder, with everything under variables/")
	missing.Cause = err
	return missing
}

// read calls use with a range of the file, which stays valid until the file is closed. use must
// touch every byte, so that a file which has shrunk since it was mapped fails here, as an error.
func (f *dataFile) read(offset, size int64, use func(data []byte)) {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	if f.file == nil {
		diag.Throwf("the model is closed")
	}
	if f.mapping == nil {
		data := tensors.AlignedBytes(int(size))
		if _, err := f.file.ReadAt(data, offset); err != nil {
			diag.Throwf("cannot read the file: %w", modelfile.Cause(err))
		}
		use(data)
		return
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		failure := recover()
		if _, isFault := failure.(interface{ Addr() uintptr }); isFault {
			throwDamaged("the file was truncated while it was open")
		} else if failure != nil {
			panic(failure)
		}
	}()
	use(f.mapping[offset : offset+size : offset+size])
}

func (f *dataFile) close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.file == nil {
		return nil
	}
	var unmapError error
	if f.mapping != nil {
		unmapError = f.mapping.Unmap()
	}
	err := errors.Join(unmapError, f.file.Close())
	f.file, f.mapping = nil, nil
	return err
}
