package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// scalarFunction translates a computation that an instruction applies to elements.
func (s *site) scalarFunction(callee int) *ir.Func {
	c, b := s.callee(callee), ir.NewBuilder("scalar")
	wasInScalar := s.inScalar
	s.inScalar = true
	args := mapSlice(c.parameters, func(in *instruction) value { return in.shape.assembleLeaves(b.Param) })
	f := b.Finish(leaves(s.inline(b, c, args))...)
	s.inScalar = wasInScalar
	for _, v := range slices.Concat(f.Params, f.Results) {
		require(v.Rank() == 0, "computation %q must take and give scalars", c.name)
	}
	return f
}

// predicate is scalarFunction for a computation that gives true or false.
func (s *site) predicate(callee int) *ir.Func {
	f := s.scalarFunction(callee)
	require(len(f.Results) == 1 && f.Results[0].DType() == tensor.Bool, "computation %q must give a pred",
		s.callee(callee).name)
	return f
}

// sameShaped returns the real arrays and the parts of complex ones in a range of operands.
func (s *site) sameShaped(first, end int) []*ir.Value {
	arrays := leaves(mapSlice(ir.Axes(first, end), s.operand)...)
	require(len(arrays) > 0, "it needs an operand")
	for _, x := range arrays {
		require(x.Shape().Equal(arrays[0].Shape()), "operands of shapes %v and %v don't match",
			arrays[0].Shape(), x.Shape())
	}
	return arrays
}

func sameDType(x, y *ir.Value) bool { return x.DType() == y.DType() }

// applyToElements applies a function on scalars at each position of some arrays, which broadcast as in NumPy.
func applyToElements(b *ir.Builder, f *ir.Func, args ...*ir.Value) []*ir.Value {
	require(slices.EqualFunc(f.Params, args, sameDType), "its computation takes %v, but is applied to elements of %v",
		ir.Types(f.Params), ir.Types(args))
	var shape tensor.Shape
	for _, arg := range args {
		shape = ir.BroadcastShape(shape, arg.Shape())
	}
	spread := func(x *ir.Value) *ir.Value { return b.BroadcastTo(x, shape) }
	if slices.ContainsFunc(f.Values, needsLoop) {
		return applyInLoop(b, f, shape, mapSlice(args, spread))
	}
	return mapSlice(b.Replay(f, args, func(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
		switch v.Op {
		case ir.Constant:
			return b.Reshape(b.Copy(v), nil)
		case ir.Reshape, ir.Broadcast:
			return args[0]
		}
		return b.Copy(v, mapSlice(args, spread)...)
	}), spread)
}

// needsLoop reports whether a value of a function on scalars can't be computed for whole arrays at once.
func needsLoop(v *ir.Value) bool {
	return v.Size() != 1 ||
		v.Op.Kind() != ir.Elementwise && v.Op != ir.Constant && v.Op != ir.Reshape && v.Op != ir.Broadcast
}

func applyInLoop(b *ir.Builder, f *ir.Func, shape tensor.Shape, args []*ir.Value) []*ir.Value {
	flat := tensor.Shape{shape.Size()}
	results := b.For(shape.Size(),
		mapSlice(f.Results, func(result *ir.Value) *ir.Value { return b.Zeros(result.DType(), flat) }),
		mapSlice(args, func(arg *ir.Value) *ir.Value { return b.Reshape(arg, flat) }),
		func(b *ir.Builder, position *ir.Value, results, args []*ir.Value) []*ir.Value {
			elements := b.Inline(f, rowsAt(b, args, position)...)
			for i, element := range elements {
				elements[i] = b.DynamicUpdate(results[i], b.ExpandDims(element, 0), position)
			}
			return elements
		})
	return mapSlice(results, func(result *ir.Value) *ir.Value { return b.Reshape(result, shape) })
}

// rowsAt indexes the first dimension of each array.
func rowsAt(b *ir.Builder, arrays []*ir.Value, position *ir.Value) []*ir.Value {
	return mapSlice(arrays, func(x *ir.Value) *ir.Value {
		return b.Reshape(b.DynamicSlice(x, ir.WithDim(x.Shape(), 0, 1), position), x.Shape()[1:])
	})
}

func mapElements(s *site) value {
	return s.shape.fromLeaves(applyToElements(s.b, s.scalarFunction(0), s.sameShaped(0, len(s.args))...))
}

// combiner is a function from some running values and as many new ones to the next running values.
type combiner struct{ *ir.Func }

// combiner returns a computation that must fold elements of the given arrays.
func (s *site) combiner(callee int, arrays []*ir.Value) combiner {
	f := s.scalarFunction(callee)
	fits := slices.EqualFunc(f.Params, slices.Concat(arrays, arrays), sameDType) &&
		slices.EqualFunc(f.Results, arrays, sameDType)
	require(fits, "computation %q cannot fold elements of %v", s.callee(callee).name, ir.Types(arrays))
	return combiner{f}
}

func (c combiner) combine(b *ir.Builder, running, elements []*ir.Value) []*ir.Value {
	return applyToElements(b, c.Func, slices.Concat(running, elements)...)
}

var foldingOps = []ir.Op{ir.Add, ir.Mul, ir.Max, ir.Min, ir.And, ir.Or, ir.Xor}

// ops reports whether the IR can fold each array by itself, and with which op. If it may replace, ir.Invalid
// stands for taking the new value.
func (c combiner) ops(mayReplace bool) ([]ir.Op, bool) {
	ops := make([]ir.Op, len(c.Results))
	for i, result := range c.Results {
		running, element := c.Params[i], c.Params[len(ops)+i]
		folds := slices.Contains(foldingOps, result.Op) &&
			slices.Contains(result.Args, running) && slices.Contains(result.Args, element)
		if folds {
			ops[i] = result.Op
		} else if !mayReplace || result != element {
			return nil, false
		}
	}
	return ops, !slices.ContainsFunc(c.Values, (*ir.Value).HasEffect)
}
