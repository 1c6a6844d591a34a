package numeric

import (
	"math"
	"math/bits"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// A short transform is a matrix product. A longer one is split into two shorter ones (Cooley and
// Tukey) or, if its length is prime, turned into a convolution of a length that splits (Bluestein).

func fourier() row.Table {
	return row.Table{
		"FFT":   complexTransform(1, forward),
		"FFT2D": complexTransform(2, forward),
		"FFT3D": complexTransform(3, forward),

		"IFFT":   complexTransform(1, backward),
		"IFFT2D": complexTransform(2, backward),
		"IFFT3D": complexTransform(3, backward),

		"RFFT":   realTransform(1),
		"RFFT2D": realTransform(2),
		"RFFT3D": realTransform(3),

		"IRFFT":   inverseRealTransform(1),
		"IRFFT2D": inverseRealTransform(2),
		"IRFFT3D": inverseRealTransform(3),
	}
}

// direction is the sign of the exponent.
type direction float64

const (
	forward  direction = -1
	backward direction = 1
)

const (
	shortTransform = 64  // the longest that is not split
	shortPrime     = 256 // the longest prime that is a matrix product
)

func complexTransform(rank int, sign direction) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		z := complexInput(b, n, 0)
		require(z.re.Rank() >= rank, "the input must have rank %d or more, but has shape %v", rank, z.re.Shape())
		return transformAxes(z, ir.Axes(z.re.Rank()-rank, z.re.Rank()), sign).paired()
	}
	return row.Row{Lower: single(lower), Infer: row.SameShape}
}

// transformAxes transforms along each of some axes. The backward transform is scaled to undo the forward one.
func transformAxes(z complexExpr, axes []int, sign direction) complexExpr {
	last := z.re.last()
	for _, axis := range axes {
		length := z.re.dim(axis)
		z = dft(z.each(func(x expr) expr { return x.moveAxis(axis, last) }), length, length, sign)
		z = z.each(func(x expr) expr { return x.moveAxis(last, axis) })
		if sign == backward {
			z = z.over(length)
		}
	}
	return z
}

// bins returns how many frequencies describe a real signal.
func bins(length int) int {
	if length <= 0 {
		return length
	}
	return length/2 + 1
}

// transformLengths reads the lengths of a real transform, and the axes to which they apply.
func transformLengths(n *row.Node, rank int) (lengths, axes []int) {
	shape := n.InShape(0)
	require(len(shape) >= rank, "the input must have rank %d or more, but has shape %v", rank, shape)
	lengths = constVectorOf(n, 1, rank)
	requireBetween("the length of a transform", 0, maxExtent, lengths...)
	return lengths, ir.Axes(len(shape)-rank, len(shape))
}

// cropTo keeps the first elements along some axes. Only an empty axis is padded instead.
func cropTo(x expr, axes, lengths []int) expr {
	for i, axis := range axes {
		require(x.dim(axis) == 0 || x.dim(axis) >= lengths[i],
			"the transform needs %d values along axis %d, but the shape is %v", lengths[i], axis, x.Shape())
		x = x.padAxis(axis, 0, lengths[i]-x.dim(axis))
	}
	return x
}

func inferTransform(rank int, lastLength func(length int) int) func(n *row.Inference) {
	return func(n *row.Inference) {
		if x := n.In(0); len(x.Shape) >= rank {
			lengths := make([]int, rank)
			for i := range lengths {
				lengths[i] = sizeAt(n.In(1), i)
			}
			lengths[rank-1] = lastLength(lengths[rank-1])
			n.SetShape(0, shapeOf(x.Shape[:len(x.Shape)-rank], lengths)...)
		}
	}
}

func realTransform(rank int) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		lengths, axes := transformLengths(n, rank)
		length := lengths[rank-1]
		spectrum := dft(complexExpr{re: cropTo(input(b, n, 0), axes, lengths)}, length, bins(length), forward)
		return transformAxes(spectrum, axes[:rank-1], forward).paired()
	}
	return row.Row{Lower: single(lower), Infer: inferTransform(rank, bins)}
}

func inverseRealTransform(rank int) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		lengths, axes := transformLengths(n, rank)
		length := lengths[rank-1]
		kept := ir.WithDim(lengths, rank-1, bins(length))
		z := complexInput(b, n, 0).each(func(x expr) expr { return cropTo(x, axes, kept) })
		z = transformAxes(z, axes[:rank-1], backward)
		// Each frequency also stands for its mirror image, unless it is its own.
		bin := count32(b, bins(length))
		weights := where(bin.eq(0).or(bin.mul(2).eq(length)), z.re.with(1), 2).div(length)
		return dft(z.each(func(x expr) expr { return x.mul(weights) }), length, length, backward).re
	}
	return row.Row{Lower: single(lower), Infer: inferTransform(rank, func(length int) int { return length })}
}

// dft returns the first outputs of the unscaled transform along the last axis. The input counts as
// padded with zeros to the given length. Its imaginary part may be missing.
func dft(z complexExpr, length, outputs int, sign direction) complexExpr {
	if z.re.Size() == 0 {
		return fromReal(z.re.zero().broadcast(ir.WithDim(z.re.Shape(), z.re.last(), outputs)))
	}
	requireTable(length)
	factor := int(math.Sqrt(float64(length)))
	for length%factor != 0 {
		factor--
	}
	switch {
	case length <= shortTransform || factor == 1 && length <= shortPrime:
		matrix := rootPowers(z.re, length, sign, z.re.dim(-1), outputs, func(j, k int) int { return j * k })
		return z.bilinear(matrix, func(x, y expr) expr { return x.dot(y) })
	case factor == 1:
		return chirpTransform(z, length, outputs, sign)
	}
	return splitTransform(z, factor, length/factor, outputs, sign)
}

// rootPowers returns a matrix of powers of a root of unity, with the type of like.
func rootPowers(like expr, order int, sign direction, rows, columns int, power func(row, column int) int) complexExpr {
	re, im := make([]float64, rows*columns), make([]float64, rows*columns)
	for i := range re {
		turn := power(i/columns, i%columns) % order
		angle := 2 * math.Pi * float64(turn) / float64(order)
		re[i], im[i] = mathx.Cos(mathx.Float64, angle), float64(sign)*mathx.Sin(mathx.Float64, angle)
		if 4*turn%order == 0 { // on an axis, where the parts are exactly 0 or ±1
			re[i], im[i] = math.Round(re[i]), math.Round(im[i])
		}
	}
	return complexExpr{floats(like.b, like.DType(), re, rows, columns), floats(like.b, like.DType(), im, rows, columns)}
}

// splitTransform sees the input as a matrix, transforms its columns, twists them, and transforms its rows.
func splitTransform(z complexExpr, rows, columns, outputs int, sign direction) complexExpr {
	length, last := rows*columns, z.re.last()
	batch := z.re.Shape()[:last]
	z = z.each(func(x expr) expr {
		return flip(x.padAxis(last, 0, length-x.dim(last)).reshape(shapeOf(batch, []int{rows, columns})...))
	})
	twist := rootPowers(z.re, length, sign, columns, rows, func(j, k int) int { return j * k })
	needed := ir.CeilDiv(outputs, rows)
	z = dft(dft(z, rows, rows, sign).mul(twist).each(flip), columns, needed, sign)
	return z.each(func(x expr) expr {
		return flip(x).reshape(shapeOf(batch, []int{needed * rows})...).slice(last, 0, outputs)
	})
}

// chirpTransform uses jk = (j² + k² - (k-j)²)/2, which makes the transform a convolution.
func chirpTransform(z complexExpr, length, outputs int, sign direction) complexExpr {
	padded := 1 << bits.Len(uint(2*length-2))
	chirp := rootPowers(z.re, 2*length, sign, 1, length, func(_, j int) int { return j * j })
	first := func(count int) complexExpr {
		return chirp.each(func(x expr) expr { return x.reshape(length).slice(0, 0, count) })
	}
	filter := first(length).conj().each(func(x expr) expr {
		return concat(0, x.padAxis(0, 0, padded-2*length+1), x.slice(0, 1, length-1).reverse(0))
	})
	twisted := z.mul(first(z.re.dim(-1)))
	spectrum := dft(twisted, padded, padded, forward).mul(dft(filter, padded, padded, forward).over(padded))
	return dft(spectrum, padded, outputs, backward).mul(first(outputs))
}
