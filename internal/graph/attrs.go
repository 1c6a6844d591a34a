package graph

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// Attrs holds a node's attributes. A value is an int, float32, bool, string, tensor.DType,
// ShapeAttr, *Literal or FuncRef, a slice of one of those, or EmptyList. Attrs are shared between
// copies of a node, so clone the map before changing it.
//
// The getters throw (see diag.Throw) if an attribute is missing or of another kind.
type Attrs map[string]any

// EmptyList is a list attribute without elements, whose kind a file does not record.
type EmptyList struct{}

// ShapeAttr is a shape whose rank or dimensions may be unknown.
type ShapeAttr struct {
	Dims        tensor.Shape
	UnknownRank bool
}

// Spec gives the shape a data type.
func (s ShapeAttr) Spec(dtype tensor.DType) tensor.Spec {
	return tensor.Spec{DType: dtype, Shape: s.Dims, UnknownRank: s.UnknownRank}
}

// FuncRef names a function of the library.
type FuncRef struct {
	Name  string
	Attrs Attrs
}

// Has reports whether the attribute is set.
func (a Attrs) Has(name string) bool {
	_, ok := a[name]
	return ok
}

// Int returns an integer attribute.
func (a Attrs) Int(name string) int { return attr[int](a, name) }

// Float returns a float attribute.
func (a Attrs) Float(name string) float64 { return float64(attr[float32](a, name)) }

// Bool returns a boolean attribute.
func (a Attrs) Bool(name string) bool { return attr[bool](a, name) }

// Str returns a string attribute, which may hold arbitrary bytes.
func (a Attrs) Str(name string) string { return attr[string](a, name) }

// DType returns a type attribute.
func (a Attrs) DType(name string) tensor.DType { return attr[tensor.DType](a, name) }

// Shape returns a shape attribute.
func (a Attrs) Shape(name string) ShapeAttr { return attr[ShapeAttr](a, name) }

// Literal returns a tensor attribute.
func (a Attrs) Literal(name string) *Literal { return attr[*Literal](a, name) }

// Func returns a function attribute.
func (a Attrs) Func(name string) FuncRef { return attr[FuncRef](a, name) }

// Ints returns a list of integers.
func (a Attrs) Ints(name string) []int { return listAttr[int](a, name) }

// Floats returns a list of floats.
func (a Attrs) Floats(name string) []float32 { return listAttr[float32](a, name) }

// Strs returns a list of strings.
func (a Attrs) Strs(name string) []string { return listAttr[string](a, name) }

// DTypes returns a list of types.
func (a Attrs) DTypes(name string) []tensor.DType { return listAttr[tensor.DType](a, name) }

// Shapes returns a list of shapes.
func (a Attrs) Shapes(name string) []ShapeAttr { return listAttr[ShapeAttr](a, name) }

// Funcs returns a list of functions.
func (a Attrs) Funcs(name string) []FuncRef { return listAttr[FuncRef](a, name) }

func attr[T any](attrs Attrs, name string) T {
	value, present := attrs[name]
	if !present {
		diag.Throwf("attribute %q is missing", name)
	}
	typed, ok := value.(T)
	if !ok {
		diag.Throwf("attribute %q holds %T, not %T", name, value, typed)
	}
	return typed
}

func listAttr[T any](attrs Attrs, name string) []T {
	if _, empty := attrs[name].(EmptyList); empty {
		return nil
	}
	return attr[[]T](attrs, name)
}
