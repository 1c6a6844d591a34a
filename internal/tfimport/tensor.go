package tfimport

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// DType converts a data type as [opdef.DType] does.
func DType(dtype tfpb.DataType) tensor.DType { return opdef.DType(int32(dtype)) }

// Shape converts a shape whose rank or dimensions may be unknown.
func Shape(def *tfpb.TensorShapeProto) graph.ShapeAttr {
	if def.GetUnknownRank() {
		return graph.ShapeAttr{UnknownRank: true}
	}
	var dims tensor.Shape
	if len(def.GetDim()) > 0 {
		dims = make(tensor.Shape, len(def.GetDim()))
	}
	for i, dim := range def.GetDim() {
		dims[i] = int(max(dim.GetSize(), tensor.Unknown))
	}
	return graph.ShapeAttr{Dims: dims}
}

// ShapeProto is the inverse of [Shape], for a known rank.
func ShapeProto(shape tensor.Shape) *tfpb.TensorShapeProto {
	def := &tfpb.TensorShapeProto{}
	for _, dim := range shape {
		def.Dim = append(def.Dim, &tfpb.TensorShapeProto_Dim{Size: int64(dim)})
	}
	return def
}

// Literal checks a tensor's shape against the limits, and leaves its data to be decoded on first use.
func Literal(def *tfpb.TensorProto) (*graph.Literal, error) {
	spec := Shape(def.GetTensorShape()).Spec(DType(def.GetDtype()))
	if !spec.Static() {
		return nil, diag.Errorf("a constant of type %v has unknown dimensions", spec)
	}
	if err := limits.CheckTensor(spec.DType, spec.Shape); err != nil {
		return nil, err
	}
	return graph.NewLiteral(spec, func() (t *tensor.Tensor, err error) {
		defer diag.Catch(&err)
		return decodeTensor(def, spec), nil
	}), nil
}

// Tensor decodes a tensor. The result may share the message's memory.
func Tensor(def *tfpb.TensorProto) (*tensor.Tensor, error) {
	literal, err := Literal(def)
	if err != nil {
		return nil, err
	}
	return literal.Tensor()
}

// TensorProto encodes a tensor. The result may share the tensor's memory.
func TensorProto(t *tensor.Tensor) *tfpb.TensorProto {
	def := &tfpb.TensorProto{Dtype: tfpb.DataType(t.DType()), TensorShape: ShapeProto(t.Shape()), TensorContent: t.Bytes()}
	if t.DType() == tensor.String {
		def.StringVal = convertEach(tensors.Data[string](t), func(s string) []byte { return []byte(s) })
	}
	return def
}

func decodeTensor(def *tfpb.TensorProto, spec tensor.Spec) *tensor.Tensor {
	content, size := def.GetTensorContent(), spec.Shape.Size()
	switch {
	case !spec.DType.Valid():
		diag.Throwf("constants of type %v are not supported", def.GetDtype())
	case spec.DType == tensor.String && len(content) > 0:
		return tensor.Of(unpackStrings(content, size), spec.Shape...)
	case spec.DType == tensor.String:
		values := convertEach(def.GetStringVal(), bytesToString)
		return tensor.Of(repeatLast(values, 1, size), spec.Shape...)
	case len(content) == 0:
		content = repeatLast(listedBytes(def, spec.DType), spec.DType.Size(), size)
	case len(content) != size*spec.DType.Size():
		diag.Throwf("a constant of type %v needs %d bytes, but has %d", spec, size*spec.DType.Size(), len(content))
	}
	return tensors.FromStoredBytes(spec.DType, content, spec.Shape)
}

// listedBytes returns the elements of the typed list for dtype, packed.
func listedBytes(def *tfpb.TensorProto, dtype tensor.DType) []byte {
	switch dtype {
	case tensor.Float32:
		return tensors.BytesOf(def.GetFloatVal())
	case tensor.Float64:
		return tensors.BytesOf(def.GetDoubleVal())
	case tensor.Complex64:
		return tensors.BytesOf(def.GetScomplexVal())
	case tensor.Complex128:
		return tensors.BytesOf(def.GetDcomplexVal())
	case tensor.Int64:
		return tensors.BytesOf(def.GetInt64Val())
	case tensor.Uint32:
		return tensors.BytesOf(def.GetUint32Val())
	case tensor.Uint64:
		return tensors.BytesOf(def.GetUint64Val())
	case tensor.Bool:
		return tensors.BytesOf(def.GetBoolVal())
	case tensor.Float16, tensor.BFloat16:
		return tensors.Cast(tensors.Vector(def.GetHalfVal()), tensor.Uint16).Bytes()
	default:
		return tensors.Cast(tensors.Vector(def.GetIntVal()), dtype).Bytes()
	}
}

// repeatLast returns count elements of width items each. As in TensorFlow, a short list is filled
// with its last element, an empty one with zeros, and a long one is cut.
func repeatLast[T any](items []T, width, count int) []T {
	if len(items)%width != 0 {
		diag.Throwf("a complex constant has a real part without an imaginary one")
	}
	if len(items) >= width*count {
		return slices.Clip(items[:width*count])
	}
	filled := make([]T, width*count)
	if copy(filled, items) > 0 {
		run := filled[len(items)-width:]
		for done := width; done < len(run); done *= 2 {
			copy(run[done:], run[:done])
		}
	}
	return filled
}

// unpackStrings reads count lengths, as varints, and then the strings' bytes.
func unpackStrings(content []byte, count int) []string {
	values, ok := tensors.SplitStrings(content, count, 0)
	if !ok {
		diag.Throwf("a constant's %d bytes do not hold %d strings", len(content), count)
	}
	return values
}

func bytesToString(data []byte) string { return string(data) }

func convertEach[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}
