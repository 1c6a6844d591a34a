package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
)

// boundary says where a copy ends. For an edge that leads into the part being copied, it returns the
// edge to use in its place. What it returns for a control edge is ignored: the edge is dropped.
type boundary func(graph.Edge) (replacement graph.Edge, outside bool)

// copier copies parts of graphs, and throws when that makes more nodes than the limit.
type copier struct{ made int }

// extract returns a graph, as yet without parameters, with copies of the nodes that results and
// targets need. It asks outside about each edge, possibly more than once, in an order that names don't affect.
func (c *copier) extract(results []graph.Edge, targets []*graph.Node, outside boundary) *graph.Graph {
	g := &graph.Graph{Results: slices.Clone(results), Targets: targets}
	originals := graph.Needed(g.Roots(), func(e graph.Edge) bool {
		_, stop := outside(e)
		return stop
	})
	if c.made += len(originals); c.made > limits.Nodes {
		diag.Throw(tooManyNodes())
	}
	copies := make(map[*graph.Node]*graph.Node, len(originals))
	for _, original := range originals {
		n := *original
		n.Outputs, n.Bodies = slices.Clone(n.Outputs), mapSlice(n.Bodies, c.graph)
		copies[original], g.Nodes = &n, append(g.Nodes, &n)
	}
	copyEdge := func(e graph.Edge) graph.Edge {
		if replacement, ok := outside(e); ok {
			return replacement
		}
		if copies[e.Node] == nil {
			diag.Throwf("%v is used outside the function that takes it", e)
		}
		return copies[e.Node].Out(e.Index)
	}
	copyControl := func(nodes []*graph.Node) (kept []*graph.Node) {
		for _, n := range nodes {
			if _, dropped := outside(n.Out(graph.ControlIndex)); !dropped && copies[n] != nil {
				kept = append(kept, copies[n])
			}
		}
		return kept
	}
	for _, n := range g.Nodes {
		n.Inputs, n.Control = mapSlice(n.Inputs, copyEdge), copyControl(n.Control)
	}
	g.Results, g.Targets = mapSlice(g.Results, copyEdge), copyControl(g.Targets)
	return g
}

// graph copies what a graph's results and targets need.
func (c *copier) graph(original *graph.Graph) *graph.Graph {
	params := make(map[*graph.Node]*graph.Node, len(original.Params))
	for _, param := range original.Params {
		params[param] = parameter(param, param.Outputs[0])
	}
	g := c.extract(original.Results, original.Targets, func(e graph.Edge) (graph.Edge, bool) {
		return params[e.Node].Out(0), params[e.Node] != nil
	})
	g.Name, g.Attrs = original.Name, original.Attrs
	g.Params = mapSlice(original.Params, func(param *graph.Node) *graph.Node { return params[param] })
	return g
}

func tooManyNodes() error {
	return limits.Exceeded("with its calls inlined, the graph has more than the limit of %d nodes", limits.Nodes)
}

func tooDeep() error {
	return limits.Exceeded("calls, loops and conditionals nest more than the limit of %d deep", limits.Nesting)
}
