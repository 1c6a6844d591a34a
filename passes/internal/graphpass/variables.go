package graphpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// variableReads gives the op that does to a variable's value what each op does to its handle.
// An empty name means the value itself.
var variableReads = map[string]string{
	"ReadVariableOp":     "",
	"_ReadVariablesOp":   "",
	"VarIsInitializedOp": "",
	"VariableShape":      "Shape",
	"ResourceGather":     "GatherV2",
	"ResourceGatherNd":   "GatherNd",
}

// variableWrites gives the op that computes the variable's next value from the same inputs. An empty
// name means the second input. The writes that no other op matches have rows with the effect row.Updates.
var variableWrites = map[string]string{
	"AssignVariableOp":           "",
	"AssignAddVariableOp":        "AddV2",
	"AssignSubVariableOp":        "Sub",
	"ResourceScatterNdUpdate":    "TensorScatterUpdate",
	"ResourceScatterNdAdd":       "TensorScatterAdd",
	"ResourceScatterNdSub":       "TensorScatterSub",
	"ResourceScatterNdMax":       "TensorScatterMax",
	"ResourceScatterNdMin":       "TensorScatterMin",
	"ResourceStridedSliceAssign": "TensorStridedSliceUpdate",
}

// threadVariables makes variables into plain values. One that some signature writes is read when a
// call starts, passed through loops and branches, and written when the call ends.
func threadVariables(ctx context.Context, p *program.Program) error {
	for _, entry := range p.Entries {
		markWritten(entry.Graph)
	}
	return forEntries(ctx, p, func(entry *program.Entry) {
		thread(entry.Graph, func(s *graph.State) bool { return s.Mutable }, func(s *graph.State) bool {
			return diag.Must(s.Initial()) != nil
		})
	})
}

// markWritten makes the state that a graph writes mutable.
func markWritten(g *graph.Graph) {
	g.Walk(func(n *graph.Node) {
		if n.Op == graph.WriteOp {
			n.State.Mutable = true
		} else if writesState(n) {
			for _, state := range statesUsed(n, func(*graph.State) bool { return true }) {
				state.Mutable = true
			}
		}
	})
}

// thread rewrites a top-level graph. changes says which variables may be written, and startsSet
// which have a value when the graph starts.
func thread(top *graph.Graph, changes, startsSet func(*graph.State) bool) {
	t := threader{
		changes:   func(s *graph.State) bool { return !s.IsTable && changes(s) },
		startsSet: startsSet,
		assigned:  map[*graph.State]bool{},
	}
	r := newRewriter()
	variables := statesUsed(&graph.Node{Bodies: []*graph.Graph{top}}, t.changes)
	first := mapSlice(variables, func(variable *graph.State) graph.Edge { return r.add(readNode(variable)) })
	for i, last := range t.run(top, r, variables, first) {
		if last != first[i] {
			write := derive(variables[i].Maker, graph.WriteOp, []graph.Edge{last})
			write.State, top.Nodes = variables[i], append(top.Nodes, write)
		}
	}
	prune(top)
}

func readNode(variable *graph.State) *graph.Node {
	n := derive(variable.Maker, graph.ReadOp, nil, anyValueOf(variable))
	n.State = variable
	return n
}

func anyValueOf(variable *graph.State) (spec tensor.Spec) {
	atNode(variable.Maker, func() { spec = tensor.Spec{DType: variable.Maker.Attrs.DType("dtype"), UnknownRank: true} })
	return spec
}

type threader struct {
	changes, startsSet func(*graph.State) bool
	assigned           map[*graph.State]bool // by some node that has been visited
}

// run rewrites one graph, in which the variables start with the given values, and returns their last values.
func (t *threader) run(g *graph.Graph, r *rewriter, variables []*graph.State, first []graph.Edge) []graph.Edge {
	values := make(map[*graph.State]graph.Edge, len(variables))
	for i, variable := range variables {
		values[variable] = first[i]
	}
	r.run(g, func(r *rewriter, n *graph.Node) {
		if len(n.Bodies) > 0 {
			t.threadThrough(n, values)
			r.keep(n)
		} else if !t.rewriteAccess(r, n, values) {
			r.keep(n)
		}
	})
	return mapSlice(variables, func(variable *graph.State) graph.Edge { return values[variable] })
}

// threadThrough makes each variable that a node's bodies use into one more argument and output.
func (t *threader) threadThrough(n *graph.Node, values map[*graph.State]graph.Edge) {
	variables := statesUsed(n, t.changes)
	firstArg := len(n.Args())
	if n.Op == graph.WhileOp {
		firstArg = len(n.Outputs)
	}
	firstInput := firstArg + len(n.Inputs) - len(n.Args())
	current := mapSlice(variables, func(v *graph.State) graph.Edge { return values[v] })
	n.Inputs = slices.Insert(n.Inputs, firstInput, current...)
	for i, body := range n.Bodies {
		params := mapSlice(variables, func(v *graph.State) *graph.Node {
			return parameter(v.Maker, graph.Output{Spec: anyValueOf(v)})
		})
		body.Params = slices.Insert(body.Params, firstArg, params...)
		first := mapSlice(params, func(param *graph.Node) graph.Edge { return param.Out(0) })
		last := t.run(body, newRewriter(), variables, first)
		if n.Op != graph.WhileOp || i == 1 { // no condition writes a variable: see rotateLoops
			body.Results = append(body.Results, last...)
		}
	}
	for _, variable := range variables {
		values[variable] = n.Out(len(n.Outputs))
		n.Outputs = append(n.Outputs, graph.Output{Spec: anyValueOf(variable)})
	}
}

// rewriteAccess replaces a read or write of variables, and reports whether the node was one.
func (t *threader) rewriteAccess(r *rewriter, n *graph.Node, values map[*graph.State]graph.Edge) bool {
	readOp, isRead := variableReads[n.Op]
	writeOp, isWrite := variableWrites[n.Op]
	if definition, _ := ops.Lookup(n.Op); definition.Effect == row.Updates {
		writeOp, isWrite = n.Op, true
	}
	var variables []*graph.State
	for _, input := range n.Inputs {
		if input.Node.Op != graph.HandleOp || input.Node.State.IsTable {
			break
		}
		variables = append(variables, input.Node.State)
	}
	if !isRead && !isWrite || len(variables) == 0 || slices.ContainsFunc(n.Inputs[len(variables):], isHandle) {
		return false
	}
	if n.Op == "VarIsInitializedOp" {
		return t.rewriteIsInitialized(r, n, variables[0])
	}
	for i, variable := range variables {
		if _, known := values[variable]; !known {
			values[variable] = r.add(readNode(variable))
		}
		n.Inputs[i] = values[variable]
	}

	switch {
	case isRead && readOp == "":
		for i := range n.Outputs {
			r.redirect(n.Out(i), n.Inputs[i])
		}
	case isRead:
		if n.Op == "ResourceGather" {
			atNode(n, func() {
				n.Inputs = append(n.Inputs, r.add(constant(n, tensors.Scalar(int32(n.Attrs.Int("batch_dims"))))))
			})
		}
		become(n, readOp)
		r.keep(n)
	case writeOp == "":
		values[variables[0]], t.assigned[variables[0]] = n.Inputs[1], true
	default:
		become(n, writeOp)
		for _, variable := range variables {
			values[variable] = n.Out(len(n.Outputs))
			n.Outputs = append(n.Outputs, graph.Output{Spec: anyValueOf(variable)})
		}
		r.keep(n)
	}
	return true
}

// rewriteIsInitialized answers at compile time, unless the answer depends on which calls came before.
func (t *threader) rewriteIsInitialized(r *rewriter, n *graph.Node, variable *graph.State) bool {
	isSet := t.assigned[variable] || t.startsSet(variable)
	if !isSet && variable.Mutable {
		return false
	}
	r.redirect(n.Out(0), r.add(constant(n, tensors.Scalar(isSet))))
	return true
}
