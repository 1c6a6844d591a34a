package cpu

import (
	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/winograd"
)

// winogradSchedule transforms one tile at a time, a vector of channels at a time. Tiles that cross the
// image's edge get code of their own.
func winogradSchedule(e *element.Emitter) schedule {
	v := e.Domain
	image, tiles, low, pixels := v.Args[0].Shape(), v.Shape(), v.Low, v.Count+2
	if v.Op == ir.WinogradOut {
		image, tiles, low, pixels = tiles, image, []int{0, 0}, v.Count
	}
	// eachKind splits the tiles along one axis by which of their pixels are inside the image.
	eachKind := func(e *element.Emitter, tile []index.Expr, axis int, body func(number index.Expr, inside ir.Range)) {
		inside := func(number int) ir.Range {
			start := number*v.Count - low[axis-1]
			return ir.Range{Low: max(-start, 0), High: min(image[axis]-start, pixels)}
		}
		for first, end := 0, 1; first < tiles[axis]; first, end = end, end+1 {
			for end < tiles[axis] && inside(end) == inside(first) {
				end++
			}
			e.IfWithin(tile[axis], first, end, func(number index.Expr) { body(number, inside(first)) })
		}
	}
	run := sweep{length: image[3], lanes: e.Lanes, unroll: 1}
	const cyclesPerPoint = 2.5
	cycles := cyclesPerPoint * float64(tiles.Size()) / float64(e.Lanes)
	return schedule{units: tiles[:3].Size(), cycles: cycles, emit: func(e *element.Emitter, unit index.Expr) {
		tile := index.Unflatten(unit, tiles[:3])
		eachKind(e, tile, 1, func(y index.Expr, rows ir.Range) {
			eachKind(e, tile, 2, func(x index.Expr, columns ir.Range) {
				run.all(e, func(channel index.Expr, lanes, _ int) {
					t := winogradTile{e, []index.Expr{tile[0], y, x}, channel, lanes, low, rows, columns}
					if v.Op == ir.WinogradIn {
						t.transformInput()
					} else {
						t.transformOutput()
					}
				})
			})
		})
	}}
}

type winogradTile struct {
	*element.Emitter
	tile          []index.Expr
	channel       index.Expr
	lanes         int
	low           []int
	rows, columns ir.Range // the pixels inside the image
}

func (t winogradTile) size() int { return t.Domain.Count + 2 }

func (t winogradTile) pixel(y, x int) []index.Expr {
	step := t.Domain.Count
	return []index.Expr{
		t.tile[0], t.tile[1].Times(step).Plus(y - t.low[0]), t.tile[2].Times(step).Plus(x - t.low[1]), t.channel,
	}
}

func (t winogradTile) point(y, x int) []index.Expr {
	return []index.Expr{t.tile[0], t.tile[1], t.tile[2], index.Const(y*t.size() + x), t.channel}
}

// square reads a square, applies a transform down its columns and then along its rows, and writes it.
func (t winogradTile) square(transform func(winograd.Arith[loop.Reg], []loop.Reg) []loop.Reg,
	read func(y, x int) loop.Reg, write func(y, x int, value loop.Reg),
) {
	m := sparseArith{t.Builder}
	columns := make([][]loop.Reg, t.size())
	for x := range columns {
		column := make([]loop.Reg, t.size())
		for y := range column {
			column[y] = read(y, x)
		}
		columns[x] = transform(m, column)
	}
	t.SharingLoads(func() {
		for y := range columns[0] {
			row := make([]loop.Reg, t.size())
			for x := range row {
				row[x] = columns[x][y]
			}
			values := transform(m, row)
			t.Interleave(len(values), chains, func(x int) { write(y, x, m.orZero(values[x])) })
		}
	})
}

func (t winogradTile) inside(y, x int) bool {
	return t.rows.Low <= y && y < t.rows.High && t.columns.Low <= x && x < t.columns.High
}

func (t winogradTile) transformInput() {
	read := func(y, x int) loop.Reg {
		if !t.inside(y, x) {
			return 0
		}
		return t.Value(t.Domain.Args[0], t.pixel(y, x), t.lanes)
	}
	t.square(winograd.Input, read, func(y, x int, value loop.Reg) { t.Complete(t.point(y, x), t.lanes, value) })
}

func (t winogradTile) transformOutput() {
	read := func(y, x int) loop.Reg { return t.Value(t.Domain.Args[0], t.point(y, x), t.lanes) }
	t.square(winograd.Output, read, func(y, x int, value loop.Reg) {
		if t.inside(y, x) {
			t.Complete(t.pixel(y, x), t.lanes, value)
		}
	})
}

// sparseArith generates the transforms. The register 0 stands for padding, which costs nothing.
type sparseArith struct{ b *loop.Builder }

func (m sparseArith) orZero(x loop.Reg) loop.Reg {
	if x == 0 {
		return m.b.Float(loop.F32, 0)
	}
	return x
}

func (m sparseArith) Add(x, y loop.Reg) loop.Reg {
	if x == 0 || y == 0 {
		return x | y
	}
	return m.b.Op(loop.Add, x, y)
}

func (m sparseArith) Sub(x, y loop.Reg) loop.Reg {
	if y == 0 {
		return x
	}
	return m.b.Op(loop.Sub, m.orZero(x), y)
}

func (m sparseArith) Scale(factor float64, x loop.Reg) loop.Reg { return m.ScaleAdd(factor, x, 0) }

func (m sparseArith) ScaleAdd(factor float64, x, y loop.Reg) loop.Reg {
	switch {
	case x == 0:
		return y
	case y == 0:
		return m.b.Op(loop.Mul, x, m.b.Float(loop.F32, factor))
	}
	return m.b.Op(loop.MulAdd, x, m.b.Float(loop.F32, factor), y)
}
