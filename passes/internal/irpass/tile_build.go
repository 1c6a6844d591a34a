package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// build adds the group's Parallel op to the function that c is filling.
func (g *group) build(c *copier) {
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
	for _, spans := range g.allParts() {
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
	for _, axis := range wideAxes(g.grid()) {
		b.indices[axis] = b.IndexParam(spans[axis].Low, spans[axis].High)
	}
	for _, input := range inputs {
		b.whole.copies[input] = b.Emit(ir.Value{Op: ir.Param, Type: input.Type, Attrs: ir.Attrs{Range: input.Range}})
	}
	b.trace, _ = g.tracePart(spans)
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
