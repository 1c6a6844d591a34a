package vm

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// value is what a register, a variable or a Buffer holds: a host value, a block, or both if a tensor
// has been copied one way or the other. Each of those places counts as one of the block's holders.
type value struct {
	host  row.Value
	block *block
}

var errNotATensor = errors.New("the value is not a tensor")

func (v *value) empty() bool { return v.host == nil && v.block == nil }

// share returns the value for one more holder.
func (v *value) share() value {
	if v.block != nil {
		v.block.retain()
	}
	return *v
}

// set drops the present value, and takes over the caller's hold on the new one.
func (v *value) set(next value) {
	if v.block != nil {
		v.block.release()
	}
	*v = next
}

func (v *value) clear() { v.set(value{}) }

// spec returns a tensor's type and shape, or false for anything else.
func (v *value) spec() (tensor.Spec, bool) {
	if v.block != nil {
		return v.block.pool.spec, true
	}
	if t, ok := v.host.(*tensor.Tensor); ok {
		return t.Spec(), true
	}
	return tensor.Spec{}, false
}

// forHost returns the value for a host op, which may keep it or return its memory.
func (v *value) forHost() (row.Value, error) {
	switch {
	case v.host != nil:
	case v.block.view != nil:
		v.host = v.block.pin()
	default:
		t, err := v.copyOut()
		if err != nil {
			return nil, err
		}
		v.host = t
	}
	return v.host, nil
}

// peek returns a tensor to be read at once.
func (v *value) peek() (*tensor.Tensor, error) {
	if v.block != nil && v.block.view != nil {
		return v.block.view, nil
	}
	if t, ok := v.host.(*tensor.Tensor); ok {
		return t, nil
	}
	return v.copyOut()
}

// copyOut returns a tensor that shares no memory.
func (v *value) copyOut() (*tensor.Tensor, error) {
	if t, ok := v.host.(*tensor.Tensor); ok {
		return tensors.Clone(t), nil
	}
	if v.block == nil {
		return nil, errNotATensor
	}
	t := v.block.pool.newTensor()
	return t, v.block.download(t)
}

// handOver is copyOut for a value that is about to be dropped, and spares the copy if nothing else holds it.
func (v *value) handOver() (*tensor.Tensor, error) {
	if v.block != nil && v.block.view != nil && v.block.exclusive() {
		return v.block.pin(), nil
	}
	return v.copyOut()
}
