package arm64

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

// byKind holds an op's forms.
type byKind map[loop.Kind]form

func anyKind(f form) byKind { return byKind{loop.F32: f, loop.F64: f, loop.I32: f, loop.Mask: f} }

var (
	vectorForms = map[loop.Op]byKind{
		loop.Add:   {loop.F32: fadd4s, loop.F64: faddD, loop.I32: add4s},
		loop.Sub:   {loop.F32: fsub4s, loop.F64: fsubD, loop.I32: sub4s},
		loop.Mul:   {loop.F32: fmul4s, loop.F64: fmulD, loop.I32: mul4s},
		loop.Max:   {loop.F32: fmax4s, loop.F64: fmaxD, loop.I32: smax4s},
		loop.Min:   {loop.F32: fmin4s, loop.F64: fminD, loop.I32: smin4s},
		loop.Div:   {loop.F32: fdiv4s, loop.F64: fdivD},
		loop.Sqrt:  {loop.F32: fsqrt4s, loop.F64: fsqrtD},
		loop.Floor: {loop.F32: frintm4s, loop.F64: frintmD},
		loop.Ceil:  {loop.F32: frintp4s, loop.F64: frintpD},
		loop.Round: {loop.F32: frintn4s, loop.F64: frintnD},
		loop.And:   anyKind(and16b),
		loop.Or:    anyKind(orr16b),
		loop.Xor:   anyKind(eor16b),
	}
	// comparisonForms take their arguments in reverse.
	comparisonForms = map[loop.Cond]byKind{
		loop.Equal:     {loop.F32: fcmeq4s, loop.F64: fcmeqD, loop.I32: cmeq4s},
		loop.Less:      {loop.F32: fcmgt4s, loop.F64: fcmgtD, loop.I32: cmgt4s},
		loop.LessEqual: {loop.F32: fcmge4s, loop.F64: fcmgeD},
	}
	unpackForms = map[loop.Elem][]form{
		loop.Int8: {sxtl8h, sxtl4s}, loop.Uint8: {uxtl8h, uxtl4s}, loop.Int16: {sxtl4s}, loop.Uint16: {uxtl4s},
	}
	packForms = map[int][]form{1: {xtn4h, xtn8b}, 2: {xtn4h}} // by the element's size
)

// vector emits an op whose result is in a vector register.
func (e *emitter) vector(in *regalloc.Instr) {
	dst, x, y, _ := registers(in)
	switch in.Op {
	case loop.Move:
		if in.Dst.Where == regalloc.InSlot {
			base, displacement := e.home(in.Dst)
			e.access(strQ, x, base, displacement)
		} else {
			e.fetchVector(dst, in.Args[0])
		}
	case loop.MulAdd, loop.MulAddLane:
		e.mulAdd(in)
	case loop.Select:
		e.blend(in)
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		count, _ := immediate(in.Args[1])
		e.shift(in.Op, dst, x, count)
	case loop.Swap:
		if in.Imm == 1 {
			e.op(rev64, dst, x, 0)
		} else {
			e.op(extHalf, dst, x, x)
		}
	case loop.Spread:
		e.spread(dst, x, in.Imm)
	case loop.Pack:
		e.chain(packForms[in.Elem.Size()], dst, x)
	case loop.Unpack:
		e.chain(unpackForms[in.Elem], dst, x)
	default:
		e.op(vectorForms[in.Op][in.Dst.Value.Kind], dst, x, y)
	}
}

// chain applies each form to the result of the one before.
func (e *emitter) chain(forms []form, dst, x int) {
	for _, f := range forms {
		e.op(f, dst, x, 0)
		x = dst
	}
}

func (e *emitter) fetchVector(dst int, from regalloc.Operand) {
	switch {
	case from.Where == regalloc.InRegister:
		e.copyVector(dst, int(from.Register))
	case slices.Equal(from.Value.Bits, []uint64{0}):
		e.op(moviZero, dst, 0, 0)
	default:
		base, displacement := e.home(from)
		e.access(ldrQ, dst, base, displacement)
	}
}

// startingFrom serves an instruction that changes its result's register in place. That register first gets
// the value initial. If that would spoil an argument, the work is done in the spare register.
func (e *emitter) startingFrom(initial regalloc.Operand, dst int, arguments []int, change func(register int)) {
	register, isThere := dst, initial.Where == regalloc.InRegister && int(initial.Register) == dst
	if !isThere && slices.Contains(arguments, dst) {
		register = spareVector
	}
	e.fetchVector(register, initial)
	change(register)
	e.copyVector(dst, register)
}

func (e *emitter) mulAdd(in *regalloc.Instr) {
	dst, x, y, addend := registers(in)
	if in.Dst.Value.Kind == loop.F64 {
		e.op3(fmaddD, dst, x, y, addend)
		return
	}
	e.startingFrom(in.Args[2], dst, []int{x, y}, func(sum int) {
		if in.Op == loop.MulAddLane {
			e.mulAddLane(sum, x, y, in.Imm)
		} else {
			e.op(fmla4s, sum, x, y)
		}
	})
}

func (e *emitter) blend(in *regalloc.Instr) {
	switch dst, mask, x, y := registers(in); {
	case in.Args[0].Where == regalloc.AtOrigin:
		lane := onlyLane(in.Args[0].Value)
		e.startingFrom(in.Args[2], dst, []int{x}, func(register int) { e.insert(register, lane, x, lane) })
	case dst == x:
		e.op(bif, dst, y, mask)
	case dst == y:
		e.op(bit, dst, x, mask)
	default:
		e.copyVector(dst, mask)
		e.op(bsl, dst, x, y)
	}
}

func (e *emitter) shift(op loop.Op, dst, x, count int) {
	switch {
	case op == loop.ShiftLeft || count == 0: // no shift to the right can be by 0
		e.op(shl4s, dst, x, count)
	case op == loop.ShiftRight:
		e.op(sshr4s, dst, x, 32-count)
	default:
		e.op(ushr4s, dst, x, 32-count)
	}
}

func (e *emitter) compare(in *regalloc.Instr) {
	dst, x, y, _ := registers(in)
	kind := in.Args[0].Value.Kind
	if kind.IsInteger() {
		e.test(in)
		e.conditional(csinv, conditions[in.Cond]^1, temporary, zeroRegister, zeroRegister)
		e.op(dupGeneral, dst, temporary, 0)
		return
	}
	if e.op(comparisonForms[in.Cond][kind], dst, y, x); kind == loop.F64 {
		e.spread(dst, dst, 0)
	}
}
