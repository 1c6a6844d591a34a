//go:build !simcuda && (nocuda || (linux && arm64 && !cuda))

package main

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
)

// Loading NVIDIA's driver makes a Linux program dynamically linked. This build is static instead, so that it runs
// with no C library, as under an emulator. It still compiles for GPUs.
func init() {
	device.Register(device.Driver{
		Targets: []string{cudacode.SM80, cudacode.SM90},
		Open: func(string, device.Options) (device.Device, error) {
			return nil, errors.New("this kiln is a static build, which cannot load NVIDIA's driver; build it with -tags cuda")
		},
	})
}
