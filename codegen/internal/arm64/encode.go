package arm64

import "encoding/binary"

// How far the fields of instructions reach.
const (
	minUnscaled, maxUnscaled = -256, 255
	imm12Values              = 1 << 12
	conditionalReach         = 1 << 18 // words
)

// assembler collects a kernel's instructions. None of its methods changes the flags unless asked to.
type assembler struct{ words []form }

func (a *assembler) word(w form) { a.words = append(a.words, w) }

func (a *assembler) bytes() []byte {
	code := make([]byte, 0, 4*len(a.words))
	for _, w := range a.words {
		code = binary.LittleEndian.AppendUint32(code, uint32(w))
	}
	return code
}

// align pads to 16 bytes.
func (a *assembler) align() {
	for len(a.words)%4 != 0 {
		a.word(nop)
	}
}

// with fills in a field that starts at a bit.
func (f form) with(value, position int) form { return f | form(value)<<position }

// op writes an instruction on registers. Arguments that it lacks are 0.
func (a *assembler) op(f form, dst, x, y int) { a.word(f.with(dst, 0).with(x, 5).with(y, 16)) }

// op3 is op for an instruction with one more field: an addend, a shift, or the last bit of a bit field.
func (a *assembler) op3(f form, dst, x, y, z int) { a.op(f.with(z, 10), dst, x, y) }

func (a *assembler) conditional(f form, c condition, dst, x, y int) {
	a.op(f.with(int(c), 12), dst, x, y)
}

func (a *assembler) mulAddLane(dst, x, y, lane int) {
	a.op(fmlaLane.with(lane&1, 21).with(lane>>1, 11), dst, x, y)
}

func (a *assembler) spread(dst, x, lane int) { a.op(dupLane.with(lane, 19), dst, x, 0) }

func (a *assembler) insert(dst, dstLane, x, xLane int) {
	a.op(insLane.with(dstLane, 19).with(xLane, 13), dst, x, 0)
}

func (a *assembler) copyGeneral(dst, x int) {
	if dst != x {
		a.op(orr, dst, zeroRegister, x)
	}
}

func (a *assembler) copyVector(dst, x int) {
	if dst != x {
		a.op(orr16b, dst, x, x)
	}
}

// moveImmediate builds a constant 16 bits at a time, from all zeros or all ones as its sign suggests.
func (a *assembler) moveImmediate(dst, value int) {
	const ones = 0xffff
	next, blank := movz, 0
	if value < 0 {
		next, blank = movn, ones
	}
	for part := range 4 {
		bits := value >> (16 * part) & ones
		if bits == blank && (part > 0 || value != 0 && value != -1) {
			continue
		}
		if next == movn {
			bits ^= ones
		}
		a.word(next.with(dst, 0).with(bits, 5).with(part, 21))
		next = movk
	}
}

// fitsArithmetic reports whether an addition or a comparison can hold a constant.
func fitsArithmetic(value int) bool {
	return value >= 0 && (value < imm12Values || value%imm12Values == 0 && value/imm12Values < imm12Values)
}

// arithmetic applies one of two opposite forms, for a constant that fits either as it is or negated.
func (a *assembler) arithmetic(plain, negated form, dst, x, value int) {
	if value < 0 {
		plain, value = negated, -value
	}
	if value >= imm12Values {
		plain, value = plain.with(1, 22), value/imm12Values
	}
	a.op(plain.with(value, 10), dst, x, 0)
}

// addConstant may use the temporary register.
func (a *assembler) addConstant(dst, x, value int) {
	if fitsArithmetic(value) || fitsArithmetic(-value) {
		a.arithmetic(addImm, subImm, dst, x, value)
		return
	}
	a.moveImmediate(temporary, value)
	a.op(add, dst, x, temporary)
}

// access loads or stores at any displacement. One that is out of reach takes the temporary register.
func (a *assembler) access(f memoryForm, register, base, displacement int) {
	const scaledVariant, indexedVariant = 0x01000000, 0x00206800
	switch steps := displacement / f.size; {
	case displacement >= 0 && displacement%f.size == 0 && steps < imm12Values:
		a.op((f.unscaled|scaledVariant).with(steps, 10), register, base, 0)
	case minUnscaled <= displacement && displacement <= maxUnscaled:
		a.op(f.unscaled.with(displacement&0x1ff, 12), register, base, 0)
	default:
		a.moveImmediate(temporary, displacement)
		a.op(f.unscaled|indexedVariant, register, base, temporary)
	}
}

// jump writes a conditional jump, and returns the position of the word that is still to be aimed.
func (a *assembler) jump(c condition, far bool) int {
	if far {
		const overNext = 2
		a.word(branchIf.with(int(c^1), 0).with(overNext, 5))
		a.word(branch)
	} else {
		a.word(branchIf.with(int(c), 0))
	}
	return len(a.words) - 1
}

// aim completes a jump. That of a kernel too long for it is garbage, which the caller must discard.
func (a *assembler) aim(at, target int) {
	if distance := target - at; a.words[at] == branch {
		a.words[at] = branch.with(distance&(1<<26-1), 0)
	} else {
		a.words[at] = a.words[at].with(distance&(1<<19-1), 5)
	}
}
