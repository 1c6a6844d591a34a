package images

import (
	"encoding/binary"

	"github.com/kiln-aot/kiln/tensor"
)

// DecodeBMP returns the [height, width, channels] samples of an uncompressed file. channels is 3, 4,
// or 0 for as many as the file has. As in TensorFlow, 8-bit samples are gray, whatever the palette says.
func DecodeBMP(data []byte, channels int) *tensor.Tensor {
	const startAt, widthAt, heightAt, depthAt, headerBytes = 10, 18, 22, 28, 32
	require(len(data) >= headerBytes, "BMP", "the file is cut short")
	field := func(at int) int { return int(int32(binary.LittleEndian.Uint32(data[at:]))) }
	start, width, height := field(startAt), field(widthAt), max(field(heightAt), -field(heightAt))
	stored := int(binary.LittleEndian.Uint16(data[depthAt:])) / 8
	require(stored == 1 || stored == 3 || stored == 4, "BMP", "its pixels have neither 8, 24 nor 32 bits")
	checkPixels(height, width)
	stride := (width*stored + 3) / 4 * 4
	require(start >= 0 && start+(height-1)*stride+width*stored <= len(data), "BMP", "the file is cut short")
	if channels == 0 {
		channels = stored
	}
	pixels := make([]byte, 0, height*width*channels)
	for y := range height {
		if field(heightAt) > 0 { // the rows go upwards
			y = height - 1 - y
		}
		for x := range width {
			in := data[start+y*stride+x*stored:][:stored]
			pixel := [4]byte{in[0], in[0], in[0], 0xff}
			if stored >= 3 {
				pixel[0], pixel[1] = in[2], in[1]
				copy(pixel[3:], in[3:])
			}
			pixels = append(pixels, pixel[:channels]...)
		}
	}
	return tensor.Of(pixels, height, width, channels)
}
