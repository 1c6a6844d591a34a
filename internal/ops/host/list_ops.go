package host

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// A list op has two forms. Its kernel takes and gives lists. Its lowering, in list_lowerings.go, takes
// and gives tensors with a row for each element; the compiler uses that where a list's shape is fixed.
func listOps() row.Table {
	return rowsByNames(row.Table{
		"EmptyTensorList":                       listOp(emptyList, inferEmptyList, lowerNewList),
		"TensorListReserve":                     listOp(reserveList, inferReserveList, lowerNewList),
		"TensorListFromTensor":                  listOp(listFromTensor, inferListFromTensor, lowerListAsItIs),
		"TensorListScatter TensorListScatterV2": listOp(scatterList, inferScatterList, lowerScatterList),
		"TensorListSplit":                       listOp(splitList, inferSplitList, nil),
		"TensorListSetItem":                     listOp(setListItem, inferSetListItem, lowerSetListItem),
		"TensorListScatterIntoExistingList":     listOp(scatterIntoList, inferScatterIntoList, lowerScatterIntoList),
		"TensorListPushBack":                    listOp(pushBack, inferPushBack, lowerPushBack),
		"TensorListPopBack":                     listOp(popBack, inferPopBack, lowerPopBack),
		"TensorListResize":                      listOp(resizeList, inferResizeList, lowerResizeList),
		"TensorListConcatLists":                 listOp(concatLists, nil, nil),
		"TensorListGetItem":                     listOp(getListItem, inferGetListItem, lowerGetListItem),
		"TensorListStack":                       listOp(stackList, inferStackList, lowerListAsItIs),
		"TensorListGather":                      listOp(gatherList, inferGatherList, lowerGatherList),
		"TensorListConcat TensorListConcatV2":   listOp(concatList, inferConcatList, lowerConcatList),
		"TensorListLength":                      listOp(listLength, inferListLength, nil),
		"TensorListElementShape":                listOp(listElementShape, inferListElementShape, nil),
	})
}

func listOp(run func(*row.Call) []row.Value, infer func(*row.Inference), lower row.Lowering) row.Row {
	return row.Row{
		Host: row.Simple(run), Infer: infer, Lower: lower,
		Why: "its list changes length or shape, holds strings, or is written by a loop that is not compiled",
	}
}

func sizingOf(site row.Site) graph.Sizing {
	sizing, _ := site.Attrs[row.ListSizingAttr].(int)
	return graph.Sizing(sizing)
}

// resizesOnSet reads an attribute that TensorListSetItem has had only since TensorFlow 2.12.
func resizesOnSet(site row.Site) bool { return site.Attrs["resize_if_index_out_of_bounds"] == true }

func positionsIn(c *row.Call, i int) []int { return tensors.Ints(rankedIn(c, i, "indices", 1)) }

func emptyList(c *row.Call) []row.Value {
	l := newList(elementSpecIn(c, 0, c.DType("element_dtype")), 0)
	l.maxLength = intIn(c, 1, "max_num_elements")
	return []row.Value{l}
}

func reserveList(c *row.Call) []row.Value {
	l := newList(elementSpecIn(c, 0, c.DType("element_dtype")), countIn(c, 1, "num_elements"))
	l.sizing = sizingOf(c.Site)
	return []row.Value{l}
}

func listFromTensor(c *row.Call) []row.Value {
	rows := batchedIn(c, 0, "tensor")
	l := newList(elementSpecIn(c, 1, rows.DType()), rows.Shape()[0])
	return []row.Value{l.scatter(rows, ascending(l.length), false)}
}

func scatterList(c *row.Call) []row.Value {
	length := unknown
	if len(c.Inputs) > 3 {
		length = intIn(c, 3, "num_elements")
	}
	l := newList(elementSpecIn(c, 2, c.In(0).DType()), max(length, 0))
	return []row.Value{l.scatter(c.In(0), positionsIn(c, 1), length < 0)}
}

func splitList(c *row.Call) []row.Value {
	whole, lengths := batchedIn(c, 0, "tensor"), tensors.Ints(rankedIn(c, 2, "lengths", 1))
	l, start := newList(elementSpecIn(c, 1, whole.DType()), len(lengths)), 0
	for i, length := range lengths {
		ensure(length >= 0 && length <= whole.Shape()[0]-start, "lengths %v don't fit shape %v", lengths, whole.Shape())
		l, start = l.with(i, sliceRows(whole, start, start+length), false), start+length
	}
	ensure(start == whole.Shape()[0], "lengths %v don't fill shape %v", lengths, whole.Shape())
	return []row.Value{l}
}

func setListItem(c *row.Call) []row.Value {
	return []row.Value{listIn(c, 0).with(intIn(c, 1, "index"), c.In(2), resizesOnSet(c.Site))}
}

func scatterIntoList(c *row.Call) []row.Value {
	return []row.Value{listIn(c, 0).scatter(c.In(1), positionsIn(c, 2), true)}
}

func pushBack(c *row.Call) []row.Value {
	l := listIn(c, 0)
	ensure(l.maxLength < 0 || l.length < l.maxLength, "the list is full, with %d elements", l.length)
	return []row.Value{l.with(l.length, c.In(1), true)}
}

func popBack(c *row.Call) []row.Value {
	l := listIn(c, 0)
	ensure(l.length > 0, "the list is empty")
	return []row.Value{l.resized(l.length - 1), l.read(elementSpecIn(c, 1, l.element.DType), l.length-1)[0]}
}

func resizeList(c *row.Call) []row.Value {
	return []row.Value{listIn(c, 0).resized(countIn(c, 1, "size"))}
}

func concatLists(c *row.Call) []row.Value {
	first, second := listIn(c, 0), listIn(c, 1)
	joined := first.resized(first.length + second.length)
	for position := range second.length {
		if item := second.items.get(position); item != nil {
			joined = joined.with(first.length+position, item, false)
		}
	}
	return []row.Value{joined}
}

func getListItem(c *row.Call) []row.Value {
	l := listIn(c, 0)
	return []row.Value{l.read(elementSpecIn(c, 2, l.element.DType), intIn(c, 1, "index"))[0]}
}

func stackList(c *row.Call) []row.Value {
	l := listIn(c, 0)
	checkListLength(c.Site, l.length)
	return []row.Value{l.stack(elementSpecIn(c, 1, l.element.DType), ascending(l.length))}
}

func checkListLength(site row.Site, length int) {
	if want, ok := site.Attrs["num_elements"].(int); ok {
		ensure(want == unknown || want == length, "the list has %d elements, not %d", length, want)
	}
}

func gatherList(c *row.Call) []row.Value {
	l := listIn(c, 0)
	return []row.Value{l.stack(elementSpecIn(c, 2, l.element.DType), positionsIn(c, 1))}
}

func concatList(c *row.Call) []row.Value {
	l := listIn(c, 0)
	hint, leading := tensor.Spec{DType: l.element.DType, UnknownRank: true}, []int(nil)
	if c.Op == "TensorListConcatV2" {
		hint, leading = elementSpecIn(c, 1, hint.DType), tensors.Ints(c.In(2))
	} else if rest, ok := c.Attrs["element_shape_except0"].(graph.ShapeAttr); ok && !rest.UnknownRank {
		hint = tensor.Spec{DType: hint.DType, Shape: slices.Concat([]int{unknown}, rest.Dims)}
	} else if c.Has("element_shape") {
		hint = c.Shape("element_shape").Spec(hint.DType)
	}
	// The elements may differ in their first dimension.
	hint, _ = graph.Narrow(hint, l.element)
	withLength := func(rows int) tensor.Spec {
		spec := hint
		for position := 0; position < l.length && !spec.Static(); position++ {
			if item := l.items.get(position); item != nil {
				spec = item.Spec()
			}
		}
		ensure(len(spec.Shape) > 0, "the list's elements must have a known rank of at least 1")
		return tensor.Spec{DType: spec.DType, Shape: withRows(spec.Shape, rows)}
	}
	if l.length == 0 {
		empty := withLength(0)
		return []row.Value{newCells(empty.DType, empty.Shape...).tensor(empty.Shape...), tensors.Vector([]int64{})}
	}
	items, lengths := make([]*tensor.Tensor, l.length), make([]int64, l.length)
	for position := range items {
		spec := hint
		if l.items.get(position) == nil && position < len(leading) {
			spec = withLength(leading[position])
		}
		items[position] = l.read(spec, position)[0]
		ensure(len(items[position].Shape()) > 0, "scalars cannot be concatenated")
		lengths[position] = int64(items[position].Shape()[0])
	}
	return []row.Value{concatRows(items...), tensors.Vector(lengths)}
}

func listLength(c *row.Call) []row.Value {
	return []row.Value{tensors.Scalar(int32(listIn(c, 0).length))}
}

func listElementShape(c *row.Call) []row.Value {
	element := listIn(c, 0).element
	if element.UnknownRank {
		return []row.Value{tensors.FromInts(outputType(c.Site, 0), []int{unknown})}
	}
	return []row.Value{tensors.FromInts(outputType(c.Site, 0), element.Shape, len(element.Shape))}
}
