package graphpass

import (
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/tensor"
)

// rewriter rebuilds a graph's list of nodes in one sweep, redirecting the uses of those that it replaces.
type rewriter struct {
	nodes    []*graph.Node
	replaced map[graph.Edge]graph.Edge
}

func newRewriter() *rewriter { return &rewriter{replaced: map[graph.Edge]graph.Edge{}} }

// rewrite calls visit for each node of g, whose inputs are by then up to date. Only the nodes that
// visit keeps or adds stay in the graph.
func rewrite(g *graph.Graph, visit func(r *rewriter, n *graph.Node)) { newRewriter().run(g, visit) }

func (r *rewriter) run(g *graph.Graph, visit func(r *rewriter, n *graph.Node)) {
	g.Results = r.splice(g, visit)
	g.Nodes = r.nodes
}

// splice visits g's nodes, which may belong to another graph than the one being rebuilt, and returns its results.
func (r *rewriter) splice(g *graph.Graph, visit func(r *rewriter, n *graph.Node)) []graph.Edge {
	for _, n := range g.Nodes {
		r.update(n.Inputs)
		visit(r, n)
	}
	r.update(g.Results)
	return g.Results
}

func (r *rewriter) update(edges []graph.Edge) {
	for i, edge := range edges {
		if replacement, ok := r.replaced[edge]; ok {
			edges[i] = replacement
		}
	}
}

func (r *rewriter) keep(n *graph.Node) { r.nodes = append(r.nodes, n) }

// add keeps a new node, and returns its first output.
func (r *rewriter) add(n *graph.Node) graph.Edge {
	r.keep(n)
	return n.Out(0)
}

// redirect makes later nodes use another edge, which must itself be up to date.
func (r *rewriter) redirect(from, to graph.Edge) { r.replaced[from] = to }

// forward is redirect for an edge of which shapes were recorded: they now hold for the other.
func (r *rewriter) forward(from, to graph.Edge) {
	if output := to.Output(); output.DType == from.Output().DType && output.DType.Valid() {
		output.Spec, _ = graph.Narrow(output.Spec, from.Output().Spec)
	}
	r.redirect(from, to)
}

// derive returns a node that does part of origin's work, and is reported under its name.
func derive(origin *graph.Node, op string, inputs []graph.Edge, outputs ...tensor.Spec) *graph.Node {
	n := &graph.Node{Name: origin.Name, Function: origin.Function, MustCompile: origin.MustCompile, Inputs: inputs}
	become(n, op)
	for _, spec := range outputs {
		n.Outputs = append(n.Outputs, graph.Output{Spec: spec})
	}
	return n
}

// become changes a node's op, and fills in the attributes for which that op has defaults.
func become(n *graph.Node, op string) {
	n.Op = op
	if definition := opdef.Lookup(op); definition != nil && len(definition.Defaults) > 0 {
		attrs := maps.Clone(definition.Defaults)
		maps.Copy(attrs, n.Attrs)
		n.Attrs = attrs
	}
}

// constantLike returns a Const node with the value of a constant output.
func constantLike(origin *graph.Node, output graph.Output) *graph.Node {
	n := derive(origin, graph.ConstOp, nil)
	n.Outputs = []graph.Output{{Spec: output.Value.Spec, Value: output.Value, Weight: output.Weight}}
	return n
}

func constant(origin *graph.Node, value *tensor.Tensor) *graph.Node {
	return constantLike(origin, graph.Output{Value: graph.LiteralOf(value)})
}

// parameter returns a parameter that stands for an output of origin.
func parameter(origin *graph.Node, output graph.Output) *graph.Node {
	n := derive(origin, graph.ArgOp, nil)
	n.Outputs = []graph.Output{{Spec: output.Spec, Ref: output.Ref, List: output.List}}
	return n
}

// withAttr returns a copy of attrs with one more attribute.
func withAttr(attrs graph.Attrs, name string, value any) graph.Attrs {
	extended := make(graph.Attrs, len(attrs)+1)
	maps.Copy(extended, attrs)
	extended[name] = value
	return extended
}

// eachBodyFirst calls change for each body inside g, innermost first, and then for g.
func eachBodyFirst(g *graph.Graph, change func(*graph.Graph)) {
	for _, n := range g.Nodes {
		for _, body := range n.Bodies {
			eachBodyFirst(body, change)
		}
	}
	change(g)
}

// atNode runs work, and adds the node to an error that it throws.
func atNode(n *graph.Node, work func()) {
	if err := diag.Try(work); err != nil {
		diag.Throw(diag.At(err, "%s", n.Place()))
	}
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// positionsWhere returns the positions below count that pass a test.
func positionsWhere(count int, passes func(position int) bool) []int {
	var positions []int
	for position := range count {
		if passes(position) {
			positions = append(positions, position)
		}
	}
	return positions
}

func all[T any](items []T, passes func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !passes(item) })
}

func setOf(names ...string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
