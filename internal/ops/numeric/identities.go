package numeric

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func identities() row.Table {
	return row.Table{
		"Identity":        identity,
		"IdentityN":       identity,
		"RefIdentity":     identity,
		"Snapshot":        identity,
		"StopGradient":    identity,
		"PreventGradient": identity,
		"GuaranteeConst":  identity,
		"DeepCopy":        identity,
		"XlaSharding":     identity,

		"DebugGradientIdentity":  identity,
		"XlaOptimizationBarrier": identity,

		"EnsureShape":     {Lower: ensureShape, Infer: inferEnsureShape},
		"CheckNumerics":   {Lower: single(checkNumerics), Infer: row.SameShape, Effect: row.Checks},
		"CheckNumericsV2": {Lower: single(checkNumerics), Infer: row.SameShape, Effect: row.Checks},
	}
}

// identity has a host kernel so that it also passes on resources and variants.
var identity = row.Row{
	Lower: passThrough,
	Host:  row.Simple(func(c *row.Call) []row.Value { return slices.Clone(c.Inputs) }),
	Infer: func(n *row.Inference) {
		for i, fact := range n.Inputs {
			n.CopyShape(i, i)
			n.Out(i).Known = fact.Known
		}
	},
}

func passThrough(_ *ir.Builder, n *row.Node) []*ir.Value {
	outputs := make([]*ir.Value, len(n.Inputs))
	for i, input := range n.Inputs {
		outputs[i] = input.Value
	}
	return outputs
}

func ensureShape(b *ir.Builder, n *row.Node) []*ir.Value {
	want := n.Shape("shape")
	require(want.Spec(0).Allows(n.InShape(0)), "the input must have shape %v, but has %v", want.Dims, n.InShape(0))
	return passThrough(b, n)
}

func inferEnsureShape(n *row.Inference) {
	n.CopyShape(0, 0)
	refineShape(n, 0, n.Shape("shape").Spec(0))
}

func checkNumerics(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	requireFloat(x)
	check(x.abs().lt(math.Inf(1)), expr{}, "%s: the tensor holds NaN or Inf", n.Str("message"))
	return x
}
