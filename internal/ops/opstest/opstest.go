// Package opstest holds TensorFlow's recorded answers for single ops, for use in tests. Its own tests
// check every row of package ops against them. Programs gives the same cases as IR, for testing
// passes and code generators.
package opstest

import (
	"context"
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Case is one node with its inputs, and what TensorFlow made of them.
type Case struct {
	Name     string // family/op/line
	Site     row.Site
	Inputs   []*tensor.Tensor
	Constant []bool // for each input, whether it is known at compile time
	Answer
}

// Run computes the case as the runner does on the host.
func (c *Case) Run(ctx context.Context) ([]*tensor.Tensor, error) {
	kernel, err := ops.NewKernel(c.Site)
	if err != nil {
		return nil, err
	}
	env := &row.Env{Context: ctx, OnFailure: func(func()) {}}
	outputs, err := kernel.Run(env, mapSlice(c.Inputs, func(t *tensor.Tensor) row.Value { return t }))
	results := make([]*tensor.Tensor, len(outputs))
	for i, output := range outputs {
		var isTensor bool
		if results[i], isTensor = output.(*tensor.Tensor); !isTensor {
			return nil, fmt.Errorf("output %d is a %T, not a tensor", i, output)
		}
	}
	return results, err
}

// Program is a case as IR. Its tensors are as the IR holds them, so none is complex.
type Program struct {
	Name string
	Func *ir.Func // takes the inputs that are not constant
	Args []*tensor.Tensor
	Answer
}

// Lower builds the case's IR as the compiler does.
func (c *Case) Lower() (*Program, error) {
	p := &Program{Name: c.Name, Answer: c.Answer}
	b, n := ir.NewBuilder("op"), &row.Node{Site: c.Site}
	b.Source = c.Site.Op
	for i, t := range c.Inputs {
		input := row.Input{DType: t.DType()}
		if c.Constant[i] {
			input.Value, input.Known = b.Const(row.ToIR(t)), partialOf(t)
			input.Demand = func() *tensor.Tensor { return t }
		} else {
			input.Value, p.Args = b.Param(row.IRType(t.Spec())), append(p.Args, row.ToIR(t))
		}
		n.Inputs = append(n.Inputs, input)
	}
	results, err := ops.Lower(b, n)
	if err != nil {
		return nil, err
	}
	p.Func = b.Finish(results...)
	p.Want = mapSlice(c.Want, func(t *tensor.Tensor) *tensor.Tensor {
		if t == nil {
			return nil
		}
		return row.ToIR(t)
	})
	return p, nil
}

// partialOf returns the elements of a tensor whose values the compiler would track, or else nil.
func partialOf(t *tensor.Tensor) *row.Partial {
	size := t.Shape().Size()
	if !t.DType().IsInteger() || size > row.MaxPartial {
		return nil
	}
	return &row.Partial{Values: tensors.Ints(t), Known: slices.Repeat([]bool{true}, size)}
}

// Programs returns the cases that a code generator must be able to run: those that lower, and hold
// no strings. One that Fails does so through an ir.Check.
func Programs() []*Program {
	var programs []*Program
	for _, c := range Cases() {
		if p, err := c.Lower(); err == nil && !holdsStrings(p.Func) {
			programs = append(programs, p)
		}
	}
	return programs
}

func holdsStrings(f *ir.Func) bool {
	return slices.ContainsFunc(slices.Concat(f.Params, f.Values), func(v *ir.Value) bool {
		return v.DType() == tensor.String
	})
}

// Unrecorded lists the ops of some families that can run, but have no case in which they succeed.
// It leaves out those that update variables, which only whole models can show.
func Unrecorded(families map[string]row.Table) []string {
	recorded := map[string]bool{}
	for _, c := range Cases() {
		recorded[c.Site.Op] = recorded[c.Site.Op] || !c.Fails
	}
	var missing []string
	for _, family := range families {
		for op, definition := range family {
			if !recorded[op] && definition.Refusal == "" && definition.Effect != row.Updates {
				missing = append(missing, op)
			}
		}
	}
	slices.Sort(missing)
	return missing
}
