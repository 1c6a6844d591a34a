package vm

import (
	"context"
	"time"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Kernels take attributes and data that nobody foresaw, and a fault in one must not end the server
// that runs it. So each call into one contains its panics.

// kernelMaker is ops.NewKernel, or a stand-in. Only the programs that mention the real one link the ops.
type kernelMaker func(row.Site) (*ops.Kernel, error)

func refuseKernel(row.Site) (*ops.Kernel, error) {
	return nil, diag.Errorf("it runs on the host, and a lean runner has no host ops").
		WithHint("load the bundle with runner.Load or runner.Open")
}

func (m *Machine) newKernel(site row.Site) (_ *ops.Kernel, err error) {
	defer diag.Contain(&err)
	return m.makeKernel(site)
}

func runKernel(kernel *ops.Kernel, env *row.Env, inputs []row.Value) (_ []row.Value, err error) {
	defer diag.Contain(&err)
	return kernel.Run(env, inputs)
}

func (f *frame) hostOp(in *bytecode.Instruction) (err error) {
	// A kernel may keep this slice, or return it.
	inputs := make([]row.Value, len(in.Args))
	for i, register := range in.Args {
		if inputs[i], err = f.registers[register].forHost(); err != nil {
			return err
		}
	}
	var start time.Time
	if f.Profile != nil {
		start = time.Now()
	}
	site := &f.machine.bundle.HostOps[in.Index]
	outputs, err := runKernel(f.machine.kernels[in.Index], &f.env, inputs)
	if err != nil {
		return diag.At(err, "%s", site.Place())
	}
	if f.Profile != nil {
		f.Profile.addHostOp(site, time.Since(start), inputs, outputs)
	}
	for i, register := range in.Results {
		if outputs[i] == nil {
			return diag.At(diag.Errorf("output %d has no value", i), "%s", site.Place())
		}
		f.registers[register].set(value{host: outputs[i]})
	}
	return nil
}

func (m *Machine) loadTable(stored bundle.Table) (table row.Value, err error) {
	defer func() { err = diag.At(err, "table %q", stored.Name) }()
	defer diag.Contain(&err)
	env := &row.Env{Context: context.Background(), OnFailure: func(func()) {}}
	var args []row.Value
	for _, arg := range stored.Args {
		args = append(args, diag.Must(m.bundle.Tensor(arg)))
	}
	made := diag.Must(diag.Must(m.makeKernel(stored.Site)).Run(env, args))
	lookup, ok := made[0].(row.LookupTable)
	if !ok {
		return nil, diag.Errorf("%s does not make a table", stored.Site.Op)
	}
	if stored.Keys != nil {
		lookup.Import(diag.Must(m.bundle.Tensor(*stored.Keys)), diag.Must(m.bundle.Tensor(*stored.Values)))
	}
	return lookup, nil
}
