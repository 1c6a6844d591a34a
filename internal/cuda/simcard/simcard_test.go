package simcard_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/simcard"
	"github.com/kiln-aot/kiln/internal/diag"
)

// These tests show that the simulated driver would notice the mistakes that the runtime's tests rule out.

const storeByte = `.version 7.0
.target sm_80
.address_size 64
.entry store(.param .u64 to, .param .u32 value) {
	.reg .b64 d; .reg .b32 x;
	ld.param.u64 d, [to]; ld.param.u32 x, [value]; st.global.u8 [d], x;
}` + "\x00"

// bench is a card with one of everything.
type bench struct {
	*simcard.Driver
	stream   driver.Stream
	function driver.Function
	address  uint64
	pinned   []byte
}

func newBench(t *testing.T) bench {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	d := simcard.New(86)
	_, err := d.RetainContext(0)
	require.ErrorIs(t, err, driver.NotInitialized)
	diag.Must(d.Cards())
	require.NoError(t, d.PushContext(diag.Must(d.RetainContext(0))))
	function := diag.Must(d.Function(diag.Must(d.LoadModule([]byte(storeByte))), "store"))
	return bench{d, diag.Must(d.CreateStream()), function, diag.Must(d.Allocate(1)), diag.Must(d.AllocatePinned(1))}
}

func (b bench) store(value uint64) *driver.Launch {
	args := []driver.Arg{{Value: b.address, IsPointer: true, Size: 1, Written: true}, {Value: value}}
	return &driver.Launch{Function: b.function, Blocks: 1, Threads: 1, Args: args}
}

func TestWorkWaitsForASynchronisation(t *testing.T) {
	b := newBench(t)
	require.NoError(t, b.Launch(b.store(7), b.stream))
	require.NoError(t, b.CopyToHost(b.pinned, b.address, b.stream))
	assert.Zero(t, b.pinned[0])
	assert.Error(t, b.DestroyStream(b.stream))
	require.NoError(t, b.SynchronizeStream(b.stream))
	assert.EqualValues(t, 7, b.pinned[0])
	assert.ErrorContains(t, b.CopyToHost(make([]byte, 1), b.address, b.stream), "not pinned")
	assert.Equal(t, map[string]int{
		"context": 1, "current context": 1, "stream": 1, "module": 1, "function": 1, "allocation": 1, "pinned": 1,
	}, b.Live())
}

func TestUnorderedNodesRunBackwards(t *testing.T) {
	for ordered, want := range map[bool]byte{true: 2, false: 1} {
		b := newBench(t)
		graph := diag.Must(b.CreateGraph())
		after := []driver.Node{diag.Must(b.AddKernel(graph, b.store(1), nil))}
		if !ordered {
			after = nil
		}
		diag.Must(b.AddKernel(graph, b.store(2), after))
		require.NoError(t, b.LaunchGraph(diag.Must(b.Instantiate(graph)), b.stream))
		require.NoError(t, b.CopyToHost(b.pinned, b.address, b.stream))
		require.NoError(t, b.SynchronizeStream(b.stream))
		assert.Equal(t, want, b.pinned[0])
	}
}

func TestAFaultSpoilsTheContext(t *testing.T) {
	b := newBench(t)
	require.NoError(t, b.Launch(b.store(7), b.stream))
	require.NoError(t, b.Free(b.address))
	assert.ErrorContains(t, b.SynchronizeStream(b.stream), "memory that has been freed")
	_, err := b.Allocate(1)
	assert.ErrorIs(t, err, driver.LaunchFailed)
}

func TestLargeSharedMemoryMustBeAllowed(t *testing.T) {
	b := newBench(t)
	launch := b.store(0)
	launch.SharedBytes = 49 << 10
	assert.ErrorIs(t, b.Launch(launch, b.stream), driver.InvalidValue)
	assert.ErrorIs(t, b.AllowSharedBytes(b.function, 100<<10), driver.InvalidValue)
	require.NoError(t, b.AllowSharedBytes(b.function, 49<<10))
	assert.NoError(t, b.Launch(launch, b.stream))
}

func TestAContextBelongsToAThread(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the simulator tells threads apart only on Linux")
	}
	b, elsewhere := newBench(t), make(chan error)
	go func() { elsewhere <- b.SynchronizeStream(b.stream) }()
	assert.ErrorIs(t, <-elsewhere, driver.InvalidContext)
}
