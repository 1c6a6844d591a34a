package vm

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/tensor"
)

// Traced is a launch or a host op that has run. Its tensors are copies, and nil for values of other kinds.
type Traced struct {
	*bytecode.Instruction
	Inputs, Outputs []*tensor.Tensor
	// Err says why it failed. It then has no outputs.
	Err error
	// Replace, if the trace sets it, holds tensors that the program goes on with in place of the outputs.
	Replace []*tensor.Tensor
}

// trace reports an instruction that ended with failure, which may be nil, and returns what the call fails with.
func (f *frame) trace(in *bytecode.Instruction, failure error) error {
	if in.Op != bytecode.Launch && in.Op != bytecode.Host {
		return failure
	}
	traced := &Traced{Instruction: in, Err: failure}
	var err error
	if traced.Inputs, err = f.copies(in.Args); err == nil && failure == nil {
		traced.Outputs, err = f.copies(in.Results)
	}
	if err != nil {
		return err
	}
	f.Trace(traced)
	for i, t := range traced.Replace {
		if t != nil {
			f.registers[in.Results[i]].set(value{host: t})
		}
	}
	return failure
}

func (f *frame) copies(registers []int) ([]*tensor.Tensor, error) {
	copies := make([]*tensor.Tensor, len(registers))
	for i, register := range registers {
		t, err := f.registers[register].copyOut()
		if err != nil && !errors.Is(err, errNotATensor) {
			return nil, err
		}
		copies[i] = t
	}
	return copies, nil
}
