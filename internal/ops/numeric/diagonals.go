package numeric

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func diagonals() row.Table {
	return row.Table{
		"Diag":     {Lower: single(diagonalOf), Complex: row.Linear},
		"DiagPart": {Lower: single(diagPart), Complex: row.Linear},

		"MatrixDiag":       {Lower: single(matrixDiag), Complex: row.Linear},
		"MatrixDiagV2":     {Lower: single(matrixDiag), Complex: row.Linear},
		"MatrixDiagV3":     {Lower: single(matrixDiag), Complex: row.Linear},
		"MatrixDiagPart":   {Lower: single(matrixDiagPart), Complex: row.Linear},
		"MatrixDiagPartV2": {Lower: single(matrixDiagPart), Complex: row.Linear},
		"MatrixDiagPartV3": {Lower: single(matrixDiagPart), Complex: row.Linear},
		"MatrixSetDiag":    {Lower: single(matrixSetDiag), Complex: row.Linear, Infer: row.SameShape},
		"MatrixSetDiagV2":  {Lower: single(matrixSetDiag), Complex: row.Linear, Infer: row.SameShape},
		"MatrixSetDiagV3":  {Lower: single(matrixSetDiag), Complex: row.Linear, Infer: row.SameShape},
		"MatrixBandPart":   {Lower: single(bandPart), Complex: row.Linear, Infer: row.SameShape},
	}
}

// matrixIndices returns the row and the column of each element of a matrix.
func matrixIndices(b *ir.Builder, rows, columns int) (i, j expr) {
	shape := tensor.Shape{rows, columns}
	return iota32(b, shape, 0), iota32(b, shape, 1)
}

// mainDiagonal returns the diagonal of each of a batch of matrices.
func mainDiagonal(x expr) expr {
	i := count32(x.b, min(x.dim(-2), x.dim(-1)))
	return x.take(x.last()-1, i, i)
}

func diagonalOf(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 1)
	i, j := matrixIndices(b, x.Size(), x.Size())
	return where(i.eq(j), x.reshape(x.Size()), x.zero()).reshape(shapeOf(x.Shape(), x.Shape())...)
}

func diagPart(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 2)
	half := x.Shape()[:x.Rank()/2]
	requireShape("the input", x, shapeOf(half, half)...)
	return mainDiagonal(x.reshape(half.Size(), half.Size())).reshape(half...)
}

func bandPart(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 2)
	reach := func(i, size int) expr {
		count := scalar(b, n, i)
		if !knownTo(n, i, func(count int) bool { return count <= size }) {
			check(count.le(size), count, "a band of {} diagonals does not fit a dimension of %d", size)
		}
		return where(count.lt(0), size, count).to(tensor.Int32)
	}
	i, j := matrixIndices(b, x.dim(-2), x.dim(-1))
	return where(i.sub(j).le(reach(1, x.dim(-2))).and(j.sub(i).le(reach(2, x.dim(-1)))), x, x.zero())
}

// band is a range of diagonals, numbered by column minus row. Packed, it is a matrix with the
// highest diagonal in its first row, or a vector if there is only one.
type band struct {
	low, high              int
	rightAbove, rightBelow bool // whether the short diagonals on each side end at the right edge when packed
	rows, columns          int
}

// readBand takes the range from input i. The oldest ops have no such input, and mean the main diagonal.
func readBand(n *row.Node, i int) band {
	var k band
	if i < len(n.Inputs) {
		ends := constVector(n, i)
		require(len(ends) == 1 || len(ends) == 2, "k must hold one or two numbers, but is %v", ends)
		requireBetween("the number of a diagonal", -maxExtent, maxExtent, ends...)
		k.low, k.high = ends[0], ends[len(ends)-1]
		require(k.low <= k.high, "the diagonals %v are out of order", ends)
	}
	if n.Has("align") {
		align := oneOf(n.Site, "align", "LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
		k.rightAbove, k.rightBelow = strings.HasPrefix(align, "RIGHT"), strings.HasSuffix(align, "RIGHT")
	}
	return k
}

// in places the band in matrices of a given size.
func (k band) in(rows, columns int) band {
	requireBetween("the number of a diagonal", min(1-rows, 0), max(columns-1, 0), k.low, k.high)
	k.rows, k.columns = rows, columns
	return k
}

func (k band) count() int   { return k.high - k.low + 1 }
func (k band) longest() int { return min(k.rows+min(k.high, 0), k.columns-max(k.low, 0)) }

func (k band) packedShape(batch tensor.Shape) tensor.Shape {
	if k.count() == 1 {
		return shapeOf(batch, []int{k.longest()})
	}
	return shapeOf(batch, []int{k.count(), k.longest()})
}

// margin returns how much padding comes before a diagonal when it is packed.
func (k band) margin(diagonal expr) expr {
	length := diagonal.min(0).add(k.rows).min(diagonal.with(k.columns).sub(diagonal.max(0)))
	slack := length.with(k.longest()).sub(length)
	side := func(right bool) expr {
		if right {
			return slack
		}
		return slack.zero()
	}
	return where(diagonal.gt(0), side(k.rightAbove), side(k.rightBelow))
}

// unpack writes packed diagonals over a background.
func (k band) unpack(packed, background expr, batch tensor.Shape) expr {
	requireShape("the diagonals", packed, k.packedShape(batch)...)
	if packed.Size() == 0 {
		return background.broadcast(shapeOf(batch, []int{k.rows, k.columns}))
	}
	i, j := matrixIndices(packed.b, k.rows, k.columns)
	diagonal := j.sub(i)
	packed = packed.reshape(shapeOf(batch, []int{k.count(), k.longest()})...)
	picked := packed.take(len(batch), diagonal.neg().add(k.high), i.min(j).add(k.margin(diagonal)))
	return where(diagonal.within(k.low, k.high+1), picked, background)
}

// bandFiller returns the value in input i, or zero if the op has no such input.
func bandFiller(n *row.Node, i int, x expr) expr {
	if i < len(n.Inputs) {
		return scalar(x.b, n, i)
	}
	return x.zero()
}

func matrixDiag(b *ir.Builder, n *row.Node) expr {
	k := readBand(n, 1)
	packedRank := min(k.count(), 2)
	packed := rankedAtLeast(b, n, 0, packedRank)
	leastRows, leastColumns := packed.dim(-1)-min(k.high, 0), packed.dim(-1)+max(k.low, 0)
	rows, columns := -1, -1
	if len(n.Inputs) > 1 {
		rows, columns = n.ConstInt(2), n.ConstInt(3)
	}
	switch {
	case rows == -1 && columns == -1:
		rows, columns = max(leastRows, leastColumns), max(leastRows, leastColumns)
	case rows == -1:
		rows = leastRows
	case columns == -1:
		columns = leastColumns
	}
	requireBetween("the number of rows", leastRows, maxExtent, rows)
	requireBetween("the number of columns", leastColumns, maxExtent, columns)
	return k.in(rows, columns).unpack(packed, bandFiller(n, 4, packed), packed.Shape()[:packed.Rank()-packedRank])
}

func matrixSetDiag(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 2)
	return readBand(n, 2).in(x.dim(-2), x.dim(-1)).unpack(input(b, n, 1), x, batchShape(x))
}

func matrixDiagPart(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 2)
	k := readBand(n, 1).in(x.dim(-2), x.dim(-1))
	line, place := matrixIndices(b, k.count(), k.longest())
	diagonal := line.neg().add(k.high)
	along := place.sub(k.margin(diagonal))
	i, j := along.sub(diagonal.min(0)), along.add(diagonal.max(0))
	exists := i.within(0, k.rows).and(j.within(0, k.columns))
	return where(exists, x.take(x.last()-1, i, j), bandFiller(n, 2, x)).reshape(k.packedShape(batchShape(x))...)
}
