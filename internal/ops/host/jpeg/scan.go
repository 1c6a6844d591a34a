package jpeg

import (
	"encoding/binary"
	"slices"
)

const lookupBits = 9

// huffman decodes one table's codes.
type huffman struct {
	// short gives length<<8 | symbol for the codes of up to lookupBits, by their next bits.
	short [1 << lookupBits]uint16
	// For each length: one past its last code, and what turns a code into an index of symbols.
	limit, offset [longestCode + 1]int
	symbols       []byte
}

func newHuffman(spec codeSpec) *huffman {
	h := &huffman{symbols: spec.symbols}
	spec.eachCode(func(index, code, length int) {
		h.limit[length], h.offset[length] = code+1, index-code
		if spare := lookupBits - length; spare >= 0 {
			for tail := range 1 << spare {
				h.short[code<<spare|tail] = uint16(length)<<8 | uint16(spec.symbols[index])
			}
		}
	})
	return h
}

// bitReader reads coded data. Past its end it gives zeros, and count turns negative.
type bitReader struct {
	data  []byte
	bits  uint64 // the next ones at the top
	count int
}

// refill makes 32 bits ready, which is enough for a code and its value.
func (r *bitReader) refill() {
	if r.count < 32 {
		r.fill()
	}
}

func (r *bitReader) fill() {
	if r.count < 0 {
		return
	}
	if len(r.data) >= 4 {
		word := binary.BigEndian.Uint32(r.data)
		if hasFF := (^word-0x01010101)&word&0x80808080 != 0; !hasFF {
			r.bits |= uint64(word) << (32 - r.count)
			r.data, r.count = r.data[4:], r.count+32
			return
		}
	}
	for r.count <= 56 && len(r.data) > 0 {
		next, size := r.data[0], 1
		if next == 0xff {
			if len(r.data) < 2 || r.data[1] != 0 {
				return // a marker
			}
			size = 2
		}
		r.bits |= uint64(next) << (56 - r.count)
		r.data, r.count = r.data[size:], r.count+8
	}
}

func (r *bitReader) take(count int) int {
	value := int(r.bits >> 1 >> (63 - count&63))
	r.bits <<= count & 63
	r.count -= count
	return value
}

func (r *bitReader) bit() bool {
	r.refill()
	return r.take(1) != 0
}

// signed reads a value of a given size, whose top bit is clear if it is negative.
func (r *bitReader) signed(size int) int {
	negative := int(^int64(r.bits) >> 63)
	return r.take(size) + negative&(1-1<<(size&63))
}

func (r *bitReader) symbol(h *huffman) int {
	r.refill()
	if entry := h.short[r.bits>>(64-lookupBits)]; entry != 0 {
		r.take(int(entry >> 8))
		return int(entry & 0xff)
	}
	for length := lookupBits + 1; length <= longestCode; length++ {
		if code := int(r.bits >> (64 - length)); code < h.limit[length] {
			r.take(length)
			return int(h.symbols[code+h.offset[length]])
		}
	}
	r.take(longestCode + 1)
	return 0 // like libjpeg, carry on after damage
}

// scanPart is one component's share of a scan.
type scanPart struct {
	*component
	dc, ac     *huffman
	previousDC int
}

type scan struct {
	bitReader
	file        *File
	parts       []scanPart
	first, last int // the band of coefficients, in coding order
	shift       int // how many low bits later scans will add
	refines     bool
	emptyBands  int // how many more blocks have nothing new in the band
}

func (f *File) newScan(header []byte) *scan {
	const perPart, trailer, mostShift = 2, 3, 13
	require(len(header) > 0 && header[0] > 0 && len(header) == 1+perPart*int(header[0])+trailer, "bad scan header")
	s := &scan{bitReader: bitReader{data: f.rest}, file: f, last: blockSize - 1}
	if band := header[len(header)-trailer:]; f.progressive {
		s.first, s.last, s.refines, s.shift = int(band[0]), int(band[1]), band[2]>>4 != 0, int(band[2]&15)
		require(s.first <= s.last && s.last < blockSize && s.shift <= mostShift &&
			(s.last == 0 || s.first > 0 && header[0] == 1), "bad progression")
	}
	for fields := range slices.Chunk(header[1:len(header)-trailer], perPart) {
		part := scanPart{component: s.unusedComponent(fields[0])}
		if s.first == 0 && !s.refines {
			part.dc = f.codesFor(classDC, int(fields[1]>>4))
		}
		if s.last > 0 {
			part.ac = f.codesFor(classAC, int(fields[1]&15))
		}
		if part.steps == nil {
			part.steps = f.steps[part.table]
			require(part.steps != nil, "a quantization table is missing")
		}
		s.parts = append(s.parts, part)
	}
	return s
}

// unusedComponent copes with the files that give several components the same id.
func (s *scan) unusedComponent(id byte) *component {
	for i := range s.file.components {
		c := &s.file.components[i]
		if c.id == id && !slices.ContainsFunc(s.parts, func(part scanPart) bool { return part.component == c }) {
			return c
		}
	}
	require(false, "a scan names an unknown component")
	return nil
}

func (f *File) codesFor(class, id int) *huffman {
	if id < 2 && f.codes[class][id] == nil { // frames of motion JPEG leave them out
		f.codes[class][id] = newHuffman(standardCodes(class, id))
	}
	require(id < len(f.codes[class]) && f.codes[class][id] != nil, "a Huffman table is missing")
	return f.codes[class][id]
}

func (s *scan) decode() {
	f, alone := s.file, len(s.parts) == 1
	columns, rows := f.unitsAcross, f.unitRows
	if c := s.parts[0]; alone { // its units are single blocks, and cover only the image
		columns, rows = ceilDiv(f.Width*c.across, blockSide*f.mostAcross), ceilDiv(f.Height*c.down, blockSide*f.mostDown)
	}
	for unit := range columns * rows {
		if f.restartInterval > 0 && unit > 0 && unit%f.restartInterval == 0 {
			s.restart()
		}
		if s.count < 0 {
			continue // the data broke off, so the blocks up to the next restart stay as they are
		}
		x, y := unit%columns, unit/columns
		for i := range s.parts {
			part := &s.parts[i]
			if alone {
				s.decodeBlock(part, &part.blocks[y*part.stride+x])
				continue
			}
			for down := range part.down {
				for across := range part.across {
					s.decodeBlock(part, &part.blocks[(y*part.down+down)*part.stride+x*part.across+across])
				}
			}
		}
	}
	if f.rest = s.data; s.count < 0 && f.seekMarker() == 0 {
		f.truncated()
	}
}

func (s *scan) restart() {
	f := s.file
	f.rest = s.data
	if marker := f.seekMarker(); markFirstRestart <= marker && marker <= markLastRestart {
		s.bitReader = bitReader{data: f.rest[2:]}
	} else {
		s.bitReader = bitReader{data: f.rest, count: min(s.count, 0)}
	}
	s.emptyBands = 0
	for i := range s.parts {
		s.parts[i].previousDC = 0
	}
}

func (s *scan) decodeBlock(part *scanPart, b *block) {
	switch {
	case s.first > 0:
	case !s.refines:
		part.previousDC += s.signed(s.symbol(part.dc) & 15)
		b[0] = int16(part.previousDC << s.shift)
	case s.bit():
		b[0] |= 1 << s.shift
	}
	switch {
	case s.last == 0:
	case s.refines:
		s.refineBand(part.ac, b)
	case s.emptyBands > 0:
		s.emptyBands--
	default:
		s.readBand(part.ac, b)
	}
}

// longestRun is the run that, without a value, stands for 16 zeros rather than the end of a band.
const longestRun = 15

func (s *scan) readBand(codes *huffman, b *block) {
	for k := max(s.first, 1); k <= s.last; k++ {
		symbol := s.symbol(codes)
		run, size := symbol>>4, symbol&15
		if size == 0 && run != longestRun {
			if s.file.progressive {
				s.emptyBands = 1<<run + s.take(run) - 1
			}
			return
		}
		if k += run; size != 0 {
			b[zigzag[k]%blockSize] = int16(s.signed(size) << (s.shift & 15))
		}
	}
}

// refineBand adds one bit to a band: runs count only the coefficients that are still zero.
func (s *scan) refineBand(codes *huffman, b *block) {
	k := s.first
	for ; s.emptyBands == 0 && k <= s.last; k++ {
		symbol := s.symbol(codes)
		run, value := symbol>>4, 0
		if symbol&15 != 0 {
			value = s.signed(1) << s.shift
		} else if run != longestRun {
			s.emptyBands = 1<<run + s.take(run)
			break
		}
		if k = s.refinePast(b, k, run); value != 0 {
			b[zigzag[k]] = int16(value)
		}
	}
	if s.emptyBands > 0 {
		s.refinePast(b, k, blockSize)
		s.emptyBands--
	}
}

// refinePast corrects the coefficients from k on, skipping some zeros, and returns the place of the next zero.
func (s *scan) refinePast(b *block, k, zeros int) int {
	step := int16(1) << s.shift
	for ; k <= s.last; k++ {
		switch coefficient := &b[zigzag[k]]; {
		case *coefficient == 0:
			if zeros--; zeros < 0 {
				return k
			}
		case !s.bit() || *coefficient&step != 0:
		case *coefficient > 0:
			*coefficient += step
		default:
			*coefficient -= step
		}
	}
	return k
}
