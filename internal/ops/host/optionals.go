package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// optional is the variant behind the optional ops.
type optional struct {
	present bool
	values  []row.Value
}

const whyOptional = "it works on an optional value"

var optionalOps = row.Table{
	"OptionalNone": {Why: whyOptional, Host: row.Simple(func(*row.Call) []row.Value { return []row.Value{optional{}} })},
	"OptionalFromValue": {Why: whyOptional, Host: row.Simple(func(c *row.Call) []row.Value {
		return []row.Value{optional{present: true, values: slices.Clone(c.Inputs)}}
	})},
	"OptionalHasValue": {Why: whyOptional, Infer: scalarOutputs, Host: row.Simple(func(c *row.Call) []row.Value {
		return []row.Value{tensors.Scalar(row.As[optional](c, 0).present)}
	})},
	"OptionalGetValue": {Why: whyOptional, Infer: inferOptionalValue, Host: row.Simple(func(c *row.Call) []row.Value {
		ensure(row.As[optional](c, 0).present, "the optional has no value")
		return slices.Clone(row.As[optional](c, 0).values)
	})},
}

func inferOptionalValue(n *row.Inference) {
	for i, shape := range n.Shapes("output_shapes") {
		n.Out(i).Spec = shape.Spec(n.Out(i).DType)
	}
}
