package numeric

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// TensorFlow's recorded answers cover the values. The vectors' signs are free, so these tests check
// what defines them instead.

// lowRank returns a random matrix of at most a given rank. It is symmetric if it is square.
func lowRank(rows, columns, rank int) *tensor.Tensor {
	random, data := rand.New(rand.NewPCG(1, 2)), make([]float64, rows*columns)
	for range rank {
		factor, weight := make([]float64, max(rows, columns)), random.NormFloat64()
		for i := range factor {
			factor[i] = random.NormFloat64()
		}
		for i := range data {
			data[i] += weight * factor[i/columns] * factor[i%columns]
		}
	}
	return tensor.Of(data, rows, columns)
}

func element(matrix row.Value, i, j int) float64 {
	t := matrix.(*tensor.Tensor)
	return tensors.Data[float64](t)[i*t.Shape()[1]+j]
}

// assertFactors checks that left and right have orthonormal columns, and that x = left·diag(scales)·rightᵀ.
func assertFactors(t *testing.T, x *tensor.Tensor, scales, left, right row.Value) {
	t.Helper()
	const tolerance = 1e-12
	for _, basis := range []row.Value{left, right} {
		shape := basis.(*tensor.Tensor).Shape()
		for pair := range tensors.Indices(tensor.Shape{shape[1], shape[1]}) {
			overlap := 0.0
			for i := range shape[0] {
				overlap += element(basis, i, pair[0]) * element(basis, i, pair[1])
			}
			if pair[0] == pair[1] {
				overlap--
			}
			assert.InDelta(t, 0, overlap, tolerance, "columns %v", pair)
		}
	}
	for at := range tensors.Indices(x.Shape()) {
		sum := 0.0
		for k, scale := range tensors.Data[float64](scales.(*tensor.Tensor)) {
			sum += element(left, at[0], k) * scale * element(right, at[1], k)
		}
		assert.InDelta(t, element(x, at[0], at[1]), sum, tolerance, "element %v", at)
	}
}

func hostCall(t *testing.T, attrs graph.Attrs, x *tensor.Tensor) *row.Call {
	return &row.Call{Site: row.Site{Attrs: attrs}, Inputs: []row.Value{x}, Env: &row.Env{Context: t.Context()}}
}

func TestSingularVectorsRebuildTheMatrix(t *testing.T) {
	for _, size := range [][3]int{{5, 3, 3}, {3, 6, 3}, {4, 4, 4}, {6, 4, 2}, {3, 5, 1}, {3, 2, 0}, {1, 1, 1}} {
		for _, full := range []bool{false, true} {
			t.Run(fmt.Sprint(size, full), func(t *testing.T) {
				x := lowRank(size[0], size[1], size[2])
				outputs := hostSVD(hostCall(t, graph.Attrs{"compute_uv": true, "full_matrices": full}, x))
				assertFactors(t, x, outputs[0], outputs[1], outputs[2])
			})
		}
	}
}

func TestEigenvectorsRebuildTheMatrix(t *testing.T) {
	opposite := tensor.Of([]float64{0, 1, 1, 0}, 2, 2) // its eigenvalues have one size and both signs
	for _, x := range []*tensor.Tensor{lowRank(6, 6, 6), lowRank(5, 5, 1), lowRank(3, 3, 0), lowRank(1, 1, 1), opposite} {
		outputs := hostEigen(hostCall(t, graph.Attrs{"compute_v": true}, x))
		assertFactors(t, x, outputs[0], outputs[1], outputs[1])
	}
}
