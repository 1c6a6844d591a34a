package hlo

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// windowAxis is more general than the IR's: its padding may be negative, and it may spread the input out.
type windowAxis struct {
	ir.WindowDim
	baseDilation int
	reversed     bool
}

func (s *site) window(rank int) []windowAxis {
	axes := s.GetWindow().GetAxes()
	require(len(axes) == rank, "its window has %d dimensions, not %d", len(axes), rank)
	return mapSlice(axes, func(axis *hlopb.WindowAxis) windowAxis {
		require(min(axis.Size, axis.Stride, axis.WindowDilation, axis.BaseDilation) >= 1,
			"its window's sizes, strides and dilations must be at least 1")
		return windowAxis{baseDilation: integer(axis.BaseDilation), reversed: axis.Reversed, WindowDim: ir.WindowDim{
			Size: integer(axis.Size), Stride: integer(axis.Stride), Dilation: integer(axis.WindowDilation),
			Low: integer(axis.Low), High: integer(axis.High),
		}}
	})
}

// spreadLength returns the length of an input with the holes of the base dilation in it.
func (w windowAxis) spreadLength(length int) int { return max(0, (length-1)*w.baseDilation+1) }

// plainWindow spreads out and crops the dimensions of x from first on, and returns the window that is left.
func plainWindow(b *ir.Builder, x, filler *ir.Value, first int, window []windowAxis) (*ir.Value, []ir.WindowDim) {
	plain := make([]ir.WindowDim, len(window))
	for i, w := range window {
		x, plain[i] = b.Dilate(x, filler, first+i, w.baseDilation-1), w.WindowDim
		if w.Low < 0 || w.High < 0 {
			x = b.PadAxis(x, filler, first+i, w.Low, w.High)
			plain[i].Low, plain[i].High = 0, 0
		}
	}
	return x, plain
}

// reduceWindow skips padding and holes, as XLA's own back ends do.
func reduceWindow(s *site) value {
	b := s.b
	arrays, initial, c := s.foldOperands()
	window := s.window(arrays[0].Rank())
	if ops, ok := c.ops(false); ok {
		return s.shape.fromLeaves(mapSlice(ir.Axes(0, len(arrays)), func(i int) *ir.Value {
			return startingFrom(b, ops[i], initial[i], pool(b, ops[i], arrays[i], window))
		}))
	}
	results := foldWindows(b, arrays, initial, window, func(b *ir.Builder, running []*ir.Value, t tap) []*ir.Value {
		return selectEach(b, t.inside, c.combine(b, running, t.elements), running)
	})
	return s.shape.fromLeaves(results)
}

func selectEach(b *ir.Builder, condition *ir.Value, onTrue, onFalse []*ir.Value) []*ir.Value {
	return mapSlice(ir.Axes(0, len(onTrue)), func(i int) *ir.Value { return b.Select(condition, onTrue[i], onFalse[i]) })
}

// pool turns the windows by which XLA writes a running sum, which would take quadratic time, into scans.
func pool(b *ir.Builder, op ir.Op, x *ir.Value, window []windowAxis) *ir.Value {
	identity, still := b.Const(ir.Identity(op, x.DType())), ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}
	x, plain := plainWindow(b, x, identity, 0, window)
	for axis, w := range plain {
		length := x.Shape()[axis]
		isDense := w.Stride == 1 && w.Dilation == 1 && w.Size > 1
		switch {
		case isDense && w.Low >= w.Size-1 && w.Size >= length+w.High: // every window reaches back to the first element
			x = b.Scan(op, b.PadAxis(x, identity, axis, w.Low-w.Size+1, w.High), axis)
		case isDense && w.High >= w.Size-1 && w.Size >= length+w.Low:
			x = b.Reverse(b.Scan(op, b.Reverse(b.PadAxis(x, identity, axis, w.Low, w.High-w.Size+1), axis), axis), axis)
		default:
			continue
		}
		plain[axis] = still
	}
	if !slices.ContainsFunc(plain, func(w ir.WindowDim) bool { return w != still }) {
		return x
	}
	return b.Pool(op, x, plain)
}

// tap is what lies under one element of the window, at each of the window's positions.
type tap struct {
	elements []*ir.Value // of each array
	inside   *ir.Value   // false in the padding and the holes
	position *ir.Value   // in the array, in row-major order
}

// foldWindows loops over the window's elements in row-major order, for all of its positions at once.
func foldWindows(b *ir.Builder, arrays, initial []*ir.Value, window []windowAxis,
	step func(b *ir.Builder, running []*ir.Value, t tap) []*ir.Value,
) []*ir.Value {
	input := arrays[0].Shape()
	sizes, shape := make(tensor.Shape, len(window)), make(tensor.Shape, len(window))
	for axis, w := range window {
		length := w.spreadLength(input[axis])
		require(length+max(w.Low, -w.Low)+max(w.High, 0) < reach, "its padded input is too long")
		sizes[axis], shape[axis] = w.Size, w.Positions(length)
	}
	requireTrips(max(sizes.Size(), input.Size()))
	running := mapSlice(initial, func(x *ir.Value) *ir.Value { return b.BroadcastTo(x, shape) })
	if input.Size() == 0 || shape.Size() == 0 {
		return running
	}
	flat := mapSlice(arrays, func(x *ir.Value) *ir.Value { return b.Reshape(x, tensor.Shape{x.Size()}) })
	trip := func(b *ir.Builder, counter *ir.Value, running, flat []*ir.Value) []*ir.Value {
		number := func(n int) *ir.Value { return b.Int(tensor.Int32, n) }
		t := tap{inside: b.Scalar(tensor.Bool, 1), position: number(0)}
		for axis, w := range window {
			offset := b.Apply(ir.Rem, b.Div(counter, number(tensors.Strides(sizes)[axis])), number(w.Size))
			start := b.Sub(b.Mul(b.Iota(tensor.Int32, shape, axis), number(w.Stride)), number(w.Low))
			spread := b.Add(start, b.Mul(offset, number(w.Dilation)))
			index := b.Clamp(b.Div(spread, number(w.baseDilation)), number(0), number(input[axis]-1))
			t.inside = b.And(t.inside, b.Equal(b.Mul(index, number(w.baseDilation)), spread))
			t.position = b.Add(b.Mul(t.position, number(input[axis])), index)
		}
		t.elements = mapSlice(flat, func(x *ir.Value) *ir.Value { return b.Gather(x, 0, t.position) })
		return step(b, running, t)
	}
	return b.For(sizes.Size(), running, flat, trip)
}

// selectAndScatter chooses an element in each window, and folds that window's source value into its place.
func selectAndScatter(s *site) *ir.Value {
	b, x, source, initial := s.b, s.arg(0), s.arg(1), s.arg(2)
	keepsFirst := s.predicate(0)
	const none = -1
	nothing := []*ir.Value{b.Like(x, 0), b.Int(tensor.Int32, none)}
	chosen := foldWindows(b, []*ir.Value{x}, nothing, s.window(x.Rank()),
		func(b *ir.Builder, chosen []*ir.Value, t tap) []*ir.Value {
			keeps := applyToElements(b, keepsFirst, chosen[0], t.elements[0])[0]
			keeps = b.And(keeps, b.NotEqual(chosen[1], b.Int(tensor.Int32, none)))
			return selectEach(b, b.And(t.inside, b.Not(keeps)), []*ir.Value{t.elements[0], t.position}, chosen)
		})[1]
	require(source.Shape().Equal(chosen.Shape()) && sameDType(source, initial) && initial.Rank() == 0,
		"its source must have shape %v, and the type of its scalar initial value", chosen.Shape())
	flat := func(x *ir.Value) []*ir.Value { return []*ir.Value{b.Reshape(x, tensor.Shape{x.Size()})} }
	results := flat(b.BroadcastTo(initial, x.Shape()))
	if x.Size() > 0 {
		results = scatterRows(b, s.combiner(1, results), results, flat(source), flat(chosen))
	}
	return b.Reshape(results[0], x.Shape())
}
