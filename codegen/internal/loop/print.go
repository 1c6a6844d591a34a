package loop

import (
	"fmt"
	"strings"
)

var (
	opNames = [...]string{
		Move: "move", Add: "add", Sub: "sub", Mul: "mul", Div: "div", DivUnsigned: "divu", Max: "max", Min: "min",
		MulAdd: "muladd", MulAddLane: "muladdlane", Sqrt: "sqrt", Floor: "floor", Ceil: "ceil", Round: "round",
		And: "and", Or: "or", Xor: "xor", ShiftLeft: "shl", ShiftRight: "shr", ShiftRightUnsigned: "shru",
		Compare: "compare", Select: "select", Convert: "convert", Bitcast: "bitcast", Swap: "swap", Spread: "spread",
		Pack: "pack", Unpack: "unpack", Offset: "offset", Load: "load", Store: "store", Prefetch: "prefetch",
		If: "if", Repeat: "repeat",
		Barrier: "barrier", Shuffle: "shuffle", CopyAsync: "copyasync", CommitCopies: "commit", AwaitCopies: "await",
		LoadMatrices: "loadmatrices", MatrixMulAdd: "matrixmuladd", RoundTF32: "roundtf32", PackHalves: "packhalves",
	}
	kindNames   = [...]string{Ptr: "ptr", Index: "index", I64: "i64", F64: "f64", F32: "f32", I32: "i32", Mask: "mask"}
	condNames   = [...]string{Equal: "eq", Less: "lt", LessEqual: "le", NotEqual: "ne", Below: "below"}
	elemNames   = [...]string{Bits32: "b32", Bits64: "b64", Int8: "i8", Uint8: "u8", Int16: "i16", Uint16: "u16"}
	originNames = [...]string{Scratch: "scratch", Begin: "begin", End: "end", Thread: "thread", Scalar: "scalar"}
)

func (op Op) String() string  { return opNames[op] }
func (k Kind) String() string { return kindNames[k] }

// String prints the kernel for a person to read.
func (k *Kernel) String() string {
	var text strings.Builder
	k.print(&text, k.Body, "")
	return text.String()
}

func (k *Kernel) print(text *strings.Builder, block *Block, indent string) {
	for _, in := range block.Instrs {
		text.WriteString(indent)
		if in.Dst != 0 {
			fmt.Fprintf(text, "%s %v = ", k.name(in.Dst), k.Kind(in.Dst))
		}
		text.WriteString(in.Op.String())
		switch in.Op {
		case Compare, If, Repeat:
			text.WriteString("." + condNames[in.Cond])
		case Load, Store, Pack, Unpack:
			fmt.Fprintf(text, ".%s.%d", elemNames[in.Elem], in.Lanes)
		}
		for _, arg := range in.Args {
			if arg != 0 {
				text.WriteString(" " + k.name(arg))
			}
		}
		if in.Imm != 0 {
			fmt.Fprintf(text, " #%d", in.Imm)
		}
		text.WriteString("\n")
		if in.Body != nil {
			k.print(text, in.Body, indent+"  ")
		}
	}
}

func (k *Kernel) name(r Reg) string {
	switch register := &k.Registers[r]; register.Origin {
	case Computed:
		return fmt.Sprintf("r%d", r)
	case Argument:
		return fmt.Sprintf("arg%d", register.Slot)
	case Constant:
		if value, isInt := register.Int(); isInt {
			return fmt.Sprint(value)
		}
		return fmt.Sprintf("%#x", register.Bits)
	default:
		return originNames[register.Origin]
	}
}
