// Package program is what the graph passes work on: every signature and shape set of one bundle,
// which share their variables and tables.
package program

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// Program is a set of entries that are compiled together.
type Program struct {
	Library *tfimport.Library
	// Model, if set, supplies the checkpoint, the assets and the ops that set up state.
	Model   *model.Model
	Entries []*Entry // those of one signature are neighbours

	// The rest is filled in by the passes.

	// Setup runs the restore op and then the init op. It is nil if there are none, and once it has served.
	Setup *graph.Graph
	// States lists the variables and tables in the order of their first use.
	States []*graph.State
}

// Entry is a signature with one set of input shapes.
type Entry struct {
	Signature *model.Signature
	Inputs    []tensor.Spec // in the order of the signature's

	// The rest is filled in by the passes.

	// Graph takes the signature's inputs and returns its outputs.
	Graph *graph.Graph
	// Generic is Graph as it was before the input shapes were applied.
	Generic *graph.Graph
	// BatchedInputs and BatchedOutputs are set if the rows are proved independent, as in bundle.Batching.
	BatchedInputs, BatchedOutputs []bool
}

// OfFunction returns a program that calls a bare graph on arguments of the given types. The keys of
// its inputs and outputs are their positions, in decimal.
func OfFunction(g *graph.Graph, library *tfimport.Library, args []tensor.Spec) *Program {
	signature := &model.Signature{Key: model.DefaultSignatureKey, Targets: g.Targets}
	for i, param := range g.Params {
		signature.Inputs = append(signature.Inputs, numberedPort(i, param.Out(0), args[i]))
	}
	for i, result := range g.Results {
		signature.Outputs = append(signature.Outputs, numberedPort(i, result, result.Output().Spec))
	}
	return &Program{Library: library, Entries: []*Entry{{Signature: signature, Inputs: args}}}
}

// OfCluster returns a program that launches one cluster, keyed as by OfFunction. It needs no graph pass.
func OfCluster(cluster *graph.Cluster) *Program {
	specsOf := func(values []*ir.Value) (specs []tensor.Spec) {
		for _, v := range values {
			specs = append(specs, tensor.Spec{DType: v.DType(), Shape: v.Shape()})
		}
		return specs
	}
	return OfTypedCluster(cluster, specsOf(cluster.Func.Params), specsOf(cluster.Func.Results))
}

// OfTypedCluster is OfCluster for arguments and results that may be complex, which the IR does not show.
func OfTypedCluster(cluster *graph.Cluster, args, results []tensor.Spec) *Program {
	launch := &graph.Node{Name: "launch", Op: graph.LaunchOp, Cluster: cluster}
	g := &graph.Graph{Nodes: []*graph.Node{launch}}
	for _, spec := range args {
		node := &graph.Node{Name: "arg", Op: graph.ArgOp, Outputs: []graph.Output{{Spec: spec}}}
		g.Params, launch.Inputs = append(g.Params, node), append(launch.Inputs, node.Out(0))
	}
	for _, spec := range results {
		launch.Outputs = append(launch.Outputs, graph.Output{Spec: spec})
	}
	g.Results = launch.Outs()
	p := OfFunction(g, nil, args)
	p.Entries[0].Graph = g
	return p
}

func numberedPort(position int, edge graph.Edge, spec tensor.Spec) model.Port {
	return model.Port{Key: strconv.Itoa(position), Edge: edge, Spec: spec}
}

// At puts the entry's signature in front of the places that an error names.
func (e *Entry) At(err error) error { return diag.At(err, "signature %q", e.Signature.Key) }

func (p *Program) graphs() []*graph.Graph {
	graphs := []*graph.Graph{p.Setup}
	for _, entry := range p.Entries {
		graphs = append(graphs, entry.Graph)
	}
	return slices.DeleteFunc(graphs, func(g *graph.Graph) bool { return g == nil })
}

// Verify checks every graph.
func (p *Program) Verify() error {
	for _, g := range p.graphs() {
		if err := graph.Verify(g); err != nil {
			return diag.At(err, "graph %q", g.Name)
		}
	}
	return nil
}

// Dump prints every graph.
func (p *Program) Dump() string {
	var text strings.Builder
	for _, g := range p.graphs() {
		text.WriteString(g.String())
	}
	return text.String()
}
