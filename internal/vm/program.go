package vm

import (
	"context"
	"sync"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Program is a shape set that is ready to run. It is safe for concurrent use.
type Program struct {
	*bundle.ShapeSet
	// Stateful is set if the program uses a variable or a mutable table.
	Stateful bool

	machine *Machine
	direct  *directLaunch
	dropped [][]int // by instruction: the registers that are dead after it
	frames  sync.Pool
}

// Call is what a program needs besides its inputs.
type Call struct {
	Context context.Context
	// State is needed by a stateful program. It changes only if the call succeeds.
	State *State
	// Profile, if set, is told of each kernel and host op.
	Profile *Profile
	// Exchange becomes the device.Call's, and connects a replica to its feeds and its peers.
	// Without it, an executable runs as the only replica.
	Exchange func(name string, args, results [][]byte) error
	// Trace, if set, is told of each launch and host op of Program.Run once it has ended.
	Trace func(*Traced)
}

func newProgram(m *Machine, set *bundle.ShapeSet) *Program {
	p := &Program{ShapeSet: set, machine: m, direct: asDirectLaunch(m, set), dropped: bytecode.LastUses(&set.Program)}
	p.Stateful = m.bundle.Stateful(set)
	p.frames.New = func() any { return newFrame(p) }
	return p
}

// Run fills outputs with tensors that share memory with nothing. Inputs and outputs follow the
// signature's order. The inputs must be well formed and fit the shape set, and are not kept.
func (p *Program) Run(call *Call, inputs, outputs []*tensor.Tensor) error {
	f := p.begin(call)
	defer p.end(f)
	if p.direct != nil && call.Trace == nil && p.machine.heap.memory == nil && p.direct.takes(inputs) {
		return p.direct.run(f, inputs, outputs)
	}
	for i, input := range inputs {
		if p.Stateful {
			input = tensors.Clone(input) // it may end up in a variable or a table
		}
		f.registers[i].host = input
	}
	return f.transact(func(i int, result *value) (err error) {
		outputs[i], err = result.handOver()
		return err
	})
}

// Execute is Run on buffers, which arg and result give by position. A buffer may be both an argument
// and a result, and a failure leaves the results as they were. Unless the program has host ops, Execute
// allocates nothing in the steady state.
func (p *Program) Execute(call *Call, arg, result func(i int) *Buffer) error {
	f := p.begin(call)
	defer p.end(f)
	for i := range p.Inputs {
		f.registers[i] = arg(i).value.share()
	}
	return f.transact(func(i int, returned *value) error {
		result(i).value.set(returned.share())
		return nil
	})
}

func (p *Program) begin(call *Call) *frame {
	f := p.frames.Get().(*frame)
	f.Call = *call
	return f
}

// end keeps the frame for the next call, holding on to none of this one's memory.
func (p *Program) end(f *frame) {
	f.Call = Call{}
	clear(f.buffers)
	p.frames.Put(f)
}
