package numeric

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// This file reads the attributes that convolutions, pools and patch extraction share.

// channelAxis returns where the node's data format has the channels, in a tensor of rank 2 or more.
func channelAxis(site row.Site, rank int) int {
	if !site.Has("data_format") {
		return rank - 1
	}
	format := oneOf(site, "data_format", "NHWC", "NCHW", "NDHWC", "NCDHW", "CHANNELS_LAST", "CHANNELS_FIRST")
	if strings.HasPrefix(format, "NC") || format == "CHANNELS_FIRST" {
		return 1
	}
	return rank - 1
}

// channelsLastOrder returns the permutation from the node's data format to [batch, space..., channels].
func channelsLastOrder(site row.Site, rank int) []int {
	channels := channelAxis(site, rank)
	return append(ir.OtherAxes(rank, []int{channels}), channels)
}

func toChannelsLast(site row.Site, x expr) expr {
	return x.transpose(channelsLastOrder(site, x.Rank())...)
}

func fromChannelsLast(site row.Site, x expr) expr {
	return x.transpose(ir.Inverse(channelsLastOrder(site, x.Rank()))...)
}

// image returns an input with its channels last, and in f32 if it is of a half type.
func image(b *ir.Builder, n *row.Node, i, rank int) expr {
	return toChannelsLast(n.Site, ranked(b, n, i, rank)).widen()
}

// fromImage undoes image for the first output.
func fromImage(site row.Site, x expr) expr { return fromChannelsLast(site, x.to(outputType(site, 0))) }

// perAxis checks a list with a positive entry for each dimension, and puts its channels last.
// An empty list stands for ones.
func perAxis(site row.Site, what string, list []int, rank int) []int {
	if len(list) == 0 {
		return repeated(1, rank)
	}
	require(len(list) == rank, "%s must have %d entries, but is %v", what, rank, list)
	requireBetween("an entry of "+what, 1, maxExtent, list...)
	return ir.Pick(list, channelsLastOrder(site, rank))
}

// spatialList reads an attribute through perAxis, and returns its entries for the spatial dimensions.
func spatialList(site row.Site, name string, rank int) []int {
	var given []int
	if site.Has(name) {
		given = site.Ints(name)
	}
	list := perAxis(site, name, given, rank)
	require(list[0] == 1 && list[rank-1] == 1, "%s must be 1 for the batch and the channels, but is %v", name, given)
	return list[1 : rank-1]
}

// slide returns how a window moves along the spatial dimensions, whose sizes may be unknown, with
// the padding that the node asks for.
func slide(site row.Site, space, sizes, strides, dilations []int) []ir.WindowDim {
	padding := oneOf(site, "padding", "VALID", "SAME", "EXPLICIT")
	window := make([]ir.WindowDim, len(space))
	for axis, length := range space {
		requireBetween("the size of the window", 1, maxExtent, sizes[axis])
		w := ir.WindowDim{Size: sizes[axis], Stride: strides[axis], Dilation: dilations[axis]}
		switch {
		case padding == "EXPLICIT":
			w.Low, w.High = explicitPadding(site, len(space)+2, axis+1)
		case padding == "SAME" && length != unknown:
			needed := max(0, (ir.CeilDiv(length, w.Stride)-1)*w.Stride+w.Span()-length)
			w.Low, w.High = needed/2, needed-needed/2
		}
		// TensorFlow lets a window that is a little too large give an empty result.
		require(length == unknown || (length+w.Low+w.High-w.Span()+w.Stride)/w.Stride >= 0,
			"a window of %d does not fit a dimension of %d", w.Span(), length)
		window[axis] = w
	}
	return window
}

// explicitPadding returns the amounts for one axis, counted with the channels last.
func explicitPadding(site row.Site, rank, axis int) (low, high int) {
	amounts, order := site.Ints("explicit_paddings"), channelsLastOrder(site, rank)
	require(len(amounts) == 2*rank, "explicit_paddings must have %d entries, but is %v", 2*rank, amounts)
	requireBetween("a padding", 0, maxExtent, amounts...)
	channels := order[rank-1]
	requireBetween("the padding of the batch and the channels", 0, 0,
		amounts[0], amounts[1], amounts[2*channels], amounts[2*channels+1])
	return amounts[2*order[axis]], amounts[2*order[axis]+1]
}

// spaceOf returns the spatial dimensions of a shape whose channels are last.
func spaceOf(shape tensor.Shape) tensor.Shape { return shape[1 : len(shape)-1] }

// positions returns how often a window fits each spatial dimension, where that is known.
func positions(window []ir.WindowDim, space tensor.Shape) tensor.Shape {
	counts := unknownDims(len(space))
	for axis, length := range space {
		if length != unknown {
			counts[axis] = window[axis].Positions(length)
		}
	}
	return counts
}

// imageDims returns what is known of an input's dimensions, with the channels last.
func imageDims(n *row.Inference, i, rank int) tensor.Shape {
	return ir.Pick(dimsOfRank(n.In(i), rank), channelsLastOrder(n.Site, rank))
}

// setImageShape sets the shape of the first output, in the node's data format.
func setImageShape(n *row.Inference, batch int, space tensor.Shape, channels int) {
	shape := shapeOf([]int{batch}, space, []int{channels})
	n.SetShape(0, ir.Pick(shape, ir.Inverse(channelsLastOrder(n.Site, len(shape))))...)
}

// patches returns what lies under each position of a window, as [batch, positions..., taps..., channels].
func patches(x, filler expr, window []ir.WindowDim) expr {
	b, spatial := x.b, len(window)
	counts := positions(window, spaceOf(x.Shape()))
	for axis := spatial; axis >= 1; axis-- {
		w := window[axis-1]
		grid := tensor.Shape{counts[axis-1], w.Size}
		source := iota32(b, grid, 0).mul(w.Stride).add(iota32(b, grid, 1).mul(w.Dilation))
		x = x.with(b.PadAxis(x.Value, filler.Value, axis, w.Low, w.High)).take(axis, source)
	}
	order := make([]int, x.Rank())
	for axis := range spatial {
		order[1+axis], order[1+spatial+axis] = 1+2*axis, 2+2*axis
	}
	order[x.last()] = x.last()
	return x.transpose(order...)
}

// tapAxes returns the axes of the taps in the result of patches.
func tapAxes(window []ir.WindowDim) []int { return ir.Axes(1+len(window), 1+2*len(window)) }
