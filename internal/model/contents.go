package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// This file lists what a model holds for `kiln inspect`. Compiling needs none of it.

func opsUsed(def *tfpb.GraphDef) []string {
	functions := map[string][]*tfpb.NodeDef{} // those that were reached have no nodes left
	for _, function := range def.GetLibrary().GetFunction() {
		functions[function.GetSignature().GetName()] = function.GetNodeDef()
	}
	ops, pending := map[string]bool{}, slices.Clone(def.GetNode())
	reach := func(name string) bool {
		nodes, isFunction := functions[name]
		if isFunction {
			pending, functions[name] = append(pending, nodes...), nil
		}
		return isFunction
	}
	for next := 0; next < len(pending); next++ {
		node := pending[next]
		if !reach(node.GetOp()) {
			ops[node.GetOp()] = true
		}
		for _, attr := range node.GetAttr() {
			reach(attr.GetFunc().GetName())
			for _, function := range attr.GetList().GetFunc() {
				reach(function.GetName())
			}
		}
	}
	return sortedKeys(ops)
}

// Function is one trace of a function that the saved Python object has as an attribute.
type Function struct {
	Name     string
	Concrete string   // its name in the library
	Args     []string // such as "x=float32[-1,3]" and "training=False"
	Returns  string
}

// Functions lists them by name. A model from TensorFlow 1 has none.
func (m *Model) Functions() (functions []Function) {
	objects := m.objects.GetNodes()
	if len(objects) == 0 {
		return nil
	}
	seen := map[int32]bool{}
	for _, child := range objects[0].GetChildren() {
		id := child.GetNodeId()
		if id < 0 || int(id) >= len(objects) || seen[id] {
			continue
		}
		seen[id] = true
		traces, spec := objects[id].GetFunction().GetConcreteFunctions(), objects[id].GetFunction().GetFunctionSpec()
		if bare := objects[id].GetBareConcreteFunction(); bare != nil {
			traces, spec = []string{bare.GetConcreteFunctionName()}, bare.GetFunctionSpec()
		}
		names := parameterNames(spec)
		for _, trace := range slices.Compact(slices.Sorted(slices.Values(traces))) {
			concrete := m.objects.GetConcreteFunctions()[trace]
			functions = append(functions, Function{
				Name: child.GetLocalName(), Concrete: trace,
				Args:    formatArguments(concrete.GetCanonicalizedInputSignature(), names),
				Returns: formatValue(concrete.GetOutputSignature()),
			})
		}
	}
	slices.SortStableFunc(functions, func(a, b Function) int { return cmp.Compare(a.Name, b.Name) })
	return functions
}

func elementsOf(v *tfpb.StructuredValue) []*tfpb.StructuredValue {
	return cmp.Or(v.GetTupleValue(), v.GetListValue()).GetValues()
}

func parameterNames(spec *tfpb.FunctionSpec) (names []string) {
	for _, field := range spec.GetFullargspec().GetNamedTupleValue().GetValues() {
		if field.GetKey() == "args" {
			for _, name := range elementsOf(field.GetValue()) {
				names = append(names, name.GetStringValue())
			}
		}
	}
	if spec.GetIsMethod() && len(names) > 0 {
		return names[1:]
	}
	return names
}

func formatArguments(pair *tfpb.StructuredValue, names []string) []string {
	args, halves := []string{}, elementsOf(pair)
	if len(halves) != 2 {
		return args
	}
	for i, value := range elementsOf(halves[0]) {
		text := formatValue(value)
		if i < len(names) {
			text = names[i] + "=" + text
		}
		args = append(args, text)
	}
	keywords := halves[1].GetDictValue().GetFields()
	for _, name := range sortedKeys(keywords) {
		args = append(args, name+"="+formatValue(keywords[name]))
	}
	return args
}

// formatValue follows Python, but writes a tensor's type as kiln does everywhere.
func formatValue(v *tfpb.StructuredValue) string {
	var items []string
	for _, element := range elementsOf(v) {
		items = append(items, formatValue(element))
	}
	switch kind := v.GetKind().(type) {
	case *tfpb.StructuredValue_NoneValue:
		return "None"
	case *tfpb.StructuredValue_Float64Value:
		return fmt.Sprint(kind.Float64Value)
	case *tfpb.StructuredValue_Int64Value:
		return fmt.Sprint(kind.Int64Value)
	case *tfpb.StructuredValue_StringValue:
		return strconv.Quote(kind.StringValue)
	case *tfpb.StructuredValue_BoolValue:
		return map[bool]string{false: "False", true: "True"}[kind.BoolValue]
	case *tfpb.StructuredValue_TensorShapeValue:
		return formatShape(kind.TensorShapeValue)
	case *tfpb.StructuredValue_TensorDtypeValue:
		return formatDType(kind.TensorDtypeValue)
	case *tfpb.StructuredValue_TensorSpecValue, *tfpb.StructuredValue_BoundedTensorSpecValue:
		spec := cmp.Or(v.GetTensorSpecValue(), v.GetBoundedTensorSpecValue())
		return formatDType(spec.GetDtype()) + formatShape(spec.GetShape())
	case *tfpb.StructuredValue_TypeSpecValue:
		spec := kind.TypeSpecValue
		return cmp.Or(spec.GetTypeSpecClassName(), spec.GetTypeSpecClass().String()) + formatValue(spec.GetTypeState())
	case *tfpb.StructuredValue_ListValue:
		return "[" + strings.Join(items, ", ") + "]"
	case *tfpb.StructuredValue_TupleValue:
		return "(" + strings.Join(items, ", ") + ")"
	case *tfpb.StructuredValue_DictValue:
		for _, key := range sortedKeys(kind.DictValue.GetFields()) {
			items = append(items, strconv.Quote(key)+": "+formatValue(kind.DictValue.GetFields()[key]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	case *tfpb.StructuredValue_NamedTupleValue:
		for _, field := range kind.NamedTupleValue.GetValues() {
			items = append(items, field.GetKey()+"="+formatValue(field.GetValue()))
		}
		return kind.NamedTupleValue.GetName() + "(" + strings.Join(items, ", ") + ")"
	}
	return "?"
}

func formatDType(dtype tfpb.DataType) string {
	if known := tfimport.DType(dtype); known.Valid() {
		return known.String()
	}
	return strings.ToLower(strings.TrimPrefix(dtype.String(), "DT_"))
}

func formatShape(shape *tfpb.TensorShapeProto) string {
	if shape.GetUnknownRank() {
		return "[...]"
	}
	dims := tensor.Shape{}
	for _, dim := range shape.GetDim() {
		dims = append(dims, int(dim.GetSize()))
	}
	return dims.String()
}
