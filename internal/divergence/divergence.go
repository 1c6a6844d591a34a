// Package divergence finds the first node at which a model's compiled code and the interpreter part.
//
// It runs both side by side, and compares them after each cluster and host op. Fusion leaves no values to look at
// within a cluster, so there it bisects: it compiles the cluster's IR up to some node, with every value that is
// still needed as a result, and compares those with the interpreter's.
package divergence

import (
	"context"
	"errors"
	"slices"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/compare"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/vm"
	"github.com/kiln-aot/kiln/tensor"
)

// Options say what is compared with the interpreter.
type Options struct {
	vm.Options                 // choose among the bundle's targets
	Build      backend.Options // with which the bundle was compiled
	// Wrap, if set, stands between the search and the device. Tests inject faults with it.
	Wrap func(device.Device) device.Device
	// Tolerance decides whether there is a difference. Looking for its start is stricter about small values.
	Tolerance compare.Tolerance
	// Progress, if set, is told of each step.
	Progress func(stage string, done, total int)
}

// Report is what a search found.
type Report struct {
	Steps int // the launches and host ops that were compared
	// Outputs says how each of the signature's outputs differs, in order, with nil for one that does not. It is
	// empty if the compiled run did not reach its end.
	Outputs []error
	// Parting is nil if there is no difference.
	Parting *Parting
}

// Parting is where the two runs first differ.
type Parting struct {
	Node bundle.Node
	// Within lists the loops and branches of a cluster around the node, outermost first.
	Within []Scope
	// Difference describes the node's result, or is the error that only the compiled code gave.
	Difference error
	Cause      Cause
	// Remedies are the changes to the options, written as flags, that each make the cluster agree.
	Remedies []string
}

// Scope is one run of one body of a loop or conditional.
type Scope struct {
	Node  bundle.Node
	Index int // of the trip or the branch, from 0
	Loops bool
}

// Cause says what else is known about a parting.
type Cause int

// The causes.
const (
	// Itself means that the node also differs when it is compiled alone and given the interpreter's inputs.
	Itself Cause = iota
	// Context means that it then agrees.
	Context
	// HostOp means that the node runs the same Go code in both, on inputs that agree within the tolerance.
	HostOp
	// Elusive means that the node's cluster agreed when it was run again.
	Elusive
)

// Find calls one of the signatures of a bundle that was compiled for both the target and interp. The inputs must
// fit one of its shape sets, and may leave out those that have defaults.
func Find(ctx context.Context, b *bundle.Bundle, signature string, inputs tensor.Map, options Options,
) (_ *Report, err error) {
	defer diag.Catch(&err)
	opened := diag.Must(vm.Open(b, options.Options))
	defer opened.Close()
	f := &finder{ctx: ctx, bundle: b, Options: options, target: opened.Target, device: opened.Device}
	if options.Wrap != nil {
		f.device = options.Wrap(f.device)
	}
	f.strict = options.Tolerance
	f.strict.NoFloor = true
	runs := f.runBoth(signature, inputs)
	report := &Report{Steps: runs.steps, Outputs: runs.outputs}
	if !runs.differ && errors.Join(runs.outputs...) == nil {
		return report, nil
	}
	suspect := runs.suspect
	if suspect == nil {
		return nil, diag.Errorf("every cluster and host op agrees, but the outputs differ: %w",
			errors.Join(runs.outputs...))
	}
	if suspect.got.Op == bytecode.Host {
		op := &b.HostOps[suspect.got.Index]
		node := bundle.Node{Name: op.Node, Op: op.Site.Op, Function: op.Function}
		report.Parting = &Parting{Node: node, Difference: suspect.difference, Cause: HostOp}
	} else {
		report.Parting = f.searchCluster(suspect)
	}
	return report, nil
}

// finder's methods throw.
type finder struct {
	Options
	ctx    context.Context
	bundle *bundle.Bundle
	target string
	device device.Device
	strict compare.Tolerance
}

func (f *finder) step(stage string, done, total int) {
	if err := f.ctx.Err(); err != nil {
		diag.Throw(err)
	}
	if f.Progress != nil {
		f.Progress(stage, done, total)
	}
}

// differences compares tensors in pairs, passing over those that are nil.
func differences(got, want []*tensor.Tensor, tolerance compare.Tolerance) []error {
	found := make([]error, len(want))
	for i := range want {
		if got[i] != nil && want[i] != nil {
			found[i] = compare.Tensors(got[i], want[i], tolerance)
		}
	}
	return found
}

func firstError(errs []error) error {
	if position := slices.IndexFunc(errs, func(err error) bool { return err != nil }); position >= 0 {
		return errs[position]
	}
	return nil
}
