package machine

import (
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

// ProductThreads is the size of a block that computes a tile of a product: four warps.
const ProductThreads = 4 * cudacode.WarpSize

// ProductTile is the part of a product that one block computes.
type ProductTile struct {
	Rows, Columns int
	WarpRows      int // on tensor cores, the rows of each warp's part
}

// A warp's part is rather wide than tall, since it is the left side that has to be rounded as it is read.
var productTiles = []ProductTile{
	{128, 128, 64}, {128, 64, 32}, {64, 128, 32}, {64, 64, 32}, {128, 32, 32}, {64, 32, 16}, {32, 64, 16},
	{32, 32, 16}, {16, 64, 16}, {128, 16, 32}, {64, 16, 16},
}

// WarpColumns returns the columns of each warp's part.
func (t ProductTile) WarpColumns() int {
	return t.Columns * t.Rows / t.WarpRows / (ProductThreads / cudacode.WarpSize)
}

// SuitsScalarCores reports whether a thread has the registers for its sums and factors without tensor cores.
func (t ProductTile) SuitsScalarCores() bool { return t.Rows*t.Columns <= 64*ProductThreads }

// ThreadColumns returns how many threads share a row without tensor cores. Each takes four columns at a time.
func (t ProductTile) ThreadColumns() int { return min(8, t.Columns/4) }

// Matrices gives the sizes of a Dot or Conv as a GPU sees it: all positions are rows, and each group is a matrix.
type Matrices struct {
	Count, Rows, Columns, Depth int
	LeftSize, RightSize         int          // of an element in memory
	Precision                   ir.Precision // of the tensor cores, if it runs on them
}

// MatricesOf returns the sizes of a Dot or Conv, for a box of its result.
func MatricesOf(v *ir.Value, box tensor.Shape) Matrices {
	factor, last := v.Factor(), v.Rank()-1
	m := Matrices{LeftSize: v.Args[0].DType().Size(), RightSize: v.Args[1].DType().Size(), Precision: v.Precision}
	if batch := len(factor) - 2; v.Op == ir.Dot {
		m.Count, m.Rows, m.Columns, m.Depth = box[:batch].Size(), box[batch:last].Size(), box[last], factor[batch]
	} else {
		m.Count, m.Rows, m.Columns, m.Depth = v.Count, box[:last].Size(), box[last]/v.Count, factor[:last].Size()
	}
	switch v.DType() { // tensor cores multiply halves exactly
	case tensor.Float16:
		m.Precision = ir.F16
	case tensor.BFloat16:
		m.Precision = ir.BF16
	}
	return m
}

// IsTiledProduct reports whether a GPU computes a value through tiles in shared memory.
func IsTiledProduct(v *ir.Value) bool {
	const leastDepth, leastGroup = 16, 8
	if v.Op != ir.Dot && v.Op != ir.Conv || IsDepthwise(v) || !v.DType().IsFloat() || v.DType() == tensor.Float64 {
		return false
	}
	m := MatricesOf(v, v.Shape())
	return v.Panel > 0 || v.Precision != ir.Exact || m.Depth >= leastDepth && (m.Count == 1 || m.Columns >= leastGroup)
}

// IsMatrixVector reports whether a product has so few rows or columns that a GPU does better to sum each
// of its results as a reduction.
func IsMatrixVector(v *ir.Value) bool {
	const fewRows, fewColumns, leastDepth = 2, 4, 16
	if v.Op != ir.Dot || v.Panel > 0 || v.DType().IsFloat() && v.DType().Size() < 4 { // halves would round each product
		return false
	}
	m := MatricesOf(v, v.Shape())
	isExpressible := v.Type.Bytes() <= limits.TensorBytes/max(m.Depth, 1) // as a tensor of all its terms
	return isExpressible && m.Depth >= leastDepth && (m.Rows <= fewRows || m.Columns <= fewColumns)
}

// Tiling is a way to compute a product.
type Tiling struct {
	ProductTile
	Depth  int // of one step
	Stages int // the steps that shared memory holds at once
	Cycles int
}

// StageBytes returns the shared memory that one step's factors take.
func (t Tiling) StageBytes(m Matrices) int {
	return t.Depth * (t.Rows*m.LeftSize + t.Columns*m.RightSize)
}

// LeastProductBytes is shared memory enough for some tiling of any product.
const LeastProductBytes = 24 << 10

// Tiling returns the fastest way to compute a product in a block with this much shared memory.
func (g *GPU) Tiling(m Matrices, sharedBytes int) (best Tiling) {
	const rowBytes = 128
	depth := rowBytes / max(m.LeftSize, m.RightSize)
	if m.Depth <= depth/2 && (m.LeftSize == 2 || m.Precision.Storage() == tensor.Float32) {
		depth /= 2
	}
	for _, tile := range g.Tiles {
		if m.Precision == ir.Exact && !tile.SuitsScalarCores() {
			continue
		}
		for _, stages := range []int{2, 3, 4, 6} {
			t := Tiling{ProductTile: tile, Depth: depth, Stages: min(stages, ir.CeilDiv(m.Depth, depth))}
			t.Cycles = g.productCycles(m, t)
			if t.Stages*t.StageBytes(m) <= sharedBytes && (best.Rows == 0 || t.Cycles < best.Cycles) {
				best = t
			}
		}
	}
	return best
}

func (g *GPU) productCycles(m Matrices, t Tiling) int {
	const stepOverhead, otherRegisters = 120, 72
	blocks := m.Count * ir.CeilDiv(m.Rows, t.Rows) * ir.CeilDiv(m.Columns, t.Columns)
	steps, perProcessor := ir.CeilDiv(m.Depth, t.Depth), ir.CeilDiv(blocks, g.Processors)
	delivery := min(processorBytes, g.CacheBytes/min(blocks, g.Processors))

	// A step keeps the arithmetic units, shared memory and the path from the cache busy side by side.
	arithmetic, sharedBytes := g.stepWork(m, t)
	busy := sideBySide(arithmetic, sideBySide(sharedBytes/sharedBankBytes, t.StageBytes(m)/delivery))
	writing := 4 * t.Rows * t.Columns / delivery

	// One block alone also waits: for its barriers, and for loads that it could not start early enough.
	step := busy + stepOverhead
	if t.Stages < steps {
		step = max(step, (memoryLatency+t.StageBytes(m)/delivery)/(t.Stages-1))
	}
	resident := g.residentBlocks(ProductThreads, t.Rows*t.Columns/ProductThreads+otherRegisters, t.Stages*t.StageBytes(m))
	alone := 2*memoryLatency + steps*step + writing
	// Blocks that share a processor fill most of each other's waits.
	working, waiting := perProcessor*(steps*busy+writing), ir.CeilDiv(perProcessor, resident)*alone
	return max(working, waiting) + (waiting-min(working, waiting)/min(resident, perProcessor))/8
}

// stepWork returns the cycles of one step's arithmetic, and the bytes that it moves through shared memory.
func (g *GPU) stepWork(m Matrices, t Tiling) (arithmetic, sharedBytes int) {
	const warps = ProductThreads / cudacode.WarpSize
	mulAdds := t.Rows * t.Columns * t.Depth
	if m.Precision == ir.Exact {
		// Threads that read the same vector get it together, which about halves the cost.
		perThread := t.Rows*t.ThreadColumns()/ProductThreads + t.Columns/t.ThreadColumns()
		return mulAdds / g.MulAdds, t.StageBytes(m) + ProductThreads*perThread*t.Depth*4/2
	}
	rate := g.TensorMulAdds * 4 / m.Precision.Storage().Size()
	return mulAdds / rate, t.StageBytes(m) + warps*t.Depth*(t.WarpRows*m.LeftSize+t.WarpColumns()*m.RightSize)
}

// sideBySide is overlapped for integers.
func sideBySide(a, b int) int { return max(a, b) + min(a, b)/8 }

// Splits returns into how many pieces to cut a product's depth, so that more blocks share it. Each piece takes
// an equal part of the channels.
func (g *GPU) Splits(m Matrices, channels int) int {
	const mostPieces, grain = 16, 32
	// However it is cut, the right side has to come from memory.
	reading := 2*memoryLatency + m.Columns*m.Depth*m.RightSize/g.MemoryBytes
	best, least := 1, max(reading, g.Tiling(m, cudacode.MostSharedBytes).Cycles)
	for pieces := 2; pieces <= mostPieces; pieces++ {
		if channels%(pieces*grain) != 0 {
			continue
		}
		split := m
		split.Count, split.Depth = m.Count*pieces, m.Depth/pieces
		summing := LaunchCycles + 2*memoryLatency + 4*split.Count*m.Rows*m.Columns/g.CacheBytes
		// More pieces take more memory, so they must gain clearly.
		if cycles := max(reading, g.Tiling(split, cudacode.MostSharedBytes).Cycles) + summing; cycles+cycles/16 < least {
			best, least = pieces, cycles
		}
	}
	return best
}

// MostHeadSize is the longest query or value that a fused attention kernel has the registers for.
const MostHeadSize = 128
