package runner

import (
	"context"
	"time"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// Execute is [Model.Run] on buffers, given in the order of the signature's inputs and outputs. An
// optional input may be nil. It replaces the contents of the results, which may also be among the
// arguments. If it fails, some results may be left empty.
//
// When the shapes are compiled ones and the signature has no host ops, nothing is copied to or from the
// host, and a call that reuses its buffers allocates nothing.
func (m *Model) Execute(ctx context.Context, signature string, args, results []*Buffer) error {
	return m.execute(&vm.Call{Context: ctx}, signature, args, results)
}

// Step is a kernel or a host op in a profile. Its figures are totals over its runs.
type Step struct {
	Name    string
	Host    bool     // it is a host op, not generated code
	Nodes   []string // the TensorFlow nodes that it computes
	Runs    int      // more than one inside a loop
	Elapsed time.Duration
	Flops   int64
	Bytes   int64 // read and written
}

// Profile is [Model.Execute] with each step timed, which makes the call slower. The steps are in the
// order in which they first ran.
func (m *Model) Profile(ctx context.Context, signature string, args, results []*Buffer) ([]Step, error) {
	var profile vm.Profile
	if err := m.execute(&vm.Call{Context: ctx, Profile: &profile}, signature, args, results); err != nil {
		return nil, err
	}
	steps := make([]Step, len(profile.Steps))
	for i, step := range profile.Steps {
		steps[i] = Step{
			Name: step.Name, Host: step.Host, Runs: step.Runs, Elapsed: step.Elapsed, Flops: step.Flops, Bytes: step.Bytes,
		}
		for _, node := range step.Nodes {
			steps[i].Nodes = append(steps[i].Nodes, node.Name)
		}
	}
	return steps, nil
}

func (m *Model) execute(call *vm.Call, name string, args, results []*Buffer) error {
	if err := m.enter(); err != nil {
		return err
	}
	defer m.leave()
	s, err := m.lookUp(name)
	if err != nil {
		return err
	}
	if len(args) != len(s.Inputs) || len(results) != len(s.Outputs) {
		return s.at(diag.Errorf("it needs %d argument and %d result buffers, but got %d and %d",
			len(s.Inputs), len(s.Outputs), len(args), len(results)))
	}
	call.State = m.state
	if err := m.dispatch(call, s, args, results); err != nil {
		return s.at(err)
	}
	return nil
}

// dispatch takes the cheapest way that fits the buffers.
func (m *Model) dispatch(call *vm.Call, s *signature, args, results []*Buffer) error {
	arg := func(i int) *vm.Buffer { return s.argument(args, i) }
	result := func(i int) *vm.Buffer {
		if results[i] == nil {
			return nil
		}
		return &results[i].contents
	}
	for _, p := range s.programs {
		if done, err := p.Overwrite(call, arg, result); done {
			return err
		}
	}
	if err := m.checkBuffers(s, args, results); err != nil {
		return err
	}
	p := s.programFor(func(i int) tensor.Shape {
		spec, _ := arg(i).Spec()
		return spec.Shape
	})
	if p == nil {
		return m.executeThroughHost(call, s, args, results)
	}
	return p.Execute(call, arg, result)
}

func (s *signature) argument(args []*Buffer, i int) *vm.Buffer {
	if args[i] == nil {
		return &s.defaultBuffers[i]
	}
	return &args[i].contents
}

func (m *Model) checkBuffers(s *signature, args, results []*Buffer) error {
	for i, arg := range args {
		if arg == nil && s.defaults[i] != nil {
			continue
		}
		if arg == nil || arg.model != m {
			return diag.At(errNotOurs, "input %q", s.Inputs[i].Key)
		}
		if spec, full := arg.contents.Spec(); !full {
			return diag.At(errEmpty, "input %q", s.Inputs[i].Key)
		} else if spec.DType != s.Inputs[i].Spec.DType {
			return s.wrongDType(i, spec.DType)
		}
	}
	for i, result := range results {
		if result == nil || result.model != m {
			return diag.At(errNotOurs, "output %q", s.Outputs[i].Key)
		}
	}
	return nil
}

// executeThroughHost serves the batch sizes that have to be split.
func (m *Model) executeThroughHost(call *vm.Call, s *signature, args, results []*Buffer) (err error) {
	inputs, outputs := make([]*tensor.Tensor, len(args)), make([]*tensor.Tensor, len(results))
	for i := range args {
		if inputs[i], err = s.argument(args, i).Download(); err != nil {
			return err
		}
	}
	if err := s.run(call, inputs, outputs); err != nil {
		return err
	}
	for i, result := range results {
		if err := m.machine.Upload(&result.contents, outputs[i]); err != nil {
			return err
		}
	}
	return nil
}
