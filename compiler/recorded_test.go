package compiler_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// recordings says what the bundle of each recorded model must be like.
var recordings = map[string]struct {
	hostOps   string // the ops outside executables; "*" for any but MatMul
	variables int    // that are not frozen
	launches  int    // in all signatures; 0 for any number
}{
	"keras_perceptron":           {launches: 2},
	"keras_perceptron_retrained": {launches: 2},
	"keras_lstm":                 {launches: 2},
	"keras_saved_without_export": {launches: 1},
	"keras_stateful_gru":         {launches: 1, variables: 1},
	"tf1_nested_control_flow":    {launches: 1},
	"tf1_dynamic_rnn":            {launches: 1},
	"tf1_arrays":                 {hostOps: "*"},
	"tf1_training_flag_unfed":    {launches: 1},
	"tf1_training_flag_fed":      {launches: 1, variables: 1},
	"tf1_train_step":             {launches: 2, variables: 8},
	"tf1_writes_in_loop":         {launches: 1, variables: 2},
	"tf1_state_from_init_op":     {launches: 1, hostOps: "LookupTableFindV2"},
	"tf1_sparse_features":        {hostOps: "*"},
	"tf2_control_flow":           {launches: 1},
	"tf2_growing_loop":           {hostOps: "ConcatV2 TensorListReserve TensorListSetItem TensorListStack"},
	"tf2_lists":                  {launches: 1},
	"tf2_variants_on_host":       {hostOps: "*"},
	"tf2_shared_variable":        {hostOps: "AddV2 ConcatV2", variables: 2},
	"tf2_variable_updates":       {launches: 1, variables: 40},
	"tf2_tables":                 {hostOps: "LookupTableFindV2 LookupTableInsertV2"},
	"tf2_dense_examples":         {launches: 1, hostOps: "ParseExampleV2"},
}

type recordedCall struct {
	signature       string
	inputs, outputs tensor.Map
}

// readCalls returns a recording's calls, and the shapes of the first call of each signature.
func readCalls(t *testing.T, folder string) (calls []recordedCall, shapes []compiler.InputShape) {
	listing, err := os.ReadFile(filepath.Join(folder, "calls.txt"))
	require.NoError(t, err)
	signatures := strings.Fields(string(listing))
	for i, signature := range signatures {
		read := func(side string) tensor.Map {
			values, err := tensor.ReadFile(filepath.Join(folder, fmt.Sprintf("%d.%s.npz", i, side)), nil)
			require.NoError(t, err)
			return values
		}
		calls = append(calls, recordedCall{signature, read("in"), read("out")})
		for key, input := range calls[i].inputs {
			if slices.Index(signatures, signature) == i {
				shapes = append(shapes, compiler.InputShape{Key: signature + "/" + key, Shape: input.Shape()})
			}
		}
	}
	return calls, shapes
}

// replay compiles a recorded model, and checks its answers against TensorFlow's. A later call with
// another batch size relies on the proof that rows are independent.
func replay(t *testing.T, name string, options compiler.Options) *bundle.Manifest {
	folder := unpack(t, name)
	var calls []recordedCall
	calls, options.Shapes = readCalls(t, folder)
	data := compile(t, open(t, filepath.Join(folder, "model"), savedmodel.Options{}), options)
	require.NoError(t, os.RemoveAll(filepath.Join(folder, "model", "assets")), "the bundle needs no file beside it")
	requireAnswers(t, load(t, data), calls)
	return manifestOf(t, data)
}

func requireAnswers(t *testing.T, model *runner.Model, calls []recordedCall) {
	for i, call := range calls {
		outputs, err := model.Run(t.Context(), call.signature, call.inputs)
		require.NoError(t, err, "call %d", i)
		requireClose(t, call.outputs, outputs)
	}
}

func hostOps(manifest *bundle.Manifest) string {
	var ops []string
	for _, op := range manifest.HostOps {
		ops = append(ops, op.Site.Op)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(ops))), " ")
}

func TestRecordedModels(t *testing.T) {
	files, err := filepath.Glob(filepath.Join("testdata", "models", "*.zip"))
	require.NoError(t, err)
	require.Len(t, files, len(recordings))
	for name, want := range recordings {
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(t *testing.T, target string) {
				manifest := replay(t, name, compiler.Options{Targets: []string{target}})
				assert.NotContains(t, hostOps(manifest), "MatMul")
				if want.hostOps != "*" {
					assert.Equal(t, want.hostOps, hostOps(manifest))
				}
				assert.Len(t, manifest.Variables, want.variables)
				if want.launches > 0 {
					assert.Equal(t, want.launches, len(manifest.Clusters))
				}
			})
		})
	}
}

// Without the optional passes each node has its own launch, and lists run as host values.
func TestRecordedModelsWithoutOptionalGraphPasses(t *testing.T) {
	options := compiler.Options{DisabledPasses: []string{"lists-to-tensors", "merge-clusters"}}
	for name := range recordings {
		t.Run(name, func(t *testing.T) { replay(t, name, options) })
	}
	assert.Contains(t, hostOps(replay(t, "tf2_lists", options)), "TensorListGather")
}
