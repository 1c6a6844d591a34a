package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// TensorFlow's graph optimisers leave these ops behind. They are taken apart, and kiln fuses anew.

func fusedOps() row.Table {
	return row.Table{
		"_FusedMatMul":                {Lower: single(fusedMatMul)},
		"_FusedConv2D":                fusedConv(conv2D),
		"_FusedConv3D":                fusedConv(conv3D),
		"_FusedDepthwiseConv2dNative": fusedConv(depthwise2D),
		"_FusedBatchNormEx":           {Lower: fusedBatchNormEx, Infer: inferBatchNorm},
		"FusedPadConv2D":              {Lower: single(fusedPadConv)},
		"FusedResizeAndPadConv2D":     {Lower: single(fusedPadConv)},
	}
}

var fusedActivations = map[string]func(x expr) expr{
	"Identity":  func(x expr) expr { return x },
	"Relu":      relu,
	"Relu6":     relu6,
	"Elu":       elu,
	"Tanh":      expr.tanh,
	"Sigmoid":   expr.sigmoid,
	"GeluExact": func(x expr) expr { return x.apply(ir.Gelu) },
	"GeluApproximate": func(x expr) expr {
		inner := x.square().mul(0.044715).add(1).mul(x).mul(math.Sqrt2 / math.SqrtPi)
		return inner.tanh().add(1).mul(x).mul(0.5)
	},
}

func fusedActivation(name string, x expr) expr {
	activate, known := fusedActivations[name]
	require(known, "the fused op %q is not supported", name)
	return activate(x)
}

// applyFused applies the node's list of ops to x, whose channels are last. Their operands follow the two factors.
func applyFused(n *row.Node, x expr) expr {
	next := 2
	for _, name := range n.Strs("fused_ops") {
		switch name {
		case "BiasAdd":
			x, next = x.add(perChannel(n, next, x)), next+1
		case "Add":
			x, next = x.add(image(x.b, n, next, x.Rank())), next+1
		case "FusedBatchNorm":
			operand := func(i int) expr { return perChannel(n, next+i, x) }
			x, next = normalise(x, operand(0), operand(1), operand(2), operand(3), n.Float("epsilon")), next+4
		case "LeakyRelu":
			x = leakyRelu(x, n.Float("leakyrelu_alpha"))
		default:
			x = fusedActivation(name, x)
		}
	}
	return x
}

func fusedMatMul(b *ir.Builder, n *row.Node) expr {
	x, y := flipIf(n.Bool("transpose_a"), ranked(b, n, 0, 2)), flipIf(n.Bool("transpose_b"), ranked(b, n, 1, 2))
	return applyFused(n, matMul(x.widen(), y.widen())).to(x.DType())
}

func fusedConv(kind convKind) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		if n.Has("filter_format") {
			oneOf(n.Site, "filter_format", "HWIO")
		}
		return fromImage(n.Site, applyFused(n, kind.convolve(n, image(b, n, 0, kind.rank))))
	}
	return row.Row{Lower: single(lower), Infer: kind.infer}
}

func fusedBatchNormEx(b *ir.Builder, n *row.Node) []*ir.Value {
	const firstSideInput = 5
	return batchNormThen(b, n, func(y expr) expr {
		for i := firstSideInput; i < len(n.Inputs); i++ {
			y = y.add(image(b, n, i, y.Rank()))
		}
		return fusedActivation(n.Str("activation_mode"), y)
	})
}

func fusedPadConv(b *ir.Builder, n *row.Node) expr {
	x, paddingsInput := image(b, n, 0, 4), 1
	if n.Has("resize_align_corners") {
		x, paddingsInput = resize(n, x, stretch{alignCorners: n.Bool("resize_align_corners")}, resizeLinear), 2
	}
	low, high := constPaddings(n, paddingsInput, 4)
	x = mirrorPad(n.Site, x, low, high)
	return fromImage(n.Site, conv2D.plan(n.Site, x.Shape(), input(b, n, paddingsInput+1)).apply(x))
}
