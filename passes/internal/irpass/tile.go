package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// tileKernels joins runs of kernels into multi-stage kernels. Each tile of the last kernel's result is
// computed by one thread, from start to finish, with the values in between kept in its cache. Softmax,
// layer norm, attention, inverted residuals, Winograd's three steps and a recurrent cell's gates all come
// out of this one search: tile_slicing.go says how ops are cut, and tile_cost.go whether it pays.
func tileKernels(u *Unit, f *ir.Func) *ir.Func {
	g := newKernelGraph(u, f)
	groups := map[*ir.Value]*group{} // by each of their kernels
	for _, chosen := range g.chooseGroups(u) {
		for _, kernel := range chosen.kernels {
			groups[kernel] = chosen
		}
	}
	if len(groups) == 0 {
		return f
	}
	c := newCopier(ir.NewBuilder(f.Name))
	for i, param := range c.into.CopyParams(f) {
		c.copies[f.Params[i]] = param
	}
	for _, kernel := range g.kernels {
		if owner := groups[kernel]; owner == nil {
			c.copy(kernel)
		} else if kernel == owner.root() {
			owner.build(c)
		}
	}
	results := make([]*ir.Value, len(f.Results))
	for i, result := range f.Results {
		results[i] = c.copy(result)
	}
	return c.into.Finish(results...)
}

// chooseGroups returns the groups that gain most together. Finding out exactly how a group would be built
// takes a while, so that is done only for those that look best, after which others may look better.
func (g *kernelGraph) chooseGroups(u *Unit) []*group {
	const mostRounds = 8
	// Each part has its own code, which is fetched from far away the first time that it runs.
	const cyclesPerStageOfCode = 700
	candidates := make([][]*group, len(g.kernels))
	for last := range candidates {
		candidates[last] = g.candidates(last+1, u)
	}
	for round := 1; ; round++ {
		chosen, settled := bestSequence(candidates), true
		for _, c := range chosen {
			if c.examined {
				continue
			}
			c.examined, settled = true, false
			if !c.divide() || !c.fitsBlock(u) {
				c.gain = 0
			} else if extraParts := c.partCount() - 1; u.Machine.GPU == nil {
				c.gain -= float64(extraParts * len(c.kernels) * cyclesPerStageOfCode)
			}
		}
		if settled || round == mostRounds {
			return slices.DeleteFunc(chosen, func(c *group) bool { return c.gain <= 0 })
		}
	}
}

// bestSequence picks groups that don't overlap, given those that end with each kernel.
func bestSequence(candidates [][]*group) (chosen []*group) {
	// best[i] is the most that can be gained from the first i kernels, and the last group in doing so.
	type choice struct {
		gain float64
		last *group
	}
	best := make([]choice, len(candidates)+1)
	for end := 1; end < len(best); end++ {
		best[end] = choice{gain: best[end-1].gain}
		for _, c := range candidates[end-1] {
			if gain := best[end-len(c.kernels)].gain + c.gain; c.gain > 0 && gain > best[end].gain {
				best[end] = choice{gain, c}
			}
		}
	}
	for end := len(candidates); end > 0; end-- {
		if last := best[end].last; last != nil {
			chosen, end = append(chosen, last), end-len(last.kernels)+1
		}
	}
	return chosen
}

// kernelGraph is a function as fuse would divide it.
type kernelGraph struct {
	stored  []bool
	kernels []*ir.Value // the stored values but for parameters and weights, in order
	lastUse map[*ir.Value]int
}

func newKernelGraph(u *Unit, f *ir.Func) *kernelGraph {
	g := &kernelGraph{stored: storedValues(u, f), lastUse: map[*ir.Value]int{}}
	for _, v := range f.Values {
		if !g.stored[v.ID] || v.Op == ir.Weight {
			continue
		}
		g.kernels = append(g.kernels, v)
		for _, member := range cone(func(member *ir.Value) bool { return member != v && g.stored[member.ID] }, v) {
			for _, arg := range member.Args {
				g.lastUse[arg] = v.ID
			}
		}
	}
	for _, result := range f.Results {
		g.lastUse[result] = never
	}
	return g
}

// group is a run of kernels, and a way to cut the last of them into tiles.
type group struct {
	*kernelGraph
	kernels []*ir.Value
	tiling
	gain     float64
	examined bool
	parts    [][]span // by axis of the grid; set by divide
}

func (g *group) root() *ir.Value { return g.kernels[len(g.kernels)-1] }

// outputs returns the kernels whose results are used after the group.
func (g *group) outputs() []*ir.Value {
	return slices.DeleteFunc(slices.Clone(g.kernels), func(kernel *ir.Value) bool {
		return kernel != g.root() && g.lastUse[kernel] <= g.root().ID
	})
}

// tiling cuts a kernel's result into a grid of tiles.
type tiling struct {
	// path leads from the value in whose shape the tiles lie, through reshapes and transposes, to the result.
	path []*ir.Value
	size tensor.Shape
}

// pathTo returns the values from the last that is not a mere rearrangement, up to a kernel's result.
func (g *kernelGraph) pathTo(kernel *ir.Value) []*ir.Value {
	path := []*ir.Value{kernel}
	for v := kernel; (v.Op == ir.Reshape || v.Op == ir.Transpose) && !g.stored[v.Args[0].ID]; v = v.Args[0] {
		path = slices.Insert(path, 0, v.Args[0])
	}
	return path
}

// grid returns the number of tiles along each axis.
func (t tiling) grid() tensor.Shape {
	counts := make(tensor.Shape, len(t.size))
	for axis, size := range t.size {
		counts[axis] = ir.CeilDiv(t.path[0].Shape()[axis], size)
	}
	return counts
}

// boxAt returns one tile as a box of the kernel's result, if it is one.
func (t tiling) boxAt(tile []int) (b box, ok bool) {
	b = wholeBox(t.path[0])
	for axis, size := range t.size {
		b.start[axis] = tile[axis] * size
		b.size[axis] = min(size, b.size[axis]-b.start[axis])
	}
	for _, v := range t.path[1:] {
		if v.Op == ir.Transpose {
			b = b.pick(v.Dims)
		} else if b, ok = reshapeBox(b, v.Args[0].Shape(), v.Shape()); !ok {
			return b, false
		}
	}
	return b, true
}

// trace lists the boxes of values that one tile needs, each before those that it is computed from.
type trace struct {
	*kernelGraph
	needs   []*need
	byValue map[*ir.Value][]*need
	read    map[*ir.Value]bool // the stored values that the stages tallied so far read
}

type need struct {
	value *ir.Value
	box   box
	// A need that is computed in the tile has arguments. Any other is read from the whole value.
	computed bool
	attrs    ir.Attrs
	args     []*need
}

// mostNeeds stops a value that is needed in ever more boxes from making the search explode.
const mostNeeds = 400

func (g *kernelGraph) newTrace() *trace {
	return &trace{kernelGraph: g, byValue: map[*ir.Value][]*need{}, read: map[*ir.Value]bool{}}
}

// require adds a box of a value, and what it needs up to the nearest stored values.
func (t *trace) require(v *ir.Value, b box) (*need, bool) {
	for _, known := range t.byValue[v] {
		if known.box.equal(b) {
			return known, true
		}
	}
	n := &need{value: v, box: b}
	t.needs, t.byValue[v] = append(t.needs, n), append(t.byValue[v], n)
	if t.stored[v.ID] || v.Op.Kind() == ir.Leaf {
		return n, true
	}
	// A view that can't be cut is taken whole, which costs nothing, and sliced.
	ok := t.expand(n)
	return n, ok || !n.computed && t.isViewOfStored(v)
}

func (t *trace) isViewOfStored(v *ir.Value) bool {
	for v.Op.Kind() == ir.View && !t.stored[v.ID] {
		if slices.ContainsFunc(v.Args[1:], func(start *ir.Value) bool { return !t.isIndex(start) }) {
			return false
		}
		v = v.Args[0]
	}
	return t.stored[v.ID] || v.Op.Kind() == ir.Leaf
}

// isIndex reports whether a scalar follows from parameters and constants alone.
func (t *trace) isIndex(v *ir.Value) bool {
	return v.Op.Kind() == ir.Leaf || !t.stored[v.ID] && v.Op.Kind() == ir.Elementwise &&
		!slices.ContainsFunc(v.Args, func(arg *ir.Value) bool { return !t.isIndex(arg) })
}

func (t *trace) expand(n *need) bool {
	p, ok := cut(n.value, n.box)
	if !ok || len(t.needs) > mostNeeds {
		return false
	}
	n.computed, n.attrs = true, p.attrs
	for i, arg := range n.value.Args {
		required, ok := t.require(arg, p.args[i])
		if !ok {
			return false
		}
		n.args = append(n.args, required)
	}
	return true
}

// include makes the tile compute the boxes that it needs of a kernel's result.
func (t *trace) include(kernel *ir.Value) bool {
	if !needsKernel(kernel) || kernel.Op == ir.Scatter || kernel.Op == ir.DynamicUpdate || len(t.byValue[kernel]) == 0 {
		return false
	}
	// A view that is read whole would need the whole of this kernel's result.
	for _, n := range t.needs {
		if v := n.value; !n.computed && !t.stored[v.ID] {
			for v.Op.Kind() == ir.View && !t.stored[v.ID] {
				v = v.Args[0]
			}
			if v == kernel {
				return false
			}
		}
	}
	return !slices.ContainsFunc(t.byValue[kernel], func(n *need) bool { return !t.expand(n) })
}

// traceTile returns all that one of a group's tiles needs.
func (g *group) traceTile(tile []int) (*trace, bool) {
	t := g.newTrace()
	b, ok := g.boxAt(tile)
	if !ok {
		return nil, false
	}
	t.require(g.root(), b)
	for _, kernel := range slices.Backward(g.kernels) {
		if !t.include(kernel) {
			return nil, false
		}
	}
	return t, true
}
