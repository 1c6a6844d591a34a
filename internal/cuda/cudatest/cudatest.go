// Package cudatest gives tests the GPUs to run on: always the simulator, and a real card if there is one.
package cudatest

import (
	"cmp"
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/libcuda"
	"github.com/kiln-aot/kiln/internal/cuda/simcard"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
)

// RequireVariable, if set, makes it a failure that there is no card, so that a run on hardware can't pass
// without touching it.
const RequireVariable = "KILN_TEST_GPU"

// Simulated is a driver whose devices each have a simulated card of their own.
var Simulated = cuda.NewDriver(func() (driver.API, error) { return simcard.New(90), nil })

// Hardware returns the real driver if its first card can run a target, and otherwise nil.
func Hardware(t testing.TB, target string) driver.API {
	t.Helper()
	api, err := libcuda.Open()
	if err == nil {
		_, err = api.Cards()
	}
	if os.Getenv(RequireVariable) != "" {
		require.NoError(t, err, "%s is set", RequireVariable)
	}
	if err != nil {
		return nil
	}
	card, err := api.Describe(0)
	require.NoError(t, err)
	if card.Capability < cudacode.Capability(target) {
		return nil
	}
	// Holding the context for good spares each test the time that it takes to create.
	_, err = api.RetainContext(0)
	require.NoError(t, err)
	return api
}

// Simulator returns a simulated machine for a target. When the test ends, nothing may be left on it.
func Simulator(t testing.TB, target string) *simcard.Driver {
	machine := simcard.New(cudacode.Capability(target))
	t.Cleanup(func() {
		if !t.Failed() {
			assert.Empty(t, machine.Live(), "these were not freed")
		}
	})
	return machine
}

// EachAPI runs a test on the simulator, and on a real card if there is one.
func EachAPI(t *testing.T, target string, test func(t *testing.T, api driver.API)) {
	t.Run("simulator", func(t *testing.T) { test(t, Simulator(t, target)) })
	if api := Hardware(t, target); api != nil {
		t.Run("card", func(t *testing.T) { test(t, api) })
	}
}

// Each is EachAPI with a device, which is closed when the test ends.
func Each(t *testing.T, target string, test func(t *testing.T, gpu device.Device)) {
	EachAPI(t, target, func(t *testing.T, api driver.API) { test(t, Open(t, api, target, cuda.Graphs)) })
}

// Open returns the first card, and closes it when the test ends.
func Open(t testing.TB, api driver.API, target string, mode cuda.Mode) device.Device {
	t.Helper()
	gpu, err := cuda.Open(api, target, 0, mode)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := gpu.Close(); !t.Failed() {
			assert.NoError(t, err)
		}
	})
	return gpu
}

// Run loads an executable, calls it once on copies of args, and frees all that it took. The call may be nil.
// After a fault the device is of no more use, as on a real card.
func Run(gpu device.Device, call *device.Call, image device.Image, weights, args [][]byte) (results [][]byte, err error) {
	executable, err := gpu.Load(image, weights)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, executable.Close()) }()
	return Call(gpu, executable, call, image, args)
}

// Call is Run for an executable that is already loaded.
func Call(
	gpu device.Device, executable device.Executable, call *device.Call, image device.Image, args [][]byte,
) (results [][]byte, err error) {
	if call == nil {
		call = &device.Call{Context: context.Background()}
	}
	for _, t := range image.Results {
		results = append(results, make([]byte, t.Bytes()))
	}
	var buffers []device.Buffer
	defer func() {
		for _, buffer := range buffers {
			err = cmp.Or(err, gpu.Memory().Free(buffer))
		}
	}()
	for i, data := range slices.Concat(args, results) {
		buffer, err := gpu.Memory().Allocate(len(data))
		if err != nil {
			return nil, err
		}
		if buffers = append(buffers, buffer); i < len(args) {
			if err := gpu.Memory().Upload(buffer, data); err != nil {
				return nil, err
			}
		}
	}
	if err := executable.Run(call, buffers[:len(args)], buffers[len(args):]); err != nil {
		return nil, err
	}
	for i, result := range results {
		if err := gpu.Memory().Download(result, buffers[len(args)+i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Install has the runner use an API for the CUDA targets, until the test ends.
func Install(t testing.TB, api driver.API) {
	device.Register(cuda.NewDriver(func() (driver.API, error) { return api, nil }))
	t.Cleanup(func() { device.Register(cuda.NewDriver(libcuda.Open)) })
}
