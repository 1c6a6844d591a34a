package interp

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// addScaled adds factor times values to sums. The conversion keeps Go from fusing the two steps.
func addScaled[T, Sum number](sums []Sum, factor Sum, values []T) {
	values = values[:len(sums)]
	for i, value := range values {
		sums[i] += Sum(factor * Sum(value)) //nolint:unconvert // rounds the product
	}
}

// addProducts adds the product of a vector and a matrix, whose rows lie stride apart, to sums.
func addProducts[T, Sum number](sums []Sum, vector, matrix []T, stride int) {
	// Three rows a pass save most of the loads and stores of sums.
	for ; len(vector) >= 3; vector = vector[3:] {
		a, b, c := Sum(vector[0]), Sum(vector[1]), Sum(vector[2])
		first, second, third := matrix[:len(sums)], matrix[stride:][:len(sums)], matrix[2*stride:][:len(sums)]
		for i := range sums {
			//nolint:unconvert // rounds the products
			sums[i] += Sum(a*Sum(first[i])) + Sum(b*Sum(second[i])) + Sum(c*Sum(third[i]))
		}
		matrix = matrix[min(3*stride, len(matrix)):]
	}
	for row, factor := range vector {
		addScaled(sums, Sum(factor), matrix[row*stride:])
	}
}

func narrow[T, Sum number](out []T, sums []Sum) {
	for i, sum := range sums {
		out[i] = canonical(T(sum))
	}
}

func (k *typed[T, Sum]) dot(result, x, y *tensor.Tensor) {
	batchRank := len(y.Shape()) - 2
	depth, columns := y.Shape()[batchRank], y.Shape()[batchRank+1]
	rowsPerMatrix := x.Shape()[batchRank : len(x.Shape())-1].Size()
	out, left, right := elements[T](result), elements[T](x), elements[T](y)
	sums := make([]Sum, columns)
	for row := range len(out) / columns {
		clear(sums)
		addProducts(sums, left[row*depth:][:depth], right[row/rowsPerMatrix*depth*columns:], columns)
		narrow(out[row*columns:], sums)
	}
}

func (k *typed[T, Sum]) conv(v *ir.Value, result, x, filter *tensor.Tensor) {
	last := v.Rank() - 1
	space, channels, outputs := x.Shape()[1:last], x.Shape()[last], v.Shape()[last]
	depth, columns := channels/v.Count, outputs/v.Count
	out, image, weights := elements[T](result), elements[T](x), elements[T](filter)
	sums := make([]Sum, outputs)
	var taps []tap
	for position := range tensors.Indices(v.Shape()[:last]) {
		clear(sums)
		taps = windowTaps(taps[:0], v.Window, space, position[1:], tap{input: position[0]})
		for _, tap := range taps {
			pixel, matrix := image[tap.input*channels:], weights[tap.window*depth*outputs:]
			for group := 0; group < v.Count && depth > 0; group++ {
				addProducts(sums[group*columns:][:columns], pixel[group*depth:][:depth], matrix[group*columns:], outputs)
			}
		}
		narrow(out, sums)
		out = out[outputs:]
	}
}

// unpack undoes Builder.Pack on the second argument of a Dot or Conv.
func unpack(v *ir.Value, packed *view) *tensor.Tensor {
	if v.Panel == 0 {
		return packed.dense()
	}
	// Move the panels, and a filter's groups, next to the columns; then drop the padding.
	last := len(packed.shape) - 1
	moved, groups := []int{last - 2}, 1
	if v.Op == ir.Conv {
		moved, groups = []int{0, 1}, v.Count
	}
	others := ir.OtherAxes(last, moved)
	padded := packed.transpose(slices.Concat(others, moved, []int{last})).dense()
	factor, rows := v.Factor(), ir.Pick(packed.shape, others).Size()*groups
	columns := factor[len(factor)-1] / groups
	byRow := &view{base: padded, shape: tensor.Shape{rows, ir.CeilDiv(columns, v.Panel) * v.Panel}}
	return tensors.Reshape(byRow.block(nil, tensor.Shape{rows, columns}).dense(), factor)
}
