package graphpass

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfimport"
)

// instantiate gives each entry a graph of its own, in which every call, loop and conditional has a
// private copy of its functions. Later passes can then change anything that they reach.
func instantiate(ctx context.Context, p *program.Program) error {
	in := instantiator{program: p, functions: map[*graph.Graph]*function{}, states: map[stateKey]*graph.State{}}
	err := forEntries(ctx, p, func(entry *program.Entry) { entry.Graph = in.signature(entry) })
	if err != nil || len(p.States) == 0 || p.Model == nil {
		return err
	}
	return atSetup(diag.Try(func() { p.Setup = in.setup(p.Model) }))
}

type instantiator struct {
	program   *program.Program
	functions map[*graph.Graph]*function
	states    map[stateKey]*graph.State
	copier    copier
}

// function is a library function, measured as if everything that it calls were copied into it.
type function struct {
	graph        *graph.Graph // with its effects among the targets
	nodes, depth int
}

func (in *instantiator) signature(entry *program.Entry) *graph.Graph {
	signature, feeds := entry.Signature, in.assetFeeds()
	var params []*graph.Node
	for _, port := range signature.Inputs {
		param := parameter(port.Edge.Node, graph.Output{Spec: port.Spec})
		params, feeds[port.Edge] = append(params, param), param
	}
	fetches := mapSlice(signature.Outputs, func(port model.Port) graph.Edge { return port.Edge })
	g := in.cut(signature.Key, feeds, fetches, signature.Targets)
	g.Params = params
	return g
}

// setup returns a graph that calls the restore op and then the init op.
func (in *instantiator) setup(m *model.Model) *graph.Graph {
	g := &graph.Graph{Name: "setup"}
	for _, op := range []*graph.Node{m.Restore, m.Init} {
		if op == nil {
			continue
		}
		feeds := in.assetFeeds()
		if op == m.Restore { // the restore ops read the model's checkpoint, whatever this says
			feeds[m.RestoreFilename] = constant(m.RestoreFilename.Node, tensors.Scalar("variables/variables"))
		}
		call := &graph.Node{Name: "PartitionedCall", Op: graph.CallOp, Control: slices.Clone(g.Nodes)}
		call.Bodies = []*graph.Graph{in.cut(op.Name, feeds, nil, []*graph.Node{op})}
		g.Nodes, g.Targets = append(g.Nodes, call), append(g.Targets, call)
	}
	return g
}

// assetFeeds names each asset by its path within the model, so that no other path can reach a bundle.
func (in *instantiator) assetFeeds() map[graph.Edge]*graph.Node {
	feeds := map[graph.Edge]*graph.Node{}
	if m := in.program.Model; m != nil {
		for _, asset := range m.Assets {
			feeds[asset.Edge] = constant(asset.Edge.Node, tensors.Scalar(assetName(m, asset)))
		}
	}
	return feeds
}

func assetName(m *model.Model, asset model.Asset) string {
	return filepath.ToSlash(diag.Must(filepath.Rel(filepath.Dir(m.Path), asset.Path)))
}

// cut copies what fetches and targets need, with a parameter or a constant in place of each feed.
func (in *instantiator) cut(name string, feeds map[graph.Edge]*graph.Node, fetches []graph.Edge, targets []*graph.Node,
) *graph.Graph {
	var constants []*graph.Node
	used := map[*graph.Node]bool{}
	in.copier = copier{}
	g := in.copier.extract(fetches, targets, func(e graph.Edge) (graph.Edge, bool) {
		if e.Index == graph.ControlIndex && len(e.Node.Outputs) == 1 {
			e.Index = 0 // a node whose only output is fed does not run
		}
		feed := feeds[e]
		if feed != nil && feed.Op == graph.ConstOp && !used[feed] {
			used[feed], constants = true, append(constants, feed)
		}
		return feed.Out(0), feed != nil
	})
	g.Name, g.Nodes = name, append(constants, g.Nodes...)
	in.measure(g.Nodes, nil)
	in.attach(g)
	return g
}

// functionsOf returns the op that a node has once it has bodies, and the functions that become those.
func (in *instantiator) functionsOf(n *graph.Node) (op string, refs []graph.FuncRef) {
	named := func(names ...string) []graph.FuncRef { return mapSlice(names, n.Attrs.Func) }
	switch n.Op {
	case "PartitionedCall", "StatefulPartitionedCall", "BatchFunction":
		return graph.CallOp, named("f")
	case "While", "StatelessWhile":
		return graph.WhileOp, named("cond", "body")
	case "If", "StatelessIf":
		return graph.IfOp, named("then_branch", "else_branch")
	case "Case", "StatelessCase":
		if len(n.Attrs.Funcs("branches")) == 0 {
			diag.Throwf("it has no branches")
		}
		return graph.CaseOp, n.Attrs.Funcs("branches")
	}
	if in.program.Library.Has(n.Op) {
		return graph.CallOp, []graph.FuncRef{{Name: n.Op, Attrs: n.Attrs}}
	}
	return n.Op, nil
}

// measure finds recursion and exponential growth before anything is copied. callers lists the functions
// that lead here.
func (in *instantiator) measure(nodes []*graph.Node, callers []string) (count, depth int) {
	count = len(nodes)
	for _, n := range nodes {
		var refs []graph.FuncRef
		atNode(n, func() { _, refs = in.functionsOf(n) })
		for _, ref := range refs {
			callee := in.function(n, ref, callers)
			count, depth = count+callee.nodes, max(depth, callee.depth+1)
			if count > limits.Nodes {
				diag.Throw(tooManyNodes())
			}
		}
	}
	if len(callers)+depth > limits.Nesting {
		diag.Throw(tooDeep())
	}
	return count, depth
}

func (in *instantiator) function(caller *graph.Node, ref graph.FuncRef, callers []string) *function {
	imported, err := in.program.Library.Function(ref)
	if err != nil {
		diag.Throw(diag.At(err, "%s", caller.Place()))
	}
	if known := in.functions[imported]; known != nil {
		return known
	}
	if first := slices.Index(callers, ref.Name); first >= 0 {
		cycle := strings.Join(append(callers[first:], ref.Name), " → ")
		diag.Throw(diag.Errorf("function %q is recursive: %s", ref.Name, cycle).
			WithHint("kiln inlines every call; write the recursion as a loop"))
	}
	if len(callers) >= limits.Nesting {
		diag.Throw(tooDeep())
	}
	f := &function{graph: in.withEffectsAsTargets(imported)}
	f.nodes, f.depth = in.measure(graph.Needed(f.graph.Roots(), nil), append(slices.Clip(callers), ref.Name))
	in.functions[imported] = f
	return f
}

// withEffectsAsTargets follows TensorFlow, which runs a function's stateful ops even where an old
// exporter listed no targets. Under a Switch an op may be dead, so there the edges alone decide.
func (in *instantiator) withEffectsAsTargets(g *graph.Graph) *graph.Graph {
	if len(g.Targets) > 0 || slices.ContainsFunc(g.Nodes, isSwitch) {
		return g
	}
	extended := *g
	for _, n := range g.Nodes {
		if definition := in.program.Library.Op(n.Op); definition != nil && definition.Stateful {
			extended.Targets = append(extended.Targets, n)
		}
	}
	return &extended
}

// attach gives the nodes of a fresh copy their bodies and their state.
func (in *instantiator) attach(g *graph.Graph) {
	for _, n := range g.Nodes {
		imported := *n // errors name its op as the model does
		op, refs := in.functionsOf(n)
		n.Op = op
		for _, ref := range refs {
			body := in.copier.graph(in.function(n, ref, nil).graph)
			in.attach(body)
			n.Bodies = append(n.Bodies, body)
		}
		atNode(&imported, func() {
			if err := n.CheckBodies(); err != nil {
				diag.Throw(err)
			}
			if n.Op == graph.ConstOp && n.Outputs[0].Value == nil {
				n.Outputs[0] = graph.Output{Spec: n.Attrs.Literal("value").Spec}
			}
			n.State = in.stateOf(n)
		})
	}
}

// stateKey identifies a variable or table as TensorFlow does: by its shared name, or else by its node.
type stateKey struct {
	isTable                     bool
	container, name, inFunction string
}

// anonymousName is the shared name with which TensorFlow asks for a resource that is not shared.
const anonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

var variableMakers = setOf("VarHandleOp", "Variable", "VariableV2", "TemporaryVariable")

// stateOf returns the variable or table that a node defines, or nil.
func (in *instantiator) stateOf(n *graph.Node) *graph.State {
	isTable := strings.Contains(n.Op, "HashTable") && n.Attrs.Has("key_dtype") && len(n.Outputs) == 1
	if !isTable && !variableMakers[n.Op] {
		return nil
	}
	key := stateKey{isTable: isTable}
	key.container, _ = n.Attrs["container"].(string)
	key.name, _ = n.Attrs["shared_name"].(string)
	if key.name == "" || key.name == anonymousName {
		if sharesByNode := key.name == "" && (!isTable || n.Attrs["use_node_name_sharing"] == true); !sharesByNode {
			key.inFunction = n.Function + "()"
		}
		key.name = n.Name
	}
	if in.states[key] == nil {
		maker := &graph.Node{Name: n.Name, Op: n.Op, Function: n.Function, Attrs: n.Attrs}
		maker.Outputs = slices.Clone(n.Outputs)
		borrowed := n.Attrs[graph.BorrowedAttr] == true
		in.states[key] = &graph.State{Maker: maker, IsTable: isTable, Mutable: borrowed, Borrowed: borrowed}
		in.program.States = append(in.program.States, in.states[key])
	}
	return in.states[key]
}

// isUnfed reports whether a node is a placeholder that has neither a feed nor a default.
func isUnfed(n *graph.Node) bool { return tfimport.IsPlaceholder(n) && len(n.Inputs) == 0 }
