package jit

import (
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// convention says how a compiled program is called. A program's inputs and outputs are tensors, so
// variants go in and out through variables of its state, and tables through tables, each by name.
type convention struct {
	inputs   []int          // the argument whose contents each input of the program takes
	borrowed map[string]int // the argument that each variant and table of the state is filled with

	// What a call makes is the program's outputs, and then the variants that it leaves in these variables.
	variants []string

	results      []origin
	writes       []write
	writesTables bool
}

// origin says where a call finds a value once the program has run. Values that it only passes on
// are not copied, so reading or assigning a variable costs nothing.
type origin struct {
	kind     originKind
	position int
}

type originKind int

const (
	fromArgument originKind = iota // the resource itself
	fromContents                   // of an argument
	fromOutput
	fromVariant
)

// write gives the variable that is an argument its next value.
type write struct {
	argument int
	value    origin
}

// unwrap turns the analysed graph into a program that keeps no state between calls. It throws.
func (a *analysis) unwrap(args []*Value) (*program.Program, *convention) {
	g := a.graph
	u := &unwrapper{convention: convention{borrowed: map[string]int{}}, origins: map[graph.Edge]origin{}}
	for i, param := range g.Params {
		u.addParam(param, a.wrapper.sources[i])
	}
	for i, result := range g.Results {
		if want := a.wrapper.Results[i].Output().DType; result.Output().DType != want {
			diag.Throwf("output %d should have type %v, but has %v", i, tfpb.DataType(want), tfpb.DataType(result.Output().DType))
		}
		u.results = append(u.results, u.originOf(result))
	}
	for _, n := range g.Nodes {
		if n.Op == graph.WriteOp {
			u.addWrite(n, args)
		}
	}
	g.Walk(func(n *graph.Node) {
		u.writesTables = u.writesTables || rowOf(n.Op).Effect == row.Writes
		if n.Op == graph.HandleOp && n.State.IsTable {
			u.borrowed[n.State.Name()], _ = argumentOf(n.State)
		}
	})
	rest := slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool {
		return n.Op == graph.WriteOp || n.Op == graph.HandleOp && !n.State.IsTable
	})
	g.Params, g.Nodes, g.Results = u.params, slices.Concat(u.first, rest, u.last), u.outputs
	p := program.OfFunction(g, nil, specsOn(outputsOf(g.Params)))
	p.Entries[0].Graph = g
	return p, &u.convention
}

type unwrapper struct {
	convention
	origins     map[graph.Edge]origin
	params      []*graph.Node
	outputs     []graph.Edge
	first, last []*graph.Node // read and write the variants
}

func (u *unwrapper) addParam(param *graph.Node, argument int) {
	u.origins[param.Out(0)] = origin{fromContents, argument}
	if param.Outputs[0].DType != graph.Variant {
		u.params, u.inputs = append(u.params, param), append(u.inputs, argument)
		return
	}
	param.Op, param.State = graph.ReadOp, variantVariable(argumentName(argument))
	u.first, u.borrowed[param.State.Name()] = append(u.first, param), argument
}

func (u *unwrapper) addWrite(n *graph.Node, args []*Value) {
	argument, _ := argumentOf(n.State)
	next := n.Inputs[0]
	if want := args[argument].data.(*variable).dtype; next.Output().DType != want {
		diag.Throwf("a variable of type %v can't be given a value of type %v", want, next.Output().DType)
	}
	if value := u.originOf(next); value != (origin{fromContents, argument}) {
		u.writes = append(u.writes, write{argument, value})
	}
}

// originOf makes the program deliver the value on an edge, unless the caller has it already.
func (u *unwrapper) originOf(edge graph.Edge) origin {
	if known, ok := u.origins[edge]; ok {
		return known
	}
	var found origin
	switch dtype := edge.Output().DType; {
	case edge.Node.Op == graph.HandleOp:
		found.kind = fromArgument
		found.position, _ = argumentOf(edge.Node.State)
	case dtype.Valid():
		found, u.outputs = origin{fromOutput, len(u.outputs)}, append(u.outputs, edge)
	case dtype == graph.Variant:
		state := variantVariable("result#" + strconv.Itoa(len(u.variants)))
		u.last = append(u.last, &graph.Node{Name: state.Name(), Op: graph.WriteOp, Inputs: []graph.Edge{edge}, State: state})
		found, u.variants = origin{fromVariant, len(u.variants)}, append(u.variants, state.Name())
	default:
		diag.Throw(causedBy(ErrUnsupported, "%s gives a %v, which can't be returned",
			edge.Node.Place(), tfpb.DataType(dtype)))
	}
	u.origins[edge] = found
	return found
}

func variantVariable(name string) *graph.State {
	maker := newNode(name, "VarHandleOp", tensor.Spec{DType: graph.Resource})
	maker.Attrs = graph.Attrs{"dtype": graph.Variant, "shape": graph.ShapeAttr{UnknownRank: true}}
	return &graph.State{Maker: maker, Mutable: true, Initial: func() (*graph.Literal, error) { return nil, nil }}
}
