package divergence

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// lockstep compares two runs of the same bytecode, each on its own values.
type lockstep struct {
	*finder
	steps   int
	outputs []error
	differ  bool     // some step is outside the user's tolerance
	suspect *suspect // the first that is outside the strict one
}

type suspect struct {
	got, want  *vm.Traced
	difference error
}

func (f *finder) runBoth(signature string, inputs tensor.Map) *lockstep {
	f.step("running both", 0, 0)
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	var want []*tensor.Tensor
	var wantErr error
	next, finish := iter.Pull(func(yield func(*vm.Traced) bool) {
		on := diag.Must(interpreter.Driver.Open(interpreter.Target, device.Options{}))
		want, wantErr = f.run(ctx, interpreter.Target, on, signature, inputs, func(step *vm.Traced) { yield(step) })
	})
	defer finish()

	l, apart := &lockstep{finder: f}, false
	got, gotErr := f.run(ctx, f.target, f.device, signature, inputs, func(step *vm.Traced) {
		reference, ok := next()
		if apart = !ok || reference.Instruction != step.Instruction; apart {
			stop() // the runs have taken different branches, and the compiled one may never end
		} else if reference.Err == nil {
			l.compare(step, reference)
		}
	})
	if gotErr != nil && l.suspect != nil {
		stop()
	}
	for ok := true; ok; {
		_, ok = next()
	}
	switch {
	case f.ctx.Err() != nil:
		diag.Throw(f.ctx.Err())
	case l.suspect != nil && (apart || gotErr != nil || wantErr != nil):
		l.differ = true
	case wantErr != nil:
		diag.Throw(diag.Errorf("the interpreter cannot run the model on these inputs: %w", wantErr))
	case gotErr != nil:
		diag.Throw(gotErr)
	default:
		l.outputs = differences(got, want, f.Tolerance)
	}
	return l
}

func (l *lockstep) compare(got, want *vm.Traced) {
	l.steps++
	if got.Op == bytecode.Host && got.Err == nil {
		if definition, _ := ops.Lookup(l.bundle.HostOps[got.Index].Site.Op); definition.Effect == row.Varies {
			got.Replace = want.Outputs // both runs must draw the same random numbers
			return
		}
	}
	var difference error
	if got.Err != nil {
		l.differ, difference = true, failure(got.Err)
	} else if l.suspect == nil {
		difference = firstError(differences(got.Outputs, want.Outputs, l.strict))
	}
	if l.suspect == nil && difference != nil {
		l.suspect = &suspect{got: got, want: want, difference: difference}
	}
	l.differ = l.differ || l.suspect != nil && firstError(differences(got.Outputs, want.Outputs, l.Tolerance)) != nil
}

func failure(err error) error { return fmt.Errorf("only the compiled run fails: %w", err) }

// run makes one call of a freshly loaded model.
func (f *finder) run(ctx context.Context, target string, on device.Device, key string, inputs tensor.Map,
	trace func(*vm.Traced),
) (outputs []*tensor.Tensor, err error) {
	defer diag.Catch(&err)
	position := slices.IndexFunc(f.bundle.Signatures, func(s bundle.Signature) bool { return s.Key == key })
	if position < 0 {
		return nil, diag.Errorf("the bundle has no signature %q", key)
	}
	signature := &f.bundle.Signatures[position]
	args := f.orderInputs(signature, inputs)
	machine := diag.Must(vm.Load(f.bundle, target, on))
	defer machine.Close()
	for _, p := range machine.Programs(position) {
		fits := func(spec tensor.Spec, t *tensor.Tensor) bool {
			return spec.DType == t.DType() && spec.Allows(t.Shape())
		}
		if slices.EqualFunc(p.Inputs, args, fits) {
			outputs = make([]*tensor.Tensor, len(signature.Outputs))
			return outputs, p.Run(&vm.Call{Context: ctx, State: diag.Must(machine.NewState()), Trace: trace}, args, outputs)
		}
	}
	return nil, diag.Errorf("the inputs don't have the shapes %v, which were compiled", signature.ShapeSets[0].Inputs)
}

func (f *finder) orderInputs(signature *bundle.Signature, inputs tensor.Map) (args []*tensor.Tensor) {
	given := 0
	for _, port := range signature.Inputs {
		switch t := inputs[port.Key]; {
		case t != nil:
			args, given = append(args, t), given+1
		case port.Default != nil:
			args = append(args, diag.Must(f.bundle.Tensor(*port.Default)))
		default:
			diag.Throwf("no value is given for the input %q", port.Key)
		}
	}
	if given < len(inputs) {
		diag.Throwf("a value is given for an input that signature %q does not have", signature.Key)
	}
	return args
}
