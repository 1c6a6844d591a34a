package machine

import (
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
)

// GPU describes a whole card. Its figures follow from NVIDIA's specifications, and none has been measured.
// Estimates are in cycles, and use integers alone so that every machine makes the same choices.
type GPU struct {
	Processors  int // streaming multiprocessors
	SharedBytes int // of each
	// MulAdds and TensorMulAdds are what each does in a cycle: in float32, and in tf32 through mma.sync.
	MulAdds, TensorMulAdds int
	// MemoryBytes and CacheBytes are what the card's memory and its second-level cache deliver in a cycle.
	MemoryBytes, CacheBytes int
	// Tiles are those that a product may be cut into.
	Tiles []ProductTile
}

// The GPU models. Their first fields serve the passes that they share with CPUs.
var (
	A100 = gpuModel(GPU{
		Processors: 108, SharedBytes: 164 << 10, MulAdds: 64, TensorMulAdds: 512, MemoryBytes: 1000, CacheBytes: 2800,
	})
	H100 = gpuModel(GPU{
		Processors: 132, SharedBytes: 228 << 10, MulAdds: 128, TensorMulAdds: 640, MemoryBytes: 1700, CacheBytes: 3200,
	})
)

func gpuModel(card GPU) *Model {
	card.Tiles = productTiles
	return &Model{Lanes: 4, Registers: 32, LoadsPerCycle: 1, L1: 32 << 10, L2: cudacode.MostSharedBytes, GPU: &card}
}

const (
	// GPULineBytes is the size of a line of a GPU's caches.
	GPULineBytes = 128
	// LaunchCycles is the time from the end of one kernel of a CUDA graph to the start of the next.
	LaunchCycles = 2500
	// memoryLatency is the wait for a load that misses the first-level cache.
	memoryLatency = 600
	// processorBytes is the most that one processor gets from the second-level cache in a cycle.
	processorBytes = 56
	// sharedBankBytes is what shared memory delivers in a cycle.
	sharedBankBytes = 128
	// reservedShared is what the driver adds to each block's shared memory.
	reservedShared = 1 << 10
)

// BusyThreads returns how many threads it takes to hide the card's latencies fairly well.
func (g *GPU) BusyThreads() int { return g.Processors * 512 }

// OneProcessor returns the model of a single processor, which is all that a tile's stages have.
func (g *GPU) OneProcessor() *GPU {
	one := *g
	one.Processors, one.MemoryBytes, one.CacheBytes = 1, processorBytes, processorBytes
	return &one
}

// residentBlocks returns how many blocks a processor holds at once.
func (g *GPU) residentBlocks(threads, registers, sharedBytes int) int {
	const registerFile, mostThreads = 1 << 16, 2048
	return max(1, min(g.SharedBytes/(sharedBytes+reservedShared), registerFile/(threads*registers), mostThreads/threads))
}

// Instructions estimates what a GPU thread runs for each element of a value that is not an anchor.
func Instructions(v *ir.Value) int {
	switch op := v.Op; {
	case op == ir.Sin || op == ir.Cos || op == ir.Tan || op == ir.Pow || op == ir.Rem:
		return 100
	case op >= ir.Exp && op <= ir.Atan || op == ir.Atan2:
		return 25
	case op == ir.Div || op == ir.Sqrt || op == ir.Rsqrt || op == ir.Gather:
		return 10
	case op.Kind() == ir.Elementwise:
		return 1
	}
	return 0
}
