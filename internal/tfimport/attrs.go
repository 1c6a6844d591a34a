package tfimport

import (
	"maps"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// keptPrefixes are the attributes with a leading underscore that bear on compiling. The others are
// TensorFlow's notes to itself, and some are bulky.
var keptPrefixes = []string{"_Xla", "_xla", "_tpu_replicate", "_noinline"}

func isKept(name string) bool {
	return !strings.HasPrefix(name, "_") ||
		slices.ContainsFunc(keptPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// importAttrs converts attributes, taking the value of a placeholder from bound.
func importAttrs(defs map[string]*tfpb.AttrValue, bound graph.Attrs) graph.Attrs {
	attrs := make(graph.Attrs, len(defs))
	// In order, so that the same file always gives the same error.
	for _, name := range slices.Sorted(maps.Keys(defs)) {
		if isKept(name) && defs[name].GetValue() != nil {
			attrs[name] = importAttr(defs[name], bound)
		}
	}
	return attrs
}

func importAttr(def *tfpb.AttrValue, bound graph.Attrs) any {
	switch value := def.GetValue().(type) {
	case *tfpb.AttrValue_S:
		return string(value.S)
	case *tfpb.AttrValue_I:
		return int(value.I)
	case *tfpb.AttrValue_F:
		return value.F
	case *tfpb.AttrValue_B:
		return value.B
	case *tfpb.AttrValue_Type:
		return DType(value.Type)
	case *tfpb.AttrValue_Shape:
		return Shape(value.Shape)
	case *tfpb.AttrValue_Tensor:
		return diag.Must(Literal(value.Tensor))
	case *tfpb.AttrValue_Func:
		return importFuncRef(value.Func, bound)
	case *tfpb.AttrValue_Placeholder:
		if !bound.Has(value.Placeholder) {
			diag.Throwf("the caller gives no value for the function's attribute %q", value.Placeholder)
		}
		return bound[value.Placeholder]
	default:
		return importList(def.GetList(), bound)
	}
}

func importList(list *tfpb.AttrValue_ListValue, bound graph.Attrs) any {
	switch {
	case len(list.GetS()) > 0:
		return convertEach(list.S, bytesToString)
	case len(list.GetI()) > 0:
		return convertEach(list.I, func(value int64) int { return int(value) })
	case len(list.GetF()) > 0:
		return list.F
	case len(list.GetB()) > 0:
		return list.B
	case len(list.GetType()) > 0:
		return convertEach(list.Type, DType)
	case len(list.GetShape()) > 0:
		return convertEach(list.Shape, Shape)
	case len(list.GetTensor()) > 0:
		return convertEach(list.Tensor, func(def *tfpb.TensorProto) *graph.Literal { return diag.Must(Literal(def)) })
	case len(list.GetFunc()) > 0:
		return convertEach(list.Func, func(def *tfpb.NameAttrList) graph.FuncRef { return importFuncRef(def, bound) })
	default:
		return graph.EmptyList{}
	}
}

func importFuncRef(def *tfpb.NameAttrList, bound graph.Attrs) graph.FuncRef {
	return graph.FuncRef{Name: def.GetName(), Attrs: importAttrs(def.GetAttr(), bound)}
}

func fillDefaults(attrs, defaults graph.Attrs) {
	for name, value := range defaults {
		if !attrs.Has(name) {
			attrs[name] = value
		}
	}
}
