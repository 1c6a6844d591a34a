// Package graph is the compiler's form of a TensorFlow graph: nodes that point at their inputs.
package graph

import (
	"fmt"

	"github.com/kiln-aot/kiln/tensor"
)

// The types of TensorFlow's values that are not tensors. They keep TensorFlow's numbers.
const (
	Resource tensor.DType = 20 // a handle to a variable or table
	Variant  tensor.DType = 21 // an opaque value, such as a tensor list
)

// ArgOp is the op of a graph's parameters.
const ArgOp = "_Arg"

// Graph is a top-level graph, a function, or the body of a loop or conditional.
type Graph struct {
	Name    string
	Params  []*Node // ArgOp nodes with one output each; they are not in Nodes
	Nodes   []*Node
	Results []Edge
	Targets []*Node // nodes that must run although no result needs them (control_ret)
	Attrs   Attrs   // a function's own attributes, such as _XlaMustCompile
}

// Node is one TensorFlow operation.
type Node struct {
	Name     string
	Op       string
	Function string // the library function that defined the node; empty at the top level
	Device   string
	Inputs   []Edge
	Control  []*Node // nodes that must run first
	Attrs    Attrs   // defaults are filled in
	Outputs  []Output
}

// Output is what is known about one of a node's results.
type Output struct {
	tensor.Spec
	Ref bool // a TF1 reference to a variable, whose value is read when a consumer runs
}

// Edge names one output of a node.
type Edge struct {
	Node  *Node
	Index int
}

// Output returns what is known about the value on the edge.
func (e Edge) Output() *Output { return &e.Node.Outputs[e.Index] }

func (e Edge) String() string { return fmt.Sprintf("%s:%d", e.Node.Name, e.Index) }

// Place describes the node for an error message.
func (n *Node) Place() string {
	place := fmt.Sprintf("node %q (%s)", n.Name, n.Op)
	if n.Function != "" {
		place += fmt.Sprintf(" in function %q", n.Function)
	}
	return place
}
