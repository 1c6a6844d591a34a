package ptxsim

import (
	"math"

	"github.com/kiln-aot/kiln/internal/diag"
)

// A warp holds a matrix in tiles of 8 rows of 16 bytes, one register for each. Four neighbouring threads
// hold a row: thread 4*r + q has bytes 4*q to 4*q + 3 of row r.

func (d *decoder) wholeWarp() {
	d.require("sync")
	d.require("aligned")
	d.partners = func(*warp, laneSet) laneSet { return allLanes }
}

// loadMatrix loads tiles of 16-bit elements. Thread 8*i + r points to row r of tile i.
func loadMatrix(d *decoder) operation {
	d.wholeWarp()
	d.require("m8n8")
	d.require("b16")
	in, _ := choose(d, spaces)
	transposes := d.flag("trans")
	to := d.results(mustChoose(d, map[string]int{"x1": 1, "x2": 2, "x4": 4}, "number of matrices"))
	from, pointing := d.pointer(in), laneSet(lowBits(8*len(to)))
	return func(w *warp, _ laneSet) {
		addresses := w.addresses(from, pointing)
		for i, tile := range to {
			var rows [8]struct {
				buffer *buffer
				offset int
			}
			for r := range rows {
				w.lane = 8*i + r
				rows[r].buffer, rows[r].offset = w.locate(from.space, addresses[w.lane], 16, 16)
				if rows[r].buffer.space != sharedSpace {
					diag.Throwf("%s is not shared memory", rows[r].buffer.name)
				}
			}
			out := w.at(tile.slot)
			out.defined = allLanes
			for lane := range warpSize {
				w.lane, out.values[lane] = lane, 0
				for half := range 2 {
					row, column := lane/4, lane%4*2+half
					if transposes {
						row, column = column, row
					}
					b, offset := rows[row].buffer, rows[row].offset+2*column
					value, defined := w.read(b, offset, 2)
					out.values[lane] |= value << (16 * half)
					out.defined &^= pick(defined, 0, only(lane))
					if column%2 == 0 { // for the whole word, which spares the history a cell for each byte
						w.recordRead(b, offset, 4, plainAccess)
					}
				}
			}
		}
		w.Report.count(sharedSpace, &addresses, pointing, 16)
	}
}

// factor is an operand of mma. Both have the summed dimension along their rows here.
type factor struct {
	values    [16][16]float64
	undefined [16]bool // by row
}

// gather reads tiles that go down the rows first, and then along them.
func (f *factor) gather(w *warp, tiles []slot, rows int, element *format) {
	perRegister := 32 / element.width
	for i, tile := range tiles {
		r := w.at(tile)
		firstRow, firstColumn := i%(rows/8)*8, i/(rows/8)*4*perRegister
		for lane, bits := range &r.values {
			row, column := firstRow+lane/4, firstColumn+lane%4*perRegister
			for j := range perRegister {
				f.values[row][column+j] = element.decode(bits >> (j * element.width))
			}
			f.undefined[row] = f.undefined[row] || !r.defined.has(lane)
		}
	}
}

// multiplyMatrices is mma for 16×8 results in float32. Thread 4*r + q holds the results in columns 2*q and
// 2*q + 1 of row r, and then of row r + 8.
func multiplyMatrices(d *decoder) operation {
	d.wholeWarp()
	d.require("row")
	d.require("col")
	depth := mustChoose(d, map[string]int{"m16n8k4": 4, "m16n8k8": 8, "m16n8k16": 16}, "shape")
	resultType, leftType, rightType, addendType := d.dtype(), d.dtype(), d.dtype(), d.dtype()
	element := leftType.format
	tileColumns := 128 / leftType.width
	tiles := depth / tileColumns
	if resultType.format != f32 || addendType.format != f32 || leftType != rightType ||
		element != tf32 && element != f16 && element != bf16 || tiles != 1 && tiles != 2 {
		diag.Throwf("the simulator lacks this combination of shape and types")
	}
	to, left, right := d.results(4), d.sources(u32Type, 2*tiles), d.sources(u32Type, tiles)
	addends := d.sources(addendType, 4)
	return func(w *warp, _ laneSet) {
		var a, b factor
		a.gather(w, left, 16, element)
		b.gather(w, right, 8, element)
		var results [4]register
		for i := range results {
			results[i] = *w.at(addends[i])
			for lane := range warpSize {
				row, column := lane/4+i/2*8, lane%4*2+i%2
				total := f32.decode(results[i].values[lane])
				for k, x := range a.values[row][:depth] {
					total += x * b.values[column][k]
				}
				results[i].values[lane] = truncated(total)
				results[i].defined &^= pick(a.undefined[row] || b.undefined[column], only(lane), 0)
			}
		}
		for i, result := range to {
			*w.at(result.slot) = results[i]
		}
	}
}

// truncated rounds a sum toward zero. PTX leaves the rounding of mma open, and this is the less accurate choice.
func truncated(x float64) uint64 {
	nearest := float64(float32(x))
	if math.Abs(nearest) > math.Abs(x) && !math.IsInf(nearest, 0) {
		return f32.encode(nearest) - 1
	}
	return f32.encode(nearest)
}
