package numeric

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Singular values and eigenvalues come from one-sided Jacobi rotations in float64. The method is
// short, accurate, and gives the same bits on every machine. A vector's sign is a matter of choice,
// and may differ from TensorFlow's.

// vectors is a matrix as a list of its columns.
type vectors [][]float64

func newVectors(count, length int) vectors {
	v := make(vectors, count)
	for i := range v {
		v[i] = make([]float64, length)
	}
	return v
}

func innerProduct(x, y []float64) (sum float64) {
	for i := range x {
		sum += float64(x[i] * y[i])
	}
	return sum
}

func norm(x []float64) float64 { return math.Sqrt(innerProduct(x, x)) }

func scaleVector(x []float64, factor float64) {
	for i := range x {
		x[i] *= factor
	}
}

func (v vectors) rotate(i, j int, cos, sin float64) {
	for k, x := range v[i] {
		y := v[j][k]
		v[i][k], v[j][k] = float64(cos*x)-float64(sin*y), float64(sin*x)+float64(cos*y)
	}
}

// orthogonalise rotates pairs of columns until all are orthogonal, and sorts them by falling length.
// It returns their lengths, and the product of the rotations.
func (v vectors) orthogonalise(ctx context.Context) (lengths []float64, rotations vectors) {
	const maxSweeps, precision = 60, 0x1p-51
	rotations = newVectors(len(v), len(v))
	for i := range rotations {
		rotations[i][i] = 1
	}
	for sweep, settled := 0, false; sweep < maxSweeps && !settled; sweep++ {
		settled = true
		for i := range v {
			if err := ctx.Err(); err != nil {
				diag.Throw(err)
			}
			for j := range i {
				first, second, overlap := innerProduct(v[i], v[i]), innerProduct(v[j], v[j]), innerProduct(v[i], v[j])
				if !(math.Abs(overlap) > precision*math.Sqrt(first)*math.Sqrt(second)) {
					continue
				}
				cotangent := (second - first) / (2 * overlap) // of twice the angle
				tan := math.Copysign(1, cotangent) / (math.Abs(cotangent) + math.Sqrt(1+float64(cotangent*cotangent)))
				cos := 1 / math.Sqrt(1+float64(tan*tan))
				v.rotate(i, j, cos, cos*tan)
				rotations.rotate(i, j, cos, cos*tan)
				settled = false
			}
		}
	}
	for _, column := range v {
		lengths = append(lengths, norm(column))
	}
	order := ir.Axes(0, len(v))
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(lengths[j], lengths[i]) })
	copy(v, ir.Pick(v, order))
	return ir.Pick(lengths, order), ir.Pick(rotations, order)
}

// completed extends orthonormal columns to a given number, each time with the unit vector that they cover least.
func (v vectors) completed(count, length int) vectors {
	for len(v) < count {
		covered := make([]float64, length)
		for _, column := range v {
			for i, x := range column {
				covered[i] += float64(x * x)
			}
		}
		next := make([]float64, length)
		next[max(slices.Index(covered, slices.Min(covered)), 0)] = 1
		for _, column := range v {
			overlap := innerProduct(next, column)
			for i, x := range column {
				next[i] -= float64(overlap * x)
			}
		}
		scaleVector(next, 1/norm(next))
		v = append(v, next)
	}
	return v
}

// store writes the columns as one of a batch of row-major matrices.
func (v vectors) store(batch *tensor.Tensor, index int) {
	data := tensors.Data[float64](batch)
	for j, column := range v {
		for i, x := range column {
			data[(index*len(column)+i)*len(v)+j] = x
		}
	}
}

// hostMatrices returns the data of the first input, and float64 outputs of the given shapes.
func hostMatrices(c *row.Call, shapes []tensor.Shape) (data []float64, outputs []*tensor.Tensor) {
	require(c.In(0).DType().IsFloat(), "%s is not supported for %v", c.Op, c.In(0).DType())
	for _, shape := range shapes {
		outputs = append(outputs, tensors.Zeros(tensor.Float64, shape))
	}
	return tensors.Floats(c.In(0)), outputs
}

func inInputType(c *row.Call, outputs []*tensor.Tensor) (results []row.Value) {
	for _, output := range outputs {
		results = append(results, tensors.Cast(output, c.In(0).DType()))
	}
	return results
}

// inferFactors serves an op with several outputs, whose shapes follow from that of a batch of matrices.
func inferFactors(n *row.Inference, shapes func(site row.Site, x tensor.Shape) []tensor.Shape) {
	if x := n.In(0); !x.UnknownRank {
		for i, shape := range shapes(n.Site, x.Shape) {
			n.SetShape(i, shape...)
		}
	}
}

func inferEigen(n *row.Inference) { inferFactors(n, eigenShapes) }
func inferSVD(n *row.Inference)   { inferFactors(n, svdShapes) }

// unusedShape is the shape of an output that the node does not ask for.
var unusedShape = tensor.Shape{}

func eigenShapes(site row.Site, x tensor.Shape) []tensor.Shape {
	require(len(x) >= 2, "the input must hold matrices, but has shape %v", x)
	mergeDims(matrixDims(x, false))
	if !site.Bool("compute_v") {
		return []tensor.Shape{x[:len(x)-1], unusedShape}
	}
	return []tensor.Shape{x[:len(x)-1], x}
}

// hostEigen reads the lower triangle. Shifted to be positive definite, a symmetric matrix has its
// eigenvalues as singular values.
func hostEigen(c *row.Call) []row.Value {
	data, outputs := hostMatrices(c, eigenShapes(c.Site, c.In(0).Shape()))
	size, _ := matrixDims(c.In(0).Shape(), false)
	for index := 0; index*size*size < len(data); index++ {
		matrix, shift := newVectors(size, size), 0.0
		for i, column := range matrix {
			for j := range column {
				column[j] = data[(index*size+max(i, j))*size+min(i, j)]
			}
			shift += innerProduct(column, column)
		}
		shift = math.Sqrt(shift)
		for i := range matrix {
			matrix[i][i] += shift
		}
		lengths, eigenvectors := matrix.orthogonalise(c.Context)
		for i, length := range lengths {
			tensors.Data[float64](outputs[0])[(index+1)*size-1-i] = length - shift
		}
		if slices.Reverse(eigenvectors); c.Bool("compute_v") {
			eigenvectors.store(outputs[1], index)
		}
	}
	return inInputType(c, outputs)
}

func svdShapes(site row.Site, x tensor.Shape) []tensor.Shape {
	require(len(x) >= 2, "the input must hold matrices, but has shape %v", x)
	rows, columns := matrixDims(x, false)
	batch, rank := x[:len(x)-2], min(rows, columns)
	basis := func(length int) tensor.Shape {
		switch {
		case !site.Bool("compute_uv"):
			return unusedShape
		case site.Bool("full_matrices"):
			return shapeOf(batch, []int{length, length})
		}
		return shapeOf(batch, []int{length, rank})
	}
	return []tensor.Shape{shapeOf(batch, []int{rank}), basis(rows), basis(columns)}
}

// hostSVD works on the columns of a tall matrix, and on the rows of a wide one.
func hostSVD(c *row.Call) []row.Value {
	data, outputs := hostMatrices(c, svdShapes(c.Site, c.In(0).Shape()))
	rows, columns := matrixDims(c.In(0).Shape(), false)
	long, short := max(rows, columns), min(rows, columns)
	longBasis, shortBasis, along, across := outputs[1], outputs[2], columns, 1
	if rows < columns {
		longBasis, shortBasis, along, across = outputs[2], outputs[1], 1, columns
	}
	for index := 0; index*rows*columns < len(data); index++ {
		matrix := newVectors(short, long)
		for j, column := range matrix {
			for i := range column {
				column[i] = data[index*rows*columns+i*along+j*across]
			}
		}
		lengths, rotations := matrix.orthogonalise(c.Context)
		copy(tensors.Data[float64](outputs[0])[index*short:], lengths)
		if !c.Bool("compute_uv") {
			continue
		}
		const noise = 0x1p-48 // a column this much shorter than the first has no direction of its own
		rank := 0
		for ; rank < short && lengths[rank] > noise*lengths[0]; rank++ {
			scaleVector(matrix[rank], 1/lengths[rank])
		}
		_, count := matrixDims(longBasis.Shape(), false)
		matrix[:rank].completed(count, long).store(longBasis, index)
		rotations.store(shortBasis, index)
	}
	return inInputType(c, outputs)
}
