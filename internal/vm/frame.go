package vm

import (
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// frame is the working memory of one call. Between calls all of its values are empty.
type frame struct {
	Call
	program *Program
	machine *Machine

	registers []value
	staged    []value         // an instruction's results, until they are all ready
	buffers   []device.Buffer // a launch's arguments and results
	claimed   []*block        // room for Overwrite
	launching device.Call
	env       row.Env

	// What a failure has to undo.
	before  []value // by variable: its value before this call first wrote it
	written []bool
	undo    []func()
}

func newFrame(p *Program) *frame {
	widest := 0
	for _, in := range p.Program.Instructions {
		widest = max(widest, len(in.Args)+len(in.Results))
	}
	f := &frame{
		program: p, machine: p.machine,
		registers: make([]value, p.Program.Registers), staged: make([]value, widest),
		buffers: make([]device.Buffer, widest), claimed: make([]*block, 0, widest),
	}
	if p.Stateful {
		variables := len(p.machine.bundle.Variables)
		f.before, f.written = make([]value, variables), make([]bool, variables)
	}
	f.env.OnFailure = func(undo func()) { f.undo = append(f.undo, undo) }
	return f
}

func clearAll(values []value) {
	for i := range values {
		values[i].clear()
	}
}

// transact runs the program on the inputs in the first registers, and delivers each output. Unless
// all of that succeeds, the state stays as it was.
func (f *frame) transact(deliver func(output int, v *value) error) error {
	defer clearAll(f.registers)
	if f.program.Stateful {
		if err := f.State.lockUnlessCancelled(f.Context); err != nil {
			return err
		}
		defer f.State.unlock()
	}
	succeeded := false
	defer func() { f.settle(succeeded) }()
	f.env.Context = f.Context
	returned, err := f.interpret()
	if err != nil {
		return err
	}
	for i, register := range returned {
		want := f.program.Outputs[i].DType
		if spec, _ := f.registers[register].spec(); spec.DType != want {
			return diag.Errorf("output %d should be %v, but is %s", i, want, describe(&f.registers[register]))
		}
	}
	for i, register := range returned {
		if err := deliver(i, &f.registers[register]); err != nil {
			return err
		}
	}
	succeeded = true
	return nil
}

// settle commits or undoes the call's changes to the state.
func (f *frame) settle(commit bool) {
	for i, written := range f.written {
		if written && !commit {
			f.State.variables[i].set(f.before[i].share())
		}
	}
	if !commit {
		for _, undo := range slices.Backward(f.undo) {
			undo()
		}
	}
	clearAll(f.before)
	clear(f.written)
	clear(f.undo)
	f.undo, f.env.Context = f.undo[:0], nil
}

// interpret runs to a return instruction, and gives the registers that it names.
func (f *frame) interpret() (returned []int, err error) {
	code := f.program.Program.Instructions
	for at := 0; ; {
		if err := f.Context.Err(); err != nil {
			return nil, err
		}
		in, next := &code[at], at+1
		switch in.Op {
		case bytecode.Constant:
			f.registers[in.Results[0]].set(value{host: f.machine.constants[in.Index]})
		case bytecode.Table:
			f.registers[in.Results[0]].set(value{host: f.table(in.Index)})
		case bytecode.Move:
			for i, register := range in.Args {
				f.staged[i] = f.registers[register].share()
			}
			f.assignStaged(in.Results)
		case bytecode.Launch:
			err = f.launch(in)
		case bytecode.Host:
			err = f.hostOp(in)
		case bytecode.Read:
			err = f.State.checkInitialized(in.Index)
			f.registers[in.Results[0]].set(f.State.variables[in.Index].share())
		case bytecode.Write:
			err = f.write(in.Index, &f.registers[in.Args[0]])
		case bytecode.Jump:
			next = in.Targets[0]
		case bytecode.Branch, bytecode.Switch:
			next, err = f.choose(in)
		case bytecode.Return:
			return in.Args, nil
		}
		if f.Trace != nil {
			err = f.trace(in, err)
		}
		if err != nil {
			return nil, err
		}
		for _, register := range f.program.dropped[at] {
			f.registers[register].clear()
		}
		at = next
	}
}

func (f *frame) assignStaged(registers []int) {
	for i, register := range registers {
		f.registers[register].set(f.staged[i])
		f.staged[i] = value{}
	}
}

func (f *frame) table(index int) row.Value {
	if f.machine.bundle.Tables[index].Mutable {
		return f.State.tables[index]
	}
	return f.machine.tables[index]
}

func (f *frame) write(index int, v *value) error {
	if err := checkAssignment(&f.machine.bundle.Variables[index], v); err != nil {
		return err
	}
	variable := &f.State.variables[index]
	if !f.written[index] {
		f.before[index], f.written[index] = variable.share(), true
	}
	variable.set(v.share())
	return nil
}

// choose returns where a branch or a switch goes.
func (f *frame) choose(in *bytecode.Instruction) (int, error) {
	t, err := f.registers[in.Args[0]].peek()
	if err != nil {
		return 0, diag.At(err, "the condition of a %v", in.Op)
	}
	last := len(in.Targets) - 1
	if in.Op == bytecode.Branch {
		if truthy(t) {
			return in.Targets[0], nil
		}
		return in.Targets[last], nil
	}
	if t.DType() != tensor.Int32 || t.Shape().Size() != 1 {
		return 0, diag.Errorf("a branch index must be one int32, but is %v", t.Spec())
	}
	if index := int(tensors.View[int32](t.Bytes())[0]); index >= 0 && index < last {
		return in.Targets[index], nil
	}
	return in.Targets[last], nil
}

// truthy is the rule by which TensorFlow's If and While read a condition.
func truthy(t *tensor.Tensor) bool {
	switch dtype := t.DType(); {
	case len(t.Shape()) > 0:
		return t.Shape().Size() > 0
	case dtype == tensor.String:
		return tensors.Data[string](t)[0] != ""
	case dtype.IsFloat() || dtype.IsComplex():
		return slices.ContainsFunc(tensors.Floats(row.ToIR(t)), func(part float64) bool { return part != 0 })
	}
	return tensors.Bits(t, 0) != 0
}

// describe names what a value is, for an error.
func describe(v *value) string {
	if spec, ok := v.spec(); ok {
		return spec.String()
	}
	return fmt.Sprintf("a %T", v.host)
}
