package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// philox is the Philox-4x32-10 generator of Salmon and others, which TensorFlow uses on the CPU.
// It turns each value of a 128-bit counter into a block of four words. All its parts are u32 scalars,
// lowest word first.
type philox struct {
	key     []expr // two words
	counter []expr // four words
}

const wordsPerBlock = 4

// wordsOf cuts a vector of 32-bit or 64-bit integers into u32 scalars.
func wordsOf(x expr) (words []expr) {
	flat := reinterpret(x, tensor.Uint32).reshape(x.Size() * wordsPerValue(x.DType()))
	for i := range flat.Size() {
		words = append(words, flat.at(0, i))
	}
	return words
}

// joinWords undoes wordsOf, giving u64.
func joinWords(words []expr) expr { return reinterpret(stack(0, words...), tensor.Uint64) }

// seededPhilox scrambles a seed of two integers into a key and a counter.
func seededPhilox(seed expr) philox {
	requireShape("the seed", seed, 2)
	words := wordsOf(seed.to(tensor.Int64))
	zero := words[0].zero()
	scrambler := philox{key: []expr{zero.with(0x3ec8f720), zero.with(0x02461e29)}, counter: words}
	mixed := wordsOf(scrambler.blocks(zero))
	return philox{key: mixed[:2], counter: []expr{zero, zero, mixed[2], mixed[3]}}
}

// blocks returns the blocks at some u32 distances from the counter, with their words along a new last axis.
func (p philox) blocks(distances expr) expr {
	const rounds = 10
	var state []expr
	carry := distances
	for _, word := range p.counter {
		sum := word.add(carry)
		state, carry = append(state, sum), sum.lt(word).to(tensor.Uint32)
	}
	return stack(distances.Rank(), repeat(rounds, state, p.key, philoxRound)...)
}

func philoxRound(round expr, words, key []expr) []expr {
	const (
		firstFactor, secondFactor = 0xD2511F53, 0xCD9E8D57
		firstStride, secondStride = 0x9E3779B9, 0xBB67AE85 // what each round adds to the key
	)
	round = round.to(tensor.Uint32)
	return []expr{
		highProduct(words[2], secondFactor).xor(words[1]).xor(round.mul(firstStride).add(key[0])),
		words[2].mul(secondFactor),
		highProduct(words[0], firstFactor).xor(words[3]).xor(round.mul(secondStride).add(key[1])),
		words[0].mul(firstFactor),
	}
}

// highProduct returns the upper word of a 64-bit product. It works in halves, which stay in vector code.
func highProduct(x expr, factor int) expr {
	const half, lowHalf = 16, 0xffff
	low, high := x.and(lowHalf), x.shr(half)
	middle := high.mul(factor & lowHalf).add(low.mul(factor & lowHalf).shr(half))
	otherMiddle := low.mul(factor >> half).add(middle.and(lowHalf))
	return high.mul(factor >> half).add(middle.shr(half)).add(otherMiddle.shr(half))
}

// wordsPerValue returns how many words make one random value of a type.
func wordsPerValue(dtype tensor.DType) int { return ir.CeilDiv(dtype.Size(), 4) }

// words returns the generator's first words, as [count, width].
func (p philox) words(count, width int) expr {
	requireBetween("the number of random values", 0, maxExtent, count)
	blocks := ir.CeilDiv(count*width, wordsPerBlock)
	stream := p.blocks(count32(p.key[0].b, blocks).to(tensor.Uint32))
	return stream.reshape(blocks*wordsPerBlock/width, width).slice(0, 0, count)
}
