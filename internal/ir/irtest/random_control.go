package irtest

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// inside returns the scope of a body with these parameters.
func (s *scope) inside(b *ir.Builder, params ...*ir.Value) *scope {
	inner := *s
	inner.Builder, inner.depth, inner.values = b, s.depth+1, slices.Clone(params)
	return &inner
}

// several returns a few values. Some are the same, or of the same type, so that a body can swap them.
func (s *scope) several(least int) (values []*ir.Value) {
	for range s.between(least, 3) {
		if last := len(values) - 1; last >= 0 && s.oneIn(2) {
			values = append(values, s.of(values[last].DType(), values[last].Shape()))
		} else {
			values = append(values, s.any())
		}
	}
	return values
}

// successors fills a body, and returns a value to follow each of its carried parameters.
func (s *scope) successors(carried []*ir.Value) []*ir.Value {
	s.grow(s.IntN(4))
	next := make([]*ir.Value, len(carried))
	for i, x := range carried {
		switch s.IntN(9) {
		case 0:
			next[i] = x
		case 1:
			next[i] = s.fit(pick(s.dice, carried...), x.Type)
		case 2, 3:
			next[i] = pick(s.dice, s.update, s.update, s.scatter)(x)
		case 4:
			next[i] = s.rotate(x)
		case 5:
			next[i] = s.Convert(s.elementwise(x), x.DType())
		case 6:
			next[i] = s.Apply(s.combiner(x.DType()), x, s.fit(s.any(), x.Type))
		default:
			next[i] = s.fit(s.any(), x.Type)
		}
		s.values = append(s.values, next[i])
	}
	return next
}

// rotate moves elements along an axis, so that writing the result over x would spoil it.
func (s *scope) rotate(x *ir.Value) *ir.Value {
	if x.Rank() == 0 {
		return x
	}
	axis := s.IntN(x.Rank())
	size := x.Shape()[axis]
	cut := s.between(0, size)
	return s.Concat(axis, s.SliceAxis(x, axis, cut, size-cut), s.SliceAxis(x, axis, 0, cut))
}

func (s *scope) forLoop() []*ir.Value {
	return s.For(s.between(1, 4), s.several(1), s.several(0),
		func(b *ir.Builder, counter *ir.Value, carried, invariant []*ir.Value) []*ir.Value {
			return s.inside(b, slices.Concat([]*ir.Value{counter}, carried, invariant)...).successors(carried)
		})
}

// whileLoop counts up or down, between bounds that may be known only at run time.
func (s *scope) whileLoop() []*ir.Value {
	dtype := pick(s.dice, tensor.Int32, tensor.Int32, tensor.Int64)
	first, step := s.between(-1, 2), pick(s.dice, 1, 1, 2, -1)
	bound := func(value int) *ir.Value {
		return pick(s.dice, s.Const, s.Const, s.leaf)(tensors.FromInts(dtype, []int{value}))
	}
	carried := slices.Concat([]*ir.Value{bound(first)}, s.several(1))
	invariant := append(s.several(0), bound(first+step*s.between(0, 4)))
	args := slices.Concat(carried, invariant)

	test := s.Body("condition")
	params := test.Params(args)
	low, high := params[0], params[len(params)-1]
	if step < 0 {
		low, high = high, low
	}
	holds := test.Apply(pick(s.dice, ir.Less, ir.Less, ir.LessEqual), low, high)
	if s.oneIn(5) {
		holds = test.And(holds, s.inside(test, params...).of(tensor.Bool, nil))
	}

	b := s.Body("body")
	params = b.Params(args)
	next := s.inside(b, params...).successors(params[1:len(carried)])
	counter := pick(s.dice, b.Add(params[0], b.Int(dtype, step)), b.Sub(params[0], b.Int(dtype, -step)))
	body := b.Finish(slices.Insert(next, 0, counter)...)
	return s.While(test.Finish(holds), body, carried, invariant)
}

func (s *scope) branches() []*ir.Value {
	args := s.several(1)
	bodies, given := make([]*ir.Func, s.between(1, 3)), s.between(1, len(args))
	for i := range bodies {
		b := s.Body("branch")
		params := b.Params(args)
		bodies[i] = b.Finish(s.inside(b, params...).successors(params[:given])...)
	}
	return s.Case(s.Convert(s.indices(nil, len(bodies)), tensor.Int32), bodies, args...)
}
