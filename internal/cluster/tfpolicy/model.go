package tfpolicy

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// MarkModel marks the nodes that a signature needs, or the whole graph if the key is empty. In a
// SavedModel it first inlines the calls that ask for no compilation of their own, as TensorFlow does
// before it marks. A GraphDef is taken as it is.
func MarkModel(m *model.Model, signatureKey string, options Options) (_ *Marking, err error) {
	defer diag.Catch(&err)
	nodes := m.Graph.Nodes
	if signatureKey != "" {
		nodes = neededBy(diag.Must(m.Signature(signatureKey)), nodes)
	}
	if !m.IsGraphDef {
		inliner := inliner{library: m.Library}
		inliner.copyNodes(nodes, nil, map[*graph.Node]*graph.Node{})
		nodes = inliner.nodes
	}
	return Mark(&graph.Graph{Nodes: nodes}, m.Library, options)
}

func neededBy(signature *model.Signature, nodes []*graph.Node) []*graph.Node {
	fed := map[graph.Edge]bool{}
	for _, input := range signature.Inputs {
		fed[input.Edge] = true
	}
	needed := map[*graph.Node]bool{}
	pending := slices.Clone(signature.Targets)
	need := func(edge graph.Edge) {
		if !fed[edge] {
			pending = append(pending, edge.Node)
		}
	}
	for _, output := range signature.Outputs {
		need(output.Edge)
	}
	for len(pending) > 0 {
		node := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; needed[node] {
			continue
		}
		needed[node] = true
		pending = append(pending, node.Control...)
		for _, input := range node.Inputs {
			need(input)
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *graph.Node) bool { return !needed[node] })
}

// inliner copies a graph with its calls expanded. Unlike the compiler's, it leaves the nodes that
// TensorFlow's leaves, since those count: an Identity for each argument, and one node for the results.
type inliner struct {
	library *tfimport.Library
	nodes   []*graph.Node
	depth   int
}

// copyNodes copies the top-level nodes, or the body of a call. copies holds the parameters' stand-ins.
func (in *inliner) copyNodes(nodes []*graph.Node, call *graph.Node, copies map[*graph.Node]*graph.Node) {
	for _, node := range nodes {
		copies[node] = new(*node)
	}
	for _, node := range nodes {
		copied := copies[node]
		copied.Inputs, copied.Control = copyEdges(node.Inputs, copies), copyControl(node.Control, copies)
		if call != nil {
			copied.Name, copied.Device = call.Name+"/"+node.Name, cmp.Or(node.Device, call.Device)
			if len(node.Inputs)+len(node.Control) == 0 {
				copied.Control = call.Control
			}
		}
		if isCall(node, in.library) && xlaAttr(node, "_XlaMustCompile", in.library) != true &&
			xlaAttr(node, "_XlaCompile", in.library) == nil && xlaAttr(node, "_noinline", in.library) != true {
			in.expand(copied)
		}
		in.add(copied)
	}
}

// expand adds the body of a call, and turns the call into the node that gathers its results.
func (in *inliner) expand(call *graph.Node) {
	body := diag.Must(in.library.Function(callees(call, in.library)[0]))
	if len(body.Params) != len(call.Inputs) || len(body.Results) != len(call.Outputs) {
		diag.Throwf("%s does not fit the function %q that it calls", call.Place(), body.Name)
	}
	if in.depth++; in.depth > limits.Nesting {
		diag.Throw(limits.Exceeded("function %q is recursive, or calls nest deeper than %d", body.Name, limits.Nesting))
	}
	copies := map[*graph.Node]*graph.Node{}
	for i, param := range body.Params {
		copies[param] = &graph.Node{
			Name: call.Name + "/" + param.Name, Op: "Identity", Device: call.Device,
			Inputs: call.Inputs[i : i+1], Control: call.Control,
			Attrs: graph.Attrs{"T": param.Outputs[0].DType}, Outputs: param.Outputs,
		}
		in.add(copies[param])
	}
	in.copyNodes(body.Nodes, call, copies)
	in.depth--

	call.Inputs, call.Control = copyEdges(body.Results, copies), copyControl(body.Targets, copies)
	call.Op, call.Attrs = "NoOp", nil
	if len(call.Inputs) > 0 {
		call.Op, call.Attrs = "IdentityN", graph.Attrs{"T": typesOf(call.Outputs)}
	}
}

func (in *inliner) add(node *graph.Node) {
	if in.nodes = append(in.nodes, node); len(in.nodes) > limits.Nodes {
		diag.Throw(limits.Exceeded("with its calls inlined, the graph has more than the limit of %d nodes", limits.Nodes))
	}
}

// copyEdges keeps an edge from a node that was not copied, which is a feed.
func copyEdges(edges []graph.Edge, copies map[*graph.Node]*graph.Node) []graph.Edge {
	edges = slices.Clone(edges)
	for i, edge := range edges {
		edges[i].Node = cmp.Or(copies[edge.Node], edge.Node)
	}
	return edges
}

func copyControl(nodes []*graph.Node, copies map[*graph.Node]*graph.Node) []*graph.Node {
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		nodes[i] = copies[node]
	}
	return nodes
}

func typesOf(outputs []graph.Output) []tensor.DType {
	dtypes := make([]tensor.DType, len(outputs))
	for i, output := range outputs {
		dtypes[i] = output.DType
	}
	return dtypes
}
