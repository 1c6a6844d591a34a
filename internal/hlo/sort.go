package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func sortArrays(s *site) value {
	arrays, less := s.sameShaped(0, len(s.args)), s.predicate(0)
	shapes := Shape{Tuple: mapSlice(s.operands, func(operand *instruction) Shape { return operand.shape })}
	sorted, _ := stableSort(s.b, arrays, s.axis(arrays[0].Rank()), func(b *ir.Builder, x, y []*ir.Value) *ir.Value {
		// The comparator takes the two elements of each operand in turn.
		var args []*ir.Value
		first, second := shapes.fromLeaves(x).tuple, shapes.fromLeaves(y).tuple
		for i := range first {
			args = append(args, leaves(first[i], second[i])...)
		}
		return applyToElements(b, less, args...)[0]
	})
	return s.shape.fromLeaves(sorted)
}

func topK(s *site, largest bool) value {
	b, x := s.b, s.arg(0)
	require(x.Rank() > 0 && len(s.shape.Tuple) == 2 && len(s.shape.Tuple[0].Dims) == x.Rank(),
		"it takes an array, and gives values and indices of the same rank")
	last := x.Rank() - 1
	sorted, origins := stableSort(b, []*ir.Value{x}, last, func(b *ir.Builder, x, y []*ir.Value) *ir.Value {
		if largest {
			x, y = y, x
		}
		return b.Less(totalOrder(b, x[0]), totalOrder(b, y[0]))
	})
	count := s.shape.Tuple[0].Dims[last]
	return value{tuple: []value{array(b.SliceAxis(sorted[0], last, 0, count)), array(b.SliceAxis(origins, last, 0, count))}}
}

// stableSort sorts arrays together along an axis, and also returns where each element came from.
//
// It is a loop over the steps of a bitonic network, in the form in which every comparison puts the lesser element
// first. That sorts any length: a missing partner counts as greatest, so nothing moves.
func stableSort(b *ir.Builder, arrays []*ir.Value, axis int, less func(b *ir.Builder, x, y []*ir.Value) *ir.Value,
) (sorted []*ir.Value, origins *ir.Value) {
	shape, count := arrays[0].Shape(), len(arrays)
	length, masks := shape[axis], partnerMasks(shape[axis])
	state := append(slices.Clone(arrays), b.Iota(tensor.Int32, shape, axis))
	table := []*ir.Value{b.Const(tensors.FromInts(tensor.Int32, masks, len(masks)))}
	state = b.For(len(masks), state, table, func(b *ir.Builder, step *ir.Value, own, table []*ir.Value) []*ir.Value {
		position := b.Iota(tensor.Int32, tensor.Shape{length}, 0)
		partner := b.Apply(ir.Xor, position, rowsAt(b, table, step)[0])
		partner = b.Select(b.Less(partner, b.Int(tensor.Int32, length)), partner, position)
		other := mapSlice(own, func(x *ir.Value) *ir.Value { return b.Gather(x, axis, partner) })

		ownIsLess, otherIsLess := less(b, own[:count], other[:count]), less(b, other[:count], own[:count])
		ownGoesFirst := b.Select(b.Equal(ownIsLess, otherIsLess), b.Less(own[count], other[count]), ownIsLess)
		isFirst := b.Broadcast(b.Less(position, partner), shape, axis)
		return selectEach(b, b.Equal(isFirst, ownGoesFirst), own, other)
	})
	return state[:count], state[count]
}

// partnerMasks returns, for each step of the network, the bits in which the positions that it compares differ.
func partnerMasks(length int) (masks []int) {
	for half := 1; half < length; half *= 2 {
		masks = append(masks, 2*half-1)
		for distance := half / 2; distance > 0; distance /= 2 {
			masks = append(masks, distance)
		}
	}
	return masks
}
