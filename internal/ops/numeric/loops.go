package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// loopStep builds the body of a loop from its own arguments alone, and returns the next state.
type loopStep func(counter expr, state, fixed []expr) []expr

// repeat runs a step a fixed number of times, and returns the last state.
func repeat(trips int, state, fixed []expr, step loopStep) []expr {
	b := state[0].b
	body := func(b *ir.Builder, counter *ir.Value, state, fixed []*ir.Value) []*ir.Value {
		return values(step(expr{b, counter}, exprs(b, state), exprs(b, fixed))...)
	}
	return exprs(b, b.For(trips, values(state...), values(fixed...), body))
}

// repeatWhile is repeat that stops early once the first value of the state is false everywhere.
func repeatWhile(maxTrips int, state, fixed []expr, step loopStep) []expr {
	b := state[0].b
	carried := append([]*ir.Value{b.Int(tensor.Int32, 0)}, values(state...)...)
	function := func(name string, build loopStep) *ir.Func {
		inner := b.Body(name)
		own := exprs(inner, inner.Params(carried))
		return inner.Finish(values(build(own[0], own[1:], exprs(inner, inner.Params(values(fixed...))))...)...)
	}
	condition := function("condition", func(counter expr, state, _ []expr) []expr {
		return []expr{counter.lt(maxTrips).and(state[0].reduce(ir.Or, ir.Axes(0, state[0].Rank())...))}
	})
	body := function("body", func(counter expr, state, fixed []expr) []expr {
		return append([]expr{counter.add(1)}, step(counter, state, fixed)...)
	})
	return exprs(b, b.While(condition, body, carried, values(fixed...))[1:])
}

// startsAt returns the starts of a block that begins at a scalar position along one axis.
func startsAt(axis int, position expr) []*ir.Value {
	return append(make([]*ir.Value, axis), position.Value)
}

// layer reads the elements at a run-time position along an axis, which keeps the size 1.
func (x expr) layer(axis int, position expr) expr {
	return x.with(x.b.DynamicSlice(x.Value, ir.WithDim(x.Shape(), axis, 1), startsAt(axis, position)...))
}

// withLayer replaces what layer reads.
func (x expr) withLayer(axis int, position, layer expr) expr {
	return x.with(x.b.DynamicUpdate(x.Value, layer.Value, startsAt(axis, position)...))
}
