package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// unrollBudget is how many nodes one entry may visit in attempts to unroll its loops. It bounds both
// the time that they take and the code that they make.
const unrollBudget = 10_000

// unroll replaces a specialised loop whose shapes change from trip to trip, as those of a growing list or
// a decoder's cache do, with a copy of its body for each trip. That needs a condition that is known at
// compile time, and pays only if every shape then is. It reports whether it added the copies to g.
func (s *specialiser) unroll(g *graph.Graph, loop, generic *graph.Node) (outputs []graph.Edge, ok bool) {
	if !contains(loop, hasDynamicOutput) || slices.ContainsFunc(loop.Inputs, isDynamic) {
		return nil, false
	}
	s.unrolling++
	defer func() { s.unrolling-- }()
	trips, values := &graph.Graph{}, slices.Clone(loop.Inputs)
	for s.unrolled < unrollBudget {
		s.unrolled++ // even an empty body counts
		before := len(trips.Nodes)
		condition := s.appendTo(trips, generic.Bodies[0], values)[0].Output()
		if condition.Value == nil || condition.Weight {
			break
		}
		if !isTrue(diag.Must(condition.Value.Tensor())) {
			g.Nodes = append(g.Nodes, trips.Nodes...)
			return values[:len(loop.Outputs)], true
		}
		copy(values, s.appendTo(trips, generic.Bodies[1], values))
		if slices.ContainsFunc(trips.Nodes[before:], func(n *graph.Node) bool { return contains(n, hasDynamicOutput) }) {
			break
		}
	}
	return nil, false
}

func hasDynamicOutput(n *graph.Node) bool { return slices.ContainsFunc(n.Outs(), isDynamic) }

// isDynamic reports whether a tensor's shape, or a list's length, is known only at run time.
func isDynamic(e graph.Edge) bool {
	output := e.Output()
	if output.DType == graph.Variant {
		return output.List == nil || output.List.Length == tensor.Unknown
	}
	return isTensor(*output) && !output.Static()
}
