package jit

import (
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Memory counts the bytes that clients make the process hold, against one limit.
type Memory struct {
	limit   int
	used    atomic.Int64
	reclaim func() bool // frees something that can be made again, if there is any
}

// RecordBytes is charged for each handle and the like, so that the limit bounds even empty ones.
const RecordBytes = 256

// Reserve counts bytes that are about to be allocated, or refuses them.
func (m *Memory) Reserve(bytes int) error {
	for {
		used := m.used.Load()
		if free := m.limit - int(used); bytes <= free {
			if m.used.CompareAndSwap(used, used+int64(bytes)) {
				return nil
			}
		} else if bytes > m.limit || !m.reclaim() {
			return limits.Exceeded("this needs %s more memory, but only %s of the worker's %s is free",
				byteText(bytes), byteText(max(free, 0)), byteText(m.limit)).
				WithHint("drop the tensors that are no longer needed, or raise the worker's --max-memory")
		}
	}
}

// Release undoes Reserve.
func (m *Memory) Release(bytes int) { m.used.Add(-int64(bytes)) }

// charge counts bytes that are allocated already, whether they fit or not.
func (m *Memory) charge(bytes int) { m.used.Add(int64(bytes)) }

// allow is a limits.Allowance, for memory that is needed only for a moment.
func (m *Memory) allow(bytes int) error {
	err := m.Reserve(bytes)
	if err == nil {
		m.Release(bytes)
	}
	return err
}

func byteText(bytes int) string { return humanize.IBytes(uint64(bytes)) }

// knownBytes returns what is known beforehand of a tensor's size. For a shape that is too large to
// be multiplied out, it gives more than any tensor may take.
func knownBytes(spec tensor.Spec) int {
	const stringHeaderBytes = 16
	switch {
	case !spec.DType.Valid() || !spec.Static():
		return 0
	case limits.CheckTensor(spec.DType, spec.Shape) != nil:
		return limits.TensorBytes + 1
	case spec.DType == tensor.String:
		return spec.Shape.Size() * stringHeaderBytes
	}
	return spec.Shape.Size() * spec.DType.Size()
}

// unpackedBytes returns the size of the tensor in a message, where a short list stands for any number of elements.
func unpackedBytes(def *tfpb.TensorProto) int {
	spec := tfimport.Shape(def.GetTensorShape()).Spec(tfimport.DType(def.GetDtype()))
	bytes := knownBytes(spec)
	if spec.DType != tensor.String || !spec.Static() || bytes > limits.TensorBytes {
		return bytes
	}
	bytes += len(def.GetTensorContent())
	texts := def.GetStringVal()
	for _, text := range texts {
		bytes += len(text)
	}
	if repeats := spec.Shape.Size() - len(texts); repeats > 0 && len(texts) > 0 {
		bytes += min(repeats*len(texts[len(texts)-1]), limits.TensorBytes)
	}
	return bytes
}
