// Package row is the vocabulary in which a TensorFlow op is defined: one Row in a Table.
// Lowerings, kernels and inference functions report bad input by throwing (see diag.Throw).
package row

import (
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Row defines an op. It needs Lower, Host or Refusal. With both Lower and Host, the kernel serves
// when the lowering declines or a shape is known only at run time.
type Row struct {
	// Lower says what the op means in IR. It gives compiled code, static shapes, constant folding and,
	// for an op without a Host kernel, the fallback for shapes known only at run time.
	Lower Lowering
	// Complex says how Lower treats complex tensors.
	Complex ComplexMode
	// Shortcut computes a common case of a real op faster than interpreting Lower does, when shapes are known only
	// at run time. It returns nil to leave any other case, and the errors of its data, to Lower. It is optional.
	Shortcut func(site Site, inputs []*tensor.Tensor) *tensor.Tensor
	// Host computes the op in Go.
	Host Kernel
	// Why tells a user why the op runs on the host, such as "its result's shape depends on the data".
	Why string
	// Infer says what can be known of the outputs when Lower can't run. It is optional.
	Infer func(n *Inference)
	// Effect says what keeps the op from being folded, dropped or reordered.
	Effect Effect
	// Refusal says why kiln never runs the op, such as "it reads a file".
	Refusal string
}

// Table maps op names to rows.
type Table map[string]Row

// Lowering returns the IR values of a node's outputs.
type Lowering func(b *ir.Builder, n *Node) []*ir.Value

// Single makes a Lowering for an op with one output.
func Single(lower func(b *ir.Builder, n *Node) *ir.Value) Lowering {
	return func(b *ir.Builder, n *Node) []*ir.Value { return []*ir.Value{lower(b, n)} }
}

// ComplexMode says how a lowering treats complex tensors, which the IR holds as real ones with a
// last dimension of 2.
type ComplexMode uint8

// The modes.
const (
	// Paired lowerings see that last dimension, through Node.Complex. Node.In refuses a complex input.
	Paired ComplexMode = iota
	// Linear lowerings run twice: on the real parts and on the imaginary parts.
	Linear
)

// Effect is what an op does besides computing its outputs from its inputs.
type Effect uint8

// The effects.
const (
	Pure      Effect = iota
	Checks           // it exists to fail, so it runs even if its outputs are unused
	Varies           // each run gives another result
	Reads            // it reads the resource that is its first input
	Writes           // it changes the resource that is its first input
	Updates          // it changes variables: given their values for their handles, it gives their next values as last outputs
	ReadsFile        // it may run only while compiling, in a model's restore or init op
)

// Site is the part of a graph node that an op's definition may see.
type Site struct {
	Op string
	graph.Attrs
	OutputTypes []tensor.DType
}

// SiteOf returns a node's site.
func SiteOf(n *graph.Node) Site {
	types := make([]tensor.DType, len(n.Outputs))
	for i, output := range n.Outputs {
		types[i] = output.DType
	}
	return Site{Op: n.Op, Attrs: n.Attrs, OutputTypes: types}
}

// IRType returns the type in which the IR holds a tensor of a static spec.
func IRType(spec tensor.Spec) ir.Type {
	if !spec.DType.IsComplex() {
		return ir.Type{DType: spec.DType, Shape: spec.Shape}
	}
	return ir.Type{DType: PartType(spec.DType), Shape: append(spec.Shape[:len(spec.Shape):len(spec.Shape)], 2)}
}

// SpecOf undoes IRType, given the data type that the graph expects.
func SpecOf(t ir.Type, dtype tensor.DType) tensor.Spec {
	if !dtype.IsComplex() || len(t.Shape) == 0 {
		return tensor.Spec{DType: t.DType, Shape: t.Shape}
	}
	return tensor.Spec{DType: dtype, Shape: t.Shape[:len(t.Shape)-1]}
}

// PartType returns the type of the real and imaginary parts of a complex type.
func PartType(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Complex128 {
		return tensor.Float64
	}
	return tensor.Float32
}

// ToIR returns a tensor as the IR holds it, sharing its memory.
func ToIR(t *tensor.Tensor) *tensor.Tensor {
	if !t.DType().IsComplex() {
		return t
	}
	paired := IRType(t.Spec())
	return tensor.FromBytes(paired.DType, t.Bytes(), paired.Shape...)
}

// FromIR undoes ToIR, given the data type that the graph expects.
func FromIR(t *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if !dtype.IsComplex() {
		return t
	}
	return tensor.FromBytes(dtype, t.Bytes(), SpecOf(ir.TypeOf(t), dtype).Shape...)
}
