package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

const (
	cacheLine = 64
	// unrolledSteps hides the loop's own instructions, and is a NEON vector's worth of the left side.
	unrolledSteps = 4
)

// productTile emits one tile of a product.
type productTile struct {
	*element.Emitter
	*product
	tile     tile
	matrix   index.Expr
	prefetch *share // of the next panel

	group, panelNumber index.Expr
	vectors            []vector       // the tile's columns within the panel
	sums               [][][]loop.Reg // by set, row and vector
}

// emit computes the tile for some columns at the start of a panel.
func (t productTile) emit(group, panel index.Expr, columns int) {
	t.group, t.panelNumber = group, panel
	sweep{length: columns, lanes: t.lanes, unroll: columns + 1}.rest(func(at index.Expr, lanes, _ int) {
		t.vectors = append(t.vectors, vector{at, lanes})
	})
	// A small tile can't hide the latency of its sums, so it keeps several sets and takes them in turn.
	sets := max(1, min(unrolledSteps, machine.Accumulators/(t.tile.rows*len(t.vectors))))
	a := t.Arith(t.v)
	zero := fold{a, ir.Add, a.Constant(ir.Identity(ir.Add, a.DType))}
	t.sums = make([][][]loop.Reg, sets)
	for set := range t.sums {
		for range t.tile.rows {
			t.sums[set] = append(t.sums[set], zero.start(len(t.vectors)))
		}
	}
	if t.prefetchesResults {
		t.prefetchEpilogue(zero.identity)
	}
	t.tile.eachTapLine(t.Emitter, func(taps []index.Expr) {
		for _, run := range t.tile.taps {
			t.reduce(taps, run)
		}
	})
	t.SharingLoads(func() {
		t.Interleave(t.tile.rows*len(t.vectors), chains, func(n int) {
			row, i := n/len(t.vectors), n%len(t.vectors)
			parts := make([]loop.Reg, sets)
			for set := range parts {
				parts[set] = t.sums[set][row][i]
			}
			t.Complete(t.resultIndex(row, t.vectors[i]), t.vectors[i].lanes, inPairs(parts, zero.pair))
		})
	})
}

// prefetchEpilogue asks for the lines that the tile will write, and add to, while its sums are computed.
func (t *productTile) prefetchEpilogue(placeholder loop.Reg) {
	t.PrefetchRows(t.tile.rows, func(row int) {
		for _, vec := range t.vectors {
			if vec.at.Offset*t.v.DType().Size()%cacheLine == 0 {
				t.Complete(t.resultIndex(row, vec), vec.lanes, placeholder)
			}
		}
	})
}

// step is a position in the reduction.
type step struct {
	taps    []index.Expr
	channel index.Expr
}

func (t *productTile) channels() int {
	x := t.v.Args[0]
	return x.Shape()[x.Rank()-1] / t.Groups
}

// reduce adds in a run of taps along the tile's own dimension, with all their channels.
func (t *productTile) reduce(taps []index.Expr, run tapRun) {
	channels := t.channels()
	stepAt := func(position index.Expr) step {
		at := slices.Clone(taps)
		at[t.tile.axis] = position.Div(channels).Plus(run.taps.Low)
		return step{at, position.Mod(channels)}
	}
	// Where neighbouring taps' channels follow each other in memory, one loop covers them all.
	length := run.taps.Len() * channels
	probe := t.Var(t.Input(loop.Begin), 0, length-1)
	if t.isEven(t.v.Args[0], t.leftIndex(run.rows.Low, stepAt(probe)), probe) &&
		t.isEven(t.v.Args[1], t.rightIndex(stepAt(probe), index.Expr{}), probe) {
		t.steps(length, run.rows, stepAt)
		return
	}
	t.Times(run.taps.Len(), func(tap index.Expr) {
		t.steps(channels, run.rows, func(channel index.Expr) step { return stepAt(tap.Times(channels).Add(channel)) })
	})
}

// isEven reports whether an address moves by a constant amount with a variable.
func (t *productTile) isEven(v *ir.Value, at []index.Expr, variable index.Expr) bool {
	place, inMemory := t.Place(v, at)
	return inMemory && place.At.IsLinearIn(variable)
}

// steps emits a loop over part of the reduction, for some of the tile's rows.
func (t *productTile) steps(count int, rows ir.Range, stepAt func(position index.Expr) step) {
	several := func(first index.Expr, count int) {
		var lefts []loop.Reg
		if t.MulAddLane && count == t.Lanes && t.v.DType().IsFloat() && t.lanes > 1 {
			lefts = t.leftVectors(rows, stepAt(first.Add(index.Lanes(count))))
		}
		for i := range count {
			if sums := t.sums[i%len(t.sums)]; lefts != nil {
				t.stepByLane(sums, rows, lefts, i, stepAt(first.Plus(i)))
			} else {
				t.step(sums, rows, stepAt(first.Plus(i)))
			}
		}
	}
	t.Times(count/unrolledSteps, func(trip index.Expr) {
		t.prefetchAhead(stepAt(trip.Times(unrolledSteps)))
		several(trip.Times(unrolledSteps), unrolledSteps)
	})
	several(index.Const(count-count%unrolledSteps), count%unrolledSteps)
}

// step adds one outer product. The side with fewer registers is loaded first, and the other streams past.
func (t *productTile) step(sums [][]loop.Reg, rows ir.Range, at step) {
	lefts, rights := make([]loop.Reg, rows.High), make([]loop.Reg, len(t.vectors))
	add := func(row, i int) {
		if lefts[row] == 0 {
			lefts[row] = t.Value(t.v.Args[0], t.leftIndex(row, at), 1)
		}
		if rights[i] == 0 {
			rights[i] = t.right(at, t.vectors[i])
		}
		accumulate(t.Builder, sums[row][i], lefts[row], rights[i])
	}
	// wazero's broadcast waits for the last value in its register, so it must not follow a product there.
	for row := rows.Low; row < rows.High && rows.Len() < len(rights); row++ {
		lefts[row] = t.Value(t.v.Args[0], t.leftIndex(row, at), 1)
	}
	for n := range rows.Len() * len(rights) {
		if rows.Len() >= len(rights) {
			add(rows.Low+n/len(rights), n%len(rights))
		} else {
			add(rows.Low+n%rows.Len(), n/rows.Len())
		}
	}
}

// leftVectors loads several steps of each row at once, if they lie side by side.
func (t *productTile) leftVectors(rows ir.Range, at step) []loop.Reg {
	place, inMemory := t.Place(t.v.Args[0], t.leftIndex(rows.Low, at))
	if stride, even := place.At.LaneStride(); !inMemory || !even || stride != 1 {
		return nil
	}
	lefts := make([]loop.Reg, rows.High)
	for row := rows.Low; row < rows.High; row++ {
		lefts[row] = t.Value(t.v.Args[0], t.leftIndex(row, at), t.Lanes)
	}
	return lefts
}

func (t *productTile) stepByLane(sums [][]loop.Reg, rows ir.Range, lefts []loop.Reg, lane int, at step) {
	for i, vec := range t.vectors {
		right := t.right(at, vec)
		for row := rows.Low; row < rows.High; row++ {
			sum := sums[row][i]
			t.Emit(loop.Instr{Op: loop.MulAddLane, Dst: sum, Args: [3]loop.Reg{right, lefts[row], sum}, Imm: lane})
		}
	}
}

func (t *productTile) right(at step, vec vector) loop.Reg {
	if t.v.Panel > 0 && vec.lanes > 1 { // a panel is padded, so a whole vector is there to be read
		vec = vector{index.Lanes(t.lanes).Plus(vec.at.Offset), t.lanes}
	}
	return t.Value(t.v.Args[1], t.rightIndex(at, vec.at), vec.lanes)
}

// prefetchAhead fetches, in step with the reduction, this tile's share of the next panel.
func (t *productTile) prefetchAhead(at step) {
	if t.prefetch == nil {
		return
	}
	start, inMemory := t.Place(t.v.Args[1], t.rightIndex(step{taps: make([]index.Expr, len(at.taps))}, index.Expr{}))
	if !inMemory {
		return
	}
	factor := t.v.Factor()
	position := at.channel
	if t.v.Op == ir.Conv {
		position = index.Flatten(append(slices.Clip(at.taps[1:]), at.channel), factor[:len(factor)-1])
	}
	perTrip := ir.CeilDiv(unrolledSteps*t.panel, t.prefetch.of)
	trips := ir.CeilDiv(t.Depth, unrolledSteps)
	start.At = start.At.Plus(t.Depth * t.panel).
		Add(t.prefetch.number.Times(trips * perTrip)).Add(position.Div(unrolledSteps).Times(perTrip))
	for done := 0; done < perTrip; done += cacheLine / start.Elem.Size() {
		t.Prefetch(loop.Place{Base: start.Base, Elem: start.Elem, At: start.At.Plus(done)}, true)
	}
}

// outerIndex returns a row's index in a Dot's result or left side, but for the last dimension.
func (t *productTile) outerIndex(row int) []index.Expr {
	shape, batch := t.v.Shape(), len(t.v.Factor())-2
	return slices.Concat(index.Unflatten(t.matrix, shape[:batch]),
		index.Unflatten(t.tile.position(row)[0], shape[batch:len(shape)-1]))
}

func (t *productTile) leftIndex(row int, at step) []index.Expr {
	if t.v.Op == ir.Dot {
		return append(t.outerIndex(row), at.channel)
	}
	return append(t.tile.input(row, at.taps), t.group.Times(t.channels()).Add(at.channel))
}

func (t *productTile) rightIndex(at step, column index.Expr) []index.Expr {
	outer, depth := []index.Expr{t.group}, append(slices.Clip(at.taps[1:]), at.channel)
	if t.v.Op == ir.Dot {
		outer = index.Unflatten(t.matrix, t.v.Shape()[:len(t.v.Factor())-2])
	}
	switch {
	case t.v.Panel > 0:
		return slices.Concat(outer, []index.Expr{t.panelNumber}, depth, []index.Expr{column})
	case t.v.Op == ir.Dot:
		return slices.Concat(outer, depth, []index.Expr{t.column(column)})
	}
	return append(depth, t.column(column))
}

func (t *productTile) column(withinPanel index.Expr) index.Expr {
	return t.group.Times(t.Columns).Add(t.panelNumber.Times(t.panel)).Add(withinPanel)
}

func (t *productTile) resultIndex(row int, vec vector) []index.Expr {
	if t.v.Op == ir.Dot {
		return append(t.outerIndex(row), t.column(vec.at))
	}
	return append(t.tile.position(row), t.column(vec.at))
}
