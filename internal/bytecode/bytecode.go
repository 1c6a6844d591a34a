// Package bytecode defines the register programs that tie a signature's clusters and host ops
// together. A program is the same for every target. Package vm runs it.
package bytecode

import (
	"fmt"

	"github.com/kiln-aot/kiln/tensor"
)

// Program computes a signature's outputs. Its inputs arrive in the first registers, in the
// signature's order, and it starts at instruction 0. A register may be assigned many times.
type Program struct {
	Registers    int
	Instructions []Instruction
}

// Instruction reads all of its Args before it assigns any of its Results.
type Instruction struct {
	Op      Opcode
	Index   int   // into the manifest's list that Op names
	Args    []int // registers
	Results []int // registers, all different
	Targets []int // instructions
}

// Opcode says what an instruction does. Bundles store the numbers.
type Opcode uint8

// The opcodes.
const (
	// Constant sets its one result to Constants[Index].
	Constant Opcode = iota + 1
	// Table sets its one result to the handle of Tables[Index], a row.LookupTable.
	Table
	// Move sets each result to the matching argument, all at once.
	Move
	// Launch runs Clusters[Index]. It fails unless each argument has the cluster's type and shape.
	Launch
	// Host runs HostOps[Index].
	Host
	// Read sets its one result to the value of Variables[Index], as this call last wrote it.
	Read
	// Write sets Variables[Index] to its one argument. Other calls see that only if this one succeeds.
	Write
	// Jump goes to Targets[0].
	Jump
	// Branch goes to Targets[0] if its one argument is true as TensorFlow's If sees it, else to
	// Targets[1]. A scalar is true unless it is zero or "", and any other tensor unless it is empty.
	Branch
	// Switch goes to the target that its one argument, an int32 scalar, selects. Out of range selects the last.
	Switch
	// Return ends the call. Its arguments are the signature's outputs, in order.
	Return
)

// variable stands for an arity that depends on the instruction.
const variable = -1

var opcodes = [...]struct {
	name                   string
	args, results, targets int
	indexed                bool
	ends                   bool // control never reaches the next instruction
}{
	Constant: {name: "constant", results: 1, indexed: true},
	Table:    {name: "table", results: 1, indexed: true},
	Move:     {name: "move", args: variable, results: variable},
	Launch:   {name: "launch", args: variable, results: variable, indexed: true},
	Host:     {name: "host", args: variable, results: variable, indexed: true},
	Read:     {name: "read", results: 1, indexed: true},
	Write:    {name: "write", args: 1, indexed: true},
	Jump:     {name: "jump", targets: 1, ends: true},
	Branch:   {name: "branch", args: 1, targets: 2, ends: true},
	Switch:   {name: "switch", args: 1, targets: variable, ends: true},
	Return:   {name: "return", args: variable, ends: true},
}

func (op Opcode) valid() bool { return op > 0 && int(op) < len(opcodes) }

func (op Opcode) String() string {
	if !op.valid() {
		return fmt.Sprintf("opcode(%d)", uint8(op))
	}
	return opcodes[op].name
}

// NewRegister returns a register that the program has not used yet.
func (p *Program) NewRegister() int {
	p.Registers++
	return p.Registers - 1
}

// Emit appends an instruction and returns its position, by which a jump names it.
func (p *Program) Emit(instruction Instruction) int {
	p.Instructions = append(p.Instructions, instruction)
	return len(p.Instructions) - 1
}

// Operand describes what an instruction's Index refers to.
type Operand struct {
	Text    string         // for the disassembler
	Args    []tensor.DType // ignored if AnyArgs is set
	AnyArgs bool
	Results []tensor.DType
}

// Resolver describes an indexed instruction's operand, or reports that there is none.
type Resolver func(op Opcode, index int) (Operand, bool)
