package irpass

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// simplifier rewrites each value as it is built, so whatever a rule builds is simplified in turn.
// Every rule removes an op or moves a view toward the results, so this ends.
type simplifier struct {
	*ir.Builder
	strict bool
	ranges map[*ir.Value]interval
}

func simplify(u *Unit, f *ir.Func) *ir.Func {
	s := &simplifier{Builder: ir.NewBuilder(f.Name), strict: u.StrictMath, ranges: map[*ir.Value]interval{}}
	s.Intercept = func(v *ir.Value) *ir.Value {
		simpler := s.rewrite(v)
		if simpler == nil {
			s.noteRange(v)
		}
		return simpler
	}
	return s.Finish(rebuildInto(s.Builder, f, s.CopyParams(f), func(r *rebuilder, v *ir.Value) *ir.Value {
		switch v.Op {
		case ir.Check:
			if isSplat(r.get(v.Args[0]), 1) {
				return dropped
			}
		case ir.Case:
			if chosen, ok := splatValue(r.get(v.Args[0])); ok {
				if chosen < 0 || int(chosen) >= len(v.Bodies) {
					chosen = float64(len(v.Bodies) - 1)
				}
				return r.spread(v, r.Inline(v.Bodies[int(chosen)], r.all(v.Args[1:])...))
			}
		}
		return nil
	})...)
}

func (s *simplifier) rewrite(v *ir.Value) *ir.Value {
	if !isPure(v) || v.Size() == 0 || slices.ContainsFunc(v.Args, func(arg *ir.Value) bool { return arg.Size() == 0 }) {
		return nil // legalize deals with empty values
	}
	if constant := folded(s.Builder, v, v.Args); constant != nil {
		return constant
	}
	switch v.Op {
	case ir.Broadcast:
		return s.broadcast(v)
	case ir.Reshape:
		return s.reshape(v)
	case ir.Transpose:
		return s.transpose(v)
	case ir.Slice:
		return s.slice(v)
	case ir.DynamicSlice:
		return s.dynamicSlice(v)
	case ir.DynamicUpdate:
		if v.Args[1].Size() == v.Size() {
			return v.Args[1]
		}
	case ir.Concat, ir.Pad:
		return s.join(v)
	case ir.Reduce:
		return s.reduce(v)
	case ir.Pool:
		return s.pool(v)
	case ir.Dot:
		return s.dot(v)
	case ir.Conv:
		return s.conv(v)
	}
	if v.Op.Kind() != ir.Elementwise {
		return nil
	}
	for _, rule := range []func(*ir.Value) *ir.Value{s.identity, s.byRange, s.gelu, s.underBroadcast, s.underTranspose} {
		if simpler := rule(v); simpler != nil {
			return simpler
		}
	}
	return nil
}

// identity removes ops that do nothing, and replaces some by cheaper ones.
func (s *simplifier) identity(v *ir.Value) *ir.Value {
	x, y := v.Args[0], v.Args[len(v.Args)-1]
	if v.Op == ir.Select {
		if holds, ok := splatValue(x); ok {
			return v.Args[2-int(holds)]
		}
		return nil
	}
	if _, isConstant := x.Splat(); isConstant && v.Op.Commutes() {
		x, y = y, x
	}
	constant, isConstant := splatValue(y)
	if len(v.Args) != 2 || !isConstant {
		return nil
	}
	keepsZeroSign := !s.strict || !v.DType().IsFloat()
	switch isBool := v.DType() == tensor.Bool; {
	case (v.Op == ir.Add || v.Op == ir.Sub) && constant == 0 && keepsZeroSign,
		(v.Op == ir.Mul || v.Op == ir.Div) && constant == 1,
		v.Op == ir.Or && constant == 0, v.Op == ir.And && isBool && constant == 1:
		return x
	case v.Op == ir.And && constant == 0, v.Op == ir.Or && isBool:
		return y
	case v.Op == ir.Div && v.DType().IsFloat() && isModestPowerOfTwo(constant):
		return s.Mul(x, s.Like(x, 1/constant))
	case v.Op == ir.Pow:
		return s.power(x, constant)
	}
	return nil
}

// isModestPowerOfTwo reports whether every float type holds the number's reciprocal exactly.
func isModestPowerOfTwo(x float64) bool {
	fraction, exponent := math.Frexp(math.Abs(x))
	return fraction == 0.5 && -12 < exponent && exponent < 12
}

func (s *simplifier) power(x *ir.Value, exponent float64) *ir.Value {
	// These differ from Pow only in rounding, but for the roots of -0 and -Inf.
	switch {
	case exponent == 1:
		return x
	case exponent == 2:
		return s.Mul(x, x)
	case exponent == -1:
		return s.Div(s.Like(x, 1), x)
	case s.strict:
	case exponent == 3:
		return s.Mul(s.Mul(x, x), x)
	case exponent == 0.5:
		return s.Apply(ir.Sqrt, x)
	case exponent == -0.5:
		return s.Apply(ir.Rsqrt, x)
	}
	return nil
}

// scaled writes v as a constant times a few other values, appending those to factors.
func scaled(v *ir.Value, factors []*ir.Value, depth int) (scale float64, _ []*ir.Value) {
	if constant, ok := splatValue(v); ok {
		return constant, factors
	}
	switch {
	case depth == 0:
	case v.Op == ir.Neg:
		scale, factors = scaled(v.Args[0], factors, depth-1)
		return -scale, factors
	case v.Op == ir.Mul:
		left, factors := scaled(v.Args[0], factors, depth-1)
		right, factors := scaled(v.Args[1], factors, depth-1)
		return left * right, factors
	case v.Op == ir.Div:
		if divisor, ok := splatValue(v.Args[1]); ok {
			scale, factors = scaled(v.Args[0], factors, depth-1)
			return scale / divisor, factors
		}
	}
	return 1, append(factors, v)
}

// gelu finds x·Φ(x), however its constants are arranged, with Φ written through Erf or Erfc.
func (s *simplifier) gelu(v *ir.Value) *ir.Value {
	const depth = 3
	if v.Op != ir.Mul || v.DType() != tensor.Float32 || s.strict {
		return nil
	}
	scale, factors := scaled(v, nil, depth)
	if len(factors) != 2 {
		return nil
	}
	near := func(got, want float64) bool { return math.Abs(got-want) <= 2e-7*math.Abs(want) }
	for i, x := range factors {
		// The other factor must be height*erfc(-x/√2), or height*(1 + erf(x/√2)).
		function, height, slope := factors[1-i], 1.0, -math.Sqrt2/2
		if function.Op == ir.Add {
			constant, variable := function.Args[0], function.Args[1]
			if _, ok := variable.Splat(); ok {
				constant, variable = variable, constant
			}
			var rest []*ir.Value
			height, rest = scaled(variable, nil, 1)
			if len(rest) != 1 || rest[0].Op != ir.Erf || !isSplat(constant, height) {
				continue
			}
			function, slope = rest[0], -slope
		} else if function.Op != ir.Erfc {
			continue
		}
		gain, argument := scaled(function.Args[0], nil, depth)
		if slices.Equal(argument, []*ir.Value{x}) && near(gain, slope) && near(float64(scale*height), 0.5) {
			return s.Apply(ir.Gelu, x)
		}
	}
	return nil
}

// interval holds the least and greatest values of an integer.
type interval struct{ low, high int }

// widestInterval keeps products of bounds from overflowing.
const widestInterval = math.MaxInt32

func (s *simplifier) rangeOf(v *ir.Value) (interval, bool) {
	if v.Range != nil {
		return interval{v.Range.Low, v.Range.High - 1}, true
	}
	known, ok := s.ranges[v]
	return known, ok
}

// noteRange records what an integer value can be, so that checks on a loop's counter fold away.
func (s *simplifier) noteRange(v *ir.Value) {
	if v.DType() != tensor.Int32 && v.DType() != tensor.Int64 || v.Size() == 0 {
		return
	}
	var result interval
	switch {
	case v.Op == ir.Constant:
		values := tensors.Ints(v.Literal)
		result = interval{slices.Min(values), slices.Max(values)}
	case v.Op == ir.Iota:
		result = interval{0, v.Shape()[v.Axis] - 1}
	case v.Op.Kind() == ir.View || v.Op == ir.Convert || v.Op == ir.Gather:
		var ok bool
		if result, ok = s.rangeOf(v.Args[0]); !ok {
			return
		}
	case v.Op.Kind() == ir.Elementwise && len(v.Args) == 2:
		x, isKnown := s.rangeOf(v.Args[0])
		y, isAlsoKnown := s.rangeOf(v.Args[1])
		var ok bool
		if result, ok = combineIntervals(v.Op, x, y); !ok || !isKnown || !isAlsoKnown {
			return
		}
	default:
		return
	}
	if -widestInterval <= result.low && result.high <= widestInterval {
		s.ranges[v] = result
	}
}

func combineIntervals(op ir.Op, x, y interval) (interval, bool) {
	switch op {
	case ir.Add:
		return interval{x.low + y.low, x.high + y.high}, true
	case ir.Sub:
		return interval{x.low - y.high, x.high - y.low}, true
	case ir.Mul:
		corners := []int{x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high}
		return interval{slices.Min(corners), slices.Max(corners)}, true
	case ir.Max:
		return interval{max(x.low, y.low), max(x.high, y.high)}, true
	case ir.Min:
		return interval{min(x.low, y.low), min(x.high, y.high)}, true
	}
	return interval{}, false
}

// byRange decides comparisons whose outcome the arguments' ranges settle.
func (s *simplifier) byRange(v *ir.Value) *ir.Value {
	if len(v.Args) != 2 {
		return nil
	}
	x, isKnown := s.rangeOf(v.Args[0])
	y, isAlsoKnown := s.rangeOf(v.Args[1])
	outcome := func(holds bool) *ir.Value { return s.BroadcastTo(s.Const(tensors.Scalar(holds)), v.Shape()) }
	switch apart := x.high < y.low || y.high < x.low; {
	case !isKnown || !isAlsoKnown:
	case v.Op == ir.Less && (x.high < y.low || x.low >= y.high):
		return outcome(x.high < y.low)
	case v.Op == ir.LessEqual && (x.high <= y.low || x.low > y.high):
		return outcome(x.high <= y.low)
	case (v.Op == ir.Equal || v.Op == ir.NotEqual) && apart:
		return outcome(v.Op == ir.NotEqual)
	case v.Op == ir.Min && x.high <= y.low, v.Op == ir.Max && x.low >= y.high:
		return v.Args[0]
	case v.Op == ir.Max && x.high <= y.low, v.Op == ir.Min && x.low >= y.high:
		return v.Args[1]
	}
	return nil
}
