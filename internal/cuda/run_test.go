package cuda_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kiln-aot/kiln/internal/cuda/cudatest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/ir"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// The tests in this file run on a real card too.

func TestEveryKindOfStep(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		l := load(t, gpu, varied...)
		for _, first := range []uint32{0, 1, 999, 0} {
			l.verify(t, first)
		}
	})
}

// drawSteps returns steps on rows of the arena that overlap, within some counted loops.
func drawSteps(t *rapid.T, loops, depth int32) (steps []*pb.Step) {
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		place := rapid.IntRange(0, 10).Draw(t, "place")
		sources := []*pb.Ref{input, weight}
		for other := range 11 {
			if other != place-1 && other != place+1 {
				sources = append(sources, temporary(other))
			}
		}
		source := rapid.SampledFrom(sources)
		switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); {
		case kind == 7 && depth < 2:
			steps = append(steps, repeat(1, rapid.Int64Range(0, 4).Draw(t, "high"), drawSteps(t, loops+1, depth+1)...))
		case kind == 8 && depth < 2:
			steps = append(steps, choose(input, drawSteps(t, loops, depth+1), drawSteps(t, loops, depth+1)))
		case kind == 9:
			steps = append(steps, exchange(temporary(place), source.Draw(t, "from")))
		default:
			k := &pb.Scalar{Loop: rapid.Int32Range(0, loops).Draw(t, "loop"), Value: -7}
			steps = append(steps, mix(temporary(place), source.Draw(t, "a"), source.Draw(t, "b"), k))
		}
	}
	return steps
}

func TestRandomSchedules(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		rapid.Check(t, func(t *rapid.T) {
			before, after := []*pb.Step{}, []*pb.Step{mix(output, input, input, constant(0))}
			for place := 0; place <= 10; place += 2 {
				before = append(before, mix(temporary(place), input, weight, constant(int32(place))))
				after = append(after, mix(output, output, temporary(place), constant(0)))
			}
			l := loaded{gpu: gpu, steps: slices.Concat(before, drawSteps(t, 0, 0), after)}
			l.image = imageOf(t, l.steps...)
			var err error
			l.Executable, err = gpu.Load(l.image, weights)
			require.NoError(t, err)
			l.verify(t, 0)
			l.verify(t, 1)
			require.NoError(t, l.Close())
		})
	})
}

// The buffers of a call are often those of the call before, in other roles.
func TestBuffersThatChangePlaces(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		l := load(t, gpu, mix(temporary(0), input, weight, constant(1)), mix(temporary(0), temporary(0), weight, constant(2)),
			mix(output, temporary(0), input, constant(3)))
		buffers := []device.Buffer{allocate(t, gpu, rowBytes), allocate(t, gpu, rowBytes), allocate(t, gpu, rowBytes)}
		want, got := rowFrom(5), make([]byte, rowBytes)
		require.NoError(t, gpu.Memory().Upload(buffers[0], want))
		from := 0
		for _, to := range []int{1, 0, 2, 0, 1, 2} {
			require.NoError(t, l.Run(newCall(), buffers[from:from+1], buffers[to:to+1]))
			require.NoError(t, gpu.Memory().Download(got, buffers[to]))
			want, from = expected(l.steps, want), to
			require.Equal(t, want, got)
		}
		assert.ErrorContains(t, l.Run(newCall(), buffers[:1], nil), "don't fit")
		assert.ErrorContains(t, l.Run(newCall(), buffers[:1], []device.Buffer{{Host: got, Size: rowBytes}}), "don't fit")
	})
}

func allocate(t *testing.T, gpu device.Device, size int) device.Buffer {
	buffer, err := gpu.Memory().Allocate(size)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, gpu.Memory().Free(buffer)) })
	return buffer
}

func TestTransfers(t *testing.T) {
	cudatest.Each(t, target, func(t *testing.T, gpu device.Device) {
		for _, size := range []int{0, 1, 1 << 20, 1<<20 + 1, 2 << 20, 5<<20 - 3} {
			want, got, buffer := make([]byte, size), make([]byte, size), allocate(t, gpu, size)
			_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(want)
			require.NoError(t, gpu.Memory().Upload(buffer, want))
			require.NoError(t, gpu.Memory().Download(got, buffer))
			assert.True(t, slices.Equal(want, got), "%d bytes", size)
			assert.Error(t, gpu.Memory().Upload(buffer, append(want, 0)))
			assert.Error(t, gpu.Memory().Download(append(got, 0), buffer))
		}
	})
}

func TestFailedCheck(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		atTheEnd := load(t, gpu, check(input, 1000), mix(output, input, input, constant(0)))
		for _, l := range []loaded{atTheEnd, load(t, gpu, varied...)} {
			call := newCall()
			call.Exchange = func(string, [][]byte, [][]byte) error { return errors.New("the host saw a failed call") }
			_, err := l.call(call, 1234)
			assert.Equal(t, ir.FailedCheck("n7", "{} is too large", 1234), err)
			l.verify(t, 3)
		}
	})
}

func TestCancellation(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		// For an input of zero, the loop never ends.
		l := load(t, gpu, mix(output, input, input, constant(0)),
			whileBelow(output, 1, exchange(temporary(0), output), mix(output, output, temporary(0), constant(0))))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		trips := 0
		_, err := l.call(&device.Call{Context: ctx, Exchange: func(name string, args, results [][]byte) error {
			if trips++; trips == 3 {
				cancel()
			}
			return negateWords(name, args, results)
		}}, 0)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 3, trips)

		_, err = l.call(&device.Call{Context: t.Context()}, 0)
		assert.ErrorContains(t, err, "nothing is connected to negate")
		l.verify(t, 1)
	})
}

func TestProfile(t *testing.T) {
	cudatest.Each(t, target, func(t *testing.T, gpu device.Device) {
		l := load(t, gpu, launch(reverseKernel, output, []*pb.Ref{input}), repeat(0, 300, mix(output, output, input, counterOf(1))))
		runs, call := map[string]int{}, newCall()
		call.Profile = func(kernel *device.Kernel, elapsed time.Duration) {
			runs[kernel.Name]++
			assert.GreaterOrEqual(t, elapsed, time.Duration(0))
		}
		results, err := l.call(call, 4)
		require.NoError(t, err)
		assert.Equal(t, expected(l.steps, rowFrom(4)), results[0])
		assert.Equal(t, map[string]int{"reverse": 1, "mix": 300}, runs)
	})
}

func TestConcurrentCalls(t *testing.T) {
	eachMode(t, func(t *testing.T, gpu device.Device) {
		l := load(t, gpu, varied...)
		var callers sync.WaitGroup
		for caller := range uint32(6) {
			callers.Go(func() {
				for turn := range uint32(8) {
					l.verify(t, caller*turn)
				}
			})
		}
		callers.Wait()
	})
}

func TestCodeThatTheDriverRefuses(t *testing.T) {
	cudatest.Each(t, target, func(t *testing.T, gpu device.Device) {
		image := imageOf(t, varied...)
		image.Code = append([]byte(".version 7.0\n.target sm_80\n.address_size 64\n.entry mix() { frobnicate; }"), 0)
		_, err := gpu.Load(image, weights)
		assert.ErrorContains(t, err, "CUDA_ERROR_INVALID_PTX")
		assert.ErrorContains(t, err, "frobnicate", "the compiler's log is in the message")

		image.Code = append([]byte(".version 7.0\n.target sm_80\n.address_size 64\n.entry other() { ret; }"), 0)
		_, err = gpu.Load(image, weights)
		assert.ErrorContains(t, err, "CUDA_ERROR_NOT_FOUND: mix")
		load(t, gpu, varied...).verify(t, 0)
	})
}
