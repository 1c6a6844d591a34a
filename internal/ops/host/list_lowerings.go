package host

import (
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// rowsIn returns an input that is a list, as a tensor with a row for each element.
func rowsIn(n *row.Node, i int) *ir.Value {
	rows := n.In(i)
	ensure(rows.Rank() > 0, "input %d must have at least one dimension", i)
	return rows
}

// atFinalLength pads or crops a list to the length that the op's result has.
func atFinalLength(b *ir.Builder, n *row.Node, rows *ir.Value) *ir.Value {
	growth := n.Shape(row.ListShapeAttr).Dims[0] - rows.Shape()[0]
	return b.PadAxis(rows, b.Zeros(rows.DType(), nil), 0, 0, growth)
}

// listIndices returns an input of positions in a list, checked at run time unless they are known to be in range.
func listIndices(b *ir.Builder, n *row.Node, i int, rows *ir.Value) *ir.Value {
	indices, length := n.In(i), rows.Shape()[0]
	if length == 0 {
		row.Decline("its list is empty")
	}
	isOutside := func(index int) bool { return index < 0 || index >= length }
	if known := n.Inputs[i].Known; !known.Complete() || slices.ContainsFunc(known.Values, isOutside) {
		inRange := b.And(b.LessEqual(b.Like(indices, 0), indices), b.Less(indices, b.Int(indices.DType(), length)))
		b.Check(inRange, indices, fmt.Sprintf("list index {} is out of range [0, %d)", length))
	}
	return indices
}

// takesEveryRow reports whether an input is the constant 0, 1, 2 and so on, up to a list's length. That
// is how a TensorArray is stacked and unstacked.
func takesEveryRow(n *row.Node, i int, rows *ir.Value) bool {
	if n.Inputs[i].Demand == nil || !n.InShape(i).Equal(rows.Shape()[:1]) {
		return false
	}
	indices := n.Inputs[i].Demand()
	return indices != nil && slices.Equal(tensors.Ints(indices), ascending(rows.Shape()[0]))
}

func lowerNewList(b *ir.Builder, n *row.Node) []*ir.Value {
	return []*ir.Value{b.Zeros(outputType(n.Site, 0), n.Shape(row.ListShapeAttr).Dims)}
}

func lowerListAsItIs(_ *ir.Builder, n *row.Node) []*ir.Value {
	checkListLength(n.Site, rowsIn(n, 0).Shape()[0])
	return []*ir.Value{n.In(0)}
}

func lowerSetListItem(b *ir.Builder, n *row.Node) []*ir.Value {
	rows := atFinalLength(b, n, rowsIn(n, 0))
	ensure(n.InShape(2).Equal(rows.Shape()[1:]), "shape %v does not fit a list of %v", n.InShape(2), rows.Shape()[1:])
	return []*ir.Value{b.DynamicUpdate(rows, b.ExpandDims(n.In(2), 0), b.Reshape(listIndices(b, n, 1, rows), nil))}
}

func lowerGetListItem(b *ir.Builder, n *row.Node) []*ir.Value {
	rows := rowsIn(n, 0)
	item := b.DynamicSlice(rows, withRows(rows.Shape(), 1), b.Reshape(listIndices(b, n, 1, rows), nil))
	return []*ir.Value{b.Reshape(item, rows.Shape()[1:])}
}

func scatterRows(b *ir.Builder, n *row.Node, rows *ir.Value, items, indices int) []*ir.Value {
	if takesEveryRow(n, indices, rows) {
		return []*ir.Value{n.In(items)}
	}
	return []*ir.Value{b.Scatter(ir.Invalid, rows, n.In(items), listIndices(b, n, indices, rows))}
}

func lowerScatterList(b *ir.Builder, n *row.Node) []*ir.Value {
	return scatterRows(b, n, lowerNewList(b, n)[0], 0, 1)
}

func lowerScatterIntoList(b *ir.Builder, n *row.Node) []*ir.Value {
	return scatterRows(b, n, atFinalLength(b, n, rowsIn(n, 0)), 1, 2)
}

func lowerGatherList(b *ir.Builder, n *row.Node) []*ir.Value {
	rows := rowsIn(n, 0)
	if takesEveryRow(n, 1, rows) {
		return []*ir.Value{rows}
	}
	return []*ir.Value{b.Gather(rows, 0, listIndices(b, n, 1, rows))}
}

func lowerPushBack(b *ir.Builder, n *row.Node) []*ir.Value {
	return []*ir.Value{b.Concat(0, rowsIn(n, 0), b.ExpandDims(n.In(1), 0))}
}

func lowerPopBack(b *ir.Builder, n *row.Node) []*ir.Value {
	rows := rowsIn(n, 0)
	return []*ir.Value{atFinalLength(b, n, rows), b.Index(rows, 0, rows.Shape()[0]-1)}
}

func lowerResizeList(b *ir.Builder, n *row.Node) []*ir.Value {
	return []*ir.Value{atFinalLength(b, n, rowsIn(n, 0))}
}

func lowerConcatList(b *ir.Builder, n *row.Node) []*ir.Value {
	rows := rowsIn(n, 0)
	ensure(rows.Rank() > 1, "scalars cannot be concatenated")
	length, each := rows.Shape()[0], rows.Shape()[1]
	lengths := b.BroadcastTo(b.Int(tensor.Int64, each), tensor.Shape{length})
	return []*ir.Value{b.Reshape(rows, withRows(rows.Shape()[1:], length*each)), lengths}
}
