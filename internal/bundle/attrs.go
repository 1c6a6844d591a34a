package bundle

import (
	"maps"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle/bundlepb"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func encodeSite(site row.Site) *bundlepb.Site {
	return &bundlepb.Site{
		Op: []byte(site.Op), Attrs: encodeAttrs(site.Attrs), OutputTypes: convertInts[uint32](site.OutputTypes),
	}
}

// SiteSum is equal for two sites with the same op, attributes and output types.
func SiteSum(site row.Site) Sum { return SumOf(diag.Must(encodeSite(site).MarshalVT())) }

func decodeSite(site *bundlepb.Site) row.Site {
	return row.Site{
		Op: string(site.GetOp()), Attrs: decodeAttrs(site.GetAttrs()),
		OutputTypes: convert(site.GetOutputTypes(), decodeByte[tensor.DType]),
	}
}

func encodeAttrs(attrs graph.Attrs) []*bundlepb.Attr {
	return convert(slices.Sorted(maps.Keys(attrs)), func(name string) *bundlepb.Attr {
		value := attrs[name]
		_, known := value.(graph.EmptyList)
		a := &bundlepb.Attr{Name: []byte(name), List: true}
		known = known ||
			encodeKind(a, value, &a.Ints, func(v int) int64 { return int64(v) }) ||
			encodeKind(a, value, &a.Floats, math.Float32bits) ||
			encodeKind(a, value, &a.Bools, func(v bool) bool { return v }) ||
			encodeKind(a, value, &a.Strings, func(v string) []byte { return []byte(v) }) ||
			encodeKind(a, value, &a.Dtypes, func(v tensor.DType) uint32 { return uint32(v) }) ||
			encodeKind(a, value, &a.Shapes, func(v graph.ShapeAttr) *bundlepb.Spec { return encodeSpec(v.Spec(0)) }) ||
			encodeKind(a, value, &a.Literals, encodeLiteral) ||
			encodeKind(a, value, &a.Functions, func(v graph.FuncRef) *bundlepb.Function {
				return &bundlepb.Function{Name: []byte(v.Name), Attrs: encodeAttrs(v.Attrs)}
			})
		require(known, "attribute %q holds %T, which a bundle cannot store", name, value)
		return a
	})
}

// encodeKind stores value in field if it is a T or a slice of them, and reports whether it was.
func encodeKind[T, Stored any](a *bundlepb.Attr, value any, field *[]Stored, encode func(T) Stored) bool {
	switch value := value.(type) {
	case []T:
		*field = convert(value, encode)
	case T:
		*field, a.List = []Stored{encode(value)}, false
	default:
		return false
	}
	return true
}

func decodeAttrs(stored []*bundlepb.Attr) graph.Attrs {
	if len(stored) == 0 {
		return nil
	}
	attrs := graph.Attrs{}
	for _, a := range stored {
		var value any = graph.EmptyList{}
		decodeKind(a, &value, a.Ints, func(v int64) int { return int(v) })
		decodeKind(a, &value, a.Floats, math.Float32frombits)
		decodeKind(a, &value, a.Bools, func(v bool) bool { return v })
		decodeKind(a, &value, a.Strings, func(v []byte) string { return string(v) })
		decodeKind(a, &value, a.Dtypes, decodeByte[tensor.DType])
		decodeKind(a, &value, a.Shapes, func(v *bundlepb.Spec) graph.ShapeAttr {
			return graph.ShapeAttr{Dims: convertInts[int](v.Dims), UnknownRank: v.UnknownRank}
		})
		decodeKind(a, &value, a.Literals, decodeLiteral)
		decodeKind(a, &value, a.Functions, func(v *bundlepb.Function) graph.FuncRef {
			return graph.FuncRef{Name: string(v.Name), Attrs: decodeAttrs(v.Attrs)}
		})
		attrs[string(a.Name)] = value
	}
	return attrs
}

// decodeKind sets value from field, if that has elements.
func decodeKind[Stored, T any](a *bundlepb.Attr, value *any, field []Stored, decode func(Stored) T) {
	switch {
	case len(field) == 0:
	case a.List:
		*value = convert(field, decode)
	default:
		*value = decode(field[0])
	}
}

func encodeLiteral(literal *graph.Literal) *bundlepb.Literal {
	t := diag.Must(literal.Tensor())
	return &bundlepb.Literal{Spec: encodeSpec(t.Spec()), Data: TensorBytes(t)}
}

func decodeLiteral(literal *bundlepb.Literal) *graph.Literal {
	spec := decodeSpec(literal.Spec)
	checkStatic(&spec)
	return graph.LiteralOf(diag.Must(ParseTensor(spec, literal.Data)))
}
