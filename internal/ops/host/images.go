package host

import (
	"image"
	"math"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/host/images"
	"github.com/kiln-aot/kiln/internal/ops/host/jpeg"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const (
	whyDecodesImage = "it decodes an image file"
	whyEncodesImage = "it encodes an image file"
)

func imageOps() row.Table {
	return rowsByNames(row.Table{
		"DecodeImage DecodeJpeg DecodeAndCropJpeg DecodePng DecodeGif DecodeBmp": {
			Host: decodeImage, Why: whyDecodesImage, Infer: inferDecodeImage,
		},
		"ExtractJpegShape": {
			Host: row.Simple(extractJpegShape), Why: whyDecodesImage, Infer: func(n *row.Inference) { n.SetShape(0, 3) },
		},
		"EncodeJpeg":                {Host: row.Simple(encodeJpeg), Why: whyEncodesImage, Infer: scalarOutputs},
		"EncodeJpegVariableQuality": {Host: row.Simple(encodeJpegAtQuality), Why: whyEncodesImage, Infer: scalarOutputs},
		"EncodePng":                 {Host: row.Simple(encodePng), Why: whyEncodesImage, Infer: inferEncodePng},
	})
}

// imageDecoder holds what the decoding ops' attributes ask for. As in TensorFlow, each of them goes by
// a file's first bytes and not by its own name, except that BMP goes only with DecodeBmp and DecodeImage.
type imageDecoder struct {
	op       string
	channels int // 0 for as many as the file has
	// animates says that a GIF file keeps its dimension of frames.
	animates bool
	jpeg     jpeg.Options
}

func newImageDecoder(site row.Site) imageDecoder {
	d := imageDecoder{op: site.Op, channels: 3, animates: true, jpeg: jpeg.Options{Ratio: 1, Smooth: true}}
	if site.Op != "DecodeGif" {
		d.channels, d.animates = site.Int("channels"), site.Op == "DecodeImage" && site.Bool("expand_animations")
	}
	ensure(0 <= d.channels && d.channels <= 4, "channels must lie between 0 and 4, but is %d", d.channels)
	if site.Has("ratio") {
		method := site.Str("dct_method")
		d.jpeg = jpeg.Options{
			Ratio: site.Int("ratio"), Accurate: method == "INTEGER_ACCURATE",
			Smooth: site.Bool("fancy_upscaling"), Recover: site.Bool("try_recover_truncated"),
		}
		ensure(slices.Contains([]int{1, 2, 4, 8}, d.jpeg.Ratio), "ratio must be 1, 2, 4 or 8, but is %d", d.jpeg.Ratio)
		ensure(d.jpeg.Accurate || method == "" || method == "INTEGER_FAST", "dct_method %q is unknown", method)
	}
	return d
}

func decodeImage(site row.Site) func(*row.Call) []row.Value {
	d := newImageDecoder(site)
	return func(c *row.Call) []row.Value {
		pixels := d.decode(c, stringIn(c, 0, "contents"))
		if shape := pixels.Shape(); d.op == "DecodeGif" && len(shape) == 3 {
			pixels = tensors.Reshape(pixels, slices.Concat(tensor.Shape{1}, shape))
		}
		return []row.Value{pixels}
	}
}

func (d imageDecoder) decode(c *row.Call, contents string) *tensor.Tensor {
	const exactScale, shiftedScale = 257, 256
	data, dtype := bytesOfString(contents), outputType(c.Site, 0)
	format := imageFormat(contents)
	if format == "BMP" && d.op != "DecodeBmp" && d.op != "DecodeImage" ||
		format != "BMP" && d.op == "DecodeBmp" || format != "JPEG" && d.op == "DecodeAndCropJpeg" {
		diag.Throwf("%s does not read %s files", d.op, format)
	}
	ensure(d.channels == 0 || slices.Contains(formatChannels[format], d.channels),
		"a %s file can't be read with %d channels", format, d.channels)
	switch format {
	case "JPEG":
		return convertPixels(d.decodeJpeg(c, data), dtype, shiftedScale)
	case "PNG":
		pixels := images.DecodePNG(data, d.channels)
		if dtype == tensor.Float32 {
			pixels = convertPixels(pixels, tensor.Uint16, exactScale)
		}
		return convertPixels(pixels, dtype, exactScale)
	case "BMP":
		return convertPixels(images.DecodeBMP(data, d.channels), dtype, shiftedScale)
	}
	pixels := images.DecodeGIF(data)
	if shape := pixels.Shape(); !d.animates {
		ensure(shape[0] == 1 || d.op == "DecodeImage", "%s does not read a GIF file of %d frames", d.op, shape[0])
		pixels = tensors.Reshape(sliceRows(pixels, 0, 1), shape[1:])
	}
	return convertPixels(pixels, dtype, shiftedScale)
}

var formatChannels = map[string][]int{"JPEG": {1, 3}, "PNG": {1, 2, 3, 4}, "GIF": {3}, "BMP": {3, 4}}

func imageFormat(contents string) string {
	switch {
	case strings.HasPrefix(contents, "\xff\xd8\xff"):
		return "JPEG"
	case strings.HasPrefix(contents, images.PNGSignature):
		return "PNG"
	case strings.HasPrefix(contents, "GIF8"):
		return "GIF"
	case !strings.HasPrefix(contents, "BM"):
		diag.Throwf("the image is not a JPEG, PNG, GIF or BMP file: it starts with %.16q", contents)
	}
	return "BMP"
}

func (d imageDecoder) decodeJpeg(c *row.Call, data []byte) *tensor.Tensor {
	file, options := jpeg.Open(data), d.jpeg
	if options.Channels = d.channels; d.channels == 0 {
		options.Channels = min(file.Components, 3)
	}
	if d.op == "DecodeAndCropJpeg" {
		window := toShape(intsIn(c, 1, "crop_window"))
		ensure(len(window) == 4, "crop_window must hold y, x, height and width, but is %v", window)
		corner := image.Pt(window[1], window[0])
		options.Crop = &image.Rectangle{Min: corner, Max: corner.Add(image.Pt(window[3], window[2]))}
	}
	pixels, width, height := file.Decode(options)
	return tensor.Of(pixels, height, width, options.Channels)
}

// convertPixels changes the type of 8- or 16-bit samples. Widening to 16 bits multiplies by scale.
func convertPixels(pixels *tensor.Tensor, dtype tensor.DType, scale uint16) *tensor.Tensor {
	if pixels.DType() == dtype {
		return pixels
	}
	checkResult(dtype.Size(), pixels.Shape()...)
	switch dtype {
	case tensor.Uint8:
		narrowed := make([]byte, pixels.Shape().Size())
		for i, sample := range tensors.Data[uint16](pixels) {
			narrowed[i] = byte(sample >> 8)
		}
		return tensor.Of(narrowed, pixels.Shape()...)
	case tensor.Uint16:
		widened := tensors.Data[uint16](tensors.Cast(pixels, dtype))
		for i := range widened {
			widened[i] *= scale
		}
		return tensor.Of(widened, pixels.Shape()...)
	}
	ensure(dtype == tensor.Float32, "an image can't be decoded to %v", dtype)
	values, factor := widen[float32](pixels), float32(1.0/math.MaxUint8)
	if pixels.DType() == tensor.Uint16 {
		factor = 1.0 / math.MaxUint16
	}
	for i := range values {
		values[i] *= factor
	}
	return tensor.Of(values, pixels.Shape()...)
}

func inferDecodeImage(n *row.Inference) {
	d := newImageDecoder(n.Site)
	shape := unknownDims(3)
	if d.channels > 0 {
		shape[2] = d.channels
	}
	switch {
	case d.op == "DecodeAndCropJpeg":
		n.SetShape(0, sizeAt(n.In(1), 2), sizeAt(n.In(1), 3), shape[2])
	case d.op == "DecodeGif":
		n.SetShape(0, unknown, unknown, unknown, 3)
	case !d.animates || d.channels != 0 && d.channels != 3: // otherwise a GIF file would give rank 4
		n.SetShape(0, shape...)
	}
}

func extractJpegShape(c *row.Call) []row.Value {
	file := jpeg.Open(bytesOfString(stringIn(c, 0, "contents")))
	return []row.Value{tensors.FromInts(outputType(c.Site, 0), []int{file.Height, file.Width, file.Components}, 3)}
}

// encodeJpeg always writes a baseline file: progressive and optimize_size would change its bytes, but no pixel.
func encodeJpeg(c *row.Call) []row.Value {
	unit, format := slices.Index([]string{"in", "cm"}, c.Str("density_unit")), c.Str("format")
	ensure(unit >= 0, "density_unit %q is neither in nor cm", c.Str("density_unit"))
	channels := rankedIn(c, 0, "image", 3).Shape()[2]
	ensure(format == "" || format == "grayscale" && channels == 1 || format == "rgb" && channels == 3,
		"format %q does not fit an image of %d channels", format, channels)
	return writeJpeg(c, jpeg.Settings{
		Quality: c.Int("quality"), HalveChroma: c.Bool("chroma_downsampling"), XMP: c.Str("xmp_metadata"),
		DensityUnit: unit + 1, DensityX: c.Int("x_density"), DensityY: c.Int("y_density"),
	})
}

func encodeJpegAtQuality(c *row.Call) []row.Value {
	return writeJpeg(c, jpeg.Settings{
		Quality: intIn(c, 1, "quality"), HalveChroma: true, DensityUnit: 1, DensityX: 300, DensityY: 300,
	})
}

func writeJpeg(c *row.Call, settings jpeg.Settings) []row.Value {
	shape := rankedIn(c, 0, "image", 3).Shape()
	ensure(shape[2] == 1 || shape[2] == 3, "the image must have 1 or 3 channels, but has shape %v", shape)
	ensure(0 <= settings.Quality && settings.Quality <= 100, "quality must lie in [0, 100], but is %d", settings.Quality)
	file := jpeg.Encode(tensors.Data[uint8](c.In(0)), shape[1], shape[0], shape[2], settings)
	return []row.Value{tensors.Scalar(stringOfBytes(file))}
}

// encodePng keeps TensorFlow's pixels, but not its compressed bytes.
func encodePng(c *row.Call) []row.Value {
	shape, dtype, level := c.In(0).Shape(), c.In(0).DType(), c.Int("compression")
	ensure(len(shape) >= 3 && shape.Size() > 0 && shape[len(shape)-1] <= 4,
		"images must have rows, columns and 1 to 4 channels, but have shape %v", shape)
	ensure(dtype == tensor.Uint8 || dtype == tensor.Uint16, "a PNG file can't hold %v", dtype)
	ensure(-1 <= level && level <= 9, "compression must lie between -1 and 9, but is %d", level)
	batch, each := shape[:len(shape)-3], shape[len(shape)-3:]
	files := make([]string, batch.Size())
	for i := range files {
		pixels := sliceRows(flatten(c.In(0)), i*each.Size(), (i+1)*each.Size())
		files[i] = stringOfBytes(images.EncodePNG(tensors.Reshape(pixels, each), level))
	}
	return []row.Value{tensor.Of(files, batch...)}
}

func inferEncodePng(n *row.Inference) {
	if rank := rankOf(n.In(0)); rank >= 3 {
		n.SetShape(0, n.In(0).Shape[:rank-3]...)
	}
}
