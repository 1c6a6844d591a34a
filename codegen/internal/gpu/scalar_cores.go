package gpu

import (
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/machine"
)

// scalarCores multiplies in exact float32. The threads form a grid, and each takes every so-manyth row of
// both panels, so that neighbouring threads read from different banks.
type scalarCores struct {
	*worker
	down, across int          // threads
	sums         [][]loop.Reg // by row, and run of four columns
}

func newScalarCores(w *worker, tile machine.ProductTile) *scalarCores {
	c := &scalarCores{worker: w, down: w.Threads / tile.ThreadColumns(), across: tile.ThreadColumns()}
	c.sums = w.zeroSums(tile.Rows/c.down, tile.Columns/c.across/w.Lanes)
	return c
}

func (w *worker) zeroSums(rows, columns int) [][]loop.Reg {
	sums := make([][]loop.Reg, rows)
	for row := range sums {
		for range columns {
			sums[row] = append(sums[row], w.Variable(w.Float(loop.F32, 0)))
		}
	}
	return sums
}

func (c *scalarCores) column(row index.Expr) index.Expr {
	thread, own := row.Mod(c.across), row.Div(c.across)
	return c.firstColumn(thread, own.Div(c.Lanes)).Add(own.Mod(c.Lanes))
}

func (c *scalarCores) firstColumn(thread, run index.Expr) index.Expr {
	return run.Times(c.across).Add(thread).Times(c.Lanes)
}

func (c *scalarCores) row(i int) index.Expr { return c.thread.Div(c.across).Plus(i * c.down) }

func (c *scalarCores) step(left, right panel, refill func()) {
	const mostUnrolledRuns = 4
	refill()
	repeat(c.Builder, left.depth/c.Lanes, len(c.sums)*len(c.sums[0]) <= mostUnrolledRuns, func(chunk index.Expr) {
		read := func(p panel, row index.Expr) loop.Reg {
			return c.Load(loop.F32, p.place(c.worker, row, vectorAt(chunk, c.Lanes)), c.Lanes)
		}
		lefts := make([]loop.Reg, len(c.sums))
		for i := range lefts {
			lefts[i] = read(left, c.row(i))
		}
		for run := range c.sums[0] {
			rights := make([]loop.Reg, c.Lanes)
			for lane := range rights {
				rights[lane] = read(right, c.thread.Mod(c.across).Plus((run*c.Lanes+lane)*c.across))
			}
			for k := range c.Lanes {
				factors := c.Assemble(c.Lanes, func(lane int) loop.Reg { return c.Spread(rights[lane], k) })
				for i, sums := range c.sums {
					c.Set(sums[run], c.Op(loop.MulAdd, c.Spread(lefts[i], k), factors, sums[run]))
				}
			}
		}
	})
}

func (c *scalarCores) results(visit func(row index.Expr, runs []run)) {
	for i, sums := range c.sums {
		runs := make([]run, len(sums))
		for j, sum := range sums {
			runs[j] = run{c.firstColumn(c.thread.Mod(c.across), index.Const(j)), sum}
		}
		visit(c.row(i), runs)
	}
}
