package irtest

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// Network returns a random case that is built like a neural network: layers of windows and products, with branches
// that meet again. Random's functions seldom have runs of such ops, which are what gets tiled. Every layer keeps its
// values near 1, so a correct result is within a small share of the largest value.
func Network(seed uint64) *Case {
	n := &network{Builder: ir.NewBuilder("network"), Rand: rand.New(rand.NewPCG(seed, 1))}
	shape := tensor.Shape{1 + n.IntN(3)}
	rank := []int{1, 2, 2, 2, 3}[n.IntN(5)]
	for range rank {
		shape = append(shape, 4+n.IntN([]int{60, 24, 7}[rank-1]))
	}
	x := n.Param(ir.Type{DType: tensor.Float32, Shape: append(shape, n.channels())})
	var results []*ir.Value
	for range 2 + n.IntN(4) {
		if x = n.block(x); n.IntN(8) == 0 {
			results = append(results, x)
		}
	}
	return WithInputs(n.Finish(append(results, x)...), seed)
}

type network struct {
	*ir.Builder
	*rand.Rand
	weights int
}

func (n *network) channels() int { return []int{3, 8, 16, 20, 32, 48, 64}[n.IntN(7)] }

func lastDim(x *ir.Value) int { return x.Shape()[x.Rank()-1] }

func (n *network) weight(fanIn int, shape ...int) *ir.Value {
	w := n.Weight(n.weights, ir.Type{DType: tensor.Float32, Shape: shape})
	n.weights++
	return n.Mul(w, n.Like(w, math.Sqrt(3/float64(fanIn))))
}

func (n *network) block(x *ir.Value) *ir.Value {
	last := x.Rank() - 1
	switch n.IntN(13) {
	case 0: // a residual
		return n.Add(x, n.conv(n.layer(x, 1), lastDim(x), 1))
	case 1: // branches side by side
		return n.Concat(last, n.layer(x, 1), n.layer(x, 1), n.conv(x, n.channels(), 1))
	case 2: // branches that are summed
		width := n.channels()
		return n.Add(n.conv(x, width, 1), n.Add(n.conv(x, width, 1), n.conv(x, width, 1)))
	case 3: // squeeze and excite
		sums := n.Reduce(ir.Add, x, ir.Axes(1, last)...)
		gate := n.Apply(ir.Logistic, n.Dot(sums, n.weight(x.Size(), lastDim(x), lastDim(x))))
		return n.Mul(x, n.Broadcast(gate, x.Shape(), 0, last))
	case 4:
		return n.softmax(n.layer(x, 1))
	case 5: // attention along the last spatial axis
		scores := n.Dot(n.Apply(ir.Tanh, x), n.MoveAxis(n.Apply(ir.Tanh, n.conv(x, lastDim(x), 1)), last, last-1))
		return n.Dot(n.softmax(scores), x)
	case 6: // a gated unit, from the halves of one layer
		both := n.conv(x, 2*lastDim(x), 1)
		return n.Mul(n.part(both, last, 0, lastDim(x)), n.Apply(ir.Logistic, n.part(both, last, lastDim(x), lastDim(x))))
	case 7: // channels become positions, as in a transposed convolution
		axis, shape := 1+n.IntN(last-1), x.Shape()
		pairs := n.Reshape(n.conv(x, 16, 1), slices.Concat(shape[:last], tensor.Shape{2, 8}))
		return n.Reshape(n.MoveAxis(pairs, last, axis+1), ir.WithDim(ir.WithDim(shape, last, 8), axis, 2*shape[axis]))
	case 8: // neighbours are subtracted
		if axis := 1 + n.IntN(last-1); x.Shape()[axis] > 2 {
			x = n.layer(x, 1)
			return n.Sub(n.part(x, axis, 1, x.Shape()[axis]-1), n.part(x, axis, 0, x.Shape()[axis]-1))
		}
	}
	return n.layer(x, 1+n.IntN(2))
}

func (n *network) part(x *ir.Value, axis, start, length int) *ir.Value {
	starts, steps := ir.WithDim(make([]int, x.Rank()), axis, start), slices.Repeat([]int{1}, x.Rank())
	return n.Slice(x, starts, steps, ir.WithDim(x.Shape(), axis, length))
}

func (n *network) softmax(x *ir.Value) *ir.Value {
	last := x.Rank() - 1
	over := func(combine ir.Op, x *ir.Value) *ir.Value {
		return n.Broadcast(n.Reduce(combine, x, last), x.Shape(), ir.Axes(0, last)...)
	}
	raised := n.Apply(ir.Exp, n.Sub(x, over(ir.Max, x)))
	return n.Div(raised, over(ir.Add, raised))
}

// layer keeps the number of positions if its stride is 1.
func (n *network) layer(x *ir.Value, stride int) *ir.Value {
	window, taps := n.window(x, stride)
	switch n.IntN(4) {
	case 0:
		unmoving := []ir.WindowDim{{Size: 1, Stride: 1, Dilation: 1}}
		return n.Pool(ir.Max, x, slices.Concat(unmoving, window, unmoving))
	case 1:
		x = n.Conv(x, n.weight(taps.Size(), append(taps, 1, lastDim(x))...), window, lastDim(x))
	default:
		x = n.conv(x, n.channels(), stride)
	}
	x = n.Add(x, n.Broadcast(n.weight(10, lastDim(x)), x.Shape(), x.Rank()-1))
	if n.IntN(2) == 0 {
		return n.Max(x, n.Like(x, 0))
	}
	return n.Mul(x, n.Apply(ir.Logistic, x))
}

func (n *network) conv(x *ir.Value, channels, stride int) *ir.Value {
	window, taps := n.window(x, stride)
	return n.Conv(x, n.weight(taps.Size()*lastDim(x), append(taps, lastDim(x), channels)...), window, 1)
}

// window is square half of the time, and may be padded unevenly.
func (n *network) window(x *ir.Value, stride int) (window []ir.WindowDim, taps tensor.Shape) {
	square := []int{0, 0, 1, 3}[n.IntN(4)]
	for range x.Rank() - 2 {
		w := ir.WindowDim{Size: square, Stride: stride, Dilation: 1, Low: square / 2}
		if square == 0 {
			w.Size = 1 + n.IntN(3)
			w.Low = n.IntN(w.Size)
		}
		w.High = w.Size - 1 - w.Low
		window, taps = append(window, w), append(taps, w.Size)
	}
	return window, taps
}
