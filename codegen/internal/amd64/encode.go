package amd64

import (
	"encoding/binary"
	"math/bits"
)

// The general registers that have a fixed job.
const (
	rax = 0 // temporary
	rcx = 1
	rdx = 2 // temporary
	rsp = 4
	rbp = 5
	rsi = 6 // scratch memory
	rdi = 7 // the table of arguments
)

// The widths of a vector operand, in bytes.
const (
	xmm = 16
	ymm = 32
	zmm = 64
)

// operand is what a ModRM byte addresses: a register, or memory.
type operand struct {
	register     int // or the base, in memory
	inMemory     bool
	displacement int
	index, scale int  // scale is 0 if there is no index
	inPool       bool // displacement is an offset into the constant pool
}

func register(number int) operand { return operand{register: number} }

func memory(base, displacement int) operand {
	return operand{register: base, inMemory: true, displacement: displacement}
}

// assembler collects a kernel's bytes.
type assembler struct {
	code    []byte
	pool    []byte
	pooled  map[string]int
	poolUse []poolReference
}

// poolReference is a displacement that is relative to the end of its instruction.
type poolReference struct{ field, end, offset int }

func (a *assembler) bytes(values ...byte) { a.code = append(a.code, values...) }

func (a *assembler) int32(value int) {
	a.code = binary.LittleEndian.AppendUint32(a.code, uint32(value))
}

func imm32(value int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(value)) }

func fitsInt32(value int) bool { return value == int(int32(value)) }

func bit(set bool, position int) byte {
	if set {
		return 1 << position
	}
	return 0
}

// constant returns a vector in the pool.
func (a *assembler) constant(data []byte) operand {
	offset, known := a.pooled[string(data)]
	if !known {
		if a.pooled == nil {
			a.pooled = map[string]int{}
		}
		offset = len(a.pool)
		a.pooled[string(data)], a.pool = offset, append(a.pool, data...)
	}
	return operand{inMemory: true, inPool: true, displacement: offset}
}

// finish returns the code, followed by its constants.
func (a *assembler) finish() []byte {
	const breakpoint = 0xcc
	for len(a.pool) > 0 && len(a.code)%zmm != 0 {
		a.bytes(breakpoint)
	}
	for _, use := range a.poolUse {
		binary.LittleEndian.PutUint32(a.code[use.field:], uint32(len(a.code)+use.offset-use.end))
	}
	return append(a.code, a.pool...)
}

// modRM writes the bytes that follow an opcode. A short displacement counts in units of unit bytes.
func (a *assembler) modRM(reg int, rm operand, unit int, immediate []byte) {
	const needsSIB, relative, noIndex = 4, 5, 4
	field := func(mode, low int) { a.bytes(byte(mode<<6 | reg&7<<3 | low&7)) }
	switch {
	case !rm.inMemory:
		field(3, rm.register)
	case rm.inPool:
		field(0, relative)
		a.poolUse = append(a.poolUse, poolReference{len(a.code), len(a.code) + 4 + len(immediate), rm.displacement})
		a.int32(0)
	default:
		mode, short := 2, rm.displacement/unit
		if rm.displacement == 0 && rm.register&7 != rbp {
			mode = 0
		} else if rm.displacement%unit == 0 && short == int(int8(short)) {
			mode = 1
		}
		switch {
		case rm.scale != 0:
			field(mode, needsSIB)
			a.bytes(byte(bits.TrailingZeros(uint(rm.scale))<<6 | rm.index&7<<3 | rm.register&7))
		case rm.register&7 == rsp:
			field(mode, needsSIB)
			a.bytes(noIndex<<3 | rsp)
		default:
			field(mode, rm.register)
		}
		switch mode {
		case 1:
			a.bytes(byte(short))
		case 2:
			a.int32(rm.displacement)
		}
	}
	a.bytes(immediate...)
}

// general writes an instruction on general registers.
func (a *assembler) general(form generalForm, reg int, rm operand, immediate ...byte) {
	const rex = 0x40
	if form.digit != noDigit {
		reg = form.digit
	}
	if prefix := bit(form.wide, 3) | bit(reg >= 8, 2) | bit(rm.index >= 8, 1) | bit(rm.register >= 8, 0); prefix != 0 {
		a.bytes(rex | prefix)
	}
	a.bytes([]byte(form.opcode)...)
	a.modRM(reg, rm, 1, immediate)
}

// moveImmediate loads a constant without changing the flags.
func (a *assembler) moveImmediate(reg, value int) {
	if fitsInt32(value) {
		a.general(movImm, 0, register(reg), imm32(value)...)
		return
	}
	a.bytes(0x48|bit(reg >= 8, 0), byte(0xb8+reg&7))
	a.code = binary.LittleEndian.AppendUint64(a.code, uint64(value))
}

// vectorInstr is one use of a vectorForm.
type vectorInstr struct {
	form        vectorForm
	width       int
	reg, source int // the ModRM register and the one in the prefix; 0 if unused
	rm          operand
	immediate   []byte
	mask        int  // an AVX-512 mask register, or 0
	zeroing     bool // lanes outside the mask become zero
	evex        bool // use EVEX even where VEX could hold the operands
}

// vector writes an instruction with the shortest prefix that can hold it.
func (a *assembler) vector(in vectorInstr) {
	form, rm := in.form, in.rm
	extendsIndex := rm.index >= 8 || !rm.inMemory && rm.register >= 16
	inverted := ^(bit(in.reg&8 != 0, 7) | bit(extendsIndex, 6) | bit(rm.register&8 != 0, 5)) & 0xe0
	sourceAndPrefix := byte(^in.source&15)<<3 | form.prefix
	unit := 1
	switch {
	case in.evex || in.width == zmm || in.mask != 0 || max(in.reg, in.source, rm.register) >= 16:
		length := byte(bits.TrailingZeros(uint(in.width / xmm)))
		a.bytes(0x62, inverted|bit(in.reg < 16, 4)|form.table, bit(form.w != w0, 7)|sourceAndPrefix|4,
			bit(in.zeroing, 7)|length<<5|bit(in.source < 16, 3)|byte(in.mask))
		if unit = form.element; unit == 0 {
			unit = in.width
		}
	case form.table == map0F && form.w != w1 && inverted&0x60 == 0x60:
		a.bytes(0xc5, inverted&0x80|sourceAndPrefix|bit(in.width == ymm, 2))
	default:
		a.bytes(0xc4, inverted|form.table, bit(form.w == w1, 7)|sourceAndPrefix|bit(in.width == ymm, 2))
	}
	a.bytes(form.opcode)
	a.modRM(in.reg, rm, unit, in.immediate)
}

// op writes an unmasked vector instruction.
func (a *assembler) op(form vectorForm, width, reg, source int, rm operand, immediate ...byte) {
	a.vector(vectorInstr{form: form, width: width, reg: reg, source: source, rm: rm, immediate: immediate})
}

func (a *assembler) signExtendRax() { a.bytes(0x48, 0x99) }

// leave ends a kernel. Clearing the upper halves spares the caller's SSE code a stall.
func (a *assembler) leave() { a.bytes(0xc5, 0xf8, 0x77, 0xc3) }

// jump writes a conditional jump and returns the position of its displacement.
func (a *assembler) jump(c condition) int {
	a.bytes(0x0f, 0x80|byte(c))
	a.int32(0)
	return len(a.code) - 4
}

// align pads with instructions that do nothing.
func (a *assembler) align(boundary int) {
	nops := [...]string{"", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00",
		"\x66\x0f\x1f\x44\x00\x00", "\x0f\x1f\x80\x00\x00\x00\x00", "\x0f\x1f\x84\x00\x00\x00\x00\x00"}
	for len(a.code)%boundary != 0 {
		a.bytes([]byte(nops[min(boundary-len(a.code)%boundary, len(nops)-1)])...)
	}
}
