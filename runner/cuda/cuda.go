// Package cuda lets the runner use NVIDIA GPUs. Import it for that effect alone:
//
//	import _ "github.com/kiln-aot/kiln/runner/cuda"
//
// It needs NVIDIA's driver at run time, and neither the CUDA toolkit nor cgo. Where there is no driver or no
// suitable card, a bundle runs on its next best target. On Linux, a program that imports this package is
// dynamically linked against the C library.
package cuda

import (
	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/libcuda"
	"github.com/kiln-aot/kiln/internal/device"
)

func init() { device.Register(cuda.NewDriver(libcuda.Open)) }
