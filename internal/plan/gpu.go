package plan

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// ScalarArgument is an integer that a GPU kernel takes by value: the counter of the Loop-th For around it,
// from the outermost in, or else Value.
type ScalarArgument struct{ Loop, Value int }

// Overlaps reports whether two layouts may share a byte.
func (l Layout) Overlaps(other Layout) bool {
	mine, theirs := l.Buffer, other.Buffer
	if mine.Space != theirs.Space || mine.Space >= Tile || mine.Index != theirs.Index {
		return false
	}
	if mine == theirs && l.missesBox(other) {
		return false
	}
	return mine.Offset+l.Start() < theirs.Offset+other.end() && theirs.Offset+other.Start() < mine.Offset+l.end()
}

// end returns the bytes from the start of the buffer to just past the last element.
func (l Layout) end() int {
	last := l.Offset
	for axis, size := range l.Type.Shape {
		last += (size - 1) * l.Strides[axis]
	}
	return (last + 1) * l.Type.DType.Size()
}

// missesBox reports whether two layouts in one buffer are separate blocks of one tensor, as a
// concatenation's parts are.
func (l Layout) missesBox(other Layout) bool {
	if !slices.Equal(l.Strides, other.Strides) || l.Type.DType != other.Type.DType {
		return false
	}
	mine, theirs := l.Offset, other.Offset
	for axis, stride := range l.Strides {
		if stride == 0 {
			return false
		}
		if gap := theirs/stride - mine/stride; gap >= l.Type.Shape[axis] || -gap >= other.Type.Shape[axis] {
			return true
		}
		mine, theirs = mine%stride, theirs%stride
	}
	return false
}

// MustFollow reports whether a stage may not run at the same time as an earlier one.
func (s Stage) MustFollow(earlier Stage) bool {
	return s.Out.Overlaps(earlier.Out) ||
		slices.ContainsFunc(s.Args, earlier.Out.Overlaps) || slices.ContainsFunc(earlier.Args, s.Out.Overlaps)
}

// Stages returns the stages of all of a launch's parts.
func (s *Step) Stages() (stages []Stage) {
	for _, part := range s.Parts {
		stages = append(stages, part.Stages...)
	}
	return stages
}

// Writes reports whether a launch writes through an entry of its Table.
func (s *Step) Writes(entry Layout) bool {
	return slices.ContainsFunc(s.Stages(), func(stage Stage) bool { return stage.Out.SameStart(entry) })
}

// ReadOnly says, for each entry of a launch's Table, whether the launch writes nothing that lies there.
func (s *Step) ReadOnly() []bool {
	stages, table := s.Stages(), s.Table()
	unchanged := slices.Repeat([]bool{true}, len(table))
	for _, layout := range s.Layouts() {
		isWritten := slices.ContainsFunc(stages, func(stage Stage) bool { return stage.Out.Overlaps(layout) })
		if slot := slices.IndexFunc(table, layout.SameStart); slot >= 0 && isWritten {
			unchanged[slot] = false
		}
	}
	return unchanged
}

// Hazards says, for each two stages of each of a launch's parts, whether the later must follow the earlier.
func (s *Step) Hazards() (hazards []bool) {
	for _, part := range s.Parts {
		for i, stage := range part.Stages {
			for _, earlier := range part.Stages[:i] {
				hazards = append(hazards, stage.MustFollow(earlier))
			}
		}
	}
	return hazards
}

// Work counts the elements that a stage visits.
func (s Stage) Work() int {
	v := s.Body.Anchor()
	if v == nil {
		v = s.Body.Results[0]
	}
	switch v.Op {
	case ir.Place, ir.Reduce:
		return v.Args[0].Size()
	case ir.DynamicUpdate, ir.Scatter:
		return v.Args[1].Size()
	}
	return v.Size()
}
