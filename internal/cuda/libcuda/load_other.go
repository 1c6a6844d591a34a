//go:build !((linux || windows) && (amd64 || arm64))

package libcuda

import (
	"fmt"
	"runtime"
)

const libraryName = ""

func load(string) (func(name string) uintptr, error) {
	return nil, fmt.Errorf("there is no NVIDIA driver for %s/%s", runtime.GOOS, runtime.GOARCH)
}

// call is never reached, since nothing loads.
func call(uintptr, []uintptr) uintptr { return 0 }
