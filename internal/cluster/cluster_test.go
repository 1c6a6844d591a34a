package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/graph"
)

// randomGraph returns an acyclic graph whose numbering is not a topological order.
func randomGraph(random *rand.Rand) (count int, edges []Edge) {
	count = 2 + random.IntN(40)
	rank := random.Perm(count)
	for range random.IntN(3 * count) {
		if a, b := random.IntN(count), random.IntN(count); a != b {
			edges = append(edges, Edge{rank[min(a, b)], rank[max(a, b)]})
		}
	}
	return count, edges
}

// acyclic is the slow reference: it peels off clusters without inputs until none is left.
func acyclic(edges []Edge, clusterOf func(int) int) bool {
	edges = slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return clusterOf(e.From) == clusterOf(e.To) })
	for len(edges) > 0 {
		hasInput := map[int]bool{}
		for _, edge := range edges {
			hasInput[clusterOf(edge.To)] = true
		}
		before := len(edges)
		if edges = slices.DeleteFunc(edges, func(e Edge) bool { return !hasInput[clusterOf(e.From)] }); len(edges) == before {
			return false
		}
	}
	return true
}

func joining(clusterOf func(int) int, a, b int) func(int) int {
	return func(node int) int {
		if clusterOf(node) == clusterOf(a) {
			return clusterOf(b)
		}
		return clusterOf(node)
	}
}

func requireRunnableOrder(t *testing.T, count int, edges []Edge, clusters [][]int) {
	t.Helper()
	flat := slices.Concat(clusters...)
	require.Len(t, flat, count)
	position := make([]int, count)
	for i, node := range flat {
		position[node] = i
	}
	for _, edge := range edges {
		if position[edge.From] >= position[edge.To] {
			require.Failf(t, "out of order", "edge %v", edge)
		}
	}
}

func TestMergeRefusesExactlyTheCycles(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		count, edges := randomGraph(random)
		p, err := NewPartition(count, edges)
		require.NoError(t, err)
		for range 2 * count {
			a, b := random.IntN(count), random.IntN(count)
			want := p.Find(a) != p.Find(b) && acyclic(edges, joining(p.Find, a, b))
			require.Equal(t, want, p.Merge(a, b, nil), "seed %d", seed)
			requireRunnableOrder(t, count, edges, p.Clusters())
		}
	}
}

func TestCycleIsRefused(t *testing.T) {
	_, err := NewPartition(3, []Edge{{0, 1}, {1, 2}, {2, 1}})
	require.ErrorIs(t, err, ErrCycle)
}

func nodesOf(count int, edges []Edge) (nodes []*graph.Node, number map[*graph.Node]int) {
	number = map[*graph.Node]int{}
	for i := range count {
		nodes = append(nodes, &graph.Node{})
		number[nodes[i]] = i
	}
	for i, edge := range edges {
		if to := nodes[edge.To]; i%4 == 0 {
			to.Control = append(to.Control, nodes[edge.From])
		} else {
			to.Inputs = append(to.Inputs, graph.Edge{Node: nodes[edge.From]})
		}
	}
	return nodes, number
}

func TestGroupLeavesNothingToMerge(t *testing.T) {
	for seed := range uint64(300) {
		count, edges := randomGraph(rand.New(rand.NewPCG(seed, 1)))
		nodes, number := nodesOf(count, edges)
		isCandidate := func(node *graph.Node) bool { return number[node]%4 != 0 }
		units, err := Group(nodes, isCandidate)
		require.NoError(t, err)

		unitOf := make([]int, count)
		members := make([][]int, len(units))
		var clusters []int // a node of each
		for i, unit := range units {
			for _, node := range unit.Nodes {
				require.Equal(t, unit.IsCluster, isCandidate(node))
				unitOf[number[node]], members[i] = i, append(members[i], number[node])
			}
			if unit.IsCluster {
				clusters = append(clusters, members[i][0])
			} else {
				require.Len(t, unit.Nodes, 1)
			}
		}
		requireRunnableOrder(t, count, edges, members)
		for i, a := range clusters {
			for _, b := range clusters[:i] {
				require.False(t, acyclic(edges, joining(func(node int) int { return unitOf[node] }, a, b)), "seed %d", seed)
			}
		}
	}
}

func TestOrderSurvivesCrowding(t *testing.T) {
	items := make([]int, 2000)
	for i := range items {
		items[i] = i
	}
	o := newOrder(items)
	for _, item := range items[1:] {
		o.moveAfter(0, item)
	}
	for _, item := range items[1:] {
		o.moveAfter(o.prev[o.tail], item)
	}
	for item := o.head; item != o.tail; item = o.next[item] {
		require.True(t, o.before(item, o.next[item]))
	}
}

// largeGraphs are shapes that make a careless algorithm quadratic. Odd nodes are candidates in the last two.
var largeGraphs = map[string]func(node, count int) []Edge{
	"chain": func(node, _ int) []Edge { return []Edge{{node - 1, node}} },
	"wide":  func(node, count int) []Edge { return []Edge{{0, node}, {node, count - 1}} },
	"comb": func(node, _ int) []Edge { // each candidate reads node 1, and a link of a chain that starts there
		if node%2 == 0 {
			return []Edge{{max(1, node-2), node}}
		}
		return []Edge{{node - 1, node}, {min(1, node-1), node}}
	},
	"alternating": func(node, _ int) []Edge { return []Edge{{node - 1, node}, {max(0, node-2), node}} },
}

func BenchmarkLargeGraphs(b *testing.B) {
	for name, edgesAt := range largeGraphs {
		for _, count := range []int{10_000, 100_000} {
			var edges []Edge
			for node := 1; node < count-1; node++ {
				edges = append(edges, edgesAt(node, count)...)
			}
			isCandidate := func(node int) bool { return node%2 == 1 || name == "chain" || name == "wide" }
			b.Run(fmt.Sprintf("%s/%d/edges", name, count), func(b *testing.B) {
				for b.Loop() {
					p, err := NewPartition(count, edges)
					require.NoError(b, err)
					for _, edge := range slices.Backward(edges) {
						if isCandidate(edge.From) && isCandidate(edge.To) {
							p.Merge(edge.From, edge.To, nil)
						}
					}
				}
			})
			nodes, number := nodesOf(count, edges)
			b.Run(fmt.Sprintf("%s/%d/group", name, count), func(b *testing.B) {
				for b.Loop() {
					_, err := Group(nodes, func(node *graph.Node) bool { return isCandidate(number[node]) })
					require.NoError(b, err)
				}
			})
		}
	}
}
