package compiler

import (
	"cmp"
	"context"
	"errors"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// Analysis says what compiling one signature would do.
type Analysis struct {
	Signature string
	// Shapes holds the input shapes that were analysed: the first shape set. A dimension that the options
	// leave open stays tensor.Unknown, and an input of unknown rank is left out.
	Shapes map[string]tensor.Shape
	// Clusters is the number of launches in the signature's bytecode. It is 0 if Err is set.
	Clusters int
	// Compiled, Host and Unsupported sort the signature's ops by where they run, each sorted by op.
	// Ops that vanish at compile time are in none. If an input's shape is open, only Unsupported is filled in.
	Compiled, Host, Unsupported []OpUse
	// Err says why the signature can't be compiled. It is nil if it can.
	Err error
}

// OpUse counts the nodes of one op that fare alike, and names the first.
type OpUse struct {
	Op       string
	Count    int
	Node     string
	Function string // that defines Node; empty at the top level
	Reason   string // why it runs on the host, or is unsupported
}

// Analyze says, for each signature that options select, what would be compiled, what would run on
// the host and what is unsupported. It generates no code, and reads only the weights that shapes,
// predicates and host ops depend on.
func Analyze(ctx context.Context, source *savedmodel.Model, options Options) ([]Analysis, error) {
	m := model.Unwrap(source)
	if err := options.check(); err != nil {
		return nil, err
	}
	signatures := m.Signatures
	if len(options.Signatures) > 0 {
		var err error
		if signatures, err = chooseSignatures(m, options.Signatures, &reporter{}); err != nil {
			return nil, err
		}
	}
	if err := checkShapeKeys(signatures, options.Shapes); err != nil {
		return nil, err
	}
	var analyses []Analysis
	for _, signature := range signatures {
		analyses = append(analyses, analyze(ctx, m, signature, options))
	}
	return analyses, ctx.Err()
}

func analyze(ctx context.Context, m *model.Model, signature *model.Signature, options Options) Analysis {
	analysis := Analysis{Signature: signature.Key, Shapes: map[string]tensor.Shape{}}
	planner := shapePlanner{model: m, signature: signature, batch: options.Batch, report: &reporter{}}
	sets, err := planner.plan(options.Shapes)
	if err != nil {
		analysis.Err = err
		return analysis
	}
	entry := &program.Entry{Signature: signature, Inputs: sets[0]}
	for i, spec := range entry.Inputs {
		if !spec.UnknownRank {
			analysis.Shapes[signature.Inputs[i].Key] = spec.Shape
		}
	}

	p := &program.Program{Library: m.Library, Model: m, Entries: []*program.Entry{entry}}
	skipped := append([]string{"prove-rows-independent"}, options.DisabledPasses...)
	failure := passes.Graph(ctx, p, passes.Options{Disabled: skipped})
	unsupported, isUnsupported := errors.AsType[*program.UnsupportedError](failure)
	openShape := diag.At(checkPorts(signature, entry.Inputs), "signature %q", signature.Key)
	if analysis.Err = cmp.Or(openShape, failure); isUnsupported {
		analysis.Unsupported, analysis.Err = exported(unsupported.Uses), failure
	}
	if openShape == nil && (failure == nil || isUnsupported) {
		analysis.count(entry.Graph)
	}
	return analysis
}

// count sorts the nodes of a graph that has been through propagation, and perhaps through clustering.
func (a *Analysis) count(g *graph.Graph) {
	isUnsupported := map[string]bool{}
	for _, use := range a.Unsupported {
		isUnsupported[use.Op] = true
	}
	var compiled, host program.Tally
	g.Walk(func(n *graph.Node) {
		switch {
		case n.Cluster != nil:
			a.Clusters++
			for _, member := range n.Cluster.Nodes {
				if !member.IsConstant() {
					compiled.Add(member.Node, "")
				}
			}
		case n.Code != nil && !n.IsConstant():
			compiled.Add(n, "")
		case program.RunsOnHost(n) && !isUnsupported[n.Op]:
			host.Add(n, n.Why)
		}
	})
	a.Compiled, a.Host = exported(compiled.Sorted()), exported(host.Sorted())
}

func exported(uses []program.OpUse) []OpUse {
	var public []OpUse
	for _, use := range uses {
		public = append(public, OpUse(use))
	}
	return public
}
