// Package philox is the Philox 4x32-10 generator of Salmon et al., from which TensorFlow draws its
// random numbers.
package philox

import "math/bits"

// Block returns the four words that a key gives for a 128-bit counter.
func Block(key, counterLow, counterHigh uint64) [4]uint32 {
	const rounds, factor0, factor1, step0, step1 = 10, 0xd2511f53, 0xcd9e8d57, 0x9e3779b9, 0xbb67ae85
	key0, key1 := uint32(key), uint32(key>>32)
	w0, w1, w2, w3 := uint32(counterLow), uint32(counterLow>>32), uint32(counterHigh), uint32(counterHigh>>32)
	for range rounds {
		high0, low0 := bits.Mul32(factor0, w0)
		high1, low1 := bits.Mul32(factor1, w2)
		w0, w1, w2, w3 = high1^w1^key0, low1, high0^w3^key1, low0
		key0, key1 = key0+step0, key1+step1
	}
	return [4]uint32{w0, w1, w2, w3}
}
