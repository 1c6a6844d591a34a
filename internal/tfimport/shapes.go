package tfimport

import (
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Up to this GraphDef version, a Placeholder's empty shape means unknown rather than scalar.
const lastProducerWithoutScalarPlaceholders = 21

// IsPlaceholder reports whether a node is an input of its graph, with the attribute "shape".
func IsPlaceholder(node *graph.Node) bool {
	return node.Op == "Placeholder" || node.Op == "PlaceholderV2" || node.Op == "PlaceholderWithDefault"
}

// Narrow returns spec with what shape adds to it. If the two contradict each other, it returns spec and false.
func Narrow(spec tensor.Spec, shape graph.ShapeAttr) (tensor.Spec, bool) {
	return graph.Narrow(spec, shape.Spec(spec.DType))
}

// recordShapes sets the shapes of a node's outputs from its attributes.
func (im *importer) recordShapes(s *source) {
	node := s.node
	if shape, ok := node.Attrs["shape"].(graph.ShapeAttr); ok && node.Op == "Placeholder" &&
		len(shape.Dims) == 0 && im.producer <= lastProducerWithoutScalarPlaceholders {
		node.Attrs["shape"] = graph.ShapeAttr{UnknownRank: true}
	}
	setDeclaredShape(node)
	recorded := recordedShapes(s.def.GetAttr())
	if s.op == nil {
		im.growOutputs(node, len(recorded))
	}
	if len(recorded) != len(node.Outputs) {
		return
	}
	for i, shape := range recorded {
		var agrees bool
		node.Outputs[i].Spec, agrees = Narrow(node.Outputs[i].Spec, Shape(shape))
		// Someone edited the placeholder, and left the recorded shapes as they were.
		if !agrees && IsPlaceholder(node) {
			im.staleShapes = true
		}
	}
}

func recordedShapes(attrs map[string]*tfpb.AttrValue) []*tfpb.TensorShapeProto {
	return attrs["_output_shapes"].GetList().GetShape()
}

// setDeclaredShape handles the nodes whose shape is part of their meaning.
func setDeclaredShape(node *graph.Node) {
	if len(node.Outputs) != 1 {
		return
	}
	output := &node.Outputs[0]
	if shape, ok := node.Attrs["shape"].(graph.ShapeAttr); ok && IsPlaceholder(node) {
		output.Spec, _ = Narrow(output.Spec, shape)
	} else if value, ok := node.Attrs["value"].(*graph.Literal); ok && node.Op == "Const" {
		output.Shape, output.UnknownRank = value.Spec.Shape, false
	}
}

func forgetRecordedShapes(nodes []*graph.Node) {
	for _, node := range nodes {
		for i := range node.Outputs {
			node.Outputs[i].Shape, node.Outputs[i].UnknownRank = nil, true
		}
		setDeclaredShape(node)
	}
}
