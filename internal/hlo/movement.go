package hlo

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

func iotaArray(s *site) value {
	t := s.shape.partType()
	counting := s.b.Convert(s.b.Iota(tensor.Int32, t.Shape, s.axis(len(t.Shape))), t.DType)
	if s.shape.DType.IsComplex() {
		return value{re: counting, im: s.b.Zeros(t.DType, t.Shape)}
	}
	return array(counting)
}

func dimensionSize(s *site) value {
	shape := s.operand(0).re.Shape()
	return array(s.b.Int(tensor.Int32, shape[s.axis(len(shape))]))
}

// keepDimensionSize serves a set-dimension-size that changes nothing, which TensorFlow writes after a top-k.
func keepDimensionSize(s *site) value {
	shape := s.operand(0).re.Shape()
	size := s.b.Int(tensor.Int32, shape[s.axis(len(shape))])
	s.b.Check(s.b.Equal(s.arg(1), size), s.arg(1), "a dimension cannot be given the dynamic size {}")
	return s.args[0]
}

func reshape(s *site) *ir.Value { return s.b.Reshape(s.arg(0), s.shape.Dims) }

func transpose(s *site) *ir.Value { return s.b.Transpose(s.arg(0), integers(s.Dimensions)...) }

func reverse(s *site) *ir.Value { return s.b.Reverse(s.arg(0), s.axes(s.arg(0).Rank())...) }

func concatenate(s *site) *ir.Value { return s.b.Concat(s.axis(s.arg(0).Rank()), s.argsFrom(0)...) }

// broadcast may reorder dimensions too.
func broadcast(s *site) *ir.Value {
	targets := s.axes(len(s.shape.Dims))
	order := ir.Axes(0, len(targets))
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(targets[i], targets[j]) })
	return s.b.Broadcast(s.b.Transpose(s.arg(0), order...), s.shape.Dims, ir.Pick(targets, order)...)
}

// reinterpretLayout is the one opcode that sees layouts: it keeps the bytes in memory as they are.
func reinterpretLayout(s *site) *ir.Value {
	inMemory, order := s.b.Transpose(s.arg(0), s.operands[0].shape.majorToMinor()...), s.shape.majorToMinor()
	inMemory = s.b.Bitcast(s.b.Reshape(inMemory, ir.Pick(s.shape.Dims, order)), s.shape.partType().DType)
	return s.b.Transpose(inMemory, ir.Inverse(order)...)
}

func slice(s *site) *ir.Value {
	x := s.arg(0)
	require(len(s.Slice) == x.Rank(), "it needs a range for each dimension of %v", x.Shape())
	starts, steps, shape := make([]int, x.Rank()), make([]int, x.Rank()), make(tensor.Shape, x.Rank())
	for axis, bounds := range s.Slice {
		start, limit, stride := integer(bounds.Start), integer(bounds.Limit), integer(bounds.Stride)
		require(0 <= start && start <= limit && limit <= x.Shape()[axis] && stride > 0,
			"[%d:%d:%d] is not a range in dimension %d of %v", start, limit, stride, axis, x.Shape())
		starts[axis], steps[axis], shape[axis] = start, stride, ir.CeilDiv(limit-start, stride)
	}
	return s.b.Slice(x, starts, steps, shape)
}

func pad(s *site) *ir.Value {
	x, filler, axes := s.arg(0), s.arg(1), s.GetPadding().GetAxes()
	require(len(axes) == x.Rank(), "it needs padding for each dimension of %v", x.Shape())
	low, high := make([]int, x.Rank()), make([]int, x.Rank())
	for axis, padding := range axes {
		require(padding.Interior >= 0, "interior padding cannot be negative")
		x = s.b.Dilate(x, filler, axis, integer(padding.Interior))
		low[axis], high[axis] = integer(padding.Low), integer(padding.High)
	}
	return s.b.Pad(x, filler, low, high)
}

// asIndex returns integers as int32 or int64, in which index arithmetic can't wrap.
func asIndex(b *ir.Builder, x *ir.Value) *ir.Value {
	require(x.DType().IsInteger(), "indices must be integers, not %v", x.DType())
	switch x.DType() {
	case tensor.Uint64:
		return b.Convert(b.Min(x, b.Int(tensor.Uint64, math.MaxInt64)), tensor.Int64)
	case tensor.Uint32, tensor.Int64:
		return b.Convert(x, tensor.Int64)
	}
	return b.Convert(x, tensor.Int32)
}

// starts returns the operands that place a block in an array: a scalar for each dimension or, in old modules,
// one vector.
func (s *site) starts(first int, whole, block tensor.Shape) []*ir.Value {
	starts := s.argsFrom(first)
	if len(starts) == 1 && starts[0].Shape().Equal(tensor.Shape{len(whole)}) {
		starts = mapSlice(ir.Axes(0, len(whole)), func(axis int) *ir.Value { return s.b.Index(s.arg(first), 0, axis) })
	}
	require(len(starts) == len(whole) && len(block) == len(whole), "a block of %v needs %d dimensions and starts",
		whole, len(whole))
	for axis, start := range starts {
		starts[axis] = asIndex(s.b, start)
		s.noteIndex(start, whole[axis]-block[axis]+1)
	}
	return starts
}

func dynamicSlice(s *site) *ir.Value {
	x := s.arg(0)
	return s.b.DynamicSlice(x, s.shape.Dims, s.starts(1, x.Shape(), s.shape.Dims)...)
}

func dynamicUpdateSlice(s *site) *ir.Value {
	x, update := s.arg(0), s.arg(1)
	return s.b.DynamicUpdate(x, update, s.starts(2, x.Shape(), update.Shape())...)
}
