package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// listsToTensors holds a list in one tensor, with a row for each element, if its length and the shape
// of its elements are fixed. The ops on it can then be compiled, and so can the loops that fill it.
//
// The values that one list goes through form a family, which changes as a whole. A family that a
// loop on the host writes stays a list, because writing one row of a tensor there would copy them all.
func listsToTensors(top *graph.Graph) {
	l := listPlan{
		elements: map[graph.Edge]*listElements{}, lowered: map[*graph.Node]*lowering{},
		blocks: map[any][]any{}, blocked: map[any]bool{},
	}
	var lists []graph.Edge
	eachValue(top, func(e graph.Edge) {
		if e.Output().DType == graph.Variant {
			lists = append(lists, e)
		}
	})
	if len(lists) == 0 {
		return
	}
	top.Walk(l.joinFamilies)
	for _, list := range lists {
		l.noteElements(list)
	}
	for _, edge := range slices.Concat(top.Results, mapSlice(top.Params, firstOutput)) {
		l.pending = append(l.pending, l.families.find(edge))
	}
	l.findObstacles(top, nil)
	l.spread()

	for n, lowered := range l.lowered {
		if !l.blocked[n] {
			lowered.attachTo(n)
		}
	}
	for _, list := range lists {
		if spec, ok := l.stacked(list); ok && !l.blocked[l.families.find(list)] {
			*list.Output() = graph.Output{Spec: spec}
		}
	}
	dropPassThroughs(top)
}

func firstOutput(n *graph.Node) graph.Edge { return n.Out(0) }

// eachValue visits every parameter and output, inside bodies too.
func eachValue(top *graph.Graph, visit func(graph.Edge)) {
	eachBodyFirst(top, func(g *graph.Graph) {
		for _, n := range slices.Concat(g.Params, g.Nodes) {
			for i := range n.Outputs {
				visit(n.Out(i))
			}
		}
	})
}

type listPlan struct {
	families unionFind[graph.Edge]
	elements map[graph.Edge]*listElements // by family
	lowered  map[*graph.Node]*lowering
	// A family (an Edge) or a node is blocked if it must stay on the host, and then blocks others.
	blocks  map[any][]any
	blocked map[any]bool
	pending []any
}

// listElements is what a family's elements have in common.
type listElements struct {
	spec    tensor.Spec
	written bool // so that spec is more than what was declared
}

func listsAmong(edges []graph.Edge) []graph.Edge {
	return slices.DeleteFunc(slices.Clone(edges), func(e graph.Edge) bool { return e.Output().DType != graph.Variant })
}

func (l *listPlan) joinFamilies(n *graph.Node) {
	join := func(a, b graph.Edge) {
		if a.Output().DType == graph.Variant || b.Output().DType == graph.Variant {
			l.families.join(a, b)
		}
	}
	if len(n.Bodies) == 0 {
		lists := listsAmong(slices.Concat(n.Inputs, n.Outs()))
		for _, list := range lists {
			join(lists[0], list)
		}
	}
	for _, body := range n.Bodies {
		for i, arg := range n.Args() {
			join(arg, body.Params[i].Out(0))
		}
	}
	for _, body := range n.ResultBodies() {
		for i, result := range body.Results {
			join(n.Out(i), result)
			if n.Op == graph.WhileOp {
				join(n.Out(i), n.Inputs[i])
			}
		}
	}
}

func (l *listPlan) noteElements(edge graph.Edge) {
	family, list := l.families.find(edge), edge.Output().List
	if list == nil || list.Length == tensor.Unknown {
		l.pending = append(l.pending, family)
		return
	}
	switch known, isWritten := l.elements[family], list.Written != nil; {
	case known == nil, isWritten && !known.written:
		l.elements[family] = &listElements{spec: list.Element(), written: isWritten}
	case isWritten == known.written:
		known.spec = graph.Widen(known.spec, list.Element())
	}
}

// stacked returns the spec that a value has if its family becomes tensors, and whether that is numeric.
func (l *listPlan) stacked(edge graph.Edge) (tensor.Spec, bool) {
	output := edge.Output()
	if output.DType != graph.Variant {
		return output.Spec, isNumeric(output.Spec)
	}
	elements := l.elements[l.families.find(edge)]
	if output.List == nil || elements == nil || elements.spec.UnknownRank {
		return tensor.Spec{}, false
	}
	spec := tensor.Spec{DType: elements.spec.DType, Shape: slices.Concat([]int{output.List.Length}, elements.spec.Shape)}
	return spec, isNumeric(spec)
}

// findObstacles notes what blocks what, in a graph that is a body of owner.
func (l *listPlan) findObstacles(g *graph.Graph, owner *graph.Node) {
	for _, n := range g.Nodes {
		edges := slices.Concat(n.Inputs, n.Outs())
		for _, body := range n.Bodies {
			l.findObstacles(body, n)
			edges = append(edges, body.Results...)
		}
		lists := listsAmong(edges)
		fits := all(edges, func(e graph.Edge) bool {
			_, ok := l.stacked(e)
			return ok
		})
		switch {
		case len(n.Bodies) > 0:
		case len(lists) > 0:
			fits = fits && l.lower(n)
		default:
			fits = n.IsConstant() || n.Code != nil && !standsAlone(n)
		}
		if !fits {
			l.pending = append(l.pending, n)
		}
		if owner != nil {
			l.blocks[n] = append(l.blocks[n], owner)
		}
		for _, list := range lists {
			family := l.families.find(list)
			l.blocks[family] = append(l.blocks[family], n)
			if _, ok := l.stacked(list); !ok {
				l.pending = append(l.pending, family)
			}
			if len(n.Bodies) == 0 || n.Op == graph.WhileOp && list.Node == n {
				l.blocks[n] = append(l.blocks[n], family)
			}
		}
	}
}

// lower lowers an op as if its lists were tensors, and reports whether that went well.
func (l *listPlan) lower(n *graph.Node) bool {
	site := row.SiteOf(n)
	for i, output := range n.Outputs {
		if output.DType == graph.Variant {
			spec, _ := l.stacked(n.Out(i))
			site.OutputTypes[i] = spec.DType
			site.Attrs = withAttr(site.Attrs, row.ListShapeAttr, graph.ShapeAttr{Dims: spec.Shape})
		}
	}
	lowered, err := lower(site, mapSlice(n.Inputs, func(e graph.Edge) fact {
		input := outputFact(e)
		input.Spec, _ = l.stacked(e)
		return input
	}))
	if err != nil || lowered.usesStrings() {
		return false
	}
	for i, result := range lowered.code.Results {
		if spec, _ := l.stacked(n.Out(i)); !result.Type.Equal(row.IRType(spec)) {
			return false
		}
	}
	l.lowered[n] = lowered
	return true
}

func (l *listPlan) spread() {
	for len(l.pending) > 0 {
		item := l.pending[len(l.pending)-1]
		l.pending = l.pending[:len(l.pending)-1]
		if !l.blocked[item] {
			l.blocked[item], l.pending = true, append(l.pending, l.blocks[item]...)
		}
	}
}

// dropPassThroughs removes the ops that only turned a tensor into a list or back.
func dropPassThroughs(top *graph.Graph) {
	eachBodyFirst(top, func(g *graph.Graph) {
		rewrite(g, func(r *rewriter, n *graph.Node) {
			if n.Code != nil && len(n.Code.Values) == 0 && len(n.Inputs) == 1 && len(n.Outputs) == 1 &&
				graph.SameSpec(n.Inputs[0].Output().Spec, n.Outputs[0].Spec) {
				r.redirect(n.Out(0), n.Inputs[0])
			} else {
				r.keep(n)
			}
		})
	})
	prune(top)
}
