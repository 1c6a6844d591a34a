package numeric

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

func quantisation() row.Table {
	return row.Table{
		"FakeQuantWithMinMaxArgs":           {Lower: single(fakeQuant), Infer: row.SameShape},
		"FakeQuantWithMinMaxVars":           {Lower: single(fakeQuant), Infer: row.SameShape},
		"FakeQuantWithMinMaxVarsPerChannel": {Lower: single(fakeQuant), Infer: row.SameShape},

		"QuantizeAndDequantize":   {Lower: single(quantizeAndDequantize), Infer: row.SameShape},
		"QuantizeAndDequantizeV2": {Lower: single(quantizeAndDequantize), Infer: row.SameShape},
		"QuantizeAndDequantizeV3": {Lower: single(quantizeAndDequantize), Infer: row.SameShape},
		"QuantizeAndDequantizeV4": {Lower: single(quantizeAndDequantize), Infer: row.SameShape},

		"QuantizeV2":        {Lower: quantize, Infer: row.SameShape},
		"Dequantize":        {Lower: single(dequantize), Infer: row.SameShape},
		"UniformQuantize":   {Lower: single(uniformQuantize), Infer: row.SameShape},
		"UniformDequantize": {Lower: single(uniformDequantize), Infer: row.SameShape},
	}
}

// levels is a range of integers, with both ends included.
type levels struct{ low, high float64 }

func (l levels) steps() float64 { return l.high - l.low }

func levelsOf(bits int, signed bool) levels {
	if half := math.Ldexp(1, bits-1); signed {
		return levels{-half, half - 1}
	}
	return levels{0, math.Ldexp(1, bits) - 1}
}

func levelsOfType(dtype tensor.DType) levels {
	require(dtype.IsInteger(), "%v is not a quantized type", dtype)
	return levelsOf(8*dtype.Size(), dtype.IsSigned())
}

// narrowed drops the lowest level if the node asks for that.
func (l levels) narrowed(site row.Site) levels {
	if site.Has("narrow_range") && site.Bool("narrow_range") {
		l.low++
	}
	return l
}

// symmetricScale returns the largest factor that keeps both ends of a range within the levels.
func (l levels) symmetricScale(low, high expr) expr {
	limit := func(level float64, end expr) expr {
		return where(end.mul(level).gt(0), end.with(level).div(end), highest(end))
	}
	return limit(l.low, low).min(limit(l.high, high))
}

// channelOf returns the axis that an attribute names, or -1 if one range serves the whole tensor.
func channelOf(site row.Site, name string, x expr) int {
	if !site.Has(name) {
		return -1
	}
	requireBetween(name, -1, x.last(), site.Int(name))
	return site.Int(name)
}

// alongChannel returns an input that is a scalar or has a value for each channel, ready to broadcast against x.
func alongChannel(n *row.Node, i int, x expr, axis int) expr {
	if axis < 0 {
		return scalar(x.b, n, i)
	}
	return shaped(x.b, n, i, x.dim(axis)).reshape(append([]int{x.dim(axis)}, repeated(1, x.last()-axis)...)...)
}

// roundHalfUp rounds a product.
func roundHalfUp(x expr) expr { return x.unfused().add(0.5).floor() }

func fakeQuant(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	requireBetween("num_bits", 2, 16, n.Int("num_bits"))
	grid := levelsOf(n.Int("num_bits"), false).narrowed(n.Site)
	var low, high expr
	switch n.Op {
	case "FakeQuantWithMinMaxArgs":
		require(n.Float("min") < n.Float("max"), "min must be below max")
		low, high = x.with(n.Float("min")), x.with(n.Float("max"))
	case "FakeQuantWithMinMaxVars":
		low, high = scalar(b, n, 1), scalar(b, n, 2)
	default:
		low, high = shaped(b, n, 1, x.dim(-1)), shaped(b, n, 2, x.dim(-1))
	}
	// The range is nudged so that zero falls on a level.
	step, perUnit := high.sub(low).div(grid.steps()), x.with(grid.steps()).div(high.sub(low))
	zeroLevel := x.with(grid.low).sub(low.div(step)).clamp(grid.low, grid.high).roundAway()
	first, last := x.with(grid.low).sub(zeroLevel), x.with(grid.high).sub(zeroLevel)
	nudgedLow := first.mul(step).unfused()
	level := roundHalfUp(x.clamp(nudgedLow, last.mul(step)).sub(nudgedLow).mul(perUnit))
	result := level.add(first).mul(step)
	if n.Op == "FakeQuantWithMinMaxArgs" {
		return result
	}
	return where(low.eq(0).and(high.eq(0)), 0, result)
}

func quantizeAndDequantize(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0).widen()
	signed, axis := n.Bool("signed_input"), channelOf(n.Site, "axis", x)
	var bits int
	if n.Has("num_bits") {
		bits = n.Int("num_bits")
	} else {
		bits = n.ConstInt(3)
	}
	requireBetween("num_bits", 1, 62, bits)
	grid := levelsOf(bits, signed)
	if signed {
		grid = grid.narrowed(n.Site)
	}
	var low, high expr
	switch others := ir.OtherAxes(x.Rank(), []int{axis}); {
	case !n.Bool("range_given"):
		low, high = x.reduceKeepDims(ir.Min, others...), x.reduceKeepDims(ir.Max, others...)
	case n.Has("input_min"):
		low, high = x.with(n.Float("input_min")), x.with(n.Float("input_max"))
	default:
		low, high = alongChannel(n, 1, x, axis).widen(), alongChannel(n, 2, x, axis).widen()
	}
	scale := grid.symmetricScale(low, high)
	scaled := x.mul(scale)
	if n.Bool("range_given") {
		check(low.le(high), expr{}, "the range's minimum is above its maximum")
		scaled = scaled.clamp(grid.low, grid.high)
	}
	level := scaled.round()
	if n.Has("round_mode") && oneOf(n.Site, "round_mode", "HALF_TO_EVEN", "HALF_UP") == "HALF_UP" {
		level = roundHalfUp(scaled)
	}
	return level.mul(scale.reciprocal()).to(n.In(0).DType())
}

func quantizeMode(site row.Site) string {
	return oneOf(site, "mode", "MIN_COMBINED", "MIN_FIRST", "SCALED")
}

func quantize(b *ir.Builder, n *row.Node) []*ir.Value {
	x, dtype := input(b, n, 0), outputType(n.Site, 0)
	grid, axis := levelsOfType(dtype), channelOf(n.Site, "axis", x)
	givenLow, givenHigh := alongChannel(n, 1, x, axis), alongChannel(n, 2, x, axis)
	check(givenHigh.lt(givenLow).not(), expr{}, "the range's minimum is above its maximum")
	leastWidth := givenLow.abs().max(givenHigh.abs()).max(1).mul(n.Float("ensure_minimum_range"))
	low := givenLow.min(0)
	high := givenHigh.max(low.add(leastWidth)).max(0)

	scale := x.with(grid.steps()).div(high.sub(low))
	var level expr
	switch quantizeMode(n.Site) {
	case "MIN_COMBINED":
		level = x.clamp(low, high).sub(low).mul(scale).unfused().add(grid.low).roundAway()
	case "MIN_FIRST":
		level = x.mul(scale).roundAway().sub(low.mul(scale).roundAway().sub(grid.low))
	default:
		grid = grid.narrowed(n.Site)
		scale = grid.symmetricScale(low, high)
		low, high = x.with(grid.low).div(scale), x.with(grid.high).div(scale)
		scaled := x.clamp(low, high).mul(scale)
		if level = scaled.roundAway(); n.Str("round_mode") == "HALF_TO_EVEN" {
			level = scaled.round()
		}
	}
	var rangeShape []int
	if axis >= 0 {
		rangeShape = []int{x.dim(axis)}
	}
	return values(level.clamp(grid.low, grid.high).to(dtype), low.reshape(rangeShape...), high.reshape(rangeShape...))
}

func dequantize(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	grid, axis := levelsOfType(x.DType()), channelOf(n.Site, "axis", x)
	level, low, high := x.to(tensor.Float32), alongChannel(n, 1, x, axis), alongChannel(n, 2, x, axis)
	step := high.sub(low).div(grid.steps())
	switch quantizeMode(n.Site) {
	case "MIN_FIRST":
		low = where(high.eq(low), low, low.div(step).roundAway().mul(step))
	case "SCALED":
		if step = high.div(grid.high); grid.low < 0 {
			step = step.max(low.div(grid.narrowed(n.Site).low))
		}
		return level.mul(step).to(outputType(n.Site, 0))
	}
	return level.sub(grid.low).mul(step).add(low).to(outputType(n.Site, 0))
}

func uniformQuantize(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	axis := channelOf(n.Site, "quantization_axis", x)
	step, zeroLevel := alongChannel(n, 1, x, axis), alongChannel(n, 2, x, axis)
	level := roundHalfUp(x.mul(step.reciprocal())).to(tensor.Int32).add(zeroLevel)
	return level.clamp(n.Int("quantization_min_val"), n.Int("quantization_max_val")).to(outputType(n.Site, 0))
}

func uniformDequantize(b *ir.Builder, n *row.Node) expr {
	x := input(b, n, 0)
	axis := channelOf(n.Site, "quantization_axis", x)
	return x.to(tensor.Int32).sub(alongChannel(n, 2, x, axis)).to(tensor.Float32).mul(alongChannel(n, 1, x, axis))
}
