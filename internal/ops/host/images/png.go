package images

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"math"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/mathx"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// PNGSignature starts every PNG file.
const PNGSignature = "\x89PNG\r\n\x1a\n"

// The bits of a PNG file's colour type.
const (
	usesPalette = 1 << iota
	usesColor
	usesAlpha
)

// pngHeader is what a file says before its pixels.
type pngHeader struct {
	width, height, depth int
	colorType            byte
	hasTransparency      bool
	gamma                float64 // 0 if the file gives none
}

func readPNGHeader(data []byte) (h pngHeader) {
	const overhead, headerBytes, gammaUnit, standardGamma = 12, 13, 100000, 45455
	for rest := data[len(PNGSignature):]; len(rest) >= overhead; {
		size, kind := int(binary.BigEndian.Uint32(rest)), string(rest[4:8])
		if kind == "IDAT" || size < 0 || size > len(rest)-overhead {
			break
		}
		switch body := rest[8:][:size]; {
		case kind == "IHDR" && size == headerBytes:
			require(h.depth == 0, "PNG", "it has two headers")
			h.width, h.height = int(binary.BigEndian.Uint32(body)), int(binary.BigEndian.Uint32(body[4:]))
			h.depth, h.colorType = int(body[8]), body[9]
		case kind == "tRNS":
			h.hasTransparency = true
		case kind == "gAMA" && size == 4 && h.gamma == 0:
			h.gamma = float64(binary.BigEndian.Uint32(body)) / gammaUnit
		case kind == "sRGB":
			h.gamma = float64(standardGamma) / gammaUnit
		}
		rest = rest[size+overhead:]
	}
	require(h.depth > 0, "PNG", "it has no header")
	checkPixels(h.height, h.width)
	const bestDeflateRatio = 1032
	require(h.width*h.height/8*h.depth <= bestDeflateRatio*len(data), "PNG", "the file is too short for its size")
	return h
}

func (h pngHeader) channels() int {
	channels := 1 + int(h.colorType&usesColor)
	if h.colorType&usesAlpha != 0 || h.colorType&usesPalette != 0 && h.hasTransparency {
		channels++
	}
	return channels
}

// DecodePNG returns [height, width, channels] samples, of 16 bits if the file's are and else of 8.
// channels is from 1 to 4, or 0 for as many as the file has. The data must start with PNGSignature.
func DecodePNG(data []byte, channels int) *tensor.Tensor {
	h := readPNGHeader(data)
	if channels == 0 {
		channels = h.channels()
	}
	decoded, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		diag.Throwf("invalid PNG data: %w", err)
	}
	switch m := decoded.(type) {
	case *image.Gray:
		return selectChannels(m.Pix, 1, h, channels)
	case *image.RGBA:
		return selectChannels(m.Pix, 4, h, channels)
	case *image.NRGBA:
		return selectChannels(m.Pix, 4, h, channels)
	case *image.Gray16:
		return selectChannels(bigEndianWords(m.Pix), 1, h, channels)
	case *image.RGBA64:
		return selectChannels(bigEndianWords(m.Pix), 4, h, channels)
	case *image.NRGBA64:
		return selectChannels(bigEndianWords(m.Pix), 4, h, channels)
	}
	m := decoded.(*image.Paletted)
	colors, samples := paletteBytes(m.Palette), make([]byte, 0, 4*len(m.Pix))
	for _, index := range m.Pix {
		samples = append(samples, colors[index][:]...)
	}
	return selectChannels(samples, 4, h, channels)
}

func bigEndianWords(data []byte) []uint16 {
	words := make([]uint16, len(data)/2)
	for i := range words {
		words[i] = binary.BigEndian.Uint16(data[2*i:])
	}
	return words
}

// paletteBytes returns red, green, blue and alpha for each index.
func paletteBytes(palette color.Palette) (colors [256][4]byte) {
	for i, entry := range palette {
		c := color.NRGBAModel.Convert(entry).(color.NRGBA)
		colors[i] = [4]byte{c.R, c.G, c.B, c.A}
	}
	return colors
}

// selectChannels converts gray or RGBA samples to gray, gray and alpha, RGB or RGBA.
func selectChannels[T uint8 | uint16](samples []T, stored int, h pngHeader, channels int) *tensor.Tensor {
	pixels := make([]T, h.width*h.height*channels)
	if stored == 4 && channels == 3 { // the usual case
		for i := range h.width * h.height {
			*(*[3]T)(pixels[3*i:]) = [3]T(samples[4*i:])
		}
		return tensor.Of(pixels, h.height, h.width, channels)
	}
	toGray, storesAlpha := grayConverter[T](h.gamma), h.colorType&usesAlpha != 0 || h.hasTransparency
	opaque := T(1<<h.depth - 1) // as in TensorFlow, it is not scaled up for depths below 8
	for i := range h.width * h.height {
		in, out := samples[i*stored:][:stored], pixels[i*channels:][:channels]
		r, g, b := in[0], in[stored/4], in[stored/2]
		if channels >= 3 {
			out[0], out[1], out[2] = r, g, b
		} else if out[0] = r; r != g || r != b {
			out[0] = toGray(r, g, b)
		}
		if channels%2 == 0 {
			if out[channels-1] = opaque; storesAlpha {
				out[channels-1] = in[stored-1]
			}
		}
	}
	return tensor.Of(pixels, h.height, h.width, channels)
}

// grayConverter mixes colours as libpng does: in linear light if the file gives a gamma far from 1.
func grayConverter[T uint8 | uint16](gamma float64) func(r, g, b T) T {
	const weightBits, half, negligible = 15, 1 << 14, 0.05
	mix := func(r, g, b T, bias int) T { return T((9797*int(r) + 19234*int(g) + 3737*int(b) + bias) >> weightBits) }
	largest := int(^T(0))
	if gamma == 0 || math.Abs(gamma-1) <= negligible {
		bias := half * (largest / math.MaxUint16) // 8-bit samples are truncated
		return func(r, g, b T) T { return mix(r, g, b, bias) }
	}
	var toLinear, fromLinear []T
	curve := func(exponent float64) []T {
		table := make([]T, largest+1)
		for i := range table {
			table[i] = T(float64(float64(largest)*mathx.Pow(mathx.Float64, float64(i)/float64(largest), exponent)) + 0.5)
		}
		return table
	}
	return func(r, g, b T) T {
		if toLinear == nil {
			toLinear, fromLinear = curve(1/gamma), curve(gamma)
		}
		return fromLinear[mix(toLinear[r], toLinear[g], toLinear[b], half)]
	}
}

// EncodePNG writes [height, width, channels] samples of 8 or 16 bits. level is zlib's, from -1 to 9.
// Package png can't serve: it drops an opaque alpha channel, and has no gray with alpha.
func EncodePNG(pixels *tensor.Tensor, level int) []byte {
	const subtractLeft = 1
	height, width, channels, size := pixels.Shape()[0], pixels.Shape()[1], pixels.Shape()[2], pixels.DType().Size()
	checkPixels(height, width)
	data := pixels.Bytes()
	if size == 2 {
		data = tensors.BytesOf(bigEndianWords(data))
	}
	var packed bytes.Buffer
	packer, line := diag.Must(zlib.NewWriterLevel(&packed, level)), make([]byte, 1+width*channels*size)
	line[0] = subtractLeft
	for ; len(data) > 0; data = data[len(line)-1:] {
		copy(line[1:], data)
		for i := channels * size; i < len(line)-1; i++ {
			line[1+i] -= data[i-channels*size]
		}
		diag.Must(packer.Write(line))
	}
	if err := packer.Close(); err != nil {
		diag.Throw(err)
	}
	colorType := [...]byte{1: 0, 2: usesAlpha, 3: usesColor, 4: usesColor | usesAlpha}[channels]
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(width)), uint32(height))
	file := appendChunk([]byte(PNGSignature), "IHDR", append(header, byte(8*size), colorType, 0, 0, 0))
	return appendChunk(appendChunk(file, "IDAT", packed.Bytes()), "IEND", nil)
}

func appendChunk(file []byte, kind string, body []byte) []byte {
	file = binary.BigEndian.AppendUint32(file, uint32(len(body)))
	start := len(file)
	file = append(append(file, kind...), body...)
	return binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(file[start:]))
}
