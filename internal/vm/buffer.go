package vm

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Buffer holds a tensor where a machine's clusters can use it. The zero Buffer is empty. A buffer serves
// only the machine that filled it, and while it is being filled nothing else may use it.
type Buffer struct{ value value }

// Upload copies a well-formed tensor into a buffer. A tensor that no cluster could take, such as one
// of strings, stays on the host.
func (m *Machine) Upload(to *Buffer, t *tensor.Tensor) error {
	var home *pool
	if previous := to.value.block; previous != nil && previous.pool.holds(t) {
		home = previous.pool
	} else {
		home = m.heap.pools[t.Spec().String()]
	}
	to.value.clear()
	if home == nil {
		to.value.host = tensors.Clone(t)
		return nil
	}
	var err error
	to.value.block, err = home.upload(t)
	return err
}

// Spec returns the type and shape of the contents, or false if the buffer is empty.
func (b *Buffer) Spec() (tensor.Spec, bool) { return b.value.spec() }

// Download returns a copy of the contents of a buffer that is not empty.
func (b *Buffer) Download() (*tensor.Tensor, error) { return b.value.copyOut() }

// DownloadTo copies the contents into a well-formed tensor of the same type and shape.
func (b *Buffer) DownloadTo(to *tensor.Tensor) error {
	if spec, _ := b.Spec(); spec.DType != to.DType() || !spec.Shape.Equal(to.Shape()) {
		return diag.Errorf("the buffer holds %v, but the tensor is %v", spec, to.Spec())
	}
	from, onHost := b.value.host.(*tensor.Tensor)
	switch {
	case !onHost:
		return b.value.block.download(to)
	case from.DType() == tensor.String:
		copy(tensors.Data[string](to), tensors.Data[string](from))
	default:
		copy(to.Bytes(), from.Bytes())
	}
	return nil
}

// Clear empties the buffer, and lets the machine reuse its memory.
func (b *Buffer) Clear() { b.value.clear() }
