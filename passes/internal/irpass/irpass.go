// Package irpass holds the passes that take a cluster's IR to a plan of fused kernels. A pass is a file.
package irpass

import (
	"context"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

// Unit is what the passes work on.
type Unit = plan.Unit

// Table lists the passes in order. Those up to legalize know nothing of the target.
var Table = []manager.Pass[*Unit]{
	{Name: "fold-constants", Summary: "compute small constant values", Run: everywhere(foldConstants)},
	{Name: "simplify", Summary: "apply algebraic identities and bring views to a normal form", Run: everywhere(simplify)},
	{Name: "count-loops", Summary: "move constants into loops, and find their trip counts", Run: everywhere(countLoops)},
	{Name: "simplify-loops", Summary: "simplify again, knowing the counters' ranges", Run: everywhere(simplify)},
	{Name: "cse", Summary: "compute equal values once", Run: everywhere(mergeEqualValues)},
	{Name: "dead-code", Summary: "drop what loops and branches carry in vain", Run: everywhere(dropDeadCode)},
	{Name: "hoist-from-loops", Summary: "move invariant work, and input projections, out of loops",
		Run: everywhere(hoistFromLoops), After: "count-loops"},
	{Name: "fold-batch-norm", Summary: "fold scales and offsets into the products before them",
		Run: everywhere(foldBatchNorm), After: "cse"},
	{Name: "pool-first", Summary: "average before a product, when that leaves it fewer rows", Run: everywhere(poolFirst)},
	{Name: "merge-dots", Summary: "join projections of one input", Run: everywhere(mergeDots), After: "fold-batch-norm"},
	{Name: "tidy", Summary: "simplify what the last passes made", Run: everywhere(tidy)},
	{Name: "legalize", Summary: "rewrite what no schedule handles", Run: everywhere(legalize), Required: true},
	{Name: "lower-precision", Summary: "let a GPU's products round their arguments", Run: everywhere(lowerPrecision)},
	{Name: "winograd", Summary: "use Winograd's algorithm for 3×3 convolutions where it pays",
		Run: byDevice(everywhere(useWinograd), nil), After: "legalize"},
	{Name: "spread-products", Summary: "reshape the products that would leave much of a GPU idle",
		Run: byDevice(nil, everywhere(spreadProducts)), After: "lower-precision"},
	{Name: "split-reductions", Summary: "share long reductions among threads",
		Run: byDevice(everywhere(splitReductions), everywhere(splitReductionsForGPU))},
	{Name: "pack", Summary: "lay out the right sides of products in panels",
		Run: byDevice(everywhere(pack), everywhere(packForGPU)), After: "legalize"},
	{Name: "hoist-weights", Summary: "split off all that can be computed while compiling", Run: hoistWeights,
		Required: true, After: "pack"},
	{Name: "fuse-attention", Summary: "make one GPU kernel of attention, if that feature is on",
		Run: byDevice(nil, everywhere(fuseAttention)), After: "hoist-weights"},
	{Name: "tile", Summary: "join kernels into multi-stage ones that work a tile at a time", Run: everywhere(tileKernels),
		After: "hoist-weights"},
	{Name: "fuse", Summary: "group ops into kernels", Run: everywhere(fuse), Required: true, After: "hoist-weights"},
	{Name: "plan-buffers", Summary: "order the kernels and give each value a place", Run: planBuffers,
		Required: true, After: "fuse"},
	{Name: "record-checks", Summary: "turn a GPU's checks into kernels", Run: byDevice(nil, recordChecks),
		Required: true, After: "plan-buffers"},
	{Name: "merge-launches", Summary: "join tiny launches, and a GPU's independent ones", Run: mergeLaunches,
		After: "record-checks"},
	{Name: "pass-scalars", Summary: "give a GPU's kernels their loop counters by value", Run: byDevice(nil, passScalars),
		Required: true, After: "merge-launches"},
}

// everywhere makes a pass that applies a rewrite to the unit's function and to every body in it.
func everywhere(rewrite func(u *Unit, f *ir.Func) *ir.Func) func(context.Context, *Unit) error {
	return func(_ context.Context, u *Unit) error {
		u.Func = ir.Transform(u.Func, func(f *ir.Func) *ir.Func { return rewrite(u, f) })
		return nil
	}
}

// byDevice makes a pass that runs one pass for CPUs and another for GPUs. Either may be nil.
func byDevice(cpu, gpu func(context.Context, *Unit) error) func(context.Context, *Unit) error {
	return func(ctx context.Context, u *Unit) error {
		run := cpu
		if u.Machine.GPU != nil {
			run = gpu
		}
		if run == nil {
			return nil
		}
		return run(ctx, u)
	}
}

func tidy(u *Unit, f *ir.Func) *ir.Func { return mergeEqualValues(u, simplify(u, f)) }
