package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func products() row.Table {
	return row.Table{
		"MatMul":        matrixProduct("transpose_a", "transpose_b"),
		"SparseMatMul":  matrixProduct("transpose_a", "transpose_b"),
		"BatchMatMul":   matrixProduct("adj_x", "adj_y"),
		"BatchMatMulV2": matrixProduct("adj_x", "adj_y"),
		"BatchMatMulV3": matrixProduct("adj_x", "adj_y"),
		"Einsum":        einsumRow(),
		"XlaEinsum":     einsumRow(),
	}
}

func einsumRow() row.Row {
	return whenComplex(row.Row{Lower: single(lowerEinsum), Infer: inferEinsum}, complexEinsum)
}

// matrixProduct defines a product whose factors are flipped as two attributes say. Only the batched
// ops, which name them adj_x and adj_y, take more than matrices, and they conjugate as they flip.
func matrixProduct(flipLeft, flipRight string) row.Row {
	batched := flipLeft == "adj_x"
	multiply := func(site row.Site, x, y expr) expr {
		require(batched && min(x.Rank(), y.Rank()) >= 2 || x.Rank() == 2 && y.Rank() == 2,
			"cannot multiply tensors of shapes %v and %v as matrices", x.Shape(), y.Shape())
		return matMul(flipIf(site.Bool(flipLeft), x), flipIf(site.Bool(flipRight), y))
	}
	onReal := func(b *ir.Builder, n *row.Node) expr {
		dtype := outputType(n.Site, 0)
		wide := wideType(dtype)
		return multiply(n.Site, input(b, n, 0).to(wide), input(b, n, 1).to(wide)).to(dtype)
	}
	onComplex := func(b *ir.Builder, n *row.Node) complexExpr {
		factors := []complexExpr{complexInput(b, n, 0), complexInput(b, n, 1)}
		for i, flip := range []string{flipLeft, flipRight} {
			if batched && n.Bool(flip) {
				factors[i] = factors[i].conj()
			}
		}
		return factors[0].bilinear(factors[1], func(x, y expr) expr { return multiply(n.Site, x, y) })
	}
	infer := func(n *row.Inference) {
		x, y := n.In(0).Shape, n.In(1).Shape
		if !batched {
			x, y = dimsOfRank(n.In(0), 2), dimsOfRank(n.In(1), 2)
		}
		if min(len(x), len(y)) >= 2 {
			rows, _ := matrixDims(x, n.Bool(flipLeft))
			_, columns := matrixDims(y, n.Bool(flipRight))
			n.SetShape(0, append(broadcastDims(x[:len(x)-2], y[:len(y)-2]), rows, columns)...)
		}
	}
	return whenComplex(row.Row{Lower: single(onReal), Infer: infer}, onComplex)
}

// matrixDims returns the last two dimensions.
func matrixDims(shape tensor.Shape, flipped bool) (rows, columns int) {
	rows, columns = shape[len(shape)-2], shape[len(shape)-1]
	if flipped {
		return columns, rows
	}
	return rows, columns
}

// flip swaps the last two dimensions.
func flip(x expr) expr { return x.moveAxis(x.last(), x.last()-1) }

func flipIf(flipped bool, x expr) expr {
	if flipped {
		return flip(x)
	}
	return x
}

// batchShape returns the dimensions before the last two.
func batchShape(x expr) tensor.Shape { return x.Shape()[:x.Rank()-2] }

// matMul multiplies batches of matrices that broadcast against each other.
func matMul(x, y expr) expr {
	require(x.dim(-1) == y.dim(-2), "cannot multiply matrices of shapes %v and %v", x.Shape(), y.Shape())
	batch := ir.BroadcastShape(batchShape(x), batchShape(y))
	// The last batch dimensions along which y stays the same count as rows of x, so y isn't repeated.
	own := shapeOf(repeated(1, len(batch)-len(batchShape(y))), batchShape(y))
	for len(own) > 0 && own[len(own)-1] == 1 {
		own = own[:len(own)-1]
	}
	matrix := y.Shape()[y.Rank()-2:]
	right := y.reshape(shapeOf(own, matrix)...).broadcast(shapeOf(batch[:len(own)], matrix))
	return x.broadcast(shapeOf(batch, x.Shape()[x.Rank()-2:])).dot(right)
}
