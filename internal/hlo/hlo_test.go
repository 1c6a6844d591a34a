package hlo_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/compare"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

const modules = "../../testdata/hlo/"

var targets = []string{"interp", "host"}

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func parse(t *testing.T, data []byte) *hlo.Module {
	module, err := hlo.Parse(data)
	require.NoError(t, err)
	return module
}

func translate(t *testing.T, data []byte) *hlo.Translation {
	translated, err := hlo.Translate(parse(t, data))
	require.NoError(t, err)
	require.NoError(t, ir.Verify(translated.Func))
	return translated
}

func run(t *testing.T, module []byte, target string, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	var compiled bytes.Buffer
	_, err := compiler.CompileHLO(t.Context(), module, compiler.Options{Targets: []string{target}}, &compiled)
	require.NoError(t, err)
	model, err := runner.Load(compiled.Bytes())
	require.NoError(t, err)
	defer model.Close()
	inputs := tensor.Map{}
	for i, arg := range args {
		inputs[strconv.Itoa(i)] = arg
	}
	outputs, err := model.Run(t.Context(), "", inputs)
	results := make([]*tensor.Tensor, len(outputs))
	for i := range results {
		results[i] = outputs[strconv.Itoa(i)]
	}
	return results, err
}

func checkAgainst(t *testing.T, snapshot *hlo.Module, module []byte) {
	var args []*tensor.Tensor
	for _, argument := range snapshot.Arguments {
		args = append(args, argument.Arrays...)
	}
	for _, target := range targets {
		results, err := run(t, module, target, args)
		require.NoError(t, err)
		require.Len(t, results, len(snapshot.Result.Arrays))
		for i, want := range snapshot.Result.Arrays {
			assert.NoError(t, compare.Tensors(results[i], want, compare.Tolerance{}), "result %d on %s", i, target)
		}
	}
}

func TestBothFormsGiveXLAsResult(t *testing.T) {
	paths, err := filepath.Glob(modules + "*/*.hlo")
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(paths), 30)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			binary := read(t, strings.TrimSuffix(path, "hlo")+"snapshot.pb")
			checkAgainst(t, parse(t, binary), binary)
			checkAgainst(t, parse(t, binary), read(t, path))
		})
	}
}

func TestOtherForms(t *testing.T) {
	snapshot := parse(t, read(t, modules+"dumped/conditional.snapshot.pb"))
	for _, suffix := range []string{"long.txt", "module.pb", "hlo.pb", "snapshot.pb"} {
		path := modules + "dumped/conditional." + suffix
		assert.True(t, hlo.Detect(path), path)
		checkAgainst(t, snapshot, read(t, path))
	}
	for _, path := range []string{"digits/model", "digits/model/saved_model.pb", "digits/inputs.npz", "nothing.hlo"} {
		assert.False(t, hlo.Detect("../../testdata/"+path), path)
	}
}

func TestLiteralsPrintAsXLAsDo(t *testing.T) {
	want := string(read(t, modules+"written/printing.txt"))
	recorded := parse(t, read(t, modules+"written/printing.snapshot.pb")).Result
	assert.Equal(t, want, recorded.Shape.String()+":"+recorded.String()+"\n")

	text := read(t, modules+"written/printing.hlo")
	arrays, err := run(t, text, "interp", nil)
	require.NoError(t, err)
	literal := hlo.Literal{Shape: parse(t, text).ResultShape(), Arrays: arrays}
	assert.Equal(t, want, literal.Shape.String()+":"+literal.String()+"\n")

	assert.Equal(t, `string[2] {"a", "\xff"}`, hlo.LiteralOf(tensor.Of([]string{"a", "\xff"}, 2)).String())
	assert.Equal(t, "f32[1000000000,0] {}", hlo.LiteralOf(tensor.Of([]float32{}, 1e9, 0)).String())
}

// XLA's evaluator gives no answer for these, or a wrong one, so the results follow from the definitions.
func TestOpcodesByDefinition(t *testing.T) {
	for name, test := range map[string]struct{ body, want string }{
		"leading zeros of a negative number": {`x = s16[3] constant({-1, 1, 0})
			y = s16[3] count-leading-zeros(x)`, "s16[3] {0, 15, 16}"},
		"dimension size": {`x = f32[2,5] iota(), iota_dimension=0
			y = s32[] get-dimension-size(x), dimensions={1}`, "s32[] 5"},
		"bitcast": {`x = s32[2,3]{0,1} constant({{1, 2, 3}, {4, 5, 6}})
			y = s32[6]{0} bitcast(x)`, "s32[6] {1, 4, 2, 5, 3, 6}"},
		"batch norm": {`x = f32[1,2] constant({{5, 8}})
			scale = f32[2] constant({2, 3})
			offset = f32[2] constant({10, 20})
			mean = f32[2] constant({1, 4})
			variance = f32[2] constant({3, 15})
			y = f32[1,2] batch-norm-inference(x, scale, offset, mean, variance), epsilon=1, feature_index=1`,
			"f32[1,2] {\n  { 14, 23 }\n}"},
		"smallest k": {`x = f32[5] constant({3, 1, 4, 1, 5})
			y = (f32[3], s32[3]) topk(x), k=3, largest=false`, "(\nf32[3] {1, 1, 3},\ns32[3] {1, 3, 0}\n)"},
		"solving on the right": {`a = f32[2,2] constant({{7, 0}, {2, 7}})
			b = f32[1,2] constant({{5, 1}})
			y = f32[1,2] triangular-solve(a, b), lower=true, unit_diagonal=true, transpose_a=NO_TRANSPOSE`,
			"f32[1,2] {\n  { 3, 1 }\n}"},
		"upper factor": {`a = f32[2,2] constant({{4, 2}, {99, 10}})
			y = f32[2,2] cholesky(a)`, "f32[2,2] {\n  { 2, 1 },\n  { 0, 3 }\n}"},
		"batched gather of whole rows": {`x = s32[2,2] constant({{1, 2}, {3, 4}})
			none = s32[2,0] constant({{}, {}})
			y = s32[2,2] gather(x, none), offset_dims={0}, collapsed_slice_dims={}, start_index_map={},
				operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,2}`,
			"s32[2,2] {\n  { 1, 3 },\n  { 2, 4 }\n}"},
		"whatever else text may hold": {`/* a comment */ %x.1 = f32[2]{0:T(128)} constant({1, 2}), // another
				metadata={op_name="a \"}\" b" source_line=3}, sharding={devices=[2]<=[2]}, backend_config={"a":["}"]}
			ROOT %y = f32[2]{0} custom-call(f32[2]{0} %x.1), custom_call_target="Sharding", control-predecessors={%x.1}
			unused = f32[] constant(1)`, "f32[2] {1, 2}"},
	} {
		t.Run(name, func(t *testing.T) {
			text := []byte("\ufeffHloModule m, is_scheduled=true\r\nFileNames\n1 \"a.py\"\nENTRY e {\n" + test.body + "\n}")
			for _, target := range targets {
				results, err := run(t, text, target, nil)
				require.NoError(t, err)
				assert.Equal(t, test.want, hlo.LiteralOf(results...).String())
			}
		})
	}
}

func opsIn(f *ir.Func) (ops []ir.Op) {
	for _, v := range f.Values {
		ops = append(ops, v.Op)
	}
	return ops
}

func TestCommonFoldsNeedNoLoop(t *testing.T) {
	argmax := translate(t, read(t, modules+"dumped/tuple_result.hlo")).Func
	assert.NotContains(t, opsIn(argmax), ir.For)
	choice := argmax.Values[slices.Index(opsIn(argmax), ir.Case)]
	assert.Contains(t, opsIn(choice.Bodies[0]), ir.Reduce)

	windows := opsIn(translate(t, read(t, modules+"dumped/reduce_window.hlo")).Func)
	assert.Subset(t, windows, []ir.Op{ir.Pool, ir.Scan})
	assert.NotContains(t, windows, ir.For)
}

func TestFakeArguments(t *testing.T) {
	translated := translate(t, []byte(`
		step {
			state = (s32[], f32[3], s64[200]) parameter(0)
			left = s32[] get-tuple-element(state), index=0
			table = f32[3] get-tuple-element(state), index=1
			ids = s64[200] get-tuple-element(state), index=2
			narrow = s32[200] convert(ids)
			read = f32[200] gather(table, narrow), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},
				index_vector_dim=1, slice_sizes={1}
			next = f32[3] slice(read), slice={[0:3]}
			one = s32[] constant(1)
			fewer = s32[] subtract(left, one)
			ROOT r = (s32[], f32[3], s64[200]) tuple(fewer, next, ids)
		}
		more {
			state = (s32[], f32[3], s64[200]) parameter(0)
			left = s32[] get-tuple-element(state), index=0
			zero = s32[] constant(0)
			ROOT r = pred[] compare(left, zero), direction=GT
		}
		ENTRY e {
			start = (s32[], f32[3], s64[200]) parameter(0)
			ROOT r = (s32[], f32[3], s64[200]) while(start), condition=more, body=step
		}`))
	args, err := translated.FakeArguments()
	require.NoError(t, err)
	assert.InDelta(t, 4.5, tensors.Ints(args[0])[0], 3.5)
	assert.InDeltaSlice(t, []float64{0.05, 0.05, 0.05}, tensors.Floats(args[1]), 0.15)
	assert.Equal(t, []int{0, 1, 2}, slices.Compact(slices.Sorted(slices.Values(tensors.Ints(args[2])))))
	again, err := translated.FakeArguments()
	require.NoError(t, err)
	assert.Equal(t, args, again)
}

func TestADynamicSizeFailsTheCall(t *testing.T) {
	_, err := run(t, []byte(`ENTRY e {
		x = f32[3] iota(), iota_dimension=0
		size = s32[] parameter(0)
		y = f32[3] set-dimension-size(x, size), dimensions={0}
	}`), "host", []*tensor.Tensor{tensors.Scalar[int32](2)})
	assert.ErrorContains(t, err, `node "y" (set-dimension-size): a dimension cannot be given the dynamic size 2`)
}
