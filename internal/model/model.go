// Package model loads a SavedModel or a GraphDef into the form that the compiler works on.
package model

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/checkpoint"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// Unwrap returns the model inside a *savedmodel.Model. Package savedmodel sets it, which lets the
// compiler in without making any of this public.
var Unwrap func(public any) *Model

// Options selects what to load. Package savedmodel documents the fields.
type Options struct {
	Tags    []string
	Feeds   []string
	Fetches []string
}

// Model is one tag set of a SavedModel, or a GraphDef. Nothing that it holds may be changed.
type Model struct {
	Path              string     // the graph file
	Version           string     // the numbered folder that was chosen, if there was a choice
	IsGraphDef        bool       // a bare graph, without tags, checkpoint or assets
	TagSets           [][]string // all that the file has
	Tags              []string   // the one that was loaded
	TensorFlowVersion string     // that wrote the model, if recorded

	Graph      *graph.Graph
	Library    *tfimport.Library
	Ops        []string     // sorted: those in the graph and in the functions that it can reach
	Signatures []*Signature // sorted by key, without the init op's

	// State is set up by running Restore, if it is not nil, with Checkpoint.Prefix fed to
	// RestoreFilename, and then Init, if it is not nil. Both are fed the paths of the Assets.
	Checkpoint      *checkpoint.Checkpoint // nil if the model has none
	Restore         *graph.Node            // nil without a checkpoint
	RestoreFilename graph.Edge
	Init            *graph.Node
	Assets          []Asset

	graphDigest [sha256.Size]byte
	objects     *tfpb.SavedObjectGraph
}

// Open loads a SavedModel's folder or graph file, a folder of numbered versions, or a GraphDef.
func Open(path string, options Options) (*Model, error) {
	file, version, err := findGraphFile(path)
	if err != nil {
		return nil, diag.At(err, "%s", path)
	}
	m := &Model{Path: file, Version: version}
	saved, err := m.readGraphFile()
	if err != nil {
		return nil, diag.At(err, "%s", file)
	}
	if err := m.load(saved, options); err != nil {
		return nil, diag.At(err, "%s", file)
	}
	if err := m.openCheckpoint(); err != nil {
		return nil, err
	}
	return m, nil
}

// Close releases the checkpoint. None of its tensors may be used afterwards.
func (m *Model) Close() error {
	if m.Checkpoint == nil {
		return nil
	}
	return m.Checkpoint.Close()
}

func (m *Model) folder() string { return filepath.Dir(m.Path) }

func (m *Model) load(saved *tfpb.SavedModel, options Options) (err error) {
	defer diag.Catch(&err)
	meta := m.chooseTagSet(saved.GetMetaGraphs(), options.Tags)
	m.TensorFlowVersion = meta.GetMetaInfoDef().GetTensorflowVersion()
	m.objects = meta.GetObjectGraphDef()
	m.Library = diag.Must(tfimport.NewLibrary(meta.GetGraphDef(), meta.GetMetaInfoDef().GetStrippedOpList()))
	m.Graph = diag.Must(tfimport.Graph(meta.GetGraphDef(), m.Library))

	m.Ops = opsUsed(meta.GetGraphDef())

	names := indexNames(m.Graph, m.Library)
	if m.IsGraphDef || len(options.Feeds)+len(options.Fetches) > 0 {
		m.Signatures = []*Signature{signatureOfGraph(m.Graph, names, options)}
	} else {
		m.Signatures = importSignatures(meta.GetSignatureDef(), names)
	}
	m.Assets = m.findAssets(meta, names)
	if name := initOpName(meta); name != "" {
		m.Init = names.node(name, "the init op")
	}
	if saver := meta.GetSaverDef(); saver.GetRestoreOpName() != "" {
		m.Restore = names.node(saver.GetRestoreOpName(), "the restore op")
		m.RestoreFilename = names.tensor(saver.GetFilenameTensorName(), "the restore op's file name")
	}
	return nil
}

// TagSetError says that a model lacks the tag set that was asked for.
type TagSetError struct {
	Wanted    []string
	Available [][]string
}

func (e *TagSetError) Error() string {
	return fmt.Sprintf("the model has no tag set %q", strings.Join(e.Wanted, ","))
}

func (m *Model) chooseTagSet(metas []*tfpb.MetaGraphDef, tags []string) *tfpb.MetaGraphDef {
	if m.IsGraphDef {
		return metas[0]
	}
	asSet := func(tags []string) []string { return slices.Compact(slices.Sorted(slices.Values(tags))) }
	var spelled []string
	for _, meta := range metas {
		set := asSet(meta.GetMetaInfoDef().GetTags())
		m.TagSets, spelled = append(m.TagSets, set), append(spelled, strings.Join(set, ","))
	}
	switch {
	case len(tags) > 0:
		m.Tags = asSet(tags)
	case len(metas) == 1:
		m.Tags = m.TagSets[0]
	default:
		m.Tags = []string{"serve"}
	}
	chosen := slices.IndexFunc(m.TagSets, func(set []string) bool { return slices.Equal(set, m.Tags) })
	if chosen < 0 {
		diag.Throw(diag.Errorf("%w", &TagSetError{Wanted: m.Tags, Available: m.TagSets}).
			WithHint("give --tags one of %s", diag.List(spelled)))
	}
	return metas[chosen]
}

// initOpName follows TensorFlow's three conventions, newest first.
func initOpName(meta *tfpb.MetaGraphDef) string {
	if signature, ok := meta.GetSignatureDef()[initSignatureKey]; ok {
		return signature.GetOutputs()[initSignatureKey].GetName()
	}
	for _, collection := range []string{"saved_model_main_op", "legacy_init_op"} {
		names := meta.GetCollectionDef()[collection].GetNodeList().GetValue()
		if len(names) > 1 {
			diag.Throwf("collection %q names %d init ops, not one", collection, len(names))
		}
		if len(names) == 1 {
			return names[0]
		}
	}
	return ""
}

// openCheckpoint accepts a model without a checkpoint only if it has nothing to restore.
func (m *Model) openCheckpoint() (err error) {
	if m.Restore == nil {
		return nil
	}
	prefix := filepath.Join(m.folder(), "variables", "variables")
	if _, err := os.Stat(prefix + ".index"); errors.Is(err, fs.ErrNotExist) {
		if !m.hasState() {
			m.Restore, m.RestoreFilename = nil, graph.Edge{}
			return nil
		}
		if _, err := os.Stat(prefix); err == nil {
			return diag.At(diag.Errorf("the checkpoint is in the single-file format from before TensorFlow 1.0").
				WithHint("load the model in TensorFlow and save it again"), "%s", prefix)
		}
	}
	m.Checkpoint, err = checkpoint.Open(prefix)
	return err
}

func (m *Model) hasState() bool {
	stateOps := []string{
		"Variable", "VariableV2", "VarHandleOp", "MutableHashTable", "MutableHashTableV2",
		"MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", "MutableDenseHashTable", "MutableDenseHashTableV2",
	}
	return slices.ContainsFunc(m.Graph.Nodes, func(node *graph.Node) bool { return slices.Contains(stateOps, node.Op) })
}

func sortedKeys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }
