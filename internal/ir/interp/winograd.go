package interp

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/winograd"
	"github.com/kiln-aot/kiln/tensor"
)

// eachTile calls visit for each channel of each tile, with functions that find the tile's elements.
// A pixel outside the image has the position outOfRange.
func eachTile(image, tiles tensor.Shape, step int, low []int, visit func(pixel, point func(y, x int) int)) {
	imageStrides, tileStrides := tensors.Strides(image), tensors.Strides(tiles)
	for at := range tensors.Indices(ir.Pick(tiles, []int{0, 1, 2, 4})) {
		pixel := func(y, x int) int {
			y, x = y+at[1]*step-low[0], x+at[2]*step-low[1]
			if y < 0 || y >= image[1] || x < 0 || x >= image[2] {
				return outOfRange
			}
			return at[0]*imageStrides[0] + y*imageStrides[1] + x*imageStrides[2] + at[3]
		}
		visit(pixel, func(y, x int) int {
			return at[0]*tileStrides[0] + at[1]*tileStrides[1] + at[2]*tileStrides[2] + (y*(step+2)+x)*tileStrides[3] + at[3]
		})
	}
}

// transformSquare reads a square, applies a transform along both axes, and writes the result.
func transformSquare(size int, transform func(winograd.Arith[float64], []float64) []float64,
	from []float32, source func(y, x int) int, to []float32, target func(y, x int) int,
) {
	rows := make([][]float64, size)
	for y := range rows {
		row := make([]float64, size)
		for x := range row {
			if at := source(y, x); at != outOfRange {
				row[x] = float64(from[at])
			}
		}
		rows[y] = transform(winograd.Numbers{}, row)
	}
	for x := range rows[0] {
		column := make([]float64, size)
		for y := range column {
			column[y] = rows[y][x]
		}
		for y, value := range transform(winograd.Numbers{}, column) {
			if at := target(y, x); at != outOfRange {
				to[at] = canonical(float32(value))
			}
		}
	}
}

func winogradIn(v *ir.Value, image *tensor.Tensor) *tensor.Tensor {
	result := tensors.Zeros(tensor.Float32, v.Shape())
	eachTile(image.Shape(), v.Shape(), v.Count, v.Low, func(pixel, point func(y, x int) int) {
		transformSquare(v.Count+2, winograd.Input, elements[float32](image), pixel, elements[float32](result), point)
	})
	return result
}

func winogradOut(v *ir.Value, tiles *tensor.Tensor) *tensor.Tensor {
	result := tensors.Zeros(tensor.Float32, v.Shape())
	eachTile(v.Shape(), tiles.Shape(), v.Count, []int{0, 0}, func(pixel, point func(y, x int) int) {
		transformSquare(v.Count+2, winograd.Output, elements[float32](tiles), point, elements[float32](result), pixel)
	})
	return result
}
