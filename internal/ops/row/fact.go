package row

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// MaxPartial is the most elements for which values are tracked one by one: enough for shapes and paddings.
const MaxPartial = 64

// Partial holds the elements of a small integer tensor, in row-major order, some of which may be unknown.
type Partial struct {
	Values []int // 0 where unknown
	Known  []bool
}

// PartialOfShape returns a shape's dimensions as values.
func PartialOfShape(shape tensor.Shape) *Partial {
	p := &Partial{Values: make([]int, len(shape)), Known: make([]bool, len(shape))}
	for i, size := range shape {
		p.Values[i], p.Known[i] = max(size, 0), size != tensor.Unknown
	}
	return p
}

// At returns one element if it is known. p may be nil.
func (p *Partial) At(i int) (value int, known bool) {
	if p == nil || i < 0 || i >= len(p.Known) {
		return 0, false
	}
	return p.Values[i], p.Known[i]
}

// Complete reports whether every element is known. p may be nil.
func (p *Partial) Complete() bool { return p != nil && !slices.Contains(p.Known, false) }

// Fact is what is known of a value at compile time.
type Fact struct {
	tensor.Spec
	Known *Partial     // may be nil
	List  *graph.List  // of a variant; may be nil
	State *graph.State // of a handle; may be nil
}

// The attributes that the compiler gives to tensor list ops.
const (
	// ListSizingAttr holds the graph.Sizing of a list that stands for a TF1 TensorArray.
	ListSizingAttr = "_list_sizing"
	// ListShapeAttr holds the shape of the tensor in which a lowering is to hold the list that it gives.
	ListShapeAttr = "_list_shape"
)

// Inference is what an Infer function sees. It must claim only what holds in every run that succeeds.
type Inference struct {
	Site
	Inputs  []Fact
	Outputs []Fact // they start with the right data types and unknown rank
}

// In returns what is known of an input.
func (n *Inference) In(i int) Fact {
	if i < 0 || i >= len(n.Inputs) {
		diag.Throwf("input %d is missing", i)
	}
	return n.Inputs[i]
}

// Out returns an output, to be refined.
func (n *Inference) Out(i int) *Fact {
	if i < 0 || i >= len(n.Outputs) {
		diag.Throwf("output %d is missing", i)
	}
	return &n.Outputs[i]
}

// SetShape gives an output a rank, and dimensions that may be tensor.Unknown.
func (n *Inference) SetShape(output int, dims ...int) {
	n.Out(output).Shape, n.Out(output).UnknownRank = dims, false
}

// CopyShape gives an output the shape of an input.
func (n *Inference) CopyShape(output, input int) {
	n.Out(output).Shape, n.Out(output).UnknownRank = n.In(input).Shape, n.In(input).UnknownRank
}

// SameShape is the Infer function of an op whose first output has the shape of its first input.
func SameShape(n *Inference) { n.CopyShape(0, 0) }

// Dim returns the size of a dimension, or tensor.Unknown. A negative axis counts from the end.
func (f Fact) Dim(axis int) int {
	if f.UnknownRank {
		return tensor.Unknown
	}
	return f.Shape[Axis(axis, len(f.Shape))]
}

// AsShape reads a vector of sizes as a shape. Negative and unknown elements give tensor.Unknown.
// It reports false if the vector's length is unknown.
func (f Fact) AsShape() (tensor.Shape, bool) {
	if !f.Static() || len(f.Shape) != 1 || f.Shape[0] > MaxPartial {
		return nil, false
	}
	shape := make(tensor.Shape, f.Shape[0])
	for i := range shape {
		shape[i] = tensor.Unknown
		if size, known := f.Known.At(i); known && size >= 0 {
			shape[i] = size
		}
	}
	return shape, true
}
