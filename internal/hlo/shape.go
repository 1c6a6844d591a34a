package hlo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// Shape is the type of an array, of a token or, if it has no DType and is no token, of a tuple.
type Shape struct {
	DType tensor.DType
	Dims  tensor.Shape
	Tuple []Shape

	isToken      bool
	minorToMajor []int // the layout, if one was given; it never changes a value
}

// Literal is a value: the arrays of a shape, in the order in which they are printed.
type Literal struct {
	Shape  Shape
	Arrays []*tensor.Tensor
}

// LiteralOf returns one tensor as an array, and any other number of them as a tuple.
func LiteralOf(arrays ...*tensor.Tensor) Literal {
	shapes := mapSlice(arrays, func(t *tensor.Tensor) Shape { return Shape{DType: t.DType(), Dims: t.Shape()} })
	if len(arrays) == 1 {
		return Literal{Shape: shapes[0], Arrays: arrays}
	}
	return Literal{Shape: Shape{Tuple: shapes}, Arrays: arrays}
}

// elementType gives a data type's name in text, and its number in a binary module.
type elementType struct {
	dtype  tensor.DType
	name   string
	number int32
}

var elementTypes = []elementType{
	{tensor.Bool, "pred", 1},
	{tensor.Int8, "s8", 2}, {tensor.Int16, "s16", 3}, {tensor.Int32, "s32", 4}, {tensor.Int64, "s64", 5},
	{tensor.Uint8, "u8", 6}, {tensor.Uint16, "u16", 7}, {tensor.Uint32, "u32", 8}, {tensor.Uint64, "u64", 9},
	{tensor.Float16, "f16", 10}, {tensor.Float32, "f32", 11}, {tensor.Float64, "f64", 12}, {tensor.BFloat16, "bf16", 16},
	{tensor.Complex64, "c64", 15}, {tensor.Complex128, "c128", 18},
}

const tupleNumber, tokenNumber = 13, 17

func findElementType(matches func(elementType) bool) (elementType, bool) {
	if position := slices.IndexFunc(elementTypes, matches); position >= 0 {
		return elementTypes[position], true
	}
	return elementType{}, false
}

var errDynamic = diag.Errorf("a shape has a dynamic dimension").
	WithHint("kiln compiles static shapes; avoid ops whose result's shape depends on the data")

// arrayShape checks the parts of an array's shape.
func arrayShape(dtype tensor.DType, dims, minorToMajor []int64) Shape {
	shape := Shape{DType: dtype, Dims: integers(dims), minorToMajor: integers(minorToMajor)}
	if err := limits.CheckTensor(dtype, shape.Dims); err != nil {
		diag.Throw(err)
	}
	if len(minorToMajor) > 0 {
		requirePermutation(shape.minorToMajor, len(dims))
	}
	return shape
}

func (s Shape) isArray() bool { return s.DType != 0 }

// majorToMinor returns the dimensions in the order in which the layout stores them.
func (s Shape) majorToMinor() []int {
	if len(s.minorToMajor) == 0 {
		return ir.Axes(0, len(s.Dims))
	}
	order := slices.Clone(s.minorToMajor)
	slices.Reverse(order)
	return order
}

func (s Shape) width() int {
	width := 1
	for _, element := range s.Tuple {
		width += element.width()
	}
	return width
}

// Specs returns the type of each array in the shape, depth first. Tokens have none.
func (s Shape) Specs() []tensor.Spec { return s.appendSpecs(nil) }

func (s Shape) appendSpecs(specs []tensor.Spec) []tensor.Spec {
	if s.isArray() {
		return append(specs, tensor.Spec{DType: s.DType, Shape: s.Dims})
	}
	for _, element := range s.Tuple {
		specs = element.appendSpecs(specs)
	}
	return specs
}

// Equal reports whether two shapes are the same, but for their layouts.
func (s Shape) Equal(other Shape) bool {
	return s.DType == other.DType && s.isToken == other.isToken && s.Dims.Equal(other.Dims) &&
		slices.EqualFunc(s.Tuple, other.Tuple, Shape.Equal)
}

// String prints the shape as XLA does, without its layout.
func (s Shape) String() string {
	const elementsPerComment = 5
	if s.isToken {
		return "token[]"
	}
	if s.isArray() {
		if known, ok := findElementType(func(t elementType) bool { return t.dtype == s.DType }); ok {
			return known.name + s.Dims.String()
		}
		return s.DType.String() + s.Dims.String() // XLA has no strings, but our own snapshots do
	}
	elements := mapSlice(s.Tuple, Shape.String)
	for i := elementsPerComment; i < len(elements); i += elementsPerComment {
		elements[i] = fmt.Sprintf("/*index=%d*/%s", i, elements[i])
	}
	return "(" + strings.Join(elements, ", ") + ")"
}
