package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Rules for the ops that fold many elements into one.

var unmoving = ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}

func (s *simplifier) reduce(v *ir.Value) *ir.Value {
	x := v.Args[0]
	switch {
	case x.Size() == v.Size():
		return s.Reshape(x, v.Shape())
	case x.Op == ir.Transpose:
		kept := ir.Pick(x.Dims, ir.OtherAxes(x.Rank(), v.Dims))
		return s.Transpose(s.Reduce(v.Combine, x.Args[0], ir.Pick(x.Dims, v.Dims)...), ranks(kept)...)
	case x.Op == ir.Broadcast && x.Args[0].Rank() == 0 && v.Combine != ir.Add && v.Combine != ir.Mul && v.Combine != ir.Xor:
		return s.BroadcastTo(x.Args[0], v.Shape())
	}
	return nil
}

// pool turns a window that covers whole dimensions into a reduction.
func (s *simplifier) pool(v *ir.Value) *ir.Value {
	x := v.Args[0]
	if x.Op == ir.Transpose {
		return s.Transpose(s.Pool(v.Combine, x.Args[0], ir.Pick(v.Window, ir.Inverse(x.Dims))), x.Dims...)
	}
	var axes []int
	for axis, w := range v.Window {
		if w.Size == x.Shape()[axis] && w.Dilation == 1 && w.Low == 0 && v.Shape()[axis] == 1 {
			axes = append(axes, axis)
		} else if w != unmoving {
			return nil
		}
	}
	return s.ReduceKeepDims(v.Combine, x, axes...)
}

// dot keeps the rows of a product in the shape that they came in, so that the reshapes around a dense
// layer cancel.
func (s *simplifier) dot(v *ir.Value) *ir.Value {
	x, y := v.Args[0], v.Args[1]
	if v.Panel > 0 || y.Rank() != 2 || x.Op != ir.Reshape {
		return nil
	}
	if source := x.Args[0]; source.Rank() > x.Rank() && source.Shape()[source.Rank()-1] == y.Shape()[0] {
		return s.Reshape(s.Copy(v, source, y), v.Shape())
	}
	return nil
}

func (s *simplifier) conv(v *ir.Value) *ir.Value {
	x, filter, last := v.Args[0], v.Args[1], v.Rank()-1
	if v.Panel > 0 {
		return nil
	}
	if x.Op == ir.Pad && isSplat(x.Args[1], 0) && max(x.Low[0], x.High[0], x.Low[last], x.High[last]) == 0 {
		window := slices.Clone(v.Window)
		for i := range window {
			window[i].Low, window[i].High = window[i].Low+x.Low[i+1], window[i].High+x.High[i+1]
		}
		return s.Conv(x.Args[0], filter, window, v.Count)
	}
	// With one tap, no padding and one group, it is a product of the pixels that it visits.
	step := slices.Repeat([]int{1}, v.Rank())
	for i, w := range v.Window {
		if w.Size != 1 || w.Low != 0 || (v.Shape()[i+1]-1)*w.Stride >= x.Shape()[i+1] {
			return nil
		}
		step[i+1] = w.Stride
	}
	if v.Count != 1 {
		return nil
	}
	pixels := s.Slice(x, make([]int, v.Rank()), step, ir.WithDim(v.Shape(), last, x.Shape()[last]))
	return s.Dot(pixels, s.Reshape(filter, tensor.Shape{x.Shape()[last], v.Shape()[last]}))
}
