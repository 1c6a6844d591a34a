package graphpass

import (
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/cluster"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// encapsulate rebuilds a graph from its constants and the given units, with a launch for each cluster.
func encapsulate(g *graph.Graph, units []cluster.Unit) {
	unitOf := map[*graph.Node]int{}
	for i, unit := range units {
		for _, n := range unit.Nodes {
			unitOf[n] = i
		}
	}
	escapes := map[graph.Edge]bool{}
	for i, unit := range units {
		for _, n := range unit.Nodes {
			for _, input := range n.Inputs {
				if from, ok := unitOf[input.Node]; ok && from != i {
					escapes[input] = true
				}
			}
		}
	}
	for _, result := range g.Results {
		escapes[result] = true
	}

	r := newRewriter()
	r.nodes = slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return !n.IsConstant() })
	for _, unit := range units {
		n := unit.Nodes[0]
		if unit.IsCluster {
			var results []graph.Edge
			n, results = launch(unit.Nodes, escapes)
			for i, result := range results {
				r.redirect(result, n.Out(i))
			}
		}
		n.Control = nil
		r.update(n.Inputs)
		r.keep(n)
	}
	r.update(g.Results)
	g.Nodes = r.nodes
}

// launch returns the node that runs a cluster, and the edges that its outputs replace.
func launch(nodes []*graph.Node, escapes map[graph.Edge]bool) (*graph.Node, []graph.Edge) {
	c := &clusterBuilder{positions: map[*graph.Node]int{}, weights: map[*graph.Literal]int{}}
	top := c.newScope(ir.NewBuilder("cluster"))
	var results []graph.Edge
	for _, n := range nodes {
		top.append(n)
		for i := range n.Outputs {
			if escapes[n.Out(i)] {
				results = append(results, n.Out(i))
			}
		}
	}
	code, used := withoutUnusedParams(top.b.Finish(mapSlice(results, top.value)...))

	n := derive(nodes[len(nodes)-1], graph.LaunchOp, ir.Pick(top.args, used))
	n.Outputs = mapSlice(results, func(result graph.Edge) graph.Output { return graph.Output{Spec: result.Output().Spec} })
	n.Cluster = &graph.Cluster{Func: code, Nodes: c.members(n.Inputs), Weights: c.renumberWeights(code)}
	return n, results
}

type clusterBuilder struct {
	nodes     []*graph.Node
	positions map[*graph.Node]int
	literals  []*graph.Literal
	weights   map[*graph.Literal]int
}

// scope builds the cluster's function, or one of the bodies inside it.
type scope struct {
	*clusterBuilder
	b      *ir.Builder
	values map[graph.Edge]*ir.Value
	args   []graph.Edge // that became parameters when they were first used
}

func (c *clusterBuilder) newScope(b *ir.Builder) *scope {
	return &scope{clusterBuilder: c, b: b, values: map[graph.Edge]*ir.Value{}}
}

// append adds a node's IR, which is named by the node's position in the cluster.
func (s *scope) append(n *graph.Node) {
	args := mapSlice(n.Inputs, s.value)
	s.positions[n], s.nodes = len(s.nodes), append(s.nodes, n)
	s.b.Source = strconv.Itoa(s.positions[n])
	var results []*ir.Value
	switch n.Op {
	case graph.WhileOp:
		condition, body := s.body(n, "cond", n.Bodies[0]), s.body(n, "body", n.Bodies[1])
		results = s.b.While(condition, body, args[:len(n.Outputs)], args[len(n.Outputs):])
	case graph.IfOp:
		otherwise, then := s.body(n, "else", n.Bodies[1]), s.body(n, "then", n.Bodies[0])
		results = s.b.Case(s.b.Convert(args[0], tensor.Int32), []*ir.Func{otherwise, then}, args[1:]...)
	case graph.CaseOp:
		branches := mapSlice(n.Bodies, func(body *graph.Graph) *ir.Func { return s.body(n, "branch", body) })
		results = s.b.Case(args[0], branches, args[1:]...)
	default:
		results = s.b.Replay(n.Code, args, copyWithSource)
	}
	for i, result := range results {
		s.values[n.Out(i)] = result
	}
}

// copyWithSource copies a value, and gives the builder's source to it and to everything in its bodies.
func copyWithSource(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
	if len(v.Bodies) == 0 {
		return b.Copy(v, args...)
	}
	sourced := *v
	sourced.Bodies = mapSlice(v.Bodies, func(body *ir.Func) *ir.Func {
		inner := b.Body(body.Name)
		return inner.Finish(inner.Replay(body, inner.CopyParams(body), copyWithSource)...)
	})
	return b.Copy(&sourced, args...)
}

func (s *scope) body(owner *graph.Node, name string, g *graph.Graph) *ir.Func {
	inner := s.newScope(ir.NewBuilder(name))
	for _, param := range g.Params {
		inner.values[param.Out(0)] = inner.b.Param(row.IRType(param.Outputs[0].Spec))
		s.positions[param] = s.positions[owner] // so that a drawing joins the body to its node
	}
	orderCanonically(g)
	for _, n := range g.Nodes {
		if !n.IsConstant() {
			inner.append(n)
		}
	}
	return inner.b.Finish(mapSlice(g.Results, inner.value)...)
}

// value returns the IR for an edge. A constant is made again in each cluster that uses it, from the
// literals that it comes from, so that the IR passes see broadcasts and can hoist work on weights.
func (s *scope) value(e graph.Edge) *ir.Value {
	if v := s.values[e]; v != nil {
		return v
	}
	output := e.Output()
	s.b.Source = ""
	switch {
	case output.Value == nil:
		s.values[e], s.args = s.b.Param(row.IRType(output.Spec)), append(s.args, e)
	case e.Node.Code != nil:
		isAtHand := func(from graph.Edge) bool { return from.Node.Code == nil || s.values[from] != nil }
		for _, n := range graph.Needed([]graph.Edge{e}, isAtHand) {
			s.append(n)
		}
	case output.Weight || !isBakeable(output.Value):
		if _, numbered := s.weights[output.Value]; !numbered {
			s.weights[output.Value], s.literals = len(s.literals), append(s.literals, output.Value)
		}
		s.values[e] = s.b.Weight(s.weights[output.Value], row.IRType(output.Spec))
	default:
		s.values[e] = s.b.Const(loadForIR(output.Value))
	}
	return s.values[e]
}

// renumberWeights numbers the weights that the finished code uses, in its order, and returns them.
func (c *clusterBuilder) renumberWeights(code *ir.Func) []*graph.Literal {
	var used []*graph.Literal
	numbers := map[int]int{}
	code.Walk(func(v *ir.Value) {
		if v.Op != ir.Weight {
			return
		}
		if _, numbered := numbers[v.Index]; !numbered {
			numbers[v.Index], used = len(used), append(used, c.literals[v.Index])
		}
		v.Index = numbers[v.Index]
	})
	return used
}

func (c *clusterBuilder) members(args []graph.Edge) []graph.Member {
	argPositions := make(map[graph.Edge]int, len(args))
	for i, arg := range args {
		argPositions[arg] = i
	}
	return mapSlice(c.nodes, func(n *graph.Node) graph.Member {
		member := graph.Member{Node: new(*n)} // a constant stays in the graph, and may change there
		for _, input := range n.Inputs {
			if position, ok := c.positions[input.Node]; ok {
				member.From = append(member.From, position)
			} else if position, ok := argPositions[input]; ok {
				member.From = append(member.From, -1-position)
			}
		}
		return member
	})
}
