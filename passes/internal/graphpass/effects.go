package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// isHandle reports whether an edge carries a variable or table, and not its value.
func isHandle(e graph.Edge) bool { return e.Output().Ref || e.Output().DType == graph.Resource }

// writesState reports whether a node, its bodies aside, changes a variable or a table.
func writesState(n *graph.Node) bool {
	if len(n.Inputs) == 0 || !isHandle(n.Inputs[0]) || len(n.Bodies) > 0 {
		return n.Op == graph.WriteOp
	}
	definition, _ := ops.Lookup(resourceOp(n.Op))
	_, isRewritten := variableWrites[resourceOp(n.Op)]
	return isRewritten || slices.Contains([]row.Effect{row.Writes, row.Updates, row.ReadsFile}, definition.Effect)
}

// hasEffect reports whether a node, its bodies aside, must run even if nothing uses its outputs.
// An op that kiln lacks has an effect unless TensorFlow says otherwise, so that it is reported.
func hasEffect(n *graph.Node) bool {
	switch {
	case writesState(n):
		return true
	case n.Cluster != nil:
		return slices.ContainsFunc(n.Cluster.Nodes, func(member graph.Member) bool { return hasEffect(member.Node) })
	case len(n.Bodies) > 0, n.State != nil, isRewritten(n.Op):
		return false
	}
	if definition, known := ops.Lookup(n.Op); known && definition.Refusal == "" {
		return definition.Effect == row.Checks
	}
	definition := opdef.Lookup(n.Op)
	return definition == nil || definition.Stateful
}

// isRewritten reports whether the passes replace an op, which therefore needs no row.
func isRewritten(op string) bool {
	_, isRead := variableReads[resourceOp(op)]
	_, isArray := arrayOps[arrayOpName(op)]
	return isRead || isArray || identities[op]
}

// contains reports whether a node, or any node inside its bodies, passes a test.
func contains(n *graph.Node, passes func(*graph.Node) bool) bool {
	return passes(n) || slices.ContainsFunc(n.Bodies, func(body *graph.Graph) bool {
		return slices.ContainsFunc(body.Nodes, func(inner *graph.Node) bool { return contains(inner, passes) })
	})
}

// statesUsed returns the variables and tables whose handles a node or its bodies take, in order.
func statesUsed(n *graph.Node, wanted func(*graph.State) bool) []*graph.State {
	var states []*graph.State
	var seen map[*graph.State]bool
	n.Walk(func(inner *graph.Node) {
		for _, input := range inner.Inputs {
			if state := input.Node.State; input.Node.Op == graph.HandleOp && wanted(state) && !seen[state] {
				if seen == nil {
					seen = map[*graph.State]bool{}
				}
				seen[state], states = true, append(states, state)
			}
		}
	})
	return states
}

// chainTables gives each node that uses a wanted table a control edge from the last one that did,
// for code that follows edges rather than the order of the nodes. It returns each table's last user.
func chainTables(g *graph.Graph, wanted func(*graph.State) bool) map[*graph.State]*graph.Node {
	last := map[*graph.State]*graph.Node{}
	for _, n := range g.Nodes {
		n.Control = nil
		for _, table := range statesUsed(n, func(s *graph.State) bool { return s.IsTable && wanted(s) }) {
			if last[table] != nil {
				n.Control = append(n.Control, last[table])
			}
			last[table] = n
		}
	}
	return last
}
