package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/tensor"
)

// On a GPU a tile is the work of one block, and the values between its stages lie in shared memory.

// candidates returns the groups that could end with a kernel, on either kind of machine.
func (g *kernelGraph) candidates(end int, u *Unit) []*group {
	if u.Machine.GPU != nil {
		return g.gpuGroupsEndingAt(end, u)
	}
	return g.groupsEndingAt(end, u.Machine)
}

// gpuGroupsEndingAt is groupsEndingAt for a GPU.
func (g *kernelGraph) gpuGroupsEndingAt(end int, u *Unit) []*group {
	// separately[n] is the cost of the last n kernels as they are.
	card, root, separately := u.Machine.GPU, g.kernels[end-1], []int{0}
	for length := 1; length <= min(end, mostStages); length++ {
		work, ok := g.wholeWork(g.kernels[end-length], u)
		if !ok {
			break
		}
		separately = append(separately, separately[length-1]+card.KernelCycles(work))
	}
	if len(separately) <= 2 {
		return nil
	}
	best := make([]*group, len(separately))
	for _, t := range g.gpuTilings(root) {
		grid := t.grid()
		middle := make([]int, len(grid))
		for axis, count := range grid {
			middle[axis] = (count - 1) / 2
		}
		b, ok := t.boxAt(middle)
		if !ok {
			continue
		}
		tile := blockTally{trace: g.newTrace(), processor: card.OneProcessor(), root: root, seen: map[*need]bool{}}
		tile.require(root, b)
		for length := 1; length < len(best) && tile.add(g.kernels[end-length], b); length++ {
			gain := float64(separately[length] - card.TiledCycles(grid.Size(), length, tile.scratchBytes, tile.work))
			if length > 1 && gain > 0 && (best[length] == nil || gain > best[length].gain) {
				best[length] = &group{kernelGraph: g, kernels: g.kernels[end-length : end], tiling: t, gain: gain}
			}
		}
	}
	return slices.DeleteFunc(best, func(g *group) bool { return g == nil })
}

// wholeWork returns the work of a kernel, if it may be a stage.
func (g *kernelGraph) wholeWork(kernel *ir.Value, u *Unit) (work machine.Work, ok bool) {
	if !needsKernel(kernel) || kernel.Size() == 0 {
		return work, false
	}
	work.Bytes = kernel.Type.Bytes()
	for _, v := range cone(func(v *ir.Value) bool { return v != kernel && g.stored[v.ID] }, kernel) {
		if v.Op.IsAnchor() && v.Op != ir.Reduce && !u.Has(machine.FusedProducts) {
			return work, false
		}
		work.Add(u.Machine.GPU, v, v.Shape())
		for _, arg := range v.Args {
			if g.stored[arg.ID] && v.Op == ir.Gather {
				work.Bytes += min(arg.Size(), v.Size()) * arg.DType().Size()
			} else if g.stored[arg.ID] {
				work.Bytes += min(arg.Size(), max(v.Size(), v.Flops())) * arg.DType().Size()
			}
		}
	}
	return work, true
}

// blockTally counts the work of one tile as its kernels are added, from the last back.
type blockTally struct {
	*trace
	processor    *machine.GPU
	root         *ir.Value
	seen         map[*need]bool
	work         machine.Work
	scratchBytes int
}

// add includes a kernel, and reports whether the tile is still possible.
func (t *blockTally) add(kernel *ir.Value, rootBox box) bool {
	if !t.include(kernel) {
		return false
	}
	needs, isOutput := t.byValue[kernel], kernel == t.root || t.lastUse[kernel] > t.root.ID
	for _, n := range needs {
		bytes := n.box.size.Size() * kernel.DType().Size()
		if kernel != t.root {
			t.scratchBytes += bytes
			if t.seen[n] { // a later stage took it to be in global memory
				t.work.Bytes -= bytes
			}
		}
		if isOutput {
			t.work.Bytes += bytes
		}
		t.seen[n] = false
		t.count(n, nil)
	}
	// The tiles must write each element of an output once.
	isWrittenOnce := len(needs) == 1 && needs[0].box.size.Size() <= ir.CeilDiv(kernel.Size(), t.root.Size()/rootBox.size.Size())
	return t.scratchBytes <= machine.MostScratchBytes && (!isOutput || isWrittenOnce)
}

// count adds a need, and those that it is computed from. What several stages read comes from the cache.
func (t *blockTally) count(n, user *need) {
	if t.seen[n] {
		return
	}
	t.seen[n] = true
	if elements := n.box.size.Size(); n.computed {
		t.work.Add(t.processor, n.value, n.box.size)
		for _, arg := range n.args {
			t.count(arg, n)
		}
	} else if n.value.Op != ir.Iota {
		if user.value.Op == ir.Gather {
			elements = min(elements, user.box.size.Size())
		}
		t.work.Bytes += elements * n.value.DType().Size()
	}
}

// gpuTilings returns the cuts of a kernel's result that are worth trying: into runs of neighbours, and into
// columns.
func (g *kernelGraph) gpuTilings(kernel *ir.Value) (all []tiling) {
	// Dividing a grid visits each position of each axis.
	const leastColumns, mostPositions, mostElements = 4, 4096, 1 << 17
	path := g.pathTo(kernel)
	shape, last := path[0].Shape(), path[0].Rank()-1
	cutAlong := func(size tensor.Shape, axis, least int) {
		for length := least; length < shape[axis]; length *= 2 {
			t := tiling{path, ir.WithDim(size, axis, length)}
			if slices.Max(t.grid()) <= mostPositions && t.size.Size() <= mostElements {
				all = append(all, t)
			}
		}
	}
	leading := slices.Clone(shape)
	for axis := range last {
		cutAlong(leading, axis, 1)
		leading[axis] = 1
	}
	if last >= 0 {
		cutAlong(leading, last, leastColumns)
	}
	if last > 0 && shape[0] > 1 {
		cutAlong(shape, last, leastColumns)
	}
	if last > 1 && shape[1:last].Size() > 1 {
		cutAlong(ir.WithDim(shape, 0, 1), last, leastColumns)
	}
	return all
}

// fitsBlock reports whether a divided group stays within what a GPU's block may have. Its tally was only an
// estimate: what is stored is decided when the tile itself is fused.
func (g *group) fitsBlock(u *Unit) bool {
	if u.Machine.GPU == nil {
		return true
	}
	b := ir.NewBuilder("trial")
	c := newCopier(b)
	for _, kernel := range g.kernels {
		for _, v := range cone(func(v *ir.Value) bool { return v != kernel && g.stored[v.ID] }, kernel) {
			for _, arg := range v.Args {
				if g.stored[arg.ID] && c.copies[arg] == nil {
					c.copies[arg] = b.Emit(ir.Value{Op: ir.Param, Type: arg.Type, Attrs: ir.Attrs{Range: arg.Range}})
				}
			}
		}
	}
	pointers := len(c.copies) + len(g.kernels)
	g.build(c)
	const pointerBytes, spare = 8, 64
	return pointers < cudacode.MostParameterBytes/pointerBytes-spare &&
		!slices.ContainsFunc(c.copies[g.root()].Args[0].Bodies, func(body *ir.Func) bool {
			return scratchBound(fuse(u, body)) > machine.MostScratchBytes
		})
}

// scratchBound returns the scratch memory that a fused tile would need if none were used twice.
func scratchBound(tile *ir.Func) (bytes int) {
	for _, v := range tile.Values {
		if v.Op != ir.Weight && !slices.Contains(tile.Results, v) {
			bytes += ir.CeilDiv(v.Type.Bytes(), plan.Alignment) * plan.Alignment
		}
	}
	return bytes
}
