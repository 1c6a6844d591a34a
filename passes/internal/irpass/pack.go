package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// pack gives each product the panel width that suits its shape, and lays out its right side to match.
// For weights that happens while compiling. Other right sides are packed on each call, if enough rows
// share them.
func pack(u *Unit, f *ir.Func) *ir.Func {
	fixed := fixedValues(f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.Dot && v.Op != ir.Conv || v.Panel > 0 || machine.IsDepthwise(v) || fixed[v.ID] {
			return nil
		}
		const rowsToRepayPacking, fewRows, longRows = 12, 2, 16
		x, factor, product := r.get(v.Args[0]), r.get(v.Args[1]), machine.ProductOf(v)
		rows, isFixed := product.Lines*product.Rows, fixed[v.Args[1].ID]
		alongDepth := product.Columns == 1 || !isFixed && rows <= fewRows && !hasContiguousRows(v.Args[1])
		switch {
		case v.Op == ir.Dot && alongDepth && product.Depth >= longRows && v.DType().Size() >= 4:
			return sumOfProducts(r.Builder, v, x, factor)
		case !isFixed && rows < rowsToRepayPacking && hasContiguousRows(v.Args[1]):
			return nil
		}
		packed := *v
		packed.Panel = u.Machine.Panel(v.DType(), product.Rows, product.Columns)
		staysCached := product.Depth*product.Columns*v.DType().Size() <= u.Machine.L2/4
		if !isFixed && staysCached && product.Columns%packed.Panel != 0 {
			return nil // padding it to whole panels would take another pass
		}
		return r.Copy(&packed, x, r.Pack(v.Op, factor, v.Count, packed.Panel))
	})
}

// sumOfProducts writes a Dot as a reduction, whose vectors run along the depth and not the columns.
func sumOfProducts(b *ir.Builder, v, x, factor *ir.Value) *ir.Value {
	last, batch := v.Rank()-1, factor.Rank()-2
	shape := slices.Concat(v.Shape(), tensor.Shape{x.Shape()[last]})
	left := b.Broadcast(x, shape, append(ir.Axes(0, last), last+1)...)
	right := b.Broadcast(b.MoveAxis(factor, batch, batch+1), shape, append(ir.Axes(0, batch), last, last+1)...)
	return b.Reduce(ir.Add, b.Mul(left, right), last+1)
}
