package tfpolicy

import (
	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/graph"
)

// frame is one of TF1's while loops. Nodes outside all loops have none.
type frame struct {
	number int
	parent *frame
}

func isEnter(node *graph.Node) bool  { return node.Op == "Enter" || node.Op == "RefEnter" }
func isExit(node *graph.Node) bool   { return node.Op == "Exit" || node.Op == "RefExit" }
func isMerge(node *graph.Node) bool  { return node.Op == "Merge" || node.Op == "RefMerge" }
func isSwitch(node *graph.Node) bool { return node.Op == "Switch" || node.Op == "RefSwitch" }

// isLoopSwitch reports whether a node sends a value into a loop's body (output 1) or to its Exit (output 0).
func isLoopSwitch(node *graph.Node) bool {
	return isSwitch(node) && node.Inputs[1].Node.Op == "LoopCond"
}

// findFrames gives the innermost loop of each node. Enter and Exit count as inside theirs.
func findFrames(nodes []*graph.Node) (frames map[*graph.Node]*frame, count int) {
	frames = map[*graph.Node]*frame{}
	byName := map[string]*frame{}
	for _, node := range nodes {
		var current *frame
		follow := func(input *graph.Node) {
			if from := frames[input]; from != nil && isExit(input) {
				current = from.parent
			} else if from != nil {
				current = from
			}
		}
		for _, input := range node.Inputs {
			follow(input.Node)
		}
		for _, input := range node.Control {
			follow(input)
		}
		if isEnter(node) {
			name := node.Attrs.Str("frame_name")
			if byName[name] == nil {
				byName[name] = &frame{number: len(byName), parent: current}
			}
			current = byName[name]
		}
		if current != nil {
			frames[node] = current
		}
	}
	return frames, len(byName)
}

// edgesAroundFrames lets one extra node stand for each loop, as seen from outside: the edges into its
// Enters and out of its Exits attach to that. So no cluster holds both what feeds a loop and what follows it.
func (m *marker) edgesAroundFrames(frames map[*graph.Node]*frame) []cluster.Edge {
	edges := make([]cluster.Edge, len(m.edges))
	for i, edge := range m.edges {
		if from := m.nodes[edge.From]; isExit(from) && frames[from] != nil {
			edge.From = len(m.nodes) + frames[from].number
		}
		if to := m.nodes[edge.To]; isEnter(to) {
			edge.To = len(m.nodes) + frames[to].number
		}
		edges[i] = edge
	}
	return edges
}
