package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// splitReductions does a long reduction with few results in two steps, so that threads can share the
// first. The pieces follow from the shape, so the result doesn't depend on the number of threads.
func splitReductions(_ *Unit, f *ir.Func) *ir.Func {
	const fewResults, manyElements, mostPieces, leastPiece = 512, 1 << 15, 128, 16
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		// Halves would be rounded between the steps.
		if v.Op != ir.Reduce || v.Args[0].Size() < manyElements || v.DType().IsFloat() && v.DType().Size() < 4 {
			return nil
		}
		x := r.get(v.Args[0])
		first := slices.IndexFunc(v.Dims, func(axis int) bool { return x.Shape()[axis] > 1 })
		if first < 0 || v.Size() > fewResults || x.Shape()[:v.Dims[first]].Size() >= leastPiece {
			return nil
		}
		axis := v.Dims[first]
		size, folded := x.Shape()[axis], x.Size()/v.Size()
		pieces := min(size, mostPieces, folded/leastPiece)
		for pieces > 1 && size%pieces != 0 {
			pieces--
		}
		if pieces <= 1 {
			return nil
		}
		inner := slices.Clone(v.Dims[first:])
		for i := range inner {
			inner[i]++
		}
		split := r.Reshape(x, slices.Insert(ir.WithDim(x.Shape(), axis, size/pieces), axis, pieces))
		return r.Reduce(v.Combine, r.Reduce(v.Combine, split, inner...), v.Dims[:first+1]...)
	})
}
