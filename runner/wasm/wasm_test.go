package wasm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/backend/backendtest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/race"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/wasmcode"
	"github.com/kiln-aot/kiln/tensor"
)

// Package codegen checks the engine that this machine prefers.
func TestInterpreterConforms(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector makes the interpreter too slow")
	}
	driver := device.Driver{Open: func(_ string, options device.Options) (device.Device, error) {
		return open(interpreting, options), nil
	}}
	backendtest.Conform(t, backendtest.Target{Name: wasmcode.Target, Driver: driver, Slow: true}, 10)
}

func build(t *testing.T, text string, weights ...*tensor.Tensor) (image device.Image, blobs [][]byte) {
	f, err := ir.Parse(text)
	require.NoError(t, err)
	built, err := backend.Build(t.Context(), f, [sha256.Size]byte{}, wasmcode.Target, backend.Options{})
	require.NoError(t, err)
	prepared, err := (&irtest.Case{Weights: weights}).Interpret(t.Context(), built.Prepare)
	require.NoError(t, err)
	for _, weight := range prepared {
		blobs = append(blobs, weight.Bytes())
	}
	return device.Image{Params: ir.Types(f.Params), Results: ir.Types(f.Results), Plan: built.Plan, Code: built.Code}, blobs
}

func openHost(t *testing.T) *host {
	h := open(bestEngine(), device.Options{Threads: 2}).(*host)
	t.Cleanup(func() {
		assert.Empty(t, h.loaded)
		assert.NoError(t, h.Close())
	})
	return h
}

func load(t *testing.T, text string, weights ...*tensor.Tensor) *shared {
	e, err := openHost(t).Load(build(t, text, weights...))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e.(*shared)
}

func buffers(values ...*tensor.Tensor) (all []device.Buffer) {
	for _, value := range values {
		all = append(all, device.Buffer{Host: value.Bytes()})
	}
	return all
}

func filled(value float32, shape ...int) *tensor.Tensor {
	return tensor.Of(slices.Repeat([]float32{value}, tensor.Shape(shape).Size()), shape...)
}

// product pauses in the host between writing its working memory and reading it.
const product = `func f(%x f32[8,256]) {
	%w = weight index=0 : f32[256,256]
	%y = dot %x %w @"dense"
	%t = exchange %y text="pause" : (f32[8,256])
	%z = result %t
	%sum = add %y %z
	return %sum
}`

func passOn(_ string, args, results [][]byte) error {
	copy(results[0], args[0])
	return nil
}

// overlap makes calls that are all in flight at one moment, and checks that each gets its own answer.
func overlap(t *testing.T, e device.Executable, calls int) {
	var arrived, finished sync.WaitGroup
	arrived.Add(calls)
	call := &device.Call{Context: t.Context(), Exchange: func(name string, args, results [][]byte) error {
		arrived.Done()
		arrived.Wait()
		return passOn(name, args, results)
	}}
	for i := range calls {
		finished.Go(func() {
			y := filled(-1, 8, 256)
			assert.NoError(t, e.Run(call, buffers(filled(float32(i), 8, 256)), buffers(y)))
			assert.True(t, tensors.Identical(filled(float32(2*256*i), 8, 256), y), "call %d", i)
		})
	}
	finished.Wait()
}

func TestConcurrentCallsShareTheWeights(t *testing.T) {
	e := load(t, product, filled(1, 256, 256))
	assert.Empty(t, e.instances, "a shape set that is never called takes no memory")
	room := int(sessionsPerInstance(e.layout, e.sessionBytes()))
	require.Greater(t, room, 8)
	overlap(t, e, room)
	assert.Len(t, e.instances, 1)
	overlap(t, e, room+1)
	assert.Len(t, e.instances, 2)
}

func TestEqualClustersShareAnExecutableUntilTheLastCloses(t *testing.T) {
	h := openHost(t)
	image, weights := build(t, product, filled(1, 256, 256))
	loadWith := func(weights ...[]byte) *shared {
		e, err := h.Load(image, weights)
		require.NoError(t, err)
		return e.(*shared)
	}
	first, second, retrained := loadWith(weights...), loadWith(weights...), loadWith(bytes.Clone(weights[0]))
	assert.Same(t, first, second)
	assert.NotSame(t, first, retrained)
	require.NoError(t, retrained.Close())
	require.NoError(t, first.Close())
	overlap(t, second, 1)
	in := second.instances[0]
	require.NoError(t, second.Close())
	assert.True(t, in.module.IsClosed())
	assert.Nil(t, in.memory.Bytes)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if bestEngine().name != compiling.name {
		t.Skip("wazero's interpreter allocates a frame for each call")
	}
	e := load(t, `func f(%x f32[8,256]) { %w = weight index=0 : f32[256,256]; %y = dot %x %w; return %y }`, filled(1, 256, 256))
	call, args, results := &device.Call{Context: t.Context()}, buffers(filled(1, 8, 256)), buffers(filled(0, 8, 256))
	var err error
	assert.Zero(t, testing.AllocsPerRun(20, func() { err = e.Run(call, args, results) }))
	assert.NoError(t, err)
}

func TestProfileNamesEachKernel(t *testing.T) {
	var seen []device.Kernel
	call := &device.Call{
		Context: t.Context(), Exchange: passOn,
		Profile: func(kernel *device.Kernel, _ time.Duration) { seen = append(seen, *kernel) },
	}
	e := load(t, product, filled(1, 256, 256))
	require.NoError(t, e.Run(call, buffers(filled(1, 8, 256)), buffers(filled(0, 8, 256))))
	require.Len(t, seen, 2)
	assert.Equal(t, []string{"dense"}, seen[0].Sources)
	assert.EqualValues(t, 2*8*256*256, seen[0].Flops)
}

func TestCancellingEndsAnEndlessLoop(t *testing.T) {
	e := load(t, `func f(%x f32[]) {
		%t = while %x count=1 {
			func condition(%v f32[]) { %zero = constant [0] : f32[]; %more = lt %zero %v; return %more }
			func body(%v f32[]) { %next = sqrt %v; return %next }
		}
		%y = result %t
		return %y
	}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	launches := 0
	call := &device.Call{Context: ctx, Profile: func(*device.Kernel, time.Duration) {
		if launches++; launches == 100 {
			cancel()
		}
	}}
	y := filled(0)
	require.ErrorIs(t, e.Run(call, buffers(filled(4)), buffers(y)), context.Canceled)
	require.NoError(t, e.Run(&device.Call{Context: t.Context()}, buffers(filled(-4)), buffers(y)))
	assert.Equal(t, []float64{-4}, tensors.Floats(y))
}

func TestFailedCheckIsAnError(t *testing.T) {
	e := load(t, `func f(%i i32[]) {
		%limit = constant [10] : i32[]
		%ok = lt %i %limit
		%checked = check %ok %i text="index {} is too large" @"lookup"
		return %i
	}`)
	call, result := &device.Call{Context: t.Context()}, tensor.Of([]int32{0})
	err := e.Run(call, buffers(tensor.Of([]int32{12})), buffers(result))
	assert.Equal(t, &ir.CheckError{Source: "lookup", Text: "index 12 is too large"}, err)
	require.NoError(t, e.Run(call, buffers(tensor.Of([]int32{7})), buffers(result)))
	assert.Equal(t, []int{7}, tensors.Ints(result))
}

func TestMismatchedModulesAreErrors(t *testing.T) {
	h := openHost(t)
	image, weights := build(t, product, filled(1, 256, 256))
	small, _ := build(t, `func f(%x f32[]) { %y = neg %x; return %y }`)
	for _, code := range [][]byte{make([]byte, len(small.Code)), small.Code[:len(small.Code)-1], image.Code} {
		small.Code = code
		_, err := h.Load(small, nil)
		assert.ErrorContains(t, err, "an executable's module cannot be loaded")
	}

	// Tasks that the kernel doesn't have take it beyond its memory.
	var plan pb.Schedule
	require.NoError(t, plan.UnmarshalVT(image.Plan))
	plan.Kernels[0].Tasks = 1 << 12
	var err error
	image.Plan, err = plan.MarshalVT()
	require.NoError(t, err)
	e, err := h.Load(image, weights)
	require.NoError(t, err)
	defer e.Close()
	err = e.Run(&device.Call{Context: t.Context()}, buffers(filled(1, 8, 256)), buffers(filled(0, 8, 256)))
	assert.ErrorContains(t, err, "out of bounds memory access")
}

// Pages that are never touched cost nothing, so this needs little memory.
func TestAddressesAboveTwoGiB(t *testing.T) {
	image, weights := build(t, product, filled(1, 256, 256))
	e, err := openHost(t).Load(image, weights)
	require.NoError(t, err)
	defer e.Close()
	inner := e.(*shared).executable
	const high = 3 << 30
	inner.layout.Call.Address += high
	inner.layout.Weights[0].Address += high
	inner.layout.Arena.Address += high
	inner.layout.Scratch.Address += high
	for _, spans := range []map[int]wasmcode.Span{inner.layout.Params, inner.layout.Results} {
		spans[0] = wasmcode.Span{Address: spans[0].Address + high, Bytes: spans[0].Bytes}
	}
	overlap(t, e, 3)
}
