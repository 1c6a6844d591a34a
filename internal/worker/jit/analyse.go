package jit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/passes"
)

// No batch is split here. And a client can't choose flags, so jit_compile=True must not be an obstacle.
var passOptions = passes.Options{Disabled: []string{"prove-rows-independent", "check-must-compile"}}

// analysis is a computation that has been through the graph passes.
type analysis struct {
	wrapper *wrapper
	baked   []int
	graph   *graph.Graph // has the wrapper's parameters and results
}

// analyse throws if the computation can't run on these arguments.
func analyse(ctx context.Context, c computation, library *tfimport.Library, args []*Value, baked []int) *analysis {
	w := wrap(c, library, args, baked)
	p := program.OfFunction(&w.Graph, library, w.paramSpecs())
	err := passes.Graph(ctx, p, passOptions)
	checkResources(p, args)
	if err != nil {
		diag.Throw(inClientTerms(err, p.Entries[0]))
	}
	return &analysis{wrapper: w, baked: baked, graph: p.Entries[0].Graph}
}

// checkResources explains two failures that the passes would report in terms of a model's files.
func checkResources(p *program.Program, args []*Value) {
	for _, state := range p.States {
		if _, isArgument := argumentOf(state); !isArgument {
			diag.Throw(causedBy(ErrUnsupported, "%s: a function can't create a variable or table", state.Maker.Place()).
				WithHint("create it eagerly, under the worker's tf.device"))
		}
	}
	if g := p.Entries[0].Graph; g != nil {
		g.Walk(func(n *graph.Node) {
			if n.Op != graph.ReadOp {
				return
			}
			if position, _ := argumentOf(n.State); args[position].contents() == nil {
				diag.Throw(causedBy(ErrUninitialized, "the variable that is input %d is read before it has a value", position))
			}
		})
	}
}

// inClientTerms rids an error of the signature and the flags, which a client doesn't have.
func inClientTerms(err error, entry *program.Entry) error {
	if unsupported, ok := errors.AsType[*program.UnsupportedError](err); ok {
		var reasons []string
		for _, use := range unsupported.Uses {
			node := graph.Node{Name: use.Node, Op: use.Op, Function: use.Function}
			reasons = append(reasons, fmt.Sprintf("%s: %s", node.Place(), use.Reason))
		}
		return causedBy(ErrUnsupported, "kiln cannot run %s", strings.Join(reasons, "; nor "))
	}
	if placed, ok := errors.AsType[*diag.Error](err); ok {
		reworded := *placed
		reworded.Where = strings.TrimPrefix(reworded.Where, fmt.Sprintf("signature %q", entry.Signature.Key))
		reworded.Where = strings.TrimPrefix(reworded.Where, ", ")
		return &reworded
	}
	return err
}

// hostOps lists the ops that compute outside any executable, for the log.
func (a *analysis) hostOps() (ops []string) {
	a.graph.Walk(func(n *graph.Node) {
		if program.RunsOnHost(n) {
			ops = append(ops, n.Op)
		}
	})
	slices.Sort(ops)
	return slices.Compact(ops)
}
