package host

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// tensorList is the variant behind the list ops. It is a value: its methods return changed copies.
type tensorList struct {
	element   tensor.Spec
	length    int
	maxLength int // or -1
	sizing    graph.Sizing
	items     itemTree
}

// itemTree maps positions to tensors. A change copies one path of the tree and shares the rest, so
// that a loop which fills a list does not take quadratic time.
type itemTree struct {
	root   *itemNode
	height int // the root covers itemFanOut to this power positions
}

type itemNode struct {
	item     *tensor.Tensor
	children *[itemFanOut]*itemNode
}

const itemBits, itemFanOut = 3, 1 << 3

func branchAt(position, height int) int { return position >> ((height - 1) * itemBits) % itemFanOut }

// get returns nil for a position that has not been set.
func (t itemTree) get(position int) *tensor.Tensor {
	node := t.root
	for height := t.height; height > 0 && node != nil; height-- {
		node = node.children[branchAt(position, height)]
	}
	if node == nil || position>>(t.height*itemBits) > 0 {
		return nil
	}
	return node.item
}

func (t itemTree) set(position int, item *tensor.Tensor) itemTree {
	for position>>(t.height*itemBits) > 0 {
		t = itemTree{&itemNode{children: &[itemFanOut]*itemNode{t.root}}, t.height + 1}
	}
	t.root = t.root.with(position, t.height, item)
	return t
}

func (n *itemNode) with(position, height int, item *tensor.Tensor) *itemNode {
	if height == 0 {
		return &itemNode{item: item}
	}
	var children [itemFanOut]*itemNode
	if n != nil {
		children = *n.children
	}
	branch := branchAt(position, height)
	children[branch] = children[branch].with(position, height-1, item)
	return &itemNode{children: &children}
}

// newList returns a list of unset elements.
func newList(element tensor.Spec, length int) tensorList {
	return tensorList{element: element, maxLength: -1}.resized(length)
}

func listIn(c *row.Call, i int) tensorList { return row.As[tensorList](c, i) }

// elementSpecIn reads an element_shape input: a vector of sizes, or the scalar -1 for any shape.
func elementSpecIn(c *row.Call, i int, dtype tensor.DType) tensor.Spec {
	shape, dtype := c.In(i), heldType(dtype)
	if len(shape.Shape()) == 0 {
		ensure(intIn(c, i, "element_shape") == unknown, "a scalar element_shape must be -1")
		return tensor.Spec{DType: dtype, UnknownRank: true}
	}
	spec := tensor.Spec{DType: dtype, Shape: tensors.Ints(rankedIn(c, i, "element_shape", 1))}
	for _, size := range spec.Shape {
		ensure(size >= unknown, "element_shape %v has a negative size", spec.Shape)
	}
	return spec
}

func (l tensorList) resized(length int) tensorList {
	const pointerBytes = 8
	checkResult(pointerBytes, length)
	for position := length; position < l.length; position++ {
		l.items = l.items.set(position, nil)
	}
	l.length = length
	return l
}

// with sets an element. Past the end, the list grows if mayGrow and its own sizing allow it.
func (l tensorList) with(position int, item *tensor.Tensor, mayGrow bool) tensorList {
	if item.DType() != l.element.DType || !l.element.Allows(item.Shape()) {
		diag.Throwf("a %v does not fit a list of %v", item.Spec(), l.element)
	}
	if position >= l.length && grows(l.sizing, mayGrow) {
		l = l.resized(position + 1)
	}
	l.items = l.items.set(checkIndex(int64(position), l.length, "list index"), item)
	return l
}

func grows(sizing graph.Sizing, opAllows bool) bool {
	return sizing == graph.Growing || sizing == graph.AsOpSays && opAllows
}

// read returns the elements at some positions. An unset one is zeros, of the shape that follows from
// the list, from the op's hint, and from the other elements.
func (l tensorList) read(hint tensor.Spec, positions ...int) []*tensor.Tensor {
	var zeros *tensor.Tensor
	items := make([]*tensor.Tensor, len(positions))
	for i, position := range positions {
		if items[i] = l.items.get(checkIndex(int64(position), l.length, "list index")); items[i] == nil {
			if zeros == nil {
				shape := l.elementShape(hint)
				zeros = newCells(l.element.DType, shape...).tensor(shape...)
			}
			items[i] = zeros
		}
	}
	return items
}

func (l tensorList) elementShape(hint tensor.Spec) tensor.Shape {
	spec, agrees := graph.Narrow(l.element, hint)
	for position := 0; position < l.length && agrees && !spec.Static(); position++ {
		if item := l.items.get(position); item != nil {
			spec, agrees = graph.Narrow(spec, item.Spec())
		}
	}
	ensure(agrees, "the shapes of the list's elements don't agree with %v", spec)
	ensure(spec.Static(), "the list has unset elements, or none, and their shape %v is not fully known", spec)
	return spec.Shape
}

// stack joins the elements at some positions along a new first dimension.
func (l tensorList) stack(hint tensor.Spec, positions []int) *tensor.Tensor {
	if len(positions) == 0 {
		shape := append(tensor.Shape{0}, l.elementShape(hint)...)
		return newCells(l.element.DType, shape...).tensor(shape...)
	}
	items := l.read(hint, positions...)
	for i, item := range items {
		items[i] = tensors.Reshape(item, append(tensor.Shape{1}, item.Shape()...))
	}
	return concatRows(items...)
}

// scatter sets the elements at some positions to the rows of a tensor.
func (l tensorList) scatter(rows *tensor.Tensor, positions []int, mayGrow bool) tensorList {
	ensure(len(rows.Shape()) > 0 && rows.Shape()[0] == len(positions),
		"a tensor of shape %v does not have a row for each of %d indices", rows.Shape(), len(positions))
	for i, position := range positions {
		l = l.with(position, tensors.Reshape(sliceRows(rows, i, i+1), rows.Shape()[1:]), mayGrow)
	}
	return l
}
