// Package tfimport converts TensorFlow's messages to the compiler's graphs and tensors.
//
// An imported graph is well formed: its edges exist, every known op has the inputs that it should,
// and Nodes lists each node after its inputs, except on the edges that leave NextIteration. A node
// of an unknown op is imported too, with as many outputs as are used and 0 as their type.
package tfimport

import (
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Graph imports all nodes of a GraphDef. The result has no parameters or results.
func Graph(def *tfpb.GraphDef, library *Library) (*graph.Graph, error) {
	importer := newImporter(library, def.GetVersions().GetProducer(), len(def.GetNode()))
	if err := importer.addNodes(def.GetNode()); err != nil {
		return nil, err
	}
	nodes, err := importer.connect(importer.graphEdges)
	if err != nil {
		return nil, err
	}
	return &graph.Graph{Nodes: nodes}, nil
}

// SplitTensorName splits "node:1" into its parts. A name without an index stands for output 0.
func SplitTensorName(name string) (node string, index int) {
	if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
		if index, err := strconv.ParseUint(name[colon+1:], 10, 31); err == nil {
			return name[:colon], int(index)
		}
	}
	return name, 0
}

// importer builds one graph or function. Its methods throw, unless they return an error.
type importer struct {
	library  *Library
	producer int32
	function string      // empty at the top level
	bound    graph.Attrs // the function's attributes

	sources     []source
	byName      map[string]*source
	outputCount int
	inputCount  int
	staleShapes bool
}

// source is a node with what it was made from.
type source struct {
	node  *graph.Node
	def   *tfpb.NodeDef
	op    *opdef.Op       // nil for an unknown op
	spans map[string]span // of a function's node: where each named output lies; made on first use
}

// span is a range of a node's outputs.
type span struct{ start, count int }

func newImporter(library *Library, producer int32, nodeCount int) *importer {
	return &importer{library: library, producer: producer, byName: make(map[string]*source, min(nodeCount, limits.Nodes))}
}

func (im *importer) addNodes(defs []*tfpb.NodeDef) error {
	if len(defs) > limits.Nodes {
		return limits.Exceeded("the graph has %d nodes; the limit is %d", len(defs), limits.Nodes)
	}
	im.sources = make([]source, len(defs))
	for i, def := range defs {
		node := &graph.Node{Name: def.GetName(), Op: def.GetOp(), Function: im.function, Device: def.GetDevice()}
		im.sources[i] = source{node: node, def: def, op: im.library.Op(node.Op)}
	}
	return im.each(func(s *source) {
		if s.node.Op == "" {
			diag.Throwf("the node has no op")
		}
		if im.byName[s.node.Name] != nil {
			diag.Throwf("another node has the same name")
		}
		im.byName[s.node.Name] = s
		s.node.Attrs = importAttrs(s.def.GetAttr(), im.bound)
		if s.op != nil {
			fillDefaults(s.node.Attrs, s.op.Defaults)
			s.node.Outputs = im.outputs(s.op.Outputs, s.node.Attrs)
		}
		im.recordShapes(s)
	})
}

// each visits the nodes in the file's order, and adds the node to an error that is thrown.
func (im *importer) each(visit func(*source)) error {
	var current *source
	err := diag.Try(func() {
		for i := range im.sources {
			current = &im.sources[i]
			visit(current)
		}
	})
	if err != nil {
		return diag.At(err, "node %q (%s)", current.node.Name, current.node.Op)
	}
	return nil
}

func (im *importer) outputs(args []opdef.Arg, attrs graph.Attrs) []graph.Output {
	var outputs []graph.Output
	for _, arg := range args {
		count := countOf(arg, attrs)
		spend(&im.outputCount, count)
		for i := range count {
			spec := tensor.Spec{DType: arg.DType(attrs, i), UnknownRank: true}
			outputs = append(outputs, graph.Output{Spec: spec, Ref: arg.Ref})
		}
	}
	return outputs
}

func countOf(arg opdef.Arg, attrs graph.Attrs) int {
	count := arg.Count(attrs)
	if count < 0 || count > limits.Values {
		diag.Throwf("attribute %q is out of range: %d", arg.NumberAttr, count)
	}
	return count
}

// spend counts inputs or outputs before they are allocated, since a few bytes can ask for millions.
func spend(total *int, count int) {
	if *total += count; *total > limits.Values {
		diag.Throw(limits.Exceeded("the graph has more than the limit of %d values", limits.Values))
	}
}

// connect resolves every input, and returns the nodes with each one after its inputs.
func (im *importer) connect(appendEdges func([]graph.Edge, string) []graph.Edge) ([]*graph.Node, error) {
	err := im.each(func(s *source) {
		for _, input := range s.def.GetInput() {
			if name, isControl := strings.CutPrefix(input, "^"); !isControl {
				s.node.Inputs = appendEdges(s.node.Inputs, input)
			} else if producer := im.producerOf(name, input); producer.def != nil {
				// A control edge from a parameter, which has no def, is met as soon as the function starts.
				s.node.Control = append(s.node.Control, producer.node)
			}
		}
		s.checkInputCount()
	})
	if err != nil {
		return nil, err
	}
	nodes := make([]*graph.Node, len(im.sources))
	for i, s := range im.sources {
		nodes[i] = s.node
	}
	if im.staleShapes {
		forgetRecordedShapes(nodes)
	}
	return inputsFirst(nodes)
}

func (s *source) checkInputCount() {
	if s.op == nil {
		return
	}
	want := 0
	for _, arg := range s.op.Inputs {
		want += countOf(arg, s.node.Attrs)
	}
	if len(s.node.Inputs) != want {
		diag.Throwf("the op takes %d inputs, but the node has %d", want, len(s.node.Inputs))
	}
}

func (im *importer) producerOf(name, input string) *source {
	producer := im.byName[name]
	if producer == nil {
		diag.Throwf("input %q is dangling: there is no node %q", input, name)
	}
	return producer
}

// graphEdges resolves an input of a top-level node: "node" or "node:1".
func (im *importer) graphEdges(edges []graph.Edge, input string) []graph.Edge {
	name, index := SplitTensorName(input)
	producer := im.producerOf(name, input)
	if producer.op == nil {
		im.growOutputs(producer.node, index+1)
	}
	if index >= len(producer.node.Outputs) {
		diag.Throwf("input %q is dangling: that node has %d outputs", input, len(producer.node.Outputs))
	}
	return append(edges, graph.Edge{Node: producer.node, Index: index})
}

// growOutputs gives a node of an unknown op at least count outputs.
func (im *importer) growOutputs(node *graph.Node, count int) {
	spend(&im.outputCount, max(0, count-len(node.Outputs)))
	for len(node.Outputs) < count {
		node.Outputs = append(node.Outputs, graph.Output{Spec: tensor.Spec{UnknownRank: true}})
	}
}
