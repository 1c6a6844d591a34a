package row

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Node is what a lowering sees: attributes, and inputs of static shape.
type Node struct {
	Site
	Inputs []Input
}

// Input is one input of a node that is being lowered.
type Input struct {
	Value *ir.Value
	DType tensor.DType // differs from Value's for a complex tensor
	// Demand returns the input's contents, or nil if they can't be had. At run time they always can,
	// at the price of a new lowering for each distinct content.
	Demand func() *tensor.Tensor
	// Known holds the elements that are known at compile time, for a small integer input. It may be nil.
	Known *Partial
}

// Declined is thrown by a lowering that can't express this use of its op. It is no fault of the
// model: the node runs on the host instead.
type Declined struct {
	Reason string
	Wants  []int // the inputs whose contents would have let it go on
}

func (d *Declined) Error() string { return d.Reason }

// Decline throws a Declined. The reason is shown to users, as in "its k is not a constant".
func Decline(format string, args ...any) {
	diag.Throw(&Declined{Reason: fmt.Sprintf(format, args...)})
}

func (n *Node) input(i int) *Input {
	if i < 0 || i >= len(n.Inputs) {
		diag.Throwf("input %d is missing", i)
	}
	return &n.Inputs[i]
}

// In returns a real input.
func (n *Node) In(i int) *ir.Value {
	if n.IsComplex(i) {
		diag.Throwf("%s is not supported for %v", n.Op, n.Inputs[i].DType)
	}
	return n.Inputs[i].Value
}

// Ins returns the real inputs from low up to, but not including, high.
func (n *Node) Ins(low, high int) []*ir.Value {
	var values []*ir.Value
	for i := low; i < high; i++ {
		values = append(values, n.In(i))
	}
	return values
}

// InShape returns an input's shape as the graph sees it.
func (n *Node) InShape(i int) tensor.Shape {
	return SpecOf(n.input(i).Value.Type, n.input(i).DType).Shape
}

// IsComplex reports whether an input is complex.
func (n *Node) IsComplex(i int) bool { return n.input(i).DType.IsComplex() }

// Complex returns the parts of a complex input.
func (n *Node) Complex(b *ir.Builder, i int) (re, im *ir.Value) {
	if !n.IsComplex(i) {
		diag.Throwf("input %d has type %v, which is not complex", i, n.Inputs[i].DType)
	}
	pairs := n.Inputs[i].Value
	return b.Index(pairs, pairs.Rank()-1, 0), b.Index(pairs, pairs.Rank()-1, 1)
}

// Pair makes a complex output from its parts.
func Pair(b *ir.Builder, re, im *ir.Value) *ir.Value {
	shape := ir.BroadcastShape(re.Shape(), im.Shape())
	return b.Stack(len(shape), b.BroadcastTo(re, shape), b.BroadcastTo(im, shape))
}

// Const returns the contents of an input that the lowering can't do without. It declines if they are
// known only at run time.
func (n *Node) Const(i int) *tensor.Tensor {
	if demand := n.input(i).Demand; demand != nil {
		if t := demand(); t != nil {
			return t
		}
	}
	diag.Throw(&Declined{Reason: fmt.Sprintf("its input %d is known only at run time", i), Wants: []int{i}})
	return nil
}

// ConstInts is Const for an integer input of any shape.
func (n *Node) ConstInts(i int) []int { return tensors.Ints(n.Const(i)) }

// ConstInt is Const for an integer input with one element.
func (n *Node) ConstInt(i int) int {
	values := n.ConstInts(i)
	if len(values) != 1 {
		diag.Throwf("input %d must hold one integer, but has shape %v", i, n.InShape(i))
	}
	return values[0]
}

// KnownAt returns one element of an integer input, if it is known at compile time. Lowerings use it
// to choose between a static form and one that reads the input at run time.
func (n *Node) KnownAt(i, element int) (value int, known bool) { return n.input(i).Known.At(element) }

// Axis turns an axis that may count from the end into one in [0, rank).
func Axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		diag.Throwf("axis %d is out of range for rank %d", axis, rank)
	}
	return (axis + rank) % rank
}
