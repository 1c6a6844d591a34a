package tfimport

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// Library holds a model's functions and custom ops. It is safe for concurrent use.
type Library struct {
	mutex     sync.RWMutex
	functions map[string]*function
	customOps map[string]*opdef.Op
	producer  int32 // the GraphDef version that wrote the functions
}

type function struct {
	def       *tfpb.FunctionDef
	op        *opdef.Op
	instances sync.Map // from the values of the function's attributes to func() (*graph.Graph, error)
}

// NewLibrary returns the library of a graph. With a nil def it is empty. customOps, which may be nil,
// is the model's stripped_op_list, and serves for the ops that TensorFlow itself lacks.
func NewLibrary(def *tfpb.GraphDef, customOps *tfpb.OpList) (_ *Library, err error) {
	defer diag.Catch(&err)
	library := &Library{
		functions: map[string]*function{},
		customOps: map[string]*opdef.Op{},
		producer:  def.GetVersions().GetProducer(),
	}
	if def == nil {
		library.producer = lastProducerWithoutScalarPlaceholders + 1
	}
	for _, op := range customOps.GetOp() {
		if opdef.Lookup(op.GetName()) == nil {
			library.customOps[op.GetName()] = importOpDef(op)
		}
	}
	return library, library.Add(def.GetLibrary().GetFunction()...)
}

// Add registers functions. Adding a function again is fine, but adding another of the same name is not.
func (l *Library) Add(defs ...*tfpb.FunctionDef) (err error) {
	defer diag.Catch(&err)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, def := range defs {
		name := def.GetSignature().GetName()
		if opdef.Lookup(name) != nil {
			return diag.Errorf("function %q has the name of an op", name)
		}
		if known, ok := l.functions[name]; !ok {
			l.functions[name] = &function{def: def, op: importOpDef(def.GetSignature())}
		} else if !proto.Equal(known.def, def) {
			return diag.Errorf("two different functions are named %q", name)
		}
	}
	return nil
}

// Remove forgets a function, if the library has it.
func (l *Library) Remove(name string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.functions, name)
}

// Has reports whether the library has a function of that name. A node whose op has that name calls it.
func (l *Library) Has(name string) bool { return l.function(name) != nil }

// Names lists the functions in order.
func (l *Library) Names() []string {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return slices.Sorted(maps.Keys(l.functions))
}

// Op returns the interface of a function, an op of TensorFlow or a custom op. It is nil for any other name.
func (l *Library) Op(name string) *opdef.Op {
	if function := l.function(name); function != nil {
		return function.op
	}
	if op := opdef.Lookup(name); op != nil {
		return op
	}
	return l.customOps[name]
}

func (l *Library) function(name string) *function {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return l.functions[name]
}

// Function returns a function's graph, with its attribute placeholders replaced by the values in ref.
// It is imported on first use and shared from then on, so the caller must not change it. The functions
// that it calls are not imported, and so recursion is for the caller to detect.
func (l *Library) Function(ref graph.FuncRef) (*graph.Graph, error) {
	function := l.function(ref.Name)
	if function == nil {
		return nil, diag.Errorf("the model has no function %q", ref.Name)
	}
	bound := graph.Attrs{}
	for _, attr := range function.def.GetSignature().GetAttr() {
		if value, ok := ref.Attrs[attr.GetName()]; ok {
			bound[attr.GetName()] = value
		}
	}
	fillDefaults(bound, function.op.Defaults)
	instance, _ := function.instances.LoadOrStore(fmt.Sprintf("%#v", bound), sync.OnceValues(func() (*graph.Graph, error) {
		body, err := l.importFunction(function, bound)
		return body, diag.At(err, "function %q", ref.Name)
	}))
	return instance.(func() (*graph.Graph, error))()
}

// Node imports one operation by itself, with its attributes and outputs but without its edges.
func (l *Library) Node(def *tfpb.NodeDef) (*graph.Node, error) {
	importer := newImporter(l, l.producer, 1)
	if err := importer.addNodes([]*tfpb.NodeDef{def}); err != nil {
		return nil, err
	}
	return importer.sources[0].node, nil
}

func importOpDef(def *tfpb.OpDef) *opdef.Op {
	op := &opdef.Op{
		Name:     def.GetName(),
		Inputs:   convertEach(def.GetInputArg(), importArgDef),
		Outputs:  convertEach(def.GetOutputArg(), importArgDef),
		Defaults: graph.Attrs{},
		Stateful: def.GetIsStateful(),
	}
	for _, attr := range def.GetAttr() {
		if attr.GetDefaultValue().GetValue() != nil {
			op.Defaults[attr.GetName()] = importAttr(attr.GetDefaultValue(), nil)
		}
	}
	return op
}

func importArgDef(def *tfpb.OpDef_ArgDef) opdef.Arg {
	return opdef.Arg{
		Name:         def.GetName(),
		Type:         DType(def.GetType()),
		TypeAttr:     def.GetTypeAttr(),
		TypeListAttr: def.GetTypeListAttr(),
		NumberAttr:   def.GetNumberAttr(),
		Ref:          def.GetIsRef() || def.GetType() > opdef.RefOffset,
	}
}
