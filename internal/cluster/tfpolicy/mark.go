// Package tfpolicy marks clusters as TensorFlow's auto-clustering does (its MarkForCompilationPass).
// It needs no shapes, and works on any graph, whether or not kiln can compile it.
package tfpolicy

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
)

// Options mirrors TensorFlow's flags. With the zero value, auto-clustering is on for GPUs, and a
// node without a device counts as being on the first GPU.
type Options struct {
	CPU          bool // cluster nodes that are placed on a CPU too (--tf_xla_cpu_global_jit)
	ExplicitOnly bool // auto-clustering is off, so only _XlaCompile and _XlaMustCompile start clusters
	MinSize      int  // the fewest nodes, besides Const and Identity, that are worth a cluster; 0 means 4
}

const defaultMinSize = 4

// Marking divides a graph's nodes. Each list keeps the graph's order.
type Marking struct {
	Clusters    [][]*graph.Node // in the order of their first nodes
	Unclustered []*graph.Node
}

// marker holds a graph with its nodes numbered by their positions.
type marker struct {
	options Options
	library *tfimport.Library
	nodes   []*graph.Node
	edges   []cluster.Edge // without the back edges of loops

	candidate []bool
	traits    []traits // of each cluster, by its name in the partition
	resources *resourceOrder
	partition *cluster.Partition
}

// Mark clusters the nodes of a graph, which must be in the order that package tfimport gives them.
func Mark(g *graph.Graph, library *tfimport.Library, options Options) (_ *Marking, err error) {
	defer diag.Catch(&err)
	if slices.ContainsFunc(g.Nodes, func(node *graph.Node) bool { return node.Attrs.Has("_XlaAlreadyClustered") }) {
		return &Marking{Unclustered: g.Nodes}, nil
	}
	if options.MinSize == 0 {
		options.MinSize = defaultMinSize
	}
	m := &marker{options: options, library: library, nodes: g.Nodes}
	m.edges = slices.DeleteFunc(cluster.Edges(g.Nodes), func(edge cluster.Edge) bool {
		return tfimport.IsNextIteration(g.Nodes[edge.From])
	})

	frames, frameCount := findFrames(g.Nodes)
	m.partition, err = cluster.NewPartition(len(g.Nodes)+frameCount, m.edgesAroundFrames(frames))
	if err != nil {
		// Two loops wait for each other, so neither can stand for one node. TensorFlow gives up too.
		return &Marking{Unclustered: g.Nodes}, nil
	}
	m.candidate = findCandidates(g.Nodes, library)
	m.describeNodes(findDeadness(g.Nodes, frames))
	m.resources = newResourceOrder(m)
	m.mergeUnits()
	m.contractEdges()
	return m.marking(), nil
}

// mergeUnits joins the nodes that another of TensorFlow's passes would have compiled as one.
func (m *marker) mergeUnits() {
	first := map[string]int{}
	for i := range m.nodes {
		if unit := m.traits[i].unit; unit != "" && m.candidate[i] {
			if other, ok := first[unit]; ok {
				m.partition.Merge(other, i, m)
			} else {
				first[unit] = i
			}
		}
	}
}

// contractEdges tries every edge three times. The order decides which of two merges is made when
// making both would form a cycle.
func (m *marker) contractEdges() {
	hasUsers := make([]bool, len(m.nodes))
	for _, edge := range m.edges {
		hasUsers[edge.From] = true
	}
	// A shape is best taken where the tensor is made, so that the tensor need not leave its cluster.
	m.contract(func(_, to int) bool { return m.traits[to].size == 1 && isShapeConsumer(m.nodes[to]) })
	// A final NoOp or a step counter would tie unrelated work together, so they come last.
	m.contract(func(from, to int) bool {
		isFinalNoOp := m.traits[to].size == 1 && m.nodes[to].Op == "NoOp" && !hasUsers[to]
		isCounter := m.traits[from].size == 1 && isCounterUpdate(m.nodes[from])
		return !isFinalNoOp && !isCounter
	})
	m.contract(func(_, _ int) bool { return true })
}

// contract visits the clusters, consumers first, and merges each with the successors that are wanted.
func (m *marker) contract(wanted func(from, to int) bool) {
	isCandidate := func(node int) bool { return node < len(m.nodes) && m.candidate[node] }
	for _, members := range slices.Backward(m.partition.Clusters()) {
		from := members[0]
		if !isCandidate(from) {
			continue
		}
		for _, to := range m.partition.Successors(from) {
			if isCandidate(to) && wanted(m.partition.Find(from), m.partition.Find(to)) {
				m.partition.Merge(from, to, m)
			}
		}
	}
}

func isShapeConsumer(node *graph.Node) bool {
	return node.Op == "Shape" || node.Op == "Rank" || node.Op == "Size"
}

// isCounterUpdate reports whether a node changes an integer variable by a scalar constant.
func isCounterUpdate(node *graph.Node) bool {
	if node.Op != "AssignAddVariableOp" && node.Op != "AssignSubVariableOp" {
		return false
	}
	step := node.Inputs[1]
	return step.Node.Op == "Const" && step.Output().DType.IsInteger() && len(step.Output().Shape) == 0
}

func (m *marker) marking() *Marking {
	usedInside, usedOutside := make([]bool, len(m.nodes)), make([]bool, len(m.nodes))
	for _, edge := range m.edges {
		if m.partition.Find(edge.From) == m.partition.Find(edge.To) {
			usedInside[edge.From] = true
		} else {
			usedOutside[edge.From] = true
		}
	}
	marking := &Marking{}
	numbers := map[int]int{}
	for i, node := range m.nodes {
		name := m.partition.Find(i)
		// A Fill for others only makes a large tensor earlier than it is needed.
		strayFill := node.Op == "Fill" && usedOutside[i] && !usedInside[i] && m.traits[name].unit == ""
		if !m.candidate[i] || !m.worthCompiling(&m.traits[name]) || strayFill {
			marking.Unclustered = append(marking.Unclustered, node)
			continue
		}
		if _, ok := numbers[name]; !ok {
			numbers[name] = len(marking.Clusters)
			marking.Clusters = append(marking.Clusters, nil)
		}
		marking.Clusters[numbers[name]] = append(marking.Clusters[numbers[name]], node)
	}
	return marking
}

func (m *marker) worthCompiling(t *traits) bool {
	if t.requested {
		return true
	}
	enabled := !m.options.ExplicitOnly && (t.placement.gpu != "" || m.options.CPU)
	return enabled && (t.work >= m.options.MinSize || t.hasControlFlow)
}
