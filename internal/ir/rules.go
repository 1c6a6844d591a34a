package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// This file and rules_*.go hold the type rules. A rule throws if the value is ill-formed. Users see
// these messages, after the name of their node, when a model's shapes don't fit together.

// class is a set of data types.
type class uint8

const (
	floats class = 1 << iota
	integers
	booleans
	texts
	numbers = floats | integers
)

func classOf(dtype tensor.DType) class {
	switch {
	case dtype.IsFloat():
		return floats
	case dtype.IsInteger():
		return integers
	case dtype == tensor.Bool:
		return booleans
	case dtype == tensor.String:
		return texts
	}
	return 0
}

func require(ok bool, format string, args ...any) {
	if !ok {
		diag.Throwf(format, args...)
	}
}

func requireClass(op Op, dtype tensor.DType, allowed class) {
	if classOf(dtype)&allowed == 0 {
		diag.Throwf("%v is not defined for %v", op, dtype)
	}
}

func requireType(got, want Type) {
	if !got.Equal(want) {
		diag.Throwf("types %v and %v don't match", want, got)
	}
}

func requireAxis(axis, rank int) {
	require(axis >= 0 && axis < rank, "axis %d is out of range for rank %d", axis, rank)
}

func requireAscendingAxes(axes []int, rank int) {
	for i, axis := range axes {
		requireAxis(axis, rank)
		require(i == 0 || axes[i-1] < axis, "axes %v are repeated or out of order", axes)
	}
}

// checkedType applies v's rule and checks what every op has in common.
func checkedType(v *Value) Type {
	require(v.Op != Invalid && v.Op < opCount, "invalid op")
	info := &opTable[v.Op]
	require(info.arity == variadic || info.arity == len(v.Args), "%v takes %d arguments, not %d",
		v.Op, info.arity, len(v.Args))
	require(len(v.Bodies) == 0 || info.kind == Control || v.Op == Fusion, "%v takes no body", v.Op)
	for _, arg := range v.Args {
		require(arg.Type.IsTuple() == (v.Op == Result), "%v cannot take an argument of type %v", v.Op, arg.Type)
	}
	result := info.rule(v)
	givesTuple := info.kind == Control || v.Op == Check || v.Op == Exchange
	require(result.IsTuple() == givesTuple, "%v cannot give type %v", v.Op, result)
	if !givesTuple {
		requireTensorType(result)
	}
	for _, element := range result.Tuple {
		requireTensorType(element)
	}
	return result
}

func requireTensorType(t Type) {
	require(classOf(t.DType) != 0, "type %v is not supported", t.DType)
	if err := limits.CheckTensor(t.DType, t.Shape); err != nil {
		diag.Throw(err)
	}
}

func declaredRule(v *Value) Type {
	require(v.Index >= 0, "%v has a negative index", v.Op)
	return v.Type
}

func paramRule(v *Value) Type {
	if v.Range != nil {
		requireType(v.Type, Type{DType: tensor.Int32})
		const reach = 1 << 31
		require(-reach <= v.Range.Low && v.Range.Low < v.Range.High && v.Range.High <= reach,
			"range %v is empty or too wide", *v.Range)
	}
	return v.Type
}

func constantRule(v *Value) Type {
	if err := v.Literal.Check(); err != nil {
		diag.Throw(err)
	}
	return TypeOf(v.Literal)
}

func iotaRule(v *Value) Type {
	requireClass(v.Op, v.DType(), numbers)
	requireAxis(v.Axis, v.Rank())
	return v.Type
}

func sameRule(allowed class) func(*Value) Type {
	return func(v *Value) Type {
		requireClass(v.Op, v.Args[0].DType(), allowed)
		for _, arg := range v.Args[1:] {
			requireType(arg.Type, v.Args[0].Type)
		}
		return v.Args[0].Type
	}
}

func compareRule(allowed class) func(*Value) Type {
	same := sameRule(allowed)
	return func(v *Value) Type { return Type{DType: tensor.Bool, Shape: same(v).Shape} }
}

func selectRule(v *Value) Type {
	requireType(v.Args[2].Type, v.Args[1].Type)
	requireType(v.Args[0].Type, Type{DType: tensor.Bool, Shape: v.Args[1].Shape()})
	return v.Args[1].Type
}

func convertRule(v *Value) Type {
	requireClass(v.Op, v.Args[0].DType(), numbers|booleans)
	requireClass(v.Op, v.DType(), numbers|booleans)
	return Type{DType: v.DType(), Shape: v.Args[0].Shape()}
}

func bitcastRule(v *Value) Type {
	from := v.Args[0].DType()
	requireClass(v.Op, from, numbers)
	requireClass(v.Op, v.DType(), numbers)
	require(from.Size() == v.DType().Size(), "%v and %v differ in size", from, v.DType())
	return Type{DType: v.DType(), Shape: v.Args[0].Shape()}
}

func checkRule(v *Value) Type {
	require(len(v.Args) == 1 || len(v.Args) == 2, "check takes 1 or 2 arguments")
	requireClass(v.Op, v.Args[0].DType(), booleans)
	if len(v.Args) == 2 {
		requireClass(v.Op, v.Args[1].DType(), integers)
		require(v.Args[1].Shape().Equal(v.Args[0].Shape()), "a check and its detail differ in shape")
	}
	return Type{}
}

func exchangeRule(v *Value) Type { return v.Type }

func resultRule(v *Value) Type {
	tuple := v.Args[0].Type.Tuple
	require(v.Index >= 0 && v.Index < len(tuple), "a tuple of %d has no element %d", len(tuple), v.Index)
	return tuple[v.Index]
}

// requireSignature checks that a body takes args after its first extra parameters, and gives results.
func requireSignature(body *Func, extra int, args []*Value, results []Type) {
	require(extra >= 0 && len(body.Params) == extra+len(args), "body %q takes %d parameters, not %d",
		body.Name, len(body.Params), extra+len(args))
	for _, index := range body.Params[:extra] {
		require(index.Range != nil, "an index parameter of body %q has no range", body.Name)
	}
	for i, arg := range args {
		requireType(body.Params[extra+i].Type, arg.Type)
	}
	requireType(Type{Tuple: Types(body.Results)}, Type{Tuple: results})
}

func carriedTypes(v *Value) []Type {
	require(v.Count >= 0 && v.Count <= len(v.Args), "%v carries %d of %d arguments", v.Op, v.Count, len(v.Args))
	return Types(v.Args[:v.Count])
}

func whileRule(v *Value) Type {
	require(len(v.Bodies) == 2, "while needs a condition and a body")
	carried := carriedTypes(v)
	requireSignature(v.Bodies[0], 0, v.Args, []Type{{DType: tensor.Bool}})
	requireSignature(v.Bodies[1], 0, v.Args, carried)
	return Type{Tuple: carried}
}

func forRule(v *Value) Type {
	require(len(v.Bodies) == 1, "for needs one body")
	carried := carriedTypes(v)
	requireSignature(v.Bodies[0], 1, v.Args, carried)
	return Type{Tuple: carried}
}

func caseRule(v *Value) Type {
	require(len(v.Bodies) > 0 && len(v.Args) > 0, "case needs an index and a body")
	requireType(v.Args[0].Type, Type{DType: tensor.Int32})
	results := Types(v.Bodies[0].Results)
	for _, body := range v.Bodies {
		requireSignature(body, 0, v.Args[1:], results)
	}
	return Type{Tuple: results}
}

func fusionRule(v *Value) Type {
	require(len(v.Bodies) == 1 && len(v.Bodies[0].Results) == 1, "fusion needs one body with one result")
	results := Types(v.Bodies[0].Results)
	requireSignature(v.Bodies[0], 0, v.Args, results)
	return results[0]
}

func parallelRule(v *Value) Type {
	require(len(v.Bodies) > 0, "parallel needs a body")
	results := Types(v.Bodies[0].Results)
	for _, body := range v.Bodies {
		requireSignature(body, v.Count, v.Args, results)
		require(!slices.ContainsFunc(body.Results, func(result *Value) bool { return !places(result) }),
			"a result of body %q is not placed", body.Name)
	}
	return Type{Tuple: results}
}

// places reports whether v is a Place, or a fusion that ends in one.
func places(v *Value) bool {
	return v.Op == Place || v.Op == Fusion && v.Bodies[0].Results[0].Op == Place
}
