package numeric

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func pools() row.Table {
	return row.Table{
		"MaxPool":           pooling(4, maxPool),
		"MaxPool3D":         pooling(5, maxPool),
		"MaxPoolV2":         {Lower: single(maxPoolV2), Infer: inferMaxPoolV2},
		"MaxPoolWithArgmax": {Lower: maxPoolWithArgmax},
		"AvgPool":           pooling(4, averagePool),
		"AvgPool3D":         pooling(5, averagePool),
	}
}

// poolWindow returns a window over every dimension of an image whose channels are last.
func poolWindow(site row.Site, image tensor.Shape, givenSizes, givenStrides []int) []ir.WindowDim {
	rank, last := len(image), len(image)-1
	sizes, strides := perAxis(site, "ksize", givenSizes, rank), perAxis(site, "strides", givenStrides, rank)
	require(sizes[0] == 1 && strides[0] == 1, "a pool cannot cover several images of a batch")
	depth := sizes[last]
	require(strides[last] == depth && (image[last] == unknown || image[last]%depth == 0),
		"a window of %d channels with stride %d does not divide %d channels", depth, strides[last], image[last])
	spatial := slide(site, spaceOf(image), sizes[1:last], strides[1:last], repeated(1, rank-2))
	return slices.Concat([]ir.WindowDim{stepOver(1)}, spatial, []ir.WindowDim{stepOver(depth)})
}

// stepOver is a window whose positions touch without overlapping.
func stepOver(size int) ir.WindowDim { return ir.WindowDim{Size: size, Stride: size, Dilation: 1} }

func attrPoolWindow(site row.Site, image tensor.Shape) []ir.WindowDim {
	return poolWindow(site, image, site.Ints("ksize"), site.Ints("strides"))
}

func pooling(rank int, pool func(x expr, window []ir.WindowDim) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x := image(b, n, 0, rank)
		return fromImage(n.Site, pool(x, attrPoolWindow(n.Site, x.Shape())))
	}
	infer := func(n *row.Inference) { inferPool(n, rank, n.Ints("ksize"), n.Ints("strides")) }
	return row.Row{Lower: single(lower), Infer: infer}
}

func inferPool(n *row.Inference, rank int, sizes, strides []int) {
	x := imageDims(n, 0, rank)
	shape := positions(poolWindow(n.Site, x, sizes, strides), x)
	setImageShape(n, shape[0], spaceOf(shape), shape[rank-1])
}

func maxPool(x expr, window []ir.WindowDim) expr { return x.with(x.b.Pool(ir.Max, x.Value, window)) }

func maxPoolV2(b *ir.Builder, n *row.Node) expr {
	x := image(b, n, 0, 4)
	return fromImage(n.Site, maxPool(x, poolWindow(n.Site, x.Shape(), constVectorOf(n, 1, 4), constVectorOf(n, 2, 4))))
}

func inferMaxPoolV2(n *row.Inference) {
	sizes, sizesKnown := knownValues(n.In(1))
	if strides, known := knownValues(n.In(2)); known && sizesKnown {
		inferPool(n, 4, sizes, strides)
	}
}

func averagePool(x expr, window []ir.WindowDim) expr {
	sums := x.with(x.b.Pool(ir.Add, x.Value, window))
	return sums.div(coveredPixels(x, window))
}

// coveredPixels counts, for each position of a pool's window over x, the pixels that are not padding.
// The result broadcasts against the pool's.
func coveredPixels(x expr, window []ir.WindowDim) expr {
	whole, counts := 1.0, x.with(1)
	for axis, w := range window {
		if w.Low == 0 && w.High == 0 {
			whole *= float64(w.Size)
			continue
		}
		length := w.Positions(x.dim(axis))
		start := count32(x.b, length).mul(w.Stride).sub(w.Low)
		covered := start.add(w.Size).min(x.dim(axis)).sub(start.max(0))
		counts = counts.mul(covered.to(x.DType()).reshape(append([]int{length}, repeated(1, x.last()-axis)...)...))
	}
	return counts.mul(whole)
}

func maxPoolWithArgmax(b *ir.Builder, n *row.Node) []*ir.Value {
	x := image(b, n, 0, 4)
	maxima, places := locateMaxima(x, attrPoolWindow(n.Site, x.Shape()))
	places = places.to(outputType(n.Site, 1))
	if n.Bool("include_batch_in_index") {
		places = places.add(expr{b, b.Iota(places.DType(), places.Shape(), 0)}.mul(x.Shape()[1:].Size()))
	}
	return values(fromImage(n.Site, maxima), places)
}

// locateMaxima pools x, and finds where in its own image, flattened, each maximum first occurs.
func locateMaxima(x expr, window []ir.WindowDim) (maxima, places expr) {
	require(window[x.last()].Size == 1, "the place of a maximum is not defined for a pool over channels")
	spatial, oneImage := window[1:x.last()], ir.WithDim(x.Shape(), 0, 1)
	requireBetween("the size of an image", 0, maxExtent, oneImage.Size())
	flat := count32(x.b, oneImage.Size()).reshape(oneImage...)
	nowhere := flat.with(math.MaxInt32)
	under := patches(x, lowest(x), spatial)
	best := under.reduceKeepDims(ir.Max, tapAxes(spatial)...)
	candidates := where(under.eq(best).or(under.isNaN()), patches(flat, nowhere, spatial), nowhere)
	return maxPool(x, window), candidates.reduce(ir.Min, tapAxes(spatial)...)
}
