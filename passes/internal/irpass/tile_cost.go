package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	mostStages = 10
	mostTiles  = 1 << 14
)

// groupsEndingAt returns the runs that end with a kernel, each with every tiling that gains something.
func (g *kernelGraph) groupsEndingAt(end int, model *machine.Model) (groups []*group) {
	root := g.kernels[end-1]
	if !needsKernel(root) || root.Size() == 0 {
		return nil
	}
	for _, t := range g.tilings(root, model) {
		grid := t.grid()
		middle := make([]int, len(grid))
		for axis, count := range grid {
			middle[axis] = (count - 1) / 2
		}
		b, ok := t.boxAt(middle)
		if !ok {
			continue
		}
		// The last tiles may be partial, so this counts them in units of a whole one.
		tiles := machine.Tiles{Count: grid.Size(), Whole: float64(root.Size()) / float64(b.size.Size())}
		tile := g.newTrace()
		tile.require(root, b)
		for length := 1; length <= min(end, mostStages) && tile.include(g.kernels[end-length]); length++ {
			if !tile.tally(&tiles, g.kernels[end-length], root, model) {
				break
			}
			gain, fits := model.Gain(tiles)
			if !fits {
				break
			}
			if length > 1 && gain > 0 {
				groups = append(groups, &group{kernelGraph: g, kernels: g.kernels[end-length : end], tiling: t, gain: gain})
			}
		}
	}
	return groups
}

// tally adds the kernel that a trace has just included to the account of its tiles. It reports false if
// the kernel's result is also needed later, but the tiles would not write each element of it once.
func (t *trace) tally(tiles *machine.Tiles, kernel, root *ir.Value, model *machine.Model) bool {
	stage := machine.Stage{Bytes: kernel.Type.Bytes(), IsOutput: t.lastUse[kernel] > root.ID || kernel == root}
	seen, inputs := map[*need]bool{}, map[*ir.Value]bool{}
	var visit func(n *need)
	visit = func(n *need) {
		v, bytes := n.value, n.box.size.Size()*n.value.DType().Size()
		switch {
		case seen[n]:
		case v.Op == ir.Weight:
			stage.Weights, stage.TileWeights = stage.Weights+v.Type.Bytes(), stage.TileWeights+bytes
		case v != kernel && t.stored[v.ID]:
			if stage.TileInputs += bytes; !inputs[v] {
				stage.Inputs, inputs[v] = stage.Inputs+v.Type.Bytes(), true
				if t.read[v] {
					stage.SharedInputs += v.Type.Bytes()
				}
				t.read[v] = true
			}
		case n.computed:
			if n == t.byValue[v][0] {
				stage.Cycles += model.Cycles(v, v.Shape())
			}
			stage.TileCycles += model.Cycles(v, n.box.size)
			for _, arg := range n.args {
				visit(arg)
			}
		}
		seen[n] = true
	}
	for _, n := range t.byValue[kernel] {
		visit(n)
		stage.TileBytes += n.box.size.Size() * kernel.DType().Size()
	}
	// A kernel may use only a slice of its inputs.
	stage.Inputs = min(stage.Inputs, int(float64(stage.TileInputs)*tiles.Whole))
	// Even a stage that only copies has to load and store each element.
	stage.Cycles = max(stage.Cycles, model.CopyCycles(stage.Bytes))
	stage.TileCycles = max(stage.TileCycles, model.CopyCycles(stage.TileBytes))
	tiles.Stages = append(tiles.Stages, stage)
	const slack = 1.001
	return !stage.IsOutput || len(t.byValue[kernel]) == 1 && float64(stage.TileBytes)*tiles.Whole <= slack*float64(stage.Bytes)
}

// tilings returns the cuts of a kernel's result that are worth trying: along its leading axes, and
// along its columns.
func (g *kernelGraph) tilings(kernel *ir.Value, model *machine.Model) (all []tiling) {
	path := g.pathTo(kernel)
	shape := path[0].Shape()
	if len(shape) == 0 {
		return nil
	}
	last := len(shape) - 1
	grain := slices.Repeat([]int{1}, len(shape))
	for _, v := range cone(func(v *ir.Value) bool { return v != kernel && g.stored[v.ID] }, kernel) {
		if v.Op == ir.WinogradOut && v.Shape().Equal(shape) {
			grain[1], grain[2] = v.Count, v.Count
		}
	}
	grain[last] = model.LineElements()
	add := func(size tensor.Shape) {
		t := tiling{path, size}
		count := t.grid().Size()
		if count > 1 && count <= mostTiles && !slices.ContainsFunc(all, func(t tiling) bool { return t.size.Equal(size) }) {
			all = append(all, t)
		}
	}
	cutAlong := func(size tensor.Shape, axis int) {
		grains := ir.CeilDiv(shape[axis], grain[axis])
		for _, count := range []int{2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 512, grains} {
			add(ir.WithDim(size, axis, min(ir.CeilDiv(grains, count)*grain[axis], shape[axis])))
		}
	}
	leading := slices.Clone(shape)
	for axis := range last {
		cutAlong(leading, axis)
		leading[axis] = min(grain[axis], shape[axis])
	}
	cutAlong(shape, last)
	if last > 1 && shape[0] > 1 {
		cutAlong(ir.WithDim(shape, 0, 1), last)
	}
	return all
}
