package graphpass

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// The inputs of a list op that don't come from the TensorArray op.
const (
	flowInput    = -1 // the array op's last input
	elementShape = -2 // its element_shape attribute, as a tensor
)

// arrayRule names the list op that replaces a TensorArray op, and says where its inputs come from.
type arrayRule struct {
	op        string
	inputs    []int
	givesList bool
}

// arrayOps has a rule for each TensorArray op, without its version.
var arrayOps = map[string]arrayRule{
	"TensorArray":        {"TensorListReserve", []int{elementShape, 0}, true},
	"TensorArrayWrite":   {"TensorListSetItem", []int{flowInput, 1, 2}, true},
	"TensorArrayScatter": {"TensorListScatterIntoExistingList", []int{flowInput, 2, 1}, true},
	"TensorArraySplit":   {"TensorListSplit", []int{1, elementShape, 2}, true},
	"TensorArrayRead":    {"TensorListGetItem", []int{flowInput, 1, elementShape}, false},
	"TensorArrayGather":  {"TensorListGather", []int{flowInput, 1, elementShape}, false},
	"TensorArrayConcat":  {"TensorListConcat", []int{flowInput}, false},
	"TensorArraySize":    {"TensorListLength", []int{flowInput}, false},
	"TensorArrayClose":   {},
}

// arrayOpName returns the key of arrayOps for an op. Only version 3 has the flow output that stands for the list.
func arrayOpName(op string) string {
	if name, ok := strings.CutSuffix(op, "V3"); ok {
		return name
	}
	return ""
}

// arraysToLists turns TensorArrays into tensor lists. TensorFlow threads a dummy "flow" value through
// the ops on an array, to order them; here that value becomes the list, and the handle falls out of use.
func arraysToLists(top *graph.Graph) {
	eachBodyFirst(top, func(g *graph.Graph) {
		// An array changes in place, so an op that holds an old flow, and waits for a write by a
		// control edge, sees that write. The flows of one array form a set, named by its latest.
		var flows unionFind[graph.Edge]
		rewrite(g, func(r *rewriter, n *graph.Node) {
			switch rule, isArrayOp := arrayOps[arrayOpName(n.Op)]; {
			case !isArrayOp:
				r.keep(n)
			case rule.op != "":
				atNode(n, func() { rule.apply(r, n, &flows) })
			}
		})
	})
}

func (rule arrayRule) apply(r *rewriter, n *graph.Node, flows *unionFind[graph.Edge]) {
	flow := flows.find(n.Inputs[len(n.Inputs)-1])
	list := derive(n, rule.op, mapSlice(rule.inputs, func(from int) graph.Edge {
		switch from {
		case flowInput:
			return flow
		case elementShape:
			return r.add(constant(n, declaredElementShape(n)))
		}
		return n.Inputs[from]
	}))
	r.keep(list)
	if !rule.givesList {
		list.Attrs, list.Outputs = n.Attrs, n.Outputs
		for i := range n.Outputs {
			r.redirect(n.Out(i), list.Out(i))
		}
		return
	}
	list.Outputs = []graph.Output{{Spec: tensor.Spec{DType: graph.Variant}}}
	r.redirect(n.Out(len(n.Outputs)-1), list.Out(0))
	if n.Op != "TensorArrayV3" {
		flows.join(list.Out(0), flow)
		return
	}
	sizing := graph.Fixed
	if n.Attrs.Bool("dynamic_size") {
		sizing = graph.Growing
	}
	list.Attrs = graph.Attrs{"element_dtype": n.Attrs.DType("dtype"), row.ListSizingAttr: int(sizing)}
	r.redirect(n.Out(0), r.add(constant(n, tensors.Scalar(false))))
}

// declaredElementShape returns a shape as list ops take it: its sizes, or the scalar -1 for an unknown rank.
func declaredElementShape(n *graph.Node) *tensor.Tensor {
	shape, ok := n.Attrs["element_shape"].(graph.ShapeAttr)
	if !ok || shape.UnknownRank {
		return tensors.Scalar(int32(tensor.Unknown))
	}
	return tensors.FromInts(tensor.Int32, shape.Dims, len(shape.Dims))
}
