package arm64

import (
	"math/bits"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

var (
	generalForms = map[loop.Op]form{
		loop.Add: add, loop.Sub: sub, loop.Div: sdiv, loop.DivUnsigned: udiv, loop.And: and, loop.Or: orr, loop.Xor: eor,
		loop.ShiftLeft: lslv, loop.ShiftRight: asrv, loop.ShiftRightUnsigned: lsrv,
	}
	inputRegisters = map[loop.Origin]int{loop.Scratch: scratchPointer, loop.Begin: beginTask, loop.End: endTask}
)

// scalar emits an op whose result is in a general register.
func (e *emitter) scalar(in *regalloc.Instr) {
	dst, x, y, z := registers(in)
	if value, isConstant := immediate(in.Args[1]); isConstant {
		e.withConstant(in.Op, dst, x, value)
		return
	}
	switch in.Op {
	case loop.Move:
		e.moveGeneral(in.Dst, in.Args[0])
	case loop.Offset:
		e.offset(dst, x, y, in.Imm)
	case loop.Mul:
		e.op3(madd, dst, x, y, zeroRegister)
	case loop.Max:
		e.op(subs, zeroRegister, x, y)
		e.conditional(csel, greater, dst, x, y)
	case loop.Min:
		e.op(subs, zeroRegister, x, y)
		e.conditional(csel, less, dst, x, y)
	case loop.Select:
		e.op(smovFirst, temporary, x, 0)
		e.op(subs, zeroRegister, temporary, zeroRegister)
		e.conditional(csel, notEqual, dst, y, z)
	default:
		e.op(generalForms[in.Op], dst, x, y)
	}
}

// withConstant emits an op whose second argument isImmediate accepted.
func (e *emitter) withConstant(op loop.Op, dst, x, value int) {
	const lastBit = 63
	switch op {
	case loop.Add:
		e.addConstant(dst, x, value)
	case loop.Sub:
		e.addConstant(dst, x, -value)
	case loop.And:
		e.op3(ubfm, dst, x, 0, bits.Len(uint(value))-1)
	case loop.ShiftLeft:
		e.op3(ubfm, dst, x, -value&lastBit, lastBit-value)
	case loop.ShiftRight:
		e.op3(sbfm, dst, x, value, lastBit)
	default:
		e.op3(ubfm, dst, x, value, lastBit)
	}
}

func (e *emitter) moveGeneral(to, from regalloc.Operand) {
	dst := int(to.Register)
	value, isConstant := immediate(from)
	switch input, isInput := inputRegisters[from.Value.Origin]; {
	case to.Where == regalloc.InSlot:
		base, displacement := e.home(to)
		e.access(strX, int(from.Register), base, displacement)
	case from.Where == regalloc.InRegister:
		e.copyGeneral(dst, int(from.Register))
	case isConstant:
		e.moveImmediate(dst, value)
	case isInput:
		e.copyGeneral(dst, input)
	default:
		base, displacement := e.home(from)
		e.access(ldrX, dst, base, displacement)
	}
}

func (e *emitter) offset(dst, pointer, count, bytes int) {
	shift := bits.TrailingZeros(uint(bytes))
	switch bytes >> shift {
	case 1:
		e.op3(add, dst, pointer, count, shift)
	case -1:
		e.op3(sub, dst, pointer, count, shift)
	default:
		e.moveImmediate(temporary, bytes)
		e.op3(madd, dst, count, temporary, pointer)
	}
}

// test compares two scalar integers.
func (e *emitter) test(in *regalloc.Instr) {
	_, x, y, _ := registers(in)
	if value, isConstant := immediate(in.Args[1]); isConstant {
		e.arithmetic(subsImm, addsImm, zeroRegister, x, value)
	} else {
		e.op(subs, zeroRegister, x, y)
	}
}

type conversion struct {
	op       loop.Op
	from, to loop.Kind
}

// conversionForms lists the conversions that change bits, or move them to another class of register.
var conversionForms = map[conversion]form{
	{loop.Bitcast, loop.I64, loop.F64}: fmovDX,
	{loop.Bitcast, loop.F64, loop.I64}: fmovXD,
	{loop.Convert, loop.I32, loop.F32}: scvtf4s,
	{loop.Convert, loop.F32, loop.I32}: fcvtzs4s,
	{loop.Convert, loop.I32, loop.I64}: smovFirst,
	{loop.Convert, loop.I64, loop.I32}: dupGeneral,
	{loop.Convert, loop.F32, loop.F64}: fcvtDS,
	{loop.Convert, loop.F64, loop.F32}: fcvtSD,
	{loop.Convert, loop.F64, loop.I64}: fcvtzsXD,
	{loop.Convert, loop.I64, loop.F64}: scvtfDX,
	{loop.Convert, loop.I64, loop.F32}: scvtfSX,
}

func (e *emitter) convert(in *regalloc.Instr) {
	dst, x, _, _ := registers(in)
	c := conversion{in.Op, in.Args[0].Value.Kind, in.Dst.Value.Kind}
	switch f, changes := conversionForms[c]; {
	case changes:
		if e.op(f, dst, x, 0); c.to == loop.F32 && !c.from.IsVector() {
			e.spread(dst, dst, 0)
		}
	case c.to.IsInteger():
		e.copyGeneral(dst, x)
	default:
		e.copyVector(dst, x)
	}
}
