package model

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// names finds the nodes and tensors of a graph that is being loaded. Its methods throw; role says
// what the name is for.
type names struct {
	nodes   map[string]*graph.Node
	library *tfimport.Library
	spare   *int // outputs that may still be added to nodes of unknown ops
}

func indexNames(g *graph.Graph, library *tfimport.Library) names {
	nodes := make(map[string]*graph.Node, len(g.Nodes))
	for _, node := range g.Nodes {
		nodes[node.Name] = node
	}
	return names{nodes: nodes, library: library, spare: new(limits.Nodes)}
}

// node takes the name of a node, or of one of its tensors.
func (n names) node(name, role string) *graph.Node {
	nodeName, _ := tfimport.SplitTensorName(strings.TrimPrefix(name, "^"))
	node := n.nodes[nodeName]
	if node == nil {
		diag.Throwf("%s: the graph has no node %q", role, nodeName)
	}
	return node
}

func (n names) tensor(name, role string) graph.Edge {
	node := n.node(name, role)
	_, index := tfimport.SplitTensorName(name)
	// An unknown op has as many outputs as are used, and this is a use.
	if n.library.Op(node.Op) == nil && index < *n.spare {
		for ; len(node.Outputs) <= index; *n.spare-- {
			node.Outputs = append(node.Outputs, graph.Output{Spec: tensor.Spec{UnknownRank: true}})
		}
	}
	if index >= len(node.Outputs) {
		diag.Throwf("%s: there is no tensor %q, since %s has %d outputs", role, name, node.Place(), len(node.Outputs))
	}
	return graph.Edge{Node: node, Index: index}
}

// checkTyped is for a name that the user typed, and suggests others.
func (n names) checkTyped(name, role string) {
	nodeName, _ := tfimport.SplitTensorName(name)
	if n.nodes[nodeName] != nil {
		return
	}
	err := diag.Errorf("%s: the graph has no node %q", role, nodeName)
	if near := diag.NearMatches(nodeName, sortedKeys(n.nodes)); len(near) > 0 {
		diag.Throw(err.WithHint("did you mean %s?", diag.List(near)))
	}
	diag.Throw(err.WithHint("`kiln inspect` shows the graph's placeholders and outputs"))
}
