package wasm

import "github.com/kiln-aot/kiln/codegen/internal/loop"

var (
	// narrowLoads give an i32. An Index is the low half of a 64-bit element.
	narrowLoads = map[loop.Elem]opcode{
		loop.Int8: i32Load8S, loop.Uint8: i32Load8U, loop.Int16: i32Load16S, loop.Uint16: i32Load16U,
		loop.Bits32: i32Load, loop.Bits64: i32Load,
	}
	// These are by the bytes that they touch.
	vectorLoads = map[int]opcode{4: v128Load32Zero, 8: v128Load64Zero, vectorBytes: v128Load}
	laneStores  = map[int]opcode{1: v128Store8Lane, 2: v128Store16Lane, 4: v128Store32Lane, 8: v128Store64Lane}
)

// No instruction reads or writes three lanes, so the last goes by itself.
const (
	threeLanes = 3 * laneBytes
	thirdLane  = 2
)

func (e *emitter) load(in *loop.Instr) {
	e.push(in.Args[0])
	switch kind, size := e.Kind(in.Dst), in.Bytes(); {
	case kind == loop.I64:
		e.access(i64Load, in.Imm)
	case kind == loop.F64:
		e.access(f64Load, in.Imm)
	case kind == loop.Index:
		e.access(narrowLoads[in.Elem], in.Imm)
	case size < laneBytes:
		e.access(narrowLoads[in.Elem], in.Imm)
		e.op(i32x4Splat)
	case in.Lanes == 0:
		e.access(v128Load32Splat, in.Imm)
	case size == threeLanes:
		e.push(in.Args[0])
		e.access(v128Load64Zero, in.Imm)
		e.access(v128Load32Lane, in.Imm+thirdLane*laneBytes, thirdLane)
	default:
		e.access(vectorLoads[size], in.Imm)
	}
}

func (e *emitter) store(in *loop.Instr) {
	pointer, value := in.Args[0], in.Args[1]
	e.push(pointer, value)
	switch kind, size := e.Kind(value), in.Bytes(); {
	case kind == loop.I64:
		e.access(i64Store, in.Imm)
	case kind == loop.F64:
		e.access(f64Store, in.Imm)
	case size == vectorBytes:
		e.access(v128Store, in.Imm)
	case size == threeLanes:
		e.access(v128Store64Lane, in.Imm, 0)
		e.push(pointer, value)
		e.access(v128Store32Lane, in.Imm+thirdLane*laneBytes, thirdLane)
	default:
		e.access(laneStores[size], in.Imm, 0)
	}
}

// probesFor finds the accesses before which it pays to probe, and the offset for each.
//
// wazero checks an access, at the price of a taken branch, unless it has checked one that reaches
// further from the same pointer. So a run of accesses starts by touching the last byte of them all.
func (e *emitter) probesFor(block *loop.Block) map[*loop.Instr]int {
	probes := map[*loop.Instr]int{}
	firsts := map[loop.Reg]*loop.Instr{} // by pointer, in the current run
	lastByte := func(in *loop.Instr) int { return in.Imm + in.Bytes() - 1 }
	for _, in := range block.Instrs {
		if in.Op == loop.Load || in.Op == loop.Store {
			switch first := firsts[in.Args[0]]; {
			case first == nil:
				firsts[in.Args[0]] = in
			case lastByte(in) > max(lastByte(first), probes[first]):
				probes[first] = lastByte(in)
			}
		}
		delete(firsts, in.Dst)
		if in.Body != nil {
			clear(firsts)
		}
	}
	return probes
}

func (e *emitter) probe(pointer loop.Reg, offset int) {
	e.push(pointer)
	e.access(i32Load8U, offset)
	e.op(opDrop)
}
