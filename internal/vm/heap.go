package vm

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// heap hands out the memory that clusters read and write, and reuses it, so that calls stop
// allocating once they have all been seen.
type heap struct {
	memory device.Memory    // nil if the device works on the host's
	pools  map[string]*pool // by spec; fixed once the machine is loaded

	mutex     sync.Mutex
	allocated []device.Buffer // from memory, until close
}

// pool holds the idle blocks of one type and shape.
type pool struct {
	heap *heap
	spec tensor.Spec

	mutex sync.Mutex
	idle  []*block
}

// block is one tensor's memory on the device. It may be written only while it has a single holder.
type block struct {
	pool    *pool
	buffer  device.Buffer
	view    *tensor.Tensor // of the same memory, if that is the host's
	holders atomic.Int64
	claimed bool // only within Overwrite
}

func newHeap(memory device.Memory) *heap { return &heap{memory: memory, pools: map[string]*pool{}} }

func (h *heap) poolsFor(specs []tensor.Spec) []*pool {
	pools := make([]*pool, len(specs))
	for i, spec := range specs {
		key := spec.String()
		if h.pools[key] == nil {
			h.pools[key] = &pool{heap: h, spec: spec}
		}
		pools[i] = h.pools[key]
	}
	return pools
}

func (h *heap) close() (err error) {
	for _, buffer := range h.allocated {
		err = errors.Join(err, h.memory.Free(buffer))
	}
	h.allocated = nil
	return err
}

// holds reports whether t has the pool's type and shape.
func (p *pool) holds(t *tensor.Tensor) bool {
	return t.DType() == p.spec.DType && t.Shape().Equal(p.spec.Shape)
}

func (p *pool) bytes() int { return p.spec.Shape.Size() * p.spec.DType.Size() }

// newTensor returns host memory of the pool's type and shape, which the pool does not own.
func (p *pool) newTensor() *tensor.Tensor {
	return tensor.FromBytes(p.spec.DType, tensors.AlignedBytes(p.bytes()), p.spec.Shape...)
}

// take returns a block, whose one holder is the caller.
func (p *pool) take() (b *block, err error) {
	p.mutex.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		b, p.idle[last] = p.idle[last], nil
		p.idle = p.idle[:last]
	}
	p.mutex.Unlock()
	if b == nil {
		if b, err = p.allocate(); err != nil {
			return nil, err
		}
	}
	b.holders.Store(1)
	return b, nil
}

func (p *pool) allocate() (*block, error) {
	h := p.heap
	if h.memory == nil || p.bytes() == 0 {
		view := p.newTensor()
		return &block{pool: p, buffer: hostBuffer(view), view: view}, nil
	}
	buffer, err := h.memory.Allocate(p.bytes())
	if err != nil {
		return nil, err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.allocated = append(h.allocated, buffer)
	return &block{pool: p, buffer: buffer}, nil
}

// upload returns a block with the contents of t, which the pool must hold.
func (p *pool) upload(t *tensor.Tensor) (*block, error) {
	b, err := p.take()
	if err != nil {
		return nil, err
	}
	if b.view != nil {
		copy(b.view.Bytes(), t.Bytes())
	} else if err := p.heap.memory.Upload(b.buffer, t.Bytes()); err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

func hostBuffer(t *tensor.Tensor) device.Buffer {
	return device.Buffer{Host: t.Bytes(), Size: len(t.Bytes())}
}

func (b *block) retain() { b.holders.Add(1) }

func (b *block) release() {
	if b.holders.Add(-1) == 0 {
		b.pool.mutex.Lock()
		b.pool.idle = append(b.pool.idle, b)
		b.pool.mutex.Unlock()
	}
}

func (b *block) exclusive() bool { return b.holders.Load() == 1 }

// pin returns the view for good: the block is never written or reused again, and the garbage collector frees it.
func (b *block) pin() *tensor.Tensor {
	b.retain()
	return b.view
}

// download copies the block into t, which its pool must hold.
func (b *block) download(t *tensor.Tensor) error {
	if b.view == nil {
		return b.pool.heap.memory.Download(t.Bytes(), b.buffer)
	}
	copy(t.Bytes(), b.view.Bytes())
	return nil
}
