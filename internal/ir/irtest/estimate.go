package irtest

import (
	"context"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// estimate is the interpreter's value with the doubt of each element, or else a tuple of those.
type estimate struct {
	value *tensor.Tensor
	doubt []float64
	tuple []estimate
}

// unknown is the doubt of an element that could be anything.
var unknown = math.Inf(1)

// format describes a floating-point type.
type format struct {
	epsilon float64 // the gap above 1, which covers two implementations that round opposite ways
	tiny    float64 // what can be lost near zero
	huge    float64 // beyond this, one implementation may overflow
}

var formats = map[tensor.DType]format{
	tensor.Float16:  {0x1p-10, 0x1p-24, 0x1p15},
	tensor.BFloat16: {0x1p-7, 0x1p-126, 0x1p126},
	tensor.Float32:  {0x1p-23, 0x1p-126, 0x1p126},
	tensor.Float64:  {0x1p-52, 0x1p-1022, 0x1p1022},
}

// rounding returns the doubt that some roundings of a number add.
func (f format) rounding(count, x float64) float64 { return count * (f.epsilon*math.Abs(x) + f.tiny) }

// workingFormat returns the format in which a type's arithmetic is done before it is rounded.
func workingFormat(dtype tensor.DType) format {
	if dtype == tensor.Float64 {
		return formats[dtype]
	}
	return formats[tensor.Float32]
}

func exactly(t *tensor.Tensor) estimate { return newEstimate(t, make([]float64, t.Shape().Size())) }

// newEstimate adds what holds for every value: a subnormal may be taken for zero, and a doubt means
// nothing for an integer or close to overflow.
func newEstimate(t *tensor.Tensor, doubt []float64) estimate {
	f, isFloat := formats[t.DType()]
	for i, x := range tensors.Floats(t) {
		if size := math.Abs(x); size > 0 && size < workingFormat(t.DType()).tiny {
			doubt[i] = max(doubt[i], f.tiny)
		}
		if doubt[i] != 0 && (!isFloat || !(math.Abs(x)+doubt[i] < f.huge)) {
			doubt[i] = unknown
		}
	}
	return estimate{value: t, doubt: doubt}
}

func (e estimate) isExact() bool {
	return !slices.ContainsFunc(e.doubt, func(doubt float64) bool { return doubt != 0 })
}

// derive returns a float64 tensor of the same shape, from each element and its doubt.
func (e estimate) derive(element func(x, doubt float64) float64) *tensor.Tensor {
	derived := make([]float64, len(e.doubt))
	for i, x := range tensors.Floats(e.value) {
		derived[i] = element(x, e.doubt[i])
	}
	return tensor.Of(derived, e.value.Shape()...)
}

func (e estimate) doubts() *tensor.Tensor { return tensor.Of(e.doubt, e.value.Shape()...) }

// apply interprets one op on tensors, whose data types need not be those of its arguments.
func apply(v ir.Value, args ...*tensor.Tensor) *tensor.Tensor {
	b := ir.NewBuilder("op")
	params := make([]*ir.Value, len(args))
	for i, arg := range args {
		params[i] = b.Param(ir.TypeOf(arg))
	}
	return diag.Must(interp.Run(context.Background(), b.Finish(b.Copy(&v, params...)), interp.Env{}, args...))[0]
}

// estimator follows control flow itself, and leaves each other op's value to the interpreter.
type estimator struct {
	weights  []*tensor.Tensor
	failures []ir.CheckError
}

func (e *estimator) call(f *ir.Func, args []estimate) []estimate {
	values := slices.Concat(args, make([]estimate, len(f.Values)))
	lookUp := func(wanted []*ir.Value) []estimate {
		found := make([]estimate, len(wanted))
		for i, v := range wanted {
			found[i] = values[v.ID]
		}
		return found
	}
	for _, v := range f.Values {
		values[v.ID] = e.evaluate(v, lookUp(v.Args))
	}
	return lookUp(f.Results)
}

func (e *estimator) evaluate(v *ir.Value, args []estimate) estimate {
	switch v.Op {
	case ir.Weight:
		return exactly(e.weights[v.Index])
	case ir.Result:
		return args[0].tuple[v.Index]
	case ir.Fusion:
		return e.call(v.Bodies[0], args)[0]
	case ir.Check:
		e.check(v, args)
		return estimate{}
	case ir.While:
		for decide(e.call(v.Bodies[0], args)[0])[0] != 0 {
			copy(args, e.call(v.Bodies[1], args))
		}
		return estimate{tuple: args[:v.Count]}
	case ir.For:
		trips := v.Bodies[0].Params[0].Range
		for trip := trips.Low; trip < trips.High; trip++ {
			copy(args, e.call(v.Bodies[0], slices.Concat([]estimate{exactly(tensors.Scalar(int32(trip)))}, args)))
		}
		return estimate{tuple: args[:v.Count]}
	case ir.Case:
		// As an unsigned number, a negative index is out of range too.
		return estimate{tuple: e.call(v.Bodies[min(uint(decide(args[0])[0]), uint(len(v.Bodies)-1))], args[1:])}
	case ir.Parallel, ir.Place, ir.Exchange, ir.WinogradIn, ir.WinogradOut:
		diag.Throwf("the doubt of %v is not known; ask for the answer of the function before its passes", v.Op)
	}
	result := apply(*v, valuesOf(args)...)
	return newEstimate(result, doubtOf(v, args, result))
}

func valuesOf(estimates []estimate) []*tensor.Tensor {
	values := make([]*tensor.Tensor, len(estimates))
	for i, e := range estimates {
		values[i] = e.value
	}
	return values
}

// decide returns integers on which the course of the run depends.
func decide(e estimate) []int {
	if !e.isExact() {
		diag.Throw(ErrUnstable)
	}
	return tensors.Ints(e.value)
}

func (e *estimator) check(v *ir.Value, args []estimate) {
	holds := decide(args[0])
	if !slices.Contains(holds, 0) {
		return
	}
	details := decide(args[len(args)-1])
	for i, ok := range holds {
		if ok == 0 {
			e.failures = append(e.failures, *ir.FailedCheck(v.Source, v.Text, int64(details[i])))
		}
	}
	diag.Throw(&e.failures[0])
}

func doubtOf(v *ir.Value, args []estimate, result *tensor.Tensor) []float64 {
	data := len(args) // the others are indices
	switch v.Op {
	case ir.DynamicSlice, ir.Gather:
		data = 1
	case ir.DynamicUpdate, ir.Scatter:
		data = 2
	}
	switch {
	case len(args) == 0 || v.Size() == 0:
		return make([]float64, v.Size())
	case slices.ContainsFunc(args[data:], func(index estimate) bool { return !index.isExact() }):
		return slices.Repeat([]float64{unknown}, v.Size())
	case v.Op.Kind() == ir.Elementwise:
		return elementwiseDoubt(v, args, result)
	case v.Op == ir.Dot || v.Op == ir.Conv:
		return productDoubt(v, args[0], args[1])
	}
	f := folding{v, args[:data], valuesOf(args[data:])}
	if v.Combine == ir.Invalid {
		return f.of(ir.Invalid, onlyDoubt)
	}
	return f.doubt()
}
