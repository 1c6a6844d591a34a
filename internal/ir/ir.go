// Package ir is kiln's intermediate representation: a few dozen statically shaped tensor ops in SSA
// form. op.go says what each op means, and package interp is the executable form of that meaning.
//
// A function is never changed once built. A pass makes a new one, usually through Rewrite.
package ir

import (
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/tensor"
)

// Func is a function, or the body of an op. A body sees nothing but its own parameters.
type Func struct {
	Name    string
	Params  []*Value
	Values  []*Value // in an order in which they can run
	Results []*Value
}

// Value is an op together with its result.
type Value struct {
	ID     int // dense within the function, counting the parameters first
	Op     Op
	Type   Type
	Args   []*Value
	Bodies []*Func
	Source string // the TensorFlow node that it came from
	Attrs
}

// Attrs are the compile-time settings of an op. Each op in op.go names the ones that it reads.
type Attrs struct {
	Index   int
	Axis    int
	Count   int
	Panel   int
	Dims    []int
	Start   []int
	Step    []int
	Low     []int
	High    []int
	Window  []WindowDim
	Combine Op
	Range   *Range
	Text    string
	Literal *tensor.Tensor
	// Precision lets a Dot or Conv with an f32 result round its arguments first. Those may then be halves.
	Precision Precision
}

// Range holds the integers from Low up to, but not including, High.
type Range struct{ Low, High int }

// Len returns the number of integers in the range.
func (r Range) Len() int { return max(0, r.High-r.Low) }

// WindowDim describes how a window slides along one dimension.
type WindowDim struct {
	Size, Stride, Dilation int
	Low, High              int // padding before and after the input
}

// Span returns the distance that the dilated window covers.
func (w WindowDim) Span() int { return (w.Size-1)*w.Dilation + 1 }

// Positions returns how many times the window fits an input of the given length.
func (w WindowDim) Positions(length int) int {
	room := length + w.Low + w.High - w.Span()
	if room < 0 {
		return 0
	}
	return room/w.Stride + 1
}

// Type is a tensor type with a static shape or, if DType is zero, a tuple of such types.
type Type struct {
	DType tensor.DType
	Shape tensor.Shape
	Tuple []Type
}

// TypeOf returns the type of a tensor.
func TypeOf(t *tensor.Tensor) Type { return Type{DType: t.DType(), Shape: t.Shape()} }

// IsTuple reports whether the type is a tuple.
func (t Type) IsTuple() bool { return t.DType == 0 }

// Bytes returns the size of a dense tensor of this type.
func (t Type) Bytes() int { return t.Shape.Size() * t.DType.Size() }

// Equal reports whether two types are the same.
func (t Type) Equal(other Type) bool {
	return t.DType == other.DType && t.Shape.Equal(other.Shape) && slices.EqualFunc(t.Tuple, other.Tuple, Type.Equal)
}

var dtypeNames = map[tensor.DType]string{
	tensor.Bool: "bool", tensor.String: "str",
	tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float32: "f32", tensor.Float64: "f64",
	tensor.Int8: "i8", tensor.Int16: "i16", tensor.Int32: "i32", tensor.Int64: "i64",
	tensor.Uint8: "u8", tensor.Uint16: "u16", tensor.Uint32: "u32", tensor.Uint64: "u64",
}

func (t Type) String() string {
	if !t.IsTuple() {
		name, ok := dtypeNames[t.DType]
		if !ok {
			name = t.DType.String()
		}
		return name + t.Shape.String()
	}
	parts := make([]string, len(t.Tuple))
	for i, element := range t.Tuple {
		parts[i] = element.String()
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// DType returns the type of the value's elements.
func (v *Value) DType() tensor.DType { return v.Type.DType }

// Shape returns the value's dimensions. The caller must not change them.
func (v *Value) Shape() tensor.Shape { return v.Type.Shape }

// Rank returns the number of dimensions.
func (v *Value) Rank() int { return len(v.Type.Shape) }

// Size returns the number of elements.
func (v *Value) Size() int { return v.Type.Shape.Size() }

// HasEffect reports whether the value must be computed even if nothing uses it.
func (v *Value) HasEffect() bool {
	if v.Op == Check || v.Op == Exchange {
		return true
	}
	return slices.ContainsFunc(v.Bodies, func(body *Func) bool {
		return slices.ContainsFunc(body.Values, (*Value).HasEffect)
	})
}

// Splat returns the scalar that every element of v equals, if v is a broadcast constant.
func (v *Value) Splat() (*tensor.Tensor, bool) {
	for v.Op == Broadcast || v.Op == Reshape {
		v = v.Args[0]
	}
	return v.Literal, v.Op == Constant && v.Size() == 1
}

// Len returns the number of values in the function, parameters included. Every ID is below it.
func (f *Func) Len() int { return len(f.Params) + len(f.Values) }

// Users returns, for each ID, the values that take it as an argument, once for each such use.
// A use as a result of the function appears as nil.
func (f *Func) Users() [][]*Value {
	users := make([][]*Value, f.Len())
	for _, v := range f.Values {
		for _, arg := range v.Args {
			users[arg.ID] = append(users[arg.ID], v)
		}
	}
	for _, result := range f.Results {
		users[result.ID] = append(users[result.ID], nil)
	}
	return users
}

// Walk calls visit for each value of the function and of the bodies inside it, outer values first.
func (f *Func) Walk(visit func(*Value)) {
	for _, v := range f.Values {
		visit(v)
		for _, body := range v.Bodies {
			body.Walk(visit)
		}
	}
}

// Types returns the type of each value.
func Types(values []*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

// Anchor returns the one op in a fusion's body that decides its loops, such as a Dot or a Reduce. It
// is nil if each element of the result can be computed alone.
func (f *Func) Anchor() *Value {
	for _, v := range f.Values {
		if v.Op.IsAnchor() {
			return v
		}
	}
	return nil
}
