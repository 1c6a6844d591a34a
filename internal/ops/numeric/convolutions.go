package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func convolutions() row.Table {
	return row.Table{
		"Conv2D":                conv2D.forward(),
		"Conv3D":                conv3D.forward(),
		"DepthwiseConv2dNative": depthwise2D.forward(),
		"Conv":                  {Lower: single(batchedConv)},

		"Conv2DBackpropInput":                conv2D.transposed(),
		"Conv3DBackpropInputV2":              conv3D.transposed(),
		"DepthwiseConv2dNativeBackpropInput": depthwise2D.transposed(),

		"Dilation2D": {Lower: single(dilation2D)},
	}
}

// convKind tells the convolution ops apart.
type convKind struct {
	rank      int  // of the image and of the filter
	depthwise bool // the filter is [taps..., channels, multiplier]
}

var (
	conv2D      = convKind{rank: 4}
	conv3D      = convKind{rank: 5}
	depthwise2D = convKind{rank: 4, depthwise: true}
)

// convolution is what the IR needs to convolve an image.
type convolution struct {
	filter expr // [taps..., channels/groups, outputs]
	window []ir.WindowDim
	groups int
}

func convWindow(site row.Site, image, filter tensor.Shape) []ir.WindowDim {
	rank := len(image)
	strides, dilations := spatialList(site, "strides", rank), spatialList(site, "dilations", rank)
	return slide(site, spaceOf(image), filter[:rank-2], strides, dilations)
}

// plan fits a filter to an image of the given shape, whose channels are last.
func (k convKind) plan(site row.Site, image tensor.Shape, filter expr) convolution {
	require(filter.Rank() == k.rank, "the filter must have rank %d, but has shape %v", k.rank, filter.Shape())
	channels, depth := image[k.rank-1], filter.dim(-2)
	require(depth > 0 && channels > 0 && channels%depth == 0 && (!k.depthwise || channels == depth),
		"the input has %d channels, which a filter of shape %v does not take", channels, filter.Shape())
	if k.depthwise {
		filter = filter.reshape(shapeOf(filter.Shape()[:k.rank-2], []int{1, depth * filter.dim(-1)})...)
	}
	groups := channels / filter.dim(-2)
	require(filter.dim(-1)%groups == 0, "a filter of shape %v cannot make %d groups", filter.Shape(), groups)
	return convolution{filter: filter.widen(), window: convWindow(site, image, filter.Shape()), groups: groups}
}

func (c convolution) apply(x expr) expr {
	return x.with(x.b.Conv(x.Value, c.filter.Value, c.window, c.groups))
}

// resultShape returns the shape that the convolution makes of an image.
func (c convolution) resultShape(image tensor.Shape) tensor.Shape {
	return shapeOf(image[:1], positions(c.window, spaceOf(image)), []int{c.filter.dim(-1)})
}

// convolve applies the node's second input to an image whose channels are last.
func (k convKind) convolve(n *row.Node, x expr) expr {
	return k.plan(n.Site, x.Shape(), input(x.b, n, 1)).apply(x)
}

func (k convKind) forward() row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr { return fromImage(n.Site, k.convolve(n, image(b, n, 0, k.rank))) }
	return row.Row{Lower: single(lower), Infer: k.infer}
}

func (k convKind) infer(n *row.Inference) {
	x, filter := imageDims(n, 0, k.rank), dimsOfRank(n.In(1), k.rank)
	space, outputs := unknownDims(k.rank-2), filter[k.rank-1]
	if filter[:k.rank-2].Size() != unknown {
		space = positions(convWindow(n.Site, x, filter), spaceOf(x))
	}
	if k.depthwise {
		outputs = mulDims(filter[k.rank-2], outputs)
	}
	setImageShape(n, x[0], space, outputs)
}

// batchedConv takes any number of batch dimensions.
func batchedConv(b *ir.Builder, n *row.Node) expr {
	x, rank := input(b, n, 0), rankedAtLeast(b, n, 1, 3).Rank()
	batchRank := n.Int("batch_dims")
	require(batchRank >= 0 && x.Rank() == batchRank+rank-1,
		"cannot convolve %v with a filter of rank %d", x.Shape(), rank)
	batch := x.Shape()[:batchRank]
	flat := toChannelsLast(n.Site, x.reshape(shapeOf([]int{batch.Size()}, x.Shape()[batchRank:])...)).widen()
	result := fromImage(n.Site, convKind{rank: rank}.convolve(n, flat))
	return result.reshape(shapeOf(batch, result.Shape()[1:])...)
}

// transposed defines the op that takes the shape of an image, a filter, and a tensor like their convolution.
func (k convKind) transposed() row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		filter, y := ranked(b, n, 1, k.rank), image(b, n, 2, k.rank)
		sizes := constShape(n, 0)
		var shape tensor.Shape
		if len(sizes) == k.rank-2 { // only the spatial sizes are given
			shape = shapeOf(y.Shape()[:1], sizes, []int{filter.dim(-2)})
		} else {
			shape = ir.Pick(constVectorOf(n, 0, k.rank), channelsLastOrder(n.Site, k.rank))
		}
		return fromImage(n.Site, k.plan(n.Site, shape, filter).transpose(y, shape))
	}
	infer := func(n *row.Inference) {
		shape, ok := n.In(0).AsShape()
		if !ok || len(shape) != k.rank {
			shape = unknownDims(k.rank)
		}
		n.SetShape(0, ir.WithDim(shape, 0, mergeDims(shape[0], n.In(2).Dim(0)))...)
	}
	return row.Row{Lower: single(lower), Infer: infer}
}

// dilation2D is the morphological dilation: a convolution with maximum for sum and sum for product.
func dilation2D(b *ir.Builder, n *row.Node) expr {
	x, filter := image(b, n, 0, 4), ranked(b, n, 1, 3).widen()
	require(filter.dim(2) == x.dim(3), "a filter of shape %v does not fit %d channels", filter.Shape(), x.dim(3))
	strides, rates := spatialList(n.Site, "strides", 4), spatialList(n.Site, "rates", 4)
	window := slide(n.Site, spaceOf(x.Shape()), filter.Shape(), strides, rates)
	inside := patches(onesLike(zeros(b, tensor.Bool, x.Shape())), zeros(b, tensor.Bool, nil), window)
	floor := lowest(input(b, n, 0)).widen()
	sums := patches(x, x.zero(), window).add(filter)
	counts := inside.and(sums.gt(floor)) // as in TensorFlow, NaN never wins
	return fromImage(n.Site, where(counts, sums, floor).reduce(ir.Max, tapAxes(window)...))
}
