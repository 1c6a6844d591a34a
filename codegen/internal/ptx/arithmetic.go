package ptx

import (
	"math"
	"math/bits"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// forms holds the instruction for an op on each kind of value. An explicit rounding mode keeps the
// assembler from fusing or approximating, and .ftz flushes subnormals as the CPU targets do.
var forms = map[loop.Op]struct{ f32, f64, i32, i64 string }{
	loop.Add:         {"add.rn.ftz.f32", "add.rn.f64", "add.s32", "add.s64"},
	loop.Sub:         {"sub.rn.ftz.f32", "sub.rn.f64", "sub.s32", "sub.s64"},
	loop.Mul:         {"mul.rn.ftz.f32", "mul.rn.f64", "mul.lo.s32", "mul.lo.s64"},
	loop.Div:         {"div.rn.ftz.f32", "div.rn.f64", "", "div.s64"},
	loop.DivUnsigned: {i64: "div.u64"},
	loop.Max:         {"max.ftz.NaN.f32", "max.f64", "max.s32", "max.s64"},
	loop.Min:         {"min.ftz.NaN.f32", "min.f64", "min.s32", "min.s64"},
	loop.MulAdd:      {f32: "fma.rn.ftz.f32", f64: "fma.rn.f64"},
	loop.Sqrt:        {f32: "sqrt.rn.ftz.f32", f64: "sqrt.rn.f64"},
	loop.Floor:       {f32: "cvt.rmi.ftz.f32.f32", f64: "cvt.rmi.f64.f64"},
	loop.Ceil:        {f32: "cvt.rpi.ftz.f32.f32", f64: "cvt.rpi.f64.f64"},
	loop.Round:       {f32: "cvt.rni.ftz.f32.f32", f64: "cvt.rni.f64.f64"},

	loop.ShiftLeft:          {i32: "shl.b32", i64: "shl.b64"},
	loop.ShiftRight:         {i32: "shr.s32", i64: "shr.s64"},
	loop.ShiftRightUnsigned: {i32: "shr.u32", i64: "shr.u64"},
}

func form(op loop.Op, kind loop.Kind) string {
	switch row := forms[op]; kind {
	case loop.F32:
		return row.f32
	case loop.F64:
		return row.f64
	case loop.I64:
		return row.i64
	default:
		return row.i32
	}
}

// conversions is indexed by the kinds of the result and of the argument.
var conversions = map[[2]loop.Kind]string{
	{loop.I64, loop.Index}: "cvt.s64.s32", {loop.Index, loop.I64}: "cvt.u32.u64",
	{loop.I64, loop.I32}: "cvt.s64.s32", {loop.I32, loop.I64}: "cvt.u32.u64",
	{loop.F32, loop.I32}: "cvt.rn.f32.s32", {loop.I32, loop.F32}: "cvt.rzi.ftz.s32.f32",
	{loop.F64, loop.F32}: "cvt.ftz.f64.f32", {loop.F32, loop.F64}: "cvt.rn.ftz.f32.f64",
	{loop.F64, loop.I64}: "cvt.rn.f64.s64", {loop.I64, loop.F64}: "cvt.rzi.s64.f64",
	{loop.F32, loop.I64}: "cvt.rn.f32.s64",
}

var matrixTypes = [...]string{loop.TF32: "tf32", loop.Float16: "f16", loop.BFloat16: "bf16"}

// scalar computes one lane of an instruction that treats its lanes alike.
func (t *translator) scalar(in *loop.Instr, x, y, z operand) operand {
	kind := t.kernel.Kind(in.Dst)
	if kind == loop.Ptr {
		return t.pointer(in, x, y)
	}
	switch class := classOf(kind); in.Op {
	case loop.And, loop.Or, loop.Xor:
		return t.logic(in.Op, x, y)
	case loop.Compare:
		return t.compare(in.Cond, t.kernel.Kind(in.Args[0]), x, y)
	case loop.Select:
		return t.choose(x, y, z)
	case loop.Convert:
		return t.compute(class, conversions[[2]loop.Kind{kind, t.kernel.Kind(in.Args[0])}]+" $, $", t.register(x))
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		return t.compute(class, form(in.Op, kind)+" $, $, $", x, t.shiftCount(y))
	case loop.Sqrt, loop.Floor, loop.Ceil, loop.Round:
		return t.compute(class, form(in.Op, kind)+" $, $", t.register(x))
	case loop.MulAdd:
		return t.compute(class, form(in.Op, kind)+" $, #, #, #", x, y, z)
	case loop.Shuffle:
		return t.shuffle(x, in.Imm)
	case loop.RoundTF32:
		if t.capability >= 90 { // which has one instruction for this, but still needs two for the other
			return t.compute(bits32, "cvt.rn.tf32.f32 $, $", t.register(x))
		}
		return t.compute(bits32, "cvt.rna.tf32.f32 $, $", t.register(x))
	case loop.PackHalves: // the first argument of this instruction goes to the upper half
		return t.compute(bits32, "cvt.rn."+matrixTypes[in.Imm]+"x2.f32 $, $, $", t.register(y), t.register(x))
	default:
		return t.binary(in.Op, kind, x, y)
	}
}

func (t *translator) binary(op loop.Op, kind loop.Kind, x, y operand) operand {
	if op == loop.Div && kind == loop.Index {
		return t.divideIndex(x, y.bits)
	}
	name := form(op, kind)
	if name == "" {
		panic("ptx: there is no instruction for " + op.String() + " on " + kind.String())
	}
	if !kind.IsFloat() {
		return t.compute(classOf(kind), name+" $, $, $", x, y)
	}
	result := t.compute(classOf(kind), name+" $, #, #", x, y)
	if kind == loop.F64 && (op == loop.Max || op == loop.Min) { // these have no form that keeps a NaN
		unordered := t.compute(predicate, "setp.nan.f64 $, #, #", x, y)
		return t.choose(unordered, constant(bits64, math.Float64bits(math.NaN())), result)
	}
	return result
}

// divideIndex divides a value below 2³¹ by a constant above 1, which the assembler would do the slow way.
// The factor is 2^(31+length)/divisor rounded up, and so errs by less than x/2^(31+length) < 1/divisor.
func (t *translator) divideIndex(x operand, divisor uint64) operand {
	length := bits.Len64(divisor - 1)
	high := t.compute(bits32, "mul.hi.u32 $, $, $", x, constant(bits32, 1<<(31+length)/divisor+1))
	return t.compute(bits32, "shr.u32 $, $, $", high, word(length-1))
}

func (t *translator) shiftCount(count operand) operand {
	if count.isConstant() {
		return word(int(count.bits))
	}
	return t.compute(bits32, "cvt.u32.u64 $, $", count)
}

var truth = constant(predicate, math.MaxUint32)

func (t *translator) logic(op loop.Op, x, y operand) operand {
	if x.class == predicate && x.isConstant() {
		x, y = y, x
	}
	if x.class != predicate || !y.isConstant() {
		return t.compute(x.class, op.String()+"."+classes[x.class].name+" $, $, $", x, y)
	}
	switch holds := y.bits != 0; {
	case op == loop.Xor && holds:
		return t.compute(predicate, "not.pred $, $", t.register(x))
	case op == loop.Xor || holds == (op == loop.And):
		return x
	}
	return y
}

func (t *translator) compare(cond loop.Cond, kind loop.Kind, x, y operand) operand {
	if cond == loop.Below {
		return t.compute(predicate, "setp.lt.u32 $, $, $", x, y)
	}
	name := "setp." + [...]string{loop.Equal: "eq", loop.Less: "lt", loop.LessEqual: "le", loop.NotEqual: "ne"}[cond]
	switch kind {
	case loop.F32:
		return t.compute(predicate, name+".ftz.f32 $, #, #", x, y)
	case loop.F64:
		return t.compute(predicate, name+".f64 $, #, #", x, y)
	case loop.I64:
		return t.compute(predicate, name+".s64 $, $, $", x, y)
	}
	return t.compute(predicate, name+".s32 $, $, $", x, y)
}

func (t *translator) choose(condition, x, y operand) operand {
	switch {
	case x == y || condition.isConstant() && condition.bits != 0:
		return x
	case condition.isConstant():
		return y
	case x.class == predicate:
		otherwise := t.logic(loop.Xor, condition, truth)
		return t.logic(loop.Or, t.logic(loop.And, condition, x), t.logic(loop.And, otherwise, y))
	}
	return t.compute(x.class, "selp."+classes[x.class].name+" $, $, $, $", x, y, condition)
}

// shuffle exchanges a value of any class, 32 bits at a time, with every thread of the warp taking part.
func (t *translator) shuffle(x operand, distance int) operand {
	switch x.class {
	case predicate:
		return t.compare(loop.NotEqual, loop.I32, t.shuffle(t.choose(x, word(1), word(0)), distance), word(0))
	case bits64:
		low, high := t.newRegister(bits32), t.newRegister(bits32)
		t.define(2, "mov.b64 {$, $}, $", low, high, t.register(x))
		return t.compute(bits64, "mov.b64 $, {$, $}", t.shuffle(low, distance), t.shuffle(high, distance))
	}
	return t.compute(bits32, "shfl.sync.bfly.b32 $, $, $, 31, 0xffffffff", t.register(x), word(distance))
}

func (t *translator) matrixMulAdd(in *loop.Instr) {
	left, right, sum := t.values[in.Args[0]], t.values[in.Args[1]], t.values[in.Dst]
	shape, factors := "m16n8k16", matrixTypes[in.Imm]
	if loop.MatrixType(in.Imm) == loop.TF32 {
		shape = "m16n8k8"
	}
	operands := append([]operand(nil), sum[:]...)
	for _, factor := range append(left[:], right[in.Lanes:in.Lanes+2]...) {
		operands = append(operands, t.register(factor))
	}
	t.define(len(sum), "mma.sync.aligned."+shape+".row.col.f32."+factors+"."+factors+".f32 "+
		"{$, $, $, $}, {$, $, $, $}, {$, $}, {$, $, $, $}", append(operands, sum[:]...)...)
}
