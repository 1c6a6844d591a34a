package compiler_test

import (
	"archive/zip"
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	_ "github.com/kiln-aot/kiln/runner/wasm"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// testTargets lists the targets on which the tests compile and run their models.
var testTargets = []string{"interp", "host", "wasm"}

func eachTarget(t *testing.T, test func(t *testing.T, target string)) {
	for _, target := range testTargets {
		t.Run(target, func(t *testing.T) { test(t, target) })
	}
}

// unpack returns a folder with one of the recordings of testdata/scripts/record_models.py.
func unpack(t *testing.T, name string) string {
	archive, err := zip.OpenReader(filepath.Join("testdata", "models", name+".zip"))
	require.NoError(t, err)
	defer archive.Close()
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, archive))
	return folder
}

func open(t *testing.T, path string, options savedmodel.Options) *savedmodel.Model {
	model, err := savedmodel.Open(path, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func openRecorded(t *testing.T, name string) *savedmodel.Model {
	return open(t, filepath.Join(unpack(t, name), "model"), savedmodel.Options{})
}

// openGraph opens a graph in graphtest's notation, whose output is its node y.
func openGraph(t *testing.T, text string) *savedmodel.Model {
	return open(t, graphtest.Write(t, t.TempDir(), text), savedmodel.Options{Fetches: []string{"y"}})
}

// compile returns a bundle, for the interp target unless options name another.
func compile(t require.TestingT, model *savedmodel.Model, options compiler.Options) []byte {
	if options.Targets == nil {
		options.Targets = []string{"interp"}
	}
	var out bytes.Buffer
	_, err := compiler.Compile(context.Background(), model, options, &out)
	require.NoError(t, err)
	return out.Bytes()
}

func manifestOf(t require.TestingT, data []byte) *bundle.Manifest {
	loaded, err := bundle.Load(data)
	require.NoError(t, err)
	return &loaded.Manifest
}

func load(t *testing.T, data []byte, options ...runner.Option) *runner.Model {
	model, err := runner.Load(data, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

// runOnce calls a bundle's default signature.
func runOnce(t require.TestingT, data []byte, inputs tensor.Map) (tensor.Map, error) {
	model, err := runner.Load(data)
	require.NoError(t, err)
	defer model.Close()
	return model.Run(context.Background(), "serving_default", inputs)
}

func requireClose(t require.TestingT, want, got tensor.Map) {
	const tolerance = 2e-5
	require.Len(t, got, len(want))
	for key, expected := range want {
		require.Contains(t, got, key)
		require.Equal(t, expected.Spec().String(), got[key].Spec().String(), key)
		if !expected.DType().IsFloat() {
			require.True(t, tensors.Identical(expected, got[key]), "%s: want %v, got %v", key, expected, got[key])
			continue
		}
		actual := tensors.Floats(got[key])
		for i, value := range tensors.Floats(expected) {
			require.InDelta(t, value, actual[i], tolerance*max(1, math.Abs(value)), "%s, element %d", key, i)
		}
	}
}
