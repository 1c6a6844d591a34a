package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func arithmetic() row.Table {
	return row.Table{
		"Add":     linear(binaryOp(ir.Add)),
		"AddV2":   linear(binaryOp(ir.Add)),
		"Sub":     linear(binaryOp(ir.Sub)),
		"Mul":     orComplex2(binaryOp(ir.Mul), complexExpr.mul),
		"Maximum": binaryOp(ir.Max),
		"Minimum": binaryOp(ir.Min),
		"Atan2":   binaryOp(ir.Atan2),
		"Pow":     orComplex2(row.Row{Lower: single(power), Infer: inferBroadcast}, complexExpr.pow),

		"Div":         orComplex2(division(func(x, y expr) expr { return x.div(y) }), complexExpr.div),
		"RealDiv":     orComplex2(division(func(x, y expr) expr { return x.div(y) }), complexExpr.div),
		"TruncateDiv": division(truncateDiv),
		"FloorDiv":    division(floorDiv),
		"Mod":         division(func(x, y expr) expr { return x.rem(y) }),
		"TruncateMod": division(func(x, y expr) expr { return x.rem(y) }),
		"FloorMod":    division(floorMod),

		"DivNoNan": orComplex2(binary(func(x, y expr) expr { return where(y.eq(0), 0, x.div(y)) }), complexExpr.divNoNaN),
		"MulNoNan": binary(func(x, y expr) expr { return where(y.eq(0), 0, x.mul(y)) }),
		"Xdivy":    binary(func(x, y expr) expr { return where(x.eq(0), 0, x.div(y)) }),
		"Xlogy":    composite2(func(x, y expr) expr { return where(x.eq(0), 0, x.mul(y.log())) }),
		"Xlog1py":  composite2(func(x, y expr) expr { return where(x.eq(0), 0, x.mul(y.log1p())) }),

		"SquaredDifference": orComplex2(
			binary(func(x, y expr) expr { return x.sub(y).square() }),
			func(z, w complexExpr) complexExpr { return fromReal(z.sub(w).normSquared()) }),

		"AddN":          {Lower: single(addN), Complex: row.Linear, Infer: inferEqualShapes},
		"AccumulateNV2": {Lower: single(addN), Complex: row.Linear, Infer: inferEqualShapes},
		"BiasAdd":       {Lower: single(biasAdd), Complex: row.Linear, Infer: inferBiasAdd},
		"BiasAddV1":     {Lower: single(biasAdd), Complex: row.Linear, Infer: inferBiasAdd},
		"ClipByValue":   {Lower: single(clipByValue), Infer: row.SameShape},
		"NextAfter":     binary(nextAfter),
		"Cross":         {Lower: single(cross), Infer: inferEqualShapes},
	}
}

// binary defines an elementwise op whose two inputs broadcast against each other.
func binary(formula func(x, y expr) expr) row.Row {
	return row.Row{
		Lower: single(func(b *ir.Builder, n *row.Node) expr { return formula(input(b, n, 0), input(b, n, 1)) }),
		Infer: inferBroadcast,
	}
}

func binaryOp(op ir.Op) row.Row { return binary(func(x, y expr) expr { return x.apply(op, y) }) }

// composite2 is composite for two inputs.
func composite2(formula func(x, y expr) expr) row.Row {
	return binary(func(x, y expr) expr {
		requireFloat(x)
		return formula(x.widen(), y.widen()).to(x.DType())
	})
}

// division is binary with a check that no integer is divided by zero.
func division(formula func(x, y expr) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		x, y := input(b, n, 0), input(b, n, 1)
		result := formula(x, y)
		if y.DType().IsInteger() && result.Size() > 0 && !knownTo(n, 1, func(divisor int) bool { return divisor != 0 }) {
			check(y.ne(0), expr{}, "an integer is divided by zero")
		}
		return result
	}
	return row.Row{Lower: single(lower), Infer: inferBroadcast}
}

func truncateDiv(x, y expr) expr {
	if x.DType().IsFloat() {
		return x.div(y).trunc()
	}
	return x.div(y)
}

// opposesDivisor reports where truncating and flooring differ.
func opposesDivisor(remainder, divisor expr) expr {
	return remainder.ne(0).and(remainder.lt(0).xor(divisor.lt(0)))
}

func floorDiv(x, y expr) expr {
	quotient := x.div(y)
	if x.DType().IsFloat() {
		return quotient.floor()
	}
	return where(opposesDivisor(x.sub(quotient.mul(y)), y), quotient.sub(1), quotient)
}

func floorMod(x, y expr) expr {
	remainder := x.rem(y)
	return where(opposesDivisor(remainder, y), remainder.add(y), remainder)
}

func power(b *ir.Builder, n *row.Node) expr {
	base, exponent := input(b, n, 0), input(b, n, 1)
	if !base.DType().IsInteger() {
		return base.pow(exponent)
	}
	shape := ir.BroadcastShape(base.Shape(), exponent.Shape())
	ones := base.with(1).broadcast(shape)
	if known, ok := knownInts(n, 1); ok && len(known) == 1 && known[0] >= 0 {
		result := ones
		for bits := known[0]; bits > 0; bits, base = bits>>1, base.square() {
			if bits&1 == 1 {
				result = result.mul(base)
			}
		}
		return result
	}
	check(exponent.ge(0).broadcast(shape), exponent, "an integer is raised to the negative power {}")
	state := values(ones, base.broadcast(shape), exponent)
	return base.with(b.For(8*base.DType().Size(), state, nil, squareAndMultiply)[0])
}

// squareAndMultiply takes one bit of an exponent.
func squareAndMultiply(b *ir.Builder, _ *ir.Value, state, _ []*ir.Value) []*ir.Value {
	result, base, exponent := expr{b, state[0]}, expr{b, state[1]}, expr{b, state[2]}
	return values(where(exponent.and(1).ne(0), result.mul(base), result), base.square(), exponent.shr(1))
}

func addN(b *ir.Builder, n *row.Node) expr {
	first := input(b, n, 0)
	sum := first.widen()
	for i := 1; i < len(n.Inputs); i++ {
		sum = sum.add(shaped(b, n, i, first.Shape()...).widen())
	}
	return sum.to(first.DType())
}

func biasAdd(b *ir.Builder, n *row.Node) expr {
	x := rankedAtLeast(b, n, 0, 2)
	axis := channelAxis(n.Site, x.Rank())
	return x.add(shaped(b, n, 1, x.dim(axis)).spread(x.Shape(), axis))
}

func inferBiasAdd(n *row.Inference) {
	if x := n.In(0); !x.UnknownRank && len(x.Shape) >= 2 {
		axis := channelAxis(n.Site, len(x.Shape))
		n.SetShape(0, ir.WithDim(x.Shape, axis, mergeDims(x.Shape[axis], dimsOfRank(n.In(1), 1)[0]))...)
	}
}

func clipByValue(b *ir.Builder, n *row.Node) expr {
	x, low, high := input(b, n, 0), input(b, n, 1), input(b, n, 2)
	for _, bound := range []expr{low, high} {
		require(bound.Rank() == 0 || bound.Shape().Equal(x.Shape()),
			"a bound must be a scalar or have shape %v, but has %v", x.Shape(), bound.Shape())
	}
	return x.min(high).max(low)
}

// nextAfter steps the bit pattern of x by one, which moves it to the neighbouring float.
func nextAfter(x, toward expr) expr {
	requireFloat(x)
	bits := x.bitcast(signedType(x.DType().Size()))
	awayFromZero := x.lt(toward).eq(x.gt(0))
	stepped := where(awayFromZero, bits.add(1), bits.sub(1))
	smallest := toward.bitcast(bits.DType()).and(lowest(bits)).or(1)
	next := where(x.eq(0), smallest, stepped).bitcast(x.DType())
	return where(x.isNaN(), x, where(x.eq(toward).or(toward.isNaN()), toward, next))
}

func signedType(bytes int) tensor.DType {
	return map[int]tensor.DType{1: tensor.Int8, 2: tensor.Int16, 4: tensor.Int32, 8: tensor.Int64}[bytes]
}

func unsignedType(bytes int) tensor.DType {
	return map[int]tensor.DType{1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64}[bytes]
}

func cross(b *ir.Builder, n *row.Node) expr {
	first := rankedAtLeast(b, n, 0, 1)
	require(first.dim(-1) == 3, "the last dimension must be 3, but the shape is %v", first.Shape())
	x, y := first.widen(), shaped(b, n, 1, first.Shape()...).widen()
	axis, next, previous := x.last(), indexVector(b, []int{1, 2, 0}), indexVector(b, []int{2, 0, 1})
	forward, backward := x.take(axis, next).mul(y.take(axis, previous)), x.take(axis, previous).mul(y.take(axis, next))
	return forward.sub(backward).to(first.DType())
}
