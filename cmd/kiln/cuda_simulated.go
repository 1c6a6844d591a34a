//go:build simcuda

package main

import (
	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/simcard"
	"github.com/kiln-aot/kiln/internal/device"
)

// This build is only for testing. It runs the CUDA targets on the simulator.
func init() {
	device.Register(cuda.NewDriver(func() (driver.API, error) { return simcard.New(90), nil }))
}
