package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// elementFact is elementSpecIn at compile time.
func elementFact(shape row.Fact, dtype tensor.DType) tensor.Spec {
	dims, ok := shape.AsShape()
	return tensor.Spec{DType: dtype, Shape: dims, UnknownRank: !ok}
}

// listFact returns what is known of an input that is a list of the given type, which may be nothing.
func listFact(n *row.Inference, i int, dtype tensor.DType) graph.List {
	if list := n.In(i).List; list != nil {
		return *list
	}
	anything := tensor.Spec{DType: dtype, UnknownRank: true}
	return graph.List{Length: unknown, Declared: anything, Written: &anything}
}

// written returns a list to which items of a spec have been written.
func written(list graph.List, item tensor.Spec) *graph.List {
	if list.Written != nil {
		item = graph.Widen(item, *list.Written)
	}
	list.Written = &item
	return &list
}

func rowOf(rows tensor.Spec) tensor.Spec {
	if len(rows.Shape) > 0 {
		rows.Shape = rows.Shape[1:]
	}
	return rows
}

// readFact returns what is known of an element that an op reads, given its element_shape input.
func readFact(n *row.Inference, list graph.List, shapeInput int) tensor.Spec {
	element := list.Element()
	if list.Written == nil { // the input says only how to make an unset element
		element, _ = graph.Narrow(element, elementFact(n.In(shapeInput), element.DType))
	}
	return element
}

func setStacked(n *row.Inference, count int, element tensor.Spec) {
	if !element.UnknownRank {
		n.SetShape(0, slices.Concat([]int{count}, element.Shape)...)
	}
}

// lengthAfterWrites returns a list's length once the given positions are set.
func lengthAfterWrites(list graph.List, positions row.Fact, opMayGrow bool) int {
	switch {
	case !grows(list.Sizing, opMayGrow):
		return list.Length
	case list.Length == unknown || !positions.Known.Complete():
		return unknown
	}
	return max(list.Length, slices.Max(append([]int{-1}, positions.Known.Values...))+1)
}

func inferEmptyList(n *row.Inference) {
	// Only the kernel enforces a limit on the length.
	if limit, known := n.In(1).Known.At(0); known && limit < 0 {
		n.Out(0).List = &graph.List{Declared: elementFact(n.In(0), n.DType("element_dtype"))}
	}
}

func inferReserveList(n *row.Inference) {
	declared := elementFact(n.In(0), n.DType("element_dtype"))
	n.Out(0).List = &graph.List{Length: sizeAt(n.In(1), 0), Declared: declared, Sizing: sizingOf(n.Site)}
}

func inferListFromTensor(n *row.Inference) {
	list := graph.List{Length: dimOf(n.In(0), 0), Declared: elementFact(n.In(1), n.In(0).DType)}
	n.Out(0).List = written(list, rowOf(n.In(0).Spec))
}

func inferScatterList(n *row.Inference) {
	list := graph.List{Declared: elementFact(n.In(2), n.In(0).DType)}
	list.Length = lengthAfterWrites(list, n.In(1), true)
	if len(n.Inputs) > 3 {
		if length, known := n.In(3).Known.At(0); !known || length >= 0 {
			list.Length = sizeAt(n.In(3), 0)
		}
	}
	n.Out(0).List = written(list, rowOf(n.In(0).Spec))
}

func inferSplitList(n *row.Inference) {
	item := n.In(0).Spec
	if len(item.Shape) > 0 {
		item.Shape = withRows(item.Shape, unknown)
	}
	n.Out(0).List = written(graph.List{Length: dimOf(n.In(2), 0), Declared: elementFact(n.In(1), item.DType)}, item)
}

func inferSetListItem(n *row.Inference) {
	list := listFact(n, 0, n.In(2).DType)
	list.Length = lengthAfterWrites(list, n.In(1), resizesOnSet(n.Site))
	n.Out(0).List = written(list, n.In(2).Spec)
}

func inferScatterIntoList(n *row.Inference) {
	list := listFact(n, 0, n.In(1).DType)
	list.Length = lengthAfterWrites(list, n.In(2), true)
	n.Out(0).List = written(list, rowOf(n.In(1).Spec))
}

func inferPushBack(n *row.Inference) {
	list := listFact(n, 0, n.In(1).DType)
	list.Length = plus(list.Length, 1)
	n.Out(0).List = written(list, n.In(1).Spec)
}

func inferPopBack(n *row.Inference) {
	list := listFact(n, 0, n.Out(1).DType)
	ensure(list.Length != 0, "the list is empty")
	list.Length = plus(list.Length, -1)
	n.Out(0).List, n.Out(1).Spec = &list, readFact(n, list, 1)
}

func inferResizeList(n *row.Inference) {
	if list := n.In(0).List; list != nil {
		resized := *list
		resized.Length, n.Out(0).List = sizeAt(n.In(1), 0), &resized
	}
}

func inferGetListItem(n *row.Inference) {
	n.Out(0).Spec = readFact(n, listFact(n, 0, n.Out(0).DType), 2)
}

func inferStackList(n *row.Inference) {
	list := listFact(n, 0, n.Out(0).DType)
	setStacked(n, firstKnown(list.Length, n.Int("num_elements")), readFact(n, list, 1))
}

func inferGatherList(n *row.Inference) {
	setStacked(n, dimOf(n.In(1), 0), readFact(n, listFact(n, 0, n.Out(0).DType), 2))
}

func inferConcatList(n *row.Inference) {
	list := listFact(n, 0, n.Out(0).DType)
	n.SetShape(1, list.Length)
	if element := list.Element(); len(element.Shape) > 0 {
		rows := unknown
		// Version 2 is told the length of each unset element.
		if list.Length != unknown && element.Shape[0] != unknown && (len(n.Inputs) < 3 || dimOf(n.In(2), 0) == 0) {
			rows = list.Length * element.Shape[0]
		}
		n.SetShape(0, withRows(element.Shape, rows)...)
	}
}

func inferListLength(n *row.Inference) {
	n.SetShape(0)
	n.Out(0).Known = row.PartialOfShape(tensor.Shape{listFact(n, 0, 0).Length})
}

func inferListElementShape(n *row.Inference) {
	if declared := listFact(n, 0, 0).Declared; !declared.UnknownRank {
		n.SetShape(0, len(declared.Shape))
		n.Out(0).Known = row.PartialOfShape(declared.Shape)
	}
}
