package irtest

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

const mostRank = 6

// views applies a chain of views, which is sometimes long.
func (s *scope) views(x *ir.Value) *ir.Value {
	for range pick(s.dice, 1, 1, 2, 3, s.between(4, 12)) {
		x = pick(s.dice, s.reshape, s.reshape, s.transpose, s.transpose, s.slice, s.broadcast, s.dynamicSlice)(x)
	}
	return x
}

func (s *scope) transpose(x *ir.Value) *ir.Value { return s.Transpose(x, s.Perm(x.Rank())...) }

// reshape deals out the elements of some neighbouring dimensions anew.
func (s *scope) reshape(x *ir.Value) *ir.Value {
	from := s.between(0, x.Rank())
	to := s.between(from, x.Rank())
	mixed := tensor.Shape{x.Shape()[from:to].Size()}
	for x.Rank()-(to-from)+len(mixed) < mostRank && !s.oneIn(3) {
		size := s.divisor(mixed[0])
		mixed[0] /= size
		mixed = slices.Insert(mixed, s.between(0, len(mixed)), size)
	}
	if shape := slices.Concat(x.Shape()[:from], mixed, x.Shape()[to:]); len(shape) <= mostRank {
		return s.Reshape(x, shape)
	}
	return x
}

func (s *scope) slice(x *ir.Value) *ir.Value {
	start, step, shape := make([]int, x.Rank()), slices.Repeat([]int{1}, x.Rank()), slices.Clone(x.Shape())
	for _, axis := range s.subset(x.Rank()) {
		if size := shape[axis]; size > 0 {
			step[axis] = pick(s.dice, 1, 1, 1, 2, 3)
			start[axis] = s.IntN(ir.CeilDiv(size, 2))
			room := ir.CeilDiv(size-start[axis], step[axis])
			if shape[axis] = pick(s.dice, room, s.between(1, room)); s.oneIn(4) {
				start[axis], step[axis] = size-1-start[axis], -step[axis]
			}
		}
	}
	return s.Slice(x, start, step, shape)
}

func (s *scope) broadcast(x *ir.Value) *ir.Value {
	size := min(s.size(), max(1, s.mostElements/max(1, x.Size())))
	if axis := slices.Index(x.Shape(), 1); axis >= 0 && s.oneIn(2) {
		return s.BroadcastTo(x, ir.WithDim(x.Shape(), axis, size))
	}
	if x.Rank() >= mostRank {
		return x
	}
	axis := s.between(0, x.Rank())
	return s.Broadcast(x, slices.Insert(slices.Clone(x.Shape()), axis, size), ir.OtherAxes(x.Rank()+1, []int{axis})...)
}

// block returns the shape and the starts of a part of x.
func (s *scope) block(x *ir.Value) (shape tensor.Shape, starts []*ir.Value) {
	shape, starts = slices.Clone(x.Shape()), make([]*ir.Value, x.Rank())
	for axis, size := range shape {
		if size > 0 && (axis == 0 || s.oneIn(2)) {
			shape[axis] = pick(s.dice, 1, s.between(1, size), s.between(1, size))
			starts[axis] = s.indices(nil, size-shape[axis]+1)
		}
	}
	return shape, starts
}

func (s *scope) dynamicSlice(x *ir.Value) *ir.Value {
	shape, starts := s.block(x)
	return s.DynamicSlice(x, shape, starts...)
}

// overlapping returns what an op writes into x. It often comes from x, which forbids working in place.
func (s *scope) overlapping(x *ir.Value, shape tensor.Shape) *ir.Value {
	if s.oneIn(3) {
		return s.fit(x, ir.Type{DType: x.DType(), Shape: shape})
	}
	return s.of(x.DType(), shape)
}

func (s *scope) update(x *ir.Value) *ir.Value {
	if x.Rank() == 0 {
		return s.DynamicUpdate(x, s.of(x.DType(), nil))
	}
	shape, starts := s.block(x)
	return s.DynamicUpdate(x, s.overlapping(x, shape), starts...)
}

func (s *scope) pad(x *ir.Value) *ir.Value {
	low, high := make([]int, x.Rank()), make([]int, x.Rank())
	for range s.between(1, 2) {
		axis := s.IntN(x.Rank())
		low[axis], high[axis] = s.IntN(4), s.IntN(4)
	}
	return s.Pad(x, pick(s.dice, s.Like(x, 0), s.of(x.DType(), nil)), low, high)
}

func (s *scope) concat(x *ir.Value) *ir.Value {
	axis, parts := s.IntN(x.Rank()), []*ir.Value{x}
	for range s.between(1, 3) {
		part := x
		if !s.oneIn(4) {
			size := x.Shape()[axis]
			part = s.of(x.DType(), ir.WithDim(x.Shape(), axis, pick(s.dice, size, s.between(0, min(size+2, 9)))))
		}
		parts = slices.Insert(parts, s.between(0, len(parts)), part)
	}
	return s.Concat(axis, parts...)
}

// indexing returns indices for some dimensions of x from an axis on.
func (s *scope) indexing(x *ir.Value, axis int) (indices []*ir.Value) {
	end := pick(s.dice, axis+1, s.between(axis+1, x.Rank()))
	others := max(1, x.Shape()[:axis].Size()*x.Shape()[end:].Size())
	shape := s.shape(s.IntN(min(3, max(1, mostRank-x.Rank()))), max(1, s.mostElements/others))
	for _, size := range x.Shape()[axis:end] {
		indices = append(indices, s.indices(shape, size))
	}
	return indices
}

func (s *scope) gather(x *ir.Value) *ir.Value {
	if x.Size() == 0 {
		return x
	}
	axis := s.IntN(x.Rank())
	return s.Gather(x, axis, s.indexing(x, axis)...)
}

func (s *scope) scatter(x *ir.Value) *ir.Value {
	if x.Rank() == 0 {
		return x
	}
	indices := s.indexing(x, 0)
	updates := s.overlapping(x, slices.Concat(indices[0].Shape(), x.Shape()[len(indices):]))
	return s.Scatter(pick(s.dice, ir.Invalid, s.combiner(x.DType())), x, updates, indices...)
}
