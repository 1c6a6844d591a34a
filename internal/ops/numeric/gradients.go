package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Saliency maps, forces from an energy, and signatures that train all bring gradients into a model.

func gradients() row.Table {
	return row.Table{
		// These take the incoming gradient, and then the op's input or, for Elu and Selu, its output.
		"ReluGrad":      gradient(func(dy, x expr) expr { return where(x.gt(0), dy, 0) }),
		"Relu6Grad":     gradient(func(dy, x expr) expr { return where(x.gt(0).and(x.lt(6)), dy, 0) }),
		"LeakyReluGrad": {Lower: single(leakyReluGrad), Infer: inferEqualShapes},
		"EluGrad":       gradient(func(dy, y expr) expr { return where(y.lt(0), y.add(1).mul(dy), dy) }),
		"SeluGrad":      gradient(func(dy, y expr) expr { return where(y.lt(0), y.add(seluFloor), seluScale).mul(dy) }),
		"SoftplusGrad":  gradient(func(dy, x expr) expr { return dy.mul(x.sigmoid()) }),
		"SoftsignGrad":  gradient(func(dy, x expr) expr { return dy.div(x.abs().add(1).square()) }),

		// These take the op's output, and then the incoming gradient.
		"SigmoidGrad":    gradient(func(y, dy expr) expr { return dy.mul(y).mul(y.oneMinus()) }),
		"TanhGrad":       gradient(func(y, dy expr) expr { return dy.mul(y.square().oneMinus()) }),
		"SqrtGrad":       gradient(func(y, dy expr) expr { return dy.mul(0.5).div(y) }),
		"RsqrtGrad":      gradient(func(y, dy expr) expr { return dy.mul(y).mul(y.square()).mul(-0.5) }),
		"ReciprocalGrad": gradient(func(y, dy expr) expr { return dy.mul(y.square()).neg() }),
		"InvGrad":        gradient(func(y, dy expr) expr { return dy.mul(y.square()).neg() }),

		"BiasAddGrad":      {Lower: single(biasAddGrad), Complex: row.Linear},
		"StridedSliceGrad": {Lower: single(stridedSliceGrad), Complex: row.Linear, Infer: inferShapeFrom(0)},

		"AvgPoolGrad":   averagePoolGrad(4),
		"AvgPool3DGrad": averagePoolGrad(5),
		"MaxPoolGrad":   maxPoolGrad(4),
		"MaxPool3DGrad": maxPoolGrad(5),

		"Conv2DBackpropFilter":                filterGrad(conv2D),
		"Conv3DBackpropFilterV2":              filterGrad(conv3D),
		"DepthwiseConv2dNativeBackpropFilter": filterGrad(depthwise2D),

		"FusedBatchNormGrad":   {Lower: batchNormGrad},
		"FusedBatchNormGradV2": {Lower: batchNormGrad},
		"FusedBatchNormGradV3": {Lower: batchNormGrad},
	}
}

func gradient(formula func(first, second expr) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		first := input(b, n, 0)
		return formula(first.widen(), shaped(b, n, 1, first.Shape()...).widen()).to(first.DType())
	}
	return row.Row{Lower: single(lower), Infer: inferEqualShapes}
}

func leakyReluGrad(b *ir.Builder, n *row.Node) expr {
	dy := input(b, n, 0)
	return where(shaped(b, n, 1, dy.Shape()...).gt(0), dy, dy.mul(n.Float("alpha")))
}

func biasAddGrad(b *ir.Builder, n *row.Node) expr {
	dy := toChannelsLast(n.Site, rankedAtLeast(b, n, 0, 2))
	return dy.widen().reduce(ir.Add, ir.Axes(0, dy.last())...).to(dy.DType())
}

func stridedSliceGrad(b *ir.Builder, n *row.Node) expr {
	whole := constShape(n, 0)
	k, shape := stridedBlock(b, n, whole)
	dy := shaped(b, n, 4, shape...)
	return k.write(dy.zero().broadcast(whole), dy.reshape(k.shape...))
}

// averagePoolGrad is the transpose of a depthwise convolution with a filter of ones.
func averagePoolGrad(rank int) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		dy := image(b, n, 1, rank)
		x := dy.zero().broadcast(ir.Pick(constVectorOf(n, 0, rank), channelsLastOrder(n.Site, rank)))
		window := attrPoolWindow(n.Site, x.Shape())
		requireShape("the gradient", dy, positions(window, x.Shape())...)
		sum := convolution{window: window[1 : rank-1], groups: x.dim(-1)}
		var taps tensor.Shape
		for _, w := range sum.window {
			taps = append(taps, w.Size)
		}
		sum.filter = dy.with(1).broadcast(append(taps, 1, x.dim(-1)))
		return fromImage(n.Site, sum.transpose(dy.div(coveredPixels(x, window)), x.Shape()))
	}
	return row.Row{Lower: single(lower), Infer: inferShapeFrom(0)}
}

func maxPoolGrad(rank int) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x, dy := image(b, n, 0, rank), image(b, n, 2, rank)
		_, places := locateMaxima(x, attrPoolWindow(n.Site, x.Shape()))
		requireShape("the gradient", dy, places.Shape()...)
		flat := dy.zero().broadcast(tensor.Shape{x.dim(0), x.Shape()[1:].Size()})
		return fromImage(n.Site, flat.scatter(ir.Add, dy, iota32(b, dy.Shape(), 0), places).reshape(x.Shape()...))
	}
	return row.Row{Lower: single(lower), Infer: row.SameShape}
}

// filterGrad multiplies each patch of the image by the gradient at its position.
func filterGrad(kind convKind) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x, dy, shape := image(b, n, 0, kind.rank), image(b, n, 2, kind.rank), constShape(n, 1)
		c := kind.plan(n.Site, x.Shape(), x.zero().broadcast(shape))
		requireShape("the gradient", dy, c.resultShape(x.Shape())...)
		pixels, taps := dy.Shape()[:dy.last()].Size(), shape[:kind.rank-2].Size()
		seen := patches(x, x.zero(), c.window).reshape(pixels, taps, c.groups, c.filter.dim(-2))
		grouped := dy.reshape(pixels, c.groups, dy.dim(-1)/c.groups)
		return einsum("ptgi,pgo->tigo", seen, grouped).reshape(shape...).to(n.In(0).DType())
	}
	return row.Row{Lower: single(lower), Infer: inferShapeFrom(1)}
}

func batchNormGrad(b *ir.Builder, n *row.Node) []*ir.Value {
	rank := rankedAtLeast(b, n, 0, 4).Rank()
	dy, x := image(b, n, 0, rank), image(b, n, 1, rank)
	requireShape("the gradient", dy, x.Shape()...)
	pixels, spread := ir.Axes(0, x.last()), perChannel(n, 4, x).add(n.Float("epsilon")).rsqrt()
	standard := x.sub(perChannel(n, 3, x)).mul(spread)
	scaleGrad, offsetGrad := dy.mul(standard).reduce(ir.Add, pixels...), dy.reduce(ir.Add, pixels...)
	if n.Bool("is_training") { // the statistics depend on x too
		dy = dy.sub(standard.mul(scaleGrad).add(offsetGrad).div(x.Shape()[:x.last()].Size()))
	}
	unused := zeros(b, x.DType(), tensor.Shape{0})
	dx := fromChannelsLast(n.Site, dy.mul(perChannel(n, 2, x).mul(spread)))
	return inOutputTypes(n.Site, dx, scaleGrad, offsetGrad, unused, unused)
}
