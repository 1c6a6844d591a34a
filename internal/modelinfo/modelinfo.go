// Package modelinfo gathers what `kiln inspect` says about a model that is not compiled yet.
package modelinfo

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/savedmodel"
)

// Model is the output of `kiln inspect MODEL --json`.
type Model struct {
	Path    string     `json:"path"`
	Version string     `json:"version,omitempty"` // the numbered folder that was chosen
	TagSets [][]string `json:"tag_sets"`
	Graphs  []*Graph   `json:"graphs"`
}

// Graph is one tag set of a SavedModel, or a GraphDef.
type Graph struct {
	Tags              []string    `json:"tags"`
	TensorFlowVersion string      `json:"tensorflow_version,omitempty"`
	InitOp            string      `json:"init_op,omitempty"`
	Assets            []string    `json:"assets"`
	Signatures        []Signature `json:"signatures"`
	Ops               []string    `json:"ops"`
	Functions         []Function  `json:"functions"`
	Error             string      `json:"error,omitempty"` // why it can't be read
}

// Function is a model.Function.
type Function struct {
	Name     string   `json:"name"`
	Concrete string   `json:"concrete"`
	Args     []string `json:"args"`
	Returns  string   `json:"returns"`
}

// Signature is one way to call the model.
type Signature struct {
	Key     string `json:"key"`
	Method  string `json:"method,omitempty"`
	Inputs  []Port `json:"inputs"`
	Outputs []Port `json:"outputs"`
	// Targets are the nodes without a value that it runs.
	Targets []string `json:"targets,omitempty"`
	// Ops counts the nodes that it needs, and those of each function that they call.
	Ops      map[string]int `json:"ops"`
	Analysis *Analysis      `json:"analysis,omitempty"`
	Error    string         `json:"error,omitempty"` // why it can't be compiled
}

// Port is an input or output.
type Port struct {
	artifacts.Value
	Tensor string `json:"tensor"`
}

// Analysis is a compiler.Analysis.
type Analysis struct {
	Clusters    int     `json:"clusters"`
	Compiled    []OpUse `json:"compiled"`
	Host        []OpUse `json:"host"`
	Unsupported []OpUse `json:"unsupported"`
}

// OpUse is a compiler.OpUse.
type OpUse struct {
	Op       string `json:"op"`
	Count    int    `json:"count"`
	Node     string `json:"node"`
	Function string `json:"function,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Request says what to describe.
type Request struct {
	Open    savedmodel.Options
	Compile compiler.Options
	Brief   bool // leaves out the analyses
}

// Describe covers every tag set, unless the request names tags, signatures or tensors. Then it covers
// the one that compiling would take.
func Describe(ctx context.Context, path string, request Request) (*Model, error) {
	selects := len(request.Open.Tags)+len(request.Open.Feeds)+len(request.Open.Fetches)+
		len(request.Compile.Signatures)+len(request.Compile.Shapes) > 0
	described := &Model{Path: path}
	err := described.add(ctx, path, request)
	if missing, ok := errors.AsType[*model.TagSetError](err); ok && !selects {
		described.TagSets, err = missing.Available, nil
	}
	if err != nil || selects {
		return described, err
	}
	seen := map[string]bool{"": true} // there is no way to ask for the empty set
	for _, g := range described.Graphs {
		seen[strings.Join(g.Tags, ",")] = true
	}
	for _, tags := range described.TagSets {
		if key := strings.Join(tags, ","); !seen[key] {
			seen[key], request.Open.Tags = true, tags
			if err := described.add(ctx, path, request); err != nil {
				broken := newGraph(tags)
				broken.Error, described.Graphs = err.Error(), append(described.Graphs, broken)
			}
		}
	}
	return described, ctx.Err()
}

func (m *Model) add(ctx context.Context, path string, request Request) error {
	opened, err := savedmodel.Open(path, request.Open)
	if err != nil {
		return err
	}
	defer opened.Close()
	m.Path, m.Version, m.TagSets = opened.Path(), opened.Version(), append([][]string{}, opened.TagSets()...)
	g, err := describeGraph(opened, request.Compile.Signatures)
	if err == nil && !request.Brief && len(g.Signatures) > 0 {
		err = g.analyze(ctx, opened, request.Compile)
	}
	if err == nil {
		m.Graphs = append(m.Graphs, g)
	}
	return err
}

func newGraph(tags []string) *Graph {
	return &Graph{
		Tags: append([]string{}, tags...), Assets: []string{}, Signatures: []Signature{},
		Ops: []string{}, Functions: []Function{},
	}
}

// describeGraph lists the given signatures, or all if there are none.
func describeGraph(opened *savedmodel.Model, keys []string) (*Graph, error) {
	m := model.Unwrap(opened)
	for _, key := range keys {
		if _, err := m.Signature(key); err != nil {
			return nil, err
		}
	}
	described := newGraph(m.Tags)
	described.TensorFlowVersion, described.Ops = m.TensorFlowVersion, append(described.Ops, m.Ops...)
	if m.Init != nil {
		described.InitOp = m.Init.Name
	}
	for _, function := range m.Functions() {
		described.Functions = append(described.Functions, Function(function))
	}
	for _, asset := range m.Assets {
		described.Assets = append(described.Assets, asset.Path)
	}
	for _, s := range m.Signatures {
		if len(keys) > 0 && !slices.Contains(keys, s.Key) {
			continue
		}
		signature := Signature{Key: s.Key, Method: s.Method, Inputs: []Port{}, Outputs: []Port{}, Ops: map[string]int{}}
		if s.Err != nil {
			signature.Error = s.Err.Error()
		} else {
			signature.Inputs, signature.Outputs, signature.Ops = ports(s.Inputs), ports(s.Outputs), countOps(m, s)
		}
		for _, target := range s.Targets {
			signature.Targets = append(signature.Targets, target.Name)
		}
		described.Signatures = append(described.Signatures, signature)
	}
	return described, nil
}

func ports(declared []model.Port) []Port {
	described := make([]Port, len(declared))
	for i, port := range declared {
		described[i].Name, described[i].DType, described[i].Tensor = port.Key, port.Spec.DType.String(), port.Edge.String()
		if !port.Spec.UnknownRank {
			described[i].Shape = append([]int{}, port.Spec.Shape...)
		}
	}
	return described
}

// analyze adds what compiling each signature would do.
func (g *Graph) analyze(ctx context.Context, opened *savedmodel.Model, options compiler.Options) error {
	analyses, err := compiler.Analyze(ctx, opened, options)
	if err != nil {
		return err
	}
	byKey := map[string]*Signature{}
	for i := range g.Signatures {
		byKey[g.Signatures[i].Key] = &g.Signatures[i]
	}
	for _, a := range analyses {
		if s := byKey[a.Signature]; s != nil {
			s.Analysis = &Analysis{a.Clusters, uses(a.Compiled), uses(a.Host), uses(a.Unsupported)}
			if a.Err != nil {
				s.Error = a.Err.Error()
			}
		}
	}
	return nil
}

func uses(analysed []compiler.OpUse) []OpUse {
	described := make([]OpUse, len(analysed))
	for i, use := range analysed {
		described[i] = OpUse(use)
	}
	return described
}

// countOps leaves out a function that can't be imported, which the analysis reports.
func countOps(m *model.Model, s *model.Signature) map[string]int {
	counts, seen := map[string]int{}, map[*graph.Node]bool{}
	for _, input := range s.Inputs {
		seen[input.Edge.Node] = true
	}
	pending := slices.Clone(s.Targets)
	for _, output := range s.Outputs {
		pending = append(pending, output.Edge.Node)
	}
	called := map[string]bool{}
	for len(pending) > 0 {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[n] || n.Op == graph.ArgOp {
			continue
		}
		seen[n] = true
		counts[n.Op]++
		for _, input := range n.Inputs {
			pending = append(pending, input.Node)
		}
		pending = append(pending, n.Control...)
		for _, callee := range callees(m, n) {
			if called[callee.Name] {
				continue
			}
			called[callee.Name] = true
			if body, err := m.Library.Function(callee); err == nil {
				pending = append(pending, body.Nodes...)
			}
		}
	}
	return counts
}

func callees(m *model.Model, n *graph.Node) (refs []graph.FuncRef) {
	if m.Library.Has(n.Op) {
		refs = append(refs, graph.FuncRef{Name: n.Op, Attrs: n.Attrs})
	}
	for _, attr := range n.Attrs {
		switch attr := attr.(type) {
		case graph.FuncRef:
			refs = append(refs, attr)
		case []graph.FuncRef:
			refs = append(refs, attr...)
		}
	}
	return refs
}
