package machine

import (
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// MostScratchBytes is the shared memory that a tile's values may take. Its stages' schedules need the rest.
const MostScratchBytes = cudacode.MostSharedBytes - LeastProductBytes

// Work is what some kernels, or one tile of them, have to do.
type Work struct {
	Instructions  int // over all threads
	Bytes         int // to and from global memory
	ProductCycles int // of tiled products, their loads included
	Elements      int // the most that one stage visits
}

// Add counts a box of a value's elements as work for a card.
func (w *Work) Add(g *GPU, v *ir.Value, box tensor.Shape) {
	const perTap = 2
	elements := box.Size()
	switch {
	case IsTiledProduct(v):
		w.ProductCycles += g.Tiling(MatricesOf(v, box), cudacode.MostSharedBytes/2).Cycles
	case v.Op == ir.Reduce:
		elements *= v.Args[0].Size() / v.Size()
		w.Instructions += perTap * elements
	case v.Op.IsAnchor():
		w.Instructions += perTap * elements * (v.Flops() / v.Size())
	default:
		w.Instructions += elements * Instructions(v)
	}
	w.Elements = max(w.Elements, elements)
}

// instructionsPerCycle is what a processor gets through, over all its threads, when there is other work
// besides arithmetic.
const instructionsPerCycle = 64

// KernelCycles estimates a kernel that has the card to itself.
func (g *GPU) KernelCycles(w Work) int {
	busy := sideBySide(w.Instructions/(instructionsPerCycle*g.Processors), w.Bytes/g.MemoryBytes)
	return LaunchCycles + max(w.ProductCycles, 2*memoryLatency+busy)
}

// TileThreads returns the size of a block for a tile whose largest stage visits this many elements.
func (g *GPU) TileThreads(tiles, elements int) int {
	// With few tiles only their latency counts. With many, smaller blocks wait less at their barriers.
	perThread, most := 4, 512
	if tiles > g.Processors {
		perThread, most = 8, 256
	}
	threads := cudacode.WarpSize
	for threads < most && threads*perThread < elements {
		threads *= 2
	}
	return threads
}

// TiledCycles estimates a kernel whose blocks each take one tile through some stages.
func (g *GPU) TiledCycles(tiles, stages, scratchBytes int, tile Work) int {
	const blockStart, barrier, registers, bytesInFlight, instructionLatency = 60, 150, 48, 64, 2
	threads := g.TileThreads(tiles, tile.Elements)
	if tile.ProductCycles > 0 {
		threads, scratchBytes = ProductThreads, scratchBytes+LeastProductBytes
	}
	delivery := min(processorBytes, g.MemoryBytes/min(tiles, g.Processors))
	busy := blockStart + sideBySide(tile.Instructions/instructionsPerCycle, tile.Bytes/delivery) + tile.ProductCycles/2
	alone := (2+tile.Bytes/(threads*bytesInFlight))*memoryLatency + stages*barrier +
		tile.Instructions*instructionLatency/threads + tile.ProductCycles
	perProcessor := ir.CeilDiv(tiles, g.Processors)
	waves := ir.CeilDiv(perProcessor, g.residentBlocks(threads, registers, scratchBytes))
	return LaunchCycles + sideBySide(perProcessor*busy, waves*alone)
}
