package jit

import (
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Value is a tensor, a variant or a resource. Its memory counts against the limit until its last holder
// releases it. Whoever is given a Value as a result is one of its holders.
type Value struct {
	dtype   tensor.DType
	data    row.Value // for a resource, a *variable or a *table
	memory  *Memory
	bytes   int
	holders atomic.Int64
}

func footprint(data row.Value) int { return RecordBytes + host.Footprint(data) }

// adopt returns a value whose bytes have been reserved.
func (m *Memory) adopt(dtype tensor.DType, data row.Value, bytes int) *Value {
	return (&Value{dtype: dtype, data: data, memory: m, bytes: bytes}).Retain()
}

// Decode makes a value of a tensor's message, whose memory it may share.
func (e *Engine) Decode(def *tfpb.TensorProto) (*Value, error) {
	literal, err := tfimport.Literal(def)
	if err != nil {
		return nil, err
	}
	bytes := RecordBytes + unpackedBytes(def)
	if err := e.Memory.Reserve(bytes); err != nil {
		return nil, err
	}
	if dtype := literal.Spec.DType; !dtype.Valid() {
		return e.Memory.adopt(dtype, foreign{}, bytes), nil
	}
	t, err := literal.Tensor()
	if err != nil {
		e.Memory.Release(bytes)
		return nil, err
	}
	return e.Memory.adopt(t.DType(), t, bytes), nil
}

// foreign stands for a value that was sent, but that kiln can't represent. Only using it is an error: if
// sending it failed, the client would often report a failure of its own in place of the reason.
type foreign struct{}

func checkNotForeign(args []*Value) error {
	for i, arg := range args {
		switch _, isForeign := arg.data.(foreign); {
		case isForeign && isResource(arg):
			return causedBy(ErrUnsupported, "input %d is a variable or table that lives on another task", i).
				WithHint("create it under the worker's tf.device")
		case isForeign:
			return causedBy(ErrUnsupported, "input %d has type %v, which the worker can't be sent", i, tfpb.DataType(arg.dtype))
		}
	}
	return nil
}

// Encode returns a tensor's message, which shares its memory.
func (v *Value) Encode() (*tfpb.TensorProto, error) {
	if !v.isTensor() {
		return nil, causedBy(ErrUnsupported, "a value of type %v can't leave the worker", tfpb.DataType(v.dtype)).
			WithHint("run the op or function that uses it under the worker's tf.device")
	}
	return tfimport.TensorProto(v.tensor()), nil
}

// Shape returns the shape that TensorFlow sees, to which resources and variants are scalars.
func (v *Value) Shape() tensor.Shape {
	if t, ok := v.data.(*tensor.Tensor); ok {
		return t.Shape()
	}
	return nil
}

func (v *Value) isTensor() bool         { return v.dtype.Valid() }
func (v *Value) tensor() *tensor.Tensor { return v.data.(*tensor.Tensor) }
func (v *Value) spec() tensor.Spec      { return tensor.Spec{DType: v.dtype, Shape: v.Shape()} }

// contents returns what a computation gets to see of an argument: the value of a variable, which is nil
// until it is assigned, or else the argument itself.
func (v *Value) contents() *Value {
	if variable, ok := v.data.(*variable); ok {
		return variable.current
	}
	return v
}

// Retain adds a holder, and returns v.
func (v *Value) Retain() *Value {
	v.holders.Add(1)
	return v
}

// Release takes a holder away. v may be nil.
func (v *Value) Release() {
	if v == nil || v.holders.Add(-1) > 0 {
		return
	}
	v.memory.Release(v.bytes)
	if variable, ok := v.data.(*variable); ok {
		variable.assign(nil)
	}
}

// ReleaseAll releases each value.
func ReleaseAll(values []*Value) {
	for _, v := range values {
		v.Release()
	}
}
