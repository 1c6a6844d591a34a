package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func blocks() row.Table {
	return row.Table{
		"SpaceToDepth":   {Lower: single(spaceToDepth), Complex: row.Linear, Infer: inferDepthMove},
		"DepthToSpace":   {Lower: single(depthToSpace), Complex: row.Linear, Infer: inferDepthMove},
		"SpaceToBatch":   {Lower: single(spaceToBatch), Complex: row.Linear},
		"SpaceToBatchND": {Lower: single(spaceToBatch), Complex: row.Linear},
		"BatchToSpace":   {Lower: single(batchToSpace), Complex: row.Linear},
		"BatchToSpaceND": {Lower: single(batchToSpace), Complex: row.Linear},

		"ExtractImagePatches":  extracting(4),
		"ExtractVolumePatches": extracting(5),
	}
}

// splitBlocks undoes mergeBlocks.
func splitBlocks(x expr, sizes []int) expr {
	shape := []int{x.dim(0)}
	var blockAxes, offsetAxes []int
	for i, size := range sizes {
		require(x.dim(1+i)%size == 0, "blocks of %v do not divide the shape %v", sizes, x.Shape())
		blockAxes, offsetAxes = append(blockAxes, len(shape)), append(offsetAxes, len(shape)+1)
		shape = append(shape, x.dim(1+i)/size, size)
	}
	split := x.reshape(shapeOf(shape, x.Shape()[1+len(sizes):])...)
	return split.transpose(shapeOf([]int{0}, blockAxes, offsetAxes, ir.Axes(len(shape), split.Rank()))...)
}

// mergeBlocks turns [batch, blocks..., offsets..., rest...] into [batch, space..., rest...].
func mergeBlocks(x expr, spatial int) expr {
	order, shape := []int{0}, []int{x.dim(0)}
	for axis := 1; axis <= spatial; axis++ {
		order, shape = append(order, axis, spatial+axis), append(shape, x.dim(axis)*x.dim(spatial+axis))
	}
	rest := ir.Axes(1+2*spatial, x.Rank())
	return x.transpose(append(order, rest...)...).reshape(append(shape, ir.Pick(x.Shape(), rest)...)...)
}

func blockSize(site row.Site) int {
	requireBetween("block_size", 2, maxExtent, site.Int("block_size"))
	return site.Int("block_size")
}

func spaceToDepth(b *ir.Builder, n *row.Node) expr {
	x := splitBlocks(toChannelsLast(n.Site, ranked(b, n, 0, 4)), repeated(blockSize(n.Site), 2))
	return fromChannelsLast(n.Site, x.reshape(x.dim(0), x.dim(1), x.dim(2), x.Shape()[3:].Size()))
}

func depthToSpace(b *ir.Builder, n *row.Node) expr {
	x, size := toChannelsLast(n.Site, ranked(b, n, 0, 4)), blockSize(n.Site)
	require(x.dim(3)%(size*size) == 0, "%d channels do not make blocks of %d by %d", x.dim(3), size, size)
	x = x.reshape(x.dim(0), x.dim(1), x.dim(2), size, size, x.dim(3)/(size*size))
	return fromChannelsLast(n.Site, mergeBlocks(x, 2))
}

func inferDepthMove(n *row.Inference) {
	x, size := imageDims(n, 0, 4), blockSize(n.Site)
	grow := func(length, factor int) int { return mulDims(length, factor) }
	shrink := func(length, factor int) int {
		if length == unknown {
			return unknown
		}
		return length / factor
	}
	if n.Op == "SpaceToDepth" {
		grow, shrink = shrink, grow
	}
	setImageShape(n, x[0], tensor.Shape{grow(x[1], size), grow(x[2], size)}, shrink(x[3], size*size))
}

// batchBlocks reads the size of a block, and the paddings or crops.
func batchBlocks(n *row.Node) (sizes, low, high []int) {
	amountsInput := 1
	if n.Has("block_size") {
		sizes = repeated(blockSize(n.Site), 2)
	} else {
		sizes, amountsInput = constVector(n, 1), 2
	}
	require(len(sizes) < len(n.InShape(0)), "blocks of %v do not fit the shape %v", sizes, n.InShape(0))
	requireBetween("the size of a block", 1, maxExtent, sizes...)
	low, high = constPaddings(n, amountsInput, len(sizes))
	return sizes, low, high
}

func spaceToBatch(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	sizes, low, high := batchBlocks(n)
	spatial := len(sizes)
	for i := range sizes {
		x = x.padAxis(1+i, low[i], high[i])
	}
	x = splitBlocks(x, sizes)
	offsets := ir.Axes(1+spatial, 1+2*spatial)
	x = x.transpose(shapeOf(offsets, ir.OtherAxes(x.Rank(), offsets))...)
	return x.reshape(shapeOf([]int{x.Shape()[:1+spatial].Size()}, x.Shape()[1+spatial:])...)
}

func batchToSpace(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	sizes, low, high := batchBlocks(n)
	spatial, phases := len(sizes), tensor.Shape(sizes).Size()
	require(x.dim(0)%phases == 0, "a batch of %d does not make blocks of %v", x.dim(0), sizes)
	x = x.reshape(shapeOf(sizes, []int{x.dim(0) / phases}, x.Shape()[1:])...)
	x = x.transpose(shapeOf(ir.Axes(spatial, 1+2*spatial), ir.Axes(0, spatial), ir.Axes(1+2*spatial, x.Rank()))...)
	x = mergeBlocks(x, spatial)
	for i := range sizes {
		x = x.padAxis(1+i, -low[i], -high[i])
	}
	return x
}

func extracting(rank int) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x := ranked(b, n, 0, rank)
		list := func(name string) []int { return spatialList(n.Site, name, rank) }
		cut := patches(x, x.zero(), slide(n.Site, spaceOf(x.Shape()), list("ksizes"), list("strides"), list("rates")))
		return cut.reshape(shapeOf(cut.Shape()[:rank-1], []int{cut.Shape()[rank-1:].Size()})...)
	}
	return row.Row{Lower: single(lower), Complex: row.Linear}
}
