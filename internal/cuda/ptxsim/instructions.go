package ptxsim

import (
	"math"
	"math/bits"
)

// A row takes the modifiers and operands of its instruction from the decoder, and returns what a warp does.
type row func(d *decoder) operation

// instructions has a row for each opcode, which is an instruction's name up to the first dot.
var instructions = map[string]row{
	"add": byClass(saturating(func(a, b uint64) uint64 { return a + b }), rounded(sum)),
	"sub": byClass(saturating(func(a, b uint64) uint64 { return a - b }), rounded(difference)),
	"mul": byClass(multiply(false), rounded(multiple)),
	"mad": byClass(multiply(true), rounded(fused)),
	"fma": rounded(fused),
	"div": byClass(divide(false), rounded(quotient)),
	"rem": divide(true),
	"min": byClass(integer(2, func(t dtype, a, b uint64) uint64 { return pick(t.less(a, b), a, b) }), extreme(math.Min)),
	"max": byClass(integer(2, func(t dtype, a, b uint64) uint64 { return pick(t.less(a, b), b, a) }), extreme(math.Max)),
	"abs": byClass(integer(1, func(t dtype, a, _ uint64) uint64 { return pick(t.less(a, 0), -a, a) }), resign(math.Abs)),
	"neg": byClass(integer(1, func(_ dtype, a, _ uint64) uint64 { return -a }), resign(negate)),

	"and":   logic("and"),
	"or":    logic("or"),
	"xor":   logic("xor"),
	"not":   integer(1, func(_ dtype, a, _ uint64) uint64 { return ^a }),
	"cnot":  integer(1, func(_ dtype, a, _ uint64) uint64 { return truth(a == 0) }),
	"popc":  integer(1, func(_ dtype, a, _ uint64) uint64 { return uint64(bits.OnesCount64(a)) }),
	"clz":   integer(1, func(t dtype, a, _ uint64) uint64 { return uint64(t.width - bits.Len64(a)) }),
	"brev":  integer(1, func(t dtype, a, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - t.width) }),
	"shl":   shiftLeft,
	"shr":   shiftRight,
	"shf":   funnelShift,
	"bfind": findBit,
	"bfe":   extractBits,
	"bfi":   insertBits,
	"lop3":  lookUpLogic,
	"prmt":  permuteBytes,

	"sqrt":  rounded(squareRoot),
	"rcp":   rounded(reciprocal),
	"rsqrt": approximate(func(x float64) float64 { return 1 / math.Sqrt(x) }),
	"ex2":   approximate(math.Exp2),
	"lg2":   approximate(math.Log2),
	"sin":   approximate(math.Sin),
	"cos":   approximate(math.Cos),
	"tanh":  approximate(math.Tanh),

	"copysign": copySign,
	"testp":    testProperty,
	"setp":     setPredicate,
	"set":      setValue,
	"selp":     selectValue,
	"mov":      move,
	"cvt":      convert,
	"cvta":     convertAddress,

	"ld":     load,
	"st":     store,
	"atom":   atomic(true),
	"red":    atomic(false),
	"cp":     copyAsync,
	"membar": fence,
	"fence":  fence,

	"shfl":       shuffle,
	"vote":       vote,
	"redux":      reduceWarp,
	"activemask": activeMask,
	"ldmatrix":   loadMatrix,
	"mma":        multiplyMatrices,

	"bra":     branch,
	"ret":     exit,
	"exit":    exit,
	"trap":    trap,
	"bar":     barrier,
	"barrier": barrier,

	// Grids run one at a time, and there are no caches.
	"griddepcontrol": hint,
	"prefetch":       hint,
	"nanosleep":      hint,
}

func byClass(integers, floats row) row {
	return func(d *decoder) operation {
		for _, modifier := range d.modifiers {
			if dtypes[modifier].class == floating {
				return floats(d)
			}
		}
		return integers(d)
	}
}

func hint(d *decoder) operation {
	d.modifiers, d.operands = nil, nil
	return func(*warp, laneSet) {}
}

// special gives the value of a read-only register for one thread of the current block.
type special func(g *grid, thread int) int

type specialUse struct {
	slot  slot
	value special
}

var specialRegisters = func() map[string]special {
	table := map[string]special{
		"WARP_SZ":            func(*grid, int) int { return warpSize },
		"%laneid":            func(_ *grid, thread int) int { return thread % warpSize },
		"%lanemask_lt":       func(_ *grid, thread int) int { return 1<<(thread%warpSize) - 1 },
		"%dynamic_smem_size": func(g *grid, _ int) int { return g.SharedBytes },
	}
	for axis, name := range []string{".x", ".y", ".z"} {
		table["%tid"+name] = func(g *grid, thread int) int { return coordinates(thread, g.Block)[axis] }
		table["%ntid"+name] = func(g *grid, _ int) int { return g.Block[axis] }
		table["%ctaid"+name] = func(g *grid, _ int) int { return g.block[axis] }
		table["%nctaid"+name] = func(g *grid, _ int) int { return g.Grid[axis] }
	}
	return table
}()

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func truth(holds bool) uint64 { return pick[uint64](holds, 1, 0) }
