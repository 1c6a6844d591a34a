// Package graph is the compiler's form of a TensorFlow graph: nodes that point at their inputs.
package graph

import (
	"fmt"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// The types of TensorFlow's values that are not tensors. They keep TensorFlow's numbers.
const (
	Resource tensor.DType = 20 // a handle to a variable or table
	Variant  tensor.DType = 21 // an opaque value, such as a tensor list
)

// The ops that give a graph its structure. Those with bodies have this form only once the passes
// have given them bodies. A body sees nothing but its own parameters.
const (
	// ArgOp is the op of a graph's parameters.
	ArgOp = "_Arg"
	// ConstOp gives its output's Value.
	ConstOp = "Const"
	// CallOp runs Bodies[0] on its inputs.
	CallOp = "_Call"
	// WhileOp runs Bodies[1] while Bodies[0] gives true. Both take all the inputs. There is an output
	// for each of the first inputs, which are carried: the body returns their next values.
	WhileOp = "While"
	// IfOp runs Bodies[0] if its first input is true, and else Bodies[1], on its other inputs.
	IfOp = "If"
	// CaseOp runs the body that its first input selects, or the last, on its other inputs.
	CaseOp = "Case"
	// HandleOp gives the handle of its State.
	HandleOp = "_Handle"
	// ReadOp gives the value that its State has when the call starts.
	ReadOp = "_ReadVariable"
	// WriteOp makes its input the value that its State has when the call ends.
	WriteOp = "_WriteVariable"
	// LaunchOp runs its Cluster.
	LaunchOp = "_Launch"
)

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

	// The rest is filled in by the passes.
	Bodies  []*Graph
	State   *State   // of a HandleOp, ReadOp or WriteOp
	Cluster *Cluster // of a LaunchOp
	// Code is the node as IR, with a parameter for each input. The inputs that it doesn't need, and
	// the constants that are baked into it, have been removed from Inputs.
	Code *ir.Func
	// Why says what keeps a node without Code on the host.
	Why string
	// Wants lists the inputs that keep it there by not being constants.
	Wants []int
	// Failure is the error that the node is sure to give if it runs.
	Failure error
	// MustCompile names the call with jit_compile=True that the node was inlined from.
	MustCompile string
}

// Output is what is known about one of a node's results.
type Output struct {
	tensor.Spec
	Ref bool // a TF1 reference to a variable, whose value is read when a consumer runs
	// Value is set if the output is known at compile time. Its data may not have been computed yet.
	Value *Literal
	// Weight marks a Value that training may change, and that must therefore stay out of the code.
	Weight bool
	// List describes a Variant that is known to be a tensor list.
	List *List
}

// List is what is known of a tensor list. It never changes once it is made.
type List struct {
	Length   int          // or tensor.Unknown
	Declared tensor.Spec  // what the list's maker says of the elements
	Written  *tensor.Spec // what the elements written so far have in common; nil if there are none
	Sizing   Sizing
}

// Sizing says what a write past the end of a list does.
type Sizing int

// The kinds of list.
const (
	AsOpSays Sizing = iota // a TF2 list: each op has its own rule
	Fixed                  // a TF1 TensorArray: the write fails
	Growing                // a TF1 TensorArray with dynamic_size: the list grows
)

// Element returns what is known of an element that is read from the list.
func (l *List) Element() tensor.Spec {
	if l.Written == nil {
		return l.Declared
	}
	element, _ := Narrow(*l.Written, l.Declared)
	return element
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

// Out returns the edge that leaves one of the node's outputs.
func (n *Node) Out(index int) Edge { return Edge{Node: n, Index: index} }

// Outs returns an edge for each of the node's outputs.
func (n *Node) Outs() []Edge {
	edges := make([]Edge, len(n.Outputs))
	for i := range edges {
		edges[i] = n.Out(i)
	}
	return edges
}

// IsConditional reports whether the node chooses one of its bodies by its first input.
func (n *Node) IsConditional() bool { return n.Op == IfOp || n.Op == CaseOp }

// Args returns the inputs that the node hands to its bodies. They share their memory with Inputs.
func (n *Node) Args() []Edge {
	if n.IsConditional() {
		return n.Inputs[1:]
	}
	return n.Inputs
}

// ResultBodies returns the bodies whose results become the node's outputs: all but a loop's condition.
func (n *Node) ResultBodies() []*Graph {
	if n.Op == WhileOp {
		return n.Bodies[1:]
	}
	return n.Bodies
}

// IsConstant reports whether the node's outputs are known at compile time.
func (n *Node) IsConstant() bool { return len(n.Outputs) > 0 && n.Outputs[0].Value != nil }

// Walk calls visit for each node of the graph and of the bodies inside it, outer nodes first.
func (g *Graph) Walk(visit func(*Node)) {
	for _, n := range g.Nodes {
		n.Walk(visit)
	}
}

// Walk calls visit for the node, and for each node inside its bodies.
func (n *Node) Walk(visit func(*Node)) {
	visit(n)
	for _, body := range n.Bodies {
		body.Walk(visit)
	}
}
