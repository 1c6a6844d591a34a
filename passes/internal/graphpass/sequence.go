package graphpass

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
)

// sequence orders each graph's nodes as its edges demand, and then drops the control edges. From here
// on a node runs if its outputs are used or if it has an effect.
//
// Where the edges leave the order open, reads come before writes. TensorFlow starts a node as soon as
// it can, so that is what TF1 training steps rely on.
func sequence(top *graph.Graph) {
	eachBodyFirst(top, func(g *graph.Graph) {
		g.Nodes = graph.Needed(g.Roots(), nil)
		writesBefore := map[*graph.Node]int{} // the most writes on a path that ends with the node
		for _, n := range g.Nodes {
			writes := 0
			for edge := range n.Dependencies {
				writes = max(writes, writesBefore[edge.Node])
			}
			// A write sorts after the other nodes that have as many writes before them.
			writes += writes % 2
			if contains(n, writesState) {
				writes++
			}
			if writes > 0 {
				writesBefore[n] = writes
			}
			n.Control = nil
		}
		if len(writesBefore) > 0 {
			slices.SortStableFunc(g.Nodes, func(a, b *graph.Node) int { return cmp.Compare(writesBefore[a], writesBefore[b]) })
		}
		g.Targets = nil
	})
}
