package irtest

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// motifs are pieces of real models at small sizes, written as lowering writes them. Passes look for
// these patterns, which random ops would seldom form.
var motifs = []func(*scope) *ir.Value{
	(*scope).residualBlock, (*scope).preActivation, (*scope).invertedResidual, (*scope).squeezeExcite,
	(*scope).skipConnection, (*scope).channelsFirst, (*scope).perceptron, (*scope).normalizedRows, (*scope).attention,
	(*scope).recurrent, (*scope).longSignal,
}

func f32(shape ...int) ir.Type { return ir.Type{DType: tensor.Float32, Shape: shape} }

func width(x *ir.Value) int { return x.Shape()[x.Rank()-1] }

func (s *scope) input(shape ...int) *ir.Value { return s.argument(s.uniform(f32(shape...), -1, 1)) }

func (s *scope) channels() int { return pick(s.dice, 3, 8, 16, 16, 24, 32, s.between(1, 40)) }

func (s *scope) image(channels int) *ir.Value {
	side := func() int { return pick(s.dice, s.between(1, 8), s.between(4, 12), s.between(8, 18)) }
	return s.input(pick(s.dice, 1, 1, 1, 2), side(), side(), channels)
}

// trained returns weights of the size that keeps a product's results near 1.
func (s *scope) trained(shape ...int) *ir.Value {
	limit := math.Sqrt(3 / float64(tensor.Shape(shape[:len(shape)-1]).Size()))
	return s.weight(s.uniform(f32(shape...), -limit, limit))
}

func (s *scope) perChannel(x *ir.Value, low, high float64) *ir.Value {
	return s.weight(s.uniform(f32(width(x)), low, high))
}

func (s *scope) biased(x *ir.Value) *ir.Value { return s.Add(x, s.perChannel(x, -0.5, 0.5)) }

func (s *scope) dense(x *ir.Value, units int) *ir.Value {
	if s.oneIn(3) {
		rows := s.Dot(s.Reshape(x, tensor.Shape{x.Size() / width(x), width(x)}), s.trained(width(x), units))
		return s.biased(s.Reshape(rows, ir.WithDim(x.Shape(), x.Rank()-1, units)))
	}
	return s.biased(s.Dot(x, s.trained(width(x), units)))
}

func (s *scope) batchNorm(x *ir.Value) *ir.Value {
	scale := s.Mul(s.Apply(ir.Rsqrt, s.Add(s.perChannel(x, 0.5, 2), s.Like(x, 1e-3))), s.perChannel(x, 0.5, 1.5))
	mean, offset := s.perChannel(x, -0.5, 0.5), s.perChannel(x, -0.5, 0.5)
	if s.oneIn(2) {
		return s.Add(s.Mul(s.Sub(x, mean), scale), offset)
	}
	return s.Add(s.Mul(x, scale), s.Sub(offset, s.Mul(mean, scale)))
}

func (s *scope) activate(x *ir.Value) *ir.Value {
	constant := func(value float64) *ir.Value { return s.Like(x, value) }
	switch s.IntN(9) {
	case 0:
		return s.Clamp(x, constant(0), constant(6))
	case 1:
		return s.Mul(x, s.Apply(ir.Logistic, x))
	case 2:
		return s.Mul(s.Mul(x, constant(0.5)), s.Apply(ir.Erfc, s.Mul(s.Neg(x), constant(math.Sqrt2/2))))
	case 3:
		return s.Mul(s.Mul(x, constant(0.5)), s.Add(constant(1), s.Apply(ir.Erf, s.Div(x, constant(math.Sqrt2)))))
	case 4:
		return s.Div(s.Mul(x, s.Clamp(s.Add(x, constant(3)), constant(0), constant(6))), constant(6))
	case 5:
		return s.Apply(ir.Tanh, x)
	}
	return s.Max(x, constant(0))
}

// same returns the window that TensorFlow calls SAME.
func same(length, size, stride int) ir.WindowDim {
	padding := max(0, (ir.CeilDiv(length, stride)-1)*stride+size-length)
	return ir.WindowDim{Size: size, Stride: stride, Dilation: 1, Low: padding / 2, High: padding - padding/2}
}

func (s *scope) conv2D(x *ir.Value, size, stride, outputs, groups int) *ir.Value {
	window := []ir.WindowDim{same(x.Shape()[1], size, stride), same(x.Shape()[2], size, stride)}
	if s.oneIn(4) { // as ZeroPadding2D before a VALID convolution
		x = s.Pad(x, s.Like(x, 0), []int{0, window[0].Low, window[1].Low, 0}, []int{0, window[0].High, window[1].High, 0})
		window[0].Low, window[0].High, window[1].Low, window[1].High = 0, 0, 0, 0
	}
	return s.Conv(x, s.trained(size, size, width(x)/groups, outputs), window, groups)
}

func (s *scope) residualBlock() *ir.Value {
	x := s.image(pick(s.dice, 16, 16, 24, s.channels()))
	y := s.activate(s.batchNorm(s.conv2D(x, pick(s.dice, 1, 3, 3), 1, pick(s.dice, 16, s.channels()), 1)))
	return s.activate(s.Add(s.batchNorm(s.conv2D(y, pick(s.dice, 1, 3, 3), 1, width(x), 1)), x))
}

func (s *scope) preActivation() *ir.Value {
	x := s.image(s.channels())
	for range s.between(1, 2) {
		x = s.Concat(3, x, s.conv2D(s.Max(s.batchNorm(x), s.Like(x, 0)), pick(s.dice, 1, 3, 3), 1, pick(s.dice, 8, 16), 1))
	}
	return x
}

func (s *scope) depthwise(x *ir.Value, stride int) *ir.Value {
	return s.activate(s.batchNorm(s.conv2D(x, pick(s.dice, 3, 3, 5, 7), stride, width(x), width(x))))
}

func (s *scope) invertedResidual() *ir.Value {
	x, stride := s.image(pick(s.dice, 4, 8, 12, 16)), pick(s.dice, 1, 1, 2)
	wide := s.activate(s.batchNorm(s.conv2D(x, 1, 1, width(x)*s.between(2, 6), 1)))
	y := s.batchNorm(s.conv2D(s.depthwise(wide, stride), 1, 1, width(x), 1))
	if stride == 1 {
		return s.Add(y, x)
	}
	return y
}

func (s *scope) mean(x *ir.Value, axes ...int) *ir.Value {
	return s.Div(s.ReduceKeepDims(ir.Add, x, axes...), s.Like(x, float64(ir.Pick(x.Shape(), axes).Size())))
}

func (s *scope) squeezeExcite() *ir.Value {
	x := s.depthwise(s.image(s.channels()), s.between(1, 2))
	squeezed := s.activate(s.biased(s.conv2D(s.mean(x, 1, 2), 1, 1, s.between(1, 8), 1)))
	gate := s.Apply(ir.Logistic, s.biased(s.conv2D(squeezed, 1, 1, width(x), 1)))
	return s.batchNorm(s.conv2D(s.Mul(x, gate), 1, 1, s.channels(), 1))
}

// skipConnection goes down by pooling and up by a transposed convolution, as a U-Net does.
func (s *scope) skipConnection() *ir.Value {
	x := s.activate(s.biased(s.conv2D(s.image(s.between(1, 8)), 3, 1, pick(s.dice, 4, 8, 16), 1)))
	size := s.between(2, 3)
	window := []ir.WindowDim{unmoving, same(x.Shape()[1], size, 2), same(x.Shape()[2], size, 2), unmoving}
	y := s.Pool(pick(s.dice, ir.Max, ir.Add), x, window)
	var spread []ir.WindowDim
	for axis := 1; axis <= 2; axis++ {
		y = s.Dilate(y, s.Like(y, 0), axis, 1)
		missing := x.Shape()[axis] - y.Shape()[axis]
		spread = append(spread, ir.WindowDim{Size: size, Stride: 1, Dilation: 1, Low: size - 1, High: missing})
	}
	filter := s.Transpose(s.Reverse(s.trained(size, size, s.between(1, 16), width(y)), 0, 1), 0, 1, 3, 2)
	return s.conv2D(s.Concat(3, s.biased(s.Conv(y, filter, spread, 1)), x), pick(s.dice, 1, 3), 1, s.between(1, 16), 1)
}

func (s *scope) channelsFirst() *ir.Value {
	x := s.input(1, s.between(1, 16), s.between(3, 12), s.between(3, 12))
	for range 2 {
		y := s.conv2D(s.MoveAxis(x, 1, 3), pick(s.dice, 1, 3, 5), s.between(1, 2), s.between(1, 20), 1)
		x = s.MoveAxis(y, 3, 1)
		x = s.activate(s.Add(x, s.Broadcast(s.perChannel(y, -1, 1), x.Shape(), 1)))
	}
	return x
}

// longSignal filters a sequence causally and pools all of it.
func (s *scope) longSignal() *ir.Value {
	x := s.input(1, s.between(300, 4200), s.between(1, 3))
	w := ir.WindowDim{Size: s.between(1, 10), Stride: 1, Dilation: pick(s.dice, 1, 2, 16)}
	w.Low = w.Span() - 1
	y := s.Conv(x, s.trained(w.Size, width(x), pick(s.dice, 5, 12)), []ir.WindowDim{w}, 1)
	return s.Reduce(pick(s.dice, ir.Add, ir.Max), s.Abs(y), 1, pick(s.dice, 1, 2))
}

func (s *scope) perceptron() *ir.Value {
	x := s.input(pick(s.dice, 1, s.between(1, 8), s.between(1, 70)), s.between(1, 100))
	x = s.activate(s.batchNorm(s.dense(x, s.between(1, 100))))
	return s.softmax(s.dense(x, pick(s.dice, 1, 10, s.between(1, 40))))
}

func (s *scope) softmax(x *ir.Value) *ir.Value {
	weights := s.Apply(ir.Exp, s.Sub(x, s.ReduceKeepDims(ir.Max, x, x.Rank()-1)))
	return s.Div(weights, s.ReduceKeepDims(ir.Add, weights, x.Rank()-1))
}

func (s *scope) layerNorm(x *ir.Value) *ir.Value {
	centred := s.Sub(x, s.mean(x, x.Rank()-1))
	scale := s.Apply(ir.Rsqrt, s.Add(s.mean(s.Mul(centred, centred), x.Rank()-1), s.Like(x, 1e-3)))
	return s.biased(s.Mul(s.Mul(centred, scale), s.perChannel(x, 0.5, 1.5)))
}

func (s *scope) normalizedRows() *ir.Value {
	x := s.input(s.between(1, 3), s.between(1, 30), s.between(1, 150))
	return pick(s.dice, s.softmax, s.layerNorm)(s.Add(x, s.input(x.Shape()...)))
}

func (s *scope) attention() *ir.Value {
	batch, tokens, heads, depth := s.between(1, 2), s.between(1, 33), s.between(1, 4), pick(s.dice, 4, 8, 16, s.between(1, 12))
	x := s.input(batch, tokens, pick(s.dice, heads*depth, s.between(1, 32)))
	project := func() *ir.Value { return s.Reshape(s.dense(x, heads*depth), tensor.Shape{batch, tokens, heads, depth}) }
	queries := s.Mul(project(), s.Like(x, 1/math.Sqrt(float64(depth))))
	scores := s.Dot(s.Transpose(queries, 0, 2, 1, 3), s.Transpose(project(), 0, 2, 3, 1))
	if s.oneIn(2) {
		visible := s.LessEqual(s.Iota(tensor.Int32, scores.Shape(), 3), s.Iota(tensor.Int32, scores.Shape(), 2))
		scores = s.Select(visible, scores, s.Like(x, -1e9))
	}
	mixed := s.Transpose(s.Dot(s.softmax(scores), s.Transpose(project(), 0, 2, 1, 3)), 0, 2, 1, 3)
	return s.layerNorm(s.Add(x, s.dense(s.Reshape(mixed, tensor.Shape{batch, tokens, heads * depth}), width(x))))
}

// recurrent is an LSTM or a GRU, as a While that reads one list and writes another.
func (s *scope) recurrent() *ir.Value {
	steps, batch, units := s.between(1, 5), s.between(1, 3), pick(s.dice, 8, 16, s.between(1, 20))
	sequence := s.Transpose(s.input(batch, steps, s.between(1, 20)), 1, 0, 2)
	state := s.Zeros(tensor.Float32, tensor.Shape{batch, units})
	carried := []*ir.Value{s.Int(tensor.Int32, 0), s.Zeros(tensor.Float32, tensor.Shape{steps, batch, units}), state, state}
	args := append(slices.Clone(carried), sequence)

	test := s.Body("condition")
	condition := test.Finish(test.Less(test.Params(args)[0], test.Int(tensor.Int32, steps)))

	b := s.Body("step")
	params := b.Params(args)
	time, outputs, hidden, memory := params[0], params[1], params[2], params[3]
	b.Check(b.Less(time, b.Int(tensor.Int32, steps)), time, "step {} is past the end")
	x := b.Reshape(b.DynamicSlice(params[4], ir.WithDim(sequence.Shape(), 0, 1), time), sequence.Shape()[1:])
	if inner := s.inside(b, params...); s.oneIn(2) {
		hidden, memory = inner.lstmCell(x, hidden, memory)
	} else {
		hidden = inner.gruCell(x, hidden)
	}
	outputs = b.DynamicUpdate(outputs, b.ExpandDims(hidden, 0), time)
	body := b.Finish(b.Add(time, b.Int(tensor.Int32, 1)), outputs, hidden, memory)
	results := s.While(condition, body, carried, args[len(carried):])
	return pick(s.dice, s.Transpose(results[1], 1, 0, 2), results[2])
}

func (s *scope) lstmCell(x, hidden, memory *ir.Value) (nextHidden, nextMemory *ir.Value) {
	units := width(hidden)
	var gates *ir.Value
	if s.oneIn(2) {
		gates = s.dense(s.Concat(1, x, hidden), 4*units)
	} else {
		gates = s.Add(s.dense(x, 4*units), s.Dot(hidden, s.trained(units, 4*units)))
	}
	gate := func(op ir.Op, number int) *ir.Value { return s.Apply(op, s.SliceAxis(gates, 1, number*units, units)) }
	memory = s.Add(s.Mul(gate(ir.Logistic, 1), memory), s.Mul(gate(ir.Logistic, 0), gate(ir.Tanh, 2)))
	return s.Mul(gate(ir.Logistic, 3), s.Apply(ir.Tanh, memory)), memory
}

func (s *scope) gruCell(x, hidden *ir.Value) *ir.Value {
	units := width(hidden)
	fromInput, fromState := s.dense(x, 3*units), s.dense(hidden, 3*units)
	part := func(gates *ir.Value, number int) *ir.Value { return s.SliceAxis(gates, 1, number*units, units) }
	keep := s.Apply(ir.Logistic, s.Add(part(fromInput, 0), part(fromState, 0)))
	reset := s.Apply(ir.Logistic, s.Add(part(fromInput, 1), part(fromState, 1)))
	candidate := s.Apply(ir.Tanh, s.Add(part(fromInput, 2), s.Mul(reset, part(fromState, 2))))
	return s.Add(s.Mul(keep, hidden), s.Mul(s.Sub(s.Like(x, 1), keep), candidate))
}
