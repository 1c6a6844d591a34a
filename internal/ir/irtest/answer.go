// Package irtest makes random IR functions for tests, and says what any correct compilation of a function
// must give.
//
// A fixed tolerance would be too wide for most elements and too narrow for a few. So each element of an
// answer has a doubt: how far reordered sums, fused products, another exp or flushed subnormals could move
// it. The doubt is 0 for integers, data movement and arithmetic that never rounds, and it is infinite where
// such a difference could tip a comparison.
package irtest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Case is a function with its inputs.
type Case struct {
	Func    *ir.Func
	Args    []*tensor.Tensor
	Weights []*tensor.Tensor // by the Index of an ir.Weight
}

// Interpret runs the case's inputs through a function, such as the case's own after a pass.
func (c *Case) Interpret(ctx context.Context, f *ir.Func) ([]*tensor.Tensor, error) {
	env := interp.Env{Weight: func(index int) (*tensor.Tensor, error) { return c.Weights[index], nil }}
	return interp.Run(ctx, f, env, c.Args[:len(f.Params)]...)
}

// Answer is the interpreter's outcome, and how far another may lie from it.
type Answer struct {
	results []estimate
	// failures holds, if a check fails, its error at each failing element. Any of them may be reported.
	failures []ir.CheckError
}

// ErrUnstable says that rounding decides a branch, a loop or a check, so that there is no one right answer.
var ErrUnstable = errors.New("the course of the run depends on rounding")

// Answer works out what the case must give.
func (c *Case) Answer() (*Answer, error) {
	args := make([]estimate, len(c.Args))
	for i, arg := range c.Args {
		args[i] = exactly(arg)
	}
	a, e := &Answer{}, &estimator{weights: c.Weights}
	err := diag.Try(func() { a.results = e.call(c.Func, args) })
	if a.failures = e.failures; a.failures != nil {
		return a, nil
	}
	return a, err
}

// Fails reports whether the run ends in a failed check.
func (a *Answer) Fails() bool { return a.failures != nil }

// Check says how the outcome of a run differs from the answer, or returns nil.
func (a *Answer) Check(got []*tensor.Tensor, failure error) error {
	var failed *ir.CheckError
	switch {
	case a.Fails() && errors.As(failure, &failed) && slices.Contains(a.failures, *failed):
		return nil
	case a.Fails():
		return fmt.Errorf("the error is %#v, not %#v", failure, a.failures[0]) //nolint:errorlint // shows the fields
	case failure != nil:
		return failure
	case len(got) != len(a.results):
		return fmt.Errorf("there are %d results, not %d", len(got), len(a.results))
	}
	for i, want := range a.results {
		if err := want.check(got[i]); err != nil {
			return fmt.Errorf("result %d of type %v: %w", i, ir.TypeOf(want.value), err)
		}
	}
	return nil
}

func (e estimate) check(got *tensor.Tensor) error {
	if !ir.TypeOf(got).Equal(ir.TypeOf(e.value)) {
		return fmt.Errorf("the type is %v", ir.TypeOf(got))
	}
	gotFloats, wantFloats := tensors.Floats(got), tensors.Floats(e.value)
	for i, doubt := range e.doubt {
		x, y := gotFloats[i], wantFloats[i]
		switch {
		case doubt == unknown || tensors.Bits(got, i) == tensors.Bits(e.value, i):
		case !got.DType().IsFloat():
			return fmt.Errorf("element %d is %#x, not %#x", i, tensors.Bits(got, i), tensors.Bits(e.value, i))
		case distance(x, y) > doubt:
			return fmt.Errorf("element %d is %v, not %v ± %.2g", i, x, y, doubt)
		}
	}
	return nil
}

// distance is 0 between equal infinities and between NaNs, and infinite between those and anything else.
func distance(x, y float64) float64 {
	switch {
	case x == y || math.IsNaN(x) && math.IsNaN(y):
		return 0
	case math.IsNaN(x - y):
		return unknown
	}
	return math.Abs(x - y)
}

// Sharpness returns, for the vaguest result, the share of its elements whose doubt is within a fraction
// of the result's largest finite value.
func (a *Answer) Sharpness(fraction float64) float64 {
	least := 1.0
	for _, result := range a.results {
		limit, sharp := fraction*largest(tensors.Floats(result.value)), 0
		for _, doubt := range result.doubt {
			if doubt <= limit {
				sharp++
			}
		}
		if len(result.doubt) > 0 {
			least = min(least, float64(sharp)/float64(len(result.doubt)))
		}
	}
	return least
}

// largest returns the greatest finite magnitude.
func largest(values []float64) (most float64) {
	for _, x := range values {
		if isFinite(x) {
			most = max(most, math.Abs(x))
		}
	}
	return most
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
