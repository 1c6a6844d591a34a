package interp

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// contract evaluates the ops that fold many elements into each result.
func contract(v *ir.Value, args []*view) *tensor.Tensor {
	wide := computeType(v.DType())
	typed, x := kernelsFor(wide), args[0]
	startingFrom := func(combine ir.Op) *tensor.Tensor {
		return viewOf(tensors.Cast(ir.Identity(combine, v.DType()), wide)).broadcast(v.Shape(), nil).clone()
	}
	var result *tensor.Tensor
	switch v.Op {
	case ir.Reduce:
		// Bring the folded dimensions together, after the kept ones that come before the last of them.
		end := 0
		if len(v.Dims) > 0 {
			end = v.Dims[len(v.Dims)-1] + 1
		}
		count, inner := ir.Pick(x.shape, v.Dims).Size(), x.shape[end:].Size()
		if len(v.Dims) > 0 && end-v.Dims[0] != len(v.Dims) {
			x = x.transpose(slices.Concat(ir.OtherAxes(end, v.Dims), v.Dims, ir.Axes(end, len(x.shape))))
		}
		result = startingFrom(v.Combine)
		typed.reduce(v.Combine, result, tensors.Cast(x.dense(), wide), count, inner)
	case ir.Scan:
		result = x.widened(wide).clone()
		typed.scan(v.Combine, result, x.shape[v.Axis], x.shape[v.Axis+1:].Size())
	case ir.Pool:
		result = startingFrom(v.Combine)
		typed.pool(v, result, tensors.Cast(x.dense(), wide))
	case ir.Dot:
		result = tensors.Zeros(wide, v.Shape())
		typed.dot(result, tensors.Cast(x.dense(), wide), tensors.Cast(unpack(v, args[1]), wide))
	default:
		result = tensors.Zeros(wide, v.Shape())
		typed.conv(v, result, tensors.Cast(x.dense(), wide), tensors.Cast(unpack(v, args[1]), wide))
	}
	return tensors.Cast(result, v.DType())
}

func (k *typed[T, Sum]) combiner(combine ir.Op) func(into, values []T) {
	function := k.binaryFunc(combine, 0)
	return func(into, values []T) {
		for i := range into {
			into[i] = canonical(function(into[i], values[i]))
		}
	}
}

// reduce folds x, seen as [outer, count, inner], into result.
func (k *typed[T, Sum]) reduce(combine ir.Op, result, x *tensor.Tensor, count, inner int) {
	fold, sums := k.combiner(combine), make([]Sum, inner)
	values := elements[T](x)
	for out := range slices.Chunk(elements[T](result), inner) {
		clear(sums)
		for range count {
			if combine == ir.Add {
				addScaled(sums, 1, values[:inner])
			} else {
				fold(out, values[:inner])
			}
			values = values[inner:]
		}
		if combine == ir.Add {
			narrow(out, sums)
		}
	}
}

// scan works in place on x, seen as [outer, count, inner].
func (k *typed[T, Sum]) scan(combine ir.Op, x *tensor.Tensor, count, inner int) {
	fold := k.combiner(combine)
	for rows := range slices.Chunk(elements[T](x), count*inner) {
		for start := inner; start < len(rows); start += inner {
			fold(rows[start:start+inner], rows[start-inner:])
		}
	}
}

func (k *typed[T, Sum]) scatter(combine ir.Op, result, updates *tensor.Tensor, positions []int, length int) {
	fold, out, values := k.combiner(combine), elements[T](result), elements[T](updates)
	for i, position := range positions {
		if position != outOfRange {
			fold(out[position*length:][:length], values[i*length:])
		}
	}
}

func (k *typed[T, Sum]) pool(v *ir.Value, result, x *tensor.Tensor) {
	// The last dimensions, along which the window doesn't slide, are folded a run at a time.
	rank := len(v.Window)
	for rank > 0 && v.Window[rank-1] == (ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}) {
		rank--
	}
	inner := x.Shape()[rank:].Size()
	fold, out, values := k.combiner(v.Combine), elements[T](result), elements[T](x)
	var taps []tap
	for position := range tensors.Indices(v.Shape()[:rank]) {
		taps = windowTaps(taps[:0], v.Window[:rank], x.Shape(), position, tap{})
		for _, tap := range taps {
			fold(out[:inner], values[tap.input*inner:])
		}
		out = out[inner:]
	}
}

// tap pairs a row-major position in a window with the one in the input that lies under it.
type tap struct{ window, input int }

// windowTaps appends the taps that fall inside the input when the window is at a position.
func windowTaps(taps []tap, window []ir.WindowDim, sizes tensor.Shape, position []int, outer tap) []tap {
	if len(window) == 0 {
		return append(taps, outer)
	}
	w := window[0]
	for i := range w.Size {
		if at := position[0]*w.Stride + i*w.Dilation - w.Low; at >= 0 && at < sizes[0] {
			inner := tap{window: outer.window*w.Size + i, input: outer.input*sizes[0] + at}
			taps = windowTaps(taps, window[1:], sizes[1:], position[1:], inner)
		}
	}
	return taps
}
