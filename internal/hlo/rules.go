package hlo

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// rule says what an opcode means.
type rule struct {
	operands int
	lower    lowering
	// onComplex, if set, replaces lower when an operand or the result is a complex array.
	onComplex lowering
}

type lowering func(s *site) value

const anyNumber = -1

// rules is filled in by init, since a call's rule leads back to it.
var rules map[string]rule

func init() {
	rules = map[string]rule{
		"parameter":         {operands: 0, lower: parameter},
		"constant":          {operands: 0, lower: constant},
		"iota":              {operands: 0, lower: iotaArray},
		"tuple":             {operands: anyNumber, lower: func(s *site) value { return value{tuple: s.args} }},
		"get-tuple-element": {operands: 1, lower: tupleElement},

		"copy":                 {operands: 1, lower: firstOperand},
		"domain":               {operands: 1, lower: firstOperand},
		"opt-barrier":          {operands: 1, lower: firstOperand},
		"add-dependency":       {operands: 2, lower: firstOperand},
		"custom-call:Sharding": {operands: 1, lower: firstOperand},

		"abs":                   unary(ir.Abs).orComplexAs("ComplexAbs"),
		"cbrt":                  formula(cubeRoot),
		"ceil":                  unary(ir.Ceil),
		"cosine":                unary(ir.Cos).orComplexAs("Cos"),
		"count-leading-zeros":   formula(leadingZeros),
		"erf":                   unary(ir.Erf),
		"exponential":           unary(ir.Exp).orComplexAs("Exp"),
		"exponential-minus-one": unary(ir.Expm1),
		"floor":                 unary(ir.Floor),
		"is-finite":             formula(isFinite),
		"log":                   unary(ir.Log).orComplexAs("Log"),
		"log-plus-one":          unary(ir.Log1p),
		"logistic":              unary(ir.Logistic),
		"negate":                unary(ir.Neg).linear(),
		"not":                   unary(ir.Not),
		"popcnt":                formula(populationCount),
		"round-nearest-afz":     formula(roundAwayFromZero),
		"round-nearest-even":    unary(ir.Round),
		"rsqrt":                 unary(ir.Rsqrt).orComplexAs("Rsqrt"),
		"sign":                  formula(sign).orComplexAs("Sign"),
		"sine":                  unary(ir.Sin).orComplexAs("Sin"),
		"sqrt":                  unary(ir.Sqrt).orComplexAs("Sqrt"),
		"tan":                   unary(ir.Tan),
		"tanh":                  unary(ir.Tanh).orComplexAs("Tanh"),

		"add":                    pairwise(ir.Add).linear(),
		"and":                    pairwise(ir.And),
		"atan2":                  pairwise(ir.Atan2),
		"divide":                 pairwise(ir.Div).orComplexAs("Div"),
		"maximum":                pairwise(ir.Max),
		"minimum":                pairwise(ir.Min),
		"multiply":               pairwise(ir.Mul).bilinear(),
		"or":                     pairwise(ir.Or),
		"power":                  formula2(power).orComplexAs("Pow"),
		"remainder":              pairwise(ir.Rem),
		"shift-left":             formula2(shiftLeft),
		"shift-right-arithmetic": formula2(shiftRightArithmetic),
		"shift-right-logical":    formula2(shiftRightLogical),
		"subtract":               pairwise(ir.Sub).linear(),
		"xor":                    pairwise(ir.Xor),

		"compare":              {operands: 2, lower: giving(compare), onComplex: compareComplex},
		"select":               onReals(3, choose).linear(),
		"clamp":                onReals(3, clamp),
		"convert":              {operands: 1, lower: convert},
		"bitcast-convert":      {operands: 1, lower: bitcastConvert},
		"reduce-precision":     onReals(1, reducePrecision),
		"batch-norm-inference": onReals(5, batchNorm),
		"complex":              {operands: 2, lower: func(s *site) value { return value{re: s.arg(0), im: s.arg(1)} }},
		"real":                 {operands: 1, lower: func(s *site) value { return array(s.operand(0).re) }},
		"imag":                 {operands: 1, lower: func(s *site) value { return array(s.operand(0).imaginary(s.b)) }},

		"bitcast":              onReals(1, reinterpretLayout).linear(),
		"broadcast":            onReals(1, broadcast).linear(),
		"concatenate":          onReals(anyNumber, concatenate).linear(),
		"dynamic-slice":        onReals(anyNumber, dynamicSlice).linear(),
		"dynamic-update-slice": onReals(anyNumber, dynamicUpdateSlice).linear(),
		"get-dimension-size":   {operands: 1, lower: dimensionSize},
		"pad":                  onReals(2, pad).linear(),
		"reshape":              onReals(1, reshape).linear(),
		"reverse":              onReals(1, reverse).linear(),
		"set-dimension-size":   {operands: 2, lower: keepDimensionSize},
		"slice":                onReals(1, slice).linear(),
		"transpose":            onReals(1, transpose).linear(),
		"gather":               onReals(2, gather).linear(),
		"scatter":              {operands: anyNumber, lower: scatter},

		"dot":              onReals(2, dot).bilinear(),
		"convolution":      onReals(2, convolution).bilinear(),
		"fft":              {operands: 1, lower: fourier},
		"cholesky":         onReals(1, cholesky),
		"triangular-solve": onReals(2, triangularSolve),

		"map":                {operands: anyNumber, lower: mapElements},
		"reduce":             {operands: anyNumber, lower: reduce},
		"reduce-window":      {operands: anyNumber, lower: reduceWindow},
		"select-and-scatter": onReals(3, selectAndScatter),
		"sort":               {operands: anyNumber, lower: sortArrays},
		"topk":               {operands: 1, lower: func(s *site) value { return topK(s, s.Largest) }},
		"custom-call:TopK":   {operands: 1, lower: func(s *site) value { return topK(s, true) }},

		"call":        {operands: anyNumber, lower: call},
		"fusion":      {operands: anyNumber, lower: call},
		"while":       {operands: 1, lower: while},
		"conditional": {operands: anyNumber, lower: conditional},

		"after-all":    {operands: anyNumber, lower: func(*site) value { return value{} }},
		"infeed":       {operands: 1, lower: infeed},
		"outfeed":      {operands: 2, lower: outfeed},
		"replica-id":   onReals(0, replicaID),
		"partition-id": onReals(0, func(s *site) *ir.Value { return s.b.Int(tensor.Uint32, 0) }),
		"all-reduce":   {operands: anyNumber, lower: allReduce},
	}
}

// giving adapts a lowering whose result is one real array.
func giving(lower func(s *site) *ir.Value) lowering {
	return func(s *site) value { return array(lower(s)) }
}

func onReals(operands int, lower func(s *site) *ir.Value) rule {
	return rule{operands: operands, lower: giving(lower)}
}

func formula(apply func(b *ir.Builder, x *ir.Value) *ir.Value) rule {
	return onReals(1, func(s *site) *ir.Value { return apply(s.b, s.arg(0)) })
}

func formula2(apply func(b *ir.Builder, x, y *ir.Value) *ir.Value) rule {
	return onReals(2, func(s *site) *ir.Value {
		x, y := s.pair()
		return apply(s.b, x, y)
	})
}

func unary(op ir.Op) rule {
	return formula(func(b *ir.Builder, x *ir.Value) *ir.Value { return b.Apply(op, x) })
}

// onTruths gives the ops that stand in for arithmetic on pred.
var onTruths = map[ir.Op]ir.Op{ir.Add: ir.Or, ir.Mul: ir.And}

func pairwise(op ir.Op) rule {
	return formula2(func(b *ir.Builder, x, y *ir.Value) *ir.Value {
		if logical, ok := onTruths[op]; ok && x.DType() == tensor.Bool {
			return b.Apply(logical, x, y)
		}
		return b.Apply(op, x, y)
	})
}

// pair returns the two operands of an elementwise op, which never broadcast.
func (s *site) pair() (x, y *ir.Value) {
	x, y = s.arg(0), s.arg(1)
	require(x.Type.Equal(y.Type), "its operands %v and %v differ in shape", s.operands[0].shape, s.operands[1].shape)
	return x, y
}
