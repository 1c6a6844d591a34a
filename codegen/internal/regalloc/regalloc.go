// Package regalloc gives a kernel's registers places in a CPU's, and flattens its loops into jumps.
//
// It walks the kernel once. When registers run out it evicts the value whose next use is furthest,
// and before each innermost loop it moves out whatever the loop doesn't use. So a reduction loop keeps
// every register, and an epilogue that needs more spills only for itself.
package regalloc

import (
	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// Class is a set of interchangeable registers.
type Class uint8

// The classes.
const (
	General Class = iota
	Vector        // also holds F64
)

// ClassOf returns the class that holds a kind.
func ClassOf(kind loop.Kind) Class {
	if kind.IsInteger() {
		return General
	}
	return Vector
}

// Machine describes a back end. Its instructions must allow a result to share any argument's register.
type Machine struct {
	// Registers lists the numbers of the registers of each class that are free for allocation.
	Registers [2][]uint8
	// Immediate reports whether a constant argument can be encoded within the instruction.
	Immediate func(k *loop.Kernel, in *loop.Instr, arg int) bool
	// InMemory reports whether an argument may stay in memory. At most one will.
	InMemory func(k *loop.Kernel, in *loop.Instr, arg int) bool
	// AddsInPlace says that a multiply-add must overwrite its addend, so that a factor's register is the
	// worst for its result.
	AddsInPlace bool
}

// Where says where an operand is.
type Where uint8

// The places of an operand.
const (
	Nowhere    Where = iota
	InRegister       // Operand.Register
	InSlot           // the spill slot Operand.Slot, which is the size of a vector
	AtOrigin         // where its loop.Origin says: a constant, an argument or another input
)

// Operand is an argument or result after allocation.
type Operand struct {
	Where    Where
	Register uint8
	Slot     int
	Value    *loop.Register
}

// Action says what kind of step an Instr is.
type Action uint8

// The actions.
const (
	Compute Action = iota // Instr.Op; a loop.Move may also read from or write to memory
	Test                  // compare two arguments, and keep the outcome through any moves that follow
	JumpIf                // to Label, if Cond held in the last Test
	JumpUnless
	Mark     // Label is here
	MarkLoop // likewise, at the start of a loop
)

// Instr is one step of an allocated kernel.
type Instr struct {
	Action Action
	Op     loop.Op
	Cond   loop.Cond
	Elem   loop.Elem
	Lanes  int
	Imm    int
	Label  int
	Dst    Operand
	Args   [3]Operand
}

// Program is an allocated kernel.
type Program struct {
	Instrs []Instr
	Slots  int
	Labels int
}

// Allocate allocates a kernel's registers.
func Allocate(k *loop.Kernel, machine *Machine) *Program {
	a := &allocator{kernel: k, machine: machine, liveness: analyse(k, machine)}
	a.reset(len(k.Registers))
	a.block(k.Body)
	return &a.program
}

type allocator struct {
	kernel  *loop.Kernel
	machine *Machine
	*liveness
	state
	program  Program
	position int
	loops    []*span // those that enclose position, outermost first
}

func (a *allocator) emit(in Instr) { a.program.Instrs = append(a.program.Instrs, in) }

func (a *allocator) block(block *loop.Block) {
	for _, in := range block.Instrs {
		switch in.Op {
		case loop.If:
			a.branch(in)
		case loop.Repeat:
			a.repeat(in)
		default:
			a.compute(in)
		}
	}
}

// advance moves past the current position, and frees what is last used there.
func (a *allocator) advance() {
	for _, r := range a.dying[a.position] {
		a.release(r)
	}
	a.position++
}

func (a *allocator) compute(in *loop.Instr) {
	step := Instr{Op: in.Op, Cond: in.Cond, Elem: in.Elem, Lanes: in.Lanes, Imm: in.Imm, Args: a.arguments(in)}
	// The result may take a dying argument's register, but whatever it evicts must not take that
	// argument's slot, which is still to be read.
	for _, r := range a.dying[a.position] {
		a.unassign(r)
	}
	if in.Dst != 0 {
		step.Dst = a.result(in, step.Args)
	}
	a.emit(step)
	a.advance()
}

// arguments brings an instruction's arguments to where it can read them.
func (a *allocator) arguments(in *loop.Instr) (operands [3]Operand) {
	memoryFree := true
	for i := len(in.Args) - 1; i >= 0; i-- {
		switch r := in.Args[i]; {
		case r == 0:
		case isImmediate(a.kernel, a.machine, in, i):
			operands[i] = a.home(r)
		case !a.inRegister(r) && memoryFree && (in.Op == loop.Move || a.machine.InMemory(a.kernel, in, i)):
			operands[i], memoryFree = a.home(r), false
		default:
			operands[i] = a.fetch(r, in.Args[:])
		}
	}
	return operands
}

// result finds a register for an instruction's result, preferring one that an argument has just left.
func (a *allocator) result(in *loop.Instr, args [3]Operand) Operand {
	a.values[in.Dst].saved = false
	if a.inRegister(in.Dst) {
		return a.register(in.Dst)
	}
	class := a.class(in.Dst)
	preferred := args[:]
	if in.Op == loop.MulAdd || in.Op == loop.MulAddLane {
		preferred = []Operand{args[2], args[0], args[1]}
		if a.machine.AddsInPlace {
			preferred = append(preferred[:1], a.freeBesides(in.Dst, args[0], args[1]))
		}
	}
	for _, arg := range preferred {
		if arg.Where == InRegister && ClassOf(arg.Value.Kind) == class && a.holders[class][arg.Register] == 0 {
			return a.assign(in.Dst, arg.Register)
		}
	}
	return a.assign(in.Dst, a.vacate(class, in.Args[:]))
}

// freeBesides returns a free register for a result that is neither of two others, if there is one.
func (a *allocator) freeBesides(r loop.Reg, x, y Operand) Operand {
	for _, register := range a.machine.Registers[a.class(r)] {
		if a.holders[a.class(r)][register] == 0 && register != x.Register && register != y.Register {
			return Operand{Where: InRegister, Register: register, Value: &a.kernel.Registers[r]}
		}
	}
	return Operand{}
}

func (a *allocator) label() int {
	a.program.Labels++
	return a.program.Labels - 1
}

func (a *allocator) branch(in *loop.Instr) {
	a.emit(Instr{Action: Test, Args: a.arguments(in)})
	a.advance()
	end := a.label()
	a.emit(Instr{Action: JumpUnless, Cond: in.Cond, Label: end})
	entry := a.snapshot()
	a.block(in.Body)
	a.restore(entry)
	a.emit(Instr{Action: Mark, Label: end})
}

func (a *allocator) repeat(in *loop.Instr) {
	body := a.spans[in]
	a.loops = append(a.loops, body)
	for _, class := range []Class{General, Vector} {
		a.prepare(body, class)
	}
	entry := a.snapshot()
	start := a.label()
	a.emit(Instr{Action: MarkLoop, Label: start})
	a.block(in.Body)
	a.emit(Instr{Action: Test, Args: a.arguments(in)})
	for _, r := range a.dying[a.position] {
		if a.defined[r] >= body.first {
			a.release(r)
		}
	}
	a.restore(entry)
	a.emit(Instr{Action: JumpIf, Cond: in.Cond, Label: start})
	a.loops = a.loops[:len(a.loops)-1]
	a.advance()
}
