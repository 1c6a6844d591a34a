package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func randomNumbers() row.Table {
	return row.Table{
		"StatelessRandomUniform":          bySeed(uniformFloats),
		"StatelessRandomUniformV2":        byKey(uniformFloats),
		"StatelessRandomUniformInt":       bySeed(uniformIntegers),
		"StatelessRandomUniformIntV2":     byKey(uniformIntegers),
		"StatelessRandomUniformFullInt":   bySeed(randomBits),
		"StatelessRandomUniformFullIntV2": byKey(randomBits),
		"StatelessRandomNormal":           bySeed(normals),
		"StatelessRandomNormalV2":         byKey(normals),
		"StatelessTruncatedNormal":        bySeed(truncatedNormals),
		"StatelessTruncatedNormalV2":      byKey(truncatedNormals),
		"StatelessMultinomial":            {Lower: single(multinomial)},

		"StatelessRandomGetKeyCounter":    {Lower: keyAndCounter},
		"StatelessRandomGetKeyCounterAlg": {Lower: keyAndCounter},
		"StatelessRandomGetAlg":           {Lower: single(func(b *ir.Builder, _ *row.Node) expr { return algorithm(b) })},
	}
}

// TensorFlow's numbers for its generators.
const (
	philoxAlgorithm    = 1
	automaticAlgorithm = 3
)

func algorithm(b *ir.Builder) expr { return expr{b, b.Int(tensor.Int32, philoxAlgorithm)} }

func keyAndCounter(b *ir.Builder, n *row.Node) []*ir.Value {
	p := seededPhilox(input(b, n, 0))
	outputs := values(joinWords(p.key), joinWords(p.counter))
	if n.Op == "StatelessRandomGetKeyCounterAlg" {
		outputs = append(outputs, algorithm(b).Value)
	}
	return outputs
}

// distribution draws a vector of values. params are the node's inputs after those of the generator.
type distribution func(p philox, dtype tensor.DType, count int, params []expr) expr

func sampling(draw distribution, firstParam int, generator func(b *ir.Builder, n *row.Node) philox) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		shape, dtype := constShape(n, 0), outputType(n.Site, 0)
		require(dtype.IsFloat() || dtype.IsInteger(), "there are no random values of type %v", dtype)
		return draw(generator(b, n), dtype, shape.Size(), exprs(b, n.Ins(firstParam, len(n.Inputs)))).reshape(shape...)
	}
	return row.Row{Lower: single(lower), Infer: inferShapeFrom(0)}
}

func bySeed(draw distribution) row.Row {
	return sampling(draw, 2, func(b *ir.Builder, n *row.Node) philox { return seededPhilox(input(b, n, 1)) })
}

func byKey(draw distribution) row.Row {
	return sampling(draw, 4, func(b *ir.Builder, n *row.Node) philox {
		if !knownTo(n, 3, func(chosen int) bool { return chosen == philoxAlgorithm || chosen == automaticAlgorithm }) {
			chosen := scalar(b, n, 3)
			check(chosen.eq(philoxAlgorithm).or(chosen.eq(automaticAlgorithm)), chosen,
				"random algorithm {} is not supported; use Philox")
		}
		key, counter := shaped(b, n, 1, 1), ranked(b, n, 2, 1).slice(0, 0, 2)
		return philox{key: wordsOf(key.to(tensor.Uint64)), counter: wordsOf(counter.to(tensor.Uint64))}
	})
}

// unitFloats makes values in [0, 1) from words along the last axis, by using them as the mantissa of one in [1, 2).
func unitFloats(words expr, dtype tensor.DType) expr {
	require(dtype.IsFloat(), "%v is not a floating-point type", dtype)
	bits := words.at(words.last(), 0).to(unsignedType(dtype.Size()))
	if dtype == tensor.Float64 {
		bits = bits.shl(32).or(words.at(words.last(), 1).to(tensor.Uint64))
	}
	one := expr{words.b, words.b.Scalar(dtype, 1)}
	return bits.and(1<<mantissaBits[dtype] - 1).or(one.bitcast(bits.DType())).bitcast(dtype).sub(one)
}

func uniformFloats(p philox, dtype tensor.DType, count int, _ []expr) expr {
	return unitFloats(p.words(count, wordsPerValue(dtype)), dtype)
}

func randomBits(p philox, dtype tensor.DType, count int, _ []expr) expr {
	require(dtype.IsInteger() && dtype.Size() >= 4, "there are no random integers of type %v", dtype)
	return reinterpret(p.words(count, wordsPerValue(dtype)), dtype).reshape(count)
}

func uniformIntegers(p philox, dtype tensor.DType, count int, bounds []expr) expr {
	require(len(bounds) == 2, "it needs two bounds")
	low, high, unsigned := bounds[0].reshape(), bounds[1].reshape(), unsignedType(dtype.Size())
	if count > 0 {
		check(low.lt(high), low, "minval is {}, which is not below maxval")
	}
	return randomBits(p, unsigned, count, nil).rem(high.sub(low).bitcast(unsigned)).bitcast(dtype).add(low)
}

// boxMuller turns uniform values, in pairs along the last axis, into normal ones.
func boxMuller(uniform expr) expr {
	const leastUniform = 1e-7
	last := uniform.last()
	radius := uniform.at(last, 0).max(leastUniform).log().mul(-2).sqrt()
	angle := uniform.at(last, 1).mul(2 * math.Pi)
	return stack(last, angle.sin().mul(radius), angle.cos().mul(radius))
}

func normals(p philox, dtype tensor.DType, count int, _ []expr) expr {
	pairs := ir.CeilDiv(count, 2)
	uniform := uniformFloats(p, wideType(dtype), 2*pairs, nil)
	return boxMuller(uniform.reshape(pairs, 2)).reshape(2*pairs).slice(0, 0, count).to(dtype)
}

// truncatedNormals fills each small group of results from its own stretch of the generator, with
// the first normal values there that lie within two standard deviations.
func truncatedNormals(p philox, dtype tensor.DType, count int, _ []expr) expr {
	const (
		wordsPerResult = 256 // the length of the stretch, for each result in the group
		candidates     = 16  // fewer than four of them pass about once in 10^14 groups
	)
	requireBetween("the number of random values", 0, maxExtent/wordsPerResult, count)
	b, wide := p.key[0].b, wideType(dtype)
	width := wordsPerValue(wide)
	groupSize := wordsPerBlock / width
	groups := ir.CeilDiv(count, groupSize)
	group, block := matrixIndices(b, groups, candidates/groupSize)
	words := p.blocks(group.mul(groupSize * wordsPerResult / wordsPerBlock).add(block).to(tensor.Uint32))
	drawn := boxMuller(unitFloats(words.reshape(groups, candidates/2, 2, width), wide)).reshape(groups, candidates)

	passes := drawn.abs().lt(2)
	place := where(passes, scan(ir.Add, passes.to(tensor.Int32), 1, true, false), -1)
	kept := zeros(b, wide, tensor.Shape{groups, groupSize})
	kept = kept.scatter(ir.Invalid, drawn, iota32(b, drawn.Shape(), 0), place)
	return kept.reshape(groups*groupSize).slice(0, 0, count).to(dtype)
}

// multinomial draws what TensorFlow draws when one thread does the work. With more, its rows skip ahead.
func multinomial(b *ir.Builder, n *row.Node) expr {
	logits, samples := ranked(b, n, 0, 2).to(tensor.Float64), n.ConstInt(1)
	requireBetween("the number of samples", 0, maxExtent, samples)
	require(logits.dim(1) > 0, "the logits must have a class")
	logits = where(logits.isFinite(), logits, math.Inf(-1))
	totals := scan(ir.Add, where(logits.isFinite(), belowMaximum(logits).exp(), 0), 1, false, false)
	uniform := uniformFloats(seededPhilox(input(b, n, 2)), tensor.Float64, logits.dim(0)*samples, nil)
	wanted := uniform.reshape(logits.dim(0), samples).mul(totals.slice(1, logits.dim(1)-1, 1))
	return search(totals, wanted, notAbove).to(outputType(n.Site, 0))
}
