package tfimport

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
)

// IsNextIteration reports whether the edges that leave a node lead back to the start of a TF1 loop.
func IsNextIteration(node *graph.Node) bool {
	return node.Op == "NextIteration" || node.Op == "RefNextIteration"
}

// inputsFirst puts each node after its inputs, and otherwise keeps the order.
func inputsFirst(nodes []*graph.Node) ([]*graph.Node, error) {
	const waiting, onPath, placed = 1, 2, 3
	state := make(map[*graph.Node]uint8, len(nodes)) // parameters have no entry
	for _, node := range nodes {
		state[node] = waiting
	}
	ordered := make([]*graph.Node, 0, len(nodes))
	var path []*graph.Node
	var visited []int // for each node on the path, how many of its inputs have been seen
	enter := func(node *graph.Node) {
		if state[node] == waiting {
			state[node] = onPath
			path, visited = append(path, node), append(visited, 0)
		}
	}
	for _, root := range nodes {
		for enter(root); len(path) > 0; {
			top := len(path) - 1
			input := inputNode(path[top], visited[top])
			visited[top]++
			switch {
			case input == nil:
				state[path[top]] = placed
				ordered = append(ordered, path[top])
				path, visited = path[:top], visited[:top]
			case IsNextIteration(input):
			case state[input] == onPath:
				cycle := convertEach(path[slices.Index(path, input):], func(node *graph.Node) string { return node.Name })
				return nil, diag.Errorf("the graph has a cycle through the nodes %s", diag.List(cycle))
			default:
				enter(input)
			}
		}
	}
	return ordered, nil
}

// inputNode returns the node behind the i-th input, counting control inputs last, or nil past the end.
func inputNode(node *graph.Node, i int) *graph.Node {
	if i < len(node.Inputs) {
		return node.Inputs[i].Node
	}
	if i -= len(node.Inputs); i < len(node.Control) {
		return node.Control[i]
	}
	return nil
}
