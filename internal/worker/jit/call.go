package jit

import (
	"context"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// call runs a computation. Its variables change only if it succeeds.
func (s *Scope) call(ctx context.Context, c computation, args []*Value) ([]*Value, error) {
	endTurn, err := s.takeTurn(ctx, args)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	code, err := s.engine.acquire(ctx, c, args)
	if err != nil {
		return nil, err
	}
	defer s.engine.cache.release(code)
	if err := s.engine.cache.makeRoom(code); err != nil {
		return nil, err
	}
	if code.writesTables {
		account, err := s.engine.Memory.watchTables(args)
		if err != nil {
			return nil, err
		}
		defer account()
	}
	made, err := code.run(ctx, args)
	if err != nil {
		return nil, err
	}
	defer ReleaseAll(made)
	return code.deliver(args, made), nil
}

// run returns the program's outputs, and then its variants.
func (c *compiled) run(ctx context.Context, args []*Value) ([]*Value, error) {
	memory, reserved := c.engine.Memory, c.resultBytes
	if err := memory.Reserve(reserved); err != nil {
		return nil, err
	}
	defer func() { memory.Release(reserved) }()
	made, err := c.execute(ctx, args)
	if err != nil {
		return nil, err
	}
	// Some sizes are known only now.
	sizes, total := make([]int, len(made)), 0
	for i, data := range made {
		sizes[i] = footprint(data)
		total += sizes[i]
	}
	if total > reserved {
		if err := memory.Reserve(total - reserved); err != nil {
			return nil, err
		}
		reserved = total
	}
	reserved -= total
	values := make([]*Value, len(made))
	for i, data := range made {
		dtype := graph.Variant
		if i < len(made)-len(c.variants) {
			dtype = data.(*tensor.Tensor).DType()
		}
		values[i] = memory.adopt(dtype, data, sizes[i])
	}
	return values, nil
}

func (c *compiled) execute(ctx context.Context, args []*Value) (made []row.Value, err error) {
	program, call := c.machine.Programs(0)[0], &vm.Call{Context: ctx}
	if program.Stateful {
		if call.State, err = c.lend(args); err != nil {
			return nil, err
		}
	}
	inputs, outputs := make([]*tensor.Tensor, len(c.inputs)), make([]*tensor.Tensor, len(program.Outputs))
	for i, position := range c.inputs {
		inputs[i] = args[position].contents().tensor()
	}
	if err := program.Run(call, inputs, outputs); err != nil {
		return nil, err
	}
	for _, output := range outputs {
		made = append(made, output)
	}
	// They are written last, so they are the bundle's last variables.
	for i := range c.variants {
		made = append(made, call.State.Variant(len(c.bundle.Variables)-len(c.variants)+i))
	}
	return made, nil
}

// lend returns a state that holds the arguments which are variants and tables.
func (c *compiled) lend(args []*Value) (*vm.State, error) {
	state, err := c.machine.NewState()
	if err != nil {
		return nil, err
	}
	for i, stored := range c.bundle.Variables {
		if position, ok := c.borrowed[stored.Name]; ok {
			state.SetVariant(i, args[position].data)
		}
	}
	for i, stored := range c.bundle.Tables {
		state.SetTable(i, args[c.borrowed[stored.Name]].data.(*table).LookupTable)
	}
	return state, nil
}

// deliver assigns the variables, and returns the results.
func (c *compiled) deliver(args, made []*Value) []*Value {
	find := func(from origin) *Value {
		switch from.kind {
		case fromArgument:
			return args[from.position].Retain()
		case fromContents:
			return args[from.position].contents().Retain()
		case fromVariant:
			return made[len(made)-len(c.variants)+from.position].Retain()
		default:
			return made[from.position].Retain()
		}
	}
	// Everything is found before anything is assigned, since an origin means the value from before the call.
	results, next := make([]*Value, len(c.results)), make([]*Value, len(c.writes))
	for i, from := range c.results {
		results[i] = find(from)
	}
	for i, w := range c.writes {
		next[i] = find(w.value)
	}
	for i, w := range c.writes {
		args[w.argument].data.(*variable).assign(next[i])
	}
	return results
}

// watchTables refuses a call that writes tables unless there is room for a copy of its arguments.
// It returns the function that counts what the call did to them.
func (m *Memory) watchTables(args []*Value) (account func(), err error) {
	before, mayAdd := map[*Value]int{}, 0
	for _, arg := range args {
		if _, isTable := arg.data.(*table); isTable {
			before[arg] = tableBytes(arg)
		} else {
			mayAdd += arg.bytes
		}
	}
	return func() {
		for resource, bytes := range before {
			growth := tableBytes(resource) - bytes
			resource.bytes += growth
			m.charge(growth)
		}
	}, m.allow(mayAdd)
}
