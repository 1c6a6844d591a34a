package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// span is neighbouring tiles along one axis of a grid that can share their code: every box has the
// same size in each, and moves by the same amount from one to the next.
type span struct {
	ir.Range
	moves [][]int // by need and dimension; nil for a single tile
}

// mostParts bounds the copies of a group's code, which the edges of its grid call for.
const mostParts = 12

// divide splits the grid into spans, and reports whether the group can be built.
func (g *group) divide() bool {
	grid := g.grid()
	type dimension struct {
		value *ir.Value
		axis  int
	}
	movedBy := map[dimension]int{}
	for axis, count := range grid {
		var spans []span
		var first, previous *trace
		for i := range count {
			t, ok := g.traceTile(ir.WithDim(make([]int, len(grid)), axis, i))
			if !ok {
				return false
			}
			if i == 0 {
				first = t
			}
			// The axes are examined one at a time, which is sound if no dimension moves with two of them.
			for _, n := range t.needs {
				for dim, start := range n.box.start {
					stays := func(other *need) bool { return other.box.start[dim] == start && other.box.size[dim] == n.box.size[dim] }
					if slices.ContainsFunc(first.byValue[n.value], stays) {
						continue
					}
					if mover, moves := movedBy[dimension{n.value, dim}]; moves && mover != axis {
						return false
					}
					movedBy[dimension{n.value, dim}] = axis
				}
			}
			if !g.advancesOutputs(previous, t) {
				return false
			}
			spans, previous = extend(spans, previous, t, i), t
		}
		g.parts = append(g.parts, spans)
	}
	return g.partCount() <= mostParts && g.coversOutputs() && !slices.ContainsFunc(g.allParts(), func(spans []span) bool {
		_, ok := g.tracePart(spans)
		return !ok
	})
}

// allParts returns every choice of a span for each axis.
func (g *group) allParts() (parts [][]span) {
	counts := make(tensor.Shape, len(g.parts))
	for axis, spans := range g.parts {
		counts[axis] = len(spans)
	}
	for choice := range tensors.Indices(counts) {
		spans := make([]span, len(choice))
		for axis, i := range choice {
			spans[axis] = g.parts[axis][i]
		}
		parts = append(parts, spans)
	}
	return parts
}

// tracePart traces a part's first tile, and sets the spans' moves to those of its needs. They can differ from
// the needs at the grid's edge, where the spans were found: two boxes of a value may coincide there and not here.
// It reports false unless the moves lead to the part's last tile.
func (g *group) tracePart(spans []span) (*trace, bool) {
	low, high := make([]int, len(spans)), make([]int, len(spans))
	for axis, s := range spans {
		low[axis], high[axis] = s.Low, s.High-1
	}
	first, ok := g.traceTile(low)
	last, lastOK := g.traceTile(high)
	if !ok || !lastOK || !sameCode(first, last) {
		return nil, false
	}
	remaining := movesBetween(first, last)
	for axis, s := range spans {
		if s.Len() == 1 {
			continue
		}
		next, ok := g.traceTile(ir.WithDim(low, axis, s.Low+1))
		if !ok || !sameCode(first, next) {
			return nil, false
		}
		spans[axis].moves = movesBetween(first, next)
		for k, moves := range spans[axis].moves {
			for dim, move := range moves {
				remaining[k][dim] -= move * (s.Len() - 1)
			}
		}
	}
	return first, !slices.ContainsFunc(slices.Concat(remaining...), func(distance int) bool { return distance != 0 })
}

// movesBetween returns how far each box moves between two tiles with the same code, by need and dimension.
func movesBetween(from, to *trace) [][]int {
	moves := make([][]int, len(to.needs))
	for k, n := range to.needs {
		for dim, start := range n.box.start {
			moves[k] = append(moves[k], start-from.needs[k].box.start[dim])
		}
	}
	return moves
}

func (g *group) partCount() int {
	count := 1
	for _, spans := range g.parts {
		count = min(count*len(spans), mostParts+1)
	}
	return count
}

// advancesOutputs checks that a tile writes one box of each output, right after the previous tile's.
func (g *group) advancesOutputs(previous, next *trace) bool {
	for _, output := range g.outputs() {
		if len(next.byValue[output]) != 1 {
			return false
		}
		if previous == nil {
			continue
		}
		before, after, moved := previous.byValue[output][0].box, next.byValue[output][0].box, 0
		for dim, start := range after.start {
			if start == before.start[dim]+before.size[dim] {
				moved++
			} else if start != before.start[dim] || after.size[dim] != before.size[dim] {
				return false
			}
		}
		if moved != 1 {
			return false
		}
	}
	return true
}

// coversOutputs checks that the tiles reach from the first element of each output to the last.
func (g *group) coversOutputs() bool {
	grid := g.grid()
	corner := make([]int, len(grid))
	first, _ := g.traceTile(corner)
	for axis, count := range grid {
		corner[axis] = count - 1
	}
	last, ok := g.traceTile(corner)
	return ok && !slices.ContainsFunc(g.outputs(), func(output *ir.Value) bool {
		from, to := first.byValue[output][0].box, last.byValue[output][0].box
		for dim, size := range output.Shape() {
			if from.start[dim] != 0 || to.start[dim]+to.size[dim] != size {
				return true
			}
		}
		return false
	})
}

// extend adds tile i to the last span if it can share that span's code, and to a new one otherwise.
func extend(spans []span, previous, next *trace, i int) []span {
	if previous == nil || !sameCode(previous, next) {
		return append(spans, span{Range: ir.Range{Low: i, High: i + 1}})
	}
	moves := movesBetween(previous, next)
	last := &spans[len(spans)-1]
	if last.moves != nil && !slices.EqualFunc(last.moves, moves, slices.Equal) {
		return append(spans, span{Range: ir.Range{Low: i, High: i + 1}})
	}
	last.High, last.moves = i+1, moves
	return spans
}

func sameCode(a, b *trace) bool {
	return slices.EqualFunc(a.needs, b.needs, func(x, y *need) bool {
		return x.value == y.value && x.computed == y.computed && x.box.size.Equal(y.box.size) &&
			slices.Equal(x.attrs.Window, y.attrs.Window) && slices.Equal(x.attrs.Low, y.attrs.Low)
	})
}
