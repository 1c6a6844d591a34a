package machine

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// The estimates here are in cycles of one core. They only have to rank choices. The constants were set
// with `kiln bench --profile` on the models of `make bench`; docs/performance.md names the machine.
// Each product is rounded before it is added, so that every machine makes the same choices.

const (
	cacheLine = 64
	// memoryBytesPerCycle is what each core gets when all of them read weights from memory.
	memoryBytesPerCycle = 4
	// sharedBytesPerCycle is the same for the last-level cache.
	sharedBytesPerCycle = 16
)

func times(a, b float64) float64 { return float64(a * b) }

// overlapped returns the cycles of two activities that proceed side by side, but for a share of the shorter.
func overlapped(a, b, exposed float64) float64 { return max(a, b) + times(exposed, min(a, b)) }

// LineElements returns the float32 values in a cache line.
func (m *Model) LineElements() int { return cacheLine / 4 }

// Cycles estimates the arithmetic for a box of a value's elements.
func (m *Model) Cycles(v *ir.Value, box tensor.Shape) float64 {
	const simple, transcendental, perTap, perPoint, perRow = 0.5, 6, 0.75, 2.5, 12
	elements := float64(box.Size())
	vectors := elements / float64(m.LanesFor(v.DType()))
	switch op := v.Op; {
	case op == ir.Pool || IsDepthwise(v):
		return times(vectors, times(perTap, float64(v.Flops()/v.Size())/float64(len(v.Args))))
	case op == ir.Dot || op == ir.Conv:
		p := productOf(v, box)
		panel := v.Panel
		if panel == 0 {
			panel = m.Panel(v.DType(), p.Rows, p.Columns)
		}
		return times(float64(p.Matrices*p.Lines*p.Groups*p.Depth), m.ProductCycles(v.DType(), p.Rows, p.Columns, panel))
	case op == ir.WinogradIn:
		return times(vectors, perPoint)
	case op == ir.WinogradOut:
		return times(vectors, times(perPoint, float64(v.Args[0].Size())/float64(v.Size())))
	case op == ir.Reduce:
		return times(vectors, float64(v.Args[0].Size()/v.Size())) + times(elements, perRow)/float64(m.Lanes)
	case op >= ir.Sqrt && op <= ir.Atan || op == ir.Pow || op == ir.Atan2:
		return times(vectors, transcendental)
	case op.Kind() == ir.Elementwise || op == ir.Gather:
		return times(vectors, simple)
	}
	return 0
}

// CopyCycles estimates the least that a kernel takes to write a result.
func (m *Model) CopyCycles(bytes int) float64 { return float64(bytes) / float64(2*m.Lanes) }

// WinogradStep returns the tile size, 2 or 4, that computes a 3×3 convolution fastest, or 0 if the direct
// way does.
func (m *Model) WinogradStep(conv *ir.Value) (best int) {
	const perPoint, clearGain, exposed = 5, 0.85, 0.25
	shape, channels := conv.Shape(), conv.Args[0].Shape()[3]
	reading := func(points int) float64 { return float64(4*points*channels*shape[3]) / memoryBytesPerCycle }
	least := times(clearGain, overlapped(m.Cycles(conv, shape), reading(9), exposed))
	for _, step := range []int{2, 4} {
		points, tiles := (step+2)*(step+2), shape[0]*ir.CeilDiv(shape[1], step)*ir.CeilDiv(shape[2], step)
		panel := m.Panel(tensor.Float32, tiles, shape[3])
		products := times(float64(points*channels), m.ProductCycles(tensor.Float32, tiles, shape[3], panel))
		transforms := perPoint * points * tiles * (ir.CeilDiv(channels, m.Lanes) + ir.CeilDiv(shape[3], m.Lanes))
		if cycles := overlapped(products, reading(points), exposed) + float64(transforms); cycles < least {
			best, least = step, cycles
		}
	}
	return best
}

// TrafficCycles estimates the least that a fusion takes to read its arguments and write its result.
func (m *Model) TrafficCycles(body *ir.Func) float64 {
	const bytesPerCycle = 24 // between the second-level cache and the core
	return float64(body.Traffic()) / bytesPerCycle
}

// RepaysThreads reports whether a fusion has enough work to be shared between two threads.
func (m *Model) RepaysThreads(body *ir.Func) bool {
	const leastCycles = 10_000
	cycles := 0.0
	for _, v := range body.Values {
		cycles += m.Cycles(v, v.Shape())
	}
	return max(cycles, m.TrafficCycles(body)) >= leastCycles
}
