package vm

import (
	"errors"
	"slices"
	"time"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/replica"
	"github.com/kiln-aot/kiln/tensor"
)

func (f *frame) buffersFor(c *cluster) (args, results []device.Buffer) {
	return f.buffers[:len(c.args)], f.buffers[len(c.args):][:len(c.results)]
}

func (f *frame) launch(in *bytecode.Instruction) (err error) {
	c := &f.machine.clusters[in.Index]
	args, results := f.buffersFor(c)
	for i, register := range in.Args {
		if args[i], err = c.argument(i, &f.registers[register]); err != nil {
			return err
		}
	}
	defer clearAll(f.staged[:len(results)])
	for i, pool := range c.results {
		if f.staged[i].block, err = pool.take(); err != nil {
			return err
		}
		results[i] = f.staged[i].block.buffer
	}
	if err := f.runCluster(&f.Call, c, args, results); err != nil {
		return err
	}
	f.assignStaged(in.Results)
	return nil
}

// argument guards a launch: generated code trusts its arguments' sizes. It uploads the value if need be.
// A complex tensor has the same bytes as the real one that the executable expects.
func (c *cluster) argument(i int, v *value) (_ device.Buffer, err error) {
	want := c.args[i]
	if v.block != nil && v.block.pool == want {
		return v.block.buffer, nil
	}
	t, isTensor := v.host.(*tensor.Tensor)
	if !isTensor || !want.holds(t) {
		return device.Buffer{}, c.wrongArgument(i, v)
	}
	if want.heap.memory == nil {
		return hostBuffer(t), nil
	}
	if v.block, err = want.upload(t); err != nil {
		return device.Buffer{}, err
	}
	return v.block.buffer, nil
}

func (c *cluster) wrongArgument(i int, v *value) error {
	err := diag.Errorf("it was compiled for an input of %v, but this call gives it %s", c.Args[i], describe(v)).
		WithHint("these inputs don't lead to a shape that the model declares; check them against `kiln inspect`")
	if user := slices.IndexFunc(c.Nodes, func(n bundle.Node) bool { return slices.Contains(n.Inputs, -1-i) }); user >= 0 {
		return diag.At(err, "%s", c.Nodes[user].Place())
	}
	return diag.At(err, "cluster %s, argument %d", c.Hash.Short(), i)
}

func (f *frame) runCluster(call *Call, c *cluster, args, results []device.Buffer) error {
	if err := call.Context.Err(); err != nil {
		return err
	}
	f.launching.Context, f.launching.Exchange = call.Context, call.Exchange
	if call.Exchange == nil {
		f.launching.Exchange = replica.Alone
	}
	if profile := call.Profile; profile != nil {
		f.launching.Profile = func(kernel *device.Kernel, elapsed time.Duration) {
			profile.addKernel(c.Cluster, kernel, elapsed)
		}
	}
	err := c.executable.Run(&f.launching, args, results)
	f.launching = device.Call{}
	if err != nil {
		return c.locate(err)
	}
	return nil
}

// locate names the TensorFlow node behind a failed check.
func (c *cluster) locate(err error) error {
	if check, ok := errors.AsType[*ir.CheckError](err); ok {
		if node, known := c.NodeOf(check.Source); known {
			return diag.At(err, "%s", node.Place())
		}
	}
	return err
}
