package amd64

import (
	"bytes"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

var scalarLoads = map[loop.Elem]generalForm{
	loop.Int8: movsxb, loop.Uint8: movzxb, loop.Int16: movsxw, loop.Uint16: movzxw, loop.Bits32: movsxd, loop.Bits64: mov,
}

func (e *emitter) load(in *regalloc.Instr) {
	dst, from := int(in.Dst.Register), memory(int(in.Args[0].Register), in.Imm)
	switch size := 4 * in.Lanes; {
	case in.Dst.Value.Kind.IsInteger():
		e.general(scalarLoads[in.Elem], dst, from)
	case in.Elem == loop.Bits64 || size == 8:
		e.op(vmovsd, xmm, dst, 0, from)
	case in.Elem != loop.Bits32:
		e.general(scalarLoads[in.Elem], rax, from)
		e.spreadGeneral(dst, rax)
	case size == 0:
		e.op(vbroadcastss, e.width, dst, 0, from)
	case size == 4:
		e.op(vmovss, xmm, dst, 0, from)
	case size == xmm || size == ymm || size == zmm:
		e.op(vmovups, size, dst, 0, from)
	case e.width == zmm:
		e.setLaneMask(1<<in.Lanes - 1)
		e.vector(vectorInstr{form: vmovups, width: zmm, reg: dst, rm: from, mask: constantMask, zeroing: true})
	default:
		mask := slices.Concat(bytes.Repeat([]byte{0xff}, size), make([]byte, ymm-size))
		e.op(vmovups, ymm, dst, 0, e.constant(mask))
		e.op(vmaskmovps, ymm, dst, dst, from)
	}
}

func (e *emitter) store(in *regalloc.Instr) {
	value := int(in.Args[1].Register)
	at := func(offset int) operand { return memory(int(in.Args[0].Register), in.Imm+offset) }
	switch size := max(4*in.Lanes, in.Elem.Size()); {
	case in.Args[1].Value.Kind.IsInteger():
		e.general(movStore, value, at(0))
	case size == 1:
		e.op(vpextrb, xmm, value, 0, at(0), 0)
	case size == 2:
		e.op(vpextrw, xmm, value, 0, at(0), 0)
	case size == 4:
		e.op(vmovssStore, xmm, value, 0, at(0))
	case size == 8:
		e.op(vmovsdStore, xmm, value, 0, at(0))
	case size == xmm || size == ymm || size == zmm:
		e.op(vmovupsStore, size, value, 0, at(0))
	case e.width == zmm:
		e.setLaneMask(1<<in.Lanes - 1)
		e.vector(vectorInstr{form: vmovupsStore, width: zmm, reg: value, rm: at(0), mask: constantMask})
	case size == 12:
		e.op(vmovsdStore, xmm, value, 0, at(0))
		e.op(vextractps, xmm, value, 0, at(8), 2)
	default:
		// AVX2's masked store is microcoded on AMD, so the upper half goes through the frame.
		e.op(vmovupsStore, xmm, value, 0, at(0))
		e.op(vmovupsStore, ymm, value, 0, memory(rsi, bufferSlot))
		if size >= xmm+8 {
			e.general(mov, rax, memory(rsi, bufferSlot+xmm))
			e.general(movStore, rax, at(xmm))
		}
		if size%8 != 0 {
			e.general(mov32, rax, memory(rsi, bufferSlot+size-4))
			e.general(store32, rax, at(size-4))
		}
	}
}
