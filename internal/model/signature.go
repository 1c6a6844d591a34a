package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// DefaultSignatureKey names a model's main signature, and a GraphDef's only one.
const DefaultSignatureKey = "serving_default"

// These signatures name an op for the loader, and are not for calling.
const (
	initSignatureKey  = "__saved_model_init_op"
	trainSignatureKey = "__saved_model_train_op"
)

// Signature is one way to call a model.
type Signature struct {
	Key     string
	Method  string // such as "tensorflow/serving/predict"
	Inputs  []Port // sorted by key
	Outputs []Port // sorted by key
	// Targets are the nodes without outputs that are named as outputs, and must run.
	Targets []*graph.Node
	// Err is set if the signature does not fit the graph. As in TensorFlow, the others still work.
	Err error
}

// Port is a dense input or output. A sparse one is three ports, "key/indices", "key/values" and
// "key/dense_shape", and any other composite has a port for each component: "key/0", "key/1".
type Port struct {
	Key     string
	Edge    graph.Edge // the tensor to feed or fetch; a feed may be any tensor of the graph
	Spec    tensor.Spec
	Default *graph.Literal // for an input that the signature gives a default value; else nil
}

// Signature returns the signature with that key, if it can be called.
func (m *Model) Signature(key string) (*Signature, error) {
	var keys []string
	for _, signature := range m.Signatures {
		if signature.Key == key && signature.Err != nil {
			return nil, signature.Err
		}
		if signature.Key == key {
			return signature, nil
		}
		keys = append(keys, signature.Key)
	}
	err := diag.Errorf("the model has no signature %q", key)
	if len(keys) == 0 {
		return nil, err.WithHint("it was saved without any; pass signatures= to tf.saved_model.save(), or use model.export()")
	}
	return nil, err.WithHint("its signatures are %s", diag.List(keys))
}

// Input returns the position in Inputs of the input with that key, or else of the one that feeds
// the tensor of that name. It is -1 if there is none.
func (s *Signature) Input(key string) int {
	if found, ok := slices.BinarySearchFunc(s.Inputs, Port{Key: key}, compareKeys); ok {
		return found
	}
	name, index := tfimport.SplitTensorName(key)
	return slices.IndexFunc(s.Inputs, func(p Port) bool { return p.Edge.Node.Name == name && p.Edge.Index == index })
}

func compareKeys(a, b Port) int { return cmp.Compare(a.Key, b.Key) }

func portKeys(ports []Port) []string {
	keys := make([]string, len(ports))
	for i, port := range ports {
		keys[i] = port.Key
	}
	return keys
}

// sortPorts throws if a key is used twice.
func sortPorts(ports []Port) {
	slices.SortStableFunc(ports, compareKeys)
	for i := 1; i < len(ports); i++ {
		if ports[i].Key == ports[i-1].Key {
			diag.Throwf("two tensors have the key %q", ports[i].Key)
		}
	}
}

func importSignatures(defs map[string]*tfpb.SignatureDef, names names) []*Signature {
	var signatures []*Signature
	for _, key := range sortedKeys(defs) {
		if key == initSignatureKey || key == trainSignatureKey {
			continue
		}
		signature := &Signature{Key: key, Method: defs[key].GetMethodName()}
		signature.Err = diag.At(diag.Try(func() { signature.addPorts(defs[key], names) }), "signature %q", key)
		signatures = append(signatures, signature)
	}
	return signatures
}

func (s *Signature) addPorts(def *tfpb.SignatureDef, names names) {
	for _, key := range sortedKeys(def.GetInputs()) {
		eachDensePart(key, def.GetInputs()[key], func(key string, info *tfpb.TensorInfo) {
			port := newPort(key, info, names.tensor(info.GetName(), fmt.Sprintf("input %q", key)))
			if value, ok := def.GetDefaults()[key]; ok {
				port.Default = diag.Must(tfimport.Literal(value))
			}
			s.Inputs = append(s.Inputs, port)
		})
	}
	for _, key := range sortedKeys(def.GetOutputs()) {
		eachDensePart(key, def.GetOutputs()[key], func(key string, info *tfpb.TensorInfo) {
			s.addOutput(key, info, names, fmt.Sprintf("output %q", key))
		})
	}
	sortPorts(s.Inputs)
	sortPorts(s.Outputs)
}

func (s *Signature) addOutput(key string, info *tfpb.TensorInfo, names names, role string) {
	node := names.node(info.GetName(), role)
	if info.GetName() == node.Name && len(node.Outputs) == 0 && names.library.Op(node.Op) != nil {
		s.Targets = append(s.Targets, node)
	} else {
		s.Outputs = append(s.Outputs, newPort(key, info, names.tensor(info.GetName(), role)))
	}
}

// newPort believes the graph over the signature, which is often written by hand.
func newPort(key string, info *tfpb.TensorInfo, edge graph.Edge) Port {
	spec := edge.Output().Spec
	spec.DType = cmp.Or(spec.DType, tfimport.DType(info.GetDtype()))
	if info.GetTensorShape() != nil {
		spec, _ = tfimport.Narrow(spec, tfimport.Shape(info.GetTensorShape()))
	}
	return Port{Key: key, Edge: edge, Spec: spec}
}

var sparsePartNames = []string{"indices", "values", "dense_shape"}

func eachDensePart(key string, info *tfpb.TensorInfo, visit func(key string, info *tfpb.TensorInfo)) {
	composite := info.GetCompositeTensor()
	parts := composite.GetComponents()
	isSparse := composite.GetTypeSpec().GetTypeSpecClass() == tfpb.TypeSpecProto_SPARSE_TENSOR_SPEC
	if sparse := info.GetCooSparse(); sparse != nil {
		vector := tensor.Shape{tensor.Unknown}
		parts, isSparse = []*tfpb.TensorInfo{
			denseInfo(sparse.GetIndicesTensorName(), tfpb.DataType_DT_INT64, tensor.Shape{tensor.Unknown, tensor.Unknown}),
			denseInfo(sparse.GetValuesTensorName(), info.GetDtype(), vector),
			denseInfo(sparse.GetDenseShapeTensorName(), tfpb.DataType_DT_INT64, vector),
		}, true
	} else if composite == nil {
		visit(key, info)
	}
	for i, part := range parts {
		name := strconv.Itoa(i)
		if isSparse && len(parts) == len(sparsePartNames) {
			name = sparsePartNames[i]
		}
		eachDensePart(key+"/"+name, part, visit)
	}
}

func denseInfo(name string, dtype tfpb.DataType, shape tensor.Shape) *tfpb.TensorInfo {
	return &tfpb.TensorInfo{
		Encoding: &tfpb.TensorInfo_Name{Name: name}, Dtype: dtype, TensorShape: tfimport.ShapeProto(shape),
	}
}
