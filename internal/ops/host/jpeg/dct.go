package jpeg

// line is a row or column of a block.
type line [blockSide]int32

const (
	// fractionBits is the scale of the accurate transforms' factors.
	fractionBits = 13
	// guardBits is the precision that is kept between the two passes.
	guardBits = 2
	// gainBits undoes the gain of the two passes together.
	gainBits  = 3
	midSample = 128
)

func roundShift(x int32, bits int) int32 { return (x + 1<<(bits-1)) >> bits }

func clampSample(x int32) byte { return byte(min(max(x, 0), 255)) }

// inverse turns a block into a square of samples.
type inverse func(b *block, samples []byte, stride int)

// newInverse returns the transform that gives side by side samples.
func newInverse(steps *[blockSize]int32, side int, accurate bool) inverse {
	switch {
	case side == 1:
		return func(b *block, samples []byte, _ int) {
			samples[0] = clampSample(roundShift(int32(b[0])*steps[0], gainBits) + midSample)
		}
	case side < blockSide || accurate:
		return func(b *block, samples []byte, stride int) { inverseAccurately(b, steps, side, samples, stride) }
	}
	// The fast transform leaves out a factor for each row and column, cos(kπ/16)·√2, which goes into the steps.
	factors := [blockSide]float64{1, 1.387039845, 1.306562965, 1.175875602, 1, 0.785694958, 0.541196100, 0.275899379}
	const factorBits = 14
	var scaled [blockSize]int32
	for i, step := range steps {
		factor := int32(float64(factors[i/blockSide]*factors[i%blockSide]*(1<<factorBits)) + 0.5)
		scaled[i] = roundShift(step*factor, factorBits-guardBits)
	}
	return func(b *block, samples []byte, stride int) { inverseFast(b, &scaled, samples, stride) }
}

// times multiplies by factor/256 in the 16-bit lanes that libjpeg-turbo's vector code has.
func times(x, factor int32) int32 { return int32(int16(x<<2)) * factor >> 10 }

// fastLine is the inverse transform of Arai, Agui and Nakajima.
func fastLine(c0, c1, c2, c3, c4, c5, c6, c7 int32) (s0, s1, s2, s3, s4, s5, s6, s7 int32) {
	const sqrt2 = 362
	sum04, difference04, sum26 := c0+c4, c0-c4, c2+c6
	rotated := times(c2-c6, sqrt2) - sum26
	even0, even1, even2, even3 := sum04+sum26, difference04+rotated, difference04-rotated, sum04-sum26

	sum53, difference53, sum17, difference17 := c5+c3, c5-c3, c1+c7, c1-c7
	shared := times(difference53+difference17, 473)
	odd0 := sum17 + sum53
	odd1 := times(difference53, -413) - difference53 + shared - odd0
	odd2 := times(sum17-sum53, sqrt2) - odd1
	odd3 := shared - times(difference17, 277) - odd2
	return even0 + odd0, even1 + odd1, even2 + odd2, even3 + odd3, even3 - odd3, even2 - odd2, even1 - odd1, even0 - odd0
}

func inverseFast(b *block, steps *[blockSize]int32, samples []byte, stride int) {
	var w [blockSide]line
	for x := range blockSide {
		at := func(y int) int32 { return int32(b[y*blockSide+x]) * steps[y*blockSide+x] }
		if b[8+x]|b[16+x]|b[24+x]|b[32+x]|b[40+x]|b[48+x]|b[56+x] == 0 { // as most columns are
			flat := at(0)
			w[0][x], w[1][x], w[2][x], w[3][x] = flat, flat, flat, flat
			w[4][x], w[5][x], w[6][x], w[7][x] = flat, flat, flat, flat
			continue
		}
		w[0][x], w[1][x], w[2][x], w[3][x], w[4][x], w[5][x], w[6][x], w[7][x] = fastLine(
			at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7))
	}
	sample := func(x int32) byte { return clampSample(int32(int16(x))>>(guardBits+gainBits) + midSample) }
	for y := range w {
		r, out := &w[y], (*[blockSide]byte)(samples[y*stride:])
		s0, s1, s2, s3, s4, s5, s6, s7 := fastLine(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7])
		out[0], out[1], out[2], out[3] = sample(s0), sample(s1), sample(s2), sample(s3)
		out[4], out[5], out[6], out[7] = sample(s4), sample(s5), sample(s6), sample(s7)
	}
}

// rotateEven and rotateOdd are the two halves of the transform of Loeffler, Ligtenberg and Moschytz.
// Both are symmetric, so they serve in either direction.
func rotateEven(a, b int32) (int32, int32) {
	shared := (a + b) * 4433
	return shared + a*6270, shared - b*15137
}

func rotateOdd(a, b, c, d int32) (int32, int32, int32, int32) {
	shared := (a + b + c + d) * 9633
	ad, bc, bd, ac := (a+d)*-7373, (b+c)*-20995, (b+d)*-16069+shared, (a+c)*-3196+shared
	return a*12299 + ad + ac, b*25172 + bc + bd, c*16819 + bc + ac, d*2446 + ad + bd
}

// accurateLine leaves side samples at the start of v, and returns the bits by which they are scaled.
// A side of 4 or 2 gives the means of neighbouring samples.
func accurateLine(v *line, side int) (bits int) {
	switch side {
	case 2:
		even, odd := v[0]<<(fractionBits+2), v[1]*29692-v[3]*10426+v[5]*6967-v[7]*5906
		v[0], v[1] = even+odd, even-odd
		return fractionBits + 2
	case 4:
		flat, even := v[0]<<(fractionBits+1), v[2]*15137-v[6]*6270
		outer, inner := v[1]*20995+v[3]*7373-v[5]*4926-v[7]*4176, v[1]*8697-v[3]*17799+v[5]*11893-v[7]*1730
		v[0], v[1], v[2], v[3] = flat+even+outer, flat-even+inner, flat-even-inner, flat+even-outer
		return fractionBits + 1
	}
	sum, difference := (v[0]+v[4])<<fractionBits, (v[0]-v[4])<<fractionBits
	outer, inner := rotateEven(v[2], v[6])
	even0, even1, even2, even3 := sum+outer, difference+inner, difference-inner, sum-outer
	odd0, odd1, odd2, odd3 := rotateOdd(v[1], v[3], v[5], v[7])
	*v = line{
		even0 + odd0, even1 + odd1, even2 + odd2, even3 + odd3, even3 - odd3, even2 - odd2, even1 - odd1, even0 - odd0,
	}
	return fractionBits
}

func inverseAccurately(b *block, steps *[blockSize]int32, side int, samples []byte, stride int) {
	var rows [blockSide]line
	for x := range blockSide {
		var column line
		for y := range column {
			column[y] = int32(b[y*blockSide+x]) * steps[y*blockSide+x]
		}
		bits := accurateLine(&column, side)
		for y, value := range column[:side] {
			rows[y][x] = roundShift(value, bits-guardBits)
		}
	}
	for y := range side {
		bits := accurateLine(&rows[y], side)
		for x, value := range rows[y][:side] {
			samples[y*stride+x] = clampSample(roundShift(value, bits+guardBits+gainBits) + midSample)
		}
	}
}

// forward transforms centred samples into coefficients that are too large by gainBits.
func forward(rows *[blockSide]line) {
	for _, bits := range []int{fractionBits - guardBits, fractionBits + guardBits} {
		var transposed [blockSide]line
		for i, v := range rows {
			var c line
			sum07, sum16, sum25, sum34 := v[0]+v[7], v[1]+v[6], v[2]+v[5], v[3]+v[4]
			c[0], c[4] = (sum07+sum34+sum16+sum25)<<fractionBits, (sum07+sum34-sum16-sum25)<<fractionBits
			c[2], c[6] = rotateEven(sum07-sum34, sum16-sum25)
			c[1], c[3], c[5], c[7] = rotateOdd(v[0]-v[7], v[1]-v[6], v[2]-v[5], v[3]-v[4])
			for k, value := range c {
				transposed[k][i] = roundShift(value, bits)
			}
		}
		*rows = transposed
	}
}
