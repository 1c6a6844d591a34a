package jpeg

import "slices"

// zigzag gives the row-major position of each coefficient in coding order. A damaged run may reach
// up to 15 past the end, and lands on the last one.
var zigzag = func() (order [blockSize + 16]uint8) {
	next := 0
	for diagonal := range 2*blockSide - 1 {
		for i := range diagonal + 1 {
			x, y := i, diagonal-i
			if diagonal%2 == 1 {
				x, y = y, x
			}
			if x < blockSide && y < blockSide {
				order[next] = uint8(y*blockSide + x)
				next++
			}
		}
	}
	for ; next < len(order); next++ {
		order[next] = blockSize - 1
	}
	return order
}()

// standardSteps holds the quantization tables of the standard's annex K, for luma and for chroma.
var standardSteps = [2][blockSize]int32{{
	16, 11, 10, 16, 24, 40, 51, 61,
	12, 12, 14, 19, 26, 58, 60, 55,
	14, 13, 16, 24, 40, 57, 69, 56,
	14, 17, 22, 29, 51, 87, 80, 62,
	18, 22, 37, 56, 68, 109, 103, 77,
	24, 35, 55, 64, 81, 104, 113, 92,
	49, 64, 78, 87, 103, 121, 120, 101,
	72, 92, 95, 98, 112, 100, 103, 99,
}, {
	17, 18, 24, 47, 99, 99, 99, 99,
	18, 21, 26, 66, 99, 99, 99, 99,
	24, 26, 56, 99, 99, 99, 99, 99,
	47, 66, 99, 99, 99, 99, 99, 99,
	99, 99, 99, 99, 99, 99, 99, 99,
	99, 99, 99, 99, 99, 99, 99, 99,
	99, 99, 99, 99, 99, 99, 99, 99,
	99, 99, 99, 99, 99, 99, 99, 99,
}}

const longestCode = 16

// The classes of Huffman table.
const (
	classDC = iota
	classAC
)

// codeSpec is a Huffman table as a file holds it.
type codeSpec struct {
	counts  [longestCode]byte // of the codes of each length
	symbols []byte
}

// eachCode assigns the canonical codes.
func (s codeSpec) eachCode(visit func(index, code, length int)) {
	index, code := 0, 0
	for i, count := range s.counts {
		for range count {
			require(code < 2<<i, "bad Huffman table")
			visit(index, code, i+1)
			index, code = index+1, code+1
		}
		code <<= 1
	}
}

// standardCodes returns a Huffman table of annex K: 0 for luma or 1 for chroma.
func standardCodes(class, id int) codeSpec {
	if class == classDC {
		counts := [2][longestCode]byte{{0, 1, 5, 1, 1, 1, 1, 1, 1}, {0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1}}
		return codeSpec{counts[id], []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}}
	}
	spec := [2]codeSpec{{
		[longestCode]byte{0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125},
		[]byte("\x01\x02\x03\x00\x04\x11\x05\x12\x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\x81\x91\xa1\x08" +
			"\x23\x42\xb1\xc1\x15\x52\xd1\xf0\x24\x33\x62\x72\x82"),
	}, {
		[longestCode]byte{0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119},
		[]byte("\x00\x01\x02\x03\x11\x04\x05\x21\x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\x08\x14\x42\x91" +
			"\xa1\xb1\xc1\x09\x23\x33\x52\xf0\x15\x62\x72\xd1\x0a\x16\x24\x34\xe1\x25\xf1"),
	}}[id]
	const widestValue = 10
	for symbol := range 256 { // the longest codes go to all other symbols, in order
		if size := symbol & 15; 1 <= size && size <= widestValue && !slices.Contains(spec.symbols, byte(symbol)) {
			spec.symbols = append(spec.symbols, byte(symbol))
		}
	}
	return spec
}
