package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func casts() row.Table {
	return row.Table{
		"Cast":    {Lower: single(cast), Infer: row.SameShape},
		"Bitcast": {Lower: single(bitcast), Infer: inferBitcast},
	}
}

func cast(b *ir.Builder, n *row.Node) expr {
	target := outputType(n.Site, 0)
	convert := func(x expr) expr {
		part := row.IRType(tensor.Spec{DType: target}).DType
		if n.Bool("Truncate") {
			x = truncateMantissa(x, part)
		}
		return x.to(part)
	}
	switch {
	case !n.IsComplex(0) && !target.IsComplex():
		return convert(input(b, n, 0))
	case !n.IsComplex(0):
		return fromReal(convert(input(b, n, 0))).paired()
	case target.IsComplex():
		return convert(expr{b, n.Inputs[0].Value})
	}
	return convert(complexInput(b, n, 0).re)
}

var mantissaBits = map[tensor.DType]int{tensor.BFloat16: 7, tensor.Float16: 10, tensor.Float32: 23, tensor.Float64: 52}

// truncateMantissa clears the bits of a float that a narrower float lacks.
func truncateMantissa(x expr, target tensor.DType) expr {
	dropped := mantissaBits[x.DType()] - mantissaBits[target]
	if !target.IsFloat() || dropped <= 0 {
		return x
	}
	cleared := x.bitcast(signedType(x.DType().Size())).and(-1 << dropped).bitcast(x.DType())
	return where(x.isNaN(), x, cleared)
}

// bitcastShape adds or drops the last dimension, which holds the pieces of one element of the wider type.
func bitcastShape(shape tensor.Shape, from, to tensor.DType) tensor.Shape {
	require(from.Size() > 0 && to.Size() > 0, "cannot reinterpret %v as %v", from, to)
	switch pieces := to.Size() / from.Size(); pieces {
	case 0:
		return shapeOf(shape, []int{from.Size() / to.Size()})
	case 1:
		return shape
	default:
		last := len(shape) - 1
		require(last >= 0 && (shape[last] == pieces || shape[last] == unknown),
			"reinterpreting %v as %v needs a last dimension of %d, but the shape is %v", from, to, pieces, shape)
		return shape[:last]
	}
}

func inferBitcast(n *row.Inference) {
	if x := n.In(0); !x.UnknownRank {
		n.SetShape(0, bitcastShape(x.Shape, x.DType, outputType(n.Site, 0))...)
	}
}

func bitcast(b *ir.Builder, n *row.Node) expr {
	shape, target := n.InShape(0), outputType(n.Site, 0)
	result := row.IRType(tensor.Spec{DType: target, Shape: bitcastShape(shape, n.Inputs[0].DType, target)})
	x := expr{b, n.Inputs[0].Value}
	if x.DType() == tensor.Bool {
		x = x.to(tensor.Uint8)
	}
	return reinterpret(x, result.DType).reshape(result.Shape...)
}

// reinterpret reads the little-endian bytes of x as another type. Unless the types have one size,
// the result has a shape that only keeps the order.
func reinterpret(x expr, target tensor.DType) expr {
	from, to := x.DType().Size(), target.Size()
	if from == to {
		return x.bitcast(target)
	}
	narrow, wide := min(from, to), max(from, to)
	shifts := count32(x.b, wide/narrow).mul(8 * narrow).to(unsignedType(wide))
	bits := x.bitcast(unsignedType(from))
	if from > to {
		return bits.expand(x.Rank()).shr(shifts).to(unsignedType(to)).bitcast(target)
	}
	pieces := bits.reshape(x.Size()/shifts.Size(), shifts.Size())
	return pieces.to(unsignedType(to)).shl(shifts).reduce(ir.Or, 1).bitcast(target)
}
