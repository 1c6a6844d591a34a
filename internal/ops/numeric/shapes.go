package numeric

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func shapes() row.Table {
	return row.Table{
		"Shape":  measuring(dimensions, inferShapes),
		"ShapeN": measuring(dimensions, inferShapes),
		"Size":   measuring(func(shape tensor.Shape) ([]int, []int) { return []int{shape.Size()}, nil }, inferSize),
		"Rank":   measuring(func(shape tensor.Shape) ([]int, []int) { return []int{len(shape)}, nil }, inferRank),

		"Reshape":    {Lower: single(reshape), Complex: row.Linear, Host: reshaping(hostReshape), Infer: inferReshape},
		"ExpandDims": {Lower: single(expandDims), Complex: row.Linear, Host: reshaping(hostExpand), Infer: inferExpandDims},
		"Squeeze":    {Lower: single(squeeze), Complex: row.Linear, Host: reshaping(hostSqueeze), Infer: inferSqueeze},

		"BroadcastArgs":         {Lower: single(broadcastArgs), Infer: inferBroadcastArgs},
		"BroadcastGradientArgs": {Lower: broadcastGradientArgs},
		"ConcatOffset":          {Lower: concatOffset},
		"DataFormatDimMap":      {Lower: single(dataFormatDimMap), Infer: row.SameShape},
		"DataFormatVecPermute":  {Lower: single(dataFormatVecPermute), Infer: row.SameShape},
	}
}

func dimensions(shape tensor.Shape) (contents, dims []int) { return shape, []int{len(shape)} }

// measuring defines an op that describes the shape of each input. Like the reshaping ops, it has a
// host kernel only because that is much cheaper than a lowering for each new shape.
func measuring(measure func(tensor.Shape) (contents, dims []int), infer func(*row.Inference)) row.Row {
	describe := func(site row.Site, i int, shape tensor.Shape) *tensor.Tensor {
		contents, dims := measure(shape)
		dtype := outputType(site, i)
		tooLarge := slices.ContainsFunc(contents, func(size int) bool { return size > math.MaxInt32 })
		require(dtype != tensor.Int32 || !tooLarge, "shape %v is too large to describe in int32", shape)
		return tensors.FromInts(dtype, contents, dims...)
	}
	return row.Row{
		Lower: func(b *ir.Builder, n *row.Node) (outputs []*ir.Value) {
			for i := range n.Inputs {
				outputs = append(outputs, b.Const(describe(n.Site, i, n.InShape(i))))
			}
			return outputs
		},
		Host: row.Simple(func(c *row.Call) (outputs []row.Value) {
			for i := range c.Inputs {
				outputs = append(outputs, describe(c.Site, i, c.In(i).Shape()))
			}
			return outputs
		}),
		Infer: infer,
	}
}

func inferShapes(n *row.Inference) {
	for i, fact := range n.Inputs {
		n.SetShape(i, unknown)
		if !fact.UnknownRank {
			n.SetShape(i, len(fact.Shape))
			n.Out(i).Known = row.PartialOfShape(fact.Shape)
		}
	}
}

func inferSize(n *row.Inference) {
	n.SetShape(0)
	if x := n.In(0); !x.UnknownRank {
		n.Out(0).Known = row.PartialOfShape(tensor.Shape{mulDims(x.Shape...)})
	}
}

func inferRank(n *row.Inference) {
	n.SetShape(0)
	if x := n.In(0); !x.UnknownRank {
		n.Out(0).Known = row.PartialOfShape(tensor.Shape{len(x.Shape)})
	}
}

// reshaping makes the host kernel of an op that gives its first input another shape.
func reshaping(newShape func(c *row.Call) tensor.Shape) row.Kernel {
	return row.Simple(func(c *row.Call) []row.Value {
		shape := newShape(c)
		requireFits(c.In(0).DType(), shape...)
		return []row.Value{tensors.Reshape(c.In(0), shape)}
	})
}

// reshapeTarget fills in the one size that may be given as -1.
func reshapeTarget(from tensor.Shape, target []int) tensor.Shape {
	shape := tensor.Shape(slices.Clone(target))
	if free := slices.Index(shape, -1); free >= 0 {
		shape[free] = 1
		require(shape.Size() >= 0, "shape %v has a negative size besides one -1", tensor.Shape(target))
		// If the target has a zero, the zeros on both sides are left out of the division.
		have, given := from, shape
		if shape.Size() == 0 {
			have, given = withoutZeros(from), withoutZeros(shape)
		}
		shape[free] = have.Size() / given.Size()
	}
	require(shape.Size() == from.Size(), "cannot reshape %v (%d values) to %v", from, from.Size(), tensor.Shape(target))
	return shape
}

func withoutZeros(shape tensor.Shape) tensor.Shape {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 0 })
}

// soleUnknown returns the one unknown dimension of a shape if the total size determines it, or else -1.
func soleUnknown(shape tensor.Shape) int {
	free := slices.Index(shape, unknown)
	if free < 0 || ir.WithDim(shape, free, 1).Size() <= 0 {
		return -1
	}
	return free
}

func reshape(b *ir.Builder, n *row.Node) expr {
	x, sizes := input(b, n, 0), indexInput(b, n, 1)
	target, _ := row.Fact{Spec: tensor.Spec{Shape: sizes.Shape()}, Known: n.Inputs[1].Known}.AsShape()
	free := soleUnknown(target)
	if _, known := n.KnownAt(1, free); free < 0 || known {
		return x.reshape(reshapeTarget(x.Shape(), constVector(n, 1))...)
	}
	// One size comes at run time, but only one value of it can be right.
	shape, size := reshapeTarget(x.Shape(), target), sizes.at(0, free)
	check(size.eq(shape[free]).or(size.eq(-1)), size,
		"cannot reshape %v: dimension %d must be %d, but is {}", x.Shape(), free, shape[free])
	return x.reshape(shape...)
}

func hostReshape(c *row.Call) tensor.Shape {
	require(len(c.In(1).Shape()) <= 1, "input 1 must be a vector, but has shape %v", c.In(1).Shape())
	return reshapeTarget(c.In(0).Shape(), tensors.Ints(c.In(1)))
}

func inferReshape(n *row.Inference) {
	shape, ok := n.In(1).AsShape()
	if !ok {
		return
	}
	if x := n.In(0); x.Static() && soleUnknown(shape) >= 0 {
		shape = reshapeTarget(x.Shape, shape)
	}
	n.SetShape(0, shape...)
}

func expandedShape(shape tensor.Shape, axis int) tensor.Shape {
	return slices.Insert(slices.Clone(shape), row.Axis(axis, len(shape)+1), 1)
}

func expandDims(b *ir.Builder, n *row.Node) expr {
	return input(b, n, 0).reshape(expandedShape(n.InShape(0), n.ConstInt(1))...)
}

func hostExpand(c *row.Call) tensor.Shape {
	axis := tensors.Ints(c.In(1))
	require(len(axis) == 1, "input 1 must hold one integer, but has shape %v", c.In(1).Shape())
	return expandedShape(c.In(0).Shape(), axis[0])
}

func inferExpandDims(n *row.Inference) {
	x := n.In(0)
	switch axis, known := knownScalar(n.In(1)); {
	case x.UnknownRank:
	case known:
		n.SetShape(0, expandedShape(x.Shape, axis)...)
	default:
		n.SetShape(0, unknownDims(len(x.Shape)+1)...)
	}
}

// squeezedShape drops the given axes or, if there are none, every dimension of size 1.
func squeezedShape(shape tensor.Shape, axes []int) tensor.Shape {
	if len(axes) == 0 {
		return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
	}
	dropped := make([]int, len(axes))
	for i, axis := range axes {
		dropped[i] = row.Axis(axis, len(shape))
		size := shape[dropped[i]]
		require(size == 1 || size == unknown, "cannot squeeze dimension %d of %v, which is not 1", axis, shape)
	}
	return ir.Pick(shape, ir.OtherAxes(len(shape), dropped))
}

func squeeze(b *ir.Builder, n *row.Node) expr {
	return input(b, n, 0).reshape(squeezedShape(n.InShape(0), n.Ints("squeeze_dims"))...)
}

func hostSqueeze(c *row.Call) tensor.Shape {
	return squeezedShape(c.In(0).Shape(), c.Ints("squeeze_dims"))
}

func inferSqueeze(n *row.Inference) {
	if x, axes := n.In(0), n.Ints("squeeze_dims"); x.Static() || !x.UnknownRank && len(axes) > 0 {
		n.SetShape(0, squeezedShape(x.Shape, axes)...)
	}
}

func broadcastArgs(b *ir.Builder, n *row.Node) expr {
	first, second := ranked(b, n, 0, 1), ranked(b, n, 1, 1)
	rank := max(first.Size(), second.Size())
	aligned := func(x expr) expr { return x.with(b.PadAxis(x.Value, x.with(1).Value, 0, rank-x.Size(), 0)) }
	first, second = aligned(first), aligned(second)
	check(first.eq(second).or(first.eq(1)).or(second.eq(1)), second, "the shapes are incompatible at the size {}")
	return where(first.eq(1), second, first)
}

func inferBroadcastArgs(n *row.Inference) {
	n.SetShape(0, unknown)
	first, firstOK := n.In(0).AsShape()
	second, secondOK := n.In(1).AsShape()
	if firstOK && secondOK {
		shape := broadcastDims(first, second)
		n.SetShape(0, len(shape))
		n.Out(0).Known = row.PartialOfShape(shape)
	}
}

// broadcastGradientArgs lists, for each of two shapes, the axes along which it has size 1 once aligned.
func broadcastGradientArgs(b *ir.Builder, n *row.Node) (outputs []*ir.Value) {
	operands := []tensor.Shape{constVector(n, 0), constVector(n, 1)}
	rank := len(ir.BroadcastShape(operands[0], operands[1]))
	for i, shape := range operands {
		var axes []int
		for axis, size := range shapeOf(repeated(1, rank-len(shape)), shape) {
			if size == 1 && !operands[0].Equal(operands[1]) {
				axes = append(axes, axis)
			}
		}
		outputs = append(outputs, ints(b, outputType(n.Site, i), axes, len(axes)).Value)
	}
	return outputs
}

func concatOffset(b *ir.Builder, n *row.Node) (outputs []*ir.Value) {
	first := ranked(b, n, 1, 1)
	joined := count32(b, first.Size()).eq(row.Axis(n.ConstInt(0), first.Size()))
	offset := zeros(b, first.DType(), first.Shape())
	for i := 1; i < len(n.Inputs); i++ {
		sizes := shaped(b, n, i, first.Size())
		check(joined.or(sizes.eq(first)), sizes, "shape %d differs from the first at the size {}", i-1)
		outputs = append(outputs, offset.Value)
		offset = offset.add(where(joined, sizes, 0))
	}
	return outputs
}

// formatPositions returns where each letter of one data format stands in another.
func formatPositions(from, to []byte) []int {
	permutes := slices.Equal(slices.Sorted(slices.Values(from)), slices.Compact(slices.Sorted(slices.Values(to))))
	require(permutes && len(from) == len(to), "the formats %q and %q must order the same letters", from, to)
	positions := make([]int, len(from))
	for i, letter := range from {
		positions[i] = slices.Index(to, letter)
	}
	return positions
}

func dataFormatDimMap(b *ir.Builder, n *row.Node) expr {
	axes := indexInput(b, n, 0)
	positions := formatPositions([]byte(n.Str("src_format")), []byte(n.Str("dst_format")))
	rank := len(positions)
	return ints(b, axes.DType(), positions, rank).take(0, floorMod(axes, axes.with(rank)))
}

func dataFormatVecPermute(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 1)
	from, to := []byte(n.Str("src_format")), []byte(n.Str("dst_format"))
	if x.dim(0) == len(from)-2 { // only the spatial dimensions are given
		notSpatial := func(letter byte) bool { return letter == 'N' || letter == 'C' }
		from, to = slices.DeleteFunc(from, notSpatial), slices.DeleteFunc(to, notSpatial)
	}
	require(x.dim(0) == len(from), "an input of shape %v does not fit the format %q", x.Shape(), from)
	return x.take(0, indexVector(b, formatPositions(to, from)))
}
