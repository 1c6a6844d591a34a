package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// mergeClusters replaces the candidates with as few launches as the host ops between them allow.
func mergeClusters(top *graph.Graph) {
	c := findCandidates(top)
	c.eachHostGraph(top, func(g *graph.Graph) {
		orderCanonically(g)
		nodes := slices.DeleteFunc(slices.Clone(g.Nodes), (*graph.Node).IsConstant)
		encapsulate(g, diag.Must(cluster.Group(nodes, c.mayMerge)))
	})
}

// launchNodes gives a cluster of its own to each candidate that was not merged.
func launchNodes(top *graph.Graph) {
	c := findCandidates(top)
	c.eachHostGraph(top, func(g *graph.Graph) {
		var units []cluster.Unit
		for _, n := range g.Nodes {
			if !n.IsConstant() {
				units = append(units, cluster.Unit{Nodes: []*graph.Node{n}, IsCluster: c[n]})
			}
		}
		encapsulate(g, units)
		for _, n := range g.Nodes {
			if n.IsConstant() {
				// What the host needs of a constant is its value, and not the way to compute it.
				n.Op, n.Inputs, n.Code, n.Why = graph.ConstOp, nil, nil, ""
			}
		}
	})
	prune(top)
}

// standsAlone reports whether the model asks that a node be kept out of clusters.
func standsAlone(n *graph.Node) bool { return n.Attrs["_XlaCompile"] == false }

// candidates holds the nodes that an executable can compute.
type candidates map[*graph.Node]bool

func findCandidates(top *graph.Graph) candidates {
	c := candidates{}
	eachBodyFirst(top, func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if n.Code != nil || len(n.Bodies) > 0 && c.canHoldWhole(n) {
				c[n] = true
			}
		}
	})
	return c
}

func (c candidates) mayMerge(n *graph.Node) bool { return c[n] && !standsAlone(n) }

// canHoldWhole reports whether a loop or conditional can live inside an executable.
func (c candidates) canHoldWhole(n *graph.Node) bool {
	sameTypes := func(a, b []graph.Edge) bool {
		return slices.EqualFunc(a, b, func(x, y graph.Edge) bool {
			return isNumeric(x.Output().Spec) && graph.SameSpec(x.Output().Spec, y.Output().Spec)
		})
	}
	selector, want := n.Inputs[:min(1, len(n.Inputs))], tensor.Spec{DType: tensor.Bool}
	switch n.Op {
	case graph.WhileOp:
		selector = n.Bodies[0].Results
		if !sameTypes(n.Inputs[:len(n.Outputs)], n.Outs()) {
			return false
		}
	case graph.CaseOp:
		want.DType = tensor.Int32
	}
	return graph.SameSpec(selector[0].Output().Spec, want) &&
		all(n.ResultBodies(), func(body *graph.Graph) bool { return sameTypes(body.Results, n.Outs()) }) &&
		all(n.Bodies, func(body *graph.Graph) bool {
			return sameTypes(mapSlice(body.Params, firstOutput), n.Args()) &&
				all(body.Nodes, func(inner *graph.Node) bool { return inner.IsConstant() || c.mayMerge(inner) })
		})
}

// eachHostGraph calls change for the top-level graph and for each body that runs in bytecode.
func (c candidates) eachHostGraph(g *graph.Graph, change func(*graph.Graph)) {
	for _, n := range g.Nodes {
		for _, body := range n.Bodies {
			if !c[n] {
				c.eachHostGraph(body, change)
			}
		}
	}
	change(g)
}

// orderCanonically orders the nodes by their data edges, since the order of control edges, which shaped
// the sequence, often follows names. Checks keep their order and come early, so that the model's own
// assertion is what a user sees.
func orderCanonically(g *graph.Graph) {
	chainTables(g, func(table *graph.State) bool { return table.Mutable })
	var effects, writes []graph.Edge
	for _, n := range g.Nodes {
		if n.Op == graph.WriteOp {
			writes = append(writes, n.Out(graph.ControlIndex))
		} else if contains(n, hasEffect) {
			effects = append(effects, n.Out(graph.ControlIndex))
		}
	}
	g.Nodes = graph.Needed(slices.Concat(effects, g.Results, writes), nil)
	keepWritesLast(g)
}

// keepWritesLast orders each variable's write after its read, which it may not depend on.
func keepWritesLast(g *graph.Graph) {
	reads := map[*graph.State]*graph.Node{}
	for _, n := range g.Nodes {
		if n.Op == graph.ReadOp {
			reads[n.State] = n
		}
	}
	for _, n := range g.Nodes {
		if n.Op == graph.WriteOp && reads[n.State] != nil {
			n.Control = append(n.Control, reads[n.State])
		}
	}
}
