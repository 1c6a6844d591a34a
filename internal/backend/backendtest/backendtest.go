// Package backendtest checks a target's code against the interpreter and against TensorFlow's recorded
// answers. A back end's test describes its Target and calls Conform.
package backendtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/ops/opstest"
	"github.com/kiln-aot/kiln/passes"
	"github.com/kiln-aot/kiln/tensor"
)

// Target says how to build and run code.
type Target struct {
	Name    string
	Driver  device.Driver
	Options backend.Options
	// Machine, if set, replaces the target's own model.
	Machine *machine.Model
	// InPlace says that kernels work right on the host's buffers. Those then get guard pages.
	InPlace bool
	// Slow limits the recorded cases to a sample, and each case to the first trial that applies.
	Slow bool
}

func (target Target) model() *machine.Model {
	if target.Machine != nil {
		return target.Machine
	}
	return machine.ByTarget[target.Name]
}

// WithCaches returns the target with other cache sizes. Tiny ones send small graphs down the paths that
// are meant for large ones.
func (target Target) WithCaches(l1, l2 int) Target {
	model := *target.model()
	model.L1, model.L2 = l1, l2
	target.Machine = &model
	return target
}

// Check compiles a function, and fails the test unless it gives what the interpreter does. See Run.
func Check(t testing.TB, target Target, f *ir.Func, args, weights []*tensor.Tensor) {
	t.Helper()
	c := &irtest.Case{Func: f, Args: args, Weights: weights}
	answer, err := c.Answer()
	require.NoError(t, err)
	require.NoError(t, answer.Check(Run(t, target, c)))
}

// Run compiles a case, verifying it after each pass, and returns its results or its failed check.
// It runs the code in several ways, and fails the test unless all give the same bits and leave the
// inputs alone: see trials.
func Run(t testing.TB, target Target, c *irtest.Case) ([]*tensor.Tensor, error) {
	t.Helper()
	built, err := build(t.Context(), target, c)
	require.NoError(t, err)
	var first *outcome
	for _, way := range trials {
		if way.guard != unguarded && !target.InPlace {
			continue
		}
		outcomes, err := built.try(t.Context(), way)
		require.NoError(t, err, way.name)
		if first == nil {
			first = outcomes[0]
		}
		for run, other := range outcomes {
			require.NoError(t, first.same(other), "%s, run %d", way.name, run+1)
		}
		if target.Slow {
			break
		}
	}
	return first.results, first.failure
}

// Conform runs the recorded op cases, the edge cases and some random graphs, or skips the test if this
// machine can't run the target. irtest.Each says how to ask for other graphs.
func Conform(t *testing.T, target Target, graphs int) {
	opened, err := target.Driver.Open(target.Name, device.Options{})
	if err != nil {
		t.Skip(err)
	}
	require.NoError(t, opened.Close())
	t.Run("recorded", func(t *testing.T) { Recorded(t, target) })
	t.Run("edges", func(t *testing.T) {
		for _, c := range irtest.EdgeCases() {
			t.Run(c.Func.Name, func(t *testing.T) { Check(t, target, c.Func, c.Args, c.Weights) })
		}
	})
	t.Run("random", func(t *testing.T) { Random(t, target, graphs) })
	t.Run("networks", func(t *testing.T) { networks(t, target, graphs/2) })
	t.Run("tiny caches", func(t *testing.T) {
		irtest.Each(t, graphs/2, func(t *testing.T, c *irtest.Case, answer *irtest.Answer) {
			l1 := 256 << (c.Func.Len() % 4)
			require.NoError(t, answer.Check(Run(t, target.WithCaches(l1, 8*l1), c)))
		})
	})
	t.Run("fewer passes", func(t *testing.T) {
		irtest.Each(t, graphs/2, func(t *testing.T, c *irtest.Case, answer *irtest.Answer) {
			fewer := target.withFewerPasses(uint64(len(c.Func.String())))
			require.NoError(t, answer.Check(Run(t, fewer, c)), "%+v", fewer.Options)
		})
	})
}

// withFewerPasses turns off some optional passes, as a user who hunts for a fault may.
func (target Target) withFewerPasses(seed uint64) Target {
	random := rand.New(rand.NewPCG(seed, 0))
	rarity := 1 + random.IntN(4)
	for _, pass := range passes.List() {
		if pass.Level == "ir" && !pass.Required && random.IntN(rarity) == 0 {
			target.Options.Passes.Disabled = append(slices.Clip(target.Options.Passes.Disabled), pass.Name)
		}
	}
	target.Options.StrictMath = random.IntN(2) == 0
	return target
}

// Random checks a number of random graphs.
func Random(t *testing.T, target Target, graphs int) {
	irtest.Each(t, graphs, func(t *testing.T, c *irtest.Case, answer *irtest.Answer) {
		require.NoError(t, answer.Check(Run(t, target, c)))
	})
}

// Recorded checks the single ops whose answers were recorded from TensorFlow, or with -short a sample of
// them. A case with several inputs runs again with all but the first as weights.
func Recorded(t *testing.T, target Target) {
	const sampleEvery = 7
	for i, p := range opstest.Programs() {
		if (testing.Short() || target.Slow) && i%sampleEvery != 0 {
			continue
		}
		t.Run(p.Name, func(t *testing.T) {
			require.NoError(t, p.Check(Run(t, target, &irtest.Case{Func: p.Func, Args: p.Args})))
			if c := withWeights(p); len(c.Weights) > 0 {
				require.NoError(t, p.Check(Run(t, target, c)), "with weights")
			}
		})
	}
}

// withWeights turns a program's later arguments, and its constant tensors, into weights.
func withWeights(p *opstest.Program) *irtest.Case {
	c, b := &irtest.Case{}, ir.NewBuilder(p.Func.Name)
	weigh := func(t *tensor.Tensor) *ir.Value {
		c.Weights = append(c.Weights, t)
		return b.Weight(len(c.Weights)-1, ir.TypeOf(t))
	}
	args := make([]*ir.Value, len(p.Args))
	for i, arg := range p.Args {
		if i == 0 {
			args[i], c.Args = b.Param(ir.TypeOf(arg)), p.Args[:1]
		} else {
			args[i] = weigh(arg)
		}
	}
	c.Func = b.Finish(b.Replay(p.Func, args, func(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
		if v.Op == ir.Constant && v.Rank() > 0 {
			return weigh(v.Literal)
		}
		return b.Copy(v, args...)
	})...)
	return c
}

func build(ctx context.Context, target Target, c *irtest.Case) (*compiled, error) {
	options := target.Options
	options.Passes.Verify = true
	unit, err := backend.Plan(ctx, c.Func, target.model(), "test", options)
	if err != nil {
		return nil, err
	}
	executable, err := backend.Generate(ctx, unit, target.Name, options)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, unit.Dump())
	}
	weights, err := c.Interpret(ctx, executable.Prepare)
	image := device.Image{
		Target: target.Name, Params: ir.Types(c.Func.Params), Results: ir.Types(c.Func.Results),
		Plan: executable.Plan, Code: executable.Code,
	}
	return &compiled{Target: target, plan: unit.Plan, image: image, args: c.Args, weights: weights}, err
}

// outcome is what one run gave.
type outcome struct {
	results []*tensor.Tensor
	failure error // a failed check
}

func (o *outcome) same(other *outcome) error {
	if fmt.Sprint(o.failure) != fmt.Sprint(other.failure) {
		return errors.Join(errors.New("the outcome differs from the first run's"), o.failure, other.failure)
	}
	for i, result := range o.results {
		for at, value := range result.Bytes() {
			if other.results[i].Bytes()[at] != value {
				return fmt.Errorf("element %d of result %d differs from the first run's", at/result.DType().Size(), i)
			}
		}
	}
	return nil
}
