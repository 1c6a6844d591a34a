package gpu

import (
	"math"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/plan"
)

// mostElements keeps every position within 32 bits, those of the threads past a tensor's end included.
// Addresses have 64.
const mostElements = math.MaxInt32 - 1<<20

// requireIndexable throws if a launch would count further than an Index can.
func requireIndexable(step *plan.Step) {
	for _, stage := range step.Stages() {
		counts := []int{stage.Out.Type.Shape.Size()}
		for _, param := range stage.Body.Params {
			counts = append(counts, param.Size())
		}
		// What is only broadcast and then folded is never counted as a whole.
		for _, v := range stage.Body.Values {
			if v.Op == ir.Reduce {
				counts = append(counts, v.Args[0].Size()/v.Size())
			}
			if v.Op != ir.Broadcast && v.Op != ir.Transpose && v.Op != ir.Iota && v.Op.Kind() != ir.Elementwise {
				counts = append(counts, v.Size())
			}
			if v.Op.IsAnchor() && v.Op != ir.Reduce {
				counts = append(counts, v.Args[0].Size(), v.Args[min(1, len(v.Args)-1)].Size())
			}
		}
		for _, count := range counts {
			if count > mostElements {
				diag.Throw(limits.Exceeded("a tensor has %d elements; on a GPU the limit is %d", count, mostElements).
					WithHint("compile for a smaller batch"))
			}
		}
	}
}

// requireLaunchable throws if a card would refuse the kernel. The passes see to it that none does.
func (g *generator) requireLaunchable() {
	parameterBytes := 8*len(g.table) + 4*len(g.step.Scalars)
	if g.Blocks > math.MaxInt32 || g.SharedBytes > cudacode.MostSharedBytes || parameterBytes > cudacode.MostParameterBytes {
		diag.Throw(diag.Errorf("a GPU can't launch a kernel of %d blocks with %d bytes of shared memory and %d of arguments",
			g.Blocks, g.SharedBytes, parameterBytes).WithHint("try --disable-pass tile"))
	}
}
