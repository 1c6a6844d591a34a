package model

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

const fixtures = "../../testdata/reader/"

func open(t *testing.T, path string, options Options) *Model {
	t.Helper()
	m, err := Open(path, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

func describe(ports []Port) []string {
	var lines []string
	for _, port := range ports {
		lines = append(lines, fmt.Sprint(port.Key, " ", port.Edge, " ", port.Spec))
	}
	return lines
}

func write(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func copyFixture(t *testing.T, name string) string {
	folder := filepath.Join(t.TempDir(), "mon modèle")
	require.NoError(t, os.CopyFS(folder, os.DirFS(fixtures+name)))
	return folder
}

// edited returns a copy of the tf1 fixture whose first tag set has been changed.
func edited(t *testing.T, edit func(*tfpb.MetaGraphDef)) string {
	path := filepath.Join(copyFixture(t, "tf1"), "saved_model.pb")
	var saved tfpb.SavedModel
	require.NoError(t, tfpb.Unmarshal(diag.Must(os.ReadFile(path)), &saved))
	edit(saved.MetaGraphs[0])
	require.NoError(t, os.WriteFile(path, diag.Must(proto.Marshal(&saved)), 0o644))
	return filepath.Dir(path)
}

func named(name string) *tfpb.TensorInfo {
	return &tfpb.TensorInfo{Encoding: &tfpb.TensorInfo_Name{Name: name}}
}

func TestTF1(t *testing.T) {
	for _, path := range []string{"tf1", "tf1/saved_model.pb", "tf1_text"} {
		m := open(t, fixtures+path, Options{})
		assert.Equal(t, []string{"serve"}, m.Tags)
		signature := diag.Must(m.Signature(DefaultSignatureKey))
		assert.Equal(t, "tensorflow/serving/predict", signature.Method)
		assert.Equal(t, []string{"features x:0 float32[-1,2]"}, describe(signature.Inputs))
		assert.Equal(t, []string{"scores y:0 float32[-1,3]"}, describe(signature.Outputs))
		assert.Equal(t, false, signature.Outputs[0].Edge.Node.Attrs["transpose_a"], "a stripped default")
		assert.Equal(t, []string{
			"ids/dense_shape ids/shape:0 int64[-1]", "ids/indices ids/indices:0 int64[-1,-1]", "ids/values ids/values:0 int32[-1]",
		}, describe(diag.Must(m.Signature("sparse")).Inputs))

		assert.Equal(t, "main", m.Init.Name)
		assert.Equal(t, "save/restore_all", m.Restore.Name)
		assert.Equal(t, "save/Const:0", m.RestoreFilename.String())
		assert.Equal(t, []string{"weights"}, m.Checkpoint.Keys())
		require.Len(t, m.Assets, 1)
		assert.Equal(t, "vocabulary:0", m.Assets[0].Edge.String())
		assert.FileExists(t, m.Assets[0].Path)
		assert.Empty(t, diag.Must(m.CapturedVariables()))
	}
}

func TestTF2(t *testing.T) {
	m := open(t, fixtures+"tf2", Options{})
	require.Len(t, m.Signatures, 1)
	assert.Equal(t, []string{"words serving_default_words:0 string[-1]"}, describe(m.Signatures[0].Inputs))
	assert.Equal(t, "NoOp", m.Init.Op)
	assert.FileExists(t, m.Assets[0].Path)
	call := m.Signatures[0].Outputs[0].Edge.Node
	scale := call.Inputs[len(call.Inputs)-1].Node // captured after the table and its default
	assert.Equal(t, map[string]string{scale.Name: "scale/.ATTRIBUTES/VARIABLE_VALUE"}, diag.Must(m.CapturedVariables()))
	for _, name := range m.Library.Names() {
		_, err := m.Library.Function(graph.FuncRef{Name: name})
		assert.NoError(t, err)
	}
	_, err := m.Signature("predict")
	assert.ErrorContains(t, err, `its signatures are "serving_default"`)
}

func TestCapturedVariablesOfKeras3(t *testing.T) {
	m := open(t, fixtures+"keras3", Options{})
	keys := diag.Must(m.CapturedVariables())
	var values []string
	for _, handle := range m.Signatures[0].Outputs[0].Edge.Node.Inputs[1:] {
		values = append(values, diag.Must(diag.Must(m.Checkpoint.Literal(keys[handle.Node.Name])).Tensor()).String())
	}
	assert.Equal(t, []string{"float32[2,2] [[0 1] [2 3]]", "float32[2] [10 20]"}, values)
}

func TestTagSets(t *testing.T) {
	m := open(t, fixtures+"tf1", Options{Tags: []string{"serve", "gpu"}})
	assert.Equal(t, [][]string{{"serve"}, {"gpu", "serve"}}, m.TagSets)
	assert.Equal(t, "on_gpu", m.Signatures[0].Key)
	_, err := Open(fixtures+"tf1", Options{Tags: []string{"gpu"}})
	assert.ErrorContains(t, err, `give --tags one of "serve", "gpu,serve"`)
}

func TestNewestVersionIsTaken(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(folder, "9"), os.DirFS(fixtures+"tf1")))
	require.NoError(t, os.CopyFS(filepath.Join(folder, "010"), os.DirFS(fixtures+"tf2")))
	require.NoError(t, os.Mkdir(filepath.Join(folder, "11"), 0o755))
	assert.Equal(t, "010", open(t, folder, Options{}).Version)
}

func TestLegacyInitOp(t *testing.T) {
	path := edited(t, func(meta *tfpb.MetaGraphDef) {
		meta.CollectionDef["legacy_init_op"] = meta.CollectionDef["saved_model_main_op"]
		delete(meta.CollectionDef, "saved_model_main_op")
	})
	assert.Equal(t, "main", open(t, path, Options{}).Init.Name)
}

func TestUnusualSignatures(t *testing.T) {
	m := open(t, edited(t, func(meta *tfpb.MetaGraphDef) {
		ragged := &tfpb.TensorInfo_CompositeTensor{Components: []*tfpb.TensorInfo{named("ids/values:0"), named("ids/shape:0")}}
		meta.SignatureDef["ragged"] = &tfpb.SignatureDef{
			Inputs:   map[string]*tfpb.TensorInfo{"x": named("x")},
			Defaults: map[string]*tfpb.TensorProto{"x": {Dtype: tfpb.DataType_DT_FLOAT}},
			Outputs: map[string]*tfpb.TensorInfo{
				"rows": {Encoding: &tfpb.TensorInfo_CompositeTensor_{CompositeTensor: ragged}}, "step": named("main"),
			},
		}
		meta.SignatureDef["broken"] = &tfpb.SignatureDef{Outputs: map[string]*tfpb.TensorInfo{"y": named("y:1")}}
	}), Options{})
	signature := diag.Must(m.Signature("ragged"))
	assert.Equal(t, []string{"rows/0", "rows/1"}, portKeys(signature.Outputs))
	assert.Equal(t, []*graph.Node{m.Init}, signature.Targets)
	assert.NotNil(t, signature.Inputs[0].Default)
	_, err := m.Signature("broken")
	assert.ErrorContains(t, err, `signature "broken": output "y": there is no tensor "y:1"`)
}

func TestAssetsStayInTheFolder(t *testing.T) {
	withAsset := func(name string) string {
		return edited(t, func(meta *tfpb.MetaGraphDef) {
			meta.AssetFileDef = []*tfpb.AssetFileDef{{TensorInfo: named("vocabulary:0"), Filename: name}}
		})
	}
	outside := write(t, "outside.txt", nil)
	for _, name := range []string{"../../outside.txt", `..\..\outside.txt`, outside} {
		_, err := Open(withAsset(name), Options{})
		assert.ErrorContains(t, err, "leaves the model's folder")
	}
	folder := withAsset("link")
	if os.Symlink(outside, filepath.Join(folder, "assets", "link")) == nil {
		_, err := Open(folder, Options{})
		assert.ErrorContains(t, err, "a link that leaves the model's folder")
	}
}

func TestDigestFollowsTheContents(t *testing.T) {
	digest := func(path string) [32]byte { return diag.Must(open(t, path, Options{}).Digest()) }
	original := digest(fixtures + "tf2")
	assert.Equal(t, original, digest(copyFixture(t, "tf2")))

	otherAsset := copyFixture(t, "tf2")
	require.NoError(t, os.WriteFile(filepath.Join(otherAsset, "assets", "vocabulary.txt"), []byte("two\n"), 0o644))
	assert.NotEqual(t, original, digest(otherAsset))

	otherWeights := copyFixture(t, "tf2")
	require.NoError(t, os.RemoveAll(filepath.Join(otherWeights, "variables")))
	require.NoError(t, os.CopyFS(filepath.Join(otherWeights, "variables"), os.DirFS(fixtures+"keras3/variables")))
	assert.NotEqual(t, original, digest(otherWeights))
}

func TestMissingCheckpoint(t *testing.T) {
	folder := copyFixture(t, "tf1")
	require.NoError(t, os.RemoveAll(filepath.Join(folder, "variables")))
	_, err := Open(folder, Options{})
	assert.ErrorContains(t, err, "variables.index: this file of the checkpoint is missing")
}
