package graphpass

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/tensor"
)

var renamedForResources = map[string]string{
	"Assign":                   "AssignVariableOp",
	"AssignAdd":                "AssignAddVariableOp",
	"AssignSub":                "AssignSubVariableOp",
	"IsVariableInitialized":    "VarIsInitializedOp",
	"DestroyTemporaryVariable": "ReadVariableOp",
}

// resourceOp returns the op that does to a resource what op does to a reference, or else op itself.
func resourceOp(op string) string {
	if renamed, ok := renamedForResources[op]; ok {
		return renamed
	}
	if takesReference(op) && opdef.Lookup("Resource"+op) != nil {
		return "Resource" + op
	}
	return op
}

func takesReference(op string) bool {
	definition := opdef.Lookup(op)
	return definition != nil && len(definition.Inputs) > 0 && definition.Inputs[0].Ref
}

// resolveReferences turns TF1 references into handles. TensorFlow reads a reference when a consumer
// that wants a value runs, so each such consumer gets a read just before it.
func resolveReferences(top *graph.Graph) {
	var references []*graph.Output
	var resolve func(g *graph.Graph, wanted []graph.Output)
	resolve = func(g *graph.Graph, wanted []graph.Output) {
		r := newRewriter()
		read := func(e graph.Edge) graph.Edge {
			return r.add(derive(e.Node, "ReadVariableOp", []graph.Edge{e}, e.Output().Spec))
		}
		noteReferences := func(n *graph.Node) {
			for i := range n.Outputs {
				if n.Outputs[i].Ref {
					references = append(references, &n.Outputs[i])
				}
			}
		}
		for _, param := range g.Params {
			noteReferences(param)
		}
		r.run(g, func(r *rewriter, n *graph.Node) {
			for i, input := range n.Inputs {
				if input.Output().Ref && !wantsReference(n, i) {
					n.Inputs[i] = read(input)
				}
			}
			for i, body := range n.Bodies {
				if n.Op == graph.WhileOp && i == 0 {
					resolve(body, nil)
				} else {
					resolve(body, n.Outputs)
				}
			}
			if op := resourceOp(n.Op); op != n.Op {
				n.Op = op
				if len(n.Outputs) == 1 && n.Outputs[0].Ref { // an update gives its variable back
					r.redirect(n.Out(0), n.Inputs[0])
					n.Outputs = nil
				}
			}
			noteReferences(n)
			r.keep(n)
		})
		for i, result := range g.Results {
			if result.Output().Ref && (wanted == nil || !wanted[i].Ref) {
				g.Results[i] = read(result)
			}
		}
		g.Nodes = r.nodes
	}
	resolve(top, nil)
	for _, output := range references {
		*output = graph.Output{Spec: tensor.Spec{DType: graph.Resource}}
	}
}

// wantsReference reports whether a node takes one of its inputs as a reference.
func wantsReference(n *graph.Node, input int) bool {
	switch {
	case len(n.Bodies) > 0:
		arg := input - (len(n.Inputs) - len(n.Args()))
		return arg >= 0 && n.Bodies[0].Params[arg].Outputs[0].Ref
	case n.Op == "IdentityN":
		return n.Outputs[input].Ref
	case strings.HasPrefix(n.Op, "Ref"): // RefIdentity, and the control flow that could not be raised
		return input == 0 || n.Op == "RefMerge"
	}
	definition := opdef.Lookup(n.Op)
	return definition != nil && input < len(definition.Inputs) && definition.Inputs[input].Ref
}
