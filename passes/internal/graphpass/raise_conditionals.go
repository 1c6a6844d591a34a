package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// In TF1 a Switch sends its value to one of two outputs, whatever depends on the other output is
// dead, and a Merge passes on the input that is alive.

// guard says when a value is alive: when its parent is, and the predicate picks this side. The nil
// guard always holds. Equal guards are the same pointer.
type guard struct {
	parent    *guard
	predicate graph.Edge
	side      int
	depth     int
}

// The outputs of a Switch.
const falseSide, trueSide = 0, 1

func (g *guard) level() int {
	if g == nil {
		return 0
	}
	return g.depth
}

// raiseConditionals turns Switches and Merges into Ifs. It leaves those that form no conditional for
// check-support to report.
func raiseConditionals(top *graph.Graph) {
	var c copier
	eachBodyFirst(top, func(g *graph.Graph) {
		if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return isFlowOp(n, "Merge") }) {
			return
		}
		r := conditionalRaiser{copier: &c, guards: map[guard]*guard{}, guardOf: map[*graph.Node]*guard{}}
		mergesByDepth := r.findGuards(g)
		for _, merges := range slices.Backward(mergesByDepth) {
			for _, group := range r.group(merges) {
				r.raise(group)
			}
		}
		g.Nodes = graph.Needed(g.Roots(), nil)
	})
}

type conditionalRaiser struct {
	copier  *copier
	guards  map[guard]*guard
	guardOf map[*graph.Node]*guard // under which the node runs
	origins map[*graph.Node]graph.Edge
}

// edgeGuard returns the guard under which an edge is alive.
func (r *conditionalRaiser) edgeGuard(e graph.Edge) *guard {
	parent := r.guardOf[e.Node]
	if !isSwitch(e.Node) || e.Index == graph.ControlIndex {
		return parent
	}
	key := guard{parent: parent, predicate: r.origin(e.Node.Inputs[1]), side: e.Index, depth: parent.level() + 1}
	if key.depth > limits.Nesting {
		diag.Throw(tooDeep())
	}
	if r.guards[key] == nil {
		r.guards[key] = &key
	}
	return r.guards[key]
}

// origin looks through Identity nodes, since tf.cond gives its Switches different copies of one predicate.
func (r *conditionalRaiser) origin(e graph.Edge) graph.Edge {
	if origin, ok := r.origins[e.Node]; ok {
		return origin
	}
	return e
}

// findGuards gives each node its guard, and returns the Merges that end a conditional, by its depth.
func (r *conditionalRaiser) findGuards(g *graph.Graph) (mergesByDepth [][]*graph.Node) {
	r.origins = map[*graph.Node]graph.Edge{}
	for _, n := range g.Nodes {
		if isFlowOp(n, "Merge") && len(n.Inputs) == 1 {
			becomeIdentity(n, n.Inputs[0], constant(n, tensors.Scalar(int32(0))).Out(0))
		}
		if isFlowOp(n, "Merge") && len(n.Inputs) == 2 {
			first, second := r.edgeGuard(n.Inputs[0]), r.edgeGuard(n.Inputs[1])
			if first != nil && second != nil && first != second &&
				first.parent == second.parent && first.predicate == second.predicate {
				for len(mergesByDepth) < first.depth {
					mergesByDepth = append(mergesByDepth, nil)
				}
				r.guardOf[n], mergesByDepth[first.depth-1] = first.parent, append(mergesByDepth[first.depth-1], n)
				continue
			}
		}
		if n.Op == "Identity" && !n.Inputs[0].Output().Ref {
			r.origins[n] = r.origin(n.Inputs[0])
		}
		for edge := range n.Dependencies {
			if inner := r.edgeGuard(edge); inner.level() > r.guardOf[n].level() {
				r.guardOf[n] = inner
			}
		}
	}
	return mergesByDepth
}

// group puts Merges together if their branches share any work, which must not be done twice.
func (r *conditionalRaiser) group(merges []*graph.Node) [][]*graph.Node {
	var sets unionFind[*graph.Node]
	owner := map[*graph.Node]*graph.Node{}
	for _, merge := range merges {
		for _, input := range merge.Inputs {
			side := r.edgeGuard(input)
			reached := graph.Needed([]graph.Edge{input}, func(e graph.Edge) bool {
				if r.guardOf[e.Node] != side || r.isPivot(e.Node) {
					return true
				}
				if other := owner[e.Node]; other != nil {
					sets.join(other, merge)
				}
				return owner[e.Node] != nil
			})
			for _, n := range reached {
				owner[n] = merge
			}
		}
	}
	var groups [][]*graph.Node
	position := map[*graph.Node]int{}
	for _, merge := range merges {
		if _, ok := position[sets.find(merge)]; !ok {
			position[sets.find(merge)], groups = len(groups), append(groups, nil)
		}
		at := position[sets.find(merge)]
		groups[at] = append(groups[at], merge)
	}
	return groups
}

// isPivot reports whether a node merely ties others to a branch. An optimiser may have shared it
// between conditionals that follow each other.
func (r *conditionalRaiser) isPivot(n *graph.Node) bool {
	return n.Op == "Identity" && isSwitch(n.Inputs[0].Node) && len(n.Control) == 0
}

// raise makes one If, and turns the Merges into identities of its outputs.
func (r *conditionalRaiser) raise(merges []*graph.Node) {
	either := *r.edgeGuard(merges[0].Inputs[0])
	choice := derive(merges[0], graph.IfOp, []graph.Edge{either.predicate})
	choice.Name, r.guardOf[choice] = scopeName(choice, "cond"), either.parent
	args := branchArgs{choice: choice, positions: map[branchArg]int{}}
	for _, side := range []int{trueSide, falseSide} {
		either.side = side
		choice.Bodies = append(choice.Bodies, r.branch(merges, r.guards[either], &args))
	}
	choice.Bodies[0].Name, choice.Bodies[0].Params = "then", args.params[trueSide]
	choice.Bodies[1].Name, choice.Bodies[1].Params = "else", args.params[falseSide]

	isInside := func(n *graph.Node) bool { return r.guardOf[n].level() >= either.depth }
	for _, merge := range merges {
		first := len(choice.Outputs)
		choice.Outputs = append(choice.Outputs, merge.Outputs...)
		becomeIdentity(merge, choice.Out(first), choice.Out(first+1))
		merge.Control = slices.DeleteFunc(merge.Control, isInside)
	}
}

// branch copies what runs under one guard. For each Merge it returns a value, and that value's index.
func (r *conditionalRaiser) branch(merges []*graph.Node, within *guard, args *branchArgs) *graph.Graph {
	var results []graph.Edge
	for _, merge := range merges {
		taken := slices.IndexFunc(merge.Inputs, func(e graph.Edge) bool { return r.edgeGuard(e) == within })
		index := constant(merge, tensors.Scalar(int32(taken)))
		results, r.guardOf[index] = append(results, merge.Inputs[taken], index.Out(0)), within
	}
	choice := args.choice
	return r.copier.extract(results, nil, func(e graph.Edge) (graph.Edge, bool) {
		switch {
		case r.guardOf[e.Node].level() >= within.depth:
			return graph.Edge{}, false
		case e.Index == graph.ControlIndex:
			if !isSwitch(e.Node) {
				choice.Control = append(choice.Control, e.Node)
			}
			return graph.Edge{}, true
		case isSwitch(e.Node) && r.edgeGuard(e) == within:
			choice.Control = append(append(choice.Control, e.Node.Control...), r.predicateOrder(e.Node)...)
			return args.param(within.side, e.Node.Inputs[0], *e.Output()), true
		}
		return args.param(within.side, e, *e.Output()), true
	})
}

// branchArgs gathers an If's arguments. Both branches take all of them.
type branchArgs struct {
	choice    *graph.Node
	positions map[branchArg]int
	params    [2][]*graph.Node // by side
}

// branchArg tells a reference that a RefSwitch brings in from its value, which a plain Switch does.
type branchArg struct {
	edge graph.Edge
	ref  bool
}

// param returns the parameter by which one branch sees an edge from outside.
func (a *branchArgs) param(side int, edge graph.Edge, seenAs graph.Output) graph.Edge {
	arg := branchArg{edge, seenAs.Ref}
	if _, known := a.positions[arg]; !known {
		a.positions[arg], a.choice.Inputs = len(a.params[side]), append(a.choice.Inputs, edge)
		for i := range a.params {
			a.params[i] = append(a.params[i], parameter(edge.Node, seenAs))
		}
	}
	return a.params[side][a.positions[arg]].Out(0)
}

// predicateOrder returns the copy of the predicate that a Switch reads, if there is one: it may have control inputs.
func (r *conditionalRaiser) predicateOrder(switchNode *graph.Node) []*graph.Node {
	if predicate := switchNode.Inputs[1]; predicate != r.origin(predicate) {
		return []*graph.Node{predicate.Node}
	}
	return nil
}
