package graphpass

import (
	"cmp"
	"path"
	"slices"
	"strings"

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
	side      int // the Switch's output: 0 for false, 1 for true
	depth     int
}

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
	some := r.edgeGuard(merges[0].Inputs[0])
	choice := derive(merges[0], graph.IfOp, []graph.Edge{some.predicate})
	choice.Name = cmp.Or(strings.TrimSuffix(path.Dir(choice.Name), "."), "cond")
	r.guardOf[choice] = some.parent

	// Both branches take every argument. One that a plain Switch brings in is a value even if it was a reference.
	type argument struct {
		edge graph.Edge
		ref  bool
	}
	position := map[argument]int{}
	var params [2][]*graph.Node
	for _, side := range []int{1, 0} {
		within := r.guards[guard{some.parent, some.predicate, side, some.depth}]
		var results []graph.Edge
		for _, merge := range merges {
			taken := slices.IndexFunc(merge.Inputs, func(e graph.Edge) bool { return r.edgeGuard(e) == within })
			index := constant(merge, tensors.Scalar(int32(taken)))
			results, r.guardOf[index] = append(results, merge.Inputs[taken], index.Out(0)), within
		}
		branch := r.copier.extract(results, nil, func(e graph.Edge) (graph.Edge, bool) {
			if r.guardOf[e.Node].level() >= within.depth {
				return graph.Edge{}, false
			}
			if e.Index == graph.ControlIndex {
				if !isSwitch(e.Node) {
					choice.Control = append(choice.Control, e.Node)
				}
				return graph.Edge{}, true
			}
			arg := argument{e, e.Output().Ref}
			isEntry := isSwitch(e.Node) && r.edgeGuard(e) == within
			if isEntry {
				arg.edge = e.Node.Inputs[0]
				choice.Control = append(append(choice.Control, e.Node.Control...), r.predicateOrder(e.Node)...)
			}
			if _, known := position[arg]; !known {
				position[arg], choice.Inputs = len(params[0]), append(choice.Inputs, arg.edge)
				for i := range params {
					params[i] = append(params[i], parameter(arg.edge.Node, graph.Output{Spec: e.Output().Spec, Ref: arg.ref}))
				}
			}
			return params[side][position[arg]].Out(0), true
		})
		branch.Name = []string{"else", "then"}[side]
		choice.Bodies = append(choice.Bodies, branch)
	}
	choice.Bodies[0].Params, choice.Bodies[1].Params = params[1], params[0]

	for _, merge := range merges {
		first := len(choice.Outputs)
		choice.Outputs = append(choice.Outputs, merge.Outputs...)
		becomeIdentity(merge, choice.Out(first), choice.Out(first+1))
		merge.Control = slices.DeleteFunc(merge.Control, func(n *graph.Node) bool { return r.guardOf[n].level() >= some.depth })
	}
}

// predicateOrder returns the copy of the predicate that a Switch reads, if there is one: it may have control inputs.
func (r *conditionalRaiser) predicateOrder(switchNode *graph.Node) []*graph.Node {
	if predicate := switchNode.Inputs[1]; predicate != r.origin(predicate) {
		return []*graph.Node{predicate.Node}
	}
	return nil
}
