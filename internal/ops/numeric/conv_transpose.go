package numeric

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// A transposed convolution spreads each input pixel over a window of the result. Result pixels
// whose positions are equal modulo the stride, a phase, are reached by the same taps, so each phase
// is an ordinary convolution with those taps reversed. No product with an inserted zero is made.

// maxPhases bounds the convolutions that one node may turn into.
const maxPhases = 1 << 12

// transpose applies the convolution's transpose to y, giving an image of the shape that it was planned for.
func (c convolution) transpose(y expr, image tensor.Shape) expr {
	requireShape("the convolved input", y, c.resultShape(image)...)
	if y.Size() == 0 || image.Size() == 0 {
		return zeros(y.b, y.DType(), image)
	}
	uneven := func(w ir.WindowDim) bool { return w.Size%w.Stride != 0 || w.Dilation != 1 }
	if slices.ContainsFunc(c.window, uneven) {
		return c.transposeByPhase(y, image)
	}
	return c.transposeAtOnce(y, image)
}

// transposeAtOnce serves when every phase has as many taps: one convolution computes them all, as channels.
func (c convolution) transposeAtOnce(y expr, image tensor.Shape) expr {
	spatial := len(c.window)
	depth, outputs := c.filter.dim(-2), c.filter.dim(-1)/c.groups
	var split, taps, phases, tapAxes, phaseAxes, skipped []int
	var window []ir.WindowDim
	for axis, w := range c.window {
		count := w.Size / w.Stride
		split, taps, phases = append(split, count, w.Stride), append(taps, count), append(phases, w.Stride)
		tapAxes, phaseAxes = append(tapAxes, 2*axis), append(phaseAxes, 2*axis+1)
		first, end := w.Low/w.Stride, ir.CeilDiv(w.Low+image[1+axis], w.Stride)
		window = append(window, ir.WindowDim{
			Size: count, Stride: 1, Dilation: 1, Low: count - 1 - first, High: end - y.dim(1+axis),
		})
		skipped = append(skipped, w.Low%w.Stride)
	}
	depthAxis, groupAxis, outputAxis := 2*spatial, 2*spatial+1, 2*spatial+2
	filter := c.filter.reshape(append(split, depth, c.groups, outputs)...).reverse(tapAxes...).
		transpose(shapeOf(tapAxes, []int{outputAxis, groupAxis}, phaseAxes, []int{depthAxis})...).
		reshape(append(taps, outputs, c.groups*tensor.Shape(phases).Size()*depth)...)

	result := convolveCropping(y, filter, window, c.groups)
	grid := result.Shape()[:1+spatial]
	result = result.reshape(shapeOf(grid, []int{c.groups}, phases, []int{depth})...).moveAxis(1+spatial, 1+2*spatial)
	return interleave(result.reshape(shapeOf(grid, phases, image[1+spatial:])...), skipped, image)
}

// transposeByPhase makes one convolution for each phase.
func (c convolution) transposeByPhase(y expr, image tensor.Shape) expr {
	spatial := len(c.window)
	phases, grid := make(tensor.Shape, spatial), slices.Clone(image)
	for axis, w := range c.window {
		phases[axis], grid[1+axis] = min(w.Stride, image[1+axis]), ir.CeilDiv(image[1+axis], w.Stride)
	}
	require(phases.Size() <= maxPhases, "the strides %v are too large for a transposed convolution", phases)
	taps, depth, outputs := c.filter.Shape()[:spatial], c.filter.dim(-2), c.filter.dim(-1)/c.groups
	filter := c.filter.reshape(shapeOf(taps, []int{depth, c.groups, outputs})...).
		transpose(append(ir.Axes(0, spatial), spatial+2, spatial+1, spatial)...).
		reshape(shapeOf(taps, []int{outputs, c.groups * depth})...)

	var results []expr
	for phase := range tensors.Indices(phases) {
		results = append(results, c.phaseResult(y, filter, phase, grid))
	}
	stacked := stack(1+spatial, results...).reshape(shapeOf(grid[:1+spatial], phases, image[1+spatial:])...)
	return interleave(stacked, make([]int, spatial), image)
}

// phaseResult computes the pixels of one phase, which make an image of the shape grid.
func (c convolution) phaseResult(y, filter expr, phase []int, grid tensor.Shape) expr {
	taps := newBlock(filter.Rank())
	copy(taps.shape, filter.Shape())
	window := make([]ir.WindowDim, len(phase))
	for axis, w := range c.window {
		// Tap k reaches the phase if k*dilation and this offset are equal modulo the stride.
		offset := phase[axis] + w.Low
		lastTap := w.Size - 1
		for lastTap >= 0 && (lastTap*w.Dilation-offset)%w.Stride != 0 {
			lastTap--
		}
		if lastTap < 0 {
			return zeros(y.b, y.DType(), grid)
		}
		common := gcd(w.Stride, w.Dilation)
		tapStep := w.Stride / common
		taps.start[axis], taps.step[axis], taps.shape[axis] = lastTap, -tapStep, lastTap/tapStep+1
		own := ir.WindowDim{Size: taps.shape[axis], Stride: 1, Dilation: w.Dilation / common}
		own.Low = (lastTap*w.Dilation - offset) / w.Stride
		own.High = grid[1+axis] - 1 + own.Span() - own.Low - y.dim(1+axis)
		window[axis] = own
	}
	return convolveCropping(y, taps.read(filter), window, c.groups)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// convolveCropping convolves with a window whose padding may be negative.
func convolveCropping(x, filter expr, window []ir.WindowDim, groups int) expr {
	for axis := range window {
		if w := &window[axis]; w.Low < 0 || w.High < 0 {
			x = x.padAxis(1+axis, w.Low, w.High)
			w.Low, w.High = 0, 0
		}
	}
	return convolution{filter: filter, window: window, groups: groups}.apply(x)
}

// interleave turns [batch, space..., phases..., channels] into an image, without the first pixels to be skipped.
func interleave(x expr, skipped []int, image tensor.Shape) expr {
	merged := mergeBlocks(x, len(skipped))
	return x.with(x.b.Slice(merged.Value, shapeOf([]int{0}, skipped, []int{0}), nil, image))
}
