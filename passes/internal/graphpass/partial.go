package graphpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func isSmallInteger(spec tensor.Spec) bool {
	return spec.DType.IsInteger() && spec.Static() && spec.Shape.Size() <= row.MaxPartial
}

// elements returns what is known of the elements of a small integer value, or nil.
func (f fact) elements() *row.Partial {
	if f.Value == nil || !isSmallInteger(f.Spec) {
		return f.known
	}
	t, err := f.Value.Tensor()
	if err != nil { // whatever needs the value reports this
		return nil
	}
	return &row.Partial{Values: tensors.Ints(t), Known: slices.Repeat([]bool{true}, f.Shape.Size())}
}

// partlyEvaluate finds the known elements of a node's results from those of its arguments, so that
// Shape → StridedSlice → Pack gives a Reshape its sizes even if the batch is dynamic. It runs the node's
// code on the values, with zeros for those that are unknown, and beside that on masks of what is known.
func (s *specialiser) partlyEvaluate(code *ir.Func, args []fact) []*row.Partial {
	fits := func(v *ir.Value) bool { return isSmallInteger(tensor.Spec{DType: v.DType(), Shape: v.Shape()}) }
	if !all(code.Params, fits) || !all(code.Results, fits) || slices.ContainsFunc(code.Values, isCostly) {
		return nil
	}
	var values, masks []*tensor.Tensor
	for _, arg := range args {
		known := arg.elements()
		if known == nil || arg.Weight {
			known = &row.Partial{Values: make([]int, arg.Shape.Size()), Known: make([]bool, arg.Shape.Size())}
		}
		values = append(values, tensors.FromInts(arg.DType, known.Values, arg.Shape...))
		masks = append(masks, tensor.Of(known.Known, arg.Shape...))
	}
	results, err := interp.Run(s.env.Context, withMasks(code), interp.Env{}, slices.Concat(values, masks)...)
	if err != nil {
		return nil
	}
	known := make([]*row.Partial, len(code.Results))
	for i := range known {
		partial := &row.Partial{Values: tensors.Ints(results[i]), Known: tensors.Data[bool](results[len(known)+i])}
		for at, isKnown := range partial.Known {
			if isKnown {
				known[i] = partial
			} else {
				partial.Values[at] = 0
			}
		}
	}
	return known
}

func isCostly(v *ir.Value) bool { return len(v.Bodies) > 0 || v.Size() > row.MaxPartial*row.MaxPartial }

// withMasks returns a function that takes code's arguments and then a mask for each, and gives code's
// results and then their masks. It leaves out the checks.
func withMasks(code *ir.Func) *ir.Func {
	b := ir.NewBuilder("masks")
	params := b.CopyParams(code)
	masks := map[*ir.Value]*ir.Value{}
	for _, param := range params {
		masks[param] = b.Param(ir.Type{DType: tensor.Bool, Shape: param.Shape()})
	}
	results := b.Replay(code, params, func(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
		if v.Op == ir.Check {
			return nil
		}
		value := b.Copy(v, args...)
		masks[value] = maskOf(b, v, args, mapSlice(args, func(arg *ir.Value) *ir.Value { return masks[arg] }))
		return value
	})
	return b.Finish(append(results, mapSlice(results, func(result *ir.Value) *ir.Value { return masks[result] })...)...)
}

// maskOf returns where v's elements are known, given where those of its arguments are.
func maskOf(b *ir.Builder, v *ir.Value, args, masks []*ir.Value) *ir.Value {
	// Ops that move data move the masks in the same way. Any other op needs all of each argument.
	moved := 0
	switch {
	case v.Op.Kind() == ir.Elementwise:
		mask := masks[0]
		for _, other := range masks[1:] {
			mask = b.And(mask, other)
		}
		return mask
	case v.Op == ir.Reduce:
		return b.Reduce(ir.And, masks[0], v.Dims...)
	case v.Op.Kind() == ir.View, v.Op == ir.Gather:
		moved = 1
	case v.Op == ir.Concat, v.Op == ir.Pad:
		moved = len(args)
	}
	mask := b.BroadcastTo(b.Scalar(tensor.Bool, 1), v.Shape())
	if moved > 0 {
		mask = b.Copy(v, slices.Concat(masks[:moved], args[moved:])...)
	}
	for _, other := range masks[moved:] {
		mask = b.And(mask, b.Reduce(ir.And, other, ir.Axes(0, other.Rank())...))
	}
	return mask
}
