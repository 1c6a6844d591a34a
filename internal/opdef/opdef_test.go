package opdef

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

func TestEveryLineParses(t *testing.T) {
	require.Greater(t, len(Names()), 1500)
	for _, name := range Names() {
		op := Lookup(name)
		require.Equal(t, name, op.Name)
		for _, arg := range slices.Concat(op.Inputs, op.Outputs) {
			require.True(t, arg.Type != 0 || arg.TypeAttr != "" || arg.TypeListAttr != "", "%s: %+v", name, arg)
		}
	}
	assert.Nil(t, Lookup("NoSuchOp"))
}

func TestInterfaces(t *testing.T) {
	assert.Equal(t, []Arg{
		{Name: "values", TypeAttr: "T", NumberAttr: "N"}, {Name: "axis", TypeAttr: "Tidx", XLAConstant: true},
	}, Lookup("ConcatV2").Inputs)
	assert.Equal(t, []Arg{{Name: "ref", TypeAttr: "dtype", Ref: true}}, Lookup("VariableV2").Outputs)
	assert.Equal(t, []Arg{{Name: "output", TypeListAttr: "T"}}, Lookup("IdentityN").Outputs)
	assert.Equal(t, graph.Resource, Lookup("VarHandleOp").Outputs[0].Type)
	assert.True(t, Lookup("RandomUniform").Stateful)
	for _, name := range []string{"_Arg", "_Retval", "_Send", "_Recv", "_FusedConv2D", "_FusedMatMul"} {
		assert.NotNil(t, Lookup(name), name)
	}
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, graph.Attrs{
		"data_format": "NHWC", "dilations": []int{1, 1, 1, 1}, "explicit_paddings": graph.EmptyList{}, "use_cudnn_on_gpu": true,
	}, Lookup("Conv2D").Defaults)
	assert.Equal(t, graph.Attrs{"T": tensor.Float32, "alpha": float32(0.2)}, Lookup("LeakyRelu").Defaults)
	assert.Equal(t, graph.ShapeAttr{UnknownRank: true}, Lookup("Placeholder").Defaults["shape"])
}

func TestKernelsConstrainTypes(t *testing.T) {
	kernel := Lookup("Conv2D").XLAKernels[0]
	assert.True(t, kernel.Accepts(graph.Attrs{"T": tensor.Float32}))
	assert.False(t, kernel.Accepts(graph.Attrs{"T": tensor.String}))
	assert.Empty(t, Lookup("StringJoin").XLAKernels)
}

func TestDType(t *testing.T) {
	for number, want := range map[int32]tensor.DType{1: tensor.Float32, 101: tensor.Float32, 12: tensor.Uint8, 113: tensor.Int32, 257: 0} {
		assert.Equal(t, want, DType(number), "%d", number)
	}
}
