package jit

import (
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// function is a definition as it was sent. Clients register many that they never call here, so it is
// not looked at before its first call.
type function struct {
	def     *tfpb.FunctionDef
	summary func() *summary
	staged  atomic.Pointer[stagedFunction]
}

func newFunction(def *tfpb.FunctionDef) *function {
	return &function{def: def, summary: sync.OnceValue(func() *summary { return summarize(def) })}
}

// registration is a function with the callees that came with it. Those are its own: they hide the
// scope's functions of the same names, and go when it does.
type registration struct {
	*function
	library map[string]*function
	bytes   int
}

// definitionBytes estimates what a decoded definition takes, where a node is far larger than on the wire.
func definitionBytes(def *tfpb.FunctionDef) int {
	const nodeBytes = 1024
	return proto.Size(def) + (1+len(def.GetNodeDef()))*nodeBytes
}

// Register stores a function, in place of any other of its name.
func (s *Scope) Register(def *tfpb.FunctionDef, library []*tfpb.FunctionDef) error {
	name := def.GetSignature().GetName()
	if name == "" || opdef.Lookup(name) != nil {
		return diag.Errorf("a function can't be named %q", name)
	}
	registered := &registration{function: newFunction(def), library: map[string]*function{}, bytes: definitionBytes(def)}
	for _, callee := range library {
		registered.library[callee.GetSignature().GetName()] = newFunction(callee)
		registered.bytes += definitionBytes(callee)
	}
	if err := s.engine.Memory.Reserve(registered.bytes); err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		s.engine.Memory.Release(registered.bytes)
		return ErrClosed
	}
	s.remove(name)
	s.registrations[name] = registered
	return nil
}

// Remove forgets a function, if the scope has it. Its compiled code stays in the cache.
func (s *Scope) Remove(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.remove(name)
}

func (s *Scope) remove(name string) {
	if registered := s.registrations[name]; registered != nil {
		s.engine.Memory.Release(registered.bytes)
		delete(s.registrations, name)
	}
}

func (s *Scope) registration(name string) *registration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.registrations[name]
}

// resolvedCall is an operation with every function that it can reach, as they were when it arrived.
type resolvedCall struct {
	node          *tfpb.NodeDef
	callee        *function // nil for an op
	digest        digest    // of all of that
	functions     []*tfpb.FunctionDef
	constantBytes int
}

// resolve finds the functions behind an operation.
func (s *Scope) resolve(node *tfpb.NodeDef) (_ *resolvedCall, err error) {
	defer diag.Catch(&err)
	r := resolver{scope: s, call: &resolvedCall{node: node}, digests: map[string]*digest{}}
	if opdef.Lookup(node.GetOp()) == nil {
		registered := s.registration(node.GetOp())
		if registered == nil {
			return nil, causedBy(ErrNotFound, "%q is neither an op of TensorFlow 2.19 nor a registered function", node.GetOp()).
				WithHint("a tf.function that was traced before the client connected is never sent; trace it again")
		}
		r.call.callee = registered.function
	}
	nameless := &tfpb.NodeDef{Op: node.GetOp(), Attr: node.GetAttr()}
	r.call.digest = r.visit(summarize(&tfpb.FunctionDef{NodeDef: []*tfpb.NodeDef{nameless}}), nil, 0)
	if r.random {
		// Sharing the code would share its generators, and one client would draw from another's sequence.
		d := newDigester()
		d.fields(r.call.digest, s.serial)
		d.bytes([]byte(node.GetOp()))
		r.call.digest = d.sum()
	}
	return r.call, nil
}

type resolver struct {
	scope   *Scope
	call    *resolvedCall
	digests map[string]*digest // by function; nil while it is being visited
	random  bool
}

// visit returns a digest that covers a body and all that it calls.
func (r *resolver) visit(body *summary, library map[string]*function, depth int) digest {
	if depth > limits.Nesting {
		diag.Throw(limits.Exceeded("functions nest more than the limit of %d deep", limits.Nesting))
	}
	r.call.constantBytes += body.constantBytes
	r.random = r.random || body.random
	d := newDigester()
	d.bytes(body.digest[:])
	for _, name := range body.callees {
		d.bytes(r.callee(name, library, depth))
	}
	return d.sum()
}

// callee returns a function's digest. An unknown name gets one too, since it may be in code that never runs.
func (r *resolver) callee(name string, library map[string]*function, depth int) []byte {
	if known, seen := r.digests[name]; known != nil {
		return known[:]
	} else if seen {
		diag.Throw(causedBy(ErrUnsupported, "function %q is recursive", name).
			WithHint("kiln inlines every call; write the recursion as a loop"))
	}
	callee := library[name]
	if callee == nil {
		registered := r.scope.registration(name)
		if registered == nil {
			return nil
		}
		callee, library = registered.function, registered.library
	}
	r.digests[name], r.call.functions = nil, append(r.call.functions, callee.def)
	sum := r.visit(callee.summary(), library, depth+1)
	r.digests[name] = &sum
	return sum[:]
}

// library imports the call's functions. It throws.
func (c *resolvedCall) library() *tfimport.Library {
	library := diag.Must(tfimport.NewLibrary(nil, nil))
	if err := library.Add(c.functions...); err != nil {
		diag.Throw(err)
	}
	return library
}

// computation returns the call as a graph of one node.
func (c *resolvedCall) computation() computation {
	build := func(library *tfimport.Library, args []graph.Edge) ([]graph.Edge, []*graph.Node) {
		node := diag.Must(library.Node(c.node))
		checkInputs(library, node, specsOn(args))
		if c.callee != nil {
			node.Name = "PartitionedCall" // a name that inlining does not put in front of the body's
		}
		node.Inputs = args
		return node.Outs(), []*graph.Node{node}
	}
	return computation{
		name: c.node.GetOp(), digest: c.digest, constantBytes: c.constantBytes, library: c.library, build: build,
	}
}

// checkInputs throws unless the arguments are as many as a node takes, and of its types.
func checkInputs(library *tfimport.Library, node *graph.Node, args []tensor.Spec) {
	position := 0
	for _, input := range library.Op(node.Op).Inputs {
		for i := range input.Count(node.Attrs) {
			if position == len(args) {
				diag.Throwf("%s takes more than %d inputs", node.Op, len(args))
			}
			if got, want := args[position].DType, input.DType(node.Attrs, i); got != want {
				diag.Throwf("input %d of %s must have type %v, not %v", position, node.Op, tfpb.DataType(want), tfpb.DataType(got))
			}
			position++
		}
	}
	if position != len(args) {
		diag.Throwf("%s takes %d inputs, not %d", node.Op, position, len(args))
	}
}

func specsOf(values []*Value) []tensor.Spec {
	specs := make([]tensor.Spec, len(values))
	for i, v := range values {
		specs[i] = v.spec()
	}
	return specs
}

func specsOn(edges []graph.Edge) []tensor.Spec {
	specs := make([]tensor.Spec, len(edges))
	for i, edge := range edges {
		specs[i] = edge.Output().Spec
	}
	return specs
}
