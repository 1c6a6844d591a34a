package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// Helpers for the passes that change what a loop or a branch takes and gives.

func isLoop(v *ir.Value) bool { return v.Op == ir.While || v.Op == ir.For }

// loopBody returns a loop's body, and its parameters but for the counter.
func loopBody(v *ir.Value) (body *ir.Func, params []*ir.Value) {
	body = v.Bodies[len(v.Bodies)-1]
	return body, body.Params[len(body.Params)-len(v.Args):]
}

// remake describes a While, For or Case that takes and gives other values than an old one.
type remake struct {
	old *ir.Value
	// takes lists the positions of the old arguments that stay, in their new order; a loop's carried
	// values come first. gives lists the positions of the old results that stay.
	takes, gives []int
	// substitute makes, inside a body, the value of an argument that doesn't stay. It may be nil.
	substitute func(inner *ir.Builder, params []*ir.Value, position int) *ir.Value
}

// build returns the new op's results at their old positions, with nil for those that don't stay.
func (m remake) build(r *rebuilder) []*ir.Value {
	changed := *m.old
	changed.Bodies = nil
	if isLoop(m.old) {
		changed.Count = len(m.gives)
	}
	for i, body := range m.old.Bodies {
		inner := r.Body(body.Name)
		results := inner.Inline(body, m.params(inner, body)...)
		if m.old.Op != ir.While || i > 0 {
			results = ir.Pick(results, m.gives)
		}
		changed.Bodies = append(changed.Bodies, inner.Finish(results...))
	}
	results := make([]*ir.Value, len(m.old.Type.Tuple))
	for i, result := range r.Results(r.Copy(&changed, r.all(ir.Pick(m.old.Args, m.takes))...)) {
		results[m.gives[i]] = result
	}
	return results
}

// params makes a new body's parameters, and returns what stands for the old body's.
func (m remake) params(inner *ir.Builder, body *ir.Func) []*ir.Value {
	params := make([]*ir.Value, len(body.Params))
	shift := len(body.Params) - len(m.old.Args) // a For's body has a counter, and a Case's lacks the index
	if shift > 0 {
		params[0] = inner.Copy(body.Params[0])
	}
	for _, position := range m.takes {
		if position+shift >= 0 {
			params[position+shift] = inner.Param(body.Params[position+shift].Type)
		}
	}
	for i, param := range params {
		switch {
		case param != nil:
		case m.substitute != nil:
			params[i] = m.substitute(inner, params, i-shift)
		default:
			params[i] = inner.Zeros(body.Params[i].DType(), body.Params[i].Shape())
		}
	}
	return params
}

// positions returns the integers below count that keep accepts.
func positions(count int, keep func(position int) bool) []int {
	return slices.DeleteFunc(ir.Axes(0, count), func(position int) bool { return !keep(position) })
}
