package vm

import (
	"slices"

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
	// usesEveryInput means that arguments which fit the cluster also fit the shape set.
	usesEveryInput bool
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
	d.usesEveryInput = len(slices.Compact(slices.Sorted(slices.Values(d.inputs)))) == len(set.Inputs)
	for _, register := range code[0].Results {
		output, returned := outputOf[register]
		if !returned {
			return nil
		}
		d.outputs = append(d.outputs, output)
	}
	return d
}

// takes is the guard of the launch. If it fails, the interpreter says why.
func (d *directLaunch) takes(inputs []*tensor.Tensor) bool {
	for i, input := range d.inputs {
		if !d.args[i].holds(inputs[input]) {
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
	return f.runCluster(&f.Call, d.cluster, args, results)
}

// Overwrite is Execute for the steady state, in which the program is one launch and the buffers hold
// what an earlier call left in them. It writes the results in place, so the device sees the same
// addresses each time. It needs no checks beforehand: if a buffer is nil or anything else is amiss, it
// reports that it has done nothing.
func (p *Program) Overwrite(call *Call, arg, result func(i int) *Buffer) (done bool, err error) {
	d := p.direct
	if d == nil || !d.usesEveryInput {
		return false, nil
	}
	f := p.frames.Get().(*frame)
	args, results := f.buffersFor(d.cluster)
	// Claiming each result shows whether it is also another result or an argument.
	claimed := f.claimed[:0]
	for i, output := range d.outputs {
		b := result(output).blockOf(d.results[i])
		if b == nil || !b.exclusive() || b.claimed {
			break
		}
		b.claimed, results[i], claimed = true, b.buffer, append(claimed, b)
	}
	done = len(claimed) == len(results)
	for i := 0; done && i < len(args); i++ {
		b := arg(d.inputs[i]).blockOf(d.args[i])
		if done = b != nil && !b.claimed; done {
			args[i] = b.buffer
		}
	}
	for _, b := range claimed {
		b.claimed = false
	}
	if done {
		err = f.runCluster(call, d.cluster, args, results)
	}
	if err != nil {
		for _, output := range d.outputs {
			result(output).Clear()
		}
	}
	p.frames.Put(f)
	return done, err
}

// blockOf returns the buffer's block, if that is from the given pool and has no copy on the host.
func (b *Buffer) blockOf(p *pool) *block {
	if b == nil || b.value.block == nil || b.value.block.pool != p || b.value.host != nil {
		return nil
	}
	return b.value.block
}
