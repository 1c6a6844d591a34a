package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// value is an instruction's result in IR, which has no tuples, tokens or complex numbers. A token is empty.
type value struct {
	re, im *ir.Value // an array; im is set only if it is complex
	tuple  []value
}

func array(v *ir.Value) value { return value{re: v} }

// leaves returns the IR values in some values, depth first, with a real part before its imaginary one.
func leaves(values ...value) []*ir.Value { return appendLeaves(nil, values) }

func appendLeaves(found []*ir.Value, values []value) []*ir.Value {
	for _, v := range values {
		if v.re != nil {
			found = append(found, v.re)
		}
		if v.im != nil {
			found = append(found, v.im)
		}
		found = appendLeaves(found, v.tuple)
	}
	return found
}

// assemble builds a value of the shape from its arrays, in order.
func (s Shape) assemble(nextArray func(Shape) value) value {
	if s.isArray() {
		return nextArray(s)
	}
	return value{tuple: mapSlice(s.Tuple, func(element Shape) value { return element.assemble(nextArray) })}
}

// assembleLeaves is assemble for a caller that supplies each real array or part.
func (s Shape) assembleLeaves(nextLeaf func(ir.Type) *ir.Value) value {
	return s.assemble(func(s Shape) value {
		v := array(nextLeaf(s.partType()))
		if s.DType.IsComplex() {
			v.im = nextLeaf(s.partType())
		}
		return v
	})
}

// fromLeaves undoes leaves.
func (s Shape) fromLeaves(found []*ir.Value) value {
	v := s.assembleLeaves(func(ir.Type) *ir.Value {
		require(len(found) > 0, "it gives fewer arrays than its shape %v has", s)
		leaf := found[0]
		found = found[1:]
		return leaf
	})
	require(len(found) == 0, "it gives more arrays than its shape %v has", s)
	return v
}

// partType returns the type of a real array, or of each part of a complex one.
func (s Shape) partType() ir.Type {
	if s.DType.IsComplex() {
		return ir.Type{DType: row.PartType(s.DType), Shape: s.Dims}
	}
	return ir.Type{DType: s.DType, Shape: s.Dims}
}

// dtype returns the element type of an array.
func (v value) dtype() tensor.DType {
	switch {
	case v.im == nil:
		return v.re.DType()
	case v.re.DType() == tensor.Float32:
		return tensor.Complex64
	}
	return tensor.Complex128
}

func (v value) fits(s Shape) bool {
	if !s.isArray() {
		return v.re == nil && slices.EqualFunc(v.tuple, s.Tuple, value.fits)
	}
	return v.re != nil && v.re.Type.Equal(s.partType()) && s.DType.IsComplex() == (v.im != nil) &&
		(v.im == nil || v.im.Type.Equal(v.re.Type))
}

// stored returns a value's arrays as the world outside the module holds them, with complex parts in pairs.
func (v value) stored(b *ir.Builder) (arrays []*ir.Value) {
	switch {
	case v.im != nil:
		return []*ir.Value{row.Pair(b, v.re, v.im)}
	case v.re != nil:
		return []*ir.Value{v.re}
	}
	for _, element := range v.tuple {
		arrays = append(arrays, element.stored(b)...)
	}
	return arrays
}

// fromStored undoes stored.
func (s Shape) fromStored(b *ir.Builder, arrays []*ir.Value) value {
	return s.assemble(func(s Shape) value {
		next := arrays[0]
		if arrays = arrays[1:]; !s.DType.IsComplex() {
			return array(next)
		}
		return value{re: b.Index(next, next.Rank()-1, 0), im: b.Index(next, next.Rank()-1, 1)}
	})
}
