package irtest

import (
	"math"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// element is the first and last arguments of an elementwise op at one position, and their doubts.
type element struct{ x, y, dx, dy float64 }

func (e element) isExact() bool { return e.dx+e.dy == 0 }

func elementwiseDoubt(v *ir.Value, args []estimate, result *tensor.Tensor) []float64 {
	doubt := make([]float64, v.Size())
	if v.Op == ir.Select {
		for i, holds := range tensors.Ints(args[0].value) {
			doubt[i] = args[0].doubt[i] + args[2-holds].doubt[i]
		}
		return doubt
	}
	first, last := args[0], args[len(args)-1]
	xs, ys, results := tensors.Floats(first.value), tensors.Floats(last.value), tensors.Floats(result)
	isFloat := first.value.DType().IsFloat()
	isSmooth := isFloat && v.DType().IsFloat() && v.Op != ir.Bitcast && v.Op != ir.Convert && v.Op != ir.RoundTF32
	var precise, spread []float64
	if isSmooth {
		precise, spread = corners(v, args)
	}
	for i := range doubt {
		switch e := (element{xs[i], ys[i], first.doubt[i], last.doubt[i]}); {
		case e.dx+e.dy == unknown || isFloat && mayJump(v, e):
			doubt[i] = unknown
		case isSmooth:
			doubt[i] = spread[i] + roundingOf(v, e, precise[i], results[i])
		case v.Op == ir.Convert && v.DType().IsFloat() && !e.isExact():
			doubt[i] = e.dx + formats[v.DType()].rounding(1, math.Abs(e.x)+e.dx)
		}
	}
	return doubt
}

// corners computes an op in float64, and how far it moves when its arguments move to the ends of their doubts.
func corners(v *ir.Value, args []estimate) (precise, spread []float64) {
	at := func(direction func(arg int) float64) []float64 {
		moved := make([]*tensor.Tensor, len(args))
		for i, arg := range args {
			sign := direction(i)
			moved[i] = arg.derive(func(x, doubt float64) float64 {
				if doubt == 0 || sign == 0 {
					return x
				}
				return x + sign*doubt
			})
		}
		return tensors.Floats(apply(*v, moved...))
	}
	precise, spread = at(func(int) float64 { return 0 }), make([]float64, v.Size())
	if args[0].isExact() && args[len(args)-1].isExact() {
		return precise, spread
	}
	for corner := range 1 << len(args) {
		for i, x := range at(func(arg int) float64 { return float64(corner>>arg&1*2 - 1) }) {
			spread[i] = max(spread[i], distance(x, precise[i]))
		}
	}
	return precise, spread
}

// mayJump reports whether floats lie so close to a step, a pole or a turn of an op that its corners say
// nothing. An exact zero counts as close, since passes may change its sign.
func mayJump(v *ir.Value, e element) bool {
	const gentle = 0.1
	nearZero := func(x, doubt float64) bool { return math.Abs(x) <= 2*doubt }
	switch v.Op {
	case ir.Equal, ir.NotEqual, ir.Less, ir.LessEqual:
		return !e.isExact() && nearZero(e.x-e.y, e.dx+e.dy)
	case ir.Convert:
		if v.DType() == tensor.Bool {
			return !e.isExact() && nearZero(e.x, e.dx)
		}
		return v.DType().IsInteger() && !e.isExact() && math.Trunc(e.x-e.dx) != math.Trunc(e.x+e.dx)
	case ir.Bitcast:
		return !e.isExact() || e.x == 0 || math.IsNaN(e.x)
	case ir.Rem, ir.RoundTF32:
		return !e.isExact()
	case ir.Mul: // a scale may be folded into the sum before it
		return !e.isExact() && !isFinite(e.x*e.y)
	case ir.Div:
		return nearZero(e.y, e.dy)
	case ir.Rsqrt, ir.Atan2:
		return nearZero(e.x, e.dx)
	case ir.Pow:
		return nearZero(e.x, e.dx) || math.IsInf(e.x, -1) || e.x < 0 && e.dy > 0
	case ir.Sin, ir.Cos, ir.Gelu:
		return e.dx > gentle
	case ir.Tan:
		return e.dx*max(1, math.Abs(math.Tan(e.x))) > gentle
	}
	return false
}

// roundingOf returns the doubt that an op on floats adds by itself.
func roundingOf(v *ir.Value, e element, precise, result float64) float64 {
	const functionRoundings = 16 // above the limits that package mathx is tested to
	f := formats[v.DType()]
	switch v.Op {
	case ir.Neg, ir.Abs, ir.Floor, ir.Ceil, ir.Round, ir.Max, ir.Min, ir.Rem:
		return 0
	}
	if !isFinite(result) {
		return distance(precise, result)
	}
	switch v.Op {
	case ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Sqrt:
		// A float64 result shows no rounding here, but one that needs few bits had none.
		if e.isExact() && result == precise && float64(float32(precise)) == precise {
			return 0
		}
		return f.rounding(1, result)
	case ir.Gelu:
		result = e.x // its error is relative to its argument
	case ir.Erfc:
		result = max(result, 0.5) // it may become part of a Gelu
	}
	working := workingFormat(v.DType()).rounding(functionRoundings, result)
	if v.DType() == tensor.Float64 && v.Op == ir.Pow {
		working *= 4
	}
	return working + f.rounding(2, result)
}
