package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// slider cuts the positions of a sliding window into tiles along one dimension. Padding is never read:
// tiles at the ends of that dimension get code of their own, and the other dimensions' taps are
// limited at run time.
type slider struct {
	window           []ir.WindowDim
	sizes, positions tensor.Shape // of the input and of the result
	axis             int
	tilesPerLine     int
	kinds            []tileKind
}

// tileKind is a run of neighbouring tiles that share their code.
type tileKind struct {
	tiles    ir.Range
	firstRow int
	rows     int
	taps     []tapRun
}

// tapRun is neighbouring taps that fall inside the input for the same rows of a tile.
type tapRun struct{ taps, rows ir.Range }

func newSlider(window []ir.WindowDim, sizes, positions tensor.Shape, mostRows int) *slider {
	s := &slider{window: window, sizes: sizes, positions: positions, axis: machine.RowAxis(window, positions)}
	length := positions[s.axis]
	s.tilesPerLine = ir.CeilDiv(length, mostRows)
	for tile, row := 0, 0; tile < s.tilesPerLine; tile++ {
		rows := length / s.tilesPerLine
		if tile < length%s.tilesPerLine {
			rows++
		}
		taps := tapRuns(window[s.axis], sizes[s.axis], row, rows)
		if last := len(s.kinds) - 1; last >= 0 && s.kinds[last].rows == rows && slices.Equal(s.kinds[last].taps, taps) {
			s.kinds[last].tiles.High++
		} else {
			s.kinds = append(s.kinds, tileKind{ir.Range{Low: tile, High: tile + 1}, row, rows, taps})
		}
		row += rows
	}
	return s
}

func tapRuns(w ir.WindowDim, size, firstRow, rows int) (runs []tapRun) {
	start := firstRow*w.Stride - w.Low
	if start >= 0 && start+(rows-1)*w.Stride+w.Span() <= size {
		return []tapRun{{ir.Range{High: w.Size}, ir.Range{High: rows}}}
	}
	for tap := range w.Size {
		at := start + tap*w.Dilation
		inside := ir.Range{Low: ir.CeilDiv(max(-at, 0), w.Stride), High: min(rows, ir.CeilDiv(max(size-at, 0), w.Stride))}
		switch last := len(runs) - 1; {
		case inside.Len() == 0:
		case last >= 0 && runs[last].rows == inside && runs[last].taps.High == tap:
			runs[last].taps.High++
		default:
			runs = append(runs, tapRun{ir.Range{Low: tap, High: tap + 1}, inside})
		}
	}
	return runs
}

// tiles returns how many tiles there are.
func (s *slider) tiles() int { return s.positions.Size() / s.positions[s.axis] * s.tilesPerLine }

// tile is one tile, whose kind is known.
type tile struct {
	*tileKind
	*slider
	first []index.Expr // the position of its first row
}

// visit emits body for each kind that a tile may be.
func (s *slider) visit(e *element.Emitter, number index.Expr, body func(t tile)) {
	grid := index.Unflatten(number, ir.WithDim(s.positions, s.axis, s.tilesPerLine))
	for i := range s.kinds {
		kind := &s.kinds[i]
		e.IfWithin(grid[s.axis], kind.tiles.Low, kind.tiles.High, func(along index.Expr) {
			first := slices.Clone(grid)
			first[s.axis] = along.Plus(-kind.tiles.Low).Times(kind.rows).Plus(kind.firstRow)
			body(tile{kind, s, first})
		})
	}
}

// position returns the position of one of the tile's rows.
func (t tile) position(row int) []index.Expr {
	position := slices.Clone(t.first)
	position[t.axis] = position[t.axis].Plus(row)
	return position
}

// input returns the index of the input under some taps for one of the tile's rows.
func (t tile) input(row int, taps []index.Expr) []index.Expr {
	at := t.position(row)
	for axis, w := range t.window {
		at[axis] = at[axis].Times(w.Stride).Add(taps[axis].Times(w.Dilation)).Plus(-w.Low)
	}
	return at
}

// eachTapLine loops over the taps, inside the input, of every dimension but the tile's own. body may
// set that dimension's entry in taps.
func (t tile) eachTapLine(e *element.Emitter, body func(taps []index.Expr)) {
	taps := make([]index.Expr, len(t.window))
	var nest func(axis int)
	nest = func(axis int) {
		switch axis {
		case len(t.window):
			body(taps)
		case t.axis:
			nest(axis + 1)
		default:
			w := t.window[axis]
			// tapsBefore counts the taps that lie before a position of the input.
			tapsBefore := func(position int) index.Expr {
				return t.first[axis].Times(-w.Stride).Plus(position + w.Low + w.Dilation - 1).Div(w.Dilation)
			}
			e.For(e.Max(tapsBefore(0), index.Const(0)), e.Min(tapsBefore(t.sizes[axis]), index.Const(w.Size)),
				func(tap index.Expr) {
					taps[axis] = tap
					nest(axis + 1)
				})
		}
	}
	nest(0)
}

// unmoving is the window along a dimension that it doesn't slide along.
var unmoving = ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}
