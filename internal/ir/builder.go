package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Builder makes a function. Its methods infer types, and throw (see diag.Throw) when arguments don't
// fit. They leave out an op that plainly does nothing, such as a reshape to the same shape.
type Builder struct {
	// Source is recorded in each new value: the TensorFlow node being lowered.
	Source string
	// Intercept, if set, sees each value before it is added, and may return another to use instead.
	Intercept func(v *Value) *Value

	f *Func
}

// NewBuilder starts a function.
func NewBuilder(name string) *Builder { return &Builder{f: &Func{Name: name}} }

// Body starts the body of an op, with the same source.
func (b *Builder) Body(name string) *Builder { return &Builder{Source: b.Source, f: &Func{Name: name}} }

// Finish ends the function, dropping the values that neither a result nor an effect needs.
func (b *Builder) Finish(results ...*Value) *Func {
	f := b.f
	f.Results = results
	number(f)
	live := make([]bool, f.Len())
	for _, result := range results {
		live[result.ID] = true
	}
	for _, v := range slices.Backward(f.Values) {
		if live[v.ID] = live[v.ID] || v.HasEffect(); live[v.ID] {
			for _, arg := range v.Args {
				live[arg.ID] = true
			}
		}
	}
	f.Values = slices.DeleteFunc(f.Values, func(v *Value) bool { return !live[v.ID] })
	number(f)
	return f
}

func number(f *Func) {
	for i, v := range f.Params {
		v.ID = i
	}
	for i, v := range f.Values {
		v.ID = len(f.Params) + i
	}
}

// Emit appends a value of any op. It needs v.Type only for ops whose type is a choice.
// The value's ID means nothing until Finish.
func (b *Builder) Emit(v Value) *Value {
	v.Type = checkedType(&v)
	if v.Source == "" {
		v.Source = b.Source
	}
	if v.Op == Param {
		v.Index, v.Source = len(b.f.Params), ""
		b.f.Params = append(b.f.Params, &v)
		return &v
	}
	if b.Intercept != nil {
		if replacement := b.Intercept(&v); replacement != nil {
			return replacement
		}
	}
	b.f.Values = append(b.f.Values, &v)
	return &v
}

// Copy appends a value like v, which may belong to another function, with other arguments.
func (b *Builder) Copy(v *Value, args ...*Value) *Value {
	clone := *v
	clone.Args = args
	return b.Emit(clone)
}

// Param adds a parameter.
func (b *Builder) Param(t Type) *Value { return b.Emit(Value{Op: Param, Type: t}) }

// Params adds a parameter of the type of each value.
func (b *Builder) Params(like []*Value) []*Value {
	params := make([]*Value, len(like))
	for i, v := range like {
		params[i] = b.Param(v.Type)
	}
	return params
}

// IndexParam adds an i32 parameter that lies in [low, high).
func (b *Builder) IndexParam(low, high int) *Value {
	return b.Emit(Value{Op: Param, Type: Type{DType: tensor.Int32}, Attrs: Attrs{Range: &Range{low, high}}})
}

// Weight refers to one of the program's weights.
func (b *Builder) Weight(index int, t Type) *Value {
	return b.Emit(Value{Op: Weight, Type: t, Attrs: Attrs{Index: index}})
}

// Const bakes a tensor into the function. One whose elements are all equal becomes a broadcast.
func (b *Builder) Const(t *tensor.Tensor) *Value {
	if len(t.Shape()) == 0 || !tensors.Uniform(t) {
		return b.Emit(Value{Op: Constant, Attrs: Attrs{Literal: t}})
	}
	if t.DType() == tensor.String {
		return b.BroadcastTo(b.Const(tensors.Scalar(tensors.Data[string](t)[0])), t.Shape())
	}
	first := tensor.FromBytes(t.DType(), slices.Clone(t.Bytes()[:t.DType().Size()]))
	return b.BroadcastTo(b.Const(first), t.Shape())
}

// Scalar returns a constant of any real type.
func (b *Builder) Scalar(dtype tensor.DType, value float64) *Value {
	return b.Const(tensors.Cast(tensors.Scalar(value), dtype))
}

// Int is Scalar for integers that a float64 may not hold.
func (b *Builder) Int(dtype tensor.DType, value int) *Value {
	return b.Const(tensors.Cast(tensors.Scalar(int64(value)), dtype))
}

// Like returns a scalar constant of x's data type.
func (b *Builder) Like(x *Value, value float64) *Value { return b.Scalar(x.DType(), value) }

// Zeros returns a tensor of zeros, false or empty strings.
func (b *Builder) Zeros(dtype tensor.DType, shape tensor.Shape) *Value {
	return b.BroadcastTo(b.Const(tensors.Zeros(dtype, nil)), shape)
}

// Iota returns a tensor that counts along one axis.
func (b *Builder) Iota(dtype tensor.DType, shape tensor.Shape, axis int) *Value {
	return b.Emit(Value{Op: Iota, Type: Type{DType: dtype, Shape: shape}, Attrs: Attrs{Axis: axis}})
}

// Check ends the run with an error unless ok is true everywhere. If detail is not nil, its value at
// a failing element replaces "{}" in the message.
func (b *Builder) Check(ok, detail *Value, message string) {
	args := []*Value{ok}
	if detail != nil {
		args = b.broadcastAll([]*Value{ok, detail})
	}
	b.Emit(Value{Op: Check, Args: args, Attrs: Attrs{Text: message}})
}

// Results returns the elements of a tuple.
func (b *Builder) Results(tuple *Value) []*Value {
	results := make([]*Value, len(tuple.Type.Tuple))
	for i := range results {
		results[i] = b.Emit(Value{Op: Result, Args: []*Value{tuple}, Attrs: Attrs{Index: i}})
	}
	return results
}

// While loops over carried values. The condition and the body take carried and then invariant.
func (b *Builder) While(condition, body *Func, carried, invariant []*Value) []*Value {
	return b.Results(b.Emit(Value{
		Op: While, Args: slices.Concat(carried, invariant), Bodies: []*Func{condition, body},
		Attrs: Attrs{Count: len(carried)},
	}))
}

// For runs a loop trips times. step builds the body, in which it must use only its own arguments,
// and returns the next carried values.
func (b *Builder) For(trips int, carried, invariant []*Value,
	step func(b *Builder, counter *Value, carried, invariant []*Value) []*Value,
) []*Value {
	if trips <= 0 {
		return carried
	}
	inner := b.Body("body")
	body := inner.Finish(step(inner, inner.IndexParam(0, trips), inner.Params(carried), inner.Params(invariant))...)
	return b.Results(b.Emit(Value{
		Op: For, Args: slices.Concat(carried, invariant), Bodies: []*Func{body}, Attrs: Attrs{Count: len(carried)},
	}))
}

// Case calls branches[index] with args, or the last branch if the i32 index is out of range.
func (b *Builder) Case(index *Value, branches []*Func, args ...*Value) []*Value {
	return b.Results(b.Emit(Value{Op: Case, Args: slices.Concat([]*Value{index}, args), Bodies: branches}))
}

// Inline copies f's values into the function, with args for its parameters, and returns its results.
func (b *Builder) Inline(f *Func, args ...*Value) []*Value {
	return b.Replay(f, args, func(b *Builder, v *Value, args []*Value) *Value { return b.Copy(v, args...) })
}
