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

// arrayOps gives, for each TensorArray op without its version, the list op and where its inputs come from.
var arrayOps = map[string]struct {
	op        string
	inputs    []int
	givesList bool
}{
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
		rewrite(g, func(r *rewriter, n *graph.Node) {
			rule, ok := arrayOps[arrayOpName(n.Op)]
			if !ok {
				r.keep(n)
				return
			}
			if rule.op == "" {
				return
			}
			inputs := mapSlice(rule.inputs, func(from int) graph.Edge {
				switch from {
				case flowInput:
					return n.Inputs[len(n.Inputs)-1]
				case elementShape:
					return r.add(constant(n, declaredElementShape(n)))
				}
				return n.Inputs[from]
			})
			list := derive(n, rule.op, inputs)
			if !rule.givesList {
				list.Outputs = n.Outputs
				list.Attrs = n.Attrs
				for i := range n.Outputs {
					r.redirect(n.Out(i), list.Out(i))
				}
				r.keep(list)
				return
			}
			list.Outputs = []graph.Output{{Spec: tensor.Spec{DType: graph.Variant}}}
			r.redirect(n.Out(len(n.Outputs)-1), r.add(list))
			if n.Op == "TensorArrayV3" {
				atNode(n, func() { makeArray(r, n, list) })
			}
		})
	})
}

func makeArray(r *rewriter, n, list *graph.Node) {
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
