// Package modelinfo gathers what `kiln inspect` says about a model that is not compiled yet.
package modelinfo

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/savedmodel"
)

// Model is the output of `kiln inspect MODEL --json`.
type Model struct {
	Path              string      `json:"path"`
	Version           string      `json:"version,omitempty"` // the numbered folder that was chosen
	TensorFlowVersion string      `json:"tensorflow_version,omitempty"`
	TagSets           [][]string  `json:"tag_sets"`
	Tags              []string    `json:"tags"`
	Assets            []string    `json:"assets"`
	Signatures        []Signature `json:"signatures"`
}

// Signature is one way to call the model.
type Signature struct {
	Key     string `json:"key"`
	Method  string `json:"method,omitempty"`
	Inputs  []Port `json:"inputs"`
	Outputs []Port `json:"outputs"`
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

// Describe lists the given signatures, or all if there are none.
func Describe(opened *savedmodel.Model, keys []string) (*Model, error) {
	m := model.Unwrap(opened)
	for _, key := range keys {
		if _, err := m.Signature(key); err != nil {
			return nil, err
		}
	}
	described := &Model{
		Path: m.Path, Version: m.Version, TensorFlowVersion: m.TensorFlowVersion,
		TagSets: append([][]string{}, m.TagSets...), Tags: append([]string{}, m.Tags...),
		Assets: []string{}, Signatures: []Signature{},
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

// Analyze adds what compiling each signature would do.
func (m *Model) Analyze(ctx context.Context, opened *savedmodel.Model, options compiler.Options) error {
	analyses, err := compiler.Analyze(ctx, opened, options)
	if err != nil {
		return err
	}
	byKey := map[string]*Signature{}
	for i := range m.Signatures {
		byKey[m.Signatures[i].Key] = &m.Signatures[i]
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
