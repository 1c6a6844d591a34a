package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// In the proof, a value has at most one dimension whose size is a multiple of the prime: its batch
// axis. A reshape may have merged other dimensions into it, so index i along it belongs to row
// (i / inner) % prime. That one number, inner, describes a value; it is 0 if there is no batch axis.

// batchAxis returns the batch axis of a shape, or -1.
func (p *rowProof) batchAxis(shape tensor.Shape) int {
	axis := slices.IndexFunc(shape, p.follows)
	insist(axis < 0 || !p.follows(shape[axis]/p.prime) && !slices.ContainsFunc(shape[axis+1:], p.follows))
	return axis
}

// outermost returns the inner of a value whose rows come one after the other along its batch axis.
func (p *rowProof) outermost(shape tensor.Shape) int {
	if axis := p.batchAxis(shape); axis >= 0 {
		return shape[axis] / p.prime
	}
	return 0
}

// followGraph returns the inner of each of a graph's results, given those of its parameters.
func (p *rowProof) followGraph(g *graph.Graph, params []int) []int {
	for i, param := range g.Params {
		p.inner[param.Out(0)] = params[i]
	}
	innerOn := func(e graph.Edge) int { return p.inner[e] }
	asData := func(e graph.Edge) int {
		insist(!p.holdsBatchSize(e))
		return p.inner[e]
	}
	for _, n := range g.Nodes {
		insist(n.Failure == nil && !hasDynamicOutput(n))
		var results []int
		switch {
		case n.State != nil:
			insist(n.Op == graph.HandleOp && !n.State.Mutable)
		case len(n.Bodies) > 0:
			results = followControl(n.Op == graph.WhileOp, len(n.Bodies), mapSlice(n.Inputs, asData), len(n.Outputs),
				func(body int, args []int) []int { return p.followGraph(n.Bodies[body], args) })
		case n.Code != nil:
			results = p.followCode(n.Code, mapSlice(n.Inputs, innerOn))
		case n.IsConstant():
			results = mapSlice(n.Outputs, p.followConstant)
		case hasLowering(n): // but it is on the host, as one that moves strings is
			lowered := diag.Must(lower(row.SiteOf(n), mapSlice(n.Inputs, outputFact)))
			results = p.followCode(lowered.code, mapSlice(ir.Pick(n.Inputs, lowered.args), innerOn))
		default:
			results = p.followHostOp(n)
		}
		for i, inner := range results {
			p.inner[n.Out(i)] = inner
		}
	}
	return mapSlice(g.Results, asData)
}

func hasLowering(n *graph.Node) bool {
	definition, _ := ops.Lookup(n.Op)
	return definition.Lower != nil
}

func (p *rowProof) followConstant(output graph.Output) int {
	inner := p.outermost(output.Shape)
	insist(inner == 0 || !output.Weight && tensors.Uniform(diag.Must(output.Value.Tensor())))
	return inner
}

// followControl follows a loop or a conditional, of the graph or of the IR. No scalar has a batch axis, so
// the choice of a branch and the number of trips can't depend on the rows.
func followControl(isLoop bool, bodies int, args []int, outputs int, follow func(body int, args []int) []int) []int {
	if isLoop {
		insist(follow(0, args)[0] == 0 && slices.Equal(follow(1, args), args[:outputs]))
		return args[:outputs]
	}
	insist(args[0] == 0)
	results := follow(0, args[1:])
	for body := 1; body < bodies; body++ {
		insist(slices.Equal(follow(body, args[1:]), results))
	}
	return results
}

// elementwiseHostOps gives the host ops that compute each element of their outputs from one element
// of this input. They may add dimensions after those of the input.
var elementwiseHostOps = map[string]int{
	"LookupTableFind": 1, "LookupTableFindV2": 1, "ParseExample": 0, "ParseExampleV2": 0,
	"StringToHashBucket": 0, "StringToHashBucketFast": 0, "StringToHashBucketStrong": 0, "StringToNumber": 0,
	"AsString": 0, "StringLower": 0, "StringUpper": 0, "StringStrip": 0, "StringLength": 0, "DecodeBase64": 0,
	"EncodeBase64": 0, "StaticRegexReplace": 0, "StaticRegexFullMatch": 0, "DecodePaddedRaw": 0,
}

func (p *rowProof) followHostOp(n *graph.Node) []int {
	position, isElementwise := elementwiseHostOps[n.Op]
	insist(isElementwise)
	for i, input := range n.Inputs {
		insist(i == position || p.inner[input] == 0)
	}
	input := n.Inputs[position]
	return mapSlice(n.Outputs, func(output graph.Output) int {
		from := input.Output().Shape
		insist(len(output.Shape) >= len(from) && output.Shape[:len(from)].Equal(from))
		insist(p.batchAxis(output.Shape) == p.batchAxis(from))
		return p.inner[input]
	})
}

// followCode returns the inner of each of a function's results, given those of its parameters.
func (p *rowProof) followCode(f *ir.Func, params []int) []int {
	inner := make([]int, f.Len())
	copy(inner, params)
	tuples := map[*ir.Value][]int{}
	innerOf := func(v *ir.Value) int { return inner[v.ID] }
	for _, v := range f.Values {
		args := mapSlice(v.Args, innerOf)
		switch v.Op {
		case ir.Check: // a row that fails it does so in any batch
		case ir.While, ir.Case:
			tuples[v] = followControl(v.Op == ir.While, len(v.Bodies), args, len(v.Type.Tuple),
				func(body int, args []int) []int { return p.followCode(v.Bodies[body], args) })
		case ir.For:
			insist(!p.follows(v.Bodies[0].Params[0].Range.Len()))
			tuples[v] = p.followCode(v.Bodies[0], append([]int{0}, args...))
			insist(slices.Equal(tuples[v], args[:v.Count]))
		case ir.Result:
			inner[v.ID] = tuples[v.Args[0]][v.Index]
		default:
			insist(!v.Type.IsTuple())
			inner[v.ID] = p.followValue(v, args)
		}
	}
	return mapSlice(f.Results, innerOf)
}

func (p *rowProof) followValue(v *ir.Value, args []int) int {
	axis := p.batchAxis(v.Shape())
	if !slices.ContainsFunc(args, func(inner int) bool { return inner != 0 }) {
		// A batch axis may only appear where the value is the same all along it.
		isSpread := v.Op == ir.Broadcast || v.Op == ir.Iota && v.Axis != axis
		insist(axis < 0 || isSpread)
		return p.outermost(v.Shape())
	}
	insist(axis >= 0)
	if v.Op == ir.Reshape {
		from := v.Args[0].Shape()
		stride, step := args[0]*from[p.batchAxis(from)+1:].Size(), v.Shape()[axis+1:].Size()
		insist(step > 0 && stride > 0 && stride%step == 0 && v.Shape()[axis]%(stride/step*p.prime) == 0)
		return stride / step
	}

	// An op that slices, pads, joins, reduces or contracts the batch axis changes its size or loses it.
	inner := slices.Max(args)
	for i, arg := range v.Args {
		insist(args[i] == 0 || args[i] == inner && arg.Shape()[p.batchAxis(arg.Shape())] == v.Shape()[axis])
	}
	insist(p.keepsRowsApart(v, args, axis))
	return inner
}

// keepsRowsApart covers the ways to mix rows that leave the size of the batch axis as it was.
func (p *rowProof) keepsRowsApart(v *ir.Value, args []int, axis int) bool {
	from := p.batchAxis(v.Args[0].Shape())
	switch v.Op {
	case ir.Broadcast, ir.Transpose, ir.Pad, ir.Reduce, ir.DynamicSlice, ir.Dot:
		return true
	case ir.Concat:
		return v.Axis != axis
	case ir.Slice:
		return v.Step[axis] == 1
	case ir.DynamicUpdate:
		return args[1] != 0
	case ir.Scan:
		return v.Axis != axis
	case ir.Pool:
		return v.Window[axis] == ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}
	case ir.Conv:
		return from == 0 && args[1] == 0
	case ir.Gather:
		return from < v.Axis || from >= v.Axis+len(v.Args)-1
	}
	return v.Op.Kind() == ir.Elementwise
}
