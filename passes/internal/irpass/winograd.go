package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/winograd"
	"github.com/kiln-aot/kiln/tensor"
)

// useWinograd computes 3×3 convolutions with up to four times fewer multiplications, where that pays for
// the transforms and for reading larger weights. It spreads a NaN or an infinity over a whole tile.
func useWinograd(u *Unit, f *ir.Func) *ir.Func {
	if u.StrictMath {
		return f
	}
	fixed := fixedValues(f)
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		isPlain := func(w ir.WindowDim) bool {
			return w.Size == 3 && w.Stride == 1 && w.Dilation == 1 && max(w.Low, w.High) < 3
		}
		if v.Op != ir.Conv || v.Panel > 0 || v.Count != 1 || v.DType() != tensor.Float32 || !fixed[v.Args[1].ID] ||
			len(v.Window) != 2 || !isPlain(v.Window[0]) || !isPlain(v.Window[1]) {
			return nil
		}
		if step := u.Machine.WinogradStep(v); step > 0 {
			return winogradConv(r.Builder, v, r.get(v.Args[0]), r.get(v.Args[1]), step)
		}
		return nil
	})
}

func winogradConv(b *ir.Builder, v, x, filter *ir.Value, step int) *ir.Value {
	shape, channels, points := v.Shape(), x.Shape()[3], (step+2)*(step+2)
	var transform []float32 // the filter's transform along both axes at once
	for _, down := range winograd.Filter(step) {
		for _, across := range winograd.Filter(step) {
			for tap := range 9 {
				transform = append(transform, float32(down[tap/3]*across[tap%3]))
			}
		}
	}
	weights := b.Dot(b.Const(tensor.Of(transform, points, 9)), b.Reshape(filter, tensor.Shape{9, channels * shape[3]}))
	tiles := b.Emit(ir.Value{
		Op: ir.WinogradIn, Args: []*ir.Value{x},
		Type:  ir.Type{Shape: tensor.Shape{shape[0], ir.CeilDiv(shape[1], step), ir.CeilDiv(shape[2], step), points, channels}},
		Attrs: ir.Attrs{Count: step, Low: []int{v.Window[0].Low, v.Window[1].Low}},
	})
	products := b.Dot(b.MoveAxis(tiles, 3, 0), b.Reshape(weights, tensor.Shape{points, channels, shape[3]}))
	return b.Emit(ir.Value{
		Op: ir.WinogradOut, Args: []*ir.Value{b.MoveAxis(products, 0, 3)},
		Type: ir.Type{Shape: slices.Clone(shape)}, Attrs: ir.Attrs{Count: step},
	})
}
