// Package jpeg decodes baseline and progressive JPEG files (ITU-T T.81), and encodes baseline ones.
//
// The standard leaves rounding and upsampling open, and Go's image/jpeg chooses otherwise than
// libjpeg-turbo, which TensorFlow uses. Pixels then differ by enough to change a model's answer, so
// this package uses the same fixed-point arithmetic. It throws (see diag.Throw) on bad input.
package jpeg

import (
	"bytes"
	"encoding/binary"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// The second bytes of markers.
const (
	markBaseline, markExtended, markProgressive, markLastFrame = 0xc0, 0xc1, 0xc2, 0xcf
	markHuffman, markQuantization, markInterval                = 0xc4, 0xdb, 0xdd
	markFirstRestart, markLastRestart                          = 0xd0, 0xd7
	markStart, markEnd, markScan                               = 0xd8, 0xd9, 0xda
	markJFIF, markXMP, markAdobe                               = 0xe0, 0xe1, 0xee
)

const (
	blockSide = 8
	blockSize = blockSide * blockSide
	// mostScans bounds the work: a scan of a few bytes can visit every block.
	mostScans = 256
)

// block holds coefficients in row-major order.
type block [blockSize]int16

type component struct {
	id           byte
	across, down int // blocks in a coding unit
	table        byte
	// steps is the quantization table as it was at the component's first scan.
	steps  *[blockSize]int32
	blocks []block
	stride int // blocks in a row
}

// File is a JPEG file that has been read up to its first scan.
type File struct {
	Width, Height, Components int

	rest                  []byte
	progressive           bool
	components            []component
	mostAcross, mostDown  int
	steps                 [4]*[blockSize]int32
	codes                 [2][4]*huffman // for DC and for AC
	restartInterval       int
	isJFIF, isAdobe       bool
	adobeTransform        byte
	toleratesTruncation   bool
	unitsAcross, unitRows int
}

func require(ok bool, problem string) {
	if !ok {
		diag.Throwf("invalid JPEG data: %s", problem)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// Open reads a file's header.
func Open(data []byte) *File {
	require(bytes.HasPrefix(data, []byte{0xff, markStart}), "it does not start as a JPEG file")
	f := &File{rest: data[2:]}
	require(f.seekScan() && f.components != nil, "it holds no image")
	return f
}

// seekMarker moves to the next marker and returns it, or returns 0 at the end of the data.
func (f *File) seekMarker() byte {
	for ; len(f.rest) >= 2; f.rest = f.rest[1:] {
		if f.rest[0] == 0xff && f.rest[1] != 0 && f.rest[1] != 0xff {
			return f.rest[1]
		}
	}
	return 0
}

// segment consumes a marker and its contents. It reports false if the data ends inside them.
func (f *File) segment() (contents []byte, ok bool) {
	if len(f.rest) < 4 {
		return nil, false
	}
	end := 2 + max(int(binary.BigEndian.Uint16(f.rest[2:])), 2)
	if end > len(f.rest) {
		return nil, false
	}
	contents, f.rest = f.rest[4:end], f.rest[end:]
	return contents, true
}

// seekScan reads segments until a scan is next, and reports whether there is one.
func (f *File) seekScan() bool {
	for {
		marker := f.seekMarker()
		if marker == markScan || marker == markEnd {
			return marker == markScan
		}
		if markFirstRestart <= marker && marker <= markLastRestart {
			f.rest = f.rest[2:]
			continue
		}
		contents, ok := f.segment()
		if !ok {
			f.truncated()
			return false
		}
		f.readSegment(marker, contents)
	}
}

func (f *File) truncated() { require(f.toleratesTruncation, "the file is cut short") }

func (f *File) readSegment(marker byte, contents []byte) {
	switch {
	case marker == markHuffman:
		f.readCodes(contents)
	case marker == markQuantization:
		f.readSteps(contents)
	case marker == markInterval:
		require(len(contents) == 2, "bad restart interval")
		f.restartInterval = int(binary.BigEndian.Uint16(contents))
	case marker == markJFIF && bytes.HasPrefix(contents, []byte("JFIF\x00")):
		f.isJFIF = true
	case marker == markAdobe && bytes.HasPrefix(contents, []byte("Adobe")) && len(contents) >= 12:
		f.isAdobe, f.adobeTransform = true, contents[11]
	case marker == markBaseline || marker == markExtended || marker == markProgressive:
		f.progressive = marker == markProgressive
		f.readFrame(contents)
	case markBaseline <= marker && marker <= markLastFrame:
		diag.Throwf("lossless, hierarchical and arithmetic-coded JPEG files are not supported")
	}
}

func (f *File) readFrame(contents []byte) {
	const header, perComponent, mostBlocks = 6, 3, 4
	require(f.components == nil, "it has two frames")
	require(len(contents) >= header && len(contents) == header+perComponent*int(contents[5]), "bad frame header")
	require(contents[0] == 8, "its samples are not of 8 bits")
	f.Height, f.Width = int(binary.BigEndian.Uint16(contents[1:])), int(binary.BigEndian.Uint16(contents[3:]))
	f.Components = int(contents[5])
	require(f.Height > 0 && f.Width > 0, "the image is empty")
	require(f.Components == 1 || f.Components == 3 || f.Components == 4, "it has neither 1, 3 nor 4 components")
	for fields := contents[header:]; len(fields) > 0; fields = fields[perComponent:] {
		c := component{id: fields[0], across: int(fields[1] >> 4), down: int(fields[1] & 15), table: fields[2]}
		require(min(c.across, c.down) >= 1 && max(c.across, c.down) <= mostBlocks && int(c.table) < len(f.steps),
			"bad component")
		f.components = append(f.components, c)
		f.mostAcross, f.mostDown = max(f.mostAcross, c.across), max(f.mostDown, c.down)
	}
	f.unitsAcross, f.unitRows = ceilDiv(f.Width, blockSide*f.mostAcross), ceilDiv(f.Height, blockSide*f.mostDown)
}

func (f *File) readSteps(contents []byte) {
	for len(contents) > 0 {
		width, id := 1+min(int(contents[0]>>4), 1), int(contents[0]&15)
		require(id < len(f.steps) && len(contents) > width*blockSize, "bad quantization table")
		steps := new([blockSize]int32)
		for i, position := range zigzag[:blockSize] {
			for _, digit := range contents[1+i*width:][:width] {
				steps[position] = steps[position]<<8 | int32(digit)
			}
		}
		f.steps[id], contents = steps, contents[1+width*blockSize:]
	}
}

func (f *File) readCodes(contents []byte) {
	for len(contents) > 0 {
		class, id := int(contents[0]>>4), int(contents[0]&15)
		require(class < len(f.codes) && id < len(f.codes[0]) && len(contents) > longestCode, "bad Huffman table")
		spec := codeSpec{counts: [longestCode]byte(contents[1:])}
		total := 0
		for _, count := range spec.counts {
			total += int(count)
		}
		contents = contents[1+longestCode:]
		require(total <= len(contents), "bad Huffman table")
		spec.symbols, contents = contents[:total], contents[total:]
		f.codes[class][id] = newHuffman(spec)
	}
}

// readCoefficients decodes all scans.
func (f *File) readCoefficients() {
	if f.Width*f.Height > limits.ImagePixels {
		diag.Throw(limits.Exceeded("the image has %dx%d pixels; the limit is %d", f.Width, f.Height, limits.ImagePixels))
	}
	// A block takes at least one bit, so a few bytes can't claim gigabytes, not even as a file to recover.
	require(f.Width*f.Height/blockSize <= 8*len(f.rest), "the file is too short for its size")
	for i := range f.components {
		c := &f.components[i]
		c.stride = f.unitsAcross * c.across
		c.blocks = make([]block, c.stride*f.unitRows*c.down)
	}
	for scans := 1; ; scans++ {
		require(scans <= mostScans, "it has too many scans")
		header, ok := f.segment()
		if !ok {
			require(scans > 1, "the file is cut short")
			f.truncated()
			return
		}
		s := f.newScan(header)
		s.decode()
		if !f.progressive && len(s.parts) == len(f.components) || !f.seekScan() {
			return
		}
	}
}
