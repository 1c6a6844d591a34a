// Package amd64 turns kernels into x86-64 machine code, for AVX2 with FMA and BMI2, or for AVX-512
// (F, BW, DQ and VL).
//
// A kernel takes its table of arguments in RDI, scratch memory in RSI, and its tasks in RDX and RCX.
// It keeps RSP and RBP, may change every other register, and spills below the scratch pointer.
package amd64

import (
	"encoding/binary"
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/codegen/internal/regalloc"
)

// Backend generates code for one vector width.
type Backend struct {
	width   int
	machine regalloc.Machine
}

// The back ends.
var (
	AVX2   = newBackend(ymm, 16)
	AVX512 = newBackend(zmm, 32)
)

func newBackend(width, vectors int) *Backend {
	b := &Backend{width: width}
	b.machine.Registers[regalloc.General] = []uint8{1, 3, 8, 9, 10, 11, 12, 13, 14, 15}
	for number := range vectors {
		b.machine.Registers[regalloc.Vector] = append(b.machine.Registers[regalloc.Vector], uint8(number))
	}
	b.machine.Immediate, b.machine.InMemory = isImmediate, mayStayInMemory
	return b
}

// Target describes the back end to schedules.
func (b *Backend) Target() loop.Target {
	// Half the reach of a displacement leaves room for the pieces of a partial access.
	const reach = math.MaxInt32 / 2
	return loop.Target{Lanes: b.width / 4, WideIndex: true, MinDisplacement: -reach, MaxDisplacement: reach}
}

// Allocate allocates a kernel's registers.
func (b *Backend) Allocate(k *loop.Kernel) *regalloc.Program { return regalloc.Allocate(k, &b.machine) }

func isImmediate(k *loop.Kernel, in *loop.Instr, arg int) bool {
	constant := &k.Registers[in.Args[arg]]
	if in.Op == loop.Select {
		return arg == 0 && len(constant.Bits) > 1
	}
	value, isInt := constant.Int()
	if arg != 1 || !isInt || !constant.Kind.IsInteger() {
		return false
	}
	switch in.Op {
	case loop.Add, loop.Sub, loop.Mul, loop.And, loop.Or, loop.Xor, loop.Compare, loop.If, loop.Repeat,
		loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		return fitsInt32(int(value))
	}
	return false
}

func mayStayInMemory(k *loop.Kernel, in *loop.Instr, arg int) bool {
	described := &k.Registers[in.Args[arg]]
	if described.Kind.IsInteger() {
		isTest := in.Op == loop.If || in.Op == loop.Repeat
		return isTest && arg == 1 && (described.Origin == loop.Computed || described.Origin == loop.End)
	}
	switch in.Op {
	case loop.Add, loop.Mul, loop.And, loop.Or, loop.Xor, loop.MulAdd:
		return true
	case loop.Sub, loop.Div, loop.Max, loop.Min:
		return arg == 1
	case loop.Compare:
		return arg == 1 && described.Kind.IsFloat()
	}
	return false
}

// The frame below the scratch pointer.
const (
	beginSlot  = -8
	endSlot    = -16
	bufferSlot = -2 * zmm // one vector, for taking a partial store apart
)

// Compile returns a kernel's position-independent code, to be aligned to 64 bytes, and the bytes that
// it needs below the scratch pointer.
func (b *Backend) Compile(k *loop.Kernel) (code []byte, frame int) {
	program := b.Allocate(k)
	e := &emitter{width: b.width}
	e.general(movStore, rdx, memory(rsi, beginSlot))
	e.general(movStore, rcx, memory(rsi, endSlot))
	labels := make([]int, program.Labels)
	type pending struct{ field, label int }
	var jumps []pending
	for i := range program.Instrs {
		switch in := &program.Instrs[i]; in.Action {
		case regalloc.Compute:
			e.compute(in)
		case regalloc.Test:
			e.test(in)
		case regalloc.JumpIf:
			jumps = append(jumps, pending{e.jump(conditions[in.Cond]), in.Label})
		case regalloc.JumpUnless:
			jumps = append(jumps, pending{e.jump(conditions[in.Cond] ^ 1), in.Label})
		case regalloc.MarkLoop:
			e.align(16)
			fallthrough
		case regalloc.Mark:
			labels[in.Label], e.laneMask = len(e.code), 0
		}
	}
	e.leave()
	for _, jump := range jumps {
		binary.LittleEndian.PutUint32(e.code[jump.field:], uint32(labels[jump.label]-jump.field-4))
	}
	return e.finish(), -bufferSlot + program.Slots*b.width
}

var conditions = [...]condition{loop.Equal: equal, loop.Less: less, loop.LessEqual: lessEqual, loop.NotEqual: notEqual}

// emitter selects instructions.
type emitter struct {
	assembler
	width    int
	laneMask int // the bits that the mask register for constant masks is known to hold
}

// operand returns an argument as a register or memory operand.
func (e *emitter) operand(o regalloc.Operand) operand {
	switch o.Where {
	case regalloc.InRegister:
		return register(int(o.Register))
	case regalloc.InSlot:
		return memory(rsi, bufferSlot-(o.Slot+1)*e.width)
	}
	switch o.Value.Origin {
	case loop.Argument:
		return memory(rdi, 8*o.Value.Slot)
	case loop.Scratch:
		return register(rsi)
	case loop.Begin:
		return memory(rsi, beginSlot)
	case loop.End:
		return memory(rsi, endSlot)
	}
	var data []byte
	for lane := 0; len(data) < e.width; lane++ {
		if bits := o.Value.Bits[lane%len(o.Value.Bits)]; o.Value.Kind == loop.F64 {
			data = binary.LittleEndian.AppendUint64(data, bits)
		} else {
			data = binary.LittleEndian.AppendUint32(data, uint32(bits))
		}
	}
	return e.constant(data)
}

// immediate returns the value of an integer constant that was not given a register.
func immediate(o regalloc.Operand) (int, bool) {
	value, isInt := o.Value.Int()
	return int(value), isInt && o.Where == regalloc.AtOrigin
}

func (e *emitter) compute(in *regalloc.Instr) {
	switch {
	case in.Op == loop.Load:
		e.load(in)
	case in.Op == loop.Store:
		e.store(in)
	case in.Op == loop.Prefetch:
		e.general([...]generalForm{prefetcht0, prefetcht1}[in.Lanes], 0, memory(int(in.Args[0].Register), in.Imm))
	case in.Op == loop.Convert || in.Op == loop.Bitcast:
		e.convert(in)
	case in.Op == loop.Compare:
		e.compare(in)
	case in.Dst.Value.Kind.IsInteger():
		e.scalar(in)
	default:
		e.arithmetic(in)
	}
}
