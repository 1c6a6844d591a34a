// Package replay runs a recorded call again, and compares the answer: one of our snapshots, or an XLA module with
// or without its recorded arguments and result.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/compare"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/replica"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// Arguments says where a call's arguments come from.
type Arguments int

// The choices. A module that has no recorded arguments gets fake ones.
const (
	Recorded Arguments = iota
	Fake
	Zeros
)

// Options say how to replay a file.
type Options struct {
	// Model or Bundle, if set, is run in place of what the file holds or refers to.
	Model, Bundle string
	// Open and Compile override what a snapshot says of its model. Compile names at most one target, which for a
	// bundle chooses among those that it has.
	Open    savedmodel.Options
	Compile compiler.Options
	Threads int

	Arguments Arguments
	Runs      int        // 0 means 1
	Replicas  int        // 0 means as many as the module asks for
	Infeed    *hlo.Shape // of the one fake value that every infeed gets
	Tolerance compare.Tolerance
}

// Outcome describes a call that ran.
type Outcome struct {
	Name     string    // of the signature or the entry computation
	Replicas []Replica // of the last run
	// Recorded is nil if there is no recorded result, or if it belongs to other arguments.
	Recorded *hlo.Literal
	// Mismatch says how the first replica's result differs from the recorded one.
	Mismatch error
	Times    []time.Duration
	Notes    []string
}

// Replica is what one replica gave.
type Replica struct {
	Result   hlo.Literal
	Outfeed  []hlo.Literal // the first mostOutfeeds entries
	Outfeeds int
}

// mostOutfeeds keeps a long loop from filling the memory.
const mostOutfeeds = 1000

// File replays a file. A result that differs is no error: see Outcome.Mismatch.
func File(ctx context.Context, path string, options Options) (*Outcome, error) {
	data, err := hlo.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, err
	}
	r := &replayer{ctx: ctx, options: options}
	if err := r.read(path, data); err != nil {
		return nil, err
	}
	defer r.model.Close()
	if err := r.run(); err != nil {
		if errors.Is(err, replica.ErrNoInfeed) {
			err = diag.Errorf("%w", err).WithHint("give its shape, as in --fake-infeed-shape 'f32[2]'")
		}
		return nil, err
	}
	return &r.Outcome, nil
}

type replayer struct {
	Outcome
	ctx     context.Context
	options Options

	model     *runner.Model
	signature string
	inputs    tensor.Map
	outputs   []string   // the keys of the arrays of the result
	shape     *hlo.Shape // of the result, if it is not just those arrays
	calls     int        // that make up one run
	replicas  int
}

func (r *replayer) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *replayer) run() (err error) {
	defer diag.Catch(&err)
	signature := diag.Must(r.model.Signature(r.signature))
	args, results := r.upload(signature), make([][]*runner.Buffer, r.replicas)
	for i := range results {
		for range signature.Outputs {
			results[i] = append(results[i], r.model.NewBuffer())
		}
	}
	feeds := r.feeds()
	for range max(1, r.options.Runs) {
		if err := r.model.Reset(); err != nil {
			return err
		}
		r.Replicas = make([]Replica, r.replicas)
		start := time.Now()
		for range r.calls {
			if err := r.model.ExecuteReplicated(r.ctx, signature.Key, args, results, feeds); err != nil {
				return err
			}
		}
		r.Times = append(r.Times, time.Since(start))
	}
	for i := range r.Replicas {
		r.Replicas[i].Result = r.download(signature, results[i])
	}
	if r.Recorded != nil {
		r.Mismatch = r.compare(r.Replicas[0].Result, *r.Recorded)
	}
	return nil
}

func positions(ports []runner.Port) map[string]int {
	byKey := map[string]int{}
	for i, port := range ports {
		byKey[port.Key] = i
	}
	return byKey
}

func (r *replayer) upload(signature runner.Signature) []*runner.Buffer {
	args, known := make([]*runner.Buffer, len(signature.Inputs)), positions(signature.Inputs)
	for _, key := range sortedKeys(r.inputs) {
		position, ok := known[key]
		if !ok {
			diag.Throwf("signature %q has no input %q, which the recorded call gave", signature.Key, key)
		}
		args[position] = r.model.NewBuffer()
		if err := args[position].Upload(r.inputs[key]); err != nil {
			diag.Throw(err)
		}
	}
	for i, port := range signature.Inputs {
		if args[i] == nil && !port.Optional {
			diag.Throwf("signature %q needs the input %q, which the recorded call did not give", signature.Key, port.Key)
		}
	}
	return args
}

func (r *replayer) download(signature runner.Signature, results []*runner.Buffer) hlo.Literal {
	var arrays []*tensor.Tensor
	known := positions(signature.Outputs)
	for _, key := range r.outputs {
		position, ok := known[key]
		if !ok {
			diag.Throwf("signature %q has no output %q, which the recorded call had", signature.Key, key)
		}
		arrays = append(arrays, diag.Must(results[position].Download()))
	}
	fits := func(spec tensor.Spec, t *tensor.Tensor) bool {
		return spec.DType == t.DType() && spec.Allows(t.Shape())
	}
	if r.shape != nil && slices.EqualFunc(r.shape.Specs(), arrays, fits) {
		return hlo.Literal{Shape: *r.shape, Arrays: arrays}
	}
	return hlo.LiteralOf(arrays...)
}

func (r *replayer) feeds() runner.Feeds {
	feeds := runner.Feeds{Outfeed: func(_ context.Context, replica int, values []*tensor.Tensor) error {
		sender := &r.Replicas[replica]
		if sender.Outfeeds++; sender.Outfeeds <= mostOutfeeds {
			sender.Outfeed = append(sender.Outfeed, hlo.LiteralOf(values...))
		}
		return nil
	}}
	if r.options.Infeed != nil {
		var entry []*tensor.Tensor
		for i, spec := range r.options.Infeed.Specs() {
			entry = append(entry, r.madeUp(spec, uint64(i), hlo.FakeArray))
		}
		feeds.Infeed = func(context.Context, int, []tensor.Spec) ([]*tensor.Tensor, error) { return entry, nil }
	}
	return feeds
}

func (r *replayer) compare(got, want hlo.Literal) error {
	if len(got.Arrays) != len(want.Arrays) {
		return diag.Errorf("the result has shape %v, but the recorded one has %v", got.Shape, want.Shape)
	}
	var differences []error
	for i, key := range r.outputs {
		if err := compare.Tensors(got.Arrays[i], want.Arrays[i], r.options.Tolerance); err != nil {
			differences = append(differences, fmt.Errorf("  output %q: %w", key, err))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	return diag.Errorf("the result differs from the recorded one\n%w", errors.Join(differences...))
}
