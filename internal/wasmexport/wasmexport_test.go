package wasmexport_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/wasmexport"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

func extract(t *testing.T, path string, open savedmodel.Options, options compiler.Options) (string, *wasmexport.Report) {
	model, err := savedmodel.Open(path, open)
	require.NoError(t, err)
	defer model.Close()
	var compiled bytes.Buffer
	options.Targets = []string{"wasm"}
	_, err = compiler.Compile(t.Context(), model, options, &compiled)
	require.NoError(t, err)
	stored, err := bundle.Load(compiled.Bytes())
	require.NoError(t, err)
	folder := filepath.Join(t.TempDir(), "a folder #1")
	report, err := wasmexport.Write(stored, folder)
	require.NoError(t, err)
	return folder, report
}

// wireTensor, call and reply are what testdata/call.mjs reads and writes.
type wireTensor struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
	Bytes []byte `json:"bytes"`
}

type call struct {
	Signature string                `json:"signature,omitempty"`
	Inputs    map[string]wireTensor `json:"inputs"`
}

type reply struct {
	Outputs map[string]wireTensor
	Error   string
}

func callOf(signature string, inputs tensor.Map) call {
	c := call{signature, map[string]wireTensor{}}
	for key, t := range inputs {
		c.Inputs[key] = wireTensor{t.DType().String(), append([]int{}, t.Shape()...), append([]byte{}, t.Bytes()...)}
	}
	return c
}

func inNode(t *testing.T, folder string, calls ...call) (replies []reply) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("Node is not installed")
	}
	request, err := json.Marshal(calls)
	require.NoError(t, err)
	node := exec.Command("node", filepath.Join("testdata", "call.mjs"), filepath.Join(folder, "kiln.mjs"))
	var complaints bytes.Buffer
	node.Stdin, node.Stderr = bytes.NewReader(request), &complaints
	output, err := node.Output()
	require.NoError(t, err, "%s", &complaints)
	require.NoError(t, json.Unmarshal(output, &replies))
	return replies
}

func (r reply) requireClose(t *testing.T, want tensor.Map) {
	require.Empty(t, r.Error)
	require.Len(t, r.Outputs, len(want))
	for key, expected := range want {
		output := r.Outputs[key]
		require.Equal(t, expected.Spec().String(), output.DType+tensor.Shape(output.Shape).String(), key)
		got := tensors.Floats(tensor.FromBytes(expected.DType(), output.Bytes, output.Shape...))
		for i, value := range tensors.Floats(expected) {
			require.InDelta(t, value, got[i], 2e-5*max(1, math.Abs(value)), "%s, element %d", key, i)
		}
	}
}

// recording returns one of the compiler's recorded models, with its calls and TensorFlow's answers.
func recording(t *testing.T, name string) (path string, options compiler.Options, calls []call, answers []tensor.Map) {
	archive, err := zip.OpenReader(filepath.Join("..", "..", "compiler", "testdata", "models", name+".zip"))
	require.NoError(t, err)
	defer archive.Close()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, archive))
	listing, err := os.ReadFile(filepath.Join(folder, "calls.txt"))
	require.NoError(t, err)
	for i, signature := range strings.Fields(string(listing)) {
		read := func(side string) tensor.Map {
			values, err := tensor.ReadFile(filepath.Join(folder, fmt.Sprintf("%d.%s.npz", i, side)), nil)
			require.NoError(t, err)
			return values
		}
		inputs := read("in")
		calls, answers = append(calls, callOf(signature, inputs)), append(answers, read("out"))
		for key, input := range inputs {
			options.Shapes = append(options.Shapes, compiler.InputShape{Key: signature + "/" + key, Shape: input.Shape()})
		}
	}
	return filepath.Join(folder, "model"), options, calls, answers
}

func TestNodeGivesTensorFlowsAnswers(t *testing.T) {
	for _, name := range []string{"keras_lstm", "keras_stateful_gru", "tf1_train_step", "tf1_nested_control_flow"} {
		t.Run(name, func(t *testing.T) {
			path, options, calls, answers := recording(t, name)
			folder, report := extract(t, path, savedmodel.Options{}, options)
			require.Empty(t, report.Omitted)
			for i, r := range inNode(t, folder, calls...) {
				r.requireClose(t, answers[i])
			}
		})
	}
}

func TestSignaturesThatNeedTheRunnerAreNamed(t *testing.T) {
	path, options, _, _ := recording(t, "tf1_state_from_init_op")
	_, report := extract(t, path, savedmodel.Options{}, options)
	require.Len(t, report.Omitted, 1)
	assert.Contains(t, report.Omitted[0], "the host op LookupTableFindV2")
	assert.Contains(t, report.Files, "module0.wasm")
}

func TestNodeReportsBadCalls(t *testing.T) {
	graph := graphtest.Write(t, t.TempDir(), `
		ids = Placeholder dtype=i64 shape=[-1]
		y = GatherV2 f32[3]:10,20,30 ids i32:0
		fixed = Identity i32[2]:4,5`)
	open := savedmodel.Options{Fetches: []string{"y", "fixed", "ids"}}
	folder, _ := extract(t, graph, open, compiler.Options{Batch: []int{1, 2}})
	ids := func(values ...int64) tensor.Map { return tensor.Map{"ids": tensor.Of(values, len(values))} }
	replies := inNode(t, folder,
		callOf("", ids(1, -7)), callOf("", ids(0, 1, 2)), callOf("", nil), callOf("other", ids(1)),
		callOf("", tensor.Map{"ids": tensor.Of([]int32{1}, 1)}), callOf("", tensor.Map{"idz": ids(1)["ids"]}),
		callOf("", ids(2, 0)),
	)
	assert.Regexp(t, `^node "y".*-7`, replies[0].Error)
	assert.Equal(t, `signature "serving_default" was compiled for [1] or [2], not [3]`, replies[1].Error)
	assert.Equal(t, `input "ids" is missing`, replies[2].Error)
	assert.Equal(t, `there is no signature "other"; the signatures are [serving_default]`, replies[3].Error)
	assert.Equal(t, `input "ids" must be { shape: Array, data: BigInt64Array }`, replies[4].Error)
	assert.Equal(t, `signature "serving_default" has no input "idz"`, replies[5].Error)
	replies[6].requireClose(t, tensor.Map{
		"y": tensor.Of([]float32{30, 10}, 2), "fixed": tensor.Of([]int32{4, 5}, 2), "ids": ids(2, 0)["ids"],
	})
}
