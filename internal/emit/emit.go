// Package emit writes the bundle of a program that has been through the graph passes.
package emit

import (
	"context"
	"crypto/sha256"
	"io"
	"strconv"
	"time"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/tensor"
)

// Options say how to build a bundle.
type Options struct {
	backend.Options
	Targets    []string // as backend.ResolveTargets returns them
	Provenance bundle.Provenance
	// Build, if set, stands in for backend.Build, for a caller that keeps executables in memory.
	Build func(context.Context, *ir.Func, [sha256.Size]byte, string, backend.Options) (*backend.Executable, error)
	// Progress, if set, is told of each step of each stage. Calls never overlap.
	Progress func(stage string, done, total int)
}

// Bundle streams a program's bundle to w. The bytes depend only on the program and the options.
func Bundle(ctx context.Context, p *program.Program, options Options, w io.Writer) (err error) {
	defer diag.Catch(&err)
	if options.Build == nil {
		options.Build = backend.Build
	}
	e := &emitter{
		ctx: ctx, options: options, writer: bundle.NewWriter(w),
		manifest:  &bundle.Manifest{Provenance: options.Provenance, Targets: options.Targets},
		constants: map[*graph.Literal]int{}, states: map[*graph.State]int{},
	}
	e.timed("emit-bytecode", func() {
		for _, entry := range p.Entries {
			if err := diag.Try(func() { e.addEntry(entry) }); err != nil {
				diag.Throw(entry.At(err))
			}
		}
	})
	var executables map[executableKey]*backend.Executable
	e.timed("build-executables", func() { executables = e.buildExecutables() })
	e.timed("write-weights", func() { e.writeWeights(executables) })
	return e.writer.Finish(e.manifest)
}

// emitter fills in a manifest. Its methods throw.
type emitter struct {
	ctx       context.Context
	options   Options
	writer    *bundle.Writer
	manifest  *bundle.Manifest
	clusters  []*graph.Cluster       // in the order of the manifest's
	constants map[*graph.Literal]int // positions in the manifest
	states    map[*graph.State]int   // positions among its variables or its tables
}

func (e *emitter) timed(stage string, work func()) {
	start := time.Now()
	work()
	if timing := e.options.Passes.Timing; timing != nil {
		timing(stage, time.Since(start))
	}
}

func (e *emitter) report(stage string, done, total int) {
	if e.options.Progress != nil {
		e.options.Progress(stage, done, total)
	}
}

// addEntry adds a shape set to its signature, which is the last so far or a new one.
func (e *emitter) addEntry(entry *program.Entry) {
	signatures := &e.manifest.Signatures
	if len(*signatures) == 0 || (*signatures)[len(*signatures)-1].Key != entry.Signature.Key {
		*signatures = append(*signatures, bundle.Signature{
			Key: entry.Signature.Key, Inputs: e.ports(entry.Signature.Inputs), Outputs: e.ports(entry.Signature.Outputs),
		})
	}
	set := bundle.ShapeSet{Inputs: entry.Inputs, Outputs: specsOn(entry.Graph.Results), Program: e.bytecode(entry.Graph)}
	if entry.BatchedInputs != nil {
		set.Batching = &bundle.Batching{Inputs: entry.BatchedInputs, Outputs: entry.BatchedOutputs}
	}
	signature := &(*signatures)[len(*signatures)-1]
	signature.ShapeSets = append(signature.ShapeSets, set)
}

func (e *emitter) ports(ports []model.Port) []bundle.Port {
	var stored []bundle.Port
	for _, port := range ports {
		stored = append(stored, bundle.Port{Key: port.Key, Spec: port.Spec, Default: e.optionalTensor(port.Default)})
	}
	return stored
}

func specsOn(edges []graph.Edge) []tensor.Spec {
	specs := make([]tensor.Spec, len(edges))
	for i, edge := range edges {
		specs[i] = edge.Output().Spec
	}
	return specs
}

func (e *emitter) tensor(value *graph.Literal) bundle.Tensor {
	return e.writer.AddTensor(diag.Must(value.Tensor()))
}

func (e *emitter) optionalTensor(value *graph.Literal) *bundle.Tensor {
	if value == nil {
		return nil
	}
	return new(e.tensor(value))
}

// The following methods each add an operand to the manifest, unless it is there, and return its position.

func (e *emitter) constant(value *graph.Literal) int {
	if _, added := e.constants[value]; !added {
		e.constants[value] = push(&e.manifest.Constants, e.tensor(value))
	}
	return e.constants[value]
}

func (e *emitter) variable(state *graph.State) int {
	if _, added := e.states[state]; !added {
		initial := e.optionalTensor(diag.Must(state.Initial()))
		variable := bundle.Variable{Name: state.Name(), Spec: state.Spec(), Initial: initial}
		e.states[state] = push(&e.manifest.Variables, variable)
	}
	return e.states[state]
}

func (e *emitter) table(state *graph.State) int {
	if position, added := e.states[state]; added {
		return position
	}
	table := bundle.Table{Name: state.Name(), Site: row.SiteOf(state.Maker), Mutable: state.Mutable}
	for _, arg := range state.Args {
		table.Args = append(table.Args, e.tensor(arg))
	}
	if keys, values := diag.Must(state.Contents()).Export(); keys != nil {
		table.Keys, table.Values = new(e.writer.AddTensor(keys)), new(e.writer.AddTensor(values))
	}
	e.states[state] = push(&e.manifest.Tables, table)
	return e.states[state]
}

func (e *emitter) hostOp(n *graph.Node) int {
	return push(&e.manifest.HostOps, bundle.HostOp{Site: row.SiteOf(n), Node: n.Name, Function: n.Function, Reason: n.Why})
}

func (e *emitter) cluster(n *graph.Node) int {
	stored := bundle.Cluster{
		Hash: n.Cluster.Hash(), Args: specsOn(n.Inputs), Results: specsOn(n.Outs()), Weights: map[string][]bundle.Blob{},
	}
	for _, member := range n.Cluster.Nodes {
		stored.Nodes = append(stored.Nodes, bundle.Node{
			Name: member.Name, Op: member.Op, Function: member.Function, Inputs: member.From, Outputs: specsOn(member.Outs()),
		})
	}
	for _, result := range n.Cluster.Func.Results {
		position, err := strconv.Atoi(result.Source)
		if err != nil || position >= len(stored.Nodes) { // a part of a cluster, made to find a fault, lists no nodes
			position = -1
		}
		stored.ResultNodes = append(stored.ResultNodes, position)
	}
	e.clusters = append(e.clusters, n.Cluster)
	return push(&e.manifest.Clusters, stored)
}

// push appends an item and returns its position.
func push[T any](items *[]T, item T) int {
	*items = append(*items, item)
	return len(*items) - 1
}
