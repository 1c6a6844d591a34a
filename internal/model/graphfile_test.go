package model

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

const textGraph = `# y = -x
node { name: "input" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: -1 } dim { size: 12 } } } } }
node { name: "unused" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "columns" op: "Unpack" input: "input" attr { key: "T" value { type: DT_FLOAT } }
  attr { key: "num" value { i: 12 } } attr { key: "axis" value { i: 1 } } }
node { name: "negative" op: "Neg" input: "columns:10" attr { key: "T" value { type: DT_FLOAT } }
  experimental_debug_info { original_node_names: "skipped" } }
`

func binaryGraph() []byte {
	var def tfpb.GraphDef
	diag.Must(0, tfpb.UnmarshalText([]byte(textGraph), &def))
	return diag.Must(proto.Marshal(&def))
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	diag.Must(writer.Write(data))
	diag.Must(0, writer.Close())
	return packed.Bytes()
}

func TestGraphDefForms(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for name, data := range map[string][]byte{
		"graph.pb":       binaryGraph(),
		"saved_model.pb": binaryGraph(),
		"graph.pb.gz":    gzipped(binaryGraph()),
		"graph.pbtxt":    []byte(textGraph),
		"text.pb":        []byte(textGraph),
		"graph.pbtxt.gz": gzipped([]byte(textGraph)),
		"notepad.pbtxt":  []byte("\ufeff" + strings.ReplaceAll(textGraph, "\n", "\r\n")),
		"utf16.pbtxt":    diag.Must(utf16.Bytes([]byte(textGraph))),
	} {
		m := open(t, write(t, name, data), Options{})
		assert.True(t, m.IsGraphDef)
		signature := diag.Must(m.Signature(DefaultSignatureKey))
		assert.Equal(t, []string{"input input:0 float32[-1,12]"}, describe(signature.Inputs), name)
		assert.Equal(t, []string{"negative negative:0 float32[...]"}, describe(signature.Outputs), name)
	}
}

func TestFeedsAndFetches(t *testing.T) {
	path := write(t, "graph.pb", binaryGraph())
	signature := open(t, path, Options{Feeds: []string{"columns:10"}, Fetches: []string{"negative:0", "columns"}}).Signatures[0]
	assert.Equal(t, []string{"columns:10 columns:10 float32[...]"}, describe(signature.Inputs))
	assert.Equal(t, []string{"columns", "negative:0"}, portKeys(signature.Outputs))

	for want, options := range map[string]Options{
		`did you mean "negative"?`: {Fetches: []string{"negativ:0"}},
		"has 12 outputs":           {Feeds: []string{"columns:12"}},
		"are the same tensor":      {Feeds: []string{"input", "input:0"}},
	} {
		_, err := Open(path, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadFiles(t *testing.T) {
	saved := diag.Must(os.ReadFile(fixtures + "tf2/saved_model.pb"))
	damaged := slices.Concat(saved[:20], bytes.Repeat([]byte{0xff}, 200), saved[220:])
	for _, c := range []struct {
		name, want string
		data       []byte
	}{
		{"saved_model.pb", "the file is truncated", saved[:len(saved)/2]},
		{"saved_model.pb", "the file is damaged", damaged},
		{"saved_model.pb", "the file is empty", nil},
		{"saved_model.pb", "Git LFS pointer", []byte("version https://git-lfs.github.com/spec/v1\nsize 12\n")},
		{"graph.pb.gz", "gzip file is truncated", gzipped(saved)[:100]},
		{"graph.pbtxt", "in text format", []byte(textGraph[:100])},
		{"page.pb", "(line 1:1)", []byte("<html>Not found</html>")},
		{"config.pbtxt", "holds no graph", []byte(`name: "model"`)},
		{"model.keras", "a Keras model, not a SavedModel", []byte("PK\x03\x04\x00\x00")},
		{"model.h5", `export("folder")`, []byte("\x89HDF\r\n\x1a\n")},
		{"model.pb", "a Keras HDF5 file", []byte("\x89HDF\r\n\x1a\n")},
		{"model.onnx", "an ONNX model", []byte("\x08\x07\x12\x07pytorch")},
		{"model.bin", "a TensorFlow Lite model", []byte("\x1c\x00\x00\x00TFL3")},
	} {
		path := write(t, c.name, c.data)
		_, err := Open(path, Options{})
		assert.ErrorContains(t, err, path+": ")
		assert.ErrorContains(t, err, c.want)
	}
}

func TestBadFolders(t *testing.T) {
	for path, want := range map[string]string{
		t.TempDir():                                "the folder is empty",
		filepath.Dir(write(t, "frozen.pb", nil)):   "frozen.pb?",
		filepath.Dir(write(t, "model.keras", nil)): "model.keras is a Keras model",
		filepath.Dir(write(t, "notes.txt", nil)):   "holds no saved_model.pb",
	} {
		_, err := Open(path, Options{})
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(filepath.Join(t.TempDir(), "missing"), Options{})
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestGzipBombIsRefused(t *testing.T) {
	bomb := bytes.Repeat(gzipped(make([]byte, 1<<20)), 300)
	_, err := Open(write(t, "graph.pb.gz", bomb), Options{})
	assert.ErrorIs(t, err, limits.ErrExceeded)
}

func TestDeepNestingIsRefused(t *testing.T) {
	for _, opening := range []string{"unknown {", "attr { value { func {"} {
		_, _, err := parseGraphFile([]byte("node {" + strings.Repeat(opening, 1000)))
		assert.ErrorContains(t, err, "recursion")
	}
}

func FuzzGraphFile(f *testing.F) {
	f.Add([]byte(textGraph))
	f.Add(binaryGraph())
	f.Add(diag.Must(os.ReadFile(fixtures + "tf1/saved_model.pb")))
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		saved, isGraphDef, err := parseGraphFile(data)
		m := &Model{Path: filepath.Join(folder, "saved_model.pb"), IsGraphDef: isGraphDef}
		if err != nil || m.load(saved, Options{}) != nil {
			return
		}
		for _, signature := range m.Signatures {
			_, err := m.WithShapes(signature.Key, nil)
			require.Equal(t, signature.Err, err)
		}
	})
}
