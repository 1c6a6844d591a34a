package emit_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/emit"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

// call emits a program with one input and one output, and runs it.
func call(t *testing.T, p *program.Program, input string) []float64 {
	var out bytes.Buffer
	require.NoError(t, emit.Bundle(t.Context(), p, emit.Options{Targets: []string{"interp"}}, &out))
	loaded, err := runner.Load(out.Bytes())
	require.NoError(t, err)
	defer loaded.Close()
	outputs, err := loaded.Run(t.Context(), model.DefaultSignatureKey, tensor.Map{"0": graphtest.Tensor(input)})
	require.NoError(t, err)
	return tensors.Floats(outputs["0"])
}

func TestBareFunction(t *testing.T) {
	path := graphtest.Write(t, t.TempDir(), "func f v:f32\nw = Mul v f32:3\nreturn w\ny = Neg f32:1")
	m, err := model.Open(path, model.Options{})
	require.NoError(t, err)
	f, err := m.Library.Function(graph.FuncRef{Name: "f"})
	require.NoError(t, err)
	p := program.OfFunction(f, m.Library, []tensor.Spec{{DType: tensor.Float32, Shape: tensor.Shape{2}}})
	require.NoError(t, passes.Graph(t.Context(), p, passes.Options{Verify: true}))
	assert.Equal(t, []float64{3, 6}, call(t, p, "f32[2]:1,2"))
}

func TestBareCluster(t *testing.T) {
	f, err := ir.Parse("func f(%x f32[2]) { %w = weight : f32[2]; %y = sub %x %w; return %y }")
	require.NoError(t, err)
	p := program.OfCluster(&graph.Cluster{Func: f, Weights: []*graph.Literal{graph.LiteralOf(graphtest.Tensor("f32[2]:5,7"))}})
	assert.Equal(t, []float64{-4, -5}, call(t, p, "f32[2]:1,2"))
}
