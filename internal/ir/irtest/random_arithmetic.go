package irtest

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

var (
	floatUnary = []ir.Op{
		ir.Neg, ir.Abs, ir.Floor, ir.Ceil, ir.Round, ir.Sqrt, ir.Rsqrt, ir.Exp, ir.Expm1, ir.Log, ir.Log1p, ir.Tanh,
		ir.Logistic, ir.Erf, ir.Erfc, ir.Gelu, ir.Sin, ir.Cos, ir.Tan, ir.Atan,
	}
	numberBinary = []ir.Op{
		ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Mul, ir.Div, ir.Rem, ir.Max, ir.Min, ir.Equal, ir.NotEqual, ir.Less, ir.LessEqual,
	}
	floatBinary   = append(slices.Clone(numberBinary), ir.Pow, ir.Atan2)
	integerBinary = append(slices.Clone(numberBinary), ir.And, ir.Or, ir.Xor, ir.ShiftLeft, ir.ShiftRight)
	boolBinary    = []ir.Op{ir.And, ir.Or, ir.Xor, ir.Max, ir.Min, ir.Equal, ir.NotEqual}
)

// opsFor returns the elementwise ops of a data type. Common ones appear twice.
func opsFor(dtype tensor.DType) (unary, binary []ir.Op) {
	switch {
	case dtype.IsFloat():
		return floatUnary, floatBinary
	case dtype.IsInteger():
		return []ir.Op{ir.Neg, ir.Abs, ir.Not}, integerBinary
	}
	return []ir.Op{ir.Not}, boolBinary
}

func (s *scope) elementwise(x *ir.Value) *ir.Value {
	unary, binary := opsFor(x.DType())
	switch n := s.IntN(10); {
	case n < 4 && x.DType() == tensor.Bool:
		dtype := s.dtype()
		return s.Select(x, s.of(dtype, x.Shape()), s.of(dtype, x.Shape()))
	case n == 0:
		return s.Select(s.of(tensor.Bool, x.Shape()), x, s.of(x.DType(), x.Shape()))
	case n == 9 || n > 5 && x.DType().IsFloat():
		op := pick(s.dice, unary...)
		return s.Apply(op, s.inDomain(op, x))
	}
	op, y := pick(s.dice, binary...), s.of(x.DType(), x.Shape())
	if s.oneIn(3) { // the constants that passes and back ends treat specially
		y = s.Like(x, pick(s.dice, 0, 1, -1, 2, 3, 7, 0.5, -0.5, 0.1, 40, 1e10))
	}
	if s.oneIn(4) {
		x, y = y, x
	}
	return s.Apply(op, s.inDomain(op, x), y)
}

// inDomain usually keeps an op from giving NaN, which would hide what came before it.
func (s *scope) inDomain(op ir.Op, x *ir.Value) *ir.Value {
	if slices.Contains([]ir.Op{ir.Sqrt, ir.Rsqrt, ir.Log, ir.Log1p, ir.Pow}, op) && !s.oneIn(6) {
		return s.Add(s.Abs(x), s.Like(x, 0.25))
	}
	return x
}

func (s *scope) retype(x *ir.Value) *ir.Value {
	if x.DType() == tensor.Bool || !s.oneIn(5) {
		return s.Convert(x, pick(s.dice, DTypes...))
	}
	return s.Bitcast(x, pick(s.dice, slices.DeleteFunc(slices.Clone(numberTypes), func(dtype tensor.DType) bool {
		return dtype.Size() != x.DType().Size() || dtype == x.DType()
	})...))
}

func (s *scope) combiner(dtype tensor.DType) ir.Op {
	switch {
	case dtype.IsFloat():
		return pick(s.dice, ir.Add, ir.Add, ir.Add, ir.Mul, ir.Max, ir.Min)
	case dtype.IsInteger():
		return pick(s.dice, ir.Add, ir.Add, ir.Mul, ir.Max, ir.Min, ir.And, ir.Or, ir.Xor)
	}
	return pick(s.dice, ir.Max, ir.Min, ir.And, ir.Or, ir.Xor)
}

func (s *scope) reduce(x *ir.Value) *ir.Value {
	axes := append(s.subset(x.Rank()), s.IntN(x.Rank()))
	return pick(s.dice, s.Reduce, s.ReduceKeepDims)(s.combiner(x.DType()), x, axes...)
}

// normalize combines a value with a reduction of itself, which invites kernels of several stages.
func (s *scope) normalize(x *ir.Value) *ir.Value {
	axis := pick(s.dice, x.Rank()-1, s.IntN(x.Rank()))
	return s.Apply(s.combiner(x.DType()), x, s.ReduceKeepDims(s.combiner(x.DType()), x, axis))
}

func (s *scope) scan(x *ir.Value) *ir.Value {
	return s.Scan(s.combiner(x.DType()), x, s.IntN(x.Rank()))
}

var unmoving = ir.WindowDim{Size: 1, Stride: 1, Dilation: 1}

// window returns one that mostly fits a length.
func (s *scope) window(length int) ir.WindowDim {
	w := ir.WindowDim{
		Size: pick(s.dice, 1, 2, 3, 3, 3, s.between(1, 11), min(max(length, 1), 12)), Stride: pick(s.dice, 1, 1, 1, 2, 2, 3),
		Dilation: pick(s.dice, 1, 1, 1, 1, 2, 3),
	}
	switch n := s.IntN(4); {
	case n == 0:
		w.Low, w.High = s.between(0, w.Span()+1), s.between(0, w.Span()+1)
	case n == 1 || w.Span() > length && !s.oneIn(10):
		w.Low, w.High = (w.Span()-1)/2, w.Span()/2
	}
	return w
}

func (s *scope) pool(x *ir.Value) *ir.Value {
	window := slices.Repeat([]ir.WindowDim{unmoving}, x.Rank())
	for range s.between(1, 2) {
		axis := s.IntN(x.Rank())
		window[axis] = s.window(x.Shape()[axis])
	}
	return s.Pool(s.combiner(x.DType()), x, window)
}

// left returns the first argument of a product: a value that exists, if it has one of these ranks.
func (s *scope) left(leastRank, mostRank int) *ir.Value {
	if x := s.any(); leastRank <= x.Rank() && x.Rank() <= mostRank && x.DType() != tensor.Bool {
		return x
	}
	return s.of(s.numberType(), s.shape(s.between(leastRank, mostRank), s.mostElements))
}

// factor returns the second argument of a product.
func (s *scope) factor(dtype tensor.DType, shape tensor.Shape) *ir.Value {
	if s.oneIn(2) {
		return s.of(dtype, shape)
	}
	return s.weight(s.tensor(ir.Type{DType: dtype, Shape: shape}))
}

// mostProducts keeps the interpreter quick.
const mostProducts = 200_000

func (s *scope) dot() *ir.Value {
	x := s.left(1, 4)
	batch := pick(s.dice, 0, s.IntN(x.Rank()))
	columns := min(pick(s.dice, s.size(), s.size(), s.between(1, 100)), mostProducts/max(1, x.Size()))
	return s.Dot(x, s.factor(x.DType(), slices.Concat(x.Shape()[:batch], tensor.Shape{x.Shape()[x.Rank()-1], columns})))
}

func (s *scope) conv() *ir.Value {
	x := s.left(pick(s.dice, 2, 3, 3, 4, 4), 5)
	last := x.Rank() - 1
	channels, work := x.Shape()[last], x.Shape()[0]
	var window []ir.WindowDim
	var taps tensor.Shape
	for _, length := range x.Shape()[1:last] {
		w := s.window(length)
		if taps.Size()*w.Size*x.Size() > mostProducts/2 || len(window) == 2 && w.Span() > 3 {
			w = unmoving
		}
		window, taps, work = append(window, w), append(taps, w.Size), work*w.Size*w.Positions(length)
	}
	groups := max(1, pick(s.dice, 1, 1, channels, s.divisor(channels)))
	columns := min(s.size(), max(1, mostProducts/max(1, work*channels)))
	if groups == channels && !s.oneIn(3) {
		columns = 1
	}
	return s.Conv(x, s.factor(x.DType(), append(taps, channels/groups, groups*columns)), window, groups)
}

// divisor returns one of a number's divisors, or 1 for 0.
func (d dice) divisor(n int) int {
	divisor := d.between(1, max(1, min(n, 32)))
	for n%divisor != 0 {
		divisor--
	}
	return divisor
}
