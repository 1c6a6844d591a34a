package ir

// Op says what a value computes.
type Op uint8

// The ops. Strings take part only in movement, Select, Add (joining), Equal and NotEqual, and only
// in the interpreter. There is no complex type: package ops works on real and imaginary parts.
const (
	Invalid Op = iota

	// Param is a function's Index-th argument. If Range is set it is an i32 scalar within that range.
	Param
	// Constant is Literal. Its value is part of the code.
	Constant
	// Weight is the Index-th weight of the program: fixed at compile time, but opaque to passes, so that
	// retraining leaves the code alone.
	Weight
	// Iota counts from 0 along Axis.
	Iota

	Neg
	Abs
	Not // logical for bool, bitwise for integers
	Floor
	Ceil
	Round // ties to even
	Sqrt
	Rsqrt
	Exp
	Expm1
	Log
	Log1p
	Tanh
	Logistic
	Erf
	Erfc
	Gelu // 0.5 * x * erfc(-x / sqrt(2))
	Sin
	Cos
	Tan
	Atan

	Add // integers wrap, here and below
	Sub
	Mul
	Div // integers truncate; dividing one by zero gives all bits set
	Rem // has the sign of the dividend; an integer modulo zero is itself
	Max // NaN propagates
	Min // NaN propagates
	Pow
	Atan2
	And
	Or
	Xor
	ShiftLeft  // the count is clamped to [0, bits-1]
	ShiftRight // likewise; arithmetic for signed types

	Equal
	NotEqual
	Less
	LessEqual

	// Select(condition, a, b) picks elementwise.
	Select
	// Convert changes the element type as tensors.Cast does.
	Convert
	// Bitcast reinterprets elements as another type of the same size.
	Bitcast
	// RoundTF32 rounds an f32 to 10 bits of fraction, with ties away from zero.
	RoundTF32

	// Broadcast maps dimension i of its argument, of the same size or 1, to dimension Dims[i]. Dims ascend.
	Broadcast
	// Reshape keeps the row-major order.
	Reshape
	// Transpose takes dimension i of the result from dimension Dims[i] of its argument.
	Transpose
	// Slice reads index Start[d] + i*Step[d] along each dimension. Steps may be negative.
	Slice
	// DynamicSlice(x, starts...) reads a block at one scalar index per dimension, clamped so that it fits.
	// Here and below, an index of any integer type is first converted to i64.
	DynamicSlice
	// DynamicUpdate(x, update, starts...) replaces such a block.
	DynamicUpdate
	// Pad(x, scalar) adds Low and High elements around each dimension.
	Pad
	// Concat joins its arguments along Axis.
	Concat
	// Gather(x, indices...) indexes one dimension of x for each indices argument, from Axis on. The
	// indices all have one shape, which replaces those dimensions in the result. They are clamped.
	Gather
	// Scatter(x, updates, indices...) folds updates into x with Combine, in order, or replaces elements
	// if Combine is Invalid. The indices address the leading dimensions of x as in Gather; an update
	// with an index out of range is dropped.
	Scatter

	// Reduce folds away the ascending dimensions Dims with Combine, in any order.
	Reduce
	// Scan is the inclusive running fold along Axis with Combine.
	Scan
	// Pool folds each Window position with Combine. Window covers every dimension; padding is skipped.
	Pool
	// Dot multiplies [batch..., rows..., k] by [batch..., k, n], giving [batch..., rows..., n].
	// If Panel is set, the second argument is packed: see Builder.Pack.
	Dot
	// Conv correlates [batch, space..., channels] with [taps..., channels/Count, outputs] in Count groups.
	// Window covers the spatial dimensions. If Panel is set, the filter is packed: see Builder.Pack.
	Conv
	// WinogradIn cuts [batch, height, width, channels], padded by Low and then with as many zeros as
	// needed, into overlapping squares of Count+2 pixels every Count pixels, and transforms each,
	// giving [batch, tile rows, tile columns, (Count+2)², channels]. See package winograd.
	WinogradIn
	// WinogradOut turns each such transformed square into Count×Count pixels, and crops to its shape.
	WinogradOut

	// Check(ok[, detail]) ends the run with the error Text unless every element of ok is true. The
	// integer detail at a failing element replaces "{}" in Text.
	Check
	// Exchange hands its arguments to the host operation named Text, such as an infeed queue or a
	// reduction across replicas, and gives a tuple of what comes back.
	Exchange

	// Result is the Index-th element of a tuple.
	Result
	// While runs Bodies[1] while Bodies[0] gives true. Both take all the arguments. The first Count
	// arguments are carried: the body returns their next values, and the result is a tuple of the last.
	While
	// For is a While whose only body takes an extra first parameter, which runs through its Range.
	For
	// Case(index, args...) calls one of Bodies with args. An index out of range picks the last.
	Case
	// Fusion calls Bodies[0] as one kernel. Its result is the body's only one, not a tuple.
	Fusion
	// Parallel calls each of Bodies for every combination of its first Count parameters' Ranges,
	// followed by the arguments. The calls are independent, and return tiles through Place.
	Parallel
	// Place(tile, starts...) is a result of a Parallel body: one block of the op's result. A
	// DynamicSlice may read that same block back, and nothing else may use it.
	Place

	opCount
)

// Kind groups ops that passes treat alike.
type Kind uint8

// The kinds of op.
const (
	Other       Kind = iota
	Leaf             // has no arguments
	Elementwise      // each element depends on the same element of each argument
	View             // each element is one element of the first argument, found by index arithmetic
	Control          // has bodies and gives a tuple
)

const variadic = -1

// opInfo is the row that the printer, the parser and the verifier share.
type opInfo struct {
	name  string
	kind  Kind
	arity int
	// rule checks a value and returns its type. Ops whose type is a choice take it from v.Type.
	rule func(v *Value) Type
}

var opTable = [opCount]opInfo{
	Param:    {"param", Leaf, 0, paramRule},
	Constant: {"constant", Leaf, 0, constantRule},
	Weight:   {"weight", Leaf, 0, declaredRule},
	Iota:     {"iota", Leaf, 0, iotaRule},

	Neg:      {"neg", Elementwise, 1, sameRule(numbers)},
	Abs:      {"abs", Elementwise, 1, sameRule(numbers)},
	Not:      {"not", Elementwise, 1, sameRule(integers | booleans)},
	Floor:    {"floor", Elementwise, 1, sameRule(floats)},
	Ceil:     {"ceil", Elementwise, 1, sameRule(floats)},
	Round:    {"round", Elementwise, 1, sameRule(floats)},
	Sqrt:     {"sqrt", Elementwise, 1, sameRule(floats)},
	Rsqrt:    {"rsqrt", Elementwise, 1, sameRule(floats)},
	Exp:      {"exp", Elementwise, 1, sameRule(floats)},
	Expm1:    {"expm1", Elementwise, 1, sameRule(floats)},
	Log:      {"log", Elementwise, 1, sameRule(floats)},
	Log1p:    {"log1p", Elementwise, 1, sameRule(floats)},
	Tanh:     {"tanh", Elementwise, 1, sameRule(floats)},
	Logistic: {"logistic", Elementwise, 1, sameRule(floats)},
	Erf:      {"erf", Elementwise, 1, sameRule(floats)},
	Erfc:     {"erfc", Elementwise, 1, sameRule(floats)},
	Gelu:     {"gelu", Elementwise, 1, sameRule(floats)},
	Sin:      {"sin", Elementwise, 1, sameRule(floats)},
	Cos:      {"cos", Elementwise, 1, sameRule(floats)},
	Tan:      {"tan", Elementwise, 1, sameRule(floats)},
	Atan:     {"atan", Elementwise, 1, sameRule(floats)},

	Add:        {"add", Elementwise, 2, sameRule(numbers | texts)},
	Sub:        {"sub", Elementwise, 2, sameRule(numbers)},
	Mul:        {"mul", Elementwise, 2, sameRule(numbers)},
	Div:        {"div", Elementwise, 2, sameRule(numbers)},
	Rem:        {"rem", Elementwise, 2, sameRule(numbers)},
	Max:        {"max", Elementwise, 2, sameRule(numbers | booleans)},
	Min:        {"min", Elementwise, 2, sameRule(numbers | booleans)},
	Pow:        {"pow", Elementwise, 2, sameRule(floats)},
	Atan2:      {"atan2", Elementwise, 2, sameRule(floats)},
	And:        {"and", Elementwise, 2, sameRule(integers | booleans)},
	Or:         {"or", Elementwise, 2, sameRule(integers | booleans)},
	Xor:        {"xor", Elementwise, 2, sameRule(integers | booleans)},
	ShiftLeft:  {"shl", Elementwise, 2, sameRule(integers)},
	ShiftRight: {"shr", Elementwise, 2, sameRule(integers)},

	Equal:     {"eq", Elementwise, 2, compareRule(numbers | booleans | texts)},
	NotEqual:  {"ne", Elementwise, 2, compareRule(numbers | booleans | texts)},
	Less:      {"lt", Elementwise, 2, compareRule(numbers)},
	LessEqual: {"le", Elementwise, 2, compareRule(numbers)},
	Select:    {"select", Elementwise, 3, selectRule},
	Convert:   {"convert", Elementwise, 1, convertRule},
	Bitcast:   {"bitcast", Elementwise, 1, bitcastRule},
	RoundTF32: {"round_tf32", Elementwise, 1, roundTF32Rule},

	Broadcast:     {"broadcast", View, 1, broadcastRule},
	Reshape:       {"reshape", View, 1, reshapeRule},
	Transpose:     {"transpose", View, 1, transposeRule},
	Slice:         {"slice", View, 1, sliceRule},
	DynamicSlice:  {"dynamic_slice", View, variadic, dynamicSliceRule},
	DynamicUpdate: {"dynamic_update", Other, variadic, dynamicUpdateRule},
	Pad:           {"pad", Other, 2, padRule},
	Concat:        {"concat", Other, variadic, concatRule},
	Gather:        {"gather", Other, variadic, gatherRule},
	Scatter:       {"scatter", Other, variadic, scatterRule},

	Reduce:      {"reduce", Other, 1, reduceRule},
	Scan:        {"scan", Other, 1, scanRule},
	Pool:        {"pool", Other, 1, poolRule},
	Dot:         {"dot", Other, 2, dotRule},
	Conv:        {"conv", Other, 2, convRule},
	WinogradIn:  {"winograd_in", Other, 1, winogradInRule},
	WinogradOut: {"winograd_out", Other, 1, winogradOutRule},

	Check:    {"check", Other, variadic, checkRule},
	Exchange: {"exchange", Other, variadic, exchangeRule},

	Result:   {"result", Other, 1, resultRule},
	While:    {"while", Control, variadic, whileRule},
	For:      {"for", Control, variadic, forRule},
	Case:     {"case", Control, variadic, caseRule},
	Fusion:   {"fusion", Other, variadic, fusionRule},
	Parallel: {"parallel", Control, variadic, parallelRule},
	Place:    {"place", Other, variadic, placeRule},
}

// opNames is apart from opTable because the rules in that table print ops in their messages.
var opNames [opCount]string

func init() {
	for op, info := range opTable {
		opNames[op] = info.name
	}
	opNames[Invalid] = "invalid"
}

func (op Op) String() string { return opNames[op] }

// Kind returns the op's group.
func (op Op) Kind() Kind { return opTable[op].kind }

// Commutes reports whether the op's two arguments may be swapped (strings aside).
func (op Op) Commutes() bool {
	switch op {
	case Add, Mul, Max, Min, And, Or, Xor, Equal, NotEqual:
		return true
	}
	return false
}

// IsAnchor reports whether the op needs a schedule of its own, so that a fusion can hold only one.
func (op Op) IsAnchor() bool { return Scatter <= op && op <= WinogradOut }
