package jit

import (
	"maps"
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// computation is something to compile: an operation, or one stage of a function. Its functions throw.
type computation struct {
	name          string
	digest        digest
	constantBytes int
	library       func() *tfimport.Library
	// build makes fresh nodes that compute it from some arguments.
	build func(library *tfimport.Library, args []graph.Edge) (results []graph.Edge, targets []*graph.Node)
}

// argumentAttr gives, on the node that stands for a resource, the position of that argument.
const argumentAttr = "_argument"

func argumentName(position int) string { return "argument#" + strconv.Itoa(position) }

// wrapper puts a computation into the form that the compiler takes, in which the parameters are data.
//
// A variable becomes one of the program's own, which is first assigned a parameter. The graph passes
// then replace its reads with that parameter, so no value of it reaches the code. A table becomes one
// that is borrowed, and a baked argument becomes a constant.
type wrapper struct {
	graph.Graph
	// sources holds, for each parameter, the position of the argument whose contents it takes.
	sources []int
}

func wrap(c computation, library *tfimport.Library, args []*Value, baked []int) *wrapper {
	w := &wrapper{}
	edges := make([]graph.Edge, len(args))
	for position, first := range firstPositions(args) {
		switch arg := args[position]; {
		case first < position:
			edges[position] = edges[first]
		case slices.Contains(baked, position):
			edges[position] = constantEdge(argumentName(position), arg.tensor())
		default:
			edges[position] = w.argument(position, arg)
		}
	}
	w.Results, w.Targets = c.build(library, edges)
	return w
}

// firstPositions returns, for each argument, where the same resource first occurs. For any other
// argument that is its own position.
func firstPositions(args []*Value) []int {
	positions, seen := make([]int, len(args)), map[*Value]int{}
	for position, arg := range args {
		first, repeated := seen[arg]
		if !repeated {
			first = position
		}
		if positions[position] = first; isResource(arg) {
			seen[arg] = first
		}
	}
	return positions
}

func (w *wrapper) argument(position int, arg *Value) graph.Edge {
	switch resource := arg.data.(type) {
	case *variable:
		attrs := graph.Attrs{"dtype": resource.dtype, "shape": graph.ShapeAttr{UnknownRank: true}}
		handle := handleEdge(position, "VarHandleOp", attrs)
		if resource.current == nil {
			return handle
		}
		value := w.parameter(position, resource.current)
		assign := &graph.Node{Name: argumentName(position), Op: "AssignVariableOp", Inputs: []graph.Edge{handle, value}}
		assigned := newNode(argumentName(position), "Identity", handle.Output().Spec)
		assigned.Inputs, assigned.Control = []graph.Edge{handle}, []*graph.Node{assign}
		return assigned.Out(0)
	case *table:
		attrs := maps.Clone(resource.maker.Attrs)
		attrs[graph.BorrowedAttr] = true
		handle := handleEdge(position, resource.maker.Op, attrs)
		for _, key := range resource.args {
			handle.Node.Inputs = append(handle.Node.Inputs, constantEdge(argumentName(position)+"/key", key))
		}
		return handle
	}
	return w.parameter(position, arg)
}

func (w *wrapper) parameter(position int, contents *Value) graph.Edge {
	param := newNode(argumentName(position), graph.ArgOp, contents.spec())
	w.Params, w.sources = append(w.Params, param), append(w.sources, position)
	return param.Out(0)
}

func (w *wrapper) paramSpecs() []tensor.Spec { return specsOn(outputsOf(w.Params)) }

func outputsOf(nodes []*graph.Node) []graph.Edge {
	edges := make([]graph.Edge, len(nodes))
	for i, n := range nodes {
		edges[i] = n.Out(0)
	}
	return edges
}

func newNode(name, op string, output tensor.Spec) *graph.Node {
	return &graph.Node{Name: name, Op: op, Outputs: []graph.Output{{Spec: output}}}
}

func handleEdge(position int, op string, attrs graph.Attrs) graph.Edge {
	attrs["container"], attrs["shared_name"], attrs[argumentAttr] = "", argumentName(position), position
	maker := newNode(argumentName(position), op, tensor.Spec{DType: graph.Resource})
	maker.Attrs = attrs
	return maker.Out(0)
}

func constantEdge(name string, value *tensor.Tensor) graph.Edge {
	constant := newNode(name, graph.ConstOp, value.Spec())
	constant.Attrs = graph.Attrs{"dtype": value.DType(), "value": graph.LiteralOf(value)}
	return constant.Out(0)
}

// argumentOf returns the position of the argument that a variable or table stands for, unless the
// computation made it itself.
func argumentOf(state *graph.State) (position int, ok bool) {
	position, ok = state.Maker.Attrs[argumentAttr].(int)
	return position, ok
}

// familyKey covers all that wrap sees of a computation and its arguments, the baked values aside.
func familyKey(c computation, args []*Value) digest {
	d := newDigester()
	d.bytes(c.digest[:])
	for position, first := range firstPositions(args) {
		arg := args[position]
		switch resource := arg.data.(type) {
		case *variable:
			d.fields("variable", resource.dtype)
		case *table:
			d.bytes(resource.kind[:])
		}
		if d.fields(first); arg.contents() != nil {
			d.fields(arg.contents().spec())
		}
	}
	return d.sum()
}

// memberKey adds the baked values to a family's key.
func memberKey(family digest, args []*Value, baked []int) digest {
	if len(baked) == 0 {
		return family
	}
	d := newDigester()
	d.bytes(family[:])
	for _, position := range baked {
		d.fields(position)
		d.bytes(args[position].tensor().Bytes())
	}
	return d.sum()
}
