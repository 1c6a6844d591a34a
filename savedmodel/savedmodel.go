// Package savedmodel opens TensorFlow SavedModels and GraphDefs, for package compiler to compile.
package savedmodel

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/tensor"
)

// Options selects what [Open] loads. The zero value suits most models.
type Options struct {
	// Tags selects one of a SavedModel's tag sets. The default is the only one, or else "serve".
	Tags []string
	// Feeds and Fetches name tensors, as "node" or "node:1". They become the inputs and outputs of the
	// signature "serving_default", each keyed by its name as given. For a GraphDef they default to
	// its placeholders and the nodes that nothing uses. For a SavedModel they replace its signatures.
	Feeds, Fetches []string
}

// Model is an open model. It is safe for concurrent use.
type Model struct {
	loaded *model.Model
}

func init() {
	model.Unwrap = func(public any) *model.Model { return public.(*Model).loaded }
}

// Signature is one way to call a model. A sparse tensor has the three keys "key/indices", "key/values"
// and "key/dense_shape". Other composites, such as ragged tensors, have "key/0", "key/1" and so on.
type Signature struct {
	Key     string
	Inputs  map[string]tensor.Spec
	Outputs map[string]tensor.Spec
}

// Open reads a model's graph, and leaves its weights on disk until they are needed. The path is a
// SavedModel's folder, its saved_model.pb or saved_model.pbtxt, a folder of numbered versions (the
// highest is taken), or a GraphDef in binary or text format, which may be gzipped.
func Open(path string, options Options) (*Model, error) {
	loaded, err := model.Open(path, model.Options(options))
	if err != nil {
		return nil, err
	}
	return &Model{loaded}, nil
}

// Close releases the model's files, which must not change while it is open. Call it only when no
// compilation uses the model any more.
func (m *Model) Close() error { return m.loaded.Close() }

// Path returns the graph file that was read.
func (m *Model) Path() string { return m.loaded.Path }

// Version returns the name of the numbered folder that Open chose, or "" if it had no choice to make.
func (m *Model) Version() string { return m.loaded.Version }

// TagSets returns every tag set in the file. A GraphDef has none.
func (m *Model) TagSets() [][]string {
	var sets [][]string
	for _, set := range m.loaded.TagSets {
		sets = append(sets, slices.Clone(set))
	}
	return sets
}

// Signatures returns the signatures that can be called, sorted by key.
func (m *Model) Signatures() []Signature {
	var signatures []Signature
	for _, signature := range m.loaded.Signatures {
		if signature.Err == nil {
			signatures = append(signatures, Signature{signature.Key, specs(signature.Inputs), specs(signature.Outputs)})
		}
	}
	return signatures
}

// WithShapes returns a model that has only the given signature, with the shapes of some of its inputs
// fixed, in the signature and in the graph. Each shape must fit the rank and the sizes that the model
// declares. m stays as it is. The two share their files, so closing either closes both.
func (m *Model) WithShapes(signature string, shapes map[string]tensor.Shape) (*Model, error) {
	rewritten, err := m.loaded.WithShapes(signature, shapes)
	if err != nil {
		return nil, err
	}
	return &Model{rewritten}, nil
}

func specs(ports []model.Port) map[string]tensor.Spec {
	specs := make(map[string]tensor.Spec, len(ports))
	for _, port := range ports {
		port.Spec.Shape = slices.Clone(port.Spec.Shape)
		specs[port.Key] = port.Spec
	}
	return specs
}
