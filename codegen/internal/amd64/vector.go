package amd64

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

// The AVX-512 mask registers in use. Masks otherwise live in vectors, as on every other target.
const (
	comparisonMask = 1
	constantMask   = 2
)

var (
	floatForms = map[loop.Op]vectorForm{
		loop.Add: vaddps, loop.Sub: vsubps, loop.Mul: vmulps, loop.Div: vdivps, loop.Max: vmaxps, loop.Min: vminps,
	}
	integerForms = map[loop.Op]vectorForm{
		loop.Add: vpaddd, loop.Sub: vpsubd, loop.Mul: vpmulld, loop.Max: vpmaxsd, loop.Min: vpminsd,
	}
	bitForms    = map[loop.Op]vectorForm{loop.And: vandps, loop.Or: vorps, loop.Xor: vxorps}
	shiftDigits = map[loop.Op]int{
		loop.ShiftLeft: digitShiftLeft, loop.ShiftRight: digitShiftRightArithmetic,
		loop.ShiftRightUnsigned: digitShiftRightLogical,
	}
	// Each mode also suppresses the inexact exception.
	roundingModes = map[loop.Op]byte{loop.Round: 8, loop.Floor: 9, loop.Ceil: 10}
	unpackForms   = map[loop.Elem]vectorForm{
		loop.Int8: vpmovsxbd, loop.Uint8: vpmovzxbd, loop.Int16: vpmovsxwd, loop.Uint16: vpmovzxwd,
	}
)

// sized adapts a packed-single form to a float kind.
func (e *emitter) sized(form vectorForm, kind loop.Kind) (vectorForm, int) {
	if kind == loop.F64 {
		return form.scalarDouble(), xmm
	}
	return form, e.width
}

// arithmetic emits an op whose result is in a vector register.
func (e *emitter) arithmetic(in *regalloc.Instr) {
	kind, dst, x := in.Dst.Value.Kind, int(in.Dst.Register), int(in.Args[0].Register)
	switch in.Op {
	case loop.Move:
		e.moveVector(in.Dst, in.Args[0])
	case loop.MulAdd:
		e.mulAdd(in)
	case loop.Select:
		e.blend(in)
	case loop.Sqrt:
		if kind == loop.F64 {
			e.op(vsqrtps.scalarDouble(), xmm, dst, x, register(x))
		} else {
			e.op(vsqrtps, e.width, dst, 0, register(x))
		}
	case loop.Floor, loop.Ceil, loop.Round:
		if kind == loop.F64 {
			e.op(vroundsd, xmm, dst, x, register(x), roundingModes[in.Op])
		} else {
			e.op(vroundps, e.width, dst, 0, register(x), roundingModes[in.Op])
		}
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		count, _ := immediate(in.Args[1])
		e.op(vpshiftd, e.width, shiftDigits[in.Op], dst, register(x), byte(count))
	case loop.Swap:
		e.swap(dst, x, in.Imm)
	case loop.Spread:
		e.spread(dst, x, in.Imm)
	case loop.Pack:
		e.pack(dst, x, in.Elem.Size())
	case loop.Unpack:
		e.op(unpackForms[in.Elem], e.width, dst, 0, register(x))
	default:
		e.binary(in)
	}
}

func (e *emitter) zero(vector int) { e.op(vxorps, xmm, vector, vector, register(vector)) }

func (e *emitter) moveVector(to, from regalloc.Operand) {
	switch {
	case to.Where == regalloc.InSlot:
		e.op(vmovupsStore, e.width, int(from.Register), 0, e.operand(to))
	case from.Where == regalloc.AtOrigin && slices.Equal(from.Value.Bits, []uint64{0}):
		e.zero(int(to.Register))
	case e.operand(from) != e.operand(to):
		e.op(vmovups, e.width, int(to.Register), 0, e.operand(from))
	}
}

func (e *emitter) binary(in *regalloc.Instr) {
	x, y := e.operand(in.Args[0]), e.operand(in.Args[1])
	if x.inMemory { // only where the op commutes
		x, y = y, x
	}
	form, onBits := bitForms[in.Op]
	width := e.width
	switch kind := in.Dst.Value.Kind; {
	case onBits:
	case kind.IsFloat():
		form, width = e.sized(floatForms[in.Op], kind)
	default:
		form = integerForms[in.Op]
	}
	e.op(form, width, int(in.Dst.Register), x.register, y)
}

// mulAdd picks the form that overwrites whichever argument shares the result's register.
func (e *emitter) mulAdd(in *regalloc.Instr) {
	dst, x, y, addend := e.operand(in.Dst), e.operand(in.Args[0]), e.operand(in.Args[1]), e.operand(in.Args[2])
	if x.inMemory || y == dst {
		x, y = y, x
	}
	emit := func(form vectorForm, source, rm operand) {
		form, width := e.sized(form, in.Dst.Value.Kind)
		e.op(form, width, dst.register, source.register, rm)
	}
	switch {
	case addend == dst:
		emit(vfmadd231ps, x, y)
	case x == dst && y.inMemory:
		emit(vfmadd132ps, addend, y)
	case x == dst:
		emit(vfmadd213ps, y, addend)
	default:
		e.moveVector(in.Dst, in.Args[2])
		emit(vfmadd231ps, x, y)
	}
}

func (e *emitter) compare(in *regalloc.Instr) {
	kind, dst := in.Args[0].Value.Kind, int(in.Dst.Register)
	if kind.IsInteger() {
		e.test(in)
		e.general(setcc(conditions[in.Cond]), 0, register(rax))
		e.general(movzxb, rax, register(rax))
		e.general(neg, 0, register(rax))
		e.spreadGeneral(dst, rax)
		return
	}
	x, y := e.operand(in.Args[0]), e.operand(in.Args[1])
	comparison := vectorInstr{form: vpcmpeqd, width: e.width, reg: dst, source: x.register, rm: y}
	if kind.IsFloat() {
		comparison.form, comparison.width = e.sized(vcmpps, kind)
		comparison.immediate = []byte{[...]byte{loop.Equal: 0, loop.Less: 1, loop.LessEqual: 2}[in.Cond]}
	} else if in.Cond == loop.Less {
		comparison.form, comparison.source, comparison.rm = vpcmpgtd, y.register, x
	}
	if e.width == zmm {
		comparison.reg, comparison.evex = comparisonMask, true
	}
	e.vector(comparison)
	if e.width == zmm {
		e.op(vpmovm2d, zmm, dst, 0, register(comparisonMask))
	}
	if kind == loop.F64 {
		e.spreadFirst(dst)
	}
}

// setLaneMask loads the mask register for constant masks.
func (e *emitter) setLaneMask(bits int) {
	if e.laneMask != bits || bits == 0 {
		e.moveImmediate(rax, bits)
		e.op(kmovw, xmm, constantMask, 0, register(rax))
		e.laneMask = bits
	}
}

func (e *emitter) blend(in *regalloc.Instr) {
	mask, isConstant := in.Args[0], in.Args[0].Where == regalloc.AtOrigin
	lanes := 0
	for lane, bits := range mask.Value.Bits {
		lanes |= int(bits&1) << lane
	}
	blend := vectorInstr{
		width: e.width, reg: int(in.Dst.Register), source: int(in.Args[2].Register), rm: e.operand(in.Args[1]),
	}
	switch {
	case e.width == ymm && isConstant:
		blend.form, blend.immediate = vblendps, []byte{byte(lanes)}
	case e.width == ymm:
		blend.form, blend.immediate = vblendvps, []byte{mask.Register << 4}
	case isConstant:
		e.setLaneMask(lanes)
		blend.form, blend.mask = vblendmps, constantMask
	default:
		e.op(vpmovd2m, zmm, comparisonMask, 0, e.operand(mask))
		blend.form, blend.mask = vblendmps, comparisonMask
	}
	e.vector(blend)
}

// Shuffle controls that choose, for each of four positions, one of four sources.
const (
	swapNeighbours = 0b10_11_00_01
	swapPairs      = 0b01_00_11_10
	repeatOne      = 0b01_01_01_01 // times the source
	firstAndThird  = 0b00_00_10_00
	firstAndLast   = 0b00_00_11_00
)

func (e *emitter) swap(dst, x, distance int) {
	switch {
	case distance == 1:
		e.op(vpermilps, e.width, dst, 0, register(x), swapNeighbours)
	case distance == 2:
		e.op(vpermilps, e.width, dst, 0, register(x), swapPairs)
	case e.width == ymm:
		e.op(vperm2f128, ymm, dst, x, register(x), 0x01)
	case distance == 4:
		e.op(vshuff32x4, zmm, dst, x, register(x), swapNeighbours)
	default:
		e.op(vshuff32x4, zmm, dst, x, register(x), swapPairs)
	}
}

func (e *emitter) spread(dst, x, lane int) {
	if lane == 0 {
		e.op(vbroadcastss, e.width, dst, 0, register(x))
		return
	}
	e.op(vpermilps, e.width, dst, 0, register(x), byte(lane%4*repeatOne))
	if e.width == ymm {
		e.op(vperm2f128, ymm, dst, dst, register(dst), byte(lane/4*0x11))
	} else {
		e.op(vshuff32x4, zmm, dst, dst, register(dst), byte(lane/4*repeatOne))
	}
}

func (e *emitter) pack(dst, x, size int) {
	if e.width == zmm {
		e.op([...]vectorForm{1: vpmovdb, 2: vpmovdw}[size], zmm, x, 0, register(dst))
		return
	}
	// Each half gathers its own bytes, repeated to fill it; then the halves are brought together.
	control := make([]byte, ymm)
	for i := range control {
		control[i] = byte(i/size%4*4 + i%size)
	}
	e.op(vpshufb, ymm, dst, x, e.constant(control))
	e.op(vpermq, ymm, dst, 0, register(dst), firstAndThird)
	if size == 1 {
		e.op(vpermilps, xmm, dst, 0, register(dst), firstAndLast)
	}
}
