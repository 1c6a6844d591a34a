package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func warps() row.Table {
	return row.Table{
		"CropAndResize":              {Lower: single(cropAndResize), Infer: inferCropAndResize},
		"ImageProjectiveTransformV2": {Lower: single(projectiveTransform)},
		"ImageProjectiveTransformV3": {Lower: single(projectiveTransform)},
		"ExtractGlimpse":             {Lower: single(extractGlimpse)},
		"ExtractGlimpseV2":           {Lower: single(extractGlimpse)},
	}
}

// nonEmptyImage returns the first input, from which pixels are to be read.
func nonEmptyImage(b *ir.Builder, n *row.Node) expr {
	x := ranked(b, n, 0, 4)
	require(x.dim(1) > 0 && x.dim(2) > 0, "cannot sample the empty image %v", x.Shape())
	return x
}

// resultGrid returns [count, height, width], with the sizes that an input holds.
func resultGrid(n *row.Node, i, count int) tensor.Shape {
	size := constVectorOf(n, i, 2)
	requireBetween("the size of the result", 1, maxExtent, size...)
	return tensor.Shape{count, size[0], size[1]}
}

// pixelsAt reads pixels at whole coordinates, given as floats that broadcast to [count, height, width].
// Those outside the image are clamped.
func pixelsAt(x, batch, y, column expr) expr {
	return x.take(0, batch, y.to(tensor.Int32), column.to(tensor.Int32))
}

// isInside reports which coordinates lie between the first and the last pixel of x.
func isInside(x, y, column expr) expr {
	return y.ge(0).and(y.le(x.dim(1) - 1)).and(column.ge(0).and(column.le(x.dim(2) - 1)))
}

func cropAndResize(b *ir.Builder, n *row.Node) expr {
	x, boxes := nonEmptyImage(b, n).to(tensor.Float32), rankedAtLeast(b, n, 1, 1)
	grid := resultGrid(n, 3, boxes.dim(0))
	if grid[0] == 0 || x.dim(0) == 0 {
		checkedIndices(b, n, 2, x.dim(0), "box index")
		return zeros(b, tensor.Float32, append(grid, x.dim(3)))
	}
	requireShape("the boxes", boxes, grid[0], 4)
	check(boxes.isFinite(), expr{}, "a box has a corner that is not finite")
	batch := checkedIndices(b, n, 2, x.dim(0), "box index")
	requireShape("the box indices", batch, grid[0])
	batch = batch.spreadLeading(grid)

	coordinate := func(axis int) expr {
		from, to, extent := boxes.slice(1, axis-1, 1), boxes.slice(1, axis+1, 1), x.dim(axis)-1
		line := from.add(to).mul(0.5).mul(extent)
		if grid[axis] > 1 {
			step := to.sub(from).mul(extent).div(grid[axis] - 1)
			// Rounding decides whether a box that ends at the edge stays inside. This is mulAdd32, on every target.
			along := count32(b, grid[axis]).to(tensor.Float32).mul(step)
			line = from.to(tensor.Float64).mul(extent).add(along.to(tensor.Float64)).to(tensor.Float32)
		}
		return line.expand(3 - axis)
	}
	y, column := coordinate(1), coordinate(2)
	var sampled expr
	if oneOf(n.Site, "method", "bilinear", "nearest") == "nearest" {
		sampled = pixelsAt(x, batch, y.roundAway(), column.roundAway())
	} else {
		alongRow := func(y expr) expr {
			left, right := pixelsAt(x, batch, y, column.floor()), pixelsAt(x, batch, y, column.ceil())
			return lerp(left, right, column.sub(column.floor()).expand(3))
		}
		sampled = lerp(alongRow(y.floor()), alongRow(y.ceil()), y.sub(y.floor()).expand(3))
	}
	return where(isInside(x, y, column).expand(3), sampled, n.Float("extrapolation_value"))
}

func inferCropAndResize(n *row.Inference) {
	n.SetShape(0, n.In(1).Dim(0), sizeAt(n.In(3), 0), sizeAt(n.In(3), 1), n.In(0).Dim(3))
}

func projectiveTransform(b *ir.Builder, n *row.Node) expr {
	x, transforms := nonEmptyImage(b, n), ranked(b, n, 1, 2)
	require(transforms.dim(1) == 8 && (transforms.dim(0) == 1 || transforms.dim(0) == x.dim(0)),
		"transforms of shape %v do not fit images of shape %v", transforms.Shape(), x.Shape())
	grid, filler := resultGrid(n, 2, x.dim(0)), x.zero()
	if n.Op == "ImageProjectiveTransformV3" {
		filler = scalar(b, n, 3).to(x.DType())
	}
	entry := func(i int) expr { return transforms.slice(1, i, 1).expand(2) }
	affine := func(first int, offset operand) expr {
		down, across := iota32(b, grid, 1).to(tensor.Float32), iota32(b, grid, 2).to(tensor.Float32)
		return entry(first).mul(across).unfused().add(entry(first + 1).mul(down).unfused()).add(offset)
	}
	depth := affine(6, 1)
	column := foldIntoImage(n.Site, affine(0, entry(2)).div(depth), x.dim(2))
	y := foldIntoImage(n.Site, affine(3, entry(5)).div(depth), x.dim(1))
	read := func(y, column expr) expr {
		return where(isInside(x, y, column).expand(3), pixelsAt(x, iota32(b, grid, 0), y, column), filler)
	}
	var sampled expr
	if oneOf(n.Site, "interpolation", "NEAREST", "BILINEAR") == "NEAREST" {
		sampled = read(y.roundAway(), column.roundAway())
	} else {
		alongRow := func(y expr) expr {
			return blend(column, func(column expr) expr { return read(y, column).to(tensor.Float32) })
		}
		sampled = blend(y, alongRow).to(x.DType())
	}
	return where(depth.eq(0).expand(3), filler, sampled)
}

// blend interpolates between the values at the whole positions on either side of a position.
func blend(position expr, at func(whole expr) expr) expr {
	below := position.floor()
	above := below.add(1)
	return at(below).mul(above.sub(position).expand(3)).add(at(above).mul(position.sub(below).expand(3)))
}

// foldIntoImage moves a coordinate that lies outside the image as the node's fill mode says.
func foldIntoImage(site row.Site, position expr, length int) expr {
	before, after := position, position
	switch mode := oneOf(site, "fill_mode", "CONSTANT", "NEAREST", "REFLECT", "WRAP"); {
	case mode == "CONSTANT":
		return position
	case length == 1:
	case mode == "REFLECT":
		period := 2 * length
		rest := position.sub(position.div(period).trunc().mul(period))
		before = where(rest.lt(-length), rest.add(period), rest.neg().sub(1))
		after = where(rest.ge(length), rest.with(period).sub(rest).sub(1), rest)
	case mode == "WRAP":
		turns := position.div(length - 1).trunc()
		before, after = position.add(turns.oneMinus().mul(length)), position.sub(turns.mul(length))
	}
	return where(position.lt(0), before, where(position.gt(length-1), after, position)).clamp(0, length-1)
}

func extractGlimpse(b *ir.Builder, n *row.Node) expr {
	x := nonEmptyImage(b, n)
	grid, offsets := resultGrid(n, 1, x.dim(0)), shaped(b, n, 2, x.dim(0), 2)
	centred, normalised, isV1 := n.Bool("centered"), n.Bool("normalized"), n.Op == "ExtractGlimpse"
	coordinate := func(axis int) expr {
		start, length := offsets.slice(1, axis-1, 1), float64(x.dim(axis))
		if normalised {
			start = start.mul(length).unfused()
		}
		if centred && (normalised || isV1) {
			start = start.mul(0.5)
		}
		if centred {
			start = start.add(length / 2)
		}
		if centred && normalised || isV1 {
			start = start.sub(float64(grid[axis]) / 2)
		}
		return start.trunc().add(count32(b, grid[axis]).to(start.DType())).expand(3 - axis)
	}
	y, column := coordinate(1), coordinate(2)
	inside := isInside(x, y, column)
	if n.Str("noise") != "zero" {
		check(inside, expr{}, `a glimpse leaves the image, and kiln pads it only with noise="zero"`)
	}
	return where(inside.expand(3), pixelsAt(x, iota32(b, grid, 0), y, column), 0)
}
