package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
)

// prune drops the nodes, loop variables, arguments and results that neither the graph's results nor
// an effect need. Functions that were traced for training carry many.
func prune(top *graph.Graph) {
	eachBodyFirst(top, bypassUnchanged)
	l := liveness{nodes: map[*graph.Node]bool{}, slots: map[slot]bool{}, owners: map[*graph.Node]slot{}}
	l.findEffects(top)
	l.pending = append(l.pending, top.Results...)
	l.spread()
	eachBodyFirst(top, func(g *graph.Graph) {
		rewrite(g, func(r *rewriter, n *graph.Node) {
			if !l.nodes[n] {
				return
			}
			if len(n.Bodies) > 0 {
				keepOnly(r, n, l.live(n, argument, len(n.Args())), l.live(n, output, len(n.Outputs)))
			}
			r.keep(n)
		})
	})
}

// bypassUnchanged lets users take a value directly where a loop or conditional only passes it on.
// In a loop, such a variable becomes an invariant.
func bypassUnchanged(g *graph.Graph) {
	rewrite(g, func(r *rewriter, n *graph.Node) {
		r.keep(n)
		if len(n.Bodies) == 0 {
			return
		}
		position := map[*graph.Node]int{}
		for _, body := range n.ResultBodies() {
			for i, param := range body.Params {
				position[param] = i
			}
		}
		var changed, unchanged []int
		for i := range n.Outputs {
			arg, isParam := position[n.ResultBodies()[0].Results[i].Node]
			if isParam && (arg == i || n.IsConditional()) &&
				all(n.ResultBodies(), func(body *graph.Graph) bool { return body.Results[i].Node == body.Params[arg] }) {
				r.redirect(n.Out(i), n.Args()[arg])
				unchanged = append(unchanged, i)
			} else {
				changed = append(changed, i)
			}
		}
		args := ir.Axes(0, len(n.Args()))
		if n.Op == graph.WhileOp {
			args = slices.Concat(changed, unchanged, args[len(n.Outputs):])
		}
		keepOnly(r, n, args, changed)
	})
}

// keepOnly leaves a node with bodies with the given arguments and outputs, in the given order.
func keepOnly(r *rewriter, n *graph.Node, args, outputs []int) {
	selectors := n.Inputs[:len(n.Inputs)-len(n.Args())]
	n.Inputs = slices.Concat(selectors, ir.Pick(n.Args(), args))
	for _, body := range n.Bodies {
		body.Params = ir.Pick(body.Params, args)
	}
	for _, body := range n.ResultBodies() {
		body.Results = ir.Pick(body.Results, outputs)
	}
	n.Outputs = ir.Pick(n.Outputs, outputs)
	for now, before := range outputs {
		if now != before {
			r.redirect(n.Out(before), n.Out(now))
		}
	}
}

// slot is one argument or output of a node with bodies.
type slot struct {
	node  *graph.Node
	side  side
	index int
}

type side int

const (
	argument side = iota
	output
)

type liveness struct {
	nodes   map[*graph.Node]bool
	slots   map[slot]bool
	owners  map[*graph.Node]slot // of each body's parameters
	pending []graph.Edge
}

// findEffects marks the nodes with effects, and those that contain them. It reports whether there are any.
func (l *liveness) findEffects(g *graph.Graph) (found bool) {
	for _, n := range g.Nodes {
		mustRun := hasEffect(n)
		for _, body := range n.Bodies {
			for i, param := range body.Params {
				l.owners[param] = slot{n, argument, i}
			}
			mustRun = l.findEffects(body) || mustRun
		}
		if mustRun {
			found, l.pending = true, append(l.pending, n.Out(graph.ControlIndex))
		}
	}
	return found
}

func (l *liveness) spread() {
	for len(l.pending) > 0 {
		edge := l.pending[len(l.pending)-1]
		l.pending = l.pending[:len(l.pending)-1]
		n := edge.Node
		if owner, isParam := l.owners[n]; isParam {
			l.markSlot(owner)
		}
		if len(n.Bodies) > 0 && edge.Index != graph.ControlIndex {
			l.markSlot(slot{n, output, edge.Index})
		}
		if l.nodes[n] {
			continue
		}
		l.nodes[n] = true
		switch {
		case n.Op == graph.WhileOp:
			l.pending = append(l.pending, n.Bodies[0].Results[0])
		case n.IsConditional():
			l.pending = append(l.pending, n.Inputs[0])
		default:
			l.pending = append(l.pending, n.Inputs...)
		}
	}
}

func (l *liveness) markSlot(s slot) {
	if l.slots[s] {
		return
	}
	l.slots[s] = true
	if s.side == argument {
		l.pending = append(l.pending, s.node.Args()[s.index])
	} else {
		for _, body := range s.node.ResultBodies() {
			l.pending = append(l.pending, body.Results[s.index])
		}
	}
	// A loop variable is an argument and an output at once.
	if s.node.Op == graph.WhileOp && s.index < len(s.node.Outputs) {
		l.markSlot(slot{s.node, argument, s.index})
		l.markSlot(slot{s.node, output, s.index})
	}
}

func (l *liveness) live(n *graph.Node, side side, count int) []int {
	return positionsWhere(count, func(i int) bool { return l.slots[slot{n, side, i}] })
}
