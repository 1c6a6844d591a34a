package ptx

import (
	"fmt"
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// pointer computes an Add or an Offset. A constant costs nothing: it rides along until the access.
func (t *translator) pointer(in *loop.Instr, base, by operand) operand {
	if in.Op == loop.Add {
		base.bits += by.bits
		return base
	}
	var sum operand
	switch {
	case base.space == shared:
		sum = t.compute(bits32, "mad.lo.s32 $, $, $, $", by, word(in.Imm), base)
	case fitsWord(in.Imm):
		sum = t.compute(bits64, "mad.wide.s32 $, $, $, $", by, word(in.Imm), base)
	default:
		wide := t.compute(bits64, "cvt.s64.s32 $, $", t.register(by))
		sum = t.compute(bits64, "mad.lo.s64 $, $, $, $", wide, constant(bits64, uint64(in.Imm)), base)
	}
	base.register = sum.register
	return base
}

func fitsWord(value int) bool { return math.MinInt32 <= value && value <= math.MaxInt32 }

// address returns a pointer plus some bytes, in a form that an access can take.
func (t *translator) address(pointer operand, displacement int) operand {
	if pointer.bits += uint64(displacement); !fitsWord(int(pointer.bits)) {
		sum := t.compute(bits64, "add.s64 $, $, $", pointer, constant(bits64, pointer.bits))
		pointer.register, pointer.bits = sum.register, 0
	}
	return pointer
}

var (
	loadNames  = [...]string{global: "ld.global", readOnly: "ld.global.nc", shared: "ld.shared"}
	storeNames = [...]string{global: "st.global", shared: "st.shared"}
	elemTypes  = [...]string{
		loop.Bits32: ".b32", loop.Bits64: ".b64", loop.Int8: ".s8", loop.Uint8: ".u8", loop.Int16: ".s16", loop.Uint16: ".u16",
	}
)

// access returns the type of a Load or Store, and the gaps for its values.
func access(in *loop.Instr) (suffix, gaps string) {
	switch in.Lanes {
	case 0:
		return elemTypes[in.Elem], "$"
	case 1:
		return ".b32", "$"
	case 2:
		return ".v2.b32", "{$, $}"
	}
	return ".v4.b32", "{$, $, $, $}"
}

func (t *translator) load(in *loop.Instr) (result vector) {
	from, loaded := t.address(t.values[in.Args[0]][0], in.Imm), make([]operand, max(in.Lanes, 1))
	for lane := range loaded {
		loaded[lane] = t.newRegister(classOf(t.kernel.Kind(in.Dst)))
	}
	suffix, gaps := access(in)
	t.define(len(loaded), loadNames[from.space]+suffix+" "+gaps+", &", append(loaded, from)...)
	for lane := range result {
		result[lane] = loaded[lane%len(loaded)]
	}
	return result
}

func (t *translator) store(in *loop.Instr) {
	operands := []operand{t.address(t.values[in.Args[0]][0], in.Imm)}
	for _, x := range t.values[in.Args[1]][:max(in.Lanes, 1)] {
		operands = append(operands, t.register(x))
	}
	suffix, gaps := access(in)
	t.effect(storeNames[operands[0].space]+suffix+" &, "+gaps, operands...)
}

func (t *translator) pack(elem loop.Elem, x vector) (packed vector) {
	width := 8 * elem.Size()
	for lane, part := range x {
		if into, position := &packed[lane*width/32], lane*width%32; position == 0 {
			*into = part
		} else {
			*into = t.compute(bits32, "bfi.b32 $, $, $, $, $", part, *into, word(position), word(width))
		}
	}
	return packed
}

func (t *translator) unpack(elem loop.Elem, packed vector) (x vector) {
	width, name := 8*elem.Size(), "bfe.u32"
	if elem == loop.Int8 || elem == loop.Int16 {
		name = "bfe.s32"
	}
	for lane := range x {
		x[lane] = t.compute(bits32, name+" $, $, $, $", packed[lane*width/32], word(lane*width%32), word(width))
	}
	return x
}

func (t *translator) copyAsync(in *loop.Instr) {
	// Only a whole vector can bypass the first-level cache. Narrower copies need it, to share their sectors.
	bytes, caching := 4*in.Lanes, "ca"
	if in.Lanes == lanes {
		caching = "cg"
	}
	template := fmt.Sprintf("cp.async.%s.shared.global &, &, %d", caching, bytes)
	to, from := t.address(t.values[in.Args[0]][0], 0), t.address(t.values[in.Args[1]][0], 0)
	if guard := in.Args[2]; guard != 0 {
		t.effect(template+", $", to, from, t.choose(t.values[guard][0], word(bytes), word(0)))
	} else {
		t.effect(template, to, from)
	}
}

func (t *translator) loadMatrices(row operand) (result vector) {
	for lane := range result {
		result[lane] = t.newRegister(bits32)
	}
	t.define(lanes, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$, $, $, $}, &", append(result[:], row)...)
	return result
}
