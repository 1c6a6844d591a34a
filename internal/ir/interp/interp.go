// Package interp evaluates IR in plain Go. It is the oracle for passes and back ends, the evaluator
// of constants and weights at compile time, and the fallback for shapes known only at run time.
// It gives the same bits on every machine.
package interp

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Env supplies what a function needs besides its arguments. The zero value supplies nothing.
type Env struct {
	// Weight returns the tensor behind an ir.Weight.
	Weight func(index int) (*tensor.Tensor, error)
	// Exchange carries out an ir.Exchange.
	Exchange func(name string, args []*tensor.Tensor, results []ir.Type) ([]*tensor.Tensor, error)
	// Observe, if set, sees each tensor that is computed.
	Observe func(v *ir.Value, result *tensor.Tensor)
}

// Run evaluates f. It changes no argument, but a result may share memory with an argument, a
// weight, a constant or another result.
func Run(ctx context.Context, f *ir.Func, env Env, args ...*tensor.Tensor) (results []*tensor.Tensor, err error) {
	defer diag.Catch(&err)
	if len(args) != len(f.Params) {
		return nil, diag.Errorf("func %s takes %d arguments, not %d", f.Name, len(f.Params), len(args))
	}
	if allow := limits.AllowanceOf(ctx); allow != nil {
		if err := allow(largestTensor(f)); err != nil {
			return nil, err
		}
	}
	views := make([]*view, len(args))
	for i, arg := range args {
		views[i] = typedView(arg, f.Params[i].Type)
	}
	e := evaluator{ctx: ctx, env: env}
	return denseAll(e.call(f, views)), nil
}

func largestTensor(f *ir.Func) (bytes int) {
	f.Walk(func(v *ir.Value) { bytes = max(bytes, v.Type.Bytes()) })
	return bytes
}

// typedView wraps a tensor that comes from outside the function.
func typedView(t *tensor.Tensor, want ir.Type) *view {
	if err := t.Check(); err != nil {
		diag.Throw(err)
	}
	if !ir.TypeOf(t).Equal(want) {
		diag.Throwf("expected a tensor of type %v, but got %v", want, ir.TypeOf(t))
	}
	return viewOf(t)
}

func denseAll(views []*view) []*tensor.Tensor {
	dense := make([]*tensor.Tensor, len(views))
	for i, v := range views {
		dense[i] = v.dense()
	}
	return dense
}

type evaluator struct {
	ctx context.Context
	env Env
}

func (e *evaluator) call(f *ir.Func, params []*view) []*view {
	values := make([]*view, f.Len())
	copy(values, params)
	// Dropping each value after its last use keeps memory near that of the largest step.
	lastUse := make([]int32, f.Len())
	for _, v := range f.Values {
		for _, arg := range v.Args {
			lastUse[arg.ID] = int32(v.ID)
		}
	}
	for _, result := range f.Results {
		lastUse[result.ID] = -1
	}
	var args []*view
	for _, v := range f.Values {
		e.stopIfCancelled()
		args = args[:0]
		for _, arg := range v.Args {
			args = append(args, values[arg.ID])
		}
		values[v.ID] = e.evaluate(v, args)
		if e.env.Observe != nil && values[v.ID].base != nil && values[v.ID].placedAt == nil {
			e.env.Observe(v, values[v.ID].dense())
		}
		for _, arg := range v.Args {
			if lastUse[arg.ID] == int32(v.ID) {
				values[arg.ID] = nil
			}
		}
	}
	results := make([]*view, len(f.Results))
	for i, result := range f.Results {
		results[i] = values[result.ID]
	}
	return results
}

func (e *evaluator) stopIfCancelled() {
	if err := e.ctx.Err(); err != nil {
		diag.Throw(err)
	}
}

func (e *evaluator) evaluate(v *ir.Value, args []*view) *view {
	switch v.Op {
	case ir.Weight:
		if e.env.Weight == nil {
			diag.Throwf("weight %d is not bound", v.Index)
		}
		return typedView(diag.Must(e.env.Weight(v.Index)), v.Type)
	case ir.Check:
		check(v, args)
		return &view{}
	case ir.Exchange:
		return e.exchange(v, args)
	case ir.Result:
		return args[0].tuple[v.Index]
	case ir.Fusion:
		return e.call(v.Bodies[0], args)[0]
	case ir.While:
		return e.while(v, slices.Clone(args))
	case ir.For:
		return e.count(v, args)
	case ir.Case:
		return &view{tuple: e.call(v.Bodies[chosenBranch(args[0], len(v.Bodies))], args[1:])}
	case ir.Parallel:
		return e.parallel(v, args)
	case ir.Place:
		placed := *args[0]
		placed.placedAt = &placement{starts: blockStarts(v.Shape(), placed.shape, args[1:])}
		return &placed
	}
	if v.Size() == 0 {
		return viewOf(tensors.Zeros(v.DType(), v.Shape()))
	}
	switch v.Op.Kind() {
	case ir.View:
		return reindex(v, args)
	case ir.Elementwise:
		return viewOf(elementwise(v, args))
	}
	return compute(v, args)
}

func compute(v *ir.Value, args []*view) *view {
	switch v.Op {
	case ir.Constant:
		return viewOf(v.Literal)
	case ir.Iota:
		length := v.Shape()[v.Axis]
		return viewOf(tensors.FromInts(v.DType(), ir.Axes(0, length), length)).broadcast(v.Shape(), []int{v.Axis})
	case ir.DynamicUpdate:
		return viewOf(dynamicUpdate(args[0], args[1], args[2:]))
	case ir.Pad:
		return viewOf(pad(v, args[0], args[1]))
	case ir.Concat:
		return viewOf(concat(v, args))
	case ir.Gather:
		return viewOf(gather(v, args[0].dense(), denseAll(args[1:])))
	case ir.Scatter:
		return viewOf(scatter(v, denseAll(args)))
	case ir.WinogradIn:
		return viewOf(winogradIn(v, args[0].dense()))
	case ir.WinogradOut:
		return viewOf(winogradOut(v, args[0].dense()))
	}
	return viewOf(contract(v, args))
}

func check(v *ir.Value, args []*view) {
	failing := slices.Index(args[0].dense().Bytes(), 0)
	if failing < 0 {
		return
	}
	var detail int64
	if len(args) > 1 {
		detail = tensors.Int64s(args[1].dense())[failing]
	}
	diag.Throw(ir.FailedCheck(v.Source, v.Text, detail))
}

func (e *evaluator) exchange(v *ir.Value, args []*view) *view {
	if e.env.Exchange == nil {
		diag.Throwf("nothing is connected to %s", v.Text)
	}
	received := diag.Must(e.env.Exchange(v.Text, denseAll(args), v.Type.Tuple))
	if len(received) != len(v.Type.Tuple) {
		diag.Throwf("%s gave %d values, not %d", v.Text, len(received), len(v.Type.Tuple))
	}
	tuple := make([]*view, len(received))
	for i, t := range received {
		tuple[i] = typedView(t, v.Type.Tuple[i])
	}
	return &view{tuple: tuple}
}

func (e *evaluator) while(v *ir.Value, state []*view) *view {
	for e.call(v.Bodies[0], state)[0].dense().Bytes()[0] != 0 {
		e.stopIfCancelled()
		copy(state, e.call(v.Bodies[1], state))
	}
	return &view{tuple: state[:v.Count]}
}

func (e *evaluator) count(v *ir.Value, args []*view) *view {
	body := v.Bodies[0]
	state := slices.Concat([]*view{nil}, args)
	for i := body.Params[0].Range.Low; i < body.Params[0].Range.High; i++ {
		e.stopIfCancelled()
		state[0] = viewOf(tensors.Scalar(int32(i)))
		copy(state[1:], e.call(body, state))
	}
	return &view{tuple: state[1 : 1+v.Count]}
}

func chosenBranch(index *view, branches int) int {
	chosen := int(tensors.Data[int32](index.dense())[0])
	if chosen < 0 || chosen >= branches {
		return branches - 1
	}
	return chosen
}

func (e *evaluator) parallel(v *ir.Value, args []*view) *view {
	results := make([]*view, len(v.Type.Tuple))
	for i, t := range v.Type.Tuple {
		results[i] = viewOf(tensors.Zeros(t.DType, t.Shape))
	}
	for _, body := range v.Bodies {
		grid := make(tensor.Shape, v.Count)
		for i := range grid {
			grid[i] = body.Params[i].Range.Len()
		}
		params := slices.Concat(make([]*view, v.Count), args)
		for point := range tensors.Indices(grid) {
			for i, offset := range point {
				params[i] = viewOf(tensors.Scalar(int32(body.Params[i].Range.Low + offset)))
			}
			for i, tile := range e.call(body, params) {
				copyView(results[i].block(tile.placedAt.starts, tile.shape), tile)
			}
		}
	}
	return &view{tuple: results}
}
