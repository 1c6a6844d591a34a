package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// The normal form of views: a broadcast comes last and its argument has no dimension of size 1, a
// transpose really moves data, and no view follows one of its own kind.

// wideAxes returns the axes whose size is not 1.
func wideAxes(shape tensor.Shape) []int {
	return slices.DeleteFunc(ir.Axes(0, len(shape)), func(axis int) bool { return shape[axis] == 1 })
}

func (s *simplifier) broadcast(v *ir.Value) *ir.Value {
	x := v.Args[0]
	switch wide := wideAxes(x.Shape()); {
	case len(wide) < x.Rank():
		return s.Broadcast(s.Reshape(x, ir.Pick(x.Shape(), wide)), v.Shape(), ir.Pick(v.Dims, wide)...)
	case x.Op == ir.Broadcast:
		return s.Broadcast(x.Args[0], v.Shape(), ir.Pick(v.Dims, x.Dims)...)
	case x.Size() == v.Size() && x.Op != ir.Constant:
		return s.Reshape(x, v.Shape())
	}
	return nil
}

// axisGroup is neighbouring axes of one shape that a reshape turns into neighbouring axes of another.
type axisGroup struct{ from, to []int }

// axisGroups splits a reshape into its smallest groups, leaving out the axes of size 1.
func axisGroups(from, to tensor.Shape) (groups []axisGroup) {
	left, right := wideAxes(from), wideAxes(to)
	for len(left) > 0 {
		taken, given := 1, 1
		for fromSize, toSize := from[left[0]], to[right[0]]; fromSize != toSize; {
			if fromSize < toSize {
				fromSize, taken = fromSize*from[left[taken]], taken+1
			} else {
				toSize, given = toSize*to[right[given]], given+1
			}
		}
		groups = append(groups, axisGroup{left[:taken], right[:given]})
		left, right = left[taken:], right[given:]
	}
	return groups
}

func (s *simplifier) reshape(v *ir.Value) *ir.Value {
	switch x := v.Args[0]; x.Op {
	case ir.Reshape:
		return s.Reshape(x.Args[0], v.Shape())
	case ir.Pad:
		return s.reshapePad(v, x)
	case ir.Broadcast:
		// It can go first if it mixes no broadcast axis with a real one.
		var dims []int
		for _, group := range axisGroups(x.Shape(), v.Shape()) {
			isReal := slices.Contains(x.Dims, group.from[0])
			if slices.ContainsFunc(group.from, func(axis int) bool { return slices.Contains(x.Dims, axis) != isReal }) {
				return nil
			}
			if isReal {
				dims = append(dims, group.to...)
			}
		}
		return s.Broadcast(s.Reshape(x.Args[0], ir.Pick(v.Shape(), dims)), v.Shape(), dims...)
	}
	return nil
}

// reshapePad moves a pad past a reshape that only adds dimensions of size 1, such as the one that makes a
// one-dimensional convolution's input an image, so that the convolution can take the padding over.
func (s *simplifier) reshapePad(v, pad *ir.Value) *ir.Value {
	from, to := wideAxes(pad.Shape()), wideAxes(v.Shape())
	if v.Rank() <= pad.Rank() || !ir.Pick(pad.Shape(), from).Equal(ir.Pick(v.Shape(), to)) {
		return nil
	}
	inner, low, high := slices.Clone(v.Shape()), make([]int, v.Rank()), make([]int, v.Rank())
	for i, axis := range to {
		inner[axis], low[axis], high[axis] = pad.Args[0].Shape()[from[i]], pad.Low[from[i]], pad.High[from[i]]
	}
	return s.Pad(s.Reshape(pad.Args[0], inner), pad.Args[1], low, high)
}

func (s *simplifier) transpose(v *ir.Value) *ir.Value {
	x := v.Args[0]
	switch {
	case slices.IsSorted(ir.Pick(v.Dims, wideAxes(v.Shape()))):
		return s.Reshape(x, v.Shape())
	case x.Op == ir.Transpose:
		return s.Transpose(x.Args[0], ir.Pick(x.Dims, v.Dims)...)
	case x.Op == ir.Broadcast:
		moved := ir.Pick(ir.Inverse(v.Dims), x.Dims)
		return s.Broadcast(s.Transpose(x.Args[0], ir.Inverse(ranks(moved))...), v.Shape(), slices.Sorted(slices.Values(moved))...)
	}
	return nil
}

// ranks returns each value's position among the sorted values.
func ranks(values []int) []int {
	sorted, positions := slices.Sorted(slices.Values(values)), make([]int, len(values))
	for i, value := range values {
		positions[i] = slices.Index(sorted, value)
	}
	return positions
}

func (s *simplifier) slice(v *ir.Value) *ir.Value {
	switch x := v.Args[0]; x.Op {
	case ir.Slice:
		start, step := slices.Clone(x.Start), slices.Clone(x.Step)
		for axis, size := range v.Shape() {
			start[axis] += v.Start[axis] * x.Step[axis]
			if step[axis] *= v.Step[axis]; size == 1 {
				step[axis] = 1
			}
		}
		return s.Slice(x.Args[0], start, step, v.Shape())
	case ir.Broadcast:
		inner := s.Slice(x.Args[0], ir.Pick(v.Start, x.Dims), ir.Pick(v.Step, x.Dims), ir.Pick(v.Shape(), x.Dims))
		return s.Broadcast(inner, v.Shape(), x.Dims...)
	case ir.Concat:
		first := v.Start[x.Axis]
		last := first + (v.Shape()[x.Axis]-1)*v.Step[x.Axis]
		for _, part := range x.Args {
			size := part.Shape()[x.Axis]
			if min(first, last) >= 0 && max(first, last) < size {
				return s.Slice(part, ir.WithDim(v.Start, x.Axis, first), v.Step, v.Shape())
			}
			first, last = first-size, last-size
		}
	}
	return nil
}

func (s *simplifier) dynamicSlice(v *ir.Value) *ir.Value {
	x := v.Args[0]
	if scalar, ok := x.Splat(); ok {
		return s.BroadcastTo(s.Reshape(s.Const(scalar), nil), v.Shape())
	}
	start := make([]int, v.Rank())
	for axis, scalar := range v.Args[1:] {
		room := x.Shape()[axis] - v.Shape()[axis]
		if literal, isConstant := scalar.Splat(); isConstant {
			start[axis] = min(max(tensors.Ints(literal)[0], 0), room)
		} else if room > 0 {
			return nil
		}
	}
	return s.Slice(x, start, nil, v.Shape())
}

// underBroadcast computes an elementwise op before its arguments are broadcast.
func (s *simplifier) underBroadcast(v *ir.Value) *ir.Value {
	var dims []int
	for _, arg := range v.Args {
		if arg.Op != ir.Broadcast {
			return nil
		}
		dims = append(dims, arg.Dims...)
	}
	dims = slices.Compact(slices.Sorted(slices.Values(dims)))
	shape := ir.Pick(v.Shape(), dims)
	if shape.Size() == v.Size() && len(dims) > 0 {
		return nil
	}
	args := make([]*ir.Value, len(v.Args))
	for i, arg := range v.Args {
		positions := make([]int, len(arg.Dims))
		for j, axis := range arg.Dims {
			positions[j] = slices.Index(dims, axis)
		}
		args[i] = s.Broadcast(arg.Args[0], shape, positions...)
	}
	return s.Broadcast(s.Copy(v, args...), v.Shape(), dims...)
}

// untransposed undoes one transpose on all the values, if each is that transpose or a broadcast.
func (s *simplifier) untransposed(values []*ir.Value) (inner []*ir.Value, order []int) {
	for _, v := range values {
		switch {
		case v.Op == ir.Broadcast:
		case v.Op != ir.Transpose || order != nil && !slices.Equal(order, v.Dims):
			return nil, nil
		default:
			order = v.Dims
		}
	}
	if order == nil {
		return nil, nil
	}
	for _, v := range values {
		inner = append(inner, s.Transpose(v, ir.Inverse(order)...))
	}
	return inner, order
}

// underTranspose moves a transpose past an elementwise op. In a channels-first model, the transposes
// around each convolution then meet and cancel.
func (s *simplifier) underTranspose(v *ir.Value) *ir.Value {
	if inner, order := s.untransposed(v.Args); order != nil {
		return s.Transpose(s.Copy(v, inner...), order...)
	}
	return nil
}

// join does the same for Concat and Pad.
func (s *simplifier) join(v *ir.Value) *ir.Value {
	if v.Op == ir.Pad {
		if x := v.Args[0]; x.Op == ir.Transpose {
			back := ir.Inverse(x.Dims)
			return s.Transpose(s.Pad(x.Args[0], v.Args[1], ir.Pick(v.Low, back), ir.Pick(v.High, back)), x.Dims...)
		}
		return nil
	}
	if inner, order := s.untransposed(v.Args); order != nil {
		return s.Transpose(s.Concat(order[v.Axis], inner...), order...)
	}
	return nil
}
