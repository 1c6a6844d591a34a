package graphpass

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// bindHandles treats handles as constants. Afterwards each use of a variable or table takes a
// HandleOp of its own graph, unless the model chooses between handles at run time.
func bindHandles(top *graph.Graph) {
	bindHandlesIn(top, newRewriter())
	prune(top)
}

func bindHandlesIn(g *graph.Graph, r *rewriter) {
	r.run(g, func(r *rewriter, n *graph.Node) {
		if n.State != nil {
			atNode(n, func() { recordArgs(n) })
			r.redirect(n.Out(0), r.add(handle(n, n.State)))
			return
		}
		r.keep(n)
		for _, body := range n.Bodies {
			inner := newRewriter()
			for i, arg := range n.Args() {
				if isCarried := n.Op == graph.WhileOp && i < len(n.Outputs); arg.Node.Op == graph.HandleOp && !isCarried {
					inner.redirect(body.Params[i].Out(0), inner.add(handle(arg.Node, arg.Node.State)))
				}
			}
			bindHandlesIn(body, inner)
		}
		if !n.IsConditional() {
			return
		}
		for i, first := range n.Bodies[0].Results {
			givesTheSame := func(body *graph.Graph) bool { return body.Results[i].Node.State == first.Node.State }
			if first.Node.Op == graph.HandleOp && all(n.Bodies, givesTheSame) {
				r.redirect(n.Out(i), r.add(handle(first.Node, first.Node.State)))
			}
		}
	})
}

func handle(origin *graph.Node, state *graph.State) *graph.Node {
	n := derive(origin, graph.HandleOp, nil, tensor.Spec{DType: graph.Resource})
	n.State = state
	return n
}

// recordArgs notes the inputs with which a table is made when a bundle is loaded.
func recordArgs(maker *graph.Node) {
	maker.State.Args = mapSlice(maker.Inputs, func(key graph.Edge) *graph.Literal {
		if key.Node.Op != graph.ConstOp {
			diag.Throwf("the table's empty and deleted keys must be constants")
		}
		return literalOf(key.Node)
	})
}

// literalOf returns the value of a Const node, whether it was imported or made by a pass.
func literalOf(n *graph.Node) *graph.Literal {
	if n.Outputs[0].Value != nil {
		return n.Outputs[0].Value
	}
	return n.Attrs.Literal("value")
}
