package gpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// product sees a Dot or Conv as matrix products. A convolution's left side is never built: each of its
// elements is found in the input by index arithmetic, or is padding.
type product struct {
	machine.Matrices
	v *ir.Value
}

func productOf(v *ir.Value) product { return product{machine.MatricesOf(v, v.Shape()), v} }

func (p product) batchRank() int { return len(p.v.Factor()) - 2 }

// rowIndex returns a row's index in the result, but for the last dimension.
func (p product) rowIndex(matrix, row index.Expr) []index.Expr {
	shape := p.v.Shape()[:p.v.Rank()-1]
	if p.v.Op == ir.Conv {
		return index.Unflatten(row, shape)
	}
	return slices.Concat(index.Unflatten(matrix, shape[:p.batchRank()]), index.Unflatten(row, shape[p.batchRank():]))
}

func (p product) resultIndex(matrix, row, column index.Expr) []index.Expr {
	if p.v.Op == ir.Conv {
		column = matrix.Times(p.Columns).Add(column)
	}
	return append(p.rowIndex(matrix, row), column)
}

// depthIndex returns a position in the depth as taps, if there are any, and a channel.
func (p product) depthIndex(k index.Expr) []index.Expr {
	if p.v.Op == ir.Dot {
		return []index.Expr{k}
	}
	return index.Unflatten(k, p.v.Factor()[:p.v.Rank()-1])
}

func (p product) channels() int { return p.v.Factor()[len(p.v.Factor())-2] }

// leftIndex returns an element's index in the first argument, where it may lie in the padding.
func (p product) leftIndex(matrix, row index.Expr, depth []index.Expr) []index.Expr {
	at, channel := p.rowIndex(matrix, row), depth[len(depth)-1]
	if p.v.Op == ir.Dot {
		return append(at, channel)
	}
	for i, window := range p.v.Window {
		at[1+i] = under(window, at[1+i], depth[i])
	}
	return append(at, matrix.Times(p.channels()).Add(channel))
}

func (p product) rightIndex(matrix, column index.Expr, depth []index.Expr) []index.Expr {
	outer := []index.Expr{matrix}
	if p.v.Op == ir.Dot {
		outer = index.Unflatten(matrix, p.v.Shape()[:p.batchRank()])
	}
	switch panel := p.v.Panel; {
	case panel > 0:
		return slices.Concat(outer, []index.Expr{column.Div(panel)}, depth, []index.Expr{column.Mod(panel)})
	case p.v.Op == ir.Dot:
		return slices.Concat(outer, depth, []index.Expr{column})
	}
	return append(slices.Clip(depth), matrix.Times(p.Columns).Add(column))
}

// left returns one matrix of the first argument.
func (p product) left(w *worker, matrix index.Expr) source {
	x := p.v.Args[0]
	return source{x, p.Rows, p.Depth, p.channels(), func(row, k index.Expr) ([]index.Expr, loop.Guard) {
		at, guard := p.leftIndex(matrix, row, p.depthIndex(k)), loop.Always
		for i, window := range p.v.Window {
			if window.Low+window.High > 0 {
				guard = w.Both(guard, w.Within(at[1+i], x.Shape()[1+i]))
			}
		}
		return at, guard
	}}
}

// right returns one matrix of the second argument, with a row for each column of the result.
func (p product) right(matrix index.Expr) source {
	return source{p.v.Args[1], p.Columns, p.Depth, p.channels(), func(column, k index.Expr) ([]index.Expr, loop.Guard) {
		return p.rightIndex(matrix, column, p.depthIndex(k)), loop.Always
	}}
}

// multiplier keeps a tile's sums in registers, and adds to them from shared memory.
type multiplier interface {
	// column returns which of the tile's columns must lie in a row of the right panel, so that each thread
	// ends up with runs of four.
	column(row index.Expr) index.Expr
	// step adds the product of two panels. It calls refill once, when it best can.
	step(left, right panel, refill func())
	// results gives each of the thread's rows, with its runs of four columns.
	results(visit func(row index.Expr, runs []run))
}

// run is the sums for four neighbouring columns.
type run struct {
	first index.Expr
	sums  loop.Reg
}

// productSchedule gives each block a tile of the result. Panels of both sides pass through shared memory,
// several steps ahead of the arithmetic, and the sums go straight from registers through the epilogue.
func (t team) productSchedule(v *ir.Value) schedule {
	p := productOf(v)
	tiling := t.card.Tiling(p.Matrices, t.workspace)
	// Blocks that run together share rows, which are more to read again than the weights are.
	grid := tensor.Shape{p.Count, ir.CeilDiv(p.Rows, tiling.Rows), ir.CeilDiv(p.Columns, tiling.Columns)}
	stageBytes := tiling.StageBytes(p.Matrices)
	left := newPanel(0, tiling.Rows, tiling.Depth, p.LeftSize, p.Precision)
	right := newPanel(left.bytes(), tiling.Columns, tiling.Depth, p.RightSize, p.Precision)

	emit := func(w *worker, unit index.Expr) {
		tile := index.Unflatten(unit, grid)
		matrix, firstRow, firstColumn := tile[0], tile[1].Times(tiling.Rows), tile[2].Times(tiling.Columns)
		var m multiplier
		if p.Precision == ir.Exact {
			m = newScalarCores(w, tiling.ProductTile)
		} else {
			m = newTensorCores(w, tiling.ProductTile, p.Precision, v.Panel > 0)
		}
		lefts := w.newLoader(p.left(w, matrix), left, firstRow.Add)
		rights := w.newLoader(p.right(matrix), right, func(row index.Expr) index.Expr { return firstColumn.Add(m.column(row)) })
		w.pipeline(ir.CeilDiv(p.Depth, tiling.Depth), tiling.Stages, func(step, stage index.Expr) {
			lefts.load(stage.Times(stageBytes), step.Times(tiling.Depth))
			rights.load(stage.Times(stageBytes), step.Times(tiling.Depth))
		}, func(_, stage index.Expr, refill func()) {
			m.step(left.moved(stage.Times(stageBytes)), right.moved(stage.Times(stageBytes)), refill)
		})
		m.results(func(row index.Expr, runs []run) {
			p.complete(w, matrix, firstRow.Add(row), firstColumn, runs, w.Complete)
		})
	}
	return schedule{units: grid.Size(), workspace: tiling.Stages * stageBytes, emit: emit}
}

// complete hands over those of a row's sums that lie inside the result.
func (p product) complete(w *worker, matrix, row, firstColumn index.Expr, runs []run,
	take func(at []index.Expr, lanes int, sums loop.Reg),
) {
	lanes := w.Lanes
	for p.Columns%lanes != 0 {
		lanes /= 2
	}
	w.When(w.Within(row, p.Rows), func() {
		for _, r := range runs {
			for skipped := 0; skipped < w.Lanes; skipped += lanes {
				column := firstColumn.Add(r.first).Plus(skipped)
				sums := w.Assemble(lanes, func(lane int) loop.Reg { return w.Spread(r.sums, skipped+lane) })
				w.When(w.Within(column, p.Columns), func() {
					take(p.resultIndex(matrix, row, column.Add(index.Lanes(lanes))), lanes, sums)
				})
			}
		}
	})
}

// plainProductSchedule serves integers, float64 and shallow products: each thread sums a few columns of a row.
func (t team) plainProductSchedule(v *ir.Value) schedule {
	p := productOf(v)
	lanes := t.lanesFor(p.Columns, func(w *worker, column index.Expr, lanes int) {
		w.Value(v.Args[1], p.rightIndex(w.anyBelow(p.Count), column, p.depthIndex(w.anyBelow(p.Depth))), lanes)
	})
	last := v.Rank() - 1
	return t.eachItem(v.Size()/lanes, func(w *worker, item index.Expr) {
		at := index.Unflatten(item, ir.WithDim(v.Shape(), last, v.Shape()[last]/lanes))
		at[last] = vectorAt(at[last], lanes)
		matrix, row, column := p.locate(at)
		f, depth := w.newFold(), make([]index.Expr, len(v.Window)+1)
		sum := f.start()
		var nest func(axis int)
		nest = func(axis int) {
			if axis < len(v.Window) {
				w.eachTapInside(v.Window[axis], at[1+axis], v.Args[0].Shape()[1+axis], func(tap index.Expr) {
					depth[axis] = tap
					nest(axis + 1)
				})
				return
			}
			w.Times(p.channels(), func(channel index.Expr) {
				depth[axis] = channel
				left, right := p.leftIndex(matrix, row, depth), p.rightIndex(matrix, column, depth)
				f.addProduct(sum, w.Value(v.Args[0], left, 1), w.Value(v.Args[1], right, lanes))
			})
		}
		nest(0)
		w.Complete(at, lanes, sum)
	})
}

// locate undoes resultIndex.
func (p product) locate(at []index.Expr) (matrix, row, column index.Expr) {
	shape, last := p.v.Shape(), p.v.Rank()-1
	if p.v.Op == ir.Conv {
		return at[last].Div(p.Columns), index.Flatten(at[:last], shape[:last]), at[last].Mod(p.Columns)
	}
	batch := p.batchRank()
	return index.Flatten(at[:batch], shape[:batch]), index.Flatten(at[batch:last], shape[batch:last]), at[last]
}
