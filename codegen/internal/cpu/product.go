package cpu

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/element"
	"github.com/kiln-aot/kiln/codegen/internal/index"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/tensor"
)

// product is a Dot or Conv, cut into tiles of a few rows by one panel of columns. A tile's sums stay in
// registers for the whole reduction and go straight through the epilogue, so the left side is read
// where it lies, with no packed or im2col copy, and the result is written once.
type product struct {
	machine.Product
	v      *ir.Value
	slider *slider
	lanes  int
	panel  int // columns
	panels int // in a group
	// prefetchesResults is set for a result too large to be in the cache, where each tile would wait for its lines.
	prefetchesResults bool
}

func productSchedule(e *element.Emitter, model *machine.Model) schedule {
	v := e.Domain
	p := &product{Product: machine.ProductOf(v), v: v, lanes: e.LanesFor(v), panel: v.Panel}
	if p.panel == 0 {
		p.panel = model.Panel(v.DType(), p.Rows, p.Columns)
	}
	p.prefetchesResults = p.Rows > 1 && e.Body.Results[0].Type.Bytes() > model.L2
	p.panels = ir.CeilDiv(p.Columns, p.panel)
	mostRows := model.TileRows(p.panel / p.lanes)
	if last := v.Rank() - 1; v.Op == ir.Conv {
		window := slices.Concat([]ir.WindowDim{unmoving}, v.Window)
		p.slider = newSlider(window, v.Args[0].Shape()[:last], v.Shape()[:last], mostRows)
	} else {
		p.slider = newSlider([]ir.WindowDim{unmoving}, tensor.Shape{p.Rows}, tensor.Shape{p.Rows}, mostRows)
	}
	var s schedule
	if p.factorStaysCached(model) {
		s = p.byRows()
	} else {
		s = p.byPanels(model)
	}
	steps := float64(p.Matrices * p.Lines * p.Groups * p.Depth)
	s.cycles = float64(steps*model.ProductCycles(v.DType(), p.Rows, p.Columns, p.panel)) + 1
	return s
}

// factorStaysCached reports whether the right side is small enough, and used often enough, to be read
// again in full for each tile of rows.
func (p *product) factorStaysCached(model *machine.Model) bool {
	bytes := p.Depth * p.Groups * p.Columns * p.v.DType().Size()
	tiles, panels := p.slider.tiles(), p.Groups*p.panels
	return panels == 1 || bytes <= model.L1/2 && tiles >= panels || bytes <= model.L2/4 && tiles >= 8*panels
}

// byRows makes a unit of each tile of rows, with all its panels.
func (p *product) byRows() schedule {
	tiles := p.slider.tiles()
	return schedule{units: p.Matrices * tiles, emit: func(e *element.Emitter, unit index.Expr) {
		p.slider.visit(e, unit.Mod(tiles), func(rows tile) {
			t := productTile{Emitter: e, product: p, tile: rows, matrix: unit.Div(tiles)}
			e.Times(p.Groups, func(group index.Expr) {
				whole := p.Columns / p.panel
				e.Times(whole, func(panel index.Expr) { t.emit(group, panel, p.panel) })
				if rest := p.Columns % p.panel; rest != 0 {
					t.emit(group, index.Const(whole), rest)
				}
			})
		})
	}}
}

// byPanels makes a unit of each panel, with a block of rows that fits the cache. Each panel comes from
// far away once, so the tiles that use one share the work of prefetching the next.
func (p *product) byPanels(model *machine.Model) schedule {
	// A block reads every panel again, which takes a few dozen rows to pay for.
	const leastTiles = 24
	tiles, panels := p.slider.tiles(), p.Groups*p.panels
	bytesPerTile := max(1, p.v.Args[0].Type.Bytes()/(p.Matrices*tiles))
	blocks := max(1, tiles/max(leastTiles, model.L2/2/bytesPerTile))
	tilesPerBlock := ir.CeilDiv(tiles, blocks)
	grid := []int{p.Matrices, ir.CeilDiv(tiles, tilesPerBlock), p.Groups, p.panels}
	return schedule{units: grid[0] * grid[1] * panels, emit: func(e *element.Emitter, unit index.Expr) {
		at := index.Unflatten(unit, grid)
		first := at[1].Times(tilesPerBlock)
		count := e.Min(first.Times(-1).Plus(tiles), index.Const(tilesPerBlock))
		emitPanel := func(columns int) func(panel index.Expr) {
			return func(panel index.Expr) {
				e.ForStep(index.Const(0), count, 1, func(i index.Expr) {
					p.slider.visit(e, first.Add(i), func(rows tile) {
						t := productTile{Emitter: e, product: p, tile: rows, matrix: at[0]}
						if p.v.Panel > 0 && tilesPerBlock > 1 {
							t.prefetch = &share{i, tilesPerBlock}
						}
						t.emit(at[2], panel, columns)
					})
				})
			}
		}
		whole := p.Columns / p.panel
		e.IfWithin(at[3], 0, whole, emitPanel(p.panel))
		e.IfWithin(at[3], whole, p.panels, emitPanel(p.Columns%p.panel))
	}}
}

// share is one of several equal parts.
type share struct {
	number index.Expr
	of     int
}
