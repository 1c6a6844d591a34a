package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// evaluator runs the parts of a graph that are asked for, one node at a time. The graph's variables
// must have been threaded.
//
// Besides a row.Value, an edge may hold a *graph.Literal, which is read only when an op needs its data,
// or an error, which counts only when the value is used: a branch may well ignore it.
type evaluator struct {
	env    *row.Env
	model  *model.Model
	values map[*graph.Node][]any // a node's outputs, and last the error that it gave, or nil
	tables map[*graph.State]row.LookupTable
}

// setupTrips bounds the loops that run while a model is loaded, so that compiling always ends.
const setupTrips = 1_000_000

func newEvaluator(env *row.Env, m *model.Model) *evaluator {
	return &evaluator{env: env, model: m, values: map[*graph.Node][]any{}, tables: map[*graph.State]row.LookupTable{}}
}

// demand returns the value on an edge of the top-level graph, or throws.
func (e *evaluator) demand(edge graph.Edge) any {
	for _, n := range graph.Needed([]graph.Edge{edge}, func(from graph.Edge) bool { return e.values[from.Node] != nil }) {
		e.evaluate(n)
	}
	return succeeded(e.valueOn(edge))
}

func (e *evaluator) valueOn(edge graph.Edge) any {
	values := e.values[edge.Node]
	if edge.Index == graph.ControlIndex {
		return values[len(values)-1]
	}
	return values[edge.Index]
}

func succeeded(value any) any {
	if err, failed := value.(error); failed {
		diag.Throw(err)
	}
	return value
}

// loaded returns a value as kernels take it.
func loaded(value any) row.Value {
	if literal, isLazy := succeeded(value).(*graph.Literal); isLazy {
		return diag.Must(literal.Tensor())
	}
	return value
}

func asTensor(value any) *tensor.Tensor {
	t, ok := loaded(value).(*tensor.Tensor)
	if !ok {
		diag.Throwf("a tensor is needed, not a list or a handle")
	}
	return t
}

func asLiteral(value any) *graph.Literal {
	if literal, isLazy := value.(*graph.Literal); isLazy {
		return literal
	}
	return graph.LiteralOf(asTensor(value))
}

func (e *evaluator) evaluate(n *graph.Node) {
	var outputs []any
	err := diag.Try(func() {
		for _, before := range n.Control {
			succeeded(e.valueOn(before.Out(graph.ControlIndex)))
		}
		outputs = e.compute(n, mapSlice(n.Inputs, e.valueOn))
	})
	if err != nil {
		e.values[n] = slices.Repeat([]any{err}, len(n.Outputs)+1)
	} else {
		e.values[n] = append(slices.Clip(outputs), nil)
	}
}

func (e *evaluator) compute(n *graph.Node, inputs []any) (outputs []any) {
	switch n.Op {
	case graph.ConstOp:
		return []any{literalOf(n)}
	case graph.HandleOp:
		if !n.State.IsTable {
			diag.Throwf("variable %q is used by an op that kiln lacks", n.State.Name())
		}
		return []any{e.table(n.State)}
	case graph.ReadOp:
		diag.Throwf("variable %q is read before it has a value", n.State.Name())
	case graph.IfOp, graph.CaseOp:
		return e.call(n.Bodies[chosenBody(n, asTensor(inputs[0]))], inputs[1:])
	case graph.WhileOp:
		for trips := 0; isTrue(asTensor(e.call(n.Bodies[0], inputs)[0])); trips++ {
			if trips == setupTrips {
				diag.Throwf("%s has not ended after %d trips", n.Place(), trips)
			}
			copy(inputs, e.call(n.Bodies[1], inputs))
		}
		return inputs[:len(n.Outputs)]
	}
	args := mapSlice(inputs, loaded)
	atNode(n, func() {
		if n.Op == "RestoreV2" || n.Op == "Restore" || n.Op == "RestoreSlice" {
			outputs = e.restore(n, args)
		} else {
			outputs = diag.Must(diag.Must(ops.NewKernel(row.SiteOf(n))).Run(e.env, args))
		}
	})
	return outputs
}

// call runs the whole of a body.
func (e *evaluator) call(body *graph.Graph, args []any) []any {
	if err := e.env.Context.Err(); err != nil {
		diag.Throw(err)
	}
	for i, param := range body.Params {
		e.values[param] = []any{args[i], nil}
	}
	for _, n := range body.Nodes {
		if e.evaluate(n); contains(n, hasEffect) {
			succeeded(e.valueOn(n.Out(graph.ControlIndex)))
		}
	}
	return mapSlice(body.Results, e.valueOn)
}

// restore finds a restore op's tensors in the checkpoint, without reading them.
func (e *evaluator) restore(n *graph.Node, args []row.Value) []any {
	if e.model == nil || e.model.Checkpoint == nil {
		diag.Throwf("the model has no checkpoint")
	}
	keys, ranges := tensors.Data[string](asTensor(args[1])), make([]string, len(n.Outputs))
	if len(args) > 2 {
		ranges = tensors.Data[string](asTensor(args[2]))
	}
	if len(keys) != len(n.Outputs) || len(ranges) != len(keys) {
		diag.Throwf("it has %d outputs, but %d keys and %d slices", len(n.Outputs), len(keys), len(ranges))
	}
	outputs := make([]any, len(keys))
	for i, key := range keys {
		if literal, err := e.model.Checkpoint.Slice(key, ranges[i]); err != nil {
			outputs[i] = err
		} else {
			outputs[i] = literal
		}
	}
	return outputs
}

func (e *evaluator) table(state *graph.State) row.LookupTable {
	if e.tables[state] == nil {
		args := mapSlice(state.Args, func(arg *graph.Literal) row.Value { return loaded(arg) })
		made := diag.Must(diag.Must(ops.NewKernel(row.SiteOf(state.Maker))).Run(e.env, args))
		table, ok := made[0].(row.LookupTable)
		if !ok {
			diag.Throwf("%s does not make a table", state.Maker.Op)
		}
		e.tables[state] = table
	}
	return e.tables[state]
}

// isTrue reads a predicate as TensorFlow does: a scalar by its value, and any other tensor by its size.
func isTrue(t *tensor.Tensor) bool {
	switch {
	case len(t.Shape()) > 0:
		return t.Shape().Size() > 0
	case t.DType() == tensor.String:
		return tensors.Data[string](t)[0] != ""
	}
	return tensors.Data[bool](tensors.Cast(t, tensor.Bool))[0]
}

// chosenBody returns the position of the body that a conditional runs for a value of its first input.
func chosenBody(n *graph.Node, selector *tensor.Tensor) int {
	last := len(n.Bodies) - 1
	if n.Op == graph.IfOp {
		if isTrue(selector) {
			return 0
		}
		return last
	}
	if selector.DType() != tensor.Int32 || selector.Shape().Size() != 1 {
		diag.Throwf("its branch index must be an int32 scalar, not %v", selector.Spec())
	}
	if index := tensors.Ints(selector)[0]; index >= 0 && index < last {
		return index
	}
	return last
}
