// Package cluster merges the nodes of an acyclic graph into clusters, so that it stays acyclic.
// [Partition] is the algorithm. [Group] drives it for the compiler, and package tfpolicy drives it
// by TensorFlow's rules.
package cluster

import (
	"cmp"
	"errors"
	"slices"
)

// Edge joins two nodes, which are numbered from 0.
type Edge struct{ From, To int }

// Policy says which clusters belong together, cycles aside. A cluster is named by one of its nodes.
type Policy interface {
	// Allow reports whether two clusters may become one.
	Allow(from, to int) bool
	// Merged says that the cluster named absorbed has become part of the one named kept.
	Merged(kept, absorbed int)
}

// ErrCycle reports that the graph had a cycle to begin with.
var ErrCycle = errors.New("the graph has a cycle")

// Partition divides a graph's nodes into clusters, starting with one for each node.
//
// It keeps the clusters in a topological order. Two can merge unless a path leads from one to the
// other through a third, and any such path lies between them in that order. The search runs from
// both ends in turns, and so costs only as much as the cheaper end: that is what keeps the growth of
// one large cluster linear.
type Partition struct {
	parent   []int // a union-find forest
	size     []int
	initial  []int // the nodes in a topological order
	order    *order
	forward  search
	backward search
}

// NewPartition takes a graph of count nodes, whose edges may repeat.
func NewPartition(count int, edges []Edge) (*Partition, error) {
	p := &Partition{parent: make([]int, count), size: make([]int, count)}
	p.forward, p.backward = newSearch(count), newSearch(count)
	for node := range count {
		p.parent[node], p.size[node] = node, 1
	}
	for _, edge := range edges {
		p.forward.neighbours[edge.From] = append(p.forward.neighbours[edge.From], edge.To)
		p.backward.neighbours[edge.To] = append(p.backward.neighbours[edge.To], edge.From)
	}
	if p.initial = p.sortNodes(); len(p.initial) < count {
		return nil, ErrCycle
	}
	p.order = newOrder(p.initial)
	return p, nil
}

// sortNodes keeps the nodes' own order as far as the edges allow. It leaves out the nodes behind a cycle.
func (p *Partition) sortNodes() []int {
	waitingFor := make([]int, len(p.parent))
	for node, inputs := range p.backward.neighbours {
		waitingFor[node] = len(inputs)
	}
	sorted := make([]int, 0, len(p.parent))
	for node := range p.parent {
		if waitingFor[node] > 0 {
			continue
		}
		sorted = append(sorted, node)
		for next := len(sorted) - 1; next < len(sorted); next++ {
			for _, user := range p.forward.neighbours[sorted[next]] {
				if waitingFor[user]--; waitingFor[user] == 0 && user < node {
					sorted = append(sorted, user)
				}
			}
		}
	}
	return sorted
}

// Find returns the name of a node's cluster.
func (p *Partition) Find(node int) int {
	for p.parent[node] != node {
		p.parent[node] = p.parent[p.parent[node]]
		node = p.parent[node]
	}
	return node
}

// Merge joins the clusters of two nodes, if the policy allows it and no cycle results, and reports
// whether it did. There need not be an edge between them. A nil policy allows everything.
func (p *Partition) Merge(from, to int, policy Policy) bool {
	from, to = p.Find(from), p.Find(to)
	if from == to || policy != nil && !policy.Allow(from, to) {
		return false
	}
	first, last := from, to
	if p.order.before(last, first) {
		first, last = last, first
	}
	if !p.makeAdjacent(first, last) {
		return false
	}
	kept, absorbed := first, last
	if p.size[kept] < p.size[absorbed] {
		kept, absorbed = absorbed, kept
	}
	p.parent[absorbed] = kept
	p.size[kept] += p.size[absorbed]
	p.order.remove(absorbed)
	p.forward.absorb(kept, absorbed)
	p.backward.absorb(kept, absorbed)
	if policy != nil {
		policy.Merged(kept, absorbed)
	}
	return true
}

// makeAdjacent reorders the clusters so that last directly follows first, unless one must lie between.
func (p *Partition) makeAdjacent(first, last int) bool {
	p.forward.start(first, last)
	p.backward.start(last, first)
	byOrder := func(a, b int) int { return cmp.Compare(p.order.label[a], p.order.label[b]) }
	for {
		switch p.backward.step(p) {
		case pathFound:
			return false
		case exhausted: // last, and all that it needs, can come earlier
			slices.SortFunc(p.backward.reached, byOrder)
			for _, cluster := range p.backward.reached {
				p.order.moveAfter(p.order.prev[first], cluster)
			}
			p.order.moveAfter(first, last)
			return true
		}
		switch p.forward.step(p) {
		case pathFound:
			return false
		case exhausted: // first, and all that needs it, can come later
			slices.SortFunc(p.forward.reached, byOrder)
			for _, cluster := range slices.Backward(p.forward.reached) {
				p.order.moveAfter(last, cluster)
			}
			p.order.moveAfter(p.order.prev[last], first)
			return true
		}
	}
}

// Successors returns the clusters that a node's cluster has an edge to.
func (p *Partition) Successors(node int) []int {
	cluster := p.Find(node)
	successors := p.forward.neighbours[cluster]
	for i, successor := range successors {
		successors[i] = p.Find(successor)
	}
	slices.Sort(successors)
	successors = slices.DeleteFunc(slices.Compact(successors), func(other int) bool { return other == cluster })
	p.forward.neighbours[cluster] = successors
	return slices.Clone(successors)
}

// Clusters returns the nodes of each cluster. Both the clusters and their nodes are in a topological order.
func (p *Partition) Clusters() [][]int {
	members := make([][]int, len(p.parent))
	for _, node := range p.initial {
		cluster := p.Find(node)
		members[cluster] = append(members[cluster], node)
	}
	var clusters [][]int
	for cluster := p.order.next[p.order.head]; cluster != p.order.tail; cluster = p.order.next[cluster] {
		clusters = append(clusters, members[cluster])
	}
	return clusters
}
