package compiler_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

func TestRetrainingAndRenamingKeepTheHash(t *testing.T) {
	first := manifestOf(t, compile(t, openRecorded(t, "keras_perceptron"), compiler.Options{}))
	second := manifestOf(t, compile(t, openRecorded(t, "keras_perceptron_retrained"), compiler.Options{}))
	assert.NotEqual(t, first.Clusters[0].Nodes, second.Clusters[0].Nodes)
	assert.Equal(t, first.Clusters[0].Hash, second.Clusters[0].Hash)
	assert.Len(t, first.Executables, 1, "the two signatures share their executable")
	assert.Equal(t, first.Clusters[0].Weights, first.Clusters[1].Weights)

	hashOf := func(constant string) string {
		model := openGraph(t, "x = Placeholder dtype=f32 shape=[]\ny = Mul x "+constant)
		return manifestOf(t, compile(t, model, compiler.Options{})).Clusters[0].Hash.String()
	}
	assert.Equal(t, hashOf("f32[17]:~1"), hashOf("f32[17]:~2"), "weights count by their type")
	assert.NotEqual(t, hashOf("f32[17]:~1"), hashOf("f32[18]:~1"))
	assert.NotEqual(t, hashOf("f32[16]:~1"), hashOf("f32[16]:~2"), "baked constants count by their value")
}

func TestBundlesAreReproducible(t *testing.T) {
	for _, name := range []string{"keras_lstm", "tf2_tables", "tf1_state_from_init_op", "tf1_train_step"} {
		options := compiler.Options{Targets: testTargets, Batch: []int{1, 4}, Labels: map[string]string{"a": "1", "b": "2"}}
		want := compile(t, openRecorded(t, name), options)
		cores := runtime.GOMAXPROCS(1)
		got := compile(t, openRecorded(t, name), options) // from another folder, on one core
		runtime.GOMAXPROCS(cores)
		assert.Equal(t, want, got, name)
	}
}

func TestCache(t *testing.T) {
	model, folder := openRecorded(t, "keras_perceptron"), t.TempDir()
	plain := compiler.Options{Targets: testTargets}
	cached := compiler.Options{Targets: testTargets, CacheDir: folder}
	want := compile(t, model, plain)
	entries := func() map[string]os.FileInfo {
		paths, err := filepath.Glob(filepath.Join(folder, "*", "*"))
		require.NoError(t, err)
		infos := map[string]os.FileInfo{}
		for _, path := range paths {
			infos[path], err = os.Stat(path)
			require.NoError(t, err)
		}
		return infos
	}

	var builds sync.WaitGroup
	for range 4 {
		builds.Go(func() { assert.Equal(t, want, compile(t, model, cached)) })
	}
	builds.Wait()
	filled := entries()
	require.Len(t, filled, len(testTargets))

	retrained := openRecorded(t, "keras_perceptron_retrained")
	assert.Equal(t, compile(t, retrained, plain), compile(t, retrained, cached))
	for path, info := range entries() {
		assert.True(t, os.SameFile(filled[path], info), "a retrained model finds its executable in the cache")
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data[len(data)/2] ^= 1
		require.NoError(t, os.WriteFile(path, data, 0o666))
	}
	assert.Equal(t, want, compile(t, model, cached), "a damaged entry is ignored")

	cached.StrictMath = true
	compile(t, model, cached)
	assert.Len(t, entries(), 2*len(testTargets), "other options have their own entries")
}

func TestShapeSets(t *testing.T) {
	const graph = "a = Placeholder dtype=f32 shape=[-1,-1]\nb = Placeholder dtype=f32 shape=[-1,1]\ny = Mul a b"
	for _, c := range []struct {
		shapes []string
		batch  []int
		want   string
		note   string
	}{
		{shapes: []string{"a=2x3", "b=2,1"}, want: "[[float32[2,3] float32[2,1]]]"},
		{shapes: []string{"a:0=2x3"}, want: "[[float32[2,3] float32[2,1]]]", note: "compiling for 2"},
		{shapes: []string{"a=-1x3"}, want: "[[float32[1,3] float32[1,1]]]", note: "compiling for 1"},
		{
			shapes: []string{"a=-1x3"}, batch: []int{1, 8, 1},
			want: "[[float32[1,3] float32[1,1]] [float32[8,3] float32[8,1]]]",
		},
		{
			shapes: []string{"b=2x1", "a=2x3", "serving_default/a=2x5"},
			want:   "[[float32[2,3] float32[2,1]] [float32[2,5] float32[2,1]]]",
		},
		{
			shapes: []string{"a=2x3", "b=1x1"}, batch: []int{8},
			want: "[[float32[2,3] float32[1,1]]]", note: "--batch has no effect",
		},
	} {
		options := compiler.Options{Batch: c.batch}
		for _, text := range c.shapes {
			parsed, err := compiler.ParseInputShape(text)
			require.NoError(t, err)
			options.Shapes = append(options.Shapes, parsed)
		}
		var sets [][]tensor.Spec
		for _, set := range manifestOf(t, compile(t, openGraph(t, graph), options)).Signatures[0].ShapeSets {
			sets = append(sets, set.Inputs)
		}
		assert.Equal(t, c.want, fmt.Sprint(sets), c.shapes)
		report, err := compiler.Compile(t.Context(), openGraph(t, graph), options, io.Discard)
		require.NoError(t, err)
		assert.Equal(t, c.note == "", len(report.Notes) == 0, c.shapes)
		assert.Contains(t, fmt.Sprint(report.Notes), c.note)
	}
}

func TestParseInputShape(t *testing.T) {
	parsed, err := compiler.ParseInputShape("a=b=scalar")
	require.NoError(t, err)
	assert.Equal(t, compiler.InputShape{Key: "a=b", Shape: tensor.Shape{}}, parsed)
	for _, text := range []string{"", "x", "=1", "x=", "x=1x", "x=1.5", "x=-2", "x=99999999999999999999"} {
		_, err := compiler.ParseInputShape(text)
		assert.ErrorContains(t, err, "is not a shape", text)
	}
}

func TestOnlyCompiledSignaturesKeepAVariableMutable(t *testing.T) {
	options := compiler.Options{Signatures: []string{"serving_default"}}
	manifest := manifestOf(t, compile(t, openRecorded(t, "tf2_shared_variable"), options))
	assert.Empty(t, manifest.Variables)
	assert.Empty(t, manifest.HostOps)
}

func TestReportAndDumps(t *testing.T) {
	folder, dumps := filepath.Join(unpack(t, "tf2_tables"), "model"), t.TempDir()
	model := open(t, folder, savedmodel.Options{})
	report, err := compiler.Compile(t.Context(), model, compiler.Options{DumpDir: dumps}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []string{
		filepath.Join(folder, "saved_model.pb"),
		filepath.Join(folder, "variables", "variables.index"),
		filepath.Join(folder, "variables", "variables.data-00000-of-00001"),
		filepath.Join(folder, "assets", "vocabulary.txt"),
	}, report.Files)
	assert.Equal(t, compiler.Passes()[0].Name, report.Timings[0].Name)
	written, err := filepath.Glob(filepath.Join(dumps, "graph.*.propagate.txt"))
	require.NoError(t, err)
	assert.Len(t, written, 1)
}

func TestAnalyze(t *testing.T) {
	analyses, err := compiler.Analyze(t.Context(), openRecorded(t, "tf2_dense_examples"), compiler.Options{})
	require.NoError(t, err)
	require.Len(t, analyses, 1)
	summary := func(uses []compiler.OpUse) (ops []string) {
		for _, use := range uses {
			ops = append(ops, fmt.Sprint(use.Count, " ", use.Op))
		}
		return ops
	}
	assert.NoError(t, analyses[0].Err)
	assert.Equal(t, map[string]tensor.Shape{"examples": {1}}, analyses[0].Shapes)
	assert.Equal(t, 1, analyses[0].Clusters)
	assert.Equal(t, []string{"1 MatMul", "1 Softmax"}, summary(analyses[0].Compiled))
	assert.Equal(t, []string{"1 ParseExampleV2"}, summary(analyses[0].Host))
	assert.NotEmpty(t, analyses[0].Host[0].Reason)

	analyses, err = compiler.Analyze(t.Context(), openGraph(t, lacking), compiler.Options{})
	require.NoError(t, err)
	assert.ErrorContains(t, analyses[0].Err, "kiln cannot run these ops")
	assert.Equal(t, []string{"2 Frobnicate", "1 PyFunc", "1 ReadFile"}, summary(analyses[0].Unsupported))

	analyses, err = compiler.Analyze(t.Context(), openRecorded(t, "tf1_dynamic_rnn"), compiler.Options{})
	require.NoError(t, err)
	assert.ErrorContains(t, analyses[0].Err, "has unknown dimensions")
	assert.Empty(t, analyses[0].Host)
}
