package cuda_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda"
	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/simcard"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// The tests in this file look inside the driver, or make it fail, so they need the simulator.

func simulated(t *testing.T, mode cuda.Mode) (*simcard.Driver, device.Device) {
	machine := cudatest.Simulator(t, target)
	return machine, cudatest.Open(t, machine, target, mode)
}

// callsDuring counts what work asks of the driver, apart from changing the context.
func callsDuring(machine *simcard.Driver, work func()) map[string]int {
	before := machine.Calls()
	work()
	calls := map[string]int{}
	for name, count := range machine.Calls() {
		if count > before[name] && !strings.HasSuffix(name, "Context") {
			calls[name] = count - before[name]
		}
	}
	return calls
}

func TestChoiceOfCard(t *testing.T) {
	machine := simcard.New(75, 86, 120)
	refusal := func(target string, ordinal int, mode cuda.Mode) error {
		_, err := cuda.Open(machine, target, ordinal, mode)
		return err
	}
	assert.EqualError(t, refusal(cudacode.SM80, 0, ""), "it needs compute capability 8.0, and GPU 0, simulated sm_75 has 7.5")
	assert.ErrorContains(t, refusal(cudacode.SM90, 1, ""), "needs compute capability 9.0")
	assert.EqualError(t, refusal(cudacode.SM80, 3, ""), "there is no GPU 3: the driver sees 3, numbered from 0")
	assert.ErrorContains(t, refusal(cudacode.SM80, 1, "fast"), `KILN_CUDA_LAUNCH is "fast"`)
	_, err := cuda.Open(simcard.New(), target, 0, "")
	assert.ErrorContains(t, err, "CUDA_ERROR_NO_DEVICE (the driver sees no GPU)")

	// The simulator refuses the cubin, so the second attempt shows that it was offered.
	image := imageOf(t, varied...)
	image.Code = cudacode.Join(ptx, []byte("\x7fELF"))
	for ordinal, attempts := range map[int]int{1: 2, 2: 1} {
		gpu, err := cuda.Open(machine, target, ordinal, "")
		require.NoError(t, err)
		calls := callsDuring(machine, func() {
			results, err := cudatest.Run(gpu, newCall(), image, weights, [][]byte{rowFrom(1)})
			require.NoError(t, err)
			assert.Equal(t, expected(varied, rowFrom(1)), results[0])
		})
		assert.Equal(t, attempts, calls["LoadModule"], gpu.Name())
		require.NoError(t, gpu.Close())
	}
	assert.Empty(t, machine.Live())
}

func TestACountedLoopIsOneLaunch(t *testing.T) {
	machine, gpu := simulated(t, cuda.Graphs)
	l := load(t, gpu, mix(temporary(0), input, weight, constant(0)),
		repeat(0, 50, mix(temporary(0), temporary(0), weight, counterOf(1))), mix(output, temporary(0), weight, constant(0)))
	in, out, other := allocate(t, gpu, rowBytes), allocate(t, gpu, rowBytes), allocate(t, gpu, rowBytes)
	require.NoError(t, gpu.Memory().Upload(in, rowFrom(0)))
	run := func(result device.Buffer) map[string]int {
		return callsDuring(machine, func() {
			require.NoError(t, l.Run(newCall(), []device.Buffer{in}, []device.Buffer{result}))
		})
	}
	assert.Equal(t, 52, run(out)["AddKernel"])
	steady := map[string]int{"Zero": 1, "LaunchGraph": 1, "CopyToHost": 1, "SynchronizeStream": 1}
	assert.Equal(t, steady, run(out))
	steady["UpdateKernel"] = 1
	assert.Equal(t, steady, run(other))
}

func TestALongLoopDoesNotWaitForTheCard(t *testing.T) {
	machine, gpu := simulated(t, cuda.Graphs)
	l := load(t, gpu, mix(output, input, weight, constant(0)),
		repeat(0, 3, repeat(0, 12000, mix(output, output, weight, counterOf(2)))))
	calls := callsDuring(machine, func() { l.verify(t, 0) })
	assert.Equal(t, 3, calls["LaunchGraph"])
	assert.Equal(t, 3, calls["SynchronizeStream"], "one for the call, and one for each transfer")
}

func TestExecutablesShareCodeAndWeights(t *testing.T) {
	machine, gpu := simulated(t, cuda.Graphs)
	first, second := load(t, gpu, varied...), load(t, gpu, mix(output, input, weight, constant(0)))
	assert.Equal(t, 1, machine.Live()["allocation"])
	assert.Equal(t, 1, machine.Live()["module"])
	require.NoError(t, first.Close())
	second.verify(t, 0)
}

func TestIdleArenasMakeRoom(t *testing.T) {
	machine, gpu := simulated(t, cuda.Graphs)
	first, second := load(t, gpu, varied...), load(t, gpu, varied...)
	machine.MemoryBytes = 3*rowBytes + arenaBytes
	for range 2 {
		first.verify(t, 0)
		second.verify(t, 1)
	}
	hog, err := gpu.Memory().Allocate(rowBytes + 1)
	require.NoError(t, err)
	_, err = first.call(newCall(), 0)
	assert.ErrorIs(t, err, driver.OutOfMemory)
	assert.ErrorContains(t, err, "has no room for 1024 bytes of working memory")
	require.NoError(t, gpu.Memory().Free(hog))
	first.verify(t, 0)
}

// Whichever call of the driver fails, the next use works, and nothing is left behind.
func TestEveryCallCanFail(t *testing.T) {
	cleansUp := func(call string) bool {
		return slices.ContainsFunc([]string{"Destroy", "Free", "Unload", "Pop", "Release", "Synchronize"},
			func(prefix string) bool { return strings.HasPrefix(call, prefix) })
	}
	image, failed := imageOf(t, varied...), map[string]bool{}
	for victim, reached := 1, true; reached; victim++ {
		machine, seen, armed := simcard.New(80), 0, true
		machine.Intercept = func(call string) driver.Code {
			// Freeing begins with PushContext too, so that has a test of its own.
			if armed && !cleansUp(call) && call != "PushContext" {
				if seen++; seen == victim {
					failed[call] = true
					return driver.OutOfMemory
				}
			}
			return 0
		}
		twice := func(attempt func() error) {
			if err := attempt(); err != nil {
				require.ErrorIs(t, err, driver.OutOfMemory)
				require.NoError(t, attempt(), "after %v", err)
			}
		}
		l := loaded{image: image}
		twice(func() (err error) { l.gpu, err = cuda.Open(machine, target, 0, ""); return err })
		twice(func() (err error) { l.Executable, err = l.gpu.Load(image, weights); return err })
		for first := range uint32(3) {
			twice(func() error {
				call := newCall()
				if first == 2 {
					call.Profile = func(*device.Kernel, time.Duration) {}
				}
				results, err := l.call(call, first)
				if err == nil {
					require.Equal(t, expected(varied, rowFrom(first)), results[0])
				}
				return err
			})
		}
		reached, armed = seen >= victim, false
		require.NoError(t, l.Close())
		require.NoError(t, l.gpu.Close())
		require.Empty(t, machine.Live())
	}
	for _, call := range []string{"RetainContext", "LoadModule", "AllocatePinned", "Instantiate", "UpdateKernel", "Elapsed"} {
		assert.True(t, failed[call], call)
	}
}

func TestNoContext(t *testing.T) {
	machine, gpu := simulated(t, cuda.Graphs)
	machine.Intercept = func(string) driver.Code { return driver.InvalidContext }
	_, err := gpu.Memory().Allocate(1)
	assert.ErrorContains(t, err, "PushContext: CUDA_ERROR_INVALID_CONTEXT")
	machine.Intercept = nil
}

func TestAKernelThatFaults(t *testing.T) {
	gpu, err := cuda.Open(simcard.New(80), target, 0, "")
	require.NoError(t, err)
	short := &pb.Ref{Space: pb.Space_PARAM, Size: rowBytes - 4}
	_, err = cudatest.Run(gpu, nil, imageOf(t, mix(output, short, input, constant(0))), weights, [][]byte{rowFrom(0)})
	assert.ErrorContains(t, err, "this process cannot use the card again")
	assert.ErrorContains(t, err, "thread 31: out of bounds")
}
