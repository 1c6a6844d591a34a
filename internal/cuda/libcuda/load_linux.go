//go:build amd64 || arm64

package libcuda

import (
	"fmt"

	"github.com/ebitengine/purego"
)

// The name without a version belongs to the toolkit, and is often a stub.
const libraryName = "libcuda.so.1"

// load returns a function that gives the address of a symbol, or zero.
func load(path string) (func(name string) uintptr, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver is installed (%w)", err)
	}
	return func(name string) uintptr {
		address, _ := purego.Dlsym(handle, name)
		return address
	}, nil
}

func call(function uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}
