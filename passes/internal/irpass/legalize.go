package irpass

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// legalize rewrites what the schedules don't handle, or handle badly.
func legalize(_ *Unit, f *ir.Func) *ir.Func {
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		args := r.all(v.Args)
		if isPure(v) && v.Size() == 0 {
			return r.Zeros(v.DType(), v.Shape())
		}
		if !v.Type.IsTuple() && slices.ContainsFunc(v.Args, isEmpty) || v.Op == ir.Check && isEmpty(v.Args[0]) {
			return withoutEmptyArguments(r.Builder, v, args)
		}
		switch v.Op {
		case ir.Check:
			return scalarCheck(r.Builder, v, args)
		case ir.Conv:
			return legalConv(r.Builder, v, args)
		case ir.Pool:
			if v.Rank() == 0 {
				return args[0]
			}
		}
		return nil
	})
}

func isEmpty(v *ir.Value) bool { return v.Size() == 0 }

func withoutEmptyArguments(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
	switch v.Op {
	case ir.Check:
		return dropped
	case ir.Concat:
		return b.Concat(v.Axis, slices.DeleteFunc(args, isEmpty)...)
	case ir.Pad:
		return b.BroadcastTo(args[1], v.Shape())
	case ir.DynamicUpdate, ir.Scatter:
		return args[0]
	case ir.Reduce, ir.Pool:
		return b.BroadcastTo(b.Const(ir.Identity(v.Combine, v.DType())), v.Shape())
	default: // a sum of no products
		return b.Zeros(v.DType(), v.Shape())
	}
}

// scalarCheck reduces a check to one flag and one detail, which the runtime reads.
func scalarCheck(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
	ok, everyAxis := args[0], ir.Axes(0, args[0].Rank())
	if len(args) == 1 {
		return b.Copy(v, b.Reduce(ir.And, ok, everyAxis...))
	}
	// One reduction finds both: the least integer stands for success.
	dtype, least := tensor.Int64, math.MinInt64
	if detail := args[1].DType(); detail.Size() < 4 || detail == tensor.Int32 {
		dtype, least = tensor.Int32, math.MinInt32
	}
	failing := b.Max(b.Convert(args[1], dtype), b.Int(dtype, least+1))
	worst := b.Reduce(ir.Max, b.Select(ok, b.Int(dtype, least), failing), everyAxis...)
	return b.Copy(v, b.Equal(worst, b.Int(dtype, least)), worst)
}

func legalConv(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
	x, last := args[0], v.Rank()-1
	window, groups := slices.Clone(v.Window), v.Count
	// Each position that meets padding may get code of its own.
	const mostPadding = 64
	for i, w := range window {
		if max(w.Low, w.High) > mostPadding*w.Stride && w.Size > mostPadding/8 {
			x = b.PadAxis(x, b.Like(x, 0), i+1, w.Low, w.High)
			window[i].Low, window[i].High = 0, 0
		}
	}
	// With a depth multiplier, repeating the channels makes a plain depthwise convolution.
	const fillsAVector = 8
	if multiplier := v.Shape()[last] / groups; groups > 1 && groups == x.Shape()[last] && multiplier < fillsAVector {
		repeated := b.Broadcast(x, append(slices.Clone(x.Shape()), multiplier), ir.Axes(0, last+1)...)
		x, groups = b.Reshape(repeated, ir.WithDim(x.Shape(), last, v.Shape()[last])), v.Shape()[last]
	}
	return b.Conv(x, args[1], window, groups)
}
