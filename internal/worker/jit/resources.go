package jit

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// variable is the resource behind a VarHandleOp. Tensors never change, so a read shares the present one.
// It is used only during its scope's turn.
type variable struct {
	dtype   tensor.DType
	current *Value // nil until it is assigned
}

// assign takes over the caller's hold on next.
func (v *variable) assign(next *Value) {
	v.current.Release()
	v.current = next
}

// table is a lookup table, with what a compiled function needs to know of its kind.
type table struct {
	row.LookupTable
	maker row.Site
	args  []*tensor.Tensor // the maker's, such as a dense table's empty key
	kind  digest           // of the maker and its arguments
}

// resourceName is what ops give to share a resource. One with a name lasts as long as its scope.
type resourceName struct{ container, name string }

// anonymousName is the shared name with which TensorFlow asks for a resource that is not shared.
const anonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// makesResource reports whether an op gives a new variable or table.
func makesResource(name string) bool {
	definition, op := opdef.Lookup(name), rowOf(name)
	isTable := op.Host != nil && op.Effect == row.Varies &&
		definition != nil && len(definition.Outputs) == 1 && definition.Outputs[0].Type == graph.Resource
	return isTable || name == "VarHandleOp"
}

func rowOf(op string) row.Row {
	definition, _ := ops.Lookup(op)
	return definition
}

// makeResource runs an op that gives a handle.
func (s *Scope) makeResource(ctx context.Context, def *tfpb.NodeDef, args []*Value) (_ *Value, err error) {
	defer diag.Catch(&err)
	library := diag.Must(tfimport.NewLibrary(nil, nil))
	node := diag.Must(library.Node(def))
	checkInputs(library, node, specsOf(args))
	var data row.Value
	if node.Op == "VarHandleOp" {
		data = newVariable(node)
	} else {
		data = newTable(ctx, node, def, args)
	}
	var name resourceName
	name.container, _ = node.Attrs["container"].(string)
	name.name, _ = node.Attrs["shared_name"].(string)
	bytes := resourceBytes(data) + len(name.container) + len(name.name)
	if err := s.engine.Memory.Reserve(bytes); err != nil {
		return nil, err
	}
	made := s.engine.Memory.adopt(graph.Resource, data, bytes)
	if name.name == "" || name.name == anonymousName {
		return made, nil
	}
	defer made.Release()
	return s.share(name, made)
}

func newVariable(node *graph.Node) *variable {
	dtype := node.Attrs.DType("dtype")
	if !dtype.Valid() {
		diag.Throw(causedBy(ErrUnsupported, "a variable can't hold values of type %v", tfpb.DataType(dtype)))
	}
	return &variable{dtype: dtype}
}

func newTable(ctx context.Context, node *graph.Node, def *tfpb.NodeDef, args []*Value) *table {
	t := &table{maker: row.SiteOf(node)}
	kind := newDigester()
	kind.message(&tfpb.NodeDef{Op: def.GetOp(), Attr: withoutAttrs(def.GetAttr(), "container", "shared_name")})
	var inputs []row.Value
	for _, arg := range args {
		if !arg.isTensor() {
			diag.Throwf("a table's empty and deleted keys must be tensors")
		}
		key := tensors.Clone(arg.tensor())
		t.args, inputs = append(t.args, key), append(inputs, key)
		kind.message(tfimport.TensorProto(key))
	}
	made := diag.Must(diag.Must(ops.NewKernel(t.maker)).Run(&row.Env{Context: ctx}, inputs))
	t.LookupTable, t.kind = made[0].(row.LookupTable), kind.sum()
	return t
}

// resourceBytes leaves out the value of a variable, which counts by itself.
func resourceBytes(resource row.Value) int {
	bytes := RecordBytes
	if t, ok := resource.(*table); ok {
		for _, arg := range t.args {
			bytes += footprint(arg)
		}
	}
	return bytes
}

// tableBytes returns the size of the entries of a resource that is a table.
func tableBytes(resource *Value) int { return host.Footprint(resource.data.(*table).LookupTable) }

// share returns the resource that has a name, which is made unless there is one already.
func (s *Scope) share(name resourceName, made *Value) (*Value, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	if s.named[name] == nil {
		s.named[name], s.names[made] = made.Retain(), name
	}
	return s.named[name].Retain(), nil
}

// destroyResource empties a variable, and frees a resource's name. The rest goes with its last handle.
func (s *Scope) destroyResource(ctx context.Context, args []*Value) error {
	if len(args) != 1 || !isResource(args[0]) {
		return diag.Errorf("DestroyResourceOp takes one resource")
	}
	endTurn, err := s.takeTurn(ctx, args)
	if err != nil {
		return err
	}
	defer endTurn()
	resource := args[0]
	if variable, ok := resource.data.(*variable); ok {
		variable.assign(nil)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if name, named := s.names[resource]; named {
		delete(s.named, name)
		delete(s.names, resource)
		resource.Release()
	}
	return nil
}

func isResource(v *Value) bool { return v.dtype == graph.Resource }

// takeTurn makes the calls that use resources run one at a time, so that no update is lost.
func (s *Scope) takeTurn(ctx context.Context, args []*Value) (end func(), err error) {
	if !slices.ContainsFunc(args, isResource) {
		return func() {}, nil
	}
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
