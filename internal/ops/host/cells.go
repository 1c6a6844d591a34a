package host

import (
	"encoding/binary"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// cells is a flat run of elements of any data type. It lets a kernel that only moves elements be
// written once.
type cells struct {
	dtype   tensor.DType
	size    int // bytes in an element; 0 for strings
	data    []byte
	strings []string
}

// cellsOf shares a tensor's memory.
func cellsOf(t *tensor.Tensor) *cells {
	if t.DType() == tensor.String {
		return &cells{dtype: tensor.String, strings: tensors.Data[string](t)}
	}
	return &cells{dtype: t.DType(), size: t.DType().Size(), data: t.Bytes()}
}

// newCells returns zeros or empty strings, enough for a shape.
func newCells(dtype tensor.DType, dims ...int) *cells {
	if dtype == tensor.String {
		return &cells{dtype: dtype, strings: allocate[string](dims...)}
	}
	if !dtype.Valid() {
		diag.Throwf("the data type %v is not supported here", dtype)
	}
	checkResult(dtype.Size(), dims...)
	return &cells{dtype: dtype, size: dtype.Size(), data: tensors.AlignedBytes(tensor.Shape(dims).Size() * dtype.Size())}
}

func (c *cells) len() int {
	if c.size == 0 {
		return len(c.strings)
	}
	return len(c.data) / c.size
}

// set copies count elements of source, from start on, to position at.
func (c *cells) set(at int, source *cells, start, count int) {
	switch {
	case c.dtype != source.dtype:
		diag.Throwf("cannot mix values of types %v and %v", c.dtype, source.dtype)
	case c.size == 0 && count == 1:
		c.strings[at] = source.strings[start]
	case c.size == 0:
		copy(c.strings[at:at+count], source.strings[start:start+count])
	case count*c.size == 8: // the commonest size, and worth sparing a call
		*(*[8]byte)(c.data[at*c.size:]) = [8]byte(source.data[start*c.size:])
	default:
		copy(c.data[at*c.size:(at+count)*c.size], source.data[start*c.size:(start+count)*c.size])
	}
}

// fill repeats a pattern over all the elements, whose number must be a multiple of its length.
func (c *cells) fill(pattern *cells) {
	total := c.len()
	if total == 0 {
		return
	}
	c.set(0, pattern, 0, pattern.len())
	for done := pattern.len(); done < total; done *= 2 {
		c.set(done, c, 0, min(done, total-done))
	}
}

// grow appends count zeros or empty strings.
func (c *cells) grow(count int) {
	if c.size == 0 {
		c.strings = append(c.strings, make([]string, count)...)
		return
	}
	c.data = append(c.data, make([]byte, count*c.size)...)
}

// tensor shares the cells' memory.
func (c *cells) tensor(dims ...int) *tensor.Tensor {
	if c.size == 0 {
		return tensor.Of(c.strings, dims...)
	}
	return tensor.FromBytes(c.dtype, c.data, dims...)
}

// rowText returns width elements as a key that is equal only for equal bits.
func (c *cells) rowText(start, width int) string {
	if c.size > 0 {
		return string(c.data[start*c.size : (start+width)*c.size])
	}
	var key []byte
	for _, text := range c.strings[start : start+width] {
		key = append(binary.AppendUvarint(key, uint64(len(text))), text...)
	}
	return stringOfBytes(key)
}

// absent stands for a row or position that does not exist.
const absent = -1

// takeRows gathers along the first dimension. An absent row gives zeros or empty strings.
func takeRows(t *tensor.Tensor, rows []int) *tensor.Tensor {
	shape := withRows(t.Shape(), len(rows))
	width := shape[1:].Size()
	source, taken := cellsOf(t), newCells(t.DType(), shape...)
	for i, from := range rows {
		if from != absent {
			taken.set(i*width, source, from*width, width)
		}
	}
	return taken.tensor(shape...)
}

// sliceRows returns rows [start, end) of the first dimension, sharing t's memory.
func sliceRows(t *tensor.Tensor, start, end int) *tensor.Tensor {
	shape := withRows(t.Shape(), end-start)
	width := shape[1:].Size()
	if t.DType() == tensor.String {
		return tensor.Of(tensors.Data[string](t)[start*width:end*width], shape...)
	}
	width *= t.DType().Size()
	return tensor.FromBytes(t.DType(), t.Bytes()[start*width:end*width], shape...)
}

// concatRows joins tensors along the first dimension. There must be at least one.
func concatRows(parts ...*tensor.Tensor) *tensor.Tensor {
	rows := 0
	for _, part := range parts {
		if len(part.Shape()) == 0 || !part.Shape()[1:].Equal(parts[0].Shape()[1:]) {
			diag.Throwf("cannot join values of shapes %v and %v", parts[0].Shape(), part.Shape())
		}
		rows += part.Shape()[0]
	}
	shape := withRows(parts[0].Shape(), rows)
	joined, at := newCells(parts[0].DType(), shape...), 0
	for _, part := range parts {
		joined.set(at, cellsOf(part), 0, part.Shape().Size())
		at += part.Shape().Size()
	}
	return joined.tensor(shape...)
}

// withRows replaces the first dimension.
func withRows(shape tensor.Shape, rows int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[0] = rows
	return shape
}

func flatten(t *tensor.Tensor) *tensor.Tensor {
	return tensors.Reshape(t, tensor.Shape{t.Shape().Size()})
}

// broadcastStrides returns the strides with which a tensor of shape from is read as one of shape to.
func broadcastStrides(from, to tensor.Shape) []int {
	extra := len(to) - len(from)
	ensure(extra >= 0, "cannot broadcast shape %v to %v", from, to)
	strides := append(make([]int, extra, len(to)), tensors.Strides(from)...)
	for axis, size := range from {
		if size == 1 {
			strides[extra+axis] = 0
		} else if size != to[extra+axis] {
			diag.Throwf("cannot broadcast shape %v to %v", from, to)
		}
	}
	return strides
}

// stridedPositions lists, for each index of a shape in row-major order, its product with strides.
func stridedPositions(shape tensor.Shape, strides []int) []int {
	positions := allocate[int](shape...)[:0]
	for index := range tensors.Indices(shape) {
		position := 0
		for axis, i := range index {
			position += i * strides[axis]
		}
		positions = append(positions, position)
	}
	return positions
}

// broadcastTo broadcasts as NumPy does.
func broadcastTo(t *tensor.Tensor, shape tensor.Shape) *tensor.Tensor {
	if t.Shape().Equal(shape) {
		return t
	}
	if t.Shape().Size() == 1 && len(t.Shape()) <= len(shape) {
		filled := newCells(t.DType(), shape...)
		filled.fill(cellsOf(t))
		return filled.tensor(shape...)
	}
	positions := stridedPositions(shape, broadcastStrides(t.Shape(), shape))
	return tensors.Reshape(takeRows(flatten(t), positions), shape)
}

// ascending returns 0, 1, ... count-1.
func ascending(count int) []int {
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	return order
}
