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
		// Twice the most writes on a path that leads to the node, and one more if it is a write itself.
		writesBefore := map[*graph.Node]int{}
		for _, n := range g.Nodes {
			writes := 0
			for edge := range n.Dependencies {
				writes = max(writes, writesBefore[edge.Node])
			}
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
			byWrites := func(a, b *graph.Node) int { return cmp.Compare(writesBefore[a], writesBefore[b]) }
			slices.SortStableFunc(g.Nodes, byWrites)
		}
		g.Targets = nil
	})
}
