package images

import (
	"bytes"
	"image/gif"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/tensor"
)

// countFrames walks a GIF file's blocks without unpacking them. Damage is left for the decoder to report.
func countFrames(data []byte) (frames int) {
	const screenEnd, descriptorBytes, extension, frame = 13, 10, '!', ','
	// A colour table follows a screen or frame whose flags have the top bit set.
	tableBytes := func(flags byte) int { return int(flags>>7) * 3 * (2 << (flags & 7)) }
	for at := screenEnd + tableBytes(data[screenEnd-3]); at+descriptorBytes < len(data); at++ {
		switch data[at] {
		case extension:
			at += 2
		case frame:
			at += descriptorBytes + tableBytes(data[at+descriptorBytes-1]) + 1
			frames++
		default:
			return frames
		}
		for at < len(data) && data[at] != 0 {
			at += 1 + int(data[at])
		}
	}
	return frames
}

// DecodeGIF returns [frames, height, width, 3] samples. As in TensorFlow, each frame is painted over
// the one before, whatever its disposal method, and the first over black.
func DecodeGIF(data []byte) *tensor.Tensor {
	screen, err := gif.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		diag.Throwf("invalid GIF data: %w", err)
	}
	checkPixels(max(countFrames(data), 1), screen.Height, screen.Width)
	animation, err := gif.DecodeAll(bytes.NewReader(data))
	if err != nil {
		diag.Throwf("invalid GIF data: %w", err)
	}
	width, height := 0, 0 // TensorFlow goes by the largest frame, not by the screen
	for _, frame := range animation.Image {
		width, height = max(width, frame.Rect.Dx()), max(height, frame.Rect.Dy())
	}
	checkPixels(len(animation.Image), height, width)
	size := height * width * 3
	pixels := make([]byte, len(animation.Image)*size)
	for i, frame := range animation.Image {
		canvas, colors := pixels[i*size:][:size], paletteBytes(frame.Palette)
		copy(canvas, pixels[max(i-1, 0)*size:])
		for y := frame.Rect.Min.Y; y < min(frame.Rect.Max.Y, height); y++ {
			for x := frame.Rect.Min.X; x < min(frame.Rect.Max.X, width); x++ {
				if c := &colors[frame.Pix[frame.PixOffset(x, y)]]; c[3] != 0 {
					copy(canvas[(y*width+x)*3:], c[:3])
				}
			}
		}
	}
	return tensor.Of(pixels, len(animation.Image), height, width, 3)
}
