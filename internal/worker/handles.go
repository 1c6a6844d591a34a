package worker

import (
	"context"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	pb "github.com/kiln-aot/kiln/internal/worker/eagerpb"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

// handle names one output of an operation within a context.
type handle struct {
	op     int64
	output int32
}

func handleOf(message *pb.RemoteTensorHandle) handle {
	return handle{message.GetOpId(), message.GetOutputNum()}
}

// handles holds a context's values until its client releases them.
type handles struct {
	memory *jit.Memory

	mutex   sync.Mutex
	values  map[handle]*jit.Value   // nil once closed
	running map[int64]chan struct{} // by operation; closed when it ends
}

func newHandles(memory *jit.Memory) *handles {
	return &handles{memory: memory, values: map[handle]*jit.Value{}, running: map[int64]chan struct{}{}}
}

// expect makes those who ask for an operation's outputs wait, until finish is called.
func (h *handles) expect(op int64) (finish func()) {
	done := make(chan struct{})
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.running[op] = done
	return func() {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		if h.running[op] == done {
			delete(h.running, op)
		}
		close(done)
	}
}

// get returns an input of an operation, which the caller must release. It waits if the input is being
// computed for another call. Nothing says that any other will ever exist, so that is an error at once.
func (h *handles) get(ctx context.Context, wanted handle, forOp int64) (*jit.Value, error) {
	value, running := h.find(wanted)
	if value == nil && running != nil && wanted.op != forOp {
		select {
		case <-running:
			value, _ = h.find(wanted)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if value == nil {
		return nil, diag.Errorf("there is no tensor for output %d of operation %d", wanted.output, wanted.op).
			WithHint("that operation failed, or the tensor was released")
	}
	return value, nil
}

func (h *handles) find(wanted handle) (*jit.Value, chan struct{}) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if value := h.values[wanted]; value != nil {
		return value.Retain(), nil
	}
	return nil, h.running[wanted.op]
}

// put retains an operation's outputs under their numbers, or else under their positions.
func (h *handles) put(op int64, numbers []int32, values []*jit.Value) error {
	if len(numbers) > 0 && len(numbers) != len(values) {
		return diag.Errorf("the request numbers %d outputs, but there are %d", len(numbers), len(values))
	}
	// Many handles can share one value, so each is charged for by itself.
	if err := h.memory.Reserve(len(values) * jit.RecordBytes); err != nil {
		return err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.values == nil {
		h.memory.Release(len(values) * jit.RecordBytes)
		return jit.ErrClosed
	}
	for i, value := range values {
		name := handle{op, int32(i)}
		if len(numbers) > 0 {
			name.output = numbers[i]
		}
		h.remove(name)
		h.values[name] = value.Retain()
	}
	return nil
}

// release ignores an unknown handle: a client also releases the outputs of operations that failed.
func (h *handles) release(name handle) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.remove(name)
}

func (h *handles) remove(name handle) {
	if value := h.values[name]; value != nil {
		delete(h.values, name)
		value.Release()
		h.memory.Release(jit.RecordBytes)
	}
}

func (h *handles) close() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for name := range h.values {
		h.remove(name)
	}
	h.values = nil
}
