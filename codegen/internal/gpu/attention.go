package gpu

import (
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// attention computes softmax(Q·Kᵀ)·V in the manner of FlashAttention. Each warp has 16 queries, and meets
// the keys a panel at a time. It keeps each query's greatest score so far, and rescales its sums when that grows,
// so the scores never leave the registers.
type attention struct {
	scoring, mixing       product
	queries, keys, values panel
}

const attentionRows = machine.ProductThreads / loop.WarpSize * fragmentSide

func (t team) attentionSchedule(body *ir.Func) schedule {
	const leastDepth, mostStages = 32, 2
	a := &attention{scoring: productOf(body.Anchor()), mixing: productOf(body.Results[0])}
	precision, size := a.mixing.Precision, tensor.Float32.Size()
	depth, columns := max(powerAtLeast(a.scoring.Depth), leastDepth), max(powerAtLeast(a.mixing.Columns), fragmentSide)
	keys := 2 * leastDepth
	if a.scoring.Columns <= leastDepth || max(depth, columns) > machine.MostHeadSize/2 {
		keys = leastDepth
	}
	a.queries = newPanel(0, attentionRows, depth, size, precision)
	a.keys = newPanel(a.queries.bytes(), keys, depth, size, precision)
	a.values = newPanel(a.queries.bytes()+a.keys.bytes(), columns, keys, size, precision)
	steps := ir.CeilDiv(a.scoring.Columns, keys)
	stages, grid := min(steps, mostStages), tensor.Shape{a.scoring.Count, ir.CeilDiv(a.scoring.Rows, attentionRows)}
	emit := func(w *worker, unit index.Expr) {
		tile := index.Unflatten(unit, grid)
		b := &attentionBlock{attention: a, worker: w, matrix: tile[0], firstRow: tile[1].Times(attentionRows)}
		b.emit(steps, stages)
	}
	return schedule{units: grid.Size(), workspace: a.queries.bytes() + stages*a.stageBytes(), emit: emit}
}

func (a *attention) stageBytes() int { return a.keys.bytes() + a.values.bytes() }

// attentionBlock emits the code of one block.
type attentionBlock struct {
	*attention
	*worker
	matrix, firstRow index.Expr
	mixer            *tensorCores
	// For each of the thread's two queries: the greatest score, and the sum of the thread's own weights.
	greatest, total [2]loop.Reg
}

func (b *attentionBlock) cores(columns int) *tensorCores {
	tile := machine.ProductTile{Rows: attentionRows, Columns: columns, WarpRows: fragmentSide}
	return newTensorCores(b.worker, tile, b.mixing.Precision, false)
}

func (b *attentionBlock) arith() element.Arith { return b.Arith(b.Domain) }

func (b *attentionBlock) emit(steps, stages int) {
	b.mixer = b.cores(b.values.rows)
	for query := range b.total {
		b.greatest[query], b.total[query] = b.Variable(b.Float(loop.F32, math.Inf(-1))), b.Variable(b.Float(loop.F32, 0))
	}
	b.newLoader(b.scoring.left(b.worker, b.matrix), b.queries, b.firstRow.Add).load(index.Expr{}, index.Expr{})
	values := b.newLoader(b.mixing.right(b.matrix), b.values, b.mixer.column)
	b.pipeline(steps, stages, func(step, stage index.Expr) {
		firstKey, moved := step.Times(b.keys.rows), stage.Times(b.stageBytes())
		keyIn := func(row index.Expr) index.Expr { return firstKey.Add(b.keyIn(row)) }
		b.newLoader(b.scoring.right(b.matrix), b.keys, keyIn).load(moved, index.Expr{})
		values.load(moved, firstKey)
	}, func(step, stage index.Expr, refill func()) {
		scorer, moved := b.cores(b.keys.rows), stage.Times(b.stageBytes())
		scorer.step(b.queries, b.keys.moved(moved), refill)
		b.mix(b.weigh(scorer.sums[0], step.Times(b.keys.rows)), b.values.moved(moved))
	})

	// The shuffles come first, since the results are guarded.
	var scales []loop.Reg
	for _, total := range b.total {
		scales = append(scales, b.Op(loop.Div, b.Float(loop.F32, 1), b.acrossQuad(ir.Add, b.Spread(total, 0))))
	}
	b.mixer.results(func(row index.Expr, runs []run) {
		for i := range runs {
			runs[i].sums = b.Op(loop.Mul, runs[i].sums, scales[0])
		}
		b.mixing.complete(b.worker, b.matrix, b.firstRow.Add(row), index.Expr{}, runs, b.StoreResult)
		scales = scales[1:]
	})
}

// keyIn returns which key lies in a row of their panel. A thread's sums are for two neighbouring rows, and
// must be those that it needs as a left factor: neighbours too for halves, but 4 apart for tf32.
func (b *attentionBlock) keyIn(row index.Expr) index.Expr {
	if b.mixing.Precision != ir.TF32 {
		return row
	}
	return row.Div(8).Times(8).Add(row.Mod(2).Times(4)).Add(row.Div(2).Mod(4))
}

// acrossQuad folds a value over the four threads that share a query.
func (b *attentionBlock) acrossQuad(combine ir.Op, x loop.Reg) loop.Reg {
	for _, distance := range []int{1, 2} {
		x = b.arith().Apply(combine, x, b.Shuffle(x, distance))
	}
	return x
}

// weigh turns a panel's products into weights, two for each 8 keys, and rescales what has been summed so far.
func (b *attentionBlock) weigh(products []loop.Reg, firstKey index.Expr) (weights [2][]loop.Reg) {
	a, least := b.arith(), b.Float(loop.F32, math.Inf(-1))
	var shrink [2]loop.Reg
	for query := range weights {
		row := b.clamped(b.firstRow.Add(b.mixer.firstRow).Add(b.mixer.quad()).Plus(8*query), b.scoring.Rows)
		before := b.Spread(b.greatest[query], 0)
		greatest, scores := before, make([]loop.Reg, 2*len(products))
		for i := range scores {
			key := firstKey.Add(b.keyIn(b.mixer.inQuad().Times(2).Plus(i/2*8 + i%2)))
			at := b.scoring.resultIndex(b.matrix, row, b.clamped(key, b.scoring.Columns))
			scores[i] = b.Following(b.Body.Scores(), at, b.Spread(products[i/2], 2*query+i%2))
			if isKey := b.Within(key, b.scoring.Columns); isKey != loop.Always {
				scores[i] = b.Op(loop.Select, loop.Reg(isKey), scores[i], least)
			}
			greatest = a.Apply(ir.Max, greatest, scores[i])
		}
		greatest = b.acrossQuad(ir.Max, greatest)
		b.Set(b.greatest[query], greatest)
		// While all of a query's keys are masked, their weights must be 0, and not exp(-∞ + ∞).
		origin := b.Op(loop.Select, b.Compare(loop.Equal, greatest, least), b.Float(loop.F32, 0), greatest)
		weightOf := func(score loop.Reg) loop.Reg { return a.Apply(ir.Exp, b.Op(loop.Sub, score, origin)) }
		shrink[query] = weightOf(before)
		total := b.Op(loop.Mul, b.Spread(b.total[query], 0), shrink[query])
		for _, score := range scores {
			weight := weightOf(score)
			weights[query], total = append(weights[query], weight), b.Op(loop.Add, total, weight)
		}
		b.Set(b.total[query], total)
	}
	factors := b.Assemble(b.Lanes, func(lane int) loop.Reg { return shrink[lane/2] })
	for _, sum := range b.mixer.sums[0] {
		b.Set(sum, b.Op(loop.Mul, sum, factors))
	}
	return weights
}

// mix adds a panel of values, with their weights as the left factor.
func (b *attentionBlock) mix(weights [2][]loop.Reg, values panel) {
	c := b.mixer
	for k := 0; k < values.depth; k += c.fragmentDepth() {
		left := b.Assemble(b.Lanes, func(quarter int) loop.Reg {
			own := weights[quarter%2][k/4:]
			if c.precision == ir.TF32 {
				return b.RoundTF32(b.Bitcast(loop.I32, own[quarter/2]))
			}
			return b.PackHalves(c.matrixType(), own[quarter/2*2], own[quarter/2*2+1])
		})
		c.multiply([]loop.Reg{left}, c.rights(values, k))
	}
}
