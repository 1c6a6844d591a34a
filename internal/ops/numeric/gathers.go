package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func gathers() row.Table {
	return row.Table{
		"Gather":       {Lower: single(gather), Complex: row.Linear, Infer: inferGather},
		"GatherV2":     {Lower: single(gather), Complex: row.Linear, Infer: inferGather, Shortcut: gatherShortcut},
		"GatherNd":     {Lower: single(gatherNd), Complex: row.Linear, Infer: inferGatherNd, Shortcut: gatherNdShortcut},
		"UnravelIndex": {Lower: single(unravelIndex)},
	}
}

// gatherShape returns a gather's shape, its axis, and how many leading dimensions its operands share.
func gatherShape(site row.Site, x, indices tensor.Shape, givenAxis int) (shape tensor.Shape, axis, batch int) {
	if site.Has("batch_dims") {
		batch = site.Int("batch_dims")
	}
	requireBetween("batch_dims", -len(indices), len(indices), batch)
	if batch < 0 {
		batch += len(indices)
	}
	axis = row.Axis(givenAxis, len(x))
	require(batch <= axis, "batch_dims is %d, which is past axis %d", batch, axis)
	shape = shapeOf(x[:axis], indices[batch:], x[axis+1:])
	for i := range batch {
		shape[i] = mergeDims(x[i], indices[i])
	}
	return shape, axis, batch
}

func gather(b *ir.Builder, n *row.Node) expr {
	x, givenAxis := input(b, n, 0), 0
	if n.Op == "GatherV2" {
		givenAxis = n.ConstInt(2)
	}
	shape, axis, batch := gatherShape(n.Site, x.Shape(), n.InShape(1), givenAxis)
	if shape.Size() == 0 {
		return zeros(b, x.DType(), shape)
	}
	indices := checkedIndices(b, n, 1, x.dim(axis), "index")
	switch {
	case x.Size() == 0: // the check fails, but only if this code is reached
		return zeros(b, x.DType(), shape)
	case batch == 0:
		return x.take(axis, indices)
	}
	grid := shape[:axis+indices.Rank()-batch]
	indices = indices.spread(grid, shapeOf(ir.Axes(0, batch), ir.Axes(axis, len(grid)))...)
	return takeAlong(x, axis, indices)
}

// takeAlong gathers along an axis, with indices that start with the same dimensions as x has before it.
func takeAlong(x expr, axis int, indices expr) expr {
	coordinates := make([]expr, axis, axis+1)
	for i := range coordinates {
		coordinates[i] = iota32(x.b, indices.Shape(), i)
	}
	return x.take(0, append(coordinates, indices)...)
}

func inferGather(n *row.Inference) {
	x, indices, axis, known := n.In(0), n.In(1), 0, true
	if n.Op == "GatherV2" {
		axis, known = knownScalar(n.In(2))
	}
	if known && !x.UnknownRank && !indices.UnknownRank {
		shape, _, _ := gatherShape(n.Site, x.Shape, indices.Shape, axis)
		n.SetShape(0, shape...)
	}
}

// indexedShape returns the shape of the slices of x that a tensor of coordinates addresses.
func indexedShape(x, indices tensor.Shape) tensor.Shape {
	last := len(indices) - 1
	require(last >= 0 && indices[last] <= len(x), "indices of shape %v cannot address a tensor of shape %v", indices, x)
	return shapeOf(indices[:last], x[indices[last]:])
}

// coordinates splits an input along its last axis into an index for each leading dimension of a
// shape. Each is checked, unless the node asks for bad ones to be ignored.
func coordinates(b *ir.Builder, n *row.Node, i int, indices expr, shape tensor.Shape) []expr {
	depth := indices.dim(-1)
	contents, known := knownInts(n, i)
	for element, index := range contents {
		known = known && 0 <= index && index < shape[element%depth]
	}
	split := make([]expr, depth)
	for axis := range split {
		split[axis] = expr{b, b.Index(indices.Value, indices.last(), axis)}
		if !known && !ignoresBadIndices(n.Site) {
			checkRange(split[axis], 0, shape[axis], "index")
		}
	}
	return split
}

func ignoresBadIndices(site row.Site) bool {
	const name = "bad_indices_policy"
	return site.Has(name) && oneOf(site, name, "", "DEFAULT", "ERROR", "IGNORE") == "IGNORE"
}

func gatherNd(b *ir.Builder, n *row.Node) expr {
	x, indices := rankedAtLeast(b, n, 0, 1), indexInput(b, n, 1)
	shape := indexedShape(x.Shape(), indices.Shape())
	position := coordinates(b, n, 1, indices, x.Shape())
	switch {
	case len(position) == 0:
		return x.broadcast(shape)
	case x.Size() == 0:
		return zeros(b, x.DType(), shape)
	}
	result := x.take(0, position...)
	if ignoresBadIndices(n.Site) {
		for axis, index := range position {
			result = where(index.within(0, x.dim(axis)).spreadLeading(shape), result, x.zero())
		}
	}
	return result
}

func inferGatherNd(n *row.Inference) {
	if x, indices := n.In(0), n.In(1); !x.UnknownRank && indices.Dim(-1) != unknown {
		n.SetShape(0, indexedShape(x.Shape, indices.Shape)...)
	}
}

func unravelIndex(b *ir.Builder, n *row.Node) expr {
	flat, sizes := indexInput(b, n, 0), ranked(b, n, 1, 1)
	require(flat.Rank() <= 1 && sizes.Size() > 0, "cannot unravel %v over %v", flat.Shape(), sizes.Shape())
	check(sizes.gt(0), sizes, "a dimension has the size {}, which is not positive")
	check(flat.lt(sizes.reduce(ir.Mul, 0)), flat, "index {} is past the end of the shape")
	shape := shapeOf(sizes.Shape(), flat.Shape())
	spans := scan(ir.Mul, sizes, 0, false, true).spreadLeading(shape)
	strides := scan(ir.Mul, sizes, 0, true, true).spreadLeading(shape)
	return floorMod(flat, spans).div(strides)
}
