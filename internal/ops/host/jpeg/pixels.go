package jpeg

import (
	"image"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Options says how to decode.
type Options struct {
	Channels int  // 1 or 3
	Ratio    int  // 1, 2, 4 or 8: by how much to shrink the image
	Accurate bool // use the slower integer transform
	Smooth   bool // interpolate chroma, rather than repeat it
	// Recover leaves gray what a file that is cut short lacks.
	Recover bool
	// Crop is the part of the shrunk image to return, or nil for all of it.
	Crop *image.Rectangle
}

// Decode returns the pixels row by row, and their extent. It can be called once.
func (f *File) Decode(o Options) (pixels []byte, width, height int) {
	area := image.Rect(0, 0, ceilDiv(f.Width, o.Ratio), ceilDiv(f.Height, o.Ratio))
	if o.Crop != nil {
		if o.Crop.Empty() || !o.Crop.In(area) {
			diag.Throwf("the crop window %v does not lie in the image of %dx%d pixels", *o.Crop, area.Dx(), area.Dy())
		}
		area = *o.Crop
	}
	convert, used := f.converter(o.Channels)
	f.toleratesTruncation = o.Recover
	f.readCoefficients()

	// As in libjpeg-turbo, a crop starts at a coding unit, and interpolation stops at its sides.
	unitWidth := blockSide / o.Ratio * f.mostAcross
	left := area.Min.X / unitWidth * unitWidth
	planes, rows := make([]*plane, used), make([][]byte, used)
	for i := range planes {
		planes[i] = f.newPlane(&f.components[i], o, left, area.Max.X)
	}
	rowBytes := area.Dx() * o.Channels
	pixels = make([]byte, area.Dy()*rowBytes)
	for y := range area.Dy() {
		for i, p := range planes {
			rows[i] = p.row(area.Min.Y + y)[area.Min.X-left : area.Max.X-left]
		}
		convert(pixels[y*rowBytes:][:rowBytes], rows)
	}
	return pixels, area.Dx(), area.Dy()
}

// plane is one component's samples, with the means to enlarge them to the image's size.
type plane struct {
	samples               []byte
	stride, width, height int
	growAcross, growDown  int
	smooth                bool
	enlarged              []byte
}

// newPlane transforms a component, for the image's columns from left to right.
func (f *File) newPlane(c *component, o Options, left, right int) *plane {
	require(f.mostAcross%c.across == 0 && f.mostDown%c.down == 0, "its sampling factors are fractional")
	p := &plane{growAcross: f.mostAcross / c.across, growDown: f.mostDown / c.down}
	side := blockSide / o.Ratio
	for side < blockSide && p.growAcross%2 == 0 && p.growDown%2 == 0 { // shrinking less beats enlarging again
		side, p.growAcross, p.growDown = 2*side, p.growAcross/2, p.growDown/2
	}
	p.stride, p.width = c.stride*side, ceilDiv(right-left, p.growAcross)
	p.height = ceilDiv(f.Height, o.Ratio*p.growDown)
	tooNarrow := p.growAcross == 2 && (p.width < 2 || ceilDiv(f.Width, o.Ratio*p.growAcross) <= 2)
	p.smooth = o.Smooth && o.Ratio < blockSide && max(p.growAcross, p.growDown) == 2 && !tooNarrow
	p.samples, p.enlarged = make([]byte, len(c.blocks)*side*side), make([]byte, p.width*p.growAcross)
	steps := c.steps
	if steps == nil { // no scan had the component
		steps = new([blockSize]int32)
	}
	transform := newInverse(steps, side, o.Accurate)
	for y := range len(c.blocks) / c.stride {
		for x := range c.stride {
			transform(&c.blocks[y*c.stride+x], p.samples[(y*p.stride+x)*side:], p.stride)
		}
	}
	p.samples, c.blocks = p.samples[left/p.growAcross:], nil
	return p
}

func (p *plane) stored(y int) []byte {
	return p.samples[min(max(y, 0), p.height-1)*p.stride:][:p.width]
}

// row returns a row at the image's size. Smoothing weighs the nearer sample 3 to 1, and rounds up
// and down by turns.
func (p *plane) row(y int) []byte {
	near, out := p.stored(y/p.growDown), p.enlarged
	switch {
	case !p.smooth && p.growAcross == 1:
		return near
	case !p.smooth:
		for x := range out {
			out[x] = near[x/p.growAcross]
		}
	case p.growAcross == 1:
		for x, far := range p.stored(y/2 + y%2*2 - 1) {
			out[x] = byte((3*int(near[x]) + int(far) + 1 + y%2) >> 2)
		}
	case p.growDown == 1:
		smoothAcross(out, near, near, 4, 8)
	default:
		smoothAcross(out, near, p.stored(y/2+y%2*2-1), 8, 7)
	}
	return out
}

func smoothAcross(out, near, far []byte, evenBias, oddBias int) {
	far, out = far[:len(near)], out[:2*len(near)]
	here := 3*int(near[0]) + int(far[0])
	before := here
	for x := range near {
		after := here
		if x+1 < len(near) {
			after = 3*int(near[x+1]) + int(far[x+1])
		}
		out[2*x], out[2*x+1] = byte((3*here+before+evenBias)>>4), byte((3*here+after+oddBias)>>4)
		before, here = here, after
	}
}

// Colours are converted with 16 bits of fraction.
const (
	colorBits = 16
	colorHalf = 1 << (colorBits - 1)
)

func luma(r, g, b byte) byte {
	return byte((19595*int32(r) + 38470*int32(g) + 7471*int32(b) + colorHalf) >> colorBits)
}

// converter returns the function that makes a row of pixels from the rows of the first few components.
func (f *File) converter(channels int) (convert func(out []byte, rows [][]byte), used int) {
	c := f.components
	isRGB := len(c) == 3 && !f.isJFIF &&
		(f.isAdobe && f.adobeTransform == 0 || !f.isAdobe && c[0].id == 'R' && c[1].id == 'G' && c[2].id == 'B')
	switch {
	case len(c) == 4:
		require(channels == 3, "a CMYK image can't be read as grayscale")
		return f.convertInks, 4
	case isRGB && channels == 1:
		return func(out []byte, rows [][]byte) {
			for x := range out {
				out[x] = luma(rows[0][x], rows[1][x], rows[2][x])
			}
		}, 3
	case channels == 1:
		return func(out []byte, rows [][]byte) { copy(out, rows[0]) }, 1
	case isRGB || len(c) == 1:
		return interleave, len(c)
	}
	return convertYCbCr, 3
}

// interleave takes three rows, or one that it repeats.
func interleave(out []byte, rows [][]byte) {
	for channel := range 3 {
		for x, sample := range rows[channel%len(rows)] {
			out[3*x+channel] = sample
		}
	}
}

func convertYCbCr(out []byte, rows [][]byte) {
	blues, reds := rows[1][:len(rows[0])], rows[2][:len(rows[0])]
	for x, sample := range rows[0] {
		y, cb, cr := int32(sample)<<colorBits+colorHalf, int32(blues[x])-midSample, int32(reds[x])-midSample
		pixel := (*[3]byte)(out[3*x:])
		pixel[0] = clampSample((y + 91881*cr) >> colorBits)
		pixel[1] = clampSample((y - 22554*cb - 46802*cr) >> colorBits)
		pixel[2] = clampSample((y + 116130*cb) >> colorBits)
	}
}

// convertInks reads CMYK, which Adobe's files store inverted and perhaps as YCbCr.
func (f *File) convertInks(out []byte, rows [][]byte) {
	var invertColors, invertBlack byte
	if !f.isAdobe {
		invertColors, invertBlack = 0xff, 0xff
	}
	if f.isAdobe && f.adobeTransform != 0 {
		convertYCbCr(out, rows)
		invertColors = 0xff
	} else {
		interleave(out, rows)
	}
	for i, color := range out {
		out[i] = byte(int(color^invertColors) * int(rows[3][i/3]^invertBlack) / 255)
	}
}
