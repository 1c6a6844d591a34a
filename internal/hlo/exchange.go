package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/replica"
	"github.com/kiln-aot/kiln/tensor"
)

// Tokens are dropped: they only order effects, and the IR keeps its effects in order.

func exchange(b *ir.Builder, request replica.Request, args []*ir.Value, results ...ir.Type) []*ir.Value {
	return b.Results(b.Emit(ir.Value{
		Op: ir.Exchange, Args: args, Type: ir.Type{Tuple: results}, Attrs: ir.Attrs{Text: request.String()},
	}))
}

func replicaID(s *site) *ir.Value {
	return exchange(s.b, replica.Request{Op: replica.ID}, nil, ir.Type{DType: tensor.Uint32})[0]
}

func infeed(s *site) value {
	specs := s.shape.Specs()
	request := replica.Request{Op: replica.Infeed, Arrays: replica.ArraysOf(specs)}
	return s.shape.fromStored(s.b, exchange(s.b, request, nil, mapSlice(specs, row.IRType)...))
}

func outfeed(s *site) value {
	request := replica.Request{Op: replica.Outfeed, Arrays: replica.ArraysOf(s.operands[0].shape.Specs())}
	exchange(s.b, request, s.args[0].stored(s.b))
	return value{}
}

// allReduce meets the group, and then folds its members' arrays in the group's order. So the computation is
// compiled like any other, every member gets the same bits, and the number of replicas need not be known yet.
func allReduce(s *site) value {
	b, own := s.b, leaves(mapSlice(ir.Axes(0, len(s.args)), s.operand)...)
	require(len(own) > 0, "it needs an operand")
	c := s.combiner(0, leaves(s.args[0]))
	require(len(own)%len(c.Results) == 0, "its operands differ in type")
	s.collectives++
	request := replica.Request{Op: replica.Meet, Site: s.collectives, Name: s.Name, Groups: s.groups}
	met := exchange(b, request, own, slices.Concat([]ir.Type{{DType: tensor.Int32}}, ir.Types(own))...)
	members, state := met[:1], slices.Concat([]*ir.Value{b.Int(tensor.Int32, 1)}, met[1:])

	condition := b.Body("cond")
	more := condition.Less(condition.Params(state)[0], condition.Params(members)[0])
	body := b.Body("body")
	params := body.Params(slices.Concat(state, members))
	member, running := params[0], params[1:len(state)]
	theirs := exchange(body, replica.Request{Op: replica.Member}, []*ir.Value{member}, ir.Types(own)...)
	next := []*ir.Value{body.Add(member, body.Like(member, 1))}
	for parts := range slices.Chunk(ir.Axes(0, len(own)), len(c.Results)) {
		next = append(next, c.combine(body, ir.Pick(running, parts), ir.Pick(theirs, parts))...)
	}
	return s.shape.fromLeaves(b.While(condition.Finish(more), body.Finish(next...), state, members)[1:])
}
