// Package interpreter is the device of the interp target, which runs IR in plain Go on any machine.
// An image's plan is the IR as text, and its weights are dense tensors in the order of their indices.
package interpreter

import (
	"slices"
	"time"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Target is the name of the target.
const Target = "interp"

// Driver opens the device.
var Driver = device.Driver{
	Targets: []string{Target},
	Open:    func(string, device.Options) (device.Device, error) { return interpreter{}, nil },
}

// Image returns the executable that runs f. Weight i of its cluster holds the elements of the
// ir.Weight whose Index is i, and may be empty if f has none such.
func Image(f *ir.Func) device.Image {
	return device.Image{Target: Target, Params: ir.Types(f.Params), Results: ir.Types(f.Results), Plan: []byte(f.String())}
}

type interpreter struct{}

func (interpreter) Name() string          { return "IR interpreter" }
func (interpreter) Memory() device.Memory { return nil }
func (interpreter) Close() error          { return nil }

func (interpreter) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	f, err := ir.Parse(string(image.Plan))
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(ir.Types(f.Params), image.Params, ir.Type.Equal) ||
		!slices.EqualFunc(ir.Types(f.Results), image.Results, ir.Type.Equal) {
		return nil, diag.Errorf("the IR does not have the executable's types")
	}
	e := &executable{f: f, weights: make([]*tensor.Tensor, len(weights)), kernels: map[*ir.Value]*device.Kernel{}}
	f.Walk(func(v *ir.Value) {
		switch {
		case v.Op != ir.Weight:
			e.kernels[v] = describe(v)
		case v.Index < 0 || v.Index >= len(weights) || len(weights[v.Index]) != v.Type.Bytes():
			err = diag.Errorf("weight %d is not a %v", v.Index, v.Type)
		default:
			e.weights[v.Index] = tensors.FromStoredBytes(v.DType(), weights[v.Index], v.Shape())
		}
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

func describe(v *ir.Value) *device.Kernel {
	kernel := &device.Kernel{Name: v.Op.String() + " " + v.Type.String(), Bytes: int64(v.Type.Bytes())}
	if v.Source != "" {
		kernel.Sources = []string{v.Source}
	}
	for _, arg := range v.Args {
		kernel.Bytes += int64(arg.Type.Bytes())
	}
	return kernel
}

type executable struct {
	f       *ir.Func
	weights []*tensor.Tensor
	kernels map[*ir.Value]*device.Kernel
}

func (e *executable) Close() error { return nil }

func (e *executable) Run(call *device.Call, args, results []device.Buffer) error {
	inputs := make([]*tensor.Tensor, len(args))
	for i, param := range e.f.Params {
		inputs[i] = tensor.FromBytes(param.DType(), args[i].Host, param.Shape()...)
	}
	env := interp.Env{Weight: func(index int) (*tensor.Tensor, error) { return e.weights[index], nil }}
	if call.Exchange != nil {
		env.Exchange = ExchangeThrough(call.Exchange)
	}
	if call.Profile != nil {
		env.Observe = e.profiler(call)
	}
	outputs, err := interp.Run(call.Context, e.f, env, inputs...)
	for i, output := range outputs {
		copy(results[i].Host, output.Bytes())
	}
	return err
}

// profiler charges each value with the time since the one before it.
func (e *executable) profiler(call *device.Call) func(*ir.Value, *tensor.Tensor) {
	start := time.Now()
	return func(v *ir.Value, _ *tensor.Tensor) {
		if kernel := e.kernels[v]; kernel != nil {
			call.Profile(kernel, time.Since(start))
			start = time.Now()
		}
	}
}

// ExchangeThrough adapts a device.Call's Exchange to an interp.Env.
func ExchangeThrough(exchange func(name string, args, results [][]byte) error,
) func(string, []*tensor.Tensor, []ir.Type) ([]*tensor.Tensor, error) {
	return func(name string, args []*tensor.Tensor, types []ir.Type) ([]*tensor.Tensor, error) {
		var sent, received [][]byte
		for _, arg := range args {
			sent = append(sent, arg.Bytes())
		}
		results := make([]*tensor.Tensor, len(types))
		for i, t := range types {
			results[i] = tensors.Zeros(t.DType, t.Shape)
			received = append(received, results[i].Bytes())
		}
		return results, exchange(name, sent, received)
	}
}
