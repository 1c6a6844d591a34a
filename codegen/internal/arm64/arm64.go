// Package arm64 turns kernels into AArch64 machine code. It needs nothing beyond ARMv8.0 with NEON.
//
// A kernel takes its table of arguments in X0, scratch memory in X1, and its tasks in X2 and X3. It never
// touches X18, X28, X29, X30 or SP, may change every other register, and spills below the scratch pointer.
package arm64

import (
	"encoding/binary"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

// The registers that have a fixed job.
const (
	tablePointer   = 0
	scratchPointer = 1
	beginTask      = 2
	endTask        = 3
	framePointer   = 15 // the lowest spill slot, since only upward displacements reach far
	temporary      = 16
	poolPointer    = 17
	zeroRegister   = 31

	spareVector = 31
)

const (
	lanes       = 4
	vectorBytes = 16
)

// Backend generates NEON code.
type Backend struct{ machine regalloc.Machine }

// NEON is the back end.
var NEON = newBackend()

func newBackend() *Backend {
	b := &Backend{regalloc.Machine{Immediate: isImmediate, InMemory: mayStayInMemory, AddsInPlace: true}}
	b.machine.Registers[regalloc.General] = []uint8{4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 19, 20, 21, 22, 23, 24, 25, 26, 27}
	for number := range uint8(spareVector) {
		b.machine.Registers[regalloc.Vector] = append(b.machine.Registers[regalloc.Vector], number)
	}
	return b
}

// Target describes the back end to schedules.
func (b *Backend) Target() loop.Target {
	return loop.Target{
		Lanes: lanes, WideIndex: true, MaxKeepsNaN: true, MulAddLane: true,
		MinDisplacement: minUnscaled, MaxDisplacement: maxUnscaled, ScaledDisplacements: imm12Values,
	}
}

// Allocate legalizes a kernel in place, and allocates its registers.
func (b *Backend) Allocate(k *loop.Kernel) *regalloc.Program {
	multiplyByLane(k)
	return regalloc.Allocate(k, &b.machine)
}

// multiplyByLane spares the spreading of a loaded scalar that serves only as a factor.
func multiplyByLane(k *loop.Kernel) {
	loads := make([]*loop.Instr, len(k.Registers))
	k.Body.Walk(func(in *loop.Instr) {
		if in.Op == loop.Load && in.Lanes == 0 && k.Kind(in.Dst) == loop.F32 && !k.Registers[in.Dst].Mutable {
			loads[in.Dst] = in
		}
		for i, arg := range in.Args {
			// Of two such factors, only the second can be read by lane.
			if in.Op != loop.MulAdd || i == 2 || i == 0 && loads[in.Args[1]] != nil {
				loads[arg] = nil
			}
		}
	})
	k.Body.Walk(func(in *loop.Instr) {
		if in.Op != loop.MulAdd {
			return
		}
		if loads[in.Args[0]] != nil {
			in.Args[0], in.Args[1] = in.Args[1], in.Args[0]
		}
		if load := loads[in.Args[1]]; load != nil {
			in.Op, load.Lanes = loop.MulAddLane, 1
		}
	})
}

func isImmediate(k *loop.Kernel, in *loop.Instr, arg int) bool {
	constant := &k.Registers[in.Args[arg]]
	if in.Op == loop.Select {
		return arg == 0 && onlyLane(constant) >= 0
	}
	value, isInt := constant.Int()
	if arg != 1 || !isInt || !constant.Kind.IsInteger() {
		return false
	}
	switch in.Op {
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		return true
	case loop.Add, loop.Sub, loop.Compare, loop.If, loop.Repeat:
		return fitsArithmetic(int(value)) || fitsArithmetic(int(-value))
	case loop.And:
		return value > 0 && value&(value+1) == 0
	}
	return false
}

// onlyLane returns the lane of a constant mask that is true in just one, or else -1.
func onlyLane(mask *loop.Register) int {
	isSet := func(bits uint64) bool { return bits != 0 }
	lane := slices.IndexFunc(mask.Bits, isSet)
	if len(mask.Bits) != lanes || slices.ContainsFunc(mask.Bits[lane+1:], isSet) {
		return -1
	}
	return lane
}

// mayStayInMemory accepts an addend, which is loaded straight into the register of the sum.
func mayStayInMemory(k *loop.Kernel, in *loop.Instr, arg int) bool {
	return in.Op == loop.MulAdd && arg == 2 && k.Kind(in.Dst) == loop.F32
}

// Compile returns a kernel's position-independent code, to be aligned to 16 bytes, and the bytes that
// it needs below the scratch pointer.
func (b *Backend) Compile(k *loop.Kernel) (code []byte, frame int) {
	program := b.Allocate(k)
	e := emit(program, false)
	if len(e.words) >= conditionalReach {
		e = emit(program, true)
	}
	frame = program.Slots * vectorBytes
	return slices.Concat(e.prologue(frame), e.bytes(), e.pool), frame
}

// emitter selects instructions.
type emitter struct {
	assembler
	pool   []byte
	pooled map[[vectorBytes]byte]int
}

var conditions = [...]condition{loop.Equal: equal, loop.Less: less, loop.LessEqual: lessEqual, loop.NotEqual: notEqual}

// emit encodes all of a kernel but its prologue. With far, its jumps reach any distance.
func emit(program *regalloc.Program, far bool) *emitter {
	e := &emitter{pooled: map[[vectorBytes]byte]int{}}
	labels := make([]int, program.Labels)
	type pending struct{ at, label int }
	var jumps []pending
	for i := range program.Instrs {
		switch in := &program.Instrs[i]; in.Action {
		case regalloc.Compute:
			e.compute(in)
		case regalloc.Test:
			e.test(in)
		case regalloc.JumpIf:
			jumps = append(jumps, pending{e.jump(conditions[in.Cond], far), in.Label})
		case regalloc.JumpUnless:
			jumps = append(jumps, pending{e.jump(conditions[in.Cond]^1, far), in.Label})
		case regalloc.MarkLoop:
			e.align()
			fallthrough
		case regalloc.Mark:
			labels[in.Label] = len(e.words)
		}
	}
	e.word(ret)
	e.align()
	for _, jump := range jumps {
		e.aim(jump.at, labels[jump.label])
	}
	return e
}

// prologue sets the pointers to the frame and to the pool, which follows the code. A load relative to the
// program counter would reach only a megabyte.
func (e *emitter) prologue(frame int) []byte {
	var a assembler
	if frame > 0 {
		a.addConstant(framePointer, scratchPointer, -frame)
	}
	if len(e.pool) > 0 {
		const longest = 8 // words, so that the distance is known before it is encoded
		here := len(a.words)
		a.op(adr, poolPointer, 0, 0)
		a.addConstant(poolPointer, poolPointer, 4*(longest-here+len(e.words)))
		for len(a.words) < longest {
			a.word(nop)
		}
	}
	a.align()
	return a.bytes()
}

// home returns the memory of a value that is not in a register.
func (e *emitter) home(o regalloc.Operand) (base, displacement int) {
	switch {
	case o.Where == regalloc.InSlot:
		return framePointer, o.Slot * vectorBytes
	case o.Value.Origin == loop.Argument:
		return tablePointer, 8 * o.Value.Slot
	}
	var data [vectorBytes]byte
	if o.Value.Kind == loop.F64 {
		binary.LittleEndian.PutUint64(data[:], o.Value.Bits[0])
	} else {
		for lane := range lanes {
			binary.LittleEndian.PutUint32(data[4*lane:], uint32(o.Value.Bits[lane%len(o.Value.Bits)]))
		}
	}
	offset, known := e.pooled[data]
	if !known {
		offset = len(e.pool)
		e.pooled[data], e.pool = offset, append(e.pool, data[:]...)
	}
	return poolPointer, offset
}

// immediate returns the value of an integer constant that was not given a register.
func immediate(o regalloc.Operand) (int, bool) {
	if o.Where != regalloc.AtOrigin {
		return 0, false
	}
	value, isInt := o.Value.Int()
	return int(value), isInt
}

// registers returns the numbers of an instruction's result and arguments.
func registers(in *regalloc.Instr) (dst, x, y, z int) {
	return int(in.Dst.Register), int(in.Args[0].Register), int(in.Args[1].Register), int(in.Args[2].Register)
}

func (e *emitter) compute(in *regalloc.Instr) {
	switch {
	case in.Op == loop.Load:
		e.load(in)
	case in.Op == loop.Store:
		e.store(in)
	case in.Op == loop.Prefetch:
		e.access(prfm, [...]int{keepInL1, keepInL2}[in.Lanes], int(in.Args[0].Register), in.Imm)
	case in.Op == loop.Convert || in.Op == loop.Bitcast:
		e.convert(in)
	case in.Op == loop.Compare:
		e.compare(in)
	case in.Dst.Value.Kind.IsInteger():
		e.scalar(in)
	default:
		e.vector(in)
	}
}
