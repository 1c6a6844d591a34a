package model

import (
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// WithShapes returns a model that has only the given signature, with the shapes of the named inputs
// rewritten in that signature and in the nodes that they feed. Keys are as for [Signature.Input], and
// an Unknown dimension keeps what is declared.
//
// The nodes of the new Graph are copies, which the caller may change; their Attrs, the Library and the
// Checkpoint are shared with m. A shape can only narrow what the model declares, so the shapes that
// are recorded further down stay true, if less exact than they could be.
func (m *Model) WithShapes(signatureKey string, shapes map[string]tensor.Shape) (*Model, error) {
	original, err := m.Signature(signatureKey)
	if err != nil {
		return nil, err
	}
	rewritten := m.copyFor(original)
	signature := rewritten.Signatures[0]
	for _, key := range sortedKeys(shapes) {
		position := signature.Input(key)
		if position < 0 {
			err := diag.Errorf("there is no input %q", key).WithHint("the inputs are %s", diag.List(portKeys(signature.Inputs)))
			return nil, diag.At(err, "signature %q", signatureKey)
		}
		if err := setShape(signature.Inputs[position], shapes[key]); err != nil {
			return nil, diag.At(err, "signature %q, input %q", signatureKey, key)
		}
	}
	// Several keys may stand for one tensor, and an input may be an output too.
	for _, ports := range [][]Port{signature.Inputs, signature.Outputs} {
		for i, port := range ports {
			ports[i].Spec, _ = tfimport.Narrow(port.Spec, shapeOf(port.Edge.Output().Spec))
		}
	}
	return rewritten, nil
}

func shapeOf(spec tensor.Spec) graph.ShapeAttr {
	return graph.ShapeAttr{Dims: spec.Shape, UnknownRank: spec.UnknownRank}
}

func setShape(input Port, shape tensor.Shape) error {
	smallest := slices.Clone(shape)
	for axis, dim := range shape {
		if dim == tensor.Unknown {
			smallest[axis] = 1
		}
	}
	if err := limits.CheckTensor(input.Spec.DType, smallest); err != nil {
		return err
	}
	output := input.Edge.Output()
	declared, _ := tfimport.Narrow(input.Spec, shapeOf(output.Spec))
	spec, fits := tfimport.Narrow(declared, graph.ShapeAttr{Dims: slices.Clone(shape)})
	switch {
	case !fits && len(shape) != len(declared.Shape):
		return diag.Errorf("shape %v has rank %d, but the model declares %v, of rank %d",
			shape, len(shape), declared.Shape, len(declared.Shape)).WithHint("give a size for each dimension")
	case !fits:
		return diag.Errorf("shape %v does not fit the declared shape %v", shape, declared.Shape).
			WithHint("only the dimensions declared as -1 can be chosen")
	}
	if err := limits.CheckTensor(spec.DType, spec.Shape); spec.Static() && err != nil {
		return err
	}
	output.Spec = spec
	if node := input.Edge.Node; tfimport.IsPlaceholder(node) {
		node.Attrs = maps.Clone(node.Attrs)
		node.Attrs["shape"] = shapeOf(spec)
	}
	return nil
}

// copyFor copies the model's graph, and everything that points into it.
func (m *Model) copyFor(signature *Signature) *Model {
	nodes := make([]graph.Node, len(m.Graph.Nodes))
	copies := make(map[*graph.Node]*graph.Node, len(nodes))
	for i, node := range m.Graph.Nodes {
		nodes[i], copies[node] = *node, &nodes[i]
	}
	copyNode := func(node *graph.Node) *graph.Node { return copies[node] }
	copyEdge := func(edge graph.Edge) graph.Edge { return graph.Edge{Node: copies[edge.Node], Index: edge.Index} }
	copyPort := func(port Port) Port {
		port.Edge = copyEdge(port.Edge)
		return port
	}
	for i := range nodes {
		node := &nodes[i]
		node.Inputs, node.Control = copyEach(node.Inputs, copyEdge), copyEach(node.Control, copyNode)
		node.Outputs = slices.Clone(node.Outputs)
	}

	result := *m
	result.Graph = &graph.Graph{Name: m.Graph.Name, Nodes: copyEach(m.Graph.Nodes, copyNode)}
	result.Restore, result.RestoreFilename, result.Init = copies[m.Restore], copyEdge(m.RestoreFilename), copies[m.Init]
	result.Assets = copyEach(m.Assets, func(asset Asset) Asset { return Asset{copyEdge(asset.Edge), asset.Path} })
	result.Signatures = []*Signature{{
		Key:     signature.Key,
		Method:  signature.Method,
		Inputs:  copyEach(signature.Inputs, copyPort),
		Outputs: copyEach(signature.Outputs, copyPort),
		Targets: copyEach(signature.Targets, copyNode),
	}}
	return &result
}

func copyEach[T any](values []T, copyOne func(T) T) []T {
	copies := slices.Clone(values)
	for i, value := range values {
		copies[i] = copyOne(value)
	}
	return copies
}
