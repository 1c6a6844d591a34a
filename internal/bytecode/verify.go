package bytecode

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// Verify checks a program against the types of its signature: indices, arities, jumps, the data types
// that are known, and that every register is assigned on every path to each of its uses.
func Verify(p *Program, inputs, outputs []tensor.DType, resolve Resolver) error {
	last := len(p.Instructions) - 1
	if last < 0 || !p.Instructions[last].Op.valid() || !opcodes[p.Instructions[last].Op].ends {
		return diag.Errorf("the program runs past its end")
	}
	// This also bounds what a damaged count can make us allocate.
	assignments := len(inputs)
	for _, instruction := range p.Instructions {
		assignments += len(instruction.Results)
	}
	if p.Registers < len(inputs) || p.Registers > assignments+spareRegisters {
		return diag.Errorf("the program declares %d registers, for %d inputs and %d results",
			p.Registers, len(inputs), assignments-len(inputs))
	}
	v := verifier{program: p, outputs: outputs, resolve: resolve}
	v.types, v.assignedAt = make([]tensor.DType, p.Registers), make([]int, p.Registers)
	copy(v.types, inputs)
	for _, check := range []func(int, *Instruction) error{v.checkForm, v.checkTypes} {
		for at := range p.Instructions {
			if err := check(at, &p.Instructions[at]); err != nil {
				return diag.At(err, "instruction %d (%v)", at, p.Instructions[at].Op)
			}
		}
	}
	return checkAssigned(p, len(inputs))
}

const (
	// spareRegisters is how many registers a program may declare and never assign.
	spareRegisters = 1 << 16
	// mixed is the type of a register that is assigned values of several types.
	mixed tensor.DType = 255
)

type verifier struct {
	program    *Program
	outputs    []tensor.DType
	resolve    Resolver
	types      []tensor.DType // by register; zero until it is assigned
	assignedAt []int          // by register: one more than the position of its latest assignment
}

// checkForm checks everything but the types of the arguments, and records the types of the results.
func (v *verifier) checkForm(at int, in *Instruction) error {
	if !in.Op.valid() {
		return diag.Errorf("the opcode is unknown")
	}
	for _, register := range slices.Concat(in.Args, in.Results) {
		if register < 0 || register >= v.program.Registers {
			return diag.Errorf("there is no register r%d", register)
		}
	}
	for _, target := range in.Targets {
		if target < 0 || target >= len(v.program.Instructions) {
			return diag.Errorf("there is no instruction %d to go to", target)
		}
	}
	operand, ok := v.operand(in)
	if !ok {
		return diag.Errorf("index %d refers to nothing", in.Index)
	}
	form := opcodes[in.Op]
	switch {
	case !operand.AnyArgs && len(in.Args) != len(operand.Args), form.args != variable && len(in.Args) != form.args:
		return diag.Errorf("it has %d arguments, but needs %d", len(in.Args), max(form.args, len(operand.Args)))
	case len(in.Results) != len(operand.Results):
		return diag.Errorf("it has %d results, but needs %d", len(in.Results), len(operand.Results))
	case form.targets != variable && len(in.Targets) != form.targets, form.targets == variable && len(in.Targets) == 0:
		return diag.Errorf("it cannot have %d targets", len(in.Targets))
	}
	for i, register := range in.Results {
		if v.assignedAt[register] == at+1 {
			return diag.Errorf("it assigns r%d twice", register)
		}
		v.assignedAt[register] = at + 1
		if known := v.types[register]; operand.Results[i] == 0 || known != 0 && known != operand.Results[i] {
			v.types[register] = mixed
		} else {
			v.types[register] = operand.Results[i]
		}
	}
	return nil
}

func (v *verifier) checkTypes(_ int, in *Instruction) error {
	operand, _ := v.operand(in)
	for i, register := range in.Args {
		got := v.types[register]
		switch {
		case got == 0 || got == mixed:
		case in.Op == Branch && (got == graph.Resource || got == graph.Variant):
			return diag.Errorf("r%d does not hold a tensor", register)
		case !operand.AnyArgs && got != operand.Args[i]:
			return diag.Errorf("r%d holds %v, but argument %d must be %v", register, got, i, operand.Args[i])
		}
	}
	return nil
}

func (v *verifier) operand(in *Instruction) (Operand, bool) {
	if opcodes[in.Op].indexed {
		return v.resolve(in.Op, in.Index)
	}
	operand := Operand{AnyArgs: true}
	switch in.Op {
	case Move:
		for _, register := range in.Args {
			operand.Results = append(operand.Results, v.types[register])
		}
	case Switch:
		operand = Operand{Args: []tensor.DType{tensor.Int32}}
	case Return:
		operand = Operand{Args: v.outputs}
	}
	return operand, in.Index == 0
}
