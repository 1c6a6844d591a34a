package element

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// This file holds what may have to happen one lane at a time: 64-bit values, a few integer ops, and
// gathers whose indices differ between lanes.

// lane returns one lane of a value as a scalar or uniform register.
func (ev *evaluation) lane(x value, lane int) loop.Reg {
	switch {
	case !x.varies:
		return x.regs[0]
	case len(x.regs) > 1:
		return x.regs[lane]
	}
	return ev.Spread(x.regs[0], lane)
}

// perLane makes a value from each lane's own register.
func (ev *evaluation) perLane(a Arith, compute func(lane int) loop.Reg) value {
	if a.kind().IsVector() {
		return value{regs: []loop.Reg{ev.Assemble(ev.lanes, compute)}, varies: true}
	}
	regs := make([]loop.Reg, ev.lanes)
	for lane := range regs {
		regs[lane] = compute(lane)
	}
	return value{regs: regs, varies: true}
}

// apply computes an elementwise op.
func (ev *evaluation) apply(v *ir.Value, args []value) value {
	to, from := ev.Arith(v), ev.Arith(v.Args[len(args)-1])
	compute := func(regs []loop.Reg) loop.Reg {
		switch v.Op {
		case ir.Select:
			return ev.Op(loop.Select, regs...)
		case ir.Convert:
			return to.convertFrom(from.DType, regs[0])
		case ir.Bitcast:
			return to.bitcastFrom(from.DType, regs[0])
		case ir.Max, ir.Min:
			return from.Apply(v.Op, regs...)
		}
		return to.Normalize(from.Apply(v.Op, regs...))
	}
	regs, varies := make([]loop.Reg, len(args)), false
	for i, arg := range args {
		regs[i], varies = arg.regs[0], varies || arg.varies
	}
	hasVectorForm := to.kind().IsVector() && from.kind().IsVector() && !from.OneLaneAtATime(v.Op, regs...) &&
		(v.Op != ir.Convert || !convertsOneLaneAtATime(from.DType, to.DType))
	if !varies || hasVectorForm {
		return value{regs: []loop.Reg{compute(regs)}, varies: varies}
	}
	return ev.perLane(to, func(lane int) loop.Reg {
		for i, arg := range args {
			regs[i] = ev.lane(arg, lane)
		}
		return compute(regs)
	})
}

func (a Arith) place(operand Operand, at []index.Expr) loop.Place {
	return loop.Place{Base: operand.Base, Elem: a.elem(), At: index.Dot(at, operand.Strides).Plus(operand.Offset)}
}

func (ev *evaluation) load(a Arith, operand Operand, at []index.Expr) value {
	place := a.place(operand, at)
	varies := place.At.HasLane()
	if varies && !a.kind().IsVector() {
		return ev.perLane(a, func(lane int) loop.Reg { return ev.load(a, operand, atLane(at, lane)).regs[0] })
	}
	return value{regs: []loop.Reg{a.decode(ev.Load(a.storedKind(), place, ev.lanes))}, varies: varies}
}

func (ev *evaluation) store(a Arith, at []index.Expr, x value) {
	if a.kind().IsVector() || !hasLane(at) {
		ev.Store(a.place(ev.out, at), a.encode(x.regs[0]), ev.lanes)
		return
	}
	for lane := range ev.lanes {
		ev.Store(a.place(ev.out, atLane(at, lane)), ev.lane(x, lane), 1)
	}
}

// fromIndex returns an index expression as a value of a data type.
func (ev *evaluation) fromIndex(a Arith, position index.Expr) value {
	scalar := func(a Arith, position index.Expr) loop.Reg {
		if position.IsConst() {
			return a.Constant(tensors.FromInts(a.DType, []int{position.Offset}))
		}
		return a.convertFrom(tensor.Int64, ev.Convert(loop.I64, ev.Builder.Value(position)))
	}
	stride, even := position.LaneStride()
	_, high := position.Bounds()
	switch {
	case even && stride == 0:
		return uniform(scalar(a, position))
	case even && a.kind().IsVector() && high < 1<<31:
		first := scalar(Arith{ev.Builder, tensor.Int32}, position.AtLane(0))
		numbers := ev.Op(loop.Add, first, ev.Vector(loop.I32, func(lane int) int { return lane * stride }))
		return value{regs: []loop.Reg{a.convertFrom(tensor.Int32, numbers)}, varies: true}
	}
	return ev.perLane(a, func(lane int) loop.Reg { return scalar(a, position.AtLane(lane)) })
}

// positions returns an integer value limited to [low, high]: one expression, or one for each lane.
func (ev *evaluation) positions(v *ir.Value, at []index.Expr, low, high int) []index.Expr {
	if low == high {
		return []index.Expr{index.Const(low)}
	}
	if position, ok := ev.symbolic(v, at); ok {
		if least, most := position.Bounds(); low <= least && most <= high {
			return []index.Expr{position}
		}
	}
	x := ev.value(v, at)
	limited := make([]index.Expr, 1)
	if x.varies {
		limited = make([]index.Expr, ev.lanes)
	}
	for lane := range limited {
		wide := ev.Arith(v).ToI64(ev.lane(x, lane))
		wide = ev.Op(loop.Min, ev.Op(loop.Max, wide, ev.Int(loop.I64, low)), ev.Int(loop.I64, high))
		limited[lane] = ev.Var(ev.Convert(loop.Index, wide), low, high)
	}
	return limited
}

// symbolic returns an integer value as an index expression, if it is plain arithmetic on indices.
func (ev *evaluation) symbolic(v *ir.Value, at []index.Expr) (position index.Expr, ok bool) {
	for v.Op.Kind() == ir.View {
		v, at = v.Args[0], ev.viewed(v, at)
	}
	if v.DType() != tensor.Int32 && v.DType() != tensor.Int64 {
		return position, false
	}
	switch v.Op {
	case ir.Constant:
		position = index.Const(tensors.Ints(v.Literal)[0])
	case ir.Iota:
		position = at[v.Axis]
	case ir.Param:
		return ev.symbolicParam(v)
	case ir.Convert:
		return ev.symbolic(v.Args[0], at)
	case ir.Add, ir.Sub, ir.Mul:
		// One argument must be a leaf, so that shared values can't make this search branch without end.
		if !slices.ContainsFunc(v.Args, isIndexLeaf) {
			return position, false
		}
		x, isIndex := ev.symbolic(v.Args[0], at)
		y, isAlsoIndex := ev.symbolic(v.Args[1], at)
		if position, ok = combineIndices(v.Op, x, y); !ok || !isIndex || !isAlsoIndex {
			return position, false
		}
	default:
		return position, false
	}
	low, high := position.Bounds()
	return position, -1<<31 <= low && high < 1<<31
}

func isIndexLeaf(v *ir.Value) bool {
	for v.Op.Kind() == ir.View || v.Op == ir.Mul && v.Args[1].Op == ir.Constant {
		v = v.Args[0]
	}
	return v.Op.Kind() == ir.Leaf
}

func (ev *evaluation) symbolicParam(v *ir.Value) (position index.Expr, ok bool) {
	operand := ev.params[v.Index]
	switch {
	case operand.Index != nil:
		return *operand.Index, true
	case v.Range != nil:
		return ev.Var(ev.Load(loop.Index, ev.Arith(v).place(operand, nil), 1), v.Range.Low, v.Range.High-1), true
	}
	return position, false
}

func combineIndices(op ir.Op, x, y index.Expr) (result index.Expr, ok bool) {
	switch {
	case op == ir.Add:
		return x.Add(y), true
	case op == ir.Sub:
		return x.Add(y.Times(-1)), true
	case x.IsConst():
		return y.Times(x.Offset), true
	}
	return x.Times(y.Offset), y.IsConst()
}

func (ev *evaluation) gather(v *ir.Value, at []index.Expr) value {
	x, indices := v.Args[0], v.Args[1:]
	end := v.Axis + indices[0].Rank()
	positions, varies := make([][]index.Expr, len(indices)), false
	for i, indexer := range indices {
		positions[i] = ev.positions(indexer, at[v.Axis:end], 0, x.Shape()[v.Axis+i]-1)
		varies = varies || len(positions[i]) > 1
	}
	source := func(lane int) []index.Expr {
		chosen := make([]index.Expr, len(positions))
		for i, perLane := range positions {
			chosen[i] = perLane[min(lane, len(perLane)-1)]
		}
		return slices.Concat(at[:v.Axis], chosen, at[end:])
	}
	if !varies {
		return ev.value(x, source(0))
	}
	return ev.perLane(ev.Arith(v), func(lane int) loop.Reg { return ev.value(x, atLane(source(lane), lane)).regs[0] })
}
