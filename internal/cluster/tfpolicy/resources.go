package tfpolicy

import (
	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
)

var (
	pureReads  = setOf("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarIsInitializedOp", "VariableShape")
	pureWrites = setOf("AssignVariableOp")
)

// resourceOrder keeps a write from sharing a cluster with a read that must follow it, even of another
// variable: a cluster reads all its variables first, and writes them last.
//
// No path leaves a cluster and comes back, so a path from a write to a read in a merged cluster would
// cross by one edge. It is enough to know, within each cluster, which nodes follow a write and which
// lead to a read.
type resourceOrder struct {
	partition  *cluster.Partition
	afterWrite spread
	beforeRead spread
	edges      [][]cluster.Edge // for each cluster, the edges that join it to other candidates
	reads      []bool           // whether each cluster has a read
	writes     []bool
}

// spread is a mark that passes along the edges within a cluster, in one direction.
type spread struct {
	marked []bool
	next   [][]int
}

func newResourceOrder(m *marker) *resourceOrder {
	count := len(m.nodes)
	r := &resourceOrder{
		partition:  m.partition,
		afterWrite: spread{make([]bool, count), make([][]int, count)},
		beforeRead: spread{make([]bool, count), make([][]int, count)},
		edges:      make([][]cluster.Edge, count),
		reads:      make([]bool, count),
		writes:     make([]bool, count),
	}
	for i, node := range m.nodes {
		if m.candidate[i] && touchesVariable(node, m.library) {
			r.reads[i], r.writes[i] = !pureWrites[node.Op], !pureReads[node.Op]
			r.beforeRead.marked[i], r.afterWrite.marked[i] = r.reads[i], r.writes[i]
		}
	}
	for _, edge := range m.edges {
		if m.candidate[edge.From] && m.candidate[edge.To] {
			r.edges[edge.From], r.edges[edge.To] = append(r.edges[edge.From], edge), append(r.edges[edge.To], edge)
		}
	}
	return r
}

// touchesVariable assumes the worst of a call. Ops that only pass a handle on don't count.
func touchesVariable(node *graph.Node, library *tfimport.Library) bool {
	return isCall(node, library) || takesResource(node) && library.Op(node.Op) != nil && library.Op(node.Op).Stateful
}

func (r *resourceOrder) allows(from, to int) bool {
	if !r.writes[from] || !r.reads[to] {
		return true
	}
	edges := r.edges[from]
	if len(r.edges[to]) < len(edges) {
		edges = r.edges[to]
	}
	for _, edge := range edges {
		if r.afterWrite.marked[edge.From] && r.beforeRead.marked[edge.To] &&
			r.partition.Find(edge.From) == from && r.partition.Find(edge.To) == to {
			return false
		}
	}
	return true
}

func (r *resourceOrder) merged(kept, absorbed int) {
	r.reads[kept] = r.reads[kept] || r.reads[absorbed]
	r.writes[kept] = r.writes[kept] || r.writes[absorbed]
	long, short := r.edges[kept], r.edges[absorbed]
	if len(long) < len(short) {
		long, short = short, long
	}
	for _, edge := range short {
		if r.partition.Find(edge.From) != r.partition.Find(edge.To) {
			long = append(long, edge)
			continue
		}
		r.afterWrite.link(edge.From, edge.To)
		r.beforeRead.link(edge.To, edge.From)
	}
	r.edges[kept], r.edges[absorbed] = long, nil
}

// link adds an edge. Each node is marked once, so all calls together take linear time.
func (s spread) link(from, to int) {
	if !s.marked[from] {
		s.next[from] = append(s.next[from], to)
		return
	}
	for pending := []int{to}; len(pending) > 0; {
		node := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !s.marked[node] {
			s.marked[node] = true
			pending = append(pending, s.next[node]...)
		}
	}
}
