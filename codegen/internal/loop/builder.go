package loop

import (
	"fmt"
	"math"
)

// Builder makes a kernel. It computes each pure value once, in the outermost loop that can, so
// schedules state what they need where they need it.
type Builder struct {
	Target
	// Observe, if set, is told of each load and store. It lets a schedule see how a trial touches memory.
	Observe func(p Place, isStore bool)

	kernel     *Kernel
	depths     []int // of the scope that defines each Reg
	scopes     []*scope
	inputs     map[input]Reg
	variables  []Reg // by the ID of an index.Var
	loads      loadPolicy
	rehearsing bool // stores are dropped
}

// scope is a block that is being built.
type scope struct {
	block   *Block
	known   map[computation]Reg
	guarded bool     // the block may not run
	counter *counter // if the block is the body of a counted loop
}

// computation identifies a pure value.
type computation struct {
	Instr
	kind  Kind
	epoch int // of a load
}

// input identifies a register that no instruction defines.
type input struct {
	origin Origin
	kind   Kind
	bits   uint64
	lanes  string
}

// NewBuilder starts a kernel.
func NewBuilder(target Target) *Builder {
	b := &Builder{Target: target, inputs: map[input]Reg{}}
	b.kernel = &Kernel{Lanes: target.Lanes, Body: b.open(false).block}
	b.newReg(Register{}, 0) // Reg 0 is none
	return b
}

// Kind returns a register's kind.
func (b *Builder) Kind(r Reg) Kind { return b.kernel.Kind(r) }

// Register describes a register.
func (b *Builder) Register(r Reg) *Register { return &b.kernel.Registers[r] }

func (b *Builder) depth() int { return len(b.scopes) - 1 }

func (b *Builder) open(guarded bool) *scope {
	s := &scope{block: &Block{}, known: map[computation]Reg{}, guarded: guarded}
	b.scopes = append(b.scopes, s)
	return s
}

// close ends the innermost scope, as the body of the given instruction.
func (b *Builder) close(owner Instr) {
	owner.Body = b.scopes[b.depth()].block
	b.scopes = b.scopes[:b.depth()]
	b.Emit(owner)
}

func (b *Builder) newReg(register Register, depth int) Reg {
	b.kernel.Registers = append(b.kernel.Registers, register)
	b.depths = append(b.depths, depth)
	return Reg(len(b.depths) - 1)
}

// Emit appends an instruction as it is.
func (b *Builder) Emit(in Instr) { b.scopes[b.depth()].append(in) }

func (s *scope) append(in Instr) { s.block.Instrs = append(s.block.Instrs, &in) }

// Define appends an instruction, here and without looking for an equal one, and returns its result.
func (b *Builder) Define(kind Kind, in Instr) Reg {
	in.Dst = b.newReg(Register{Kind: kind}, b.depth())
	b.Emit(in)
	return in.Dst
}

// Pure returns the result of an instruction that depends on its arguments alone.
func (b *Builder) Pure(kind Kind, in Instr) Reg {
	return b.hoist(computation{Instr: in, kind: kind}, 0)
}

// hoist places a computation in the outermost scope, from depth inward, that has its arguments.
func (b *Builder) hoist(c computation, depth int) Reg {
	for _, arg := range c.Args {
		if b.depths[arg] == changing {
			return b.Define(c.kind, c.Instr)
		}
		depth = max(depth, b.depths[arg])
	}
	// Leaving a branch, unlike a loop, would only make the other paths pay.
	for ; ; depth++ {
		if result, known := b.scopes[depth].known[c]; known {
			return result
		}
		if depth == b.depth() || !b.scopes[depth+1].guarded {
			break
		}
	}
	result := b.newReg(Register{Kind: c.kind}, depth)
	b.scopes[depth].known[c], c.Dst = result, result
	b.scopes[depth].append(c.Instr)
	return result
}

// changing is the depth of a variable: nothing that reads one may move or be shared.
const changing = math.MaxInt

// Variable returns a register that Set may change.
func (b *Builder) Variable(initial Reg) Reg {
	variable := b.newReg(Register{Kind: b.Kind(initial), Mutable: true}, changing)
	b.Set(variable, initial)
	return variable
}

// Set changes a variable.
func (b *Builder) Set(variable, value Reg) {
	b.Emit(Instr{Op: Move, Dst: variable, Args: [3]Reg{value}})
}

// Op applies an op whose result has the kind of its last argument.
func (b *Builder) Op(op Op, args ...Reg) Reg {
	in := Instr{Op: op}
	copy(in.Args[:], args)
	return b.Pure(b.Kind(args[len(args)-1]), in)
}

// Shift shifts by a constant.
func (b *Builder) Shift(op Op, x Reg, count int) Reg {
	return b.Pure(b.Kind(x), Instr{Op: op, Args: [3]Reg{x, b.Int(I64, count)}})
}

// Compare returns the mask of a comparison.
func (b *Builder) Compare(cond Cond, x, y Reg) Reg {
	if cond == LessEqual && b.Kind(x) == I32 {
		return b.Not(b.Compare(Less, y, x))
	}
	return b.Pure(Mask, Instr{Op: Compare, Cond: cond, Args: [3]Reg{x, y}})
}

// Not flips every bit.
func (b *Builder) Not(x Reg) Reg { return b.Op(Xor, x, b.Int(b.Kind(x), -1)) }

// Convert changes a value's kind: see the op.
func (b *Builder) Convert(kind Kind, x Reg) Reg { return b.change(Convert, kind, x) }

// Bitcast reinterprets a value's bits.
func (b *Builder) Bitcast(kind Kind, x Reg) Reg {
	if source := b.Register(x); source.Origin == Constant && len(source.Bits) == 1 {
		return b.Bits(kind, source.Bits[0])
	}
	return b.change(Bitcast, kind, x)
}

func (b *Builder) change(op Op, kind Kind, x Reg) Reg {
	if b.Kind(x) == kind {
		return x
	}
	return b.Pure(kind, Instr{Op: op, Args: [3]Reg{x}})
}

// Spread makes one lane uniform.
func (b *Builder) Spread(x Reg, lane int) Reg {
	if b.Lanes == 1 {
		return x
	}
	return b.Pure(b.Kind(x), Instr{Op: Spread, Args: [3]Reg{x}, Imm: lane})
}

// Assemble builds a vector from one uniform value for each of its first lanes.
func (b *Builder) Assemble(lanes int, value func(lane int) Reg) Reg {
	vector := value(0)
	for lane := 1; lane < lanes; lane++ {
		vector = b.Op(Select, b.LaneMask(lane, lane+1), value(lane), vector)
	}
	return vector
}

// AcrossLanes folds all of a vector's lanes into a uniform value.
func (b *Builder) AcrossLanes(x Reg, combine func(x, y Reg) Reg) Reg {
	for distance := b.Lanes / 2; distance > 0; distance /= 2 {
		x = combine(x, b.Pure(b.Kind(x), Instr{Op: Swap, Args: [3]Reg{x}, Imm: distance}))
	}
	return x
}

func (b *Builder) input(key input, register Register) Reg {
	r, known := b.inputs[key]
	if !known {
		r = b.newReg(register, 0)
		b.inputs[key] = r
	}
	return r
}

// Argument returns a pointer from the kernel's table.
func (b *Builder) Argument(slot int) Reg {
	return b.input(input{origin: Argument, bits: uint64(slot)}, Register{Kind: Ptr, Origin: Argument, Slot: slot})
}

// Input returns the register of Scratch, Begin or End.
func (b *Builder) Input(origin Origin) Reg {
	kind := Index
	if origin == Scratch {
		kind = Ptr
	}
	return b.input(input{origin: origin}, Register{Kind: kind, Origin: origin})
}

// Bits returns a scalar or uniform constant with the given bit pattern.
func (b *Builder) Bits(kind Kind, bits uint64) Reg {
	if kind.IsVector() {
		bits = uint64(uint32(bits))
	}
	register := Register{Kind: kind, Origin: Constant, Bits: []uint64{bits}}
	return b.input(input{origin: Constant, kind: kind, bits: bits}, register)
}

// Int returns an integer or mask constant.
func (b *Builder) Int(kind Kind, value int) Reg { return b.Bits(kind, uint64(value)) }

// Float returns a floating-point constant.
func (b *Builder) Float(kind Kind, value float64) Reg {
	if kind == F64 {
		return b.Bits(kind, math.Float64bits(value))
	}
	return b.Bits(kind, uint64(math.Float32bits(float32(value))))
}

// Vector returns a constant with an integer of its own in each lane.
func (b *Builder) Vector(kind Kind, value func(lane int) int) Reg {
	bits := make([]uint64, b.Lanes)
	for lane := range bits {
		bits[lane] = uint64(uint32(value(lane)))
	}
	key := input{origin: Constant, kind: kind, lanes: fmt.Sprint(bits)}
	return b.input(key, Register{Kind: kind, Origin: Constant, Bits: bits})
}

// LaneMask returns the mask that is true from lane low up to, but not including, high.
func (b *Builder) LaneMask(low, high int) Reg {
	return b.Vector(Mask, func(lane int) int {
		if low <= lane && lane < high {
			return -1
		}
		return 0
	})
}
