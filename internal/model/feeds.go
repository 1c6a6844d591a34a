package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// signatureOfGraph makes a signature from the user's feeds and fetches, each keyed as it was typed. It throws.
func signatureOfGraph(g *graph.Graph, names names, options Options) *Signature {
	s := &Signature{Key: DefaultSignatureKey}
	fetches := slices.Compact(slices.Sorted(slices.Values(options.Fetches)))
	if len(fetches) == 0 {
		fetches = sinks(g, names.library)
	}
	for _, name := range fetches {
		role := fmt.Sprintf("fetch %q", name)
		names.checkTyped(name, role)
		s.addOutput(name, &tfpb.TensorInfo{Encoding: &tfpb.TensorInfo_Name{Name: name}}, names, role)
	}
	if len(fetches) == 0 {
		s.Err = diag.Errorf("the graph has no evident output").WithHint("name one with --fetch")
	}

	feeds := slices.Compact(slices.Sorted(slices.Values(options.Feeds)))
	if len(feeds) == 0 {
		feeds = neededPlaceholders(s)
	}
	fedBy := map[graph.Edge]string{}
	for _, name := range feeds {
		role := fmt.Sprintf("feed %q", name)
		names.checkTyped(name, role)
		edge := names.tensor(name, role)
		if other, ok := fedBy[edge]; ok {
			diag.Throwf("feeds %q and %q are the same tensor", other, name)
		}
		fedBy[edge] = name
		s.Inputs = append(s.Inputs, newPort(name, nil, edge))
	}
	sortPorts(s.Inputs)
	sortPorts(s.Outputs)
	return s
}

// isLeftover reports whether a node that nothing uses is unlikely to be meant as an output.
func isLeftover(node *graph.Node) bool {
	return tfimport.IsPlaceholder(node) || node.Op == "Const" || node.Op == "Exit" || strings.HasSuffix(node.Op, "Summary")
}

// sinks names the outputs of the nodes that nothing uses, apart from leftovers, variables and their assignments.
func sinks(g *graph.Graph, library *tfimport.Library) []string {
	used := make(map[*graph.Node]bool, len(g.Nodes))
	for _, node := range g.Nodes {
		for _, input := range node.Inputs {
			used[input.Node] = true
		}
		for _, control := range node.Control {
			used[control] = true
		}
	}
	var names []string
	for _, node := range g.Nodes {
		if used[node] || isLeftover(node) {
			continue
		}
		if len(node.Outputs) == 0 && library.Op(node.Op) == nil {
			names = append(names, node.Name) // so that the unknown op is reported, not passed over
		}
		for index, output := range node.Outputs {
			if output.Ref || output.DType == graph.Resource || output.DType == graph.Variant {
				continue
			}
			if index == 0 {
				names = append(names, node.Name)
			} else {
				names = append(names, graph.Edge{Node: node, Index: index}.String())
			}
		}
	}
	return names
}

// neededPlaceholders names the placeholders without a default that a signature's outputs depend on.
func neededPlaceholders(s *Signature) []string {
	pending := slices.Clone(s.Targets)
	for _, output := range s.Outputs {
		pending = append(pending, output.Edge.Node)
	}
	var names []string
	seen := map[*graph.Node]bool{}
	for len(pending) > 0 {
		node := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[node] {
			continue
		}
		seen[node] = true
		if tfimport.IsPlaceholder(node) && len(node.Inputs) == 0 {
			names = append(names, node.Name)
		}
		pending = append(pending, node.Control...)
		for _, input := range node.Inputs {
			pending = append(pending, input.Node)
		}
	}
	return names
}
