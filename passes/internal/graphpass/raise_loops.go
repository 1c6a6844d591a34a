package graphpass

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
)

// A TF1 loop is a cycle in the graph, for each of its variables:
//
//	Enter → Merge → Switch:1 → (body) → NextIteration → Merge
//	        Merge → (condition) → LoopCond → Switch:0 → Exit
//
// and an Enter without a Merge brings in an invariant.

// isFlowOp reports whether a node is one of TF1's control flow ops, for values or for references.
func isFlowOp(n *graph.Node, op string) bool { return strings.TrimPrefix(n.Op, "Ref") == op }

func isSwitch(n *graph.Node) bool { return isFlowOp(n, "Switch") }

// becomeIdentity makes a node pass on other values, so that its users need not be found.
func becomeIdentity(n *graph.Node, inputs ...graph.Edge) {
	n.Op, n.Inputs = "IdentityN", inputs
}

// scopeName returns the name of the scope that a node is in, by which users know a loop or a conditional.
func scopeName(n *graph.Node, fallback string) string {
	if slash := strings.LastIndexByte(n.Name, '/'); slash > 0 {
		return n.Name[:slash]
	}
	return fallback
}

// raiseLoops turns each TF1 loop into a While.
func raiseLoops(top *graph.Graph) {
	var c copier
	eachBodyFirst(top, func(g *graph.Graph) {
		loops := findLoops(g)
		for _, loop := range loops {
			atNode(loop.condition, func() { loop.raise(&c) })
		}
		if len(loops) > 0 {
			g.Nodes = graph.Needed(g.Roots(), nil)
		}
	})
	// The later passes rely on a graph without cycles.
	top.Walk(func(n *graph.Node) {
		if isFlowOp(n, "NextIteration") {
			diag.Throw(diag.At(diag.Errorf("it is not part of a whole loop").
				WithHint("a feed or a fetch can't lie inside a loop"), "%s", n.Place()))
		}
	})
}

type frameLoop struct {
	condition *graph.Node // the LoopCond
	exits     []*graph.Node
	depth     int
}

// findLoops returns a graph's loops, the innermost first.
func findLoops(g *graph.Graph) []*frameLoop {
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == "LoopCond" }) {
		return nil
	}
	var loops []*frameLoop
	byCondition := map[*graph.Node]*frameLoop{}
	depths := map[*graph.Node]int{} // of the frame that a node's outputs are in
	for _, n := range g.Nodes {
		depth := 0
		for edge := range n.Dependencies {
			depth = max(depth, depths[edge.Node])
		}
		switch {
		case depth > limits.Nesting:
			diag.Throw(tooDeep())
		case isFlowOp(n, "Enter"):
			depth++
		case n.Op == "LoopCond":
			byCondition[n] = &frameLoop{condition: n, depth: depth}
			loops = append(loops, byCondition[n])
		case isFlowOp(n, "Exit"):
			depth--
			if from := n.Inputs[0]; isSwitch(from.Node) && from.Index == 0 && byCondition[from.Node.Inputs[1].Node] != nil {
				loop := byCondition[from.Node.Inputs[1].Node]
				loop.exits = append(loop.exits, n)
			}
		}
		depths[n] = depth
	}
	slices.SortStableFunc(loops, func(a, b *frameLoop) int { return cmp.Compare(b.depth, a.depth) })
	return loops
}

// raise makes the While, and turns the Enters and Exits into identities on either side of it.
func (l *frameLoop) raise(c *copier) {
	merges, enters := l.findVariables()
	while := derive(l.condition, graph.WhileOp, nil)
	while.Name = scopeName(while, "while")

	// Each variable is known inside the loop by its Merge, and each invariant by its Enter.
	sources := slices.Concat(merges, enters)
	position := make(map[*graph.Node]int, len(sources))
	var next []graph.Edge
	for i, source := range sources {
		position[source] = i
		enter := source
		if i < len(merges) {
			enter, next = source.Inputs[0].Node, append(next, source.Inputs[1].Node.Out(0))
			while.Outputs = append(while.Outputs, source.Outputs[0])
		}
		while.Inputs = append(while.Inputs, enter.Out(0))
	}
	for _, merge := range merges {
		becomeIdentity(merge.Inputs[1].Node, merge.Inputs[1].Node.Inputs...)
	}
	becomeIdentity(l.condition, l.condition.Inputs...)

	for i, results := range [][]graph.Edge{{l.condition.Out(0)}, next} {
		params := mapSlice(sources, func(source *graph.Node) *graph.Node { return parameter(source, source.Outputs[0]) })
		body := c.extract(results, nil, func(e graph.Edge) (graph.Edge, bool) {
			source := e.Node
			if l.isSwitch(source) {
				source = source.Inputs[0].Node
			}
			if at, ok := position[source]; ok {
				return params[at].Out(0), true
			}
			return graph.Edge{}, e.Node == l.condition && e.Index == graph.ControlIndex
		})
		body.Name, body.Params = []string{"cond", "body"}[i], params
		while.Bodies = append(while.Bodies, body)
	}

	for _, exit := range l.exits {
		becomeIdentity(exit, while.Out(position[exit.Inputs[0].Node.Inputs[0].Node]))
		exit.Control = nil
	}
	for _, input := range while.Inputs {
		becomeIdentity(input.Node, input.Node.Inputs...)
	}
}

func (l *frameLoop) isSwitch(n *graph.Node) bool {
	return isSwitch(n) && n.Inputs[1].Node == l.condition
}

// findVariables returns the Merges of the loop's variables, each with its Enter as its first input,
// and the Enters of its invariants. The loops inside it must have been raised.
func (l *frameLoop) findVariables() (merges, invariants []*graph.Node) {
	roots := []graph.Edge{l.condition.Out(0)}
	for _, exit := range l.exits {
		roots = append(roots, exit.Inputs[0])
	}
	inside := graph.Needed(roots, func(e graph.Edge) bool { return isFlowOp(e.Node, "Enter") })
	isVariable := func(n *graph.Node) bool {
		return isFlowOp(n, "Merge") && slices.ContainsFunc(n.Inputs, func(e graph.Edge) bool {
			return isFlowOp(e.Node, "NextIteration")
		})
	}
	seen := map[*graph.Node]bool{}
	for _, n := range inside {
		if isVariable(n) {
			if isFlowOp(n.Inputs[0].Node, "NextIteration") {
				slices.Reverse(n.Inputs)
			}
			if len(n.Inputs) != 2 || !isFlowOp(n.Inputs[0].Node, "Enter") {
				diag.Throwf("the loop is malformed: %s must join an Enter and a NextIteration", n.Place())
			}
			merges = append(merges, n)
			continue
		}
		if l.isSwitch(n) && !isVariable(n.Inputs[0].Node) {
			diag.Throwf("the loop is malformed: %s must switch one of its variables", n.Place())
		}
		for edge := range n.Dependencies {
			if isFlowOp(edge.Node, "Enter") && !seen[edge.Node] {
				seen[edge.Node], invariants = true, append(invariants, edge.Node)
			}
			if edge.Index > 0 && isVariable(edge.Node) {
				diag.Throwf("the loop is malformed: %s uses the value_index of one of its variables", n.Place())
			}
		}
	}
	return merges, invariants
}
