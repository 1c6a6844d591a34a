package looptest

import (
	"cmp"
	"math"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/diag"
)

func holds[T cmp.Ordered](cond loop.Cond, x, y T) bool {
	return [...]bool{loop.Equal: x == y, loop.Less: x < y, loop.LessEqual: x <= y, loop.NotEqual: x != y}[cond]
}

// flushed takes a number below a type's least normal one for zero, as kernels do.
func flushed(x, leastNormal float64) float64 {
	if math.Abs(x) < leastNormal {
		return math.Copysign(0, x)
	}
	return x
}

func single(bits uint32) float64  { return flushed(float64(math.Float32frombits(bits)), 0x1p-126) }
func double(bits uint64) float64  { return flushed(math.Float64frombits(bits), 0x1p-1022) }
func singleBits(x float64) uint32 { return math.Float32bits(float32(flushed(x, 0x1p-126))) }
func doubleBits(x float64) uint64 { return math.Float64bits(flushed(x, 0x1p-1022)) }

// truncate gives garbage for a float that doesn't fit an integer of some bits.
func truncate(x float64, bits int) int64 {
	if limit := math.Ldexp(1, bits-1); -limit <= x && x < limit {
		return int64(x)
	}
	return garbage
}

func isBitwise(op loop.Op) bool {
	return op == loop.Move || op == loop.And || op == loop.Or || op == loop.Xor
}

// operands reads an instruction's arguments. Those that it lacks are zero.
func operands[T any](m *machine, in *loop.Instr, read func(*value) T) (args [3]T) {
	for i, r := range in.Args {
		if r != 0 {
			args[i] = read(m.arg(in, i))
		}
	}
	return args
}

// scalar computes an op whose result is not a vector.
func (m *machine) scalar(in *loop.Instr) uint64 {
	kind, from := m.Kind(in.Dst), m.Kind(in.Args[0])
	args := operands(m, in, func(v *value) uint64 { return v.bits })
	switch {
	case in.Op == loop.Load:
		return element(m.touch(in), in.Elem)
	case in.Op == loop.Offset:
		return args[0] + args[1]*uint64(in.Imm)
	case in.Op == loop.Select:
		return choose(m.uniform(in, 0), args[1], args[2])
	case in.Op == loop.Bitcast || in.Op == loop.Convert && kind.IsInteger() && from.IsInteger():
		return args[0]
	case in.Op == loop.Convert:
		return m.convertToScalar(in, args[0])
	case kind == loop.F64 && !isBitwise(in.Op):
		return doubleBits(m.onFloats(in.Op, double(args[0]), double(args[1]), double(args[2])))
	}
	return uint64(onIntegers(in.Op, int64(args[0]), int64(args[1]), 64))
}

func (m *machine) convertToScalar(in *loop.Instr, x uint64) uint64 {
	switch [2]loop.Kind{m.Kind(in.Args[0]), m.Kind(in.Dst)} {
	case [2]loop.Kind{loop.I32, loop.I64}:
		return uint64(int32(m.uniform(in, 0)))
	case [2]loop.Kind{loop.F32, loop.F64}:
		return doubleBits(single(m.uniform(in, 0)))
	case [2]loop.Kind{loop.I64, loop.F64}:
		return doubleBits(float64(int64(x)))
	case [2]loop.Kind{loop.F64, loop.I64}:
		return uint64(truncate(double(x), 64))
	}
	diag.Throwf("no op converts %v to %v", m.Kind(in.Args[0]), m.Kind(in.Dst))
	return 0
}

func (m *machine) convertToLane(in *loop.Instr, x uint64, inLane uint32) uint32 {
	switch [2]loop.Kind{m.Kind(in.Args[0]), m.Kind(in.Dst)} {
	case [2]loop.Kind{loop.I32, loop.F32}:
		return math.Float32bits(float32(int32(inLane)))
	case [2]loop.Kind{loop.F32, loop.I32}:
		return uint32(truncate(single(inLane), 32))
	case [2]loop.Kind{loop.I64, loop.I32}:
		return uint32(x)
	case [2]loop.Kind{loop.I64, loop.F32}:
		return math.Float32bits(float32(int64(x)))
	case [2]loop.Kind{loop.F64, loop.F32}:
		return singleBits(double(x))
	}
	diag.Throwf("no op converts %v to %v", m.Kind(in.Args[0]), m.Kind(in.Dst))
	return 0
}

// lane computes one lane of an op whose result is a vector.
func (m *machine) lane(in *loop.Instr, lane int) uint32 {
	first := m.arg(in, 0)
	switch in.Op {
	case loop.Load:
		switch {
		case in.Lanes == 0:
			return uint32(element(m.touch(in), in.Elem))
		case lane < in.Lanes:
			return uint32(element(m.touch(in)[4*lane:], loop.Bits32))
		}
		return garbage
	case loop.Swap:
		return first.lanes[lane^in.Imm]
	case loop.Spread:
		return first.lanes[in.Imm]
	case loop.Pack:
		return pack(first.lanes, in.Elem.Size(), lane)
	case loop.Unpack:
		at := lane * in.Elem.Size()
		return uint32(extend(uint64(first.lanes[at/4]>>(8*(at%4))), in.Elem))
	case loop.Convert:
		return m.convertToLane(in, first.bits, first.lanes[lane])
	case loop.Compare:
		if m.compare(in, lane) {
			return math.MaxUint32
		}
		return 0
	}
	switch args := operands(m, in, func(v *value) uint32 { return v.lanes[lane] }); {
	case in.Op == loop.Bitcast:
		return args[0]
	case in.Op == loop.Select:
		return choose(args[0], args[1], args[2])
	case in.Op == loop.MulAddLane:
		return singleBits(math.FMA(single(args[0]), single(m.arg(in, 1).lanes[in.Imm]), single(args[2])))
	case m.Kind(in.Dst) == loop.F32 && !isBitwise(in.Op):
		return singleBits(m.onFloats(in.Op, single(args[0]), single(args[1]), single(args[2])))
	default:
		return uint32(onIntegers(in.Op, int64(int32(args[0])), int64(int32(args[1])), 32))
	}
}

func pack(lanes []uint32, size, lane int) (word uint32) {
	perWord := 4 / size
	if lane*perWord >= len(lanes) {
		return garbage
	}
	for i, x := range lanes[lane*perWord:][:perWord] {
		word |= x & (1<<(8*size) - 1) << (8 * size * i)
	}
	return word
}

func (m *machine) compare(in *loop.Instr, lane int) bool {
	x, y := m.arg(in, 0), m.arg(in, 1)
	switch m.Kind(in.Args[0]) {
	case loop.F32:
		return holds(in.Cond, single(x.lanes[lane]), single(y.lanes[lane]))
	case loop.F64:
		return holds(in.Cond, double(x.bits), double(y.bits))
	case loop.I32:
		return holds(in.Cond, int32(x.lanes[lane]), int32(y.lanes[lane]))
	}
	return m.test(in)
}

// choose takes bits from each side, so that a mask which is neither true nor false spoils the result.
func choose[T uint32 | uint64](mask uint32, x, y T) T {
	wide := T(uint64(mask)<<32 | uint64(mask))
	return x&wide | y&^wide
}

func (m *machine) onFloats(op loop.Op, x, y, z float64) float64 {
	if (op == loop.Max || op == loop.Min) && math.IsNaN(x) && !m.target.MaxKeepsNaN {
		return y
	}
	switch op {
	case loop.Add:
		return x + y
	case loop.Sub:
		return x - y
	case loop.Mul:
		return x * y
	case loop.Div:
		return x / y
	case loop.MulAdd:
		return math.FMA(x, y, z)
	case loop.Max:
		return max(x, y)
	case loop.Min:
		return min(x, y)
	case loop.Sqrt:
		return math.Sqrt(x)
	case loop.Floor:
		return math.Floor(x)
	case loop.Ceil:
		return math.Ceil(x)
	case loop.Round:
		return math.RoundToEven(x)
	}
	diag.Throwf("%v is not defined for floats", op)
	return 0
}

// onIntegers takes integers of some bits, with their signs extended.
func onIntegers(op loop.Op, x, y int64, bits int64) int64 {
	isShift := op == loop.ShiftLeft || op == loop.ShiftRight || op == loop.ShiftRightUnsigned
	isDivision := op == loop.Div || op == loop.DivUnsigned
	if isShift && (y < 0 || y >= bits) || isDivision && (y == 0 || bits != 64) ||
		op == loop.Div && x == math.MinInt64 && y == -1 {
		diag.Throwf("%v is not defined for %d and %d in %d bits", op, x, y, bits)
	}
	switch op {
	case loop.Move:
		return x
	case loop.Add:
		return x + y
	case loop.Sub:
		return x - y
	case loop.Mul:
		return x * y
	case loop.Div:
		return x / y
	case loop.DivUnsigned:
		return int64(uint64(x) / uint64(y))
	case loop.Max:
		return max(x, y)
	case loop.Min:
		return min(x, y)
	case loop.And:
		return x & y
	case loop.Or:
		return x | y
	case loop.Xor:
		return x ^ y
	case loop.ShiftLeft:
		return x << y
	case loop.ShiftRight:
		return x >> y
	case loop.ShiftRightUnsigned:
		return int64(uint64(x) << (64 - bits) >> (64 - bits + y))
	}
	diag.Throwf("%v is not defined for integers", op)
	return 0
}
