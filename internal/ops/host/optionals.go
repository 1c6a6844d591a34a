package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// optional is the variant behind the optional ops.
type optional struct {
	present bool
	values  []row.Value
}

const whyOptional = "it works on an optional value"

func optionalOps() row.Table {
	return row.Table{
		// A branch gives a FakeParam for a value that only the other branch computes, and that nothing will read.
		"FakeParam": {Why: whyOptional, Lower: row.Single(lowerFakeParam), Host: row.Simple(fakeParam)},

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
}

func inferOptionalValue(n *row.Inference) {
	for i, shape := range n.Shapes("output_shapes") {
		n.Out(i).Spec = shape.Spec(n.Out(i).DType)
	}
}

func fakeShape(site row.Site) tensor.Shape {
	shape := slices.Clone(site.Shape("shape").Dims)
	for axis, size := range shape {
		shape[axis] = max(size, 0)
	}
	return shape
}

func lowerFakeParam(b *ir.Builder, n *row.Node) *ir.Value {
	zeros := row.IRType(tensor.Spec{DType: outputType(n.Site, 0), Shape: fakeShape(n.Site)})
	return b.Zeros(zeros.DType, zeros.Shape)
}

func fakeParam(c *row.Call) []row.Value {
	if dtype := outputType(c.Site, 0); dtype.Valid() {
		return []row.Value{newCells(dtype, fakeShape(c.Site)...).tensor(fakeShape(c.Site)...)}
	}
	return []row.Value{optional{}}
}
