package runner

import (
	"errors"
	"slices"

	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// Buffer holds a tensor on a model's device. Several calls may read a buffer at once, but while
// something fills or frees it, nothing else may use it.
type Buffer struct {
	model    *Model
	contents vm.Buffer
}

var (
	errNotOurs = errors.New("the buffer does not come from this model's NewBuffer")
	errEmpty   = errors.New("the buffer is empty")
)

// NewBuffer returns an empty buffer, for [Buffer.Upload] or [Model.Execute] to fill.
func (m *Model) NewBuffer() *Buffer { return &Buffer{model: m} }

// enter admits a use of the buffer, which must then leave its model.
func (b *Buffer) enter() error {
	if b == nil || b.model == nil {
		return errNotOurs
	}
	return b.model.enter()
}

// Upload replaces the buffer's contents with a copy of t.
func (b *Buffer) Upload(t *tensor.Tensor) error {
	if err := t.Check(); err != nil {
		return err
	}
	if err := b.enter(); err != nil {
		return err
	}
	defer b.model.leave()
	return b.model.machine.Upload(&b.contents, t)
}

// Spec returns the type and shape of the contents. It is the zero Spec for an empty buffer.
func (b *Buffer) Spec() tensor.Spec {
	spec, _ := b.contents.Spec()
	spec.Shape = slices.Clone(spec.Shape)
	return spec
}

// Download returns a copy of the contents.
func (b *Buffer) Download() (*tensor.Tensor, error) {
	if err := b.enter(); err != nil {
		return nil, err
	}
	defer b.model.leave()
	if _, full := b.contents.Spec(); !full {
		return nil, errEmpty
	}
	return b.contents.Download()
}

// DownloadTo overwrites t, which must have the type and shape of the contents. It allocates nothing.
func (b *Buffer) DownloadTo(t *tensor.Tensor) error {
	if err := t.Check(); err != nil {
		return err
	}
	if err := b.enter(); err != nil {
		return err
	}
	defer b.model.leave()
	if _, full := b.contents.Spec(); !full {
		return errEmpty
	}
	return b.contents.DownloadTo(t)
}

// Free empties the buffer, and lets the model reuse its memory. A GPU's memory is otherwise held until
// the model is closed.
func (b *Buffer) Free() { b.contents.Clear() }
