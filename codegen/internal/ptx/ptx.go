// Package ptx writes kernels as PTX, the text that NVIDIA's driver compiles for a card. It unrolls each
// vector into its lanes, computes equal lanes once and drops unused ones. The driver allocates registers.
package ptx

import (
	"fmt"
	"strings"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// lanes is the width of a vector: as many words as a thread can load at once.
const lanes = 4

// Target describes this back end to the schedules.
var Target = loop.Target{
	Lanes: lanes, GPU: true, MaxKeepsNaN: true, MinDisplacement: -1 << 23, MaxDisplacement: 1<<23 - 1,
}

const sharedMemory = "shared_memory"

// Header starts a module for a compute capability. It asks for the first version of PTX that knows the
// capability, so that every driver which can run the card can read it.
func Header(capability int) string {
	version := map[int]string{80: "7.0", 90: "7.8"}[capability]
	return fmt.Sprintf(".version %s\n.target sm_%d\n.address_size 64\n\n.extern .shared .align 128 .b8 %s[];\n",
		version, capability, sharedMemory)
}

// Signature says where and how a kernel is launched.
type Signature struct {
	Capability int // of the card, as 10 × major + minor
	Threads    int
	// ReadOnly has an entry for each pointer. It is true if nothing that the kernel reads there changes as it runs.
	ReadOnly []bool
	Scalars  int
	// NeverSpill keeps the assembler from spilling a few registers to fit one more block on a processor.
	NeverSpill bool
}

// Entry gives a compiled kernel its name.
func Entry(name string, compiled []byte) string { return ".visible .entry " + name + string(compiled) }

// Compile returns the text of a kernel, from its parameters on.
func Compile(k *loop.Kernel, signature Signature) []byte {
	t := &translator{kernel: k, capability: signature.Capability, values: make([]vector, len(k.Registers))}
	t.inputs(signature)
	t.block(k.Body)

	var params []string
	for slot := range signature.ReadOnly {
		params = append(params, fmt.Sprintf("\t.param .u64 pointer%d", slot))
	}
	for slot := range signature.Scalars {
		params = append(params, fmt.Sprintf("\t.param .u32 scalar%d", slot))
	}
	text := fmt.Appendf(nil, "(\n%s\n)\n.reqntid %d, 1, 1\n", strings.Join(params, ",\n"), signature.Threads)
	if signature.NeverSpill {
		text = append(text, ".minnctapersm 1\n"...)
	}
	return append(t.print(append(text, "{\n"...)), "\tret;\n}\n"...)
}

// vector holds each lane of a loop.Reg. A scalar has the same operand in all of them.
type vector [lanes]operand

func uniform(x operand) vector { return vector{x, x, x, x} }

// translator turns loop instructions into PTX ones.
type translator struct {
	program
	kernel     *loop.Kernel
	values     []vector // by loop.Reg
	labels     int
	capability int
}

func classOf(kind loop.Kind) class {
	switch kind {
	case loop.Mask:
		return predicate
	case loop.Ptr, loop.I64, loop.F64:
		return bits64
	}
	return bits32
}

// inputs gives a value to each register that is not defined exactly once by an instruction.
func (t *translator) inputs(signature Signature) {
	for r, register := range t.kernel.Registers {
		class, value := classOf(register.Kind), &t.values[r]
		switch register.Origin {
		case loop.Constant:
			for lane := range value {
				value[lane] = constant(class, register.Bits[lane%len(register.Bits)])
			}
		case loop.Argument:
			generic := t.compute(bits64, fmt.Sprintf("ld.param.u64 $, [pointer%d]", register.Slot))
			pointer := t.compute(bits64, "cvta.to.global.u64 $, $", generic)
			if signature.ReadOnly[register.Slot] {
				pointer.space = readOnly
			}
			*value = uniform(pointer)
		case loop.Scratch:
			pointer := t.compute(bits32, "mov.u32 $, "+sharedMemory)
			pointer.space = shared
			*value = uniform(pointer)
		case loop.Scalar:
			*value = uniform(t.compute(bits32, fmt.Sprintf("ld.param.u32 $, [scalar%d]", register.Slot)))
		case loop.Begin:
			*value = uniform(t.compute(bits32, "mov.u32 $, %ctaid.x"))
		case loop.Thread:
			*value = uniform(t.compute(bits32, "mov.u32 $, %tid.x"))
		default:
			if !register.Mutable {
				continue
			}
			*value = uniform(t.newVariable(class))
			for lane := 1; lane < lanes && register.Kind.IsVector(); lane++ {
				value[lane] = t.newVariable(class)
			}
		}
	}
}

func (t *translator) block(block *loop.Block) {
	for _, in := range block.Instrs {
		switch in.Op {
		case loop.If:
			end := t.newLabel()
			t.effect("@!$ bra "+end, t.register(t.condition(in)))
			t.block(in.Body)
			t.effect(end + ":")
		case loop.Repeat:
			start := t.newLabel()
			t.effect(start + ":")
			t.block(in.Body)
			t.effect("@$ bra "+start, t.register(t.condition(in)))
		case loop.Barrier:
			t.effect("bar.sync 0")
		case loop.CommitCopies:
			t.effect("cp.async.commit_group")
		case loop.AwaitCopies:
			t.effect(fmt.Sprintf("cp.async.wait_group %d", in.Imm))
		case loop.CopyAsync:
			t.copyAsync(in)
		case loop.Store:
			t.store(in)
		case loop.MatrixMulAdd:
			t.matrixMulAdd(in)
		default:
			t.assign(in)
		}
	}
}

func (t *translator) newLabel() string {
	t.labels++
	return fmt.Sprintf("L%d", t.labels)
}

func (t *translator) condition(in *loop.Instr) operand {
	x, y := t.values[in.Args[0]][0], t.values[in.Args[1]][0]
	if kind := t.kernel.Kind(in.Args[0]); kind != loop.Mask {
		return t.compare(in.Cond, kind, x, y)
	}
	return t.logic(loop.Xor, x, y) // masks are only ever tested for differing
}

// assign gives an instruction's result its value. One that never changes just names its operands.
func (t *translator) assign(in *loop.Instr) {
	firstInstruction, lastRegister := len(t.instructions), t.registers
	value, to := t.result(in), &t.values[in.Dst]
	isMutable := t.kernel.Registers[in.Dst].Mutable
	for lane, x := range value {
		switch first := firstEqual(value[:], lane); {
		case !isMutable && first < lane:
			to[lane] = to[first]
		case !isMutable:
			to[lane] = t.frozen(x)
		case first < lane:
			t.move(to[lane], to[first])
		case x.register > lastRegister:
			t.rename(firstInstruction, x, to[lane])
		default:
			t.move(to[lane], x)
		}
	}
}

func firstEqual[T comparable](values []T, position int) int {
	for i, value := range values[:position] {
		if value == values[position] {
			return i
		}
	}
	return position
}

// result computes the value of an instruction that has no other effect.
func (t *translator) result(in *loop.Instr) (result vector) {
	x := t.values[in.Args[0]]
	switch in.Op {
	case loop.Move, loop.Bitcast:
		return x
	case loop.Spread:
		return uniform(x[in.Imm])
	case loop.Load:
		return t.load(in)
	case loop.LoadMatrices:
		return t.loadMatrices(x[0])
	case loop.Pack:
		return t.pack(in.Elem, x)
	case loop.Unpack:
		return t.unpack(in.Elem, x)
	}
	var args [lanes][3]operand
	for lane := range result {
		for i, arg := range in.Args {
			args[lane][i] = t.values[arg][lane]
		}
		if first := firstEqual(args[:], lane); first < lane {
			result[lane] = result[first]
		} else {
			result[lane] = t.scalar(in, args[lane][0], args[lane][1], args[lane][2])
		}
	}
	if !t.kernel.Kind(in.Dst).IsVector() {
		return uniform(result[0])
	}
	return result
}
