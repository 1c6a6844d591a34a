package model

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

// foreignFormat is a kind of file that people take for a SavedModel.
type foreignFormat struct {
	name       string
	extensions []string
	magic      string
	offset     int // of the magic
	remedy     string
}

const exportFromKeras = `to get a SavedModel, run keras.models.load_model(FILE).export("folder") in Python`

// foreignFormats is tried by extension first, since several formats are zip or HDF5 files.
var foreignFormats = []foreignFormat{
	{name: "a Keras model", extensions: []string{".keras"}, remedy: exportFromKeras},
	{name: "a Keras HDF5 file", extensions: []string{".h5", ".hdf5"}, magic: "\x89HDF", remedy: exportFromKeras},
	{
		name: "an ONNX model", extensions: []string{".onnx"},
		remedy: "to get a SavedModel, export one from the original model, or convert this file with onnx2tf",
	},
	{
		name: "a TensorFlow Lite model", extensions: []string{".tflite"}, magic: "TFL3", offset: 4,
		remedy: "use the SavedModel that it was converted from, or write one with model.export()",
	},
	{
		name: "a PyTorch or safetensors file", extensions: []string{".pt", ".pth", ".safetensors"},
		remedy: "kiln reads TensorFlow's SavedModels and GraphDefs",
	},
	{
		name: "part of a checkpoint", extensions: []string{".index", ".ckpt", ".meta"},
		remedy: "restore the checkpoint in Python, and write a SavedModel with tf.saved_model.save()",
	},
	{name: "a compiled bundle", extensions: []string{".kiln"}, remedy: "give the model that it was compiled from"},
	{name: "a zip archive", extensions: []string{".zip"}, magic: "PK\x03\x04", remedy: "unpack it first"},
	{name: "a tar archive", extensions: []string{".tar", ".tgz"}, magic: "ustar", offset: 257, remedy: "unpack it first"},
}

// foreignFormatOf returns the format that a file's name or contents show, or nil.
func foreignFormatOf(path string, data []byte) *foreignFormat {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
	found := slices.IndexFunc(foreignFormats, func(f foreignFormat) bool { return slices.Contains(f.extensions, extension) })
	if found < 0 {
		found = slices.IndexFunc(foreignFormats, func(f foreignFormat) bool {
			return f.magic != "" && len(data) > f.offset && bytes.HasPrefix(data[f.offset:], []byte(f.magic))
		})
	}
	if found < 0 {
		return nil
	}
	return &foreignFormats[found]
}
