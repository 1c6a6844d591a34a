package vm

import (
	"slices"
	"time"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Profile adds up where the time of some calls goes. The zero Profile is empty, and serves one call at a time.
type Profile struct {
	Steps []Step // in the order in which they first ran

	positions map[stepKey]int
}

// Step is a kernel of one cluster, or a host op. Its figures are totals over its runs.
type Step struct {
	Name         string
	Host         bool
	Nodes        []bundle.Node
	Runs         int
	Elapsed      time.Duration
	Flops, Bytes int64
}

type stepKey struct {
	cluster *bundle.Cluster
	kernel  *device.Kernel
	hostOp  *bundle.HostOp
}

// add counts one run, and returns the step for the caller to describe if that was its first.
func (p *Profile) add(key stepKey, elapsed time.Duration, flops, bytes int64) (step *Step, first bool) {
	position, seen := p.positions[key]
	if !seen {
		if p.positions == nil {
			p.positions = map[stepKey]int{}
		}
		position, p.Steps = len(p.Steps), append(p.Steps, Step{})
		p.positions[key] = position
	}
	step = &p.Steps[position]
	step.Runs++
	step.Elapsed += elapsed
	step.Flops += flops
	step.Bytes += bytes
	return step, !seen
}

func (p *Profile) addKernel(c *bundle.Cluster, kernel *device.Kernel, elapsed time.Duration) {
	if step, first := p.add(stepKey{cluster: c, kernel: kernel}, elapsed, kernel.Flops, kernel.Bytes); first {
		step.Name = kernel.Name
		for _, source := range kernel.Sources {
			if node, known := c.NodeOf(source); known {
				step.Nodes = append(step.Nodes, node)
			}
		}
	}
}

func (p *Profile) addHostOp(op *bundle.HostOp, elapsed time.Duration, inputs, outputs []row.Value) {
	var bytes int64
	for _, v := range slices.Concat(inputs, outputs) {
		if t, ok := v.(*tensor.Tensor); ok {
			bytes += int64(len(t.Bytes()))
		}
	}
	if step, first := p.add(stepKey{hostOp: op}, elapsed, 0, bytes); first {
		step.Name, step.Host = op.Site.Op, true
		step.Nodes = []bundle.Node{{Name: op.Node, Op: op.Site.Op, Function: op.Function}}
	}
}
