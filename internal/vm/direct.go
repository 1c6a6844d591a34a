package vm

import (
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/tensor"
)

// directLaunch is a program that launches one cluster on its inputs and returns the results. That is
// most models, and for the smallest the bookkeeping of registers would be a tenth of the call.
type directLaunch struct {
	*cluster
	inputs  []int // by argument: the input that it is
	outputs []int // by result: the output that it is
}

func asDirectLaunch(m *Machine, set *bundle.ShapeSet) *directLaunch {
	code := set.Program.Instructions
	if len(code) != 2 || code[0].Op != bytecode.Launch || code[1].Op != bytecode.Return ||
		len(code[0].Results) != len(code[1].Args) {
		return nil
	}
	outputOf := map[int]int{}
	for output, register := range code[1].Args {
		outputOf[register] = output
	}
	d := &directLaunch{cluster: &m.clusters[code[0].Index], inputs: code[0].Args}
	for _, register := range code[0].Results {
		output, returned := outputOf[register]
		if !returned {
			return nil
		}
		d.outputs = append(d.outputs, output)
	}
	return d
}

// takesTensors and takesBuffers are the guard of the launch. If one fails, the interpreter says why.
func (d *directLaunch) takesTensors(inputs []*tensor.Tensor) bool {
	for i, input := range d.inputs {
		if !d.args[i].holds(inputs[input]) {
			return false
		}
	}
	return true
}

func (d *directLaunch) takesBuffers(arg func(int) *Buffer) bool {
	for i, input := range d.inputs {
		if b := arg(input).value.block; b == nil || b.pool != d.args[i] {
			return false
		}
	}
	return true
}

// run works on the caller's own memory, so the device must use the host's.
func (d *directLaunch) run(f *frame, inputs, outputs []*tensor.Tensor) error {
	args, results := f.buffersFor(d.cluster)
	for i, input := range d.inputs {
		args[i] = hostBuffer(inputs[input])
	}
	for i, output := range d.outputs {
		outputs[output] = d.results[i].newTensor()
		results[i] = hostBuffer(outputs[output])
	}
	return f.runCluster(d.cluster, args, results)
}

// execute overwrites the block of each result that holds one alone, so that a device sees the same
// addresses in every call.
func (d *directLaunch) execute(f *frame, arg, result func(int) *Buffer) (err error) {
	args, results := f.buffersFor(d.cluster)
	held, made := f.staged[:len(args)], f.staged[len(args):][:len(results)]
	for i, input := range d.inputs {
		held[i] = arg(input).value.share() // which keeps it from being overwritten as a result
		args[i] = held[i].block.buffer
	}
	for i, output := range d.outputs {
		previous := &result(output).value
		if b := previous.block; b != nil && b.pool == d.results[i] && b.exclusive() {
			made[i].block, *previous = b, value{}
		} else if made[i].block, err = d.results[i].take(); err != nil {
			break
		}
		results[i] = made[i].block.buffer
	}
	if err == nil {
		err = f.runCluster(d.cluster, args, results)
	}
	if err == nil {
		for i, output := range d.outputs {
			result(output).value.set(made[i])
			made[i] = value{}
		}
	}
	clearAll(held)
	clearAll(made)
	return err
}
