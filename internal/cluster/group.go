package cluster

import "github.com/kiln-aot/kiln/internal/graph"

// Unit is a cluster of candidates, or one node that is not a candidate.
type Unit struct {
	Nodes     []*graph.Node // each after its inputs
	IsCluster bool
}

// Group is the compiler's policy: candidates merge wherever no cycle results, even without an edge
// between them, which gives the fewest clusters possible. Each candidate joins the earliest cluster
// that it can. The units come in an order in which they can run; only data and control edges bind
// that order. Edges from nodes that are not listed, such as parameters, are ignored.
func Group(nodes []*graph.Node, isCandidate func(*graph.Node) bool) ([]Unit, error) {
	candidate := make([]bool, len(nodes))
	for i, node := range nodes {
		candidate[i] = isCandidate(node)
	}
	edges := Edges(nodes)
	partition, err := NewPartition(len(nodes), edges)
	if err != nil {
		return nil, err
	}

	// A node's stage is the most times that a path to it leaves the candidates. The candidates of
	// one stage can all merge, and the clusters of two stages cannot, so no other pairs are tried.
	stage := make([]int, len(nodes))
	for _, node := range partition.initial {
		for _, user := range partition.forward.neighbours[node] {
			if candidate[node] && !candidate[user] {
				stage[user] = max(stage[user], stage[node]+1)
			} else {
				stage[user] = max(stage[user], stage[node])
			}
		}
	}
	var firstOfStage []int
	for _, node := range partition.initial {
		switch {
		case !candidate[node]:
		case stage[node] == len(firstOfStage):
			firstOfStage = append(firstOfStage, node)
		default:
			partition.Merge(firstOfStage[stage[node]], node, nil)
		}
	}

	var units []Unit
	for _, members := range partition.Clusters() {
		unit := Unit{Nodes: make([]*graph.Node, len(members)), IsCluster: candidate[members[0]]}
		for i, member := range members {
			unit.Nodes[i] = nodes[member]
		}
		units = append(units, unit)
	}
	return units, nil
}

// Edges returns the data and control edges among nodes, numbered by their positions.
func Edges(nodes []*graph.Node) []Edge {
	position := make(map[*graph.Node]int, len(nodes))
	for i, node := range nodes {
		position[node] = i
	}
	var edges []Edge
	for to, node := range nodes {
		add := func(input *graph.Node) {
			if from, ok := position[input]; ok {
				edges = append(edges, Edge{from, to})
			}
		}
		for _, input := range node.Inputs {
			add(input.Node)
		}
		for _, input := range node.Control {
			add(input)
		}
	}
	return edges
}
