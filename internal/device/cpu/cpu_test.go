package cpu_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/cpu"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/race"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// open compiles a function without weights for this machine.
func open(t *testing.T, text string) (device.Device, device.Image) {
	runnable := slices.IndexFunc(native.Targets, func(target string) bool { return native.Check(target) == nil })
	if runnable < 0 {
		t.Skip("this machine has no native target")
	}
	target, f := native.Targets[runnable], diag.Must(ir.Parse(text))
	built, err := backend.Build(t.Context(), f, [32]byte{}, target, backend.Options{})
	require.NoError(t, err)
	opened, err := cpu.Driver.Open(target, device.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, opened.Close()) })
	return opened, device.Image{Target: target, Params: ir.Types(f.Params), Results: ir.Types(f.Results), Plan: built.Plan, Code: built.Code}
}

func load(t *testing.T, text string) device.Executable {
	opened, image := open(t, text)
	executable, err := opened.Load(image, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, executable.Close()) })
	return executable
}

func buffers[T any](all ...[]T) (wrapped []device.Buffer) {
	for _, values := range all {
		wrapped = append(wrapped, device.Buffer{Host: tensors.BytesOf(values)})
	}
	return wrapped
}

const side = 96

// cube is large enough for several threads, and needs the arena. It gives side² x³ for a matrix full of x.
var cube = fmt.Sprintf("func f(%%x f32[%d,%[1]d]) { %%square = dot %%x %%x; %%cube = dot %%x %%square; return %%cube }", side)

func filled(x float32) []float32 { return slices.Repeat([]float32{x}, side*side) }

func TestConcurrentCallsWhileTheCollectorRuns(t *testing.T) {
	executable := load(t, cube)
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for trip := range 12 {
				x, result := float32((caller+trip)%8), filled(-1)
				assert.NoError(t, executable.Run(&device.Call{Context: t.Context()}, buffers(filled(x)), buffers(result)))
				assert.True(t, slices.Equal(filled(side*side*x*x*x), result))
				if trip%4 == caller%4 {
					runtime.GC()
				}
			}
		})
	}
	callers.Wait()
}

func TestASteadyCallAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	executable, call := load(t, cube), &device.Call{Context: t.Context()}
	args, results := buffers(filled(1)), buffers(filled(0))
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		if err := executable.Run(call, args, results); err != nil {
			t.Fatal(err)
		}
	}))
}

func TestAnEndlessLoopCanBeCancelled(t *testing.T) {
	executable := load(t, `func f(%x f32[]) {
		%t = while %x count=1 {
			func test(%y f32[]) { %ok = eq %y %y; return %ok }
			func step(%y f32[]) { %z = neg %y; return %z } }
		%r = result %t; return %r }`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	launches, result := 0, []float32{0}
	call := &device.Call{Context: ctx, Profile: func(*device.Kernel, time.Duration) {
		if launches++; launches == 100 {
			cancel()
		}
	}}
	assert.ErrorIs(t, executable.Run(call, buffers([]float32{1}), buffers(result)), context.Canceled)
	assert.InDelta(t, 100, launches, 1)

	require.NoError(t, executable.Run(&device.Call{Context: t.Context()}, buffers([]float32{float32(math.NaN())}), buffers(result)))
	assert.True(t, math.IsNaN(float64(result[0])))
}

func TestSubnormalsAreFlushedOnlyInsideKernels(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	executable := load(t, "func f(%x f32[2], %y f32[2]) { %z = mul %x %y; return %z }")
	x, y, result := []float32{0x1p-100, 0x1p-140}, []float32{0x1p-40, 0x1p40}, []float32{1, 1}
	require.NoError(t, executable.Run(&device.Call{Context: t.Context()}, buffers(x, y), buffers(result)))
	assert.Equal(t, []uint32{0, 0}, tensors.View[uint32](tensors.BytesOf(result)))
	assert.Equal(t, []uint32{1 << 9, 27 << 23}, []uint32{math.Float32bits(x[0] * y[0]), math.Float32bits(x[1] * y[1])})
}

// The value that goes to the host also lies, with strides, inside the result.
func TestExchange(t *testing.T) {
	executable := load(t, `func f(%x i32[2,2]) {
		%a = neg %x; %t = exchange %a text="reverse" : (i32[2,2]); %b = result %t
		%c = concat %a %b axis=1; return %c }`)
	call, args, result := &device.Call{Context: t.Context()}, buffers([]int32{1, 2, 3, 4}), make([]int32, 8)
	assert.EqualError(t, executable.Run(call, args, buffers(result)), "nothing is connected to reverse")
	call.Exchange = func(_ string, sent, received [][]byte) error {
		copy(received[0], sent[0])
		slices.Reverse(tensors.View[int32](received[0]))
		return nil
	}
	require.NoError(t, executable.Run(call, args, buffers(result)))
	assert.Equal(t, []int32{-1, -2, -4, -3, -3, -4, -2, -1}, result)
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	opened, image := open(t, cube)
	_, err := opened.Load(image, [][]byte{{1}})
	assert.EqualError(t, err, "an executable's weights don't match its plan")
	image.Code = image.Code[:1]
	_, err = opened.Load(image, nil)
	assert.EqualError(t, err, "an executable's plan is damaged: a kernel's place is out of range")

	err = load(t, cube).Run(&device.Call{Context: t.Context()}, buffers(filled(1)[1:]), buffers(filled(0)))
	assert.ErrorContains(t, err, "the buffers don't fit")
}

func TestOnlyRunnableTargetsOpen(t *testing.T) {
	foreign := native.ARM64
	if runtime.GOARCH == "arm64" {
		foreign = native.AVX2
	}
	_, err := cpu.Driver.Open(foreign, device.Options{})
	assert.EqualError(t, err, "this machine's processor is "+runtime.GOARCH)
}
