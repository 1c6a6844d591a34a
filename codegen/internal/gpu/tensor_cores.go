package gpu

import (
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// fragmentSide is the rows of a panel that one vector in each thread of a warp covers: one left factor of
// loop.MatrixMulAdd, or two right ones.
const fragmentSide = 16

// tensorCores multiplies with mma.sync. Each warp has a block of the tile.
type tensorCores struct {
	*worker
	precision    ir.Precision
	rightRounded bool // while compiling
	// firstRow and firstColumn are where the warp's block starts.
	firstRow, firstColumn index.Expr
	sums                  [][]loop.Reg // by 16 rows and 8 columns
}

func newTensorCores(w *worker, tile machine.ProductTile, precision ir.Precision, rightRounded bool) *tensorCores {
	warp, across := w.thread.Div(loop.WarpSize), tile.Columns/tile.WarpColumns()
	return &tensorCores{
		worker: w, precision: precision, rightRounded: rightRounded,
		firstRow: warp.Div(across).Times(tile.WarpRows), firstColumn: warp.Mod(across).Times(tile.WarpColumns()),
		sums: w.zeroSums(tile.WarpRows/fragmentSide, 2*tile.WarpColumns()/fragmentSide),
	}
}

// quad and inQuad are the r and the w of loop.MatrixMulAdd.
func (c *tensorCores) quad() index.Expr   { return c.thread.Div(4).Mod(8) }
func (c *tensorCores) inQuad() index.Expr { return c.thread.Mod(4) }

func (c *tensorCores) matrixType() loop.MatrixType {
	switch c.precision {
	case ir.F16:
		return loop.Float16
	case ir.BF16:
		return loop.BFloat16
	}
	return loop.TF32
}

// fragmentDepth returns the elements in the eight words that one multiplication takes from each row.
func (c *tensorCores) fragmentDepth() int { return 8 * 4 / c.precision.Storage().Size() }

// column interleaves each two right factors, of which a thread gets two columns each.
func (c *tensorCores) column(row index.Expr) index.Expr {
	factor, pair := row.Div(8).Mod(2), row.Div(2).Mod(4)
	return row.Div(fragmentSide).Times(fragmentSide).Add(pair.Times(4)).Add(factor.Times(2)).Add(row.Mod(2))
}

// fragment reads 16 rows of a panel at a depth. It has four quarters, of 8 rows and half the depth each.
// A left factor takes them column by column, and two right factors row by row.
func (c *tensorCores) fragment(p panel, firstRow index.Expr, k int, isLeft bool) loop.Reg {
	corner := func(quarter index.Expr) (row, depth index.Expr) {
		lower, deeper := quarter.Div(2), quarter.Mod(2)
		if isLeft {
			lower, deeper = deeper, lower
		}
		return firstRow.Add(lower.Times(8)), deeper.Times(c.fragmentDepth() / 2).Plus(k)
	}
	if !p.byPairs {
		row, depth := corner(c.thread.Div(8).Mod(4))
		words := c.LoadMatrices(p.place(c.worker, row.Add(c.thread.Mod(8)), depth))
		if c.precision == ir.TF32 && (isLeft || !c.rightRounded) {
			return c.RoundTF32(words) // left alone, the hardware would truncate, and every layer would shrink
		}
		return words
	}
	return c.Assemble(c.Lanes, func(quarter int) loop.Reg {
		row, depth := corner(index.Const(quarter))
		pair := c.Load(loop.F32, p.place(c.worker, row.Add(c.quad()), depth.Add(vectorAt(c.inQuad(), 2))), 2)
		return c.PackHalves(c.matrixType(), c.Spread(pair, 0), c.Spread(pair, 1))
	})
}

func (c *tensorCores) lefts(p panel, k int) []loop.Reg {
	fragments := make([]loop.Reg, len(c.sums))
	for i := range fragments {
		fragments[i] = c.fragment(p, c.firstRow.Plus(i*fragmentSide), k, true)
	}
	return fragments
}

func (c *tensorCores) rights(p panel, k int) []loop.Reg {
	fragments := make([]loop.Reg, len(c.sums[0])/2)
	for i := range fragments {
		fragments[i] = c.fragment(p, c.firstColumn.Plus(i*fragmentSide), k, false)
	}
	return fragments
}

func (c *tensorCores) multiply(lefts, rights []loop.Reg) {
	for i, sums := range c.sums {
		for j, sum := range sums {
			c.MatrixMulAdd(c.matrixType(), sum, lefts[i], rights[j/2], j%2*2)
		}
	}
}

func (c *tensorCores) step(left, right panel, refill func()) {
	for k := 0; k < left.depth; k += c.fragmentDepth() {
		lefts, rights := c.lefts(left, k), c.rights(right, k)
		if k == 0 {
			refill() // while the first fragments are on their way
		}
		c.multiply(lefts, rights)
	}
}

func (c *tensorCores) results(visit func(row index.Expr, runs []run)) {
	for i, sums := range c.sums {
		for lower := range 2 {
			runs := make([]run, len(sums)/2)
			for j := range runs {
				runs[j].first = c.firstColumn.Plus(j * fragmentSide).Add(c.inQuad().Times(4))
				runs[j].sums = c.Assemble(c.Lanes, func(lane int) loop.Reg {
					return c.Spread(sums[2*j+lane/2], 2*lower+lane%2)
				})
			}
			visit(c.firstRow.Plus(i*fragmentSide+8*lower).Add(c.quad()), runs)
		}
	}
}
