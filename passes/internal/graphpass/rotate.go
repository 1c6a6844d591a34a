package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
)

// rotateLoops rewrites each loop whose condition writes state, since a condition can return nothing but
// its answer. The condition then runs once before the loop, and again at the end of each trip:
//
//	while cond(x) { x = body(x) }   becomes   go = cond(x); while go { x = body(x); go = cond(x) }
func rotateLoops(top *graph.Graph) {
	var c copier
	eachBodyFirst(top, func(g *graph.Graph) {
		rewrite(g, func(r *rewriter, n *graph.Node) {
			if n.Op == graph.WhileOp && contains(&graph.Node{Bodies: n.Bodies[:1]}, writesState) {
				r.keep(rotate(&c, n))
			}
			r.keep(n)
		})
	})
}

// rotate changes a loop, and returns the call that must come before it.
func rotate(c *copier, loop *graph.Node) *graph.Node {
	condition, body, carried := loop.Bodies[0], loop.Bodies[1], len(loop.Outputs)
	answer := graph.Output{Spec: condition.Results[0].Output().Spec}
	call := func(callee *graph.Graph, args []graph.Edge, outputs []graph.Output, after ...*graph.Node) *graph.Node {
		n := derive(loop, graph.CallOp, slices.Clone(args))
		n.Bodies, n.Outputs, n.Control = []*graph.Graph{callee}, slices.Clone(outputs), slices.Clone(after)
		return n
	}
	newBody := func(like *graph.Graph) (g *graph.Graph, oldParams []graph.Edge) {
		params := mapSlice(like.Params, func(param *graph.Node) *graph.Node { return parameter(param, param.Outputs[0]) })
		oldParams = mapSlice(params, firstOutput)
		return &graph.Graph{Name: like.Name, Params: slices.Insert(params, carried, parameter(loop, answer))}, oldParams
	}

	first := call(c.graph(condition), loop.Inputs, []graph.Output{answer}, loop.Control...)
	test, _ := newBody(condition)
	test.Results = []graph.Edge{test.Params[carried].Out(0)}
	trip, params := newBody(body)
	step := call(body, params, loop.Outputs)
	again := call(condition, slices.Concat(step.Outs(), params[carried:]), []graph.Output{answer}, step)
	trip.Nodes, trip.Results = []*graph.Node{step, again}, append(step.Outs(), again.Out(0))

	loop.Inputs, loop.Outputs = slices.Insert(loop.Inputs, carried, first.Out(0)), append(loop.Outputs, answer)
	loop.Bodies = []*graph.Graph{test, trip}
	return first
}
