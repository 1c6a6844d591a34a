package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// lowerPrecision lets a GPU's tiled float32 products round their arguments, if the user asked for it. A CPU
// ignores the request, unless it is to show what the rounding does.
func lowerPrecision(u *Unit, f *ir.Func) *ir.Func {
	if u.Precision == ir.Exact || u.Machine.GPU == nil && !u.Has(machine.EmulatePrecision) {
		return f
	}
	fixed := fixedValues(f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if !machine.IsTiledProduct(v) || machine.IsMatrixVector(v) ||
			v.DType() != tensor.Float32 || v.Panel > 0 || fixed[v.ID] {
			return nil
		}
		if u.Machine.GPU == nil {
			rounded := func(x *ir.Value) *ir.Value { return r.Convert(r.RoundTo(r.get(x), u.Precision), tensor.Float32) }
			return r.Copy(v, rounded(v.Args[0]), rounded(v.Args[1]))
		}
		lowered := *v
		lowered.Precision = u.Precision
		return r.keep(&lowered)
	})
}

// spreadProducts reshapes the products that have too few tiles to fill a GPU. One with a vector becomes a
// reduction. Others may be cut along their depth, into pieces that are then added in a fixed order.
func spreadProducts(u *Unit, f *ir.Func) *ir.Func {
	fixed := fixedValues(f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.Dot && v.Op != ir.Conv || v.Panel > 0 || fixed[v.ID] {
			return nil
		}
		x, factor, sizes := r.get(v.Args[0]), r.get(v.Args[1]), machine.MatricesOf(v, v.Shape())
		if machine.IsMatrixVector(v) {
			return sumOfProducts(r.Builder, v, x, factor)
		}
		if !machine.IsTiledProduct(v) || v.DType() != tensor.Float32 || sizes.Count > 1 || factor.Rank() > 2 && v.Op == ir.Dot {
			return nil
		}
		if fixed[v.Args[1].ID] {
			sizes.RightSize = v.Precision.Storage().Size()
		}
		pieces := u.Machine.GPU.Splits(sizes, x.Shape()[x.Rank()-1])
		if pieces == 1 {
			return nil
		}
		return splitDepth(r.Builder, v, x, factor, pieces)
	})
}

// splitDepth makes each piece of the channels a matrix of a batched Dot, or a group of a Conv. The sum is
// elementwise, so it joins the epilogue or whatever else reads it.
func splitDepth(b *ir.Builder, v, x, factor *ir.Value, pieces int) *ir.Value {
	last, channelAxis := v.Rank()-1, factor.Rank()-2
	split := func(x *ir.Value, axis int) *ir.Value {
		return b.Reshape(x, slices.Insert(ir.WithDim(x.Shape(), axis, x.Shape()[axis]/pieces), axis, pieces))
	}
	var piece func(i int) *ir.Value
	if factor = split(factor, channelAxis); v.Op == ir.Dot {
		all := b.Copy(v, b.MoveAxis(split(x, last), last, 0), factor)
		piece = func(i int) *ir.Value { return b.Index(all, 0, i) }
	} else {
		grouped, columns := *v, v.Shape()[last]
		grouped.Count, factor = pieces, b.MoveAxis(factor, channelAxis, channelAxis+1)
		all := b.Copy(&grouped, x, b.Reshape(factor, append(slices.Clone(factor.Shape()[:channelAxis+1]), pieces*columns)))
		piece = func(i int) *ir.Value { return b.SliceAxis(all, last, i*columns, columns) }
	}
	sum := piece(0)
	for i := 1; i < pieces; i++ {
		sum = b.Add(sum, piece(i))
	}
	return sum
}

// packForGPU rounds the weights of tiled products, and lays them out with the depth last, as shared memory
// holds them: that is panels of one column. A value that only such products read is stored as halves, if
// they would round it to those anyway.
func packForGPU(_ *Unit, f *ir.Func) *ir.Func {
	fixed, users := fixedValues(f), f.Users()
	narrowed := map[*ir.Value]*ir.Value{}
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if !machine.IsTiledProduct(v) || v.Panel > 0 || fixed[v.ID] || !fixed[v.Args[1].ID] {
			return nil
		}
		packed, x, factor := *v, r.get(v.Args[0]), r.get(v.Args[1])
		if v.Precision != ir.Exact {
			factor = r.RoundTo(factor, v.Precision)
		}
		if left := v.Args[0]; v.Precision.Storage() != tensor.Float32 && isWorthNarrowing(left, users[left.ID], fixed) {
			if narrowed[left] == nil {
				narrowed[left] = r.RoundTo(x, v.Precision)
			}
			x = narrowed[left]
		}
		packed.Panel = 1
		return r.Copy(&packed, x, r.Pack(v.Op, factor, v.Count, packed.Panel))
	})
}

// isWorthNarrowing reports whether the kernel that computes x could store halves instead.
func isWorthNarrowing(x *ir.Value, users []*ir.Value, fixed []bool) bool {
	const chunk = 8 // halves in a 16-byte copy
	return x.Op.Kind() == ir.Elementwise && !slices.ContainsFunc(users, func(user *ir.Value) bool {
		return user == nil || user.Precision == ir.Exact || !fixed[user.Args[1].ID] ||
			user.Factor()[len(user.Factor())-2]%chunk != 0
	})
}

// splitReductionsForGPU does a long reduction with few results in two steps, so that the first fills the card.
func splitReductionsForGPU(u *Unit, f *ir.Func) *ir.Func {
	const leastPiece, resultsPerBlock, quickForOneBlock = 32, 32, 1 << 16
	fixed := fixedValues(f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		// Halves would be rounded between the steps.
		if v.Op != ir.Reduce || fixed[v.ID] || v.DType().IsFloat() && v.DType().Size() < 4 {
			return nil
		}
		x, blocks := r.get(v.Args[0]), v.Size()
		if !slices.Contains(v.Dims, x.Rank()-1) {
			blocks = ir.CeilDiv(blocks, resultsPerBlock)
		}
		if blocks >= u.Machine.GPU.Processors || x.Size()/blocks <= quickForOneBlock {
			return nil
		}
		// Merging neighbouring axes gives more ways to divide them.
		first := slices.IndexFunc(v.Dims, func(axis int) bool { return x.Shape()[axis] > 1 })
		axis, end := v.Dims[first], v.Dims[first]+1
		for slices.Contains(v.Dims, end) && x.Shape()[axis:end].Size() < u.Machine.GPU.Processors {
			end++
		}
		size := x.Shape()[axis:end].Size()
		pieces := min(size, 4*u.Machine.GPU.Processors/blocks, x.Size()/v.Size()/leastPiece)
		for size%pieces != 0 {
			pieces--
		}
		if pieces == 1 {
			return nil
		}
		inner := []int{axis + 1}
		for _, later := range v.Dims[first+end-axis:] {
			inner = append(inner, later-end+axis+2)
		}
		split := r.Reshape(x, slices.Concat(x.Shape()[:axis], tensor.Shape{pieces, size / pieces}, x.Shape()[end:]))
		return r.Reduce(v.Combine, r.Reduce(v.Combine, split, inner...), v.Dims[:first+1]...)
	})
}
