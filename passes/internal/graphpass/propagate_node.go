package graphpass

import (
	"errors"
	"slices"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// The reasons to run on the host that don't come from an op's row.
const (
	whyDynamic = "the shape of an input is known only at run time"
	whyStrings = "it works on strings"
	whyFails   = "it fails if it runs"
)

// node adds a node without bodies to g, or what replaces it, and returns the edges for its outputs.
func (s *specialiser) node(g *graph.Graph, n *graph.Node) []graph.Edge {
	switch n.Op {
	case graph.ConstOp:
		atNode(n, func() { resolveConstant(n) })
		return keep(g, n)
	case graph.ReadOp:
		return keep(g, readOrFreeze(n))
	case graph.WriteOp:
		if n.State.Mutable {
			add(g, n)
		}
		return nil
	}
	definition, supported := ops.Lookup(n.Op)
	if !supported || definition.Refusal != "" {
		return keep(g, n)
	}
	inputs := mapSlice(n.Inputs, s.factOn)
	lowered := s.tryLowering(n, definition, inputs)
	var folded []graph.Edge
	if lowered != nil {
		folded = s.foldLowered(g, n, definition, lowered, inputs)
	} else if n.Failure == nil {
		if folded = s.foldOnHost(g, n, definition); folded == nil {
			s.infer(n, definition, inputs)
		}
	}
	if s.observe != nil {
		s.observe(n, lowered)
	}
	switch {
	case folded != nil:
		return folded
	case lowered != nil && lowered.usesStrings():
		n.Why = whyStrings
	case lowered != nil:
		lowered.attachTo(n)
	}
	return mapSlice(keep(g, n), func(e graph.Edge) graph.Edge {
		if known := s.known[e]; known.Complete() {
			return add(g, constant(n, tensors.FromInts(e.Output().DType, known.Values, e.Output().Shape...)))
		}
		return e
	})
}

// resolveConstant gives an imported constant its Value, and decides whether it is a weight.
func resolveConstant(n *graph.Node) {
	if output := &n.Outputs[0]; output.Value == nil {
		output.Value = literalOf(n)
		output.Weight = output.DType.Valid() && !isBakeable(output.Value)
	}
}

// mostBaked is the size up to which a constant is taken for part of the program, and not for a weight.
const mostBaked = 16

func isBakeable(value *graph.Literal) bool {
	return value.Spec.Shape.Size() <= mostBaked || tensors.Uniform(diag.Must(value.Tensor()))
}

// readOrFreeze turns the read of a variable that nothing writes into a weight.
func readOrFreeze(read *graph.Node) *graph.Node {
	variable := read.State
	initial, err := variable.Initial()
	switch {
	case err != nil:
		read.Failure = err
	case variable.Mutable:
	case initial != nil:
		return constantLike(read, graph.Output{Value: initial, Weight: true})
	default:
		read.Failure = diag.Errorf("variable %q is read, but the model gives it no value", variable.Name()).
			WithHint("export a SavedModel with its checkpoint, or freeze the graph's variables into constants")
	}
	atNode(read, func() { read.Outputs[0].Spec = variable.Spec() })
	return read
}

// tryLowering lowers a node and sets the types of its outputs, or else records why it can't.
func (s *specialiser) tryLowering(n *graph.Node, definition row.Row, inputs []fact) *lowering {
	n.Why = definition.Why
	if definition.Lower == nil || !all(n.Outputs, isTensor) ||
		!all(inputs, func(input fact) bool { return isTensor(input.Output) }) {
		return nil
	}
	if !all(inputs, func(input fact) bool { return input.Static() }) {
		n.Why = whyDynamic
		return nil
	}
	lowered, err := lower(row.SiteOf(n), inputs)
	if declined, ok := errors.AsType[*row.Declined](err); ok {
		n.Why, n.Wants = declined.Reason, declined.Wants
		return nil
	} else if err != nil {
		n.Why, n.Failure = whyFails, err
		return nil
	}
	n.Why = ""
	for i, result := range lowered.code.Results {
		n.Outputs[i] = graph.Output{Spec: row.SpecOf(result.Type, n.Outputs[i].DType)}
	}
	return lowered
}

// foldLowered works out which of a lowered node's outputs are known. It returns the edges that replace
// the node, or nil if it stays. A large constant, or one made from weights, stays: it gets a Value that
// is computed only if something demands it, and is otherwise computed inside the clusters that use it.
func (s *specialiser) foldLowered(g *graph.Graph, n *graph.Node, definition row.Row, lowered *lowering, inputs []fact,
) []graph.Edge {
	args := ir.Pick(inputs, lowered.args)
	if definition.Effect != row.Pure && definition.Effect != row.Checks && definition.Effect != row.Updates {
		return nil
	}
	if passed, ok := lowered.passedOn(n); ok {
		return passed
	}
	if !all(args, func(arg fact) bool { return arg.Value != nil }) {
		s.setKnown(n, s.partlyEvaluate(lowered.code, args))
		return nil
	}
	fromWeights := slices.ContainsFunc(args, func(arg fact) bool { return arg.Weight })
	values := mapSlice(args, func(arg fact) *graph.Literal { return arg.Value })
	evaluate := sync.OnceValues(func() (results []*tensor.Tensor, err error) {
		defer diag.Catch(&err)
		return interp.Run(s.env.Context, lowered.code, interp.Env{}, mapSlice(values, loadForIR)...)
	})
	isSmall := !fromWeights && all(n.Outputs, func(output graph.Output) bool { return output.Shape.Size() <= mostBaked })
	if isSmall || definition.Effect == row.Checks {
		if _, n.Failure = evaluate(); n.Failure != nil {
			return nil
		}
	}
	for i := range n.Outputs {
		spec, place := n.Outputs[i].Spec, n.Place
		n.Outputs[i].Weight = fromWeights
		n.Outputs[i].Value = graph.NewLiteral(spec, func() (*tensor.Tensor, error) {
			results, err := evaluate()
			if err != nil {
				return nil, diag.At(err, "%s", place())
			}
			return row.FromIR(results[i], spec.DType), nil
		}, values...)
	}
	if isSmall || definition.Effect == row.Checks {
		return replaceWithConstants(g, n)
	}
	return nil
}

func loadForIR(value *graph.Literal) *tensor.Tensor { return row.ToIR(diag.Must(value.Tensor())) }

func replaceWithConstants(g *graph.Graph, n *graph.Node) []graph.Edge {
	return mapSlice(n.Outputs, func(output graph.Output) graph.Edge { return add(g, constantLike(n, output)) })
}

// foldOnHost runs a host op whose inputs are constants or frozen tables. It returns nil if the node stays.
func (s *specialiser) foldOnHost(g *graph.Graph, n *graph.Node, definition row.Row) []graph.Edge {
	isFixed := func(e graph.Edge) bool {
		return e.Output().Value != nil || e.Node.Op == graph.HandleOp && e.Node.State.IsTable && !e.Node.State.Mutable
	}
	if definition.Effect == row.Varies || writesState(n) || !all(n.Inputs, isFixed) || !all(n.Outputs, isTensor) {
		return nil
	}
	var results []*tensor.Tensor
	n.Failure = diag.Try(func() {
		args := mapSlice(n.Inputs, func(e graph.Edge) row.Value {
			if e.Node.Op == graph.HandleOp {
				return diag.Must(e.Node.State.Contents())
			}
			return diag.Must(e.Output().Value.Tensor())
		})
		results = mapSlice(diag.Must(diag.Must(ops.NewKernel(row.SiteOf(n))).Run(s.env, args)), asTensor)
	})
	if n.Failure != nil {
		return nil
	}
	fromWeights := slices.ContainsFunc(n.Inputs, func(e graph.Edge) bool { return e.Output().Weight })
	for i, result := range results {
		value := graph.LiteralOf(result)
		n.Outputs[i] = graph.Output{Spec: result.Spec(), Value: value, Weight: fromWeights || !isBakeable(value)}
	}
	return replaceWithConstants(g, n)
}

// infer says what can be known of a host op's outputs.
func (s *specialiser) infer(n *graph.Node, definition row.Row, inputs []fact) {
	if definition.Infer == nil {
		return
	}
	inference := &row.Inference{
		Site: row.SiteOf(n),
		Inputs: mapSlice(inputs, func(input fact) row.Fact {
			return row.Fact{Spec: input.Spec, Known: input.elements(), List: input.List}
		}),
		Outputs: mapSlice(n.Outputs, func(output graph.Output) row.Fact {
			return row.Fact{Spec: tensor.Spec{DType: output.DType, UnknownRank: true}}
		}),
	}
	for i, input := range n.Inputs {
		if input.Node.Op == graph.HandleOp {
			inference.Inputs[i].State = input.Node.State
		}
	}
	// Shapes that don't fit together are for the kernel to report, with their real sizes.
	if diag.Try(func() { definition.Infer(inference) }) != nil {
		return
	}
	for i, inferred := range inference.Outputs {
		inferred.DType = n.Outputs[i].DType
		n.Outputs[i] = graph.Output{Spec: withRecorded(inferred.Spec, n.Outputs[i].Spec), List: inferred.List}
	}
	s.setKnown(n, mapSlice(inference.Outputs, func(inferred row.Fact) *row.Partial { return inferred.Known }))
}

// setKnown records the known elements of a node's outputs.
func (s *specialiser) setKnown(n *graph.Node, known []*row.Partial) {
	for i, elements := range known {
		if spec := n.Outputs[i].Spec; elements != nil && spec.Static() && len(elements.Known) == spec.Shape.Size() {
			s.known[n.Out(i)] = elements
		}
	}
}
