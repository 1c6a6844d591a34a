package opstest

import (
	"errors"
	"fmt"
	"math"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Answer is what TensorFlow gave, and how closely another result must follow it.
type Answer struct {
	Want      []*tensor.Tensor // nil where TensorFlow leaves an output undefined
	Fails     bool             // TensorFlow reported an error
	Tolerance float64          // for floats, relative to the largest finite value of their output
	Pointwise bool             // the tolerance is relative to each value instead
}

// Check says how the outcome of a run differs from the answer, or returns nil.
func (a *Answer) Check(got []*tensor.Tensor, failure error) error {
	switch {
	case a.Fails && failure == nil:
		return errors.New("the run succeeds, but TensorFlow reports an error")
	case a.Fails:
		return nil
	case failure != nil:
		return failure
	case len(got) != len(a.Want):
		return fmt.Errorf("there are %d outputs, not %d", len(got), len(a.Want))
	}
	for i, want := range a.Want {
		if want == nil {
			continue
		}
		if err := a.compare(want, got[i]); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

func (a *Answer) compare(want, got *tensor.Tensor) error {
	if got.DType() != want.DType() || !got.Shape().Equal(want.Shape()) {
		return fmt.Errorf("the type is %v, not %v", got.Spec(), want.Spec())
	}
	switch want, got = row.ToIR(want), row.ToIR(got); {
	case tensors.Identical(want, got):
		return nil
	case want.DType().IsFloat():
		return a.compareFloats(tensors.Floats(want), tensors.Floats(got))
	case want.DType() == tensor.String:
		return fmt.Errorf("the values are %q, not %q", tensors.Data[string](got), tensors.Data[string](want))
	}
	return fmt.Errorf("the values are %v, not %v", tensors.Ints(got), tensors.Ints(want))
}

func (a *Answer) compareFloats(want, got []float64) error {
	// Some targets flush subnormal numbers, and so does TensorFlow on some paths.
	const smallestNormal = 0x1p-126
	largest := 0.0
	for _, value := range want {
		if size := math.Abs(value); size > largest && !math.IsInf(size, 0) {
			largest = size
		}
	}
	for i, value := range want {
		scale := largest
		if a.Pointwise {
			scale = min(math.Abs(value), largest)
		}
		same := got[i] == value || math.IsNaN(got[i]) && math.IsNaN(value)
		if near := math.Abs(got[i]-value) <= a.Tolerance*scale+smallestNormal; !same && !near {
			return fmt.Errorf("element %d is %v, not %v", i, got[i], value)
		}
	}
	return nil
}
