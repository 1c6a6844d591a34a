package compiler_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	negation = "x = Placeholder dtype=f32 shape=[-1,3]\ny = Neg x"
	lacking  = `
		func inner v:f32
		  a = Frobnicate v
		  b = Frobnicate a
		  return b
		x = Placeholder dtype=f32 shape=[2]
		call = PartitionedCall x f=@inner
		text = ReadFile str:notes.txt
		file = StringToNumber text
		python = PyFunc x Tout=[f32] token=t
		y = AddN call file python`
)

func shape(key string, dims ...int) []compiler.InputShape {
	return []compiler.InputShape{{Key: key, Shape: dims}}
}

func TestErrorMessages(t *testing.T) {
	for name, c := range map[string]struct {
		graph   string
		options compiler.Options
		want    string
	}{
		"unknown signature": {
			negation, compiler.Options{Signatures: []string{"predict"}},
			`the model has no signature "predict"
  hint: its signatures are "serving_default"`,
		},
		"unknown key": {
			negation, compiler.Options{Shapes: shape("image", 1, 3)},
			`a shape is given for "image", but no compiled signature has such an input
  hint: the inputs are "x"`,
		},
		"wrong rank": {
			negation, compiler.Options{Shapes: shape("x", 3)},
			`signature "serving_default", input "x": shape [3] has rank 1, but the model declares [-1,3], of rank 2
  hint: give a size for each dimension`,
		},
		"wrong size": {
			negation, compiler.Options{Shapes: shape("x", 1, 4)},
			`signature "serving_default", input "x": shape [1,4] does not fit the declared shape [-1,3]
  hint: only the dimensions declared as -1 can be chosen`,
		},
		"open dimension": {
			"x = Placeholder dtype=f32 shape=[-1,-1,-1,3]\ny = Neg x", compiler.Options{},
			`signature "serving_default", input "x": shape [-1,-1,-1,3] has unknown dimensions
  hint: give every size, for example --shape x=1x224x224x3`,
		},
		"open rank": {
			"x = Placeholder dtype=f32 shape=?\ny = Neg x", compiler.Options{},
			`signature "serving_default", input "x": the model does not declare its shape
  hint: give it, for example --shape x=1x10, or --shape x=scalar`,
		},
		"huge batch": {
			negation, compiler.Options{Batch: []int{1 << 40}},
			`signature "serving_default", input "x": a tensor of type float32[1099511627776,3] is larger than the limit of 16 GiB`,
		},
		"empty batch": {
			negation, compiler.Options{Batch: []int{0}},
			`a batch size must be at least 1, not 0`,
		},
		"huge intermediate": {
			"x = Placeholder dtype=f32 shape=[1,1]\ny = Tile x i32[2]:1000000,1000000", compiler.Options{},
			`signature "serving_default", node "y" (Tile): a tensor of type float32[1000000,1,1000000,1] is larger than the limit of 16 GiB`,
		},
		"unknown GPU feature": {
			negation, compiler.Options{GPUFeatures: []string{"fast"}},
			`there is no GPU feature "fast"
  hint: the features are "attention", "fuse-products", "emulate-precision"`,
		},
		"unknown precision": {
			negation, compiler.Options{Precision: "int8"},
			`there is no precision "int8"
  hint: the precisions are "tf32", "f16", "bf16"`,
		},
		"unknown pass": {
			negation, compiler.Options{DisabledPasses: []string{"polish"}},
			`there is no pass "polish"
  hint: --list-passes shows them`,
		},
		"required pass": {
			negation, compiler.Options{DisabledPasses: []string{"prune"}},
			`pass "prune" is required, and can't be disabled
  hint: --list-passes shows which can`,
		},
		"shapes that don't fit": {
			"x = Placeholder dtype=f32 shape=[2,3]\ny = MatMul x x", compiler.Options{},
			`signature "serving_default", node "y" (MatMul): cannot multiply matrices of shapes [2,3] and [2,3]`,
		},
		"assertion that always fails": {
			"x = Placeholder dtype=f32 shape=[-1]\nn = Size x\nok = Less i32:1 n\na = Assert ok str:short\ny = Neg x ^a",
			compiler.Options{},
			`signature "serving_default", node "a" (Assert): assertion failed: [short]`,
		},
		"variable without a value": {
			"v = VariableV2 dtype=f32 shape=[2]\ny = Neg v", compiler.Options{},
			`signature "serving_default": variable "v" is read, but the model gives it no value
  hint: export a SavedModel with its checkpoint, or freeze the graph's variables into constants`,
		},
		"unsupported ops": {
			lacking, compiler.Options{},
			`signature "serving_default": kiln cannot run these ops:
  Frobnicate: it is a custom op, or newer than TensorFlow 2.19 (node "call/a" in function "inner", and 1 more)
  PyFunc: it calls Python (node "python")
  ReadFile: it reads a file, and only the model's own assets can be compiled in (node "text")
  hint: export the model without them, or cut them off with --feed and --fetch`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := compiler.Compile(t.Context(), openGraph(t, c.graph), c.options, io.Discard)
			assert.EqualError(t, err, c.want)
		})
	}
}

func TestUnknownTarget(t *testing.T) {
	_, err := compiler.Compile(t.Context(), openGraph(t, negation), compiler.Options{Targets: []string{"z80"}}, io.Discard)
	assert.ErrorContains(t, err, "there is no target \"z80\"\n  hint: the targets are \"host\", ")
}

func TestRunTimeErrorsNameTheirNode(t *testing.T) {
	for name, c := range map[string]struct{ graph, input, want string }{
		"check in a loop": {`
			func test i:i32 v:f32
			  ok = Less i i32:3
			  return ok
			func trip i:i32 v:f32
			  item = GatherV2 f32[3]:1,2,3 i i32:0
			  next = AddV2 i i32:1
			  return next item
			x = Placeholder dtype=i32 shape=[]
			loop = While x f32:0 cond=@test body=@trip
			y = Identity loop:1`,
			"i32:-1", `node "item" (GatherV2) in function "trip": index -1 is out of range [0, 3)`},
		"list index": {`
			x = Placeholder dtype=i32 shape=[]
			list = TensorListFromTensor f32[2]:1,2 i32:-1
			y = TensorListGetItem list x i32:-1 element_dtype=f32`,
			"i32:2", `node "y" (TensorListGetItem): list index 2 is out of range [0, 2)`},
		"branch that can't be lowered": {`
			func wrong v:f32
			  w = Reshape v i32[1]:5
			  return w
			func right v:f32
			  return v
			x = Placeholder dtype=i32 shape=[]
			y = If x f32[2]:1,2 then_branch=@wrong else_branch=@right`,
			"i32:7", `node "w" (Reshape) in function "wrong": cannot reshape`},
		"recorded shape that is wrong": {`
			x = Placeholder dtype=i32 shape=[3]
			distinct = Unique x
			named = Identity distinct _output_shapes=[3]
			y = Neg named`,
			"i32[3]:1,1,2", `int32[3]`},
	} {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, target string) {
				data := compile(t, openGraph(t, c.graph), compiler.Options{Targets: []string{target}})
				_, err := runOnce(t, data, tensor.Map{"x": graphtest.Tensor(c.input)})
				assert.ErrorContains(t, err, c.want)
			})
		})
	}
}

func TestDamagedWeightsLeaveTheOldBundle(t *testing.T) {
	folder := filepath.Join(unpack(t, "tf2_dense_examples"), "model")
	weights := filepath.Join(folder, "variables", "variables.data-00000-of-00001")
	data, err := os.ReadFile(weights)
	require.NoError(t, err)
	data[5] ^= 1
	require.NoError(t, os.WriteFile(weights, data, 0o666))
	model, output := open(t, folder, savedmodel.Options{}), filepath.Join(t.TempDir(), "model.kiln")
	require.NoError(t, os.WriteFile(output, []byte("old"), 0o666))

	analyses, err := compiler.Analyze(t.Context(), model, compiler.Options{})
	require.NoError(t, err)
	assert.NoError(t, analyses[0].Err, "the analysis reads no weight")

	_, err = compiler.CompileFile(t.Context(), model, compiler.Options{}, output)
	assert.ErrorContains(t, err, "the data fails its checksum")
	left, err := os.ReadDir(filepath.Dir(output))
	require.NoError(t, err)
	assert.Len(t, left, 1)
	data, err = os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, "old", string(data))
}

func TestCancellation(t *testing.T) {
	model := openRecorded(t, "keras_perceptron")
	for _, stage := range []string{"analysing the graph", "generating code"} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := compiler.Compile(ctx, model, compiler.Options{Progress: func(progress compiler.Progress) {
			if progress.Stage == stage {
				cancel()
			}
		}}, io.Discard)
		assert.ErrorIs(t, err, context.Canceled, stage)
	}
}
