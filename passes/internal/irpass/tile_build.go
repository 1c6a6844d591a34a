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
	return g.partCount() <= mostParts && g.coversOutputs()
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
	moves := make([][]int, len(next.needs))
	for k, n := range next.needs {
		for dim, start := range n.box.start {
			moves[k] = append(moves[k], start-previous.needs[k].box.start[dim])
		}
	}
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

// build adds the group's Parallel op to the function that c is filling.
func (g *group) build(c *copier) {
	counts := make(tensor.Shape, len(g.parts))
	for axis, spans := range g.parts {
		counts[axis] = len(spans)
	}
	var inputs []*ir.Value
	for _, kernel := range g.kernels {
		for _, member := range cone(func(v *ir.Value) bool { return v != kernel && g.stored[v.ID] }, kernel) {
			for _, arg := range member.Args {
				if g.stored[arg.ID] && arg.Op != ir.Weight && !slices.Contains(g.kernels, arg) && !slices.Contains(inputs, arg) {
					inputs = append(inputs, arg)
				}
			}
		}
	}
	parallel := ir.Value{Op: ir.Parallel, Source: g.root().Source}
	parallel.Count = len(wideAxes(g.grid()))
	for choice := range tensors.Indices(counts) {
		spans := make([]span, len(choice))
		for axis, i := range choice {
			spans[axis] = g.parts[axis][i]
		}
		parallel.Bodies = append(parallel.Bodies, g.body(spans, inputs))
	}
	for _, input := range inputs {
		parallel.Args = append(parallel.Args, c.copy(input))
	}
	for i, result := range c.into.Results(c.into.Emit(parallel)) {
		c.copies[g.outputs()[i]] = result
	}
}

// tileBuilder makes the body for the tiles in one span of each axis.
type tileBuilder struct {
	*ir.Builder
	whole   *copier
	spans   []span
	indices []*ir.Value // by axis; nil where the grid has one tile
	trace   *trace
	built   map[*need]*ir.Value
}

func (g *group) body(spans []span, inputs []*ir.Value) *ir.Func {
	b := &tileBuilder{Builder: ir.NewBuilder("tile"), spans: spans, built: map[*need]*ir.Value{}}
	b.whole, b.indices = newCopier(b.Builder), make([]*ir.Value, len(spans))
	first := make([]int, len(spans))
	for _, axis := range wideAxes(g.grid()) {
		b.indices[axis], first[axis] = b.IndexParam(spans[axis].Low, spans[axis].High), spans[axis].Low
	}
	for _, input := range inputs {
		b.whole.copies[input] = b.Emit(ir.Value{Op: ir.Param, Type: input.Type, Attrs: ir.Attrs{Range: input.Range}})
	}
	b.trace, _ = g.traceTile(first)
	// Building in the kernels' order keeps the stages in it.
	var results []*ir.Value
	for _, kernel := range g.kernels {
		b.Source = kernel.Source
		for _, n := range b.trace.byValue[kernel] {
			if tile := b.value(n); slices.Contains(g.outputs(), kernel) {
				// Later stages read an output back from its place, which spares a copy.
				results = append(results, b.Place(tile, kernel.Shape(), b.starts(n)...))
				b.built[n] = b.DynamicSlice(results[len(results)-1], n.box.size, b.starts(n)...)
			}
		}
	}
	return b.Finish(results...)
}

func (b *tileBuilder) value(n *need) *ir.Value {
	if b.built[n] != nil {
		return b.built[n]
	}
	v := n.value
	switch {
	case n.computed:
		args := make([]*ir.Value, len(n.args))
		for i, arg := range n.args {
			args[i] = b.value(arg)
		}
		b.built[n] = b.Emit(ir.Value{
			Op: v.Op, Type: ir.Type{DType: v.DType(), Shape: n.box.size}, Args: args, Attrs: n.attrs, Source: v.Source,
		})
	case n.box.size.Equal(v.Shape()):
		b.built[n] = b.whole.copy(v)
	default:
		b.built[n] = b.DynamicSlice(b.whole.copy(v), n.box.size, b.starts(n)...)
	}
	return b.built[n]
}

// starts returns where a box lies, in terms of the tile's indices.
func (b *tileBuilder) starts(n *need) []*ir.Value {
	position := slices.Index(b.trace.needs, n)
	starts := make([]*ir.Value, len(n.box.start))
	for dim, start := range n.box.start {
		starts[dim] = b.Int(tensor.Int32, start)
		for axis, s := range b.spans {
			if s.moves != nil && s.moves[position][dim] != 0 {
				move := s.moves[position][dim]
				starts[dim] = b.Add(b.Mul(b.indices[axis], b.Int(tensor.Int32, move)), b.Int(tensor.Int32, start-move*s.Low))
			}
		}
	}
	return starts
}
