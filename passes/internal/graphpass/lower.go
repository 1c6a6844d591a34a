package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// lowering is one node as IR. It is made once, and gives the node's types, its value if it is
// constant, and its part of a cluster.
type lowering struct {
	code *ir.Func
	args []int // the position among the node's inputs of each parameter
}

// lower lowers a node whose inputs have static shapes. Small constants are baked into the code.
func lower(site row.Site, inputs []fact) (_ *lowering, err error) {
	defer diag.Catch(&err)
	b := ir.NewBuilder("node")
	n := &row.Node{Site: site, Inputs: make([]row.Input, len(inputs))}
	var args []int
	for i, input := range inputs {
		lowered := row.Input{DType: input.DType}
		if input.Value != nil {
			lowered.Demand = func() *tensor.Tensor { return diag.Must(input.Value.Tensor()) }
		}
		if !input.Weight { // a lowering picks its form by these, and that must not change with training
			lowered.Known = input.elements()
		}
		if input.Value != nil && !input.Weight && input.Shape.Size() <= mostBaked {
			lowered.Value = b.Const(loadForIR(input.Value))
		} else {
			lowered.Value, args = b.Param(row.IRType(input.Spec)), append(args, i)
		}
		n.Inputs[i] = lowered
	}
	code, used := withoutUnusedParams(b.Finish(diag.Must(ops.Lower(b, n))...))
	return &lowering{code: code, args: ir.Pick(args, used)}, nil
}

// withoutUnusedParams returns f with only the parameters that it uses, and their former positions.
func withoutUnusedParams(f *ir.Func) (*ir.Func, []int) {
	isUsed := make([]bool, f.Len())
	for _, v := range f.Values {
		for _, arg := range v.Args {
			isUsed[arg.ID] = true
		}
	}
	for _, result := range f.Results {
		isUsed[result.ID] = true
	}
	used := positionsWhere(len(f.Params), func(i int) bool { return isUsed[i] })
	if len(used) == len(f.Params) {
		return f, used
	}
	b := ir.NewBuilder(f.Name)
	args := make([]*ir.Value, len(f.Params))
	for _, i := range used {
		args[i] = b.Param(f.Params[i].Type)
	}
	return b.Finish(b.Inline(f, args...)...), used
}

// attachTo makes the lowering the node's Code. The inputs that it doesn't use are dropped, and with them
// any work that served only those.
func (l *lowering) attachTo(n *graph.Node) {
	n.Code, n.Inputs, n.Why = l.code, ir.Pick(n.Inputs, l.args), ""
}

func (l *lowering) usesStrings() bool {
	isString := func(v *ir.Value) bool { return v.DType() == tensor.String }
	return slices.ContainsFunc(l.code.Params, isString) || slices.ContainsFunc(l.code.Values, isString)
}

// passedOn returns the inputs that are the node's outputs, if its code does nothing else.
func (l *lowering) passedOn(n *graph.Node) ([]graph.Edge, bool) {
	if len(l.code.Values) > 0 {
		return nil, false
	}
	passed := mapSlice(l.code.Results, func(param *ir.Value) graph.Edge { return n.Inputs[l.args[param.Index]] })
	// A complex tensor and a real one can be the same in IR.
	return passed, slices.EqualFunc(passed, n.Outputs, func(e graph.Edge, output graph.Output) bool {
		return e.Output().DType == output.DType
	})
}
