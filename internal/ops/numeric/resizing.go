package numeric

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Where a pixel comes from is worked out in float32, step by step as TensorFlow does it, because a
// different rounding can pick a different pixel.

func resizing() row.Table {
	return row.Table{
		"ResizeNearestNeighbor": resizeRow(resizeNearest),
		"ResizeBilinear":        resizeRow(resizeLinear),
		"ResizeBicubic":         resizeRow(resizeCubic),
		"ResizeArea":            resizeRow(resizeArea),
		"ScaleAndTranslate":     {Lower: single(scaleAndTranslate), Infer: inferResize},
	}
}

// stretch maps the pixels along one axis of the result to those of the input.
type stretch struct {
	axis, from, to          int
	alignCorners, halfPixel bool
}

func (s stretch) scale() float32 {
	if s.alignCorners && s.from > 1 && s.to > 1 {
		return float32(s.from-1) / float32(s.to-1)
	}
	return float32(s.from) / float32(s.to)
}

// source returns the position in the input of a pixel of the result.
func (s stretch) source(pixel int) float32 {
	if s.halfPixel {
		return float32((float32(pixel)+0.5)*s.scale()) - 0.5
	}
	return float32(float32(pixel) * s.scale())
}

func (s stretch) clamp(pixel int) int { return min(max(pixel, 0), s.from-1) }

// mulAdd32 rounds once, as TensorFlow's kernels do when built for a CPU with fused multiplication.
func mulAdd32(x, y, z float32) float32 { return float32(float64(float64(x)*float64(y)) + float64(z)) }

func floor32(x float32) int { return int(math.Floor(float64(x))) }
func ceil32(x float32) int  { return int(math.Ceil(float64(x))) }

// resize stretches an image to the size in the node's second input, an axis at a time.
func resize(n *row.Node, x expr, like stretch, along func(x expr, s stretch) expr) expr {
	size := constVectorOf(n, 1, 2)
	requireBetween("the new size", 1, maxExtent, size...)
	require(x.dim(1) > 0 && x.dim(2) > 0, "cannot resize the empty image %v", x.Shape())
	requireFits(x.DType(), x.dim(0), size[0], size[1], x.dim(3))
	axes := []int{2, 1}
	if size[0]*x.dim(2) < x.dim(1)*size[1] { // this order leaves less in between
		slices.Reverse(axes)
	}
	for _, axis := range axes {
		like.axis, like.from, like.to = axis, x.dim(axis), size[axis-1]
		requireTable(like.to)
		x = along(x, like)
	}
	return x
}

func resizeRow(along func(x expr, s stretch) expr) row.Row {
	lower := func(b *ir.Builder, n *row.Node) expr {
		like := stretch{alignCorners: n.Bool("align_corners")}
		like.halfPixel = n.Has("half_pixel_centers") && n.Bool("half_pixel_centers")
		require(!like.alignCorners || !like.halfPixel, "align_corners and half_pixel_centers exclude each other")
		return resize(n, ranked(b, n, 0, 4).to(outputType(n.Site, 0)), like, along)
	}
	return row.Row{Lower: single(lower), Infer: inferResize}
}

func inferResize(n *row.Inference) {
	x := dimsOfRank(n.In(0), 4)
	n.SetShape(0, x[0], sizeAt(n.In(1), 0), sizeAt(n.In(1), 1), x[3])
}

// pickPixels gathers along an axis, unless a view does the same.
func pickPixels(x expr, axis int, sources []int) expr {
	factor := len(sources) / x.dim(axis)
	repeats := factor*x.dim(axis) == len(sources)
	for pixel, source := range sources {
		repeats = repeats && source == pixel/factor
	}
	if repeats {
		return repeatAlongAxes(x, ir.WithDim(repeated(1, x.Rank()), axis, factor), true)
	}
	return x.take(axis, indexVector(x.b, sources))
}

func resizeNearest(x expr, s stretch) expr {
	sources := make([]int, s.to)
	for pixel := range sources {
		switch {
		case s.halfPixel:
			sources[pixel] = floor32((float32(pixel) + 0.5) * s.scale())
		case s.alignCorners:
			sources[pixel] = int(math.Round(float64(s.source(pixel))))
		default:
			sources[pixel] = floor32(s.source(pixel))
		}
		sources[pixel] = s.clamp(sources[pixel])
	}
	return pickPixels(x, s.axis, sources)
}

func resizeLinear(x expr, s stretch) expr {
	if s.from == s.to {
		return x
	}
	below, above, fractions := make([]int, s.to), make([]int, s.to), make([]float64, s.to)
	for pixel := range s.to {
		source := s.source(pixel)
		below[pixel], above[pixel] = s.clamp(floor32(source)), s.clamp(ceil32(source))
		fractions[pixel] = float64(source - float32(floor32(source)))
	}
	low, high := x.take(s.axis, indexVector(x.b, below)), x.take(s.axis, indexVector(x.b, above))
	return lerp(low, high, floats(x.b, x.DType(), fractions, s.to).spread(low.Shape(), s.axis))
}

func lerp(from, to, fraction expr) expr { return to.sub(from).mul(fraction).add(from) }

// footprint is the run of input pixels that make one pixel of the result.
type footprint struct {
	first   int // pixels outside the image stand for the nearest one inside
	weights []float32
}

// normalised scales the weights so that they add up to 1, unless they add up to next to nothing.
func (f footprint) normalised() footprint {
	const negligible = 1000 * 0x1p-126
	var total float32
	for _, weight := range f.weights {
		total += weight
	}
	factor := 1 / total
	if max(total, -total) < negligible {
		factor = 0
	}
	for i := range f.weights {
		f.weights[i] *= factor
	}
	return f
}

// resample makes each pixel a weighted sum of at most width pixels.
func resample(x expr, s stretch, width int, footprintOf func(pixel int) footprint) expr {
	requireTable(width, s.to)
	sources, weights, used := make([]int, width*s.to), make([]float64, width*s.to), 1
	for pixel := range s.to {
		f := footprintOf(pixel)
		used = max(used, len(f.weights))
		for tap := range width {
			// Spare taps stay inside the footprint, so that a NaN next to it has no effect.
			sources[tap*s.to+pixel] = s.clamp(f.first + min(tap, len(f.weights)-1))
			if tap < len(f.weights) {
				weights[tap*s.to+pixel] = float64(f.weights[tap])
			}
		}
	}
	weighted := func(from, to int, dims ...int) expr {
		picked := x.take(s.axis, ints(x.b, tensor.Int32, sources[from*s.to:to*s.to], dims...))
		factors := floats(x.b, x.DType(), weights[from*s.to:to*s.to], dims...)
		return picked.mul(factors.spread(picked.Shape(), ir.Axes(s.axis, s.axis+len(dims))...))
	}
	const fewTaps = 6 // up to here the sum is written out, and fuses with its neighbours
	if used > fewTaps {
		return weighted(0, used, used, s.to).reduce(ir.Add, s.axis)
	}
	sum := weighted(0, 1, s.to)
	for tap := 1; tap < used; tap++ {
		sum = sum.add(weighted(tap, tap+1, s.to))
	}
	return sum
}

func resizeCubic(x expr, s stretch) expr {
	const steps = 1024 // TensorFlow looks the weights up in a table this fine
	sharpness := -0.75
	if s.halfPixel {
		sharpness = -0.5
	}
	return resample(x, s, 4, func(pixel int) footprint {
		source := s.source(pixel)
		f := footprint{first: floor32(source) - 1}
		fraction := float64(math.RoundToEven(float64(source-float32(floor32(source)))*steps) / steps)
		for tap := range 4 {
			weight := float32(cubic(math.Abs(float64(tap-1)-fraction), sharpness))
			if s.halfPixel && s.clamp(f.first+tap) != f.first+tap {
				weight = 0
			}
			f.weights = append(f.weights, weight)
		}
		if s.halfPixel {
			return f.normalised()
		}
		return f
	})
}

func resizeArea(x expr, s stretch) expr {
	scale := s.scale()
	return resample(x, s, ceil32(scale)+3+s.from>>22, func(pixel int) footprint {
		start, end := s.source(pixel), s.source(pixel+1)
		f := footprint{first: floor32(start)}
		for source := f.first; source < ceil32(end); source++ {
			covered := min(float32(source+1), end) - max(float32(source), start)
			if float32(source) < start && float32(source+1) > end {
				covered = scale // which the difference would round
			}
			f.weights = append(f.weights, covered/scale)
		}
		return f
	})
}

func scaleAndTranslate(b *ir.Builder, n *row.Node) expr {
	kernel, known := samplingKernels[n.Str("kernel_type")]
	require(known, "there is no sampling kernel %q", n.Str("kernel_type"))
	scales, shifts := constFloats(n, 2, 2), constFloats(n, 3, 2)
	return resize(n, ranked(b, n, 0, 4).to(tensor.Float32), stretch{}, func(x expr, s stretch) expr {
		scale := float32(scales[s.axis-1])
		require(scale > 0 && 1/scale < math.MaxFloat32, "a scale must be positive, but is %v", scale)
		step, blur := 1/scale, float32(1)
		origin := float32(-step * float32(shifts[s.axis-1]))
		if n.Bool("antialias") {
			blur = max(step, 1)
		}
		reach := min(float32(kernel.radius*blur), float32(s.from+1))
		return resample(x, s, min(2*ceil32(reach)+2, s.from), func(pixel int) footprint {
			centre := mulAdd32(float32(pixel)+0.5, step, origin)
			if !(centre >= 0 && centre <= float32(s.from)) {
				return footprint{}
			}
			f := footprint{first: s.clamp(ceil32(centre - reach - 0.5))}
			for source := f.first; source <= s.clamp(floor32(centre+reach-0.5)); source++ {
				distance := float32((float32(source) + 0.5 - centre) * (1 / blur))
				f.weights = append(f.weights, float32(kernel.weight(math.Abs(float64(distance)))))
			}
			return f.normalised()
		})
	})
}
