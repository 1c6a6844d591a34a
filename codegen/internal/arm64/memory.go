package arm64

import (
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

var (
	generalLoads = map[loop.Elem]memoryForm{
		loop.Int8: ldrsb, loop.Uint8: ldrb, loop.Int16: ldrsh, loop.Uint16: ldrh, loop.Bits32: ldrsw, loop.Bits64: ldrX,
	}
	// These go by bytes. Three lanes take two accesses, of which these are the first.
	vectorLoads  = map[int]memoryForm{4: ldrS, 8: ldrD, 12: ldrD, 16: ldrQ}
	vectorStores = map[int]memoryForm{1: strB, 2: strH, 4: strS, 8: strD, 12: strD, 16: strQ}
)

const thirdLane = 2

func (e *emitter) load(in *regalloc.Instr) {
	dst, base, _, _ := registers(in)
	switch kind := in.Dst.Value.Kind; {
	case kind.IsInteger():
		e.access(generalLoads[in.Elem], dst, base, in.Imm)
	case in.Elem.Size() < 4:
		e.access(generalLoads[in.Elem], temporary, base, in.Imm)
		e.op(dupGeneral, dst, temporary, 0)
	case kind.IsVector() && in.Lanes == 0 && in.Imm == 0:
		e.op(ld1r, dst, base, 0)
	case kind.IsVector() && in.Lanes == 0:
		e.access(ldrS, dst, base, in.Imm)
		e.spread(dst, dst, 0)
	default:
		if e.access(vectorLoads[max(4*in.Lanes, in.Elem.Size())], dst, base, in.Imm); in.Lanes == 3 {
			e.access(ldrS, spareVector, base, in.Imm+4*thirdLane)
			e.insert(dst, thirdLane, spareVector, 0)
		}
	}
}

func (e *emitter) store(in *regalloc.Instr) {
	_, base, value, _ := registers(in)
	if in.Args[1].Value.Kind.IsInteger() {
		e.access(strX, value, base, in.Imm)
		return
	}
	if e.access(vectorStores[max(4*in.Lanes, in.Elem.Size())], value, base, in.Imm); in.Lanes == 3 {
		e.spread(spareVector, value, thirdLane)
		e.access(strS, spareVector, base, in.Imm+4*thirdLane)
	}
}
