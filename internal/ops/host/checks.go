package host

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func checkOps() row.Table {
	return row.Table{
		"Assert": {
			Lower: lowerAssert, Host: row.Simple(runAssert), Effect: row.Checks,
			Why: "its condition's shape is known only at run time",
		},
		"Print": {
			Lower: func(_ *ir.Builder, n *row.Node) []*ir.Value {
				n.InShape(0) // throws if the input is missing
				return []*ir.Value{n.Inputs[0].Value}
			},
			Host:  row.Simple(func(c *row.Call) []row.Value { return []row.Value{c.In(0)} }),
			Infer: func(n *row.Inference) { *n.Out(0) = n.In(0) },
			Why:   "kiln prints nothing, and passes its first input on",
		},
		"PrintV2": {
			Lower: func(*ir.Builder, *row.Node) []*ir.Value { return nil },
			Host:  row.Simple(func(*row.Call) []row.Value { return nil }),
			Why:   "kiln prints nothing, so it has no effect",
		},
	}
}

const assertionFailed = "assertion failed:"

// lowerAssert quotes only the constant strings among the data, so that the rest need not be computed.
func lowerAssert(b *ir.Builder, n *row.Node) []*ir.Value {
	condition := n.In(0)
	ensure(condition.Shape().Size() == 1, "condition must be a scalar, but has shape %v", condition.Shape())
	message := assertionFailed
	for _, input := range n.Inputs[1:] {
		if input.DType != tensor.String || input.Demand == nil {
			continue
		}
		if text := input.Demand(); text != nil {
			message += " " + assertionDetail(text, n.Int("summarize"))
		}
	}
	b.Check(condition, nil, strings.ReplaceAll(message, "{}", "{ }")) // Check gives "{}" a meaning
	return nil
}

func runAssert(c *row.Call) []row.Value {
	if tensors.Data[bool](singleIn(c, 0, "condition"))[0] {
		return nil
	}
	message := assertionFailed
	for _, input := range c.Inputs[1:] {
		if t, ok := input.(*tensor.Tensor); ok {
			message += " " + assertionDetail(t, c.Int("summarize"))
		}
	}
	diag.Throwf("%s", message)
	return nil
}

func assertionDetail(t *tensor.Tensor, edge int) string {
	if len(t.Shape()) > 0 {
		return summarize(flatten(t), edge)
	}
	if t.DType() == tensor.String {
		return "[" + string(appendEscaped(nil, tensors.Data[string](t)[0])) + "]"
	}
	return "[" + summarize(t, edge) + "]"
}
