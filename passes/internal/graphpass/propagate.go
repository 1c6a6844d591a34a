package graphpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/tensor"
)

// freezingRounds bounds how often propagation starts again. A round follows when the writes of some
// state turn out to be dead, as they are in a branch for training under a constant predicate.
const freezingRounds = 4

// propagate specialises each entry for its input shapes. Afterwards every output says what is known
// of it, and a node has either Code, or constant outputs, or a reason to run on the host.
func propagate(ctx context.Context, p *program.Program) error {
	for _, entry := range p.Entries {
		entry.Generic = entry.Graph
	}
	for round := 1; ; round++ {
		err := forEntries(ctx, p, func(entry *program.Entry) {
			entry.Graph = newSpecialiser(ctx, p).entry(entry.Generic, entry.Inputs)
		})
		if err != nil || round == freezingRounds || !freezeUnwritten(p) {
			return err
		}
	}
}

// freezeUnwritten freezes the state that no entry changes after all, and reports whether there was any.
func freezeUnwritten(p *program.Program) bool {
	wasMutable := slices.DeleteFunc(slices.Clone(p.States), func(s *graph.State) bool { return !s.Mutable })
	if len(wasMutable) == 0 {
		return false
	}
	for _, state := range wasMutable {
		state.Mutable = state.Borrowed
	}
	for _, entry := range p.Entries {
		markWritten(entry.Graph)
	}
	return !all(wasMutable, func(s *graph.State) bool { return s.Mutable })
}

// specialiser makes a new graph from a generic one, which it leaves as it is: a loop's body is
// specialised again and again until the types of its variables settle.
type specialiser struct {
	env *row.Env
	// known holds what is known of the small integer values that are not wholly constant.
	known map[graph.Edge]*row.Partial
	// loopTypes holds each generic loop's last types. Starting from them keeps the cost of nested
	// loops from growing exponentially.
	loopTypes map[*graph.Node][]graph.Output
	// unrolling counts the attempts to unroll a loop that are under way, and unrolled the nodes that all have visited.
	unrolling, unrolled int
	// observe, if set, sees each node with all its inputs, once its outputs are known. lowered may be nil.
	observe func(n *graph.Node, lowered *lowering)
}

func newSpecialiser(ctx context.Context, p *program.Program) *specialiser {
	return &specialiser{
		env: compileTimeEnv(ctx, p), known: map[graph.Edge]*row.Partial{}, loopTypes: map[*graph.Node][]graph.Output{},
	}
}

// fact is what is known of a value.
type fact struct {
	graph.Output
	known *row.Partial
}

// outputFact returns what the graph itself says of an edge.
func outputFact(e graph.Edge) fact { return fact{Output: *e.Output()} }

func (s *specialiser) factOn(e graph.Edge) fact { return fact{*e.Output(), s.known[e]} }

func (s *specialiser) entry(generic *graph.Graph, inputs []tensor.Spec) *graph.Graph {
	g := s.graph(generic, mapSlice(inputs, func(spec tensor.Spec) fact { return fact{Output: graph.Output{Spec: spec}} }))
	prune(g)
	// Pruning can show that a variable comes out of a loop or conditional as it went in.
	count := len(g.Nodes)
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool {
		return n.Op == graph.WriteOp && n.Inputs[0].Node.Op == graph.ReadOp && n.Inputs[0].Node.State == n.State
	})
	if len(g.Nodes) < count {
		prune(g)
	}
	return g
}

// graph specialises a graph for its arguments. Those that are constant become constants inside it.
func (s *specialiser) graph(generic *graph.Graph, args []fact) *graph.Graph {
	g := &graph.Graph{Name: generic.Name}
	inside := make([]graph.Edge, len(args))
	for i, arg := range args {
		param := parameter(generic.Params[i], arg.Output)
		param.Outputs[0].Spec = withRecorded(arg.Spec, generic.Params[i].Outputs[0].Spec)
		g.Params, inside[i] = append(g.Params, param), param.Out(0)
		if arg.Value != nil {
			inside[i] = add(g, constantLike(param, arg.Output))
		} else if arg.known != nil {
			s.known[inside[i]] = arg.known
		}
	}
	g.Results = s.appendTo(g, generic, inside)
	return g
}

func add(g *graph.Graph, n *graph.Node) graph.Edge {
	g.Nodes = append(g.Nodes, n)
	return n.Out(0)
}

// withRecorded adds what the exporter recorded to what was inferred. In a conflict the latter wins.
func withRecorded(inferred, recorded tensor.Spec) tensor.Spec {
	if inferred.Static() || inferred.DType != recorded.DType {
		return inferred
	}
	narrowed, _ := graph.Narrow(inferred, recorded)
	return narrowed
}

// appendTo adds a generic graph's nodes to g, with args for its parameters, and returns its results.
func (s *specialiser) appendTo(g, generic *graph.Graph, args []graph.Edge) []graph.Edge {
	outputs := make(map[*graph.Node][]graph.Edge, len(generic.Params)+len(generic.Nodes))
	for i, param := range generic.Params {
		outputs[param] = args[i : i+1]
	}
	lookUp := func(e graph.Edge) graph.Edge { return outputs[e.Node][e.Index] }
	for _, original := range generic.Nodes {
		if err := s.env.Context.Err(); err != nil {
			diag.Throw(err)
		}
		if s.unrolling > 0 {
			s.unrolled++
		}
		n := *original
		n.Inputs, n.Outputs = mapSlice(n.Inputs, lookUp), slices.Clone(n.Outputs)
		switch {
		case n.Op == graph.WhileOp:
			outputs[original] = s.loop(g, &n, original)
		case n.IsConditional():
			outputs[original] = s.conditional(g, &n)
		default:
			outputs[original] = s.node(g, &n)
		}
	}
	return mapSlice(generic.Results, lookUp)
}

func keep(g *graph.Graph, n *graph.Node) []graph.Edge {
	add(g, n)
	return n.Outs()
}

// conditional replaces a node whose choice is known with the chosen body, and else specialises each.
func (s *specialiser) conditional(g *graph.Graph, n *graph.Node) []graph.Edge {
	if s.observe != nil {
		s.observe(n, nil)
	}
	if selector := n.Inputs[0].Output().Value; selector != nil {
		var chosen int
		atNode(n, func() { chosen = chosenBody(n, diag.Must(selector.Tensor())) })
		return s.appendTo(g, n.Bodies[chosen], n.Args())
	}
	s.toBool(g, n, &n.Inputs[0])
	args := mapSlice(n.Args(), s.factOn)
	n.Bodies = mapSlice(n.Bodies, func(body *graph.Graph) *graph.Graph { return s.graph(body, args) })
	for i, recorded := range n.Outputs {
		output := *n.Bodies[0].Results[i].Output()
		for _, body := range n.Bodies {
			output = widen(output, *body.Results[i].Output())
		}
		n.Outputs[i], n.Outputs[i].Spec = output, withRecorded(output.Spec, recorded.Spec)
	}
	return keep(g, n)
}

// toBool makes a predicate of a static shape the bool scalar that compiled code needs.
func (s *specialiser) toBool(g *graph.Graph, owner *graph.Node, predicate *graph.Edge) {
	want := tensor.Spec{DType: tensor.Bool}
	if spec := predicate.Output().Spec; owner.Op != graph.CaseOp && isNumeric(spec) && !graph.SameSpec(spec, want) {
		*predicate = s.node(g, derive(owner, "ToBool", []graph.Edge{*predicate}, want))[0]
	}
}

// patientRounds is how long a loop's types may take to settle before all its shapes count as unknown.
const patientRounds = 8

// loop widens the types of a loop's variables until its body keeps them.
func (s *specialiser) loop(g *graph.Graph, n, generic *graph.Node) []graph.Edge {
	args := mapSlice(n.Inputs, s.factOn)
	carried := args[:len(n.Outputs)]
	for i := range carried {
		carried[i] = fact{Output: widen(carried[i].Output, carried[i].Output)}
		if earlier := s.loopTypes[generic]; earlier != nil {
			carried[i].Output = widen(carried[i].Output, earlier[i])
		}
	}
	var body *graph.Graph
	for round, settled := 0, false; !settled; round++ {
		body, settled = s.graph(generic.Bodies[1], args), true
		for i, result := range body.Results {
			next := widen(carried[i].Output, *result.Output())
			settled = settled && sameType(next, carried[i].Output)
			carried[i].Output = next
		}
		for i := range carried {
			if !settled && round >= patientRounds {
				carried[i].Output = graph.Output{Spec: tensor.Spec{DType: carried[i].DType, UnknownRank: true}}
			}
		}
	}
	condition := s.graph(generic.Bodies[0], args)
	s.toBool(condition, n, &condition.Results[0])
	n.Bodies = []*graph.Graph{condition, body}
	s.loopTypes[generic] = mapSlice(carried, func(f fact) graph.Output { return f.Output })
	for i, recorded := range n.Outputs {
		n.Outputs[i], n.Outputs[i].Spec = carried[i].Output, withRecorded(carried[i].Spec, recorded.Spec)
	}
	if outputs, ok := s.unroll(g, n, generic); ok {
		return outputs
	}
	return keep(g, n)
}

// widen returns the type that covers two values. It is never a constant.
func widen(a, b graph.Output) graph.Output {
	output := graph.Output{Spec: graph.Widen(a.Spec, b.Spec)}
	if a.List != nil && b.List != nil && a.List.Sizing == b.List.Sizing {
		list := *a.List
		list.Declared = graph.Widen(list.Declared, b.List.Declared)
		if list.Length != b.List.Length {
			list.Length = tensor.Unknown
		}
		if list.Written == nil {
			list.Written = b.List.Written
		} else if b.List.Written != nil {
			written := graph.Widen(a.List.Element(), b.List.Element())
			list.Written = &written
		}
		output.List = &list
	}
	return output
}

func sameType(a, b graph.Output) bool {
	if a.List == nil || b.List == nil {
		return a.List == b.List && graph.SameSpec(a.Spec, b.Spec)
	}
	return a.List.Length == b.List.Length && (a.List.Written == nil) == (b.List.Written == nil) &&
		graph.SameSpec(a.List.Declared, b.List.Declared) && graph.SameSpec(a.List.Element(), b.List.Element())
}

// isTensor reports whether a value is a tensor, and not a handle or a variant.
func isTensor(output graph.Output) bool { return output.DType.Valid() }

// isNumeric reports whether an executable can hold values of a spec.
func isNumeric(spec tensor.Spec) bool {
	return spec.DType.Valid() && spec.DType != tensor.String && spec.Static()
}
