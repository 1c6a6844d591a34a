// Package opdef knows the interface of every op in TensorFlow 2.19's registry: its inputs, outputs
// and attribute defaults. What an op computes is defined in package ops, for those that kiln supports.
package opdef

import (
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// Op is the interface of an op or a function. It is shared, so it must not be changed.
type Op struct {
	Name     string
	Inputs   []Arg
	Outputs  []Arg
	Defaults graph.Attrs
	Stateful bool
	// XLAKernels lists the op's kernels in TensorFlow's own compiler.
	XLAKernels []Kernel
}

// Arg is a named input or output, which stands for one tensor or for a list of them.
// One of Type, TypeAttr and TypeListAttr is set.
type Arg struct {
	Name         string
	Type         tensor.DType
	TypeAttr     string // the attribute that holds the type
	TypeListAttr string // the attribute that holds a type for each tensor
	NumberAttr   string // the attribute that holds the number of tensors, if they are a list of one type
	Ref          bool   // a TF1 reference to a variable
	XLAConstant  bool   // XLA needs the value at compile time
}

// Count returns the number of tensors that the argument stands for on a node. It throws if an
// attribute is missing.
func (a Arg) Count(attrs graph.Attrs) int {
	switch {
	case a.NumberAttr != "":
		return attrs.Int(a.NumberAttr)
	case a.TypeListAttr != "":
		return len(attrs.DTypes(a.TypeListAttr))
	default:
		return 1
	}
}

// DType returns the type of the argument's i-th tensor on a node. It throws if an attribute is missing.
func (a Arg) DType(attrs graph.Attrs, i int) tensor.DType {
	switch {
	case a.TypeAttr != "":
		return attrs.DType(a.TypeAttr)
	case a.TypeListAttr != "":
		return attrs.DTypes(a.TypeListAttr)[i]
	default:
		return a.Type
	}
}

// Kernel gives the types that a kernel allows for each constrained attribute, as a bit for each type's number.
type Kernel map[string]uint64

// Accepts reports whether the kernel fits a node's type attributes.
func (k Kernel) Accepts(attrs graph.Attrs) bool {
	for name, allowed := range k {
		dtypes, _ := attrs[name].([]tensor.DType)
		if dtype, ok := attrs[name].(tensor.DType); ok {
			dtypes = []tensor.DType{dtype}
		}
		for _, dtype := range dtypes {
			if allowed>>dtype&1 == 0 {
				return false
			}
		}
	}
	return true
}

// RefOffset is what TensorFlow adds to a type's number to make it a reference.
const RefOffset = 100

var quantizedTypes = map[int32]tensor.DType{
	11: tensor.Int8, 12: tensor.Uint8, 13: tensor.Int32, 15: tensor.Int16, 16: tensor.Uint16,
}

// DType returns the type that TensorFlow's number stands for. A reference gives the type that it
// refers to, and a quantized type gives the integer type of the same width and sign. A type that
// kiln lacks keeps its number, and is not Valid.
func DType(number int32) tensor.DType {
	if number < 0 || number >= 2*RefOffset {
		return 0
	}
	number %= RefOffset
	if dtype, ok := quantizedTypes[number]; ok {
		return dtype
	}
	return tensor.DType(number)
}
