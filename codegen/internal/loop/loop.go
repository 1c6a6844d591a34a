// Package loop is the IR of one kernel: nested loops over scalar and vector registers. Schedules are
// written once against it, and a back end only has to encode its few dozen instructions.
//
// A kernel is called with a table of pointers, scratch memory and a range of tasks. It never calls,
// waits or faults. gpu.go says what differs on a GPU.
package loop

// Kind is the type of a register.
type Kind uint8

// The kinds. The first four are scalars. The others are vectors of Kernel.Lanes 32-bit lanes, which
// also hold scalars, as uniform values: the same in every lane.
const (
	Ptr   Kind = iota
	Index      // an integer wide enough to count a tensor's elements
	I64
	F64
	F32
	I32
	Mask // all bits set in a lane for true, none for false
)

// IsVector reports whether registers of the kind have lanes.
func (k Kind) IsVector() bool { return k >= F32 }

// IsFloat reports whether the kind is F32 or F64.
func (k Kind) IsFloat() bool { return k == F32 || k == F64 }

// IsInteger reports whether the kind is a scalar integer or a pointer.
func (k Kind) IsInteger() bool { return k <= I64 }

// Reg names a register. The zero value is none.
type Reg int32

// Origin says where a register's value comes from.
type Origin uint8

// The origins. Only a Computed register has an instruction that defines it.
const (
	Computed Origin = iota
	Constant        // Register.Bits
	Argument        // the pointer at Register.Slot in the table
	Scratch         // the thread's scratch memory
	Begin           // the first task
	End             // one past the last task
	Thread          // on a GPU, the thread's number within its block
	Scalar          // on a GPU, the Register.Slot-th Index that the kernel takes by value
)

// Register describes a Reg.
type Register struct {
	Kind    Kind
	Origin  Origin
	Mutable bool     // several instructions may define it
	Slot    int      // of an Argument or a Scalar
	Bits    []uint64 // of a Constant: one value, or one for each lane
}

// Int returns the value of a scalar or uniform integer constant.
func (r *Register) Int() (value int64, ok bool) {
	if r.Origin != Constant || len(r.Bits) != 1 || r.Kind.IsFloat() {
		return 0, false
	}
	if r.Kind.IsVector() {
		return int64(int32(r.Bits[0])), true
	}
	return int64(r.Bits[0]), true
}

// Op is what an instruction does. Its arguments have the kind of its result unless noted.
type Op uint8

// The ops.
const (
	Move Op = iota
	Add     // also a Ptr plus a constant Index
	Sub
	Mul
	Div         // floats, and signed scalar integers whose quotient exists
	DivUnsigned // I64, by other than zero
	Max         // signed for integers; for floats a NaN in the second argument propagates
	Min
	MulAdd     // floats: a*b + c, fused or not
	MulAddLane // F32: a * (lane Imm of b) + c, on targets with Target.MulAddLane
	Sqrt
	Floor
	Ceil
	Round // ties to even
	And   // on the bits of any kind but Ptr
	Or
	Xor
	ShiftLeft // by a constant less than the width or, for I64, by such a register
	ShiftRight
	ShiftRightUnsigned
	Compare // gives the Mask of Cond on two values of one kind; I32 has only Equal and Less
	Select  // (Mask, a, b); the mask is uniform if a and b are scalars
	// Convert changes a value's kind: I32 and F32 lane by lane, and otherwise from or to a uniform value.
	// The pairs are Index-I64, I32-I64, I32-F32, F32-F64, I64-F64 in both directions, and I64 to F32.
	// Floats truncate, with any result if out of range.
	Convert
	Bitcast // I32 and F32, or I64 and F64
	Swap    // exchanges each lane with the one whose number differs by the power of two Imm
	Spread  // makes lane Imm uniform
	Pack    // I32: moves the low Elem of each lane together at the start of the vector
	Unpack  // I32: undoes Pack, extending each Elem
	Offset  // (Ptr, Index): the pointer plus the index times Imm bytes

	// Load reads Lanes 32-bit lanes at a Ptr plus Imm bytes, touching no more, and leaves any value in
	// the other lanes. With Lanes 0 it reads one Elem as a scalar or uniform value.
	Load
	// Store(Ptr, value) is the reverse of Load. With Lanes 0 it writes the first lane.
	Store
	// Prefetch hints that the line at a Ptr plus Imm will be read: soon if Lanes is 0, or later.
	Prefetch

	If     // runs Body if Cond holds for two scalar integers
	Repeat // runs Body, and again while Cond holds for two scalar integers: about Imm times

	// The rest exist only on GPUs. The Builder's methods of the same names explain them.
	Barrier
	Shuffle
	CopyAsync
	CommitCopies
	AwaitCopies
	LoadMatrices
	MatrixMulAdd
	RoundTF32
	PackHalves
)

// Cond is a signed or floating-point comparison. All are false for NaN.
type Cond uint8

// The comparisons. NotEqual serves only If and Repeat.
const (
	Equal Cond = iota
	Less
	LessEqual
	NotEqual
	Below // unsigned, on an Index; only GPUs have it
)

// Elem is the type of a value in memory.
type Elem uint8

// The element types.
const (
	Bits32 Elem = iota
	Bits64
	Int8
	Uint8
	Int16
	Uint16
)

// Size returns the element's bytes.
func (e Elem) Size() int { return [...]int{4, 8, 1, 1, 2, 2}[e] }

// Instr is one instruction.
type Instr struct {
	Op    Op
	Cond  Cond
	Elem  Elem
	Lanes int
	Dst   Reg
	Args  [3]Reg
	Imm   int
	Body  *Block
}

// Bytes returns how much memory a Load or Store touches.
func (in *Instr) Bytes() int { return max(4*in.Lanes, in.Elem.Size()) }

// Block is a sequence of instructions.
type Block struct{ Instrs []*Instr }

// Walk calls visit for each instruction, before those in its body.
func (b *Block) Walk(visit func(*Instr)) {
	for _, in := range b.Instrs {
		visit(in)
		if in.Body != nil {
			in.Body.Walk(visit)
		}
	}
}

// Executed estimates how many instructions run, taking every branch.
func (b *Block) Executed() float64 {
	total := float64(len(b.Instrs))
	for _, in := range b.Instrs {
		if in.Body != nil {
			total += float64(float64(max(in.Imm, 1)) * in.Body.Executed())
		}
	}
	return total
}

// Kernel is a finished kernel.
type Kernel struct {
	Lanes     int
	Registers []Register // indexed by Reg
	Body      *Block
}

// Kind returns a register's kind.
func (k *Kernel) Kind(r Reg) Kind { return k.Registers[r].Kind }

// Target is what schedules and the builder need to know of a back end.
type Target struct {
	Lanes int
	// WideIndex says that an Index has 64 bits, and not 32.
	WideIndex bool
	// MinDisplacement and MaxDisplacement bound the bytes that an access can add to a pointer for free.
	MinDisplacement, MaxDisplacement int
	// ScaledDisplacements says that an access can also add its own size times any count below this one.
	ScaledDisplacements int
	// MaxKeepsNaN says that Max and Min propagate a NaN in either argument.
	MaxKeepsNaN bool
	// MulAddLane says that the op of that name exists.
	MulAddLane bool
	// GPU says that a vector in memory must be aligned to its size, as every base pointer is to 16 bytes, and
	// that sums of indices cost less than sums of pointers.
	GPU bool
	// NoPrefetch says that there is no op Prefetch.
	NoPrefetch bool
}
