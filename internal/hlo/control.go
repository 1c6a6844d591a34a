package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func parameter(s *site) value { return s.arguments[s.ParameterNumber] }

func firstOperand(s *site) value { return s.args[0] }

func constant(s *site) value {
	arrays := mapSlice(s.literal.Arrays, func(t *tensor.Tensor) *ir.Value { return s.b.Const(row.ToIR(t)) })
	return s.literal.Shape.fromStored(s.b, arrays)
}

func tupleElement(s *site) value {
	tuple := s.args[0].tuple
	require(s.TupleIndex >= 0 && s.TupleIndex < int64(len(tuple)), "its operand has no element %d", s.TupleIndex)
	return tuple[s.TupleIndex]
}

func call(s *site) value { return s.inline(s.b, s.callee(0), s.args) }

func while(s *site) value {
	state := leaves(s.args[0])
	body := func(name string, c *computation) *ir.Func {
		inner := s.b.Body(name)
		arg := s.operands[0].shape.fromLeaves(inner.Params(state))
		return inner.Finish(leaves(s.inline(inner, c, []value{arg}))...)
	}
	return s.shape.fromLeaves(s.b.While(body("cond", s.callee(1)), body("body", s.callee(0)), state, nil))
}

// conditional hands every branch's argument to each of them, since the bodies of a Case take the same ones.
func conditional(s *site) value {
	index := s.arg(0)
	require(len(s.args) > 1 && len(s.called) == len(s.args)-1, "it has %d branches for %d arguments",
		len(s.called), len(s.args)-1)
	if index.DType() == tensor.Bool { // the true branch is the first
		index = s.b.Convert(s.b.Not(index), tensor.Int32)
	} else {
		s.noteIndex(index, len(s.called))
	}
	args := leaves(s.args[1:]...)
	shapes := Shape{Tuple: mapSlice(s.operands[1:], func(operand *instruction) Shape { return operand.shape })}
	branches := slices.Grow([]*ir.Func(nil), len(s.called))
	for i, c := range s.called {
		inner := s.b.Body("branch")
		arg := shapes.fromLeaves(inner.Params(args)).tuple[i]
		branches = append(branches, inner.Finish(leaves(s.inline(inner, c, []value{arg}))...))
	}
	return s.shape.fromLeaves(s.b.Case(index, branches, args...))
}
