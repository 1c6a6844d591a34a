package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// The factorisations here loop over columns. Each step updates the whole matrix under a mask, which
// keeps every shape static and every operation a vector one.

func linearAlgebra() row.Table {
	return row.Table{
		"Cholesky":              {Lower: single(lowerCholesky), Infer: row.SameShape},
		"MatrixTriangularSolve": {Lower: single(triangularSolve)},
		"MatrixSolve":           {Lower: single(matrixSolve), Infer: func(n *row.Inference) { n.CopyShape(0, 1) }},
		"MatrixSolveLs":         {Lower: single(leastSquares)},
		"MatrixInverse":         {Lower: single(matrixInverse), Infer: row.SameShape},
		"MatrixDeterminant":     {Lower: single(determinant)},
		"LogMatrixDeterminant":  {Lower: logDeterminant},
		"Lu":                    {Lower: lowerLU},
		"Qr":                    {Lower: qr},

		"SelfAdjointEigV2": {Host: row.Simple(hostEigen), Why: whyIterative, Infer: inferEigen},
		"Svd":              {Host: row.Simple(hostSVD), Why: whyIterative, Infer: inferSVD},
	}
}

const whyIterative = "it iterates until it converges"

// matrices returns an input of real matrices, in f32 if it is of a half type.
func matrices(b *ir.Builder, n *row.Node, i int) expr {
	x := rankedAtLeast(b, n, i, 2)
	requireFloat(x)
	return x.widen()
}

func squareMatrices(b *ir.Builder, n *row.Node) expr {
	x := matrices(b, n, 0)
	require(x.dim(-1) == x.dim(-2), "the matrices must be square, but the shape is %v", x.Shape())
	return x
}

func (x expr) row(i expr) expr    { return x.layer(x.last()-1, i) }
func (x expr) column(j expr) expr { return x.layer(x.last(), j) }

// rowNumbers and columnNumbers broadcast against x.
func rowNumbers(x expr) expr    { return count32(x.b, x.dim(-2)).expand(1) }
func columnNumbers(x expr) expr { return count32(x.b, x.dim(-1)) }

// identityLike returns an identity matrix of a given size for each matrix of x.
func identityLike(x expr, size int) expr {
	i, j := matrixIndices(x.b, size, size)
	return i.eq(j).to(x.DType()).broadcast(shapeOf(batchShape(x), []int{size, size}))
}

func lowerCholesky(b *ir.Builder, n *row.Node) expr {
	return cholesky(squareMatrices(b, n)).to(n.In(0).DType())
}

// cholesky reads only the lower triangle. It fills that with NaN if a matrix is not positive definite.
func cholesky(x expr) expr {
	factor := repeat(x.dim(-1), []expr{x}, nil, func(j expr, state, _ []expr) []expr {
		rest := state[0]
		column := rest.column(j).div(rest.column(j).row(j).sqrt())
		updated := where(columnNumbers(rest).gt(j), rest.sub(column.mul(flip(column))), rest)
		return []expr{where(columnNumbers(rest).eq(j), column, updated)}
	})[0]
	definite := mainDiagonal(factor).gt(0).reduce(ir.And, x.last()-1).spreadLeading(x.Shape())
	return where(rowNumbers(x).ge(columnNumbers(x)), where(definite, factor, math.NaN()), 0)
}

// solveLower reads only the lower triangle of its matrices.
func solveLower(lower, rhs expr) expr {
	require(rhs.dim(-2) == lower.dim(-1), "cannot solve matrices of shape %v for %v", lower.Shape(), rhs.Shape())
	rhs = rhs.broadcast(shapeOf(ir.BroadcastShape(batchShape(lower), batchShape(rhs)), rhs.Shape()[rhs.last()-1:]))
	return repeat(lower.dim(-1), []expr{rhs}, []expr{lower}, func(j expr, state, fixed []expr) []expr {
		rest, column := state[0], fixed[0].column(j)
		solved, i := rest.row(j).div(column.row(j)), rowNumbers(rest)
		return []expr{where(i.eq(j), solved, where(i.gt(j), rest.sub(column.mul(solved)), rest))}
	})[0]
}

func solveUpper(upper, rhs expr) expr {
	solved := solveLower(upper.reverse(upper.last()-1, upper.last()), rhs.reverse(rhs.last()-1))
	return solved.reverse(solved.last() - 1)
}

func triangularSolve(b *ir.Builder, n *row.Node) expr {
	x, rhs := flipIf(n.Bool("adjoint"), squareMatrices(b, n)), matrices(b, n, 1)
	if n.Bool("lower") != n.Bool("adjoint") {
		return solveLower(x, rhs).to(n.In(0).DType())
	}
	return solveUpper(x, rhs).to(n.In(0).DType())
}

// luFactors is an LU factorisation with partial pivoting.
type luFactors struct {
	packed expr // U, with L below the diagonal; L's own diagonal is all ones
	order  expr // for each row, the row of the input that it came from
	sign   expr // of that permutation
}

func factorLU(x expr) luFactors {
	batch, size := batchShape(x), x.dim(-1)
	order := count32(x.b, size).broadcast(shapeOf(batch, []int{size}))
	state := repeat(size, []expr{x, order, x.with(1).broadcast(batch)}, nil, eliminateColumn)
	return luFactors{packed: state[0], order: state[1], sign: state[2]}
}

func eliminateColumn(j expr, state, _ []expr) []expr {
	x, order, sign := state[0], state[1], state[2]
	rowAxis, rows := x.last()-1, count32(x.b, x.dim(-1))
	sizes := where(rows.ge(j), x.column(j).reshape(order.Shape()...).abs(), -1)
	pivot := firstWhere(sizes.eq(sizes.reduceKeepDims(ir.Max, rowAxis)), rowAxis)
	swap := where(rows.eq(j), pivot.expand(rowAxis), where(rows.eq(pivot.expand(rowAxis)), j, rows))
	x = takeAlong(x, rowAxis, swap)

	column := x.column(j)
	factors := where(column.row(j).eq(0), column, column.div(column.row(j)))
	across := columnNumbers(x)
	below := where(across.gt(j), x.sub(factors.mul(x.row(j))), where(across.eq(j), factors, x))
	x = where(rowNumbers(x).gt(j), below, x)
	return []expr{x, takeAlong(order, rowAxis, swap), where(pivot.eq(j), sign, sign.neg())}
}

func (f luFactors) checkInvertible() {
	check(mainDiagonal(f.packed).abs().gt(0), expr{}, "the matrix is not invertible")
}

func solve(x, rhs expr) expr {
	requireShape("the right-hand side", rhs, ir.WithDim(x.Shape(), x.last(), rhs.dim(-1))...)
	f := factorLU(x)
	f.checkInvertible()
	lower := where(rowNumbers(x).eq(columnNumbers(x)), 1, f.packed)
	return solveUpper(f.packed, solveLower(lower, takeAlong(rhs, x.last()-1, f.order)))
}

func matrixSolve(b *ir.Builder, n *row.Node) expr {
	return solve(flipIf(n.Bool("adjoint"), squareMatrices(b, n)), matrices(b, n, 1)).to(n.In(0).DType())
}

func matrixInverse(b *ir.Builder, n *row.Node) expr {
	x := flipIf(n.Bool("adjoint"), squareMatrices(b, n))
	return solve(x, identityLike(x, x.dim(-1))).to(n.In(0).DType())
}

func lowerLU(b *ir.Builder, n *row.Node) []*ir.Value {
	f := factorLU(squareMatrices(b, n))
	f.checkInvertible()
	return values(f.packed.to(n.In(0).DType()), f.order.to(outputType(n.Site, 1)))
}

// signedLogDeterminant returns the determinant's sign and the logarithm of its size.
func signedLogDeterminant(x expr) (expr, expr) {
	f := factorLU(x)
	pivots := mainDiagonal(f.packed)
	return sign(pivots).reduce(ir.Mul, pivots.last()).mul(f.sign), pivots.abs().log().reduce(ir.Add, pivots.last())
}

func determinant(b *ir.Builder, n *row.Node) expr {
	signs, logSize := signedLogDeterminant(squareMatrices(b, n))
	return signs.mul(logSize.exp()).to(n.In(0).DType())
}

func logDeterminant(b *ir.Builder, n *row.Node) []*ir.Value {
	signs, logSize := signedLogDeterminant(squareMatrices(b, n))
	return values(signs.to(n.In(0).DType()), logSize.to(n.In(0).DType()))
}

// leastSquares solves the normal equations. They square the condition number, so when the node asks
// for the slow and stable way they are solved in f64.
func leastSquares(b *ir.Builder, n *row.Node) expr {
	x, rhs := matrices(b, n, 0), matrices(b, n, 1)
	ridge := scalar(b, n, 2).to(x.DType())
	if !n.Bool("fast") {
		x, rhs = x.to(tensor.Float64), rhs.to(tensor.Float64)
		ridge = x.zero()
	}
	solveGram := func(gram, rhs expr) expr {
		factor := cholesky(gram.add(identityLike(gram, gram.dim(-1)).mul(ridge)))
		check(factor.eq(factor), expr{}, "the matrix does not have full rank; use a regularizer with fast=True")
		return solveUpper(flip(factor), solveLower(factor, rhs))
	}
	if x.dim(-2) >= x.dim(-1) {
		return solveGram(matMul(flip(x), x), matMul(flip(x), rhs)).to(n.In(0).DType())
	}
	return matMul(flip(x), solveGram(matMul(x, flip(x)), rhs)).to(n.In(0).DType())
}

func qr(b *ir.Builder, n *row.Node) []*ir.Value {
	x := matrices(b, n, 0)
	rows, columns := x.dim(-2), x.dim(-1)
	kept := min(rows, columns)
	state := repeat(kept, []expr{x, zeros(b, x.DType(), ir.WithDim(x.Shape(), x.last(), kept))}, nil, reflectColumn)
	if n.Bool("full_matrices") {
		kept = rows
	}
	r := where(rowNumbers(x).le(columnNumbers(x)), state[0], 0).slice(x.last()-1, 0, kept)
	i, j := matrixIndices(b, rows, kept)
	q := i.eq(j).to(x.DType()).broadcast(ir.WithDim(x.Shape(), x.last(), kept))
	lastFirst := state[1].reverse(x.last())
	q = repeat(min(rows, columns), []expr{q}, []expr{lastFirst}, func(j expr, state, mirrors []expr) []expr {
		return []expr{reflect(state[0], mirrors[0].column(j))}
	})[0]
	return values(q.to(n.In(0).DType()), r.to(n.In(0).DType()))
}

// reflectColumn clears a column below the diagonal with a Householder mirror, and records the mirror.
func reflectColumn(j expr, state, _ []expr) []expr {
	x, rowAxis := state[0], state[0].last()-1
	column, i := x.column(j), rowNumbers(x)
	head, tail := column.row(j), where(i.gt(j), column, 0)
	tailSquares := tail.square().reduceKeepDims(ir.Add, rowAxis)
	length := head.square().add(tailSquares).sqrt()
	lead := where(head.ge(0), head.add(length), head.sub(length))
	normal := where(i.eq(j), lead, tail).mul(lead.square().add(tailSquares).rsqrt())
	normal = where(tailSquares.eq(0), 0, normal)
	return []expr{reflect(x, normal), state[1].withLayer(x.last(), j, normal)}
}

// reflect mirrors each column of x in the plane with a given unit normal. A normal of zero does nothing.
func reflect(x, normal expr) expr {
	return x.sub(normal.mul(normal.mul(x).reduceKeepDims(ir.Add, x.last()-1).mul(2)))
}
