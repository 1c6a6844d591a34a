package graph

import "github.com/kiln-aot/kiln/internal/diag"

// ControlIndex is the Index of an Edge that stands for a control dependency.
const ControlIndex = -1

// Roots returns the nodes behind the graph's results, and then its targets.
func (g *Graph) Roots() []Edge {
	roots := append([]Edge(nil), g.Results...)
	for _, target := range g.Targets {
		roots = append(roots, target.Out(ControlIndex))
	}
	return roots
}

// Needed returns the nodes that roots depend on, each after its inputs, except on the edges that lead
// back to the start of a TF1 loop. The order follows from the edges alone, never from names. It leaves
// out parameters, and does not follow an edge for which the optional stop is true. It throws on a cycle.
func Needed(roots []Edge, stop func(Edge) bool) []*Node {
	const onPath, placed = 1, 2
	type step struct {
		node *Node
		seen int // how many of its inputs have been followed
	}
	var ordered []*Node
	var path []step
	state := map[*Node]uint8{}
	isNew := func(e Edge) bool { return state[e.Node] != placed && e.Node.Op != ArgOp && (stop == nil || !stop(e)) }
	enter := func(n *Node) {
		if state[n] == onPath {
			diag.Throwf("the graph has a cycle through %s", n.Place())
		}
		state[n], path = onPath, append(path, step{node: n})
	}
	roots = roots[:len(roots):len(roots)]
	for i := 0; i < len(roots); i++ {
		if isNew(roots[i]) {
			enter(roots[i].Node)
		}
		for len(path) > 0 {
			top := &path[len(path)-1]
			input, ok := top.node.dependency(top.seen)
			top.seen++
			switch {
			case !ok:
				state[top.node], ordered, path = placed, append(ordered, top.node), path[:len(path)-1]
			case !isNew(input):
			case input.Node.Op == "NextIteration" || input.Node.Op == "RefNextIteration":
				roots = append(roots, input)
			default:
				enter(input.Node)
			}
		}
	}
	return ordered
}

// Dependencies yields the node's inputs, and then its control inputs.
func (n *Node) Dependencies(yield func(Edge) bool) {
	for i := 0; ; i++ {
		if edge, ok := n.dependency(i); !ok || !yield(edge) {
			return
		}
	}
}

func (n *Node) dependency(i int) (Edge, bool) {
	if i < len(n.Inputs) {
		return n.Inputs[i], true
	}
	if i -= len(n.Inputs); i < len(n.Control) {
		return n.Control[i].Out(ControlIndex), true
	}
	return Edge{}, false
}
