package amd64

import (
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

var (
	twoOperandForms = map[loop.Op]struct{ plain, withImmediate generalForm }{
		loop.Add: {add, addImm}, loop.Sub: {sub, subImm}, loop.Mul: {imul, imulImm},
		loop.And: {and, andImm}, loop.Or: {or, orImm}, loop.Xor: {xor, xorImm},
	}
	scalarShiftForms = map[loop.Op]struct {
		plain         vectorForm
		withImmediate generalForm
	}{loop.ShiftLeft: {shlx, shlImm}, loop.ShiftRight: {sarx, sarImm}, loop.ShiftRightUnsigned: {shrx, shrImm}}
)

func (e *emitter) copyGeneral(to, from int) {
	if to != from {
		e.general(mov, to, register(from))
	}
}

// scalar emits an op whose result is in a general register.
func (e *emitter) scalar(in *regalloc.Instr) {
	dst, x, y := int(in.Dst.Register), int(in.Args[0].Register), int(in.Args[1].Register)
	switch in.Op {
	case loop.Move:
		e.moveGeneral(in.Dst, in.Args[0])
	case loop.Offset:
		e.offset(dst, x, y, in.Imm)
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		if count, ok := immediate(in.Args[1]); ok {
			e.copyGeneral(dst, x)
			e.general(scalarShiftForms[in.Op].withImmediate, 0, register(dst), byte(count))
		} else {
			e.op(scalarShiftForms[in.Op].plain, xmm, dst, y, register(x))
		}
	case loop.Div:
		e.copyGeneral(rax, x)
		e.signExtendRax()
		e.general(idiv, 0, register(y))
		e.copyGeneral(dst, rax)
	case loop.DivUnsigned:
		e.copyGeneral(rax, x)
		e.moveImmediate(rdx, 0)
		e.general(div, 0, register(y))
		e.copyGeneral(dst, rax)
	case loop.Max:
		e.general(cmp, x, register(y))
		e.pick(greater, dst, x, y)
	case loop.Min:
		e.general(cmp, x, register(y))
		e.pick(less, dst, x, y)
	case loop.Select:
		e.op(vmovdOut, xmm, x, 0, register(rax))
		e.general(test32, rax, register(rax))
		e.pick(notEqual, dst, y, int(in.Args[2].Register))
	default:
		e.twoOperand(in)
	}
}

func (e *emitter) moveGeneral(to, from regalloc.Operand) {
	switch value, isConstant := immediate(from); {
	case isConstant:
		e.moveImmediate(int(to.Register), value)
	case to.Where == regalloc.InSlot:
		e.general(movStore, int(from.Register), e.operand(to))
	case e.operand(from) != e.operand(to):
		e.general(mov, int(to.Register), e.operand(from))
	}
}

func (e *emitter) offset(dst, pointer, count, bytes int) {
	switch {
	case bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8:
	case fitsInt32(bytes):
		e.general(imulImm, rax, register(count), imm32(bytes)...)
		count, bytes = rax, 1
	default:
		e.moveImmediate(rax, bytes)
		e.general(imul, rax, register(count))
		count, bytes = rax, 1
	}
	e.general(lea, dst, operand{register: pointer, inMemory: true, index: count, scale: bytes})
}

// pick sets dst to x if the flags meet the condition, and otherwise to y.
func (e *emitter) pick(c condition, dst, x, y int) {
	if dst == x {
		e.general(cmov(c^1), dst, register(y))
		return
	}
	e.copyGeneral(dst, y)
	e.general(cmov(c), dst, register(x))
}

func (e *emitter) twoOperand(in *regalloc.Instr) {
	forms := twoOperandForms[in.Op]
	dst, x, y := int(in.Dst.Register), int(in.Args[0].Register), int(in.Args[1].Register)
	value, isConstant := immediate(in.Args[1])
	switch {
	case isConstant && in.Op == loop.Mul:
		e.general(imulImm, dst, register(x), imm32(value)...)
	case isConstant && in.Op == loop.Add:
		e.general(lea, dst, memory(x, value))
	case isConstant:
		e.copyGeneral(dst, x)
		e.general(forms.withImmediate, 0, register(dst), imm32(value)...)
	case dst != y || dst == x:
		e.copyGeneral(dst, x)
		e.general(forms.plain, dst, register(y))
	case in.Op == loop.Sub:
		e.general(neg, 0, register(dst))
		e.general(add, dst, register(x))
	default:
		e.general(forms.plain, dst, register(x))
	}
}

// test compares two scalar integers.
func (e *emitter) test(in *regalloc.Instr) {
	if value, isConstant := immediate(in.Args[1]); isConstant {
		e.general(cmpImm, 0, e.operand(in.Args[0]), imm32(value)...)
	} else {
		e.general(cmp, int(in.Args[0].Register), e.operand(in.Args[1]))
	}
}

// spreadGeneral makes the low half of a general register a uniform vector.
func (e *emitter) spreadGeneral(dst, from int) {
	e.op(vmovdIn, xmm, dst, 0, register(from))
	e.spreadFirst(dst)
}

func (e *emitter) spreadFirst(vector int) { e.op(vbroadcastss, e.width, vector, 0, register(vector)) }

func (e *emitter) convert(in *regalloc.Instr) {
	type conversion struct {
		op       loop.Op
		from, to loop.Kind
	}
	dst, x := int(in.Dst.Register), int(in.Args[0].Register)
	switch c := (conversion{in.Op, in.Args[0].Value.Kind, in.Dst.Value.Kind}); c {
	case conversion{loop.Bitcast, loop.I64, loop.F64}:
		e.op(vmovqIn, xmm, dst, 0, register(x))
	case conversion{loop.Bitcast, loop.F64, loop.I64}:
		e.op(vmovqOut, xmm, x, 0, register(dst))
	case conversion{loop.Convert, loop.I32, loop.F32}:
		e.op(vcvtdq2ps, e.width, dst, 0, register(x))
	case conversion{loop.Convert, loop.F32, loop.I32}:
		e.op(vcvttps2dq, e.width, dst, 0, register(x))
	case conversion{loop.Convert, loop.I32, loop.I64}:
		e.op(vmovdOut, xmm, x, 0, register(rax))
		e.general(movsxd, dst, register(rax))
	case conversion{loop.Convert, loop.I64, loop.I32}:
		e.spreadGeneral(dst, x)
	case conversion{loop.Convert, loop.F32, loop.F64}:
		e.op(vcvtss2sd, xmm, dst, x, register(x))
	case conversion{loop.Convert, loop.F64, loop.F32}:
		e.op(vcvtsd2ss, xmm, dst, x, register(x))
		e.spreadFirst(dst)
	case conversion{loop.Convert, loop.F64, loop.I64}:
		e.op(vcvttsd2si, xmm, dst, 0, register(x))
	case conversion{loop.Convert, loop.I64, loop.F64}:
		e.zero(dst) // the conversion would otherwise wait for the register's last writer
		e.op(vcvtsi2sd, xmm, dst, dst, register(x))
	case conversion{loop.Convert, loop.I64, loop.F32}:
		e.zero(dst)
		e.op(vcvtsi2ss, xmm, dst, dst, register(x))
		e.spreadFirst(dst)
	default: // the bits stay as they are
		if c.to.IsInteger() {
			e.copyGeneral(dst, x)
		} else {
			e.moveVector(in.Dst, in.Args[0])
		}
	}
}
