package jpeg

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Settings says how to encode.
type Settings struct {
	Quality     int  // from 0 to 100
	HalveChroma bool // 4:2:0 rather than 4:4:4
	// DensityUnit is 0 for none, 1 for inches or 2 for centimetres.
	DensityUnit, DensityX, DensityY int
	XMP                             string
}

type codeWord struct{ code, length int }

// source is one component of the image to encode.
type source struct {
	// sample repeats the edges for coordinates past them.
	sample        func(x, y int) int32
	side          int // blocks across and down a coding unit
	columns, rows int // blocks that touch the image
	table         int
	previousDC    int32
}

type encoder struct {
	out   []byte
	bits  uint64
	count int
	steps [2][blockSize]int32
	words [2][2][256]codeWord // by class, table and symbol
}

// Encode writes a baseline file of gray or RGB pixels.
func Encode(pixels []byte, width, height, channels int, s Settings) []byte {
	const longestSide = 65500
	if min(width, height) < 1 || max(width, height) > longestSide {
		diag.Throwf("a JPEG file can't hold %dx%d pixels", width, height)
	}
	sources := newSources(pixels, width, height, channels, s.HalveChroma)
	e := &encoder{out: []byte{0xff, markStart}}
	e.writeHeader(sources, width, height, s)
	unit := blockSide * sources[0].side
	for y := range ceilDiv(height, unit) {
		for x := range ceilDiv(width, unit) {
			for i := range sources {
				side := sources[i].side
				for b := range side * side {
					e.writeBlock(&sources[i], x*side+b%side, y*side+b/side)
				}
			}
		}
	}
	e.put(0x7f, 7) // fills the last byte
	return append(e.out, 0xff, markEnd)
}

func newSources(pixels []byte, width, height, channels int, halveChroma bool) []source {
	pixel := func(x, y int) []byte { return pixels[(min(y, height-1)*width+min(x, width-1))*channels:] }
	whole := source{side: 1, columns: ceilDiv(width, blockSide), rows: ceilDiv(height, blockSide)}
	if channels == 1 {
		whole.sample = func(x, y int) int32 { return int32(pixel(x, y)[0]) }
		return []source{whole}
	}
	sources := []source{whole, whole, whole}
	sources[0].sample = func(x, y int) int32 {
		p := pixel(x, y)
		return int32(luma(p[0], p[1], p[2]))
	}
	for i, weights := range [][3]int32{{-11059, -21709, 32768}, {32768, -27439, -5329}} {
		chroma := func(x, y int) int32 {
			p := pixel(x, y)
			return (weights[0]*int32(p[0])+weights[1]*int32(p[1])+weights[2]*int32(p[2])+colorHalf-1)>>colorBits + midSample
		}
		sources[1+i].sample, sources[1+i].table = chroma, 1
		if halveChroma {
			sources[0].side = 2
			sources[1+i].sample = func(x, y int) int32 {
				y = min(y, (height-1)/2)
				sum := chroma(2*x, 2*y) + chroma(2*x+1, 2*y) + chroma(2*x, 2*y+1) + chroma(2*x+1, 2*y+1)
				return (sum + int32(1+x%2)) >> 2
			}
		}
	}
	return sources
}

func (e *encoder) writeSegment(marker byte, contents []byte) {
	if len(contents)+2 > math.MaxUint16 {
		diag.Throwf("%d bytes of metadata are too many for a JPEG file", len(contents))
	}
	e.out = append(appendWords(append(e.out, 0xff, marker), len(contents)+2), contents...)
}

func appendWords(data []byte, words ...int) []byte {
	for _, word := range words {
		data = binary.BigEndian.AppendUint16(data, uint16(word))
	}
	return data
}

func (e *encoder) writeHeader(sources []source, width, height int, s Settings) {
	jfif := append([]byte("JFIF\x00\x01\x01"), byte(s.DensityUnit))
	e.writeSegment(markJFIF, appendWords(jfif, s.DensityX, s.DensityY, 0))
	if s.XMP != "" {
		e.writeSegment(markXMP, []byte("http://ns.adobe.com/xap/1.0/\x00"+s.XMP))
	}
	percent, tables := int32(200-2*s.Quality), min(len(sources), 2)
	if s.Quality < 50 {
		percent = int32(5000 / max(s.Quality, 1))
	}
	for table := range tables {
		contents := []byte{byte(table)}
		for _, position := range zigzag[:blockSize] {
			e.steps[table][position] = min(max((standardSteps[table][position]*percent+50)/100, 1), 255)
			contents = append(contents, byte(e.steps[table][position]))
		}
		e.writeSegment(markQuantization, contents)
	}
	frame, scan := append(appendWords([]byte{8}, height, width), byte(len(sources))), []byte{byte(len(sources))}
	for i, c := range sources {
		frame = append(frame, byte(i+1), byte(c.side<<4|c.side), byte(c.table))
		scan = append(scan, byte(i+1), byte(c.table<<4|c.table))
	}
	e.writeSegment(markBaseline, frame)
	for table := range tables {
		for class := range e.words {
			spec := standardCodes(class, table)
			spec.eachCode(func(index, code, length int) {
				e.words[class][table][spec.symbols[index]] = codeWord{code, length}
			})
			e.writeSegment(markHuffman, append(append([]byte{byte(class<<4 | table)}, spec.counts[:]...), spec.symbols...))
		}
	}
	e.writeSegment(markScan, append(scan, 0, blockSize-1, 0))
}

func (e *encoder) put(value, length int) {
	e.bits, e.count = e.bits<<length|uint64(value&(1<<length-1)), e.count+length
	for ; e.count >= 8; e.count -= 8 {
		next := byte(e.bits >> (e.count - 8))
		if e.out = append(e.out, next); next == 0xff {
			e.out = append(e.out, 0)
		}
	}
}

// putValue writes a run of zeros and the value that follows it.
func (e *encoder) putValue(words *[256]codeWord, run int, value int32) {
	size := bits.Len32(uint32(max(value, -value)))
	e.put(words[run<<4|size].code, words[run<<4|size].length)
	e.put(int(value+value>>31), size)
}

func (e *encoder) writeBlock(c *source, column, row int) {
	var rows [blockSide]line
	if column < c.columns && row < c.rows {
		for i := range blockSize {
			rows[i/blockSide][i%blockSide] = c.sample(column*blockSide+i%blockSide, row*blockSide+i/blockSide) - midSample
		}
		forward(&rows)
		for i, step := range e.steps[c.table] {
			value, divisor := &rows[i/blockSide][i%blockSide], step<<gainBits
			*value = (*value + divisor/2*(*value>>31|1)) / divisor // rounds away from zero
		}
	} else {
		rows[0][0] = c.previousDC // the cheapest way to fill a coding unit
	}
	e.putValue(&e.words[classDC][c.table], 0, rows[0][0]-c.previousDC)
	c.previousDC = rows[0][0]
	words, run := &e.words[classAC][c.table], 0
	for _, position := range zigzag[1:blockSize] {
		value := rows[position/blockSide][position%blockSide]
		if value == 0 {
			run++
			continue
		}
		for ; run > longestRun; run -= longestRun + 1 {
			e.putValue(words, longestRun, 0)
		}
		e.putValue(words, run, value)
		run = 0
	}
	if run > 0 {
		e.putValue(words, 0, 0)
	}
}
