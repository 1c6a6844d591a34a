package jit

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// A client sends an axis, a shape or a permutation as a tensor like any other. Left as a parameter, it
// would keep its node, and all that follows, in the interpreter. So such an argument is baked: its value
// is compiled in, and is part of the cache's key.

// bakingRounds bounds the analyses of one computation. Each shows only the first obstacle on each path.
const bakingRounds = 8

// analyseAndBake chooses the arguments to bake, and returns the analysis with those baked.
func analyseAndBake(ctx context.Context, c computation, library *tfimport.Library, args []*Value) *analysis {
	best := analyse(ctx, c, library, args, nil)
	for latest, round := best, 0; round < bakingRounds; round++ {
		wanted := latest.wantedArguments(args)
		if len(wanted) == 0 {
			break
		}
		latest = analyse(ctx, c, library, args, slices.Concat(latest.baked, wanted))
		// A shape that also depends on the data stays unknown, and then each new value would be compiled in vain.
		if latest.leftToRunTime() < best.leftToRunTime() {
			best = latest
		}
	}
	return best
}

// leftToRunTime counts the host ops, and their outputs of unknown shape.
func (a *analysis) leftToRunTime() (count int) {
	a.graph.Walk(func(n *graph.Node) {
		if !program.RunsOnHost(n) {
			return
		}
		count++
		for _, output := range n.Outputs {
			if !output.Static() {
				count++
			}
		}
	})
	return count
}

// wantedArguments returns the positions of the small arguments that decide shapes.
func (a *analysis) wantedArguments(args []*Value) (positions []int) {
	t := tracer{outside: map[*graph.Node]graph.Edge{}, edges: map[graph.Edge]bool{}, values: map[*ir.Value]bool{}}
	a.graph.Walk(t.note)
	t.run()
	for i, param := range a.graph.Params {
		position := a.wrapper.sources[i]
		if arg := args[position]; t.edges[param.Out(0)] && arg.isTensor() && arg.dtype != tensor.String &&
			arg.Shape().Size() <= row.MaxPartial {
			positions = append(positions, position)
		}
	}
	return positions
}

// tracer follows the inputs that decide shapes back to where they come from.
type tracer struct {
	outside map[*graph.Node]graph.Edge // what each parameter of a body is, unless a loop changes it
	pending []graph.Edge
	edges   map[graph.Edge]bool // that were reached
	values  map[*ir.Value]bool  // that were reached inside clusters
}

func (t *tracer) note(n *graph.Node) {
	for _, body := range n.Bodies {
		for i, param := range body.Params {
			if isCarried := n.Op == graph.WhileOp && i < len(n.Outputs); !isCarried {
				t.outside[param] = n.Args()[i]
			}
		}
	}
	if !program.RunsOnHost(n) {
		return
	}
	t.pending = append(t.pending, ir.Pick(n.Inputs, n.Wants)...)
	// A random op always runs on the host, and so never says that it wants its shape.
	if rowOf(n.Op).Effect == row.Varies && len(n.Inputs) > 0 && len(n.Outputs) > 0 && !n.Outputs[0].Static() {
		t.pending = append(t.pending, n.Inputs[0])
	}
}

func (t *tracer) run() {
	for len(t.pending) > 0 {
		edge := t.pending[len(t.pending)-1]
		t.pending = t.pending[:len(t.pending)-1]
		if t.edges[edge] {
			continue
		}
		t.edges[edge] = true
		if outer, isInBody := t.outside[edge.Node]; isInBody {
			t.pending = append(t.pending, outer)
		} else if edge.Node.Cluster != nil {
			t.crossLaunch(edge)
		} else {
			t.pending = append(t.pending, edge.Node.Inputs...)
		}
	}
}

// crossLaunch goes on with only those inputs of a launch that one of its outputs is computed from.
func (t *tracer) crossLaunch(output graph.Edge) {
	launch := output.Node
	for pending := []*ir.Value{launch.Cluster.Func.Results[output.Index]}; len(pending) > 0; {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if t.values[v] {
			continue
		}
		t.values[v], pending = true, append(pending, v.Args...)
		if v.Op == ir.Param {
			t.pending = append(t.pending, launch.Inputs[v.Index])
		}
	}
}
