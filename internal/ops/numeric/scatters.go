package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func scatters() row.Table {
	return row.Table{
		"ScatterNd":               {Lower: single(scatterNd), Complex: row.Linear, Infer: inferShapeFrom(2)},
		"TensorScatterUpdate":     linear(tensorScatter(ir.Invalid)),
		"TensorScatterAdd":        linear(tensorScatter(ir.Add)),
		"ScatterNdNonAliasingAdd": linear(tensorScatter(ir.Add)),
		"TensorScatterSub":        linear(tensorScatter(ir.Sub)),
		"TensorScatterMax":        tensorScatter(ir.Max),
		"TensorScatterMin":        tensorScatter(ir.Min),

		"InplaceUpdate": inplace(ir.Invalid),
		"InplaceAdd":    inplace(ir.Add),
		"InplaceSub":    inplace(ir.Sub),

		"InvertPermutation":     {Lower: single(invertPermutation), Infer: row.SameShape},
		"HistogramFixedWidth":   {Lower: single(histogram), Infer: inferLengthFrom(2)},
		"DynamicStitch":         stitching,
		"ParallelDynamicStitch": stitching,
	}
}

// applyUpdates is scatter with subtraction, and with sums of booleans.
func applyUpdates(combine ir.Op, x, updates expr, indices ...expr) expr {
	switch {
	case combine == ir.Sub:
		combine, updates = ir.Add, updates.neg()
	case combine == ir.Add && x.DType() == tensor.Bool:
		combine = ir.Or
	}
	return x.scatter(combine, updates, indices...)
}

// scatterAt applies the updates in the input that follows the one with the coordinates.
func scatterAt(n *row.Node, combine ir.Op, x expr, indicesInput int) expr {
	indices, updates := indexInput(x.b, n, indicesInput), input(x.b, n, indicesInput+1)
	if indices.Size() == 0 && updates.Size() == 0 {
		return x
	}
	requireShape("the updates", updates, indexedShape(x.Shape(), indices.Shape())...)
	return applyUpdates(combine, x, updates, coordinates(x.b, n, indicesInput, indices, x.Shape())...)
}

func scatterNd(b *ir.Builder, n *row.Node) expr {
	return scatterAt(n, ir.Add, zeros(b, n.In(1).DType(), constShape(n, 2)), 0)
}

func tensorScatter(combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr { return scatterAt(n, combine, input(b, n, 0), 1) }
	return row.Row{Lower: single(lower), Infer: row.SameShape}
}

// inplace defines an update of whole rows, whose numbers wrap around.
func inplace(combine ir.Op) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x, rows := rankedAtLeast(b, n, 0, 1), ranked(b, n, 1, 1)
		return applyUpdates(combine, x, input(b, n, 2), floorMod(rows, rows.with(max(x.dim(0), 1))))
	}
	return row.Row{Lower: single(lower), Complex: row.Linear, Infer: row.SameShape}
}

func invertPermutation(b *ir.Builder, n *row.Node) expr {
	length := ranked(b, n, 0, 1).Size()
	targets, places := checkedIndices(b, n, 0, length, "index"), count32(b, length)
	inverse := places.with(-1).broadcast(places.Shape()).scatter(ir.Invalid, places, targets)
	check(inverse.ge(0), places, "the input is not a permutation: it lacks {}")
	return inverse.to(outputType(n.Site, 0))
}

func histogram(b *ir.Builder, n *row.Node) expr {
	x, bounds, bins := input(b, n, 0), shaped(b, n, 1, 2), n.ConstInt(2)
	requireBetween("the number of bins", 1, maxExtent, bins)
	low, high := bounds.at(0, 0), bounds.at(0, 1)
	check(low.lt(high), expr{}, "the range of the histogram is empty")
	check(x.eq(x), expr{}, "a histogram cannot count NaN")
	width := high.sub(low).to(tensor.Float64).div(bins)
	bin := x.max(low).sub(low).to(tensor.Float64).div(width).min(bins - 1).to(tensor.Int32)
	counts := zeros(b, outputType(n.Site, 0), tensor.Shape{bins})
	return counts.scatter(ir.Add, counts.with(1).broadcast(x.Shape()), bin)
}

var stitching = row.Row{
	Lower:   single(stitch),
	Complex: row.Linear,
	Host:    row.Simple(hostStitch),
	Why:     "its indices are not constants",
	Infer:   inferStitch,
}

// stitchParts returns how many pairs of indices and data a stitch has.
func stitchParts(inputs int) int {
	require(inputs > 0 && inputs%2 == 0, "it needs a tensor of indices for each tensor of data")
	return inputs / 2
}

// stitchedShape checks a stitch's indices against the shapes of its data.
func stitchedShape(indices []*tensor.Tensor, dataShape func(part int) tensor.Shape) tensor.Shape {
	var element tensor.Shape
	rows := 0
	for part, own := range indices {
		shape, rank := dataShape(part), len(own.Shape())
		if part == 0 && rank <= len(shape) {
			element = shape[rank:]
		}
		require(shape.Equal(shapeOf(own.Shape(), element)),
			"data of shape %v does not fit indices of shape %v", shape, own.Shape())
		for _, index := range tensors.Int64s(own) {
			require(0 <= index && index < maxExtent, "index %d is out of range", index)
			rows = max(rows, int(index)+1)
		}
	}
	return shapeOf([]int{rows}, element)
}

func stitch(b *ir.Builder, n *row.Node) expr {
	parts := stitchParts(len(n.Inputs))
	indices := make([]*tensor.Tensor, parts)
	for part := range indices {
		indices[part] = n.Const(part)
	}
	shape := stitchedShape(indices, func(part int) tensor.Shape { return n.InShape(parts + part) })
	requireTable(shape[0])
	// Row 0 of what is gathered from fills the gaps.
	joined := []expr{zeros(b, n.In(parts).DType(), ir.WithDim(shape, 0, 1))}
	sources, next := make([]int, shape[0]), 1
	for part, own := range indices {
		joined = append(joined, input(b, n, parts+part).reshape(ir.WithDim(shape, 0, own.Shape().Size())...))
		for _, index := range tensors.Int64s(own) {
			sources[index] = next
			next++
		}
	}
	return concat(0, joined...).take(0, indexVector(b, sources))
}

func hostStitch(c *row.Call) []row.Value {
	parts := stitchParts(len(c.Inputs))
	indices := c.Ins(0, parts)
	shape := stitchedShape(indices, func(part int) tensor.Shape { return c.In(parts + part).Shape() })
	result := tensors.Zeros(c.In(parts).DType(), shape)
	for part, own := range indices {
		copyRow := rowCopier(result, c.In(parts+part), shape[1:].Size())
		for i, index := range tensors.Int64s(own) {
			copyRow(int(index), i)
		}
	}
	return []row.Value{result}
}

// rowCopier returns a function that copies a row of some length from one tensor to another.
func rowCopier(to, from *tensor.Tensor, length int) func(toRow, fromRow int) {
	require(to.DType() == from.DType(), "types %v and %v don't match", to.DType(), from.DType())
	if to.DType() == tensor.String {
		target, source := tensors.Data[string](to), tensors.Data[string](from)
		return func(i, j int) { copy(target[i*length:][:length], source[j*length:]) }
	}
	target, source, size := to.Bytes(), from.Bytes(), length*to.DType().Size()
	return func(i, j int) { copy(target[i*size:][:size], source[j*size:]) }
}

func inferStitch(n *row.Inference) {
	parts := stitchParts(len(n.Inputs))
	for part := range parts {
		indices, data := n.In(part), n.In(parts+part)
		if !indices.UnknownRank && !data.UnknownRank && len(indices.Shape) <= len(data.Shape) {
			refineShape(n, 0, tensor.Spec{Shape: shapeOf([]int{unknown}, data.Shape[len(indices.Shape):])})
		}
	}
}
