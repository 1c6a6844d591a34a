//go:build amd64 || arm64

package libcuda

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/windows"
)

const libraryName = "nvcuda.dll"

// load returns a function that gives the address of a symbol, or zero. It looks only in the system's folder.
func load(path string) (func(name string) uintptr, error) {
	handle, err := windows.LoadLibraryEx(path, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver is installed (%s: %w)", path, err)
	}
	return func(name string) uintptr {
		address, _ := windows.GetProcAddress(handle, name)
		return address
	}, nil
}

func call(function uintptr, args []uintptr) uintptr {
	result, _, _ := syscall.SyscallN(function, args...)
	return result
}
