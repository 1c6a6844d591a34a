package row

import (
	"context"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Value is what flows between host ops: a *tensor.Tensor, a resource such as a LookupTable, or a
// variant such as a tensor list. Tensors and variants never change once they are made.
type Value = any

// Kernel prepares a host op once for a node (parsing attributes, compiling a regular expression) and
// returns the function that runs it, which may be called concurrently.
type Kernel func(site Site) func(c *Call) []Value

// Simple makes a Kernel that needs no preparation.
func Simple(run func(c *Call) []Value) Kernel {
	return func(Site) func(*Call) []Value { return run }
}

// Call is one run of a host op.
type Call struct {
	Site
	Inputs []Value
	*Env
}

// Env is what a run may reach besides its inputs.
type Env struct {
	Context context.Context
	// OnFailure registers how to undo a change to a resource, should the model's call fail later.
	OnFailure func(undo func())
	// ReadAsset returns the contents of one of the model's asset files. It is set only while compiling.
	ReadAsset func(path string) ([]byte, error)
}

// LookupTable is the resource behind the table ops. A bundle stores its exported contents.
type LookupTable interface {
	Export() (keys, values *tensor.Tensor)
	// Import replaces the contents. It throws if the tensors don't fit the table.
	Import(keys, values *tensor.Tensor)
}

// In returns an input that must be a tensor.
func (c *Call) In(i int) *tensor.Tensor { return As[*tensor.Tensor](c, i) }

// Ins returns the tensor inputs from low up to, but not including, high.
func (c *Call) Ins(low, high int) []*tensor.Tensor {
	var inputs []*tensor.Tensor
	for i := low; i < high; i++ {
		inputs = append(inputs, c.In(i))
	}
	return inputs
}

// Strings returns the elements of a string input.
func (c *Call) Strings(i int) []string { return tensors.Data[string](c.In(i)) }

// As returns an input that must be of a given kind.
func As[T any](c *Call, i int) T {
	if i < 0 || i >= len(c.Inputs) {
		diag.Throwf("input %d is missing", i)
	}
	value, ok := c.Inputs[i].(T)
	if !ok {
		diag.Throwf("input %d is a %T, not a %T", i, c.Inputs[i], value)
	}
	return value
}
