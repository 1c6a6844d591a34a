// Package machine models each target well enough to choose tiles and layouts from shapes alone.
// Nothing is timed while compiling, so a bundle is the same wherever it is built.
package machine

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Model describes one core of a typical processor for a target.
type Model struct {
	Lanes     int // float32 values in a vector
	Registers int // vectors that a kernel may use
	// LoadsPerCycle counts vector loads and broadcasts. Every model starts two multiply-adds a cycle.
	LoadsPerCycle int
	// ByLane says that one load serves a vector's worth of broadcasts.
	ByLane bool
	// Unfused says that a multiply-add takes a copy, a product and a sum, so that only instructions count.
	Unfused bool
	L1, L2  int // bytes of cache
	// GPU is set for a graphics card, and then decides all that is chosen for it.
	GPU *GPU
}

// The CPU models. Caches are the smallest that are common for the instruction set.
var (
	AVX2   = &Model{Lanes: 8, Registers: 16, LoadsPerCycle: 2, L1: 32 << 10, L2: 512 << 10}
	AVX512 = &Model{Lanes: 16, Registers: 32, LoadsPerCycle: 2, L1: 32 << 10, L2: 1 << 20}
	// The back end keeps the last of NEON's 32 registers for itself. A tile of 6 rows by 4 vectors takes the rest.
	NEON = &Model{Lanes: 4, Registers: 31, LoadsPerCycle: 2, ByLane: true, L1: 32 << 10, L2: 512 << 10}
	// WebAssembly is modelled as engines compile it for amd64, where products need registers of their own.
	Wasm = &Model{Lanes: 4, Registers: 14, Unfused: true, L1: 32 << 10, L2: 512 << 10}
)

// ByTarget gives the model for each target that has a code generator.
var ByTarget = map[string]*Model{
	"amd64-avx2": AVX2, "amd64-avx512": AVX512, "arm64": NEON, "wasm": Wasm,
	"cuda-sm80": A100, "cuda-sm90": H100,
}

const (
	mulAddsPerCycle = 2
	mulAddLatency   = 4
	// Accumulators is how many independent sums keep the multiply-add units busy.
	Accumulators = mulAddsPerCycle * mulAddLatency
	// mostRows keeps a tile's row pointers in general registers, and its rows in distinct cache ways.
	mostRows = 8
)

// LanesFor returns how many values of a type are accumulated side by side.
func (m *Model) LanesFor(dtype tensor.DType) int {
	if dtype.Size() == 8 {
		return 1
	}
	return m.Lanes
}

// TileRows returns the most rows of a product that fit the registers with this many vectors of columns.
func (m *Model) TileRows(vectors int) int {
	rows := mostRows
	for rows > 1 && m.registersFor(rows, vectors) > m.Registers {
		rows--
	}
	return rows
}

// registersFor counts the sums, the factors that are held for one step, and the one that streams past.
func (m *Model) registersFor(rows, vectors int) int {
	if m.ByLane {
		return rows*vectors + rows + 1
	}
	return rows*vectors + min(rows, vectors) + 1
}

// tileCycles estimates one step of a tile's reduction.
func (m *Model) tileCycles(rows, vectors int) float64 {
	if m.Unfused {
		const perMulAdd, perBroadcast, perStep, perCycle = 3, 4, 3, 4
		return max(float64(perMulAdd*rows*vectors+perBroadcast*rows+perStep)/perCycle, mulAddLatency)
	}
	broadcasts := float64(rows)
	if m.ByLane {
		broadcasts /= float64(m.Lanes)
	}
	loads := (broadcasts + float64(vectors)) / float64(m.LoadsPerCycle)
	sums := float64(rows*vectors) / mulAddsPerCycle
	// The units never overlap perfectly, and a tile that barely hides the latency stalls on any delay.
	const overlapLoss, latencyMargin = 0.125, 1.1
	return max(sums, loads, mulAddLatency*latencyMargin) + float64(overlapLoss*loads)
}

// ProductCycles estimates one step of the reduction over a whole product, cut into panels of this
// many columns.
func (m *Model) ProductCycles(dtype tensor.DType, rows, columns, panel int) float64 {
	lanes := m.LanesFor(dtype)
	tiles := ir.CeilDiv(rows, m.TileRows(ir.CeilDiv(panel, lanes)))
	short, tall := rows/tiles, rows%tiles
	panelCycles := func(columns int) float64 {
		vectors := ir.CeilDiv(columns, lanes)
		return float64(float64(tall)*m.tileCycles(short+1, vectors)) +
			float64(float64(tiles-tall)*m.tileCycles(short, vectors))
	}
	cycles := float64(float64(columns/panel) * panelCycles(panel))
	if columns%panel != 0 {
		cycles += panelCycles(columns % panel)
	}
	return cycles
}

// Panel chooses how many columns of a product to compute at a time.
func (m *Model) Panel(dtype tensor.DType, rows, columns int) int {
	const mostVectors = 8
	lanes := m.LanesFor(dtype)
	best := lanes
	for vectors := 2; vectors <= min(mostVectors, ir.CeilDiv(columns, lanes)); vectors++ {
		// A panel that splits cache lines makes neighbouring tasks share them, so it must earn its place.
		const clearGain = 0.98
		if m.ProductCycles(dtype, rows, columns, vectors*lanes) < clearGain*m.ProductCycles(dtype, rows, columns, best) {
			best = vectors * lanes
		}
	}
	return best
}

// Product gives the sizes of a Dot or Conv as a matrix product.
type Product struct {
	Matrices int // independent products, each with a factor of its own
	Lines    int // runs of rows that a tile can't cross, such as the lines of an image
	Rows     int // in a line
	Groups   int // of columns, each of which reads its own part of a row
	Columns  int // in a group
	Depth    int
}

// ProductOf returns the sizes of a Dot or Conv.
func ProductOf(v *ir.Value) Product { return productOf(v, v.Shape()) }

// productOf is ProductOf for a box of the result.
func productOf(v *ir.Value, shape tensor.Shape) Product {
	factor, last := v.Factor(), v.Rank()-1
	if v.Op == ir.Dot {
		batch := len(factor) - 2
		return Product{
			Matrices: shape[:batch].Size(), Lines: 1, Rows: shape[batch:last].Size(),
			Groups: 1, Columns: shape[last], Depth: factor[batch],
		}
	}
	rows := shape[1+RowAxis(v.Window, shape[1:last])]
	return Product{
		Matrices: 1, Lines: shape[:last].Size() / rows, Rows: rows,
		Groups: v.Count, Columns: shape[last] / v.Count, Depth: factor[:last].Size(),
	}
}

// RowAxis returns the dimension of a sliding window along which tiles lie: the last with several positions.
func RowAxis(window []ir.WindowDim, positions tensor.Shape) int {
	for axis := len(window) - 1; axis >= 0; axis-- {
		if positions[axis] > 1 {
			return axis
		}
	}
	return len(window) - 1
}

// IsDepthwise reports whether v is a convolution in which each channel is filtered alone.
func IsDepthwise(v *ir.Value) bool {
	if v.Op != ir.Conv || v.Count == 1 {
		return false
	}
	last := v.Rank() - 1
	return v.Count == v.Shape()[last] && v.Count == v.Args[0].Shape()[last]
}
