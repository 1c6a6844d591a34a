package irtest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Random returns the case that a seed stands for, and its answer. Between them, the cases use every op
// that lowering can produce on every data type but strings. Some end in a failed check.
func Random(seed uint64) (*Case, *Answer) {
	// A case whose results are mostly lost in rounding would test nothing.
	const fraction, leastSharp = 0.05, 0.5
	for attempt := uint64(0); ; attempt++ {
		c := generate(newDice(seed, attempt))
		answer, err := c.Answer()
		if err != nil && !errors.Is(err, ErrUnstable) {
			panic(fmt.Sprintf("seed %d: %v\n%v", seed, err, c.Func))
		}
		if err == nil && answer.Sharpness(fraction) >= leastSharp {
			return c, answer
		}
	}
}

func generate(d dice) *Case {
	s := &scope{dice: d, Builder: ir.NewBuilder("random"), made: &Case{}, used: map[*ir.Value]bool{}}
	s.mostElements = pick(d, 60, 600, 600, 600, 3000, 3000, 3000, 20000)
	if d.oneIn(3) {
		s.add(pick(d, motifs...)(s))
		s.grow(d.IntN(3))
	} else {
		s.grow(pick(d, d.between(1, 4), d.between(3, 10), d.between(8, 25)))
	}
	results := slices.DeleteFunc(slices.Clone(s.values), func(v *ir.Value) bool { return s.used[v] })
	for len(results) == 0 || d.oneIn(4) {
		results = slices.Insert(results, d.between(0, len(results)), s.any()) // perhaps an argument, or a repeat
	}
	s.made.Func = s.Finish(results...)
	return s.made
}

// scope is a function or body that is being generated.
type scope struct {
	dice
	*ir.Builder
	made         *Case
	mostElements int
	depth        int // of nesting in control ops
	values       []*ir.Value
	used         map[*ir.Value]bool
}

// add offers values to later ops, cut down if they have grown too large.
func (s *scope) add(values ...*ir.Value) {
	for _, v := range values {
		for v.Size() > 2*s.mostElements && len(s.values) > 0 {
			longest := slices.Index(v.Shape(), slices.Max(v.Shape()))
			v = s.SliceAxis(v, longest, 0, v.Shape()[longest]/2)
		}
		s.values = append(s.values, v)
	}
}

// grow adds some ops, each on what is there already.
func (s *scope) grow(steps int) {
	for range steps {
		s.Source = fmt.Sprintf("step%d.%d", s.depth, len(s.values))
		switch n := s.IntN(100); {
		case n < 24:
			s.add(s.elementwise(s.any()))
		case n < 28:
			s.add(s.normalize(s.ranked()))
		case n < 31:
			s.add(s.mask(s.ranked()))
		case n < 38:
			s.add(s.retype(s.any()))
		case n < 52:
			s.add(s.views(s.any()))
		case n < 70:
			s.add(pick(s.dice, s.concat, s.pad, s.update, s.gather, s.scatter)(s.ranked()))
		case n < 82:
			s.add(pick(s.dice, s.reduce, s.reduce, s.scan, s.pool)(s.ranked()))
		case n < 90:
			s.add(pick(s.dice, s.dot, s.conv)())
		case n < 93:
			s.check()
		case s.depth < 3:
			s.add(pick(s.dice, s.forLoop, s.whileLoop, s.branches)()...)
		}
	}
}

// any returns a value, most often a recent one.
func (s *scope) any() *ir.Value {
	if len(s.values) == 0 || s.depth == 0 && s.oneIn(10) {
		t := ir.Type{DType: s.dtype(), Shape: s.shape(pick(s.dice, 0, 1, 2, 2, 3, 3, 4, 5), s.mostElements)}
		s.add(s.argument(s.tensor(t)))
	}
	v := s.values[len(s.values)-1]
	if s.oneIn(2) {
		v = pick(s.dice, s.values...)
	}
	s.used[v] = true
	return v
}

// ranked returns a value with at least one dimension.
func (s *scope) ranked() *ir.Value {
	v := s.any()
	if v.Rank() == 0 {
		return s.BroadcastTo(v, s.shape(s.between(1, 2), s.mostElements))
	}
	return v
}

// argument returns a new parameter or, in a body, a weight.
func (s *scope) argument(t *tensor.Tensor) *ir.Value {
	if s.depth > 0 {
		return s.weight(t)
	}
	s.made.Args = append(s.made.Args, t)
	return s.Param(ir.TypeOf(t))
}

func (s *scope) weight(t *tensor.Tensor) *ir.Value {
	s.made.Weights = append(s.made.Weights, t)
	return s.Weight(len(s.made.Weights)-1, ir.TypeOf(t))
}

// leaf brings a tensor into the function in any of the ways there are.
func (s *scope) leaf(t *tensor.Tensor) *ir.Value {
	const mostBaked = 100
	switch n := s.IntN(4); {
	case n == 0 && t.Shape().Size() <= mostBaked:
		return s.Const(t)
	case n == 1:
		return s.weight(t)
	}
	return s.argument(t)
}

// of returns a value of a given type: one that exists, one made from such a value, or a new one.
func (s *scope) of(dtype tensor.DType, shape tensor.Shape) *ir.Value {
	t := ir.Type{DType: dtype, Shape: shape}
	equal := slices.DeleteFunc(slices.Clone(s.values), func(v *ir.Value) bool { return !v.Type.Equal(t) })
	switch n := s.IntN(10); {
	case n < 4 && len(equal) > 0:
		return pick(s.dice, equal...)
	case n < 5 && len(s.values) > 0:
		return s.fit(s.any(), t)
	case n == 5 && len(shape) > 0 && dtype != tensor.Bool:
		return s.Iota(dtype, shape, s.IntN(len(shape)))
	case n == 6:
		dims := s.subset(len(shape))
		return s.Broadcast(s.leaf(s.tensor(ir.Type{DType: dtype, Shape: ir.Pick(shape, dims)})), shape, dims...)
	case n == 7 && len(shape) > 1:
		order := s.Perm(len(shape))
		return s.Transpose(s.of(dtype, ir.Pick(shape, ir.Inverse(order))), order...)
	}
	return s.leaf(s.tensor(t))
}

// fit repeats, cuts and converts a value to give it another type.
func (s *scope) fit(x *ir.Value, t ir.Type) *ir.Value {
	if x.Size() == 0 {
		return s.Zeros(t.DType, t.Shape)
	}
	size := t.Shape.Size()
	flat := s.Reshape(x, tensor.Shape{x.Size()})
	if copies := ir.CeilDiv(size, x.Size()); copies > 1 {
		flat = s.Reshape(s.BroadcastTo(flat, tensor.Shape{copies, x.Size()}), tensor.Shape{copies * x.Size()})
	}
	return s.Convert(s.Reshape(s.SliceAxis(flat, 0, s.between(0, flat.Size()-size), size), t.Shape), t.DType)
}

// indices returns integers that mostly lie below a limit.
func (s *scope) indices(shape tensor.Shape, limit int) *ir.Value {
	t := ir.Type{DType: s.indexType(), Shape: shape}
	switch n := s.IntN(8); {
	case n == 0:
		return s.of(t.DType, shape)
	case n == 1:
		return s.counted(t, limit, 2)
	case n < 5 && s.depth > 0 && s.values[0].Range != nil:
		counter := s.Convert(s.values[0], t.DType)
		return s.BroadcastTo(pick(s.dice, counter, s.Sub(s.Int(t.DType, limit-1), counter)), shape)
	case n < 4:
		return s.leaf(s.integers(t, -2, limit+1))
	}
	return s.leaf(s.integers(t, 0, max(0, limit-1)))
}

// counted returns arithmetic on positions, counters and constants, whose range passes can work out.
func (s *scope) counted(t ir.Type, limit, depth int) *ir.Value {
	switch n := s.IntN(3 + 2*depth); {
	case n > 2:
		op := pick(s.dice, ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min)
		return s.Apply(op, s.counted(t, limit, depth-1), s.counted(t, pick(s.dice, 2, limit), depth-1))
	case n == 2 && s.depth > 0 && s.values[0].Range != nil:
		return s.BroadcastTo(s.Convert(s.values[0], t.DType), t.Shape)
	case n > 0 && len(t.Shape) > 0:
		return s.Iota(t.DType, t.Shape, s.IntN(len(t.Shape)))
	}
	return s.BroadcastTo(s.Int(t.DType, s.between(-1, limit)), t.Shape)
}

// mask replaces some elements by their position, as a causal mask or a one-hot encoding does.
func (s *scope) mask(x *ir.Value) *ir.Value {
	t, limit := ir.Type{DType: s.indexType(), Shape: x.Shape()}, slices.Max(x.Shape())
	op := pick(s.dice, ir.Less, ir.LessEqual, ir.Equal, ir.NotEqual)
	return s.Select(s.Apply(op, s.counted(t, limit, 1), s.counted(t, limit, 1)), x, s.of(x.DType(), x.Shape()))
}

// check adds a check, which seldom fails.
func (s *scope) check() {
	shape := s.shape(s.IntN(3), s.mostElements)
	index := s.leaf(s.integers(ir.Type{DType: s.indexType(), Shape: shape}, 0, 9))
	ok := s.Less(index, s.leaf(tensors.FromInts(index.DType(), []int{pick(s.dice, 10, 10, 10, 5)})))
	if s.oneIn(2) {
		s.Check(ok, index, "index {} is out of range")
	} else {
		s.Check(ok, nil, "an assertion failed")
	}
}
