package hlo

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// foldOperands returns what reduce and reduce-window share: arrays, a scalar to start each from, and the combiner.
func (s *site) foldOperands() (arrays, initial []*ir.Value, c combiner) {
	require(len(s.args)%2 == 0, "it takes arrays, and an initial value for each")
	arrays, initial = s.sameShaped(0, len(s.args)/2), s.sameShaped(len(s.args)/2, len(s.args))
	require(initial[0].Rank() == 0 && slices.EqualFunc(arrays, initial, sameDType),
		"its initial values must be scalars of its arrays' types")
	return arrays, initial, s.combiner(0, arrays)
}

// startingFrom folds an initial value into the result of a fold that started from the op's identity.
func startingFrom(b *ir.Builder, op ir.Op, initial, folded *ir.Value) *ir.Value {
	if scalar, ok := initial.Splat(); ok && tensors.Identical(scalar, ir.Identity(op, initial.DType())) {
		return folded
	}
	return b.Apply(op, initial, folded)
}

func reduce(s *site) value {
	b := s.b
	arrays, initial, c := s.foldOperands()
	axes := slices.Sorted(slices.Values(s.axes(arrays[0].Rank())))
	if ops, ok := c.ops(false); ok {
		return s.shape.fromLeaves(mapSlice(ir.Axes(0, len(arrays)), func(i int) *ir.Value {
			return startingFrom(b, ops[i], initial[i], b.Reduce(ops[i], arrays[i], axes...))
		}))
	}
	if search, ok := c.asSearch(); ok && arrays[0].Size() > 0 {
		return s.shape.fromLeaves(search.reduce(b, arrays, initial, axes))
	}
	return s.shape.fromLeaves(reduceInLoop(b, c, arrays, initial, axes))
}

// reduceInLoop folds elements in row-major order, for all of the results at once.
func reduceInLoop(b *ir.Builder, c combiner, arrays, initial []*ir.Value, axes []int) []*ir.Value {
	whole, kept := arrays[0].Shape(), ir.OtherAxes(arrays[0].Rank(), axes)
	count, shape := ir.Pick(whole, axes).Size(), ir.Pick(whole, kept)
	requireTrips(count)
	return b.For(count,
		mapSlice(initial, func(x *ir.Value) *ir.Value { return b.BroadcastTo(x, shape) }),
		mapSlice(arrays, func(x *ir.Value) *ir.Value {
			return b.Reshape(b.Transpose(x, slices.Concat(axes, kept)...), slices.Concat(tensor.Shape{count}, shape))
		}),
		func(b *ir.Builder, position *ir.Value, running, rows []*ir.Value) []*ir.Value {
			return c.combine(b, running, rowsAt(b, rows, position))
		})
}

func requireTrips(count int) { require(count < reach, "it would fold %d elements one by one", count) }

// search is a combiner of a value and an index that keeps the best value and, among equal ones, the best index:
// an argmax or an argmin.
type search struct {
	combiner
	best, tie ir.Op // ir.Max or ir.Min, for the values and for the indices
}

// asSearch recognises a search however it is spelled. A function that only compares and selects its four arguments
// depends on nothing but their order, so trying it on every way of giving them four values is a proof, NaN aside.
func (c combiner) asSearch() (search, bool) {
	onlyOrders := !slices.ContainsFunc(c.Values, func(v *ir.Value) bool {
		isLogic := v.DType() == tensor.Bool && slices.Contains([]ir.Op{ir.And, ir.Or, ir.Xor, ir.Not}, v.Op)
		isOrder := slices.Contains([]ir.Op{ir.Equal, ir.NotEqual, ir.Less, ir.LessEqual, ir.Select, ir.Max, ir.Min}, v.Op)
		return !isLogic && !isOrder
	})
	if !onlyOrders || len(c.Results) != 2 || !c.Results[1].DType().IsInteger() {
		return search{}, false
	}
	for _, best := range []ir.Op{ir.Max, ir.Min} {
		for _, tie := range []ir.Op{ir.Min, ir.Max} {
			if candidate := (search{c, best, tie}); candidate.agreesOnEveryOrder() {
				return candidate, true
			}
		}
	}
	return search{}, false
}

func (s search) agreesOnEveryOrder() bool {
	b, grid := ir.NewBuilder("orders"), tensor.Shape{4, 4, 4, 4}
	args := make([]*ir.Value, len(s.Params))
	for axis, param := range s.Params {
		args[axis] = b.Convert(b.Iota(tensor.Int32, grid, axis), param.DType())
	}
	direct := s.direct(b, b.Stack(0, args[0], args[2]), b.Stack(0, args[1], args[3]), []int{0})
	both := b.Finish(slices.Concat(direct, applyToElements(b, s.Func, args...))...)
	results := diag.Must(interp.Run(context.Background(), both, interp.Env{}))
	return slices.EqualFunc(results[:2], results[2:], tensors.Identical)
}

// direct searches with two plain reductions.
func (s search) direct(b *ir.Builder, values, indices *ir.Value, axes []int) []*ir.Value {
	best := b.ReduceKeepDims(s.best, values, axes...)
	candidates := b.Select(b.Equal(values, best), indices, b.Const(ir.Identity(s.tie, indices.DType())))
	index := b.Reduce(s.tie, candidates, axes...)
	return []*ir.Value{b.Reshape(best, index.Shape()), index}
}

// reduce falls back on the loop if there is a NaN, since spellings differ in what they make of one.
func (s search) reduce(b *ir.Builder, arrays, initial []*ir.Value, axes []int) []*ir.Value {
	quick := func(b *ir.Builder, arrays, initial []*ir.Value) []*ir.Value {
		return s.combine(b, initial, s.direct(b, arrays[0], arrays[1], axes))
	}
	if !arrays[0].DType().IsFloat() {
		return quick(b, arrays, initial)
	}
	isNaN := b.Or(b.NotEqual(arrays[0], arrays[0]), b.NotEqual(initial[0], initial[0]))
	hasNaN := b.Reduce(ir.Or, isNaN, ir.Axes(0, isNaN.Rank())...)
	without, with := b.Body("without_nan"), b.Body("with_nan")
	return b.Case(b.Convert(hasNaN, tensor.Int32), []*ir.Func{
		without.Finish(quick(without, without.Params(arrays), without.Params(initial))...),
		with.Finish(reduceInLoop(with, s.combiner, with.Params(arrays), with.Params(initial), axes)...),
	}, slices.Concat(arrays, initial)...)
}
