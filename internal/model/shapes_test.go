package model

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

func TestWithShapesRewritesACopy(t *testing.T) {
	m := open(t, fixtures+"tf1", Options{})
	for _, key := range []string{"features", "x", "x:0"} {
		rewritten, err := m.WithShapes(DefaultSignatureKey, map[string]tensor.Shape{key: {5, tensor.Unknown}})
		require.NoError(t, err)
		require.Len(t, rewritten.Signatures, 1)
		signature := rewritten.Signatures[0]
		assert.Equal(t, []string{"features x:0 float32[5,2]"}, describe(signature.Inputs))
		input := signature.Inputs[0].Edge
		assert.Equal(t, tensor.Shape{5, 2}, input.Output().Shape)
		assert.Equal(t, tensor.Shape{5, 2}, input.Node.Attrs.Shape("shape").Dims)
		assert.Same(t, input.Node, signature.Outputs[0].Edge.Node.Inputs[0].Node)
		for _, node := range []*graph.Node{input.Node, rewritten.Init, rewritten.Restore, rewritten.Assets[0].Edge.Node} {
			assert.True(t, slices.Contains(rewritten.Graph.Nodes, node))
		}
	}
	original := diag.Must(m.Signature(DefaultSignatureKey)).Inputs[0]
	assert.Equal(t, tensor.Shape{-1, 2}, original.Spec.Shape)
	assert.Equal(t, tensor.Shape{-1, 2}, original.Edge.Output().Shape)
	assert.Equal(t, tensor.Shape{-1, 2}, original.Edge.Node.Attrs.Shape("shape").Dims)
}

func TestWithShapesRewritesOnlyTheNamedOutput(t *testing.T) {
	m := open(t, write(t, "graph.pb", binaryGraph()), Options{Feeds: []string{"columns:10"}})
	rewritten, err := m.WithShapes(DefaultSignatureKey, map[string]tensor.Shape{"columns:10": {3}})
	require.NoError(t, err)
	for i, output := range rewritten.Signatures[0].Inputs[0].Edge.Node.Outputs {
		assert.Equal(t, i == 10, output.Static())
	}
}

func TestWithShapesChecksTheDeclaration(t *testing.T) {
	m := open(t, fixtures+"tf1", Options{})
	for want, shapes := range map[string]map[string]tensor.Shape{
		`the inputs are "features"`:                    {"feature": {1, 2}},
		"has rank 1, but the model declares [-1,2]":    {"features": {2}},
		"[1,3] does not fit the declared shape [-1,2]": {"features": {1, 3}},
		"[2,2] does not fit the declared shape [1,2]":  {"features": {1, 2}, "x": {2, 2}},
		"negative dimension":                           {"features": {-2, 2}},
		"larger than the limit":                        {"features": {1 << 40, 2}},
	} {
		_, err := m.WithShapes(DefaultSignatureKey, shapes)
		assert.ErrorContains(t, err, `signature "serving_default"`)
		assert.ErrorContains(t, err, want)
	}
}
