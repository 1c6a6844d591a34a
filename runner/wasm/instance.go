package wasm

import (
	"context"
	"errors"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

// instance is a module with its memory: the weights, and then room for the sessions that share them.
//
// Threads and concurrent calls all run in one instance, each through an api.Function of its own. That
// needs no shared memory in WebAssembly's sense, because the module has no state but its memory, the
// memory never grows once it is in use, and all synchronisation is done in Go.
type instance struct {
	module       api.Module
	memory       *native.Region
	next, end    int64 // of the room that no session has taken
	sessionBytes int64
}

func newInstance(e *executable) (*instance, error) {
	in := &instance{next: e.layout.Call.Address, sessionBytes: e.sessionBytes()}
	in.end = in.next + sessionsPerInstance(e.layout, in.sessionBytes)*in.sessionBytes
	pages := wasmcode.Pages(in.end)
	size := int(pages) * wasmcode.PageBytes
	var err error
	if in.memory, err = native.Allocate(size); err != nil {
		return nil, diag.Errorf("cannot allocate %d bytes for the weights and the working memory: %w", size, err)
	}
	ctx := experimental.WithMemoryAllocator(context.Background(), fixedMemory(in.memory.Bytes))
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
	if in.module, err = e.runtime.InstantiateModule(ctx, e.module, config); err == nil {
		memory := in.module.Memory()
		if _, grew := memory.Grow(pages - memory.Size()/wasmcode.PageBytes); !grew {
			err = errors.Join(errors.New("its memory does not grow"), in.module.Close(ctx))
		}
	}
	if err != nil {
		return nil, errors.Join(diag.Errorf("an executable's module cannot be started: %w", err), in.memory.Free())
	}
	for i, weight := range e.weights {
		copy(in.memory.Bytes[e.layout.Weights[i].Address:], weight)
	}
	return in, nil
}

// sessionsPerInstance weighs two costs. Room that is never used takes no memory, but some systems count
// it all the same; and calls that find no room need another copy of the weights.
func sessionsPerInstance(layout *wasmcode.Layout, sessionBytes int64) int64 {
	const roomPerWeightByte, most = 4, 256
	fitting := (wasmcode.MemoryBytes - layout.Call.Address) / sessionBytes
	return max(1, min(roomPerWeightByte*layout.AllWeights.Bytes/sessionBytes, most, fitting))
}

func (in *instance) isFull() bool { return in.next == in.end }

// reserve returns the address of a new session's memory.
func (in *instance) reserve() int64 {
	in.next += in.sessionBytes
	return in.next - in.sessionBytes
}

// fixedMemory gives wazero memory that never moves, and that it leaves to us to free.
type fixedMemory []byte

func (m fixedMemory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

func (m fixedMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m)) {
		return nil
	}
	return m[:size:size]
}

func (fixedMemory) Free() {}
