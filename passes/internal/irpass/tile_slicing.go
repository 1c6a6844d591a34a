package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// This file says, for each op, how to compute just a box of its result.

// box is a block of a tensor.
type box struct {
	start []int
	size  tensor.Shape
}

func wholeBox(v *ir.Value) box { return box{make([]int, v.Rank()), slices.Clone(v.Shape())} }

func (b box) equal(other box) bool {
	return slices.Equal(b.start, other.start) && b.size.Equal(other.size)
}

func (b box) pick(axes []int) box { return box{ir.Pick(b.start, axes), ir.Pick(b.size, axes)} }

// set copies one axis from another box.
func (b box) set(axis int, from box, fromAxis int) {
	b.start[axis], b.size[axis] = from.start[fromAxis], from.size[fromAxis]
}

// piece is an op cut down to a box of its result.
type piece struct {
	args  []box // what it needs of each argument
	attrs ir.Attrs
}

// cut returns the piece of v that computes a box, if there is one.
func cut(v *ir.Value, out box) (p piece, ok bool) {
	p.attrs = v.Attrs
	for _, arg := range v.Args {
		if v.Op.Kind() == ir.Elementwise {
			p.args = append(p.args, out)
		} else {
			p.args = append(p.args, wholeBox(arg))
		}
	}
	if v.Op.Kind() == ir.Elementwise || len(v.Args) > 0 && out.size.Equal(v.Shape()) && isPure(v) {
		return p, true
	}
	switch v.Op {
	case ir.Broadcast:
		for _, axis := range wideAxes(v.Args[0].Shape()) {
			p.args[0].set(axis, out, v.Dims[axis])
		}
	case ir.Transpose:
		p.args[0] = out.pick(ir.Inverse(v.Dims))
	case ir.Reshape:
		p.args[0], ok = reshapeBox(out, v.Shape(), v.Args[0].Shape())
		return p, ok
	case ir.Slice:
		p.attrs.Start = make([]int, v.Rank())
		for axis, step := range v.Step {
			if step < 0 {
				return p, false
			}
			p.args[0].start[axis], p.args[0].size[axis] = v.Start[axis]+out.start[axis]*step, (out.size[axis]-1)*step+1
		}
	case ir.Pad:
		for axis := range v.Low {
			if v.Low[axis]+v.High[axis] == 0 {
				p.args[0].set(axis, out, axis)
			} else if out.size[axis] != v.Shape()[axis] {
				return p, false
			}
		}
	case ir.Reduce:
		for i, axis := range ir.OtherAxes(v.Args[0].Rank(), v.Dims) {
			p.args[0].set(axis, out, i)
		}
	case ir.Gather:
		p.cutGather(v, out)
	case ir.Dot:
		return p, p.cutDot(v, out)
	case ir.Conv:
		return p, p.cutConv(v, out)
	case ir.Pool:
		return p, p.cutWindow(v, out, 0)
	case ir.WinogradIn, ir.WinogradOut:
		return p, p.cutWinograd(v, out)
	default:
		return p, false
	}
	return p, true
}

// reshapeBox returns the box in one shape that holds the elements of a box in another, if there is one.
func reshapeBox(b box, from, to tensor.Shape) (box, bool) {
	result := box{make([]int, len(to)), slices.Clone(to)}
	for _, group := range axisGroups(from, to) {
		// The box must be one run of the group's elements, on both sides.
		first, count, isPartial := 0, 1, false
		for _, axis := range group.from {
			if isPartial && b.size[axis] != from[axis] {
				return result, false
			}
			first, count, isPartial = first*from[axis]+b.start[axis], count*b.size[axis], isPartial || b.size[axis] > 1
		}
		for _, axis := range slices.Backward(group.to) {
			start := first % to[axis]
			if size := min(count, to[axis]); start+size > to[axis] || count%size != 0 {
				return result, false
			}
			result.start[axis], result.size[axis] = start, min(count, to[axis])
			first, count = first/to[axis], count/result.size[axis]
		}
	}
	return result, true
}

func (p *piece) cutGather(v *ir.Value, out box) {
	indexed, indexRank := len(v.Args)-1, v.Args[1].Rank()
	for axis := range v.Rank() {
		if axis < v.Axis {
			p.args[0].set(axis, out, axis)
		} else if axis >= v.Axis+indexRank {
			p.args[0].set(axis-indexRank+indexed, out, axis)
		}
	}
	for i := range indexed {
		p.args[1+i] = out.pick(ir.Axes(v.Axis, v.Axis+indexRank))
	}
}

// cutColumns narrows a product's right side, whose panels lie along an axis, to the box's columns.
func (p *piece) cutColumns(v *ir.Value, out box, panelAxis int) bool {
	last := v.Rank() - 1
	if v.Panel == 0 {
		p.args[1].set(v.Args[1].Rank()-1, out, last)
		return true
	}
	p.args[1].start[panelAxis], p.args[1].size[panelAxis] = out.start[last]/v.Panel, ir.CeilDiv(out.size[last], v.Panel)
	return out.start[last]%v.Panel == 0
}

func (p *piece) cutDot(v *ir.Value, out box) bool {
	batch := len(v.Factor()) - 2
	for axis := range v.Rank() - 1 {
		p.args[0].set(axis, out, axis)
		if axis < batch {
			p.args[1].set(axis, out, axis)
		}
	}
	return p.cutColumns(v, out, batch)
}

func (p *piece) cutConv(v *ir.Value, out box) bool {
	last := v.Rank() - 1
	p.args[0].set(0, out, 0)
	if machine.IsDepthwise(v) {
		p.args[0].set(last, out, last)
		p.attrs.Count = out.size[last]
	} else if v.Count > 1 {
		return out.size[last] == v.Shape()[last] && p.cutWindow(v, out, 1)
	}
	return p.cutColumns(v, out, 1) && p.cutWindow(v, out, 1)
}

// cutWindow finds the input under a box of positions, and the padding that remains around it.
func (p *piece) cutWindow(v *ir.Value, out box, firstAxis int) bool {
	p.attrs.Window = slices.Clone(v.Window)
	for i, w := range v.Window {
		axis := firstAxis + i
		if out.size[axis] == v.Shape()[axis] {
			continue
		}
		start := out.start[axis]*w.Stride - w.Low
		window := &p.attrs.Window[i]
		if window.Low, window.High = p.cover(v, axis, start, (out.size[axis]-1)*w.Stride+w.Span()); p.args[0].size[axis] <= 0 {
			return false
		}
	}
	return true
}

// cover sets one axis of the first argument's box to the part of a span that lies inside it, and
// returns how far the span sticks out.
func (p *piece) cover(v *ir.Value, axis, start, length int) (before, after int) {
	before, after = max(-start, 0), max(start+length-v.Args[0].Shape()[axis], 0)
	p.args[0].start[axis], p.args[0].size[axis] = start+before, length-before-after
	return before, after
}

func (p *piece) cutWinograd(v *ir.Value, out box) bool {
	p.args[0].set(0, out, 0)
	p.args[0].set(v.Args[0].Rank()-1, out, v.Rank()-1)
	p.attrs.Low = slices.Clone(v.Low)
	for axis := 1; axis <= 2; axis++ {
		if v.Op == ir.WinogradIn {
			p.attrs.Low[axis-1], _ = p.cover(v, axis, out.start[axis]*v.Count-v.Low[axis-1], out.size[axis]*v.Count+2)
		} else {
			p.cover(v, axis, out.start[axis]/v.Count, ir.CeilDiv(out.size[axis], v.Count))
		}
		if p.args[0].size[axis] <= 0 || v.Op == ir.WinogradOut && out.start[axis]%v.Count != 0 {
			return false
		}
	}
	return v.Op == ir.WinogradOut || out.size[3] == v.Shape()[3]
}
