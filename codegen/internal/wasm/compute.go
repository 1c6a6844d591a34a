package wasm

import (
	"fmt"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// forms gives an op's instruction for each kind that has one.
type forms struct{ index, i64, f64, f32, i32 opcode }

func (f forms) of(kind loop.Kind) opcode {
	op := [...]opcode{
		loop.Ptr: f.index, loop.Index: f.index, loop.I64: f.i64, loop.F64: f.f64,
		loop.F32: f.f32, loop.I32: f.i32, loop.Mask: f.i32,
	}[kind]
	if op == 0 {
		panic(fmt.Sprintf("an op has no form for %v", kind))
	}
	return op
}

var arithmetic = map[loop.Op]forms{
	loop.Add:                {i32Add, i64Add, f64Add, f32x4Add, i32x4Add},
	loop.Sub:                {i32Sub, i64Sub, f64Sub, f32x4Sub, i32x4Sub},
	loop.Mul:                {i32Mul, i64Mul, f64Mul, f32x4Mul, i32x4Mul},
	loop.Div:                {index: i32DivS, i64: i64DivS, f64: f64Div, f32: f32x4Div},
	loop.DivUnsigned:        {i64: i64DivU},
	loop.Max:                {f32: f32x4Pmax, i32: i32x4MaxS},
	loop.Min:                {f32: f32x4Pmin, i32: i32x4MinS},
	loop.Sqrt:               {f64: f64Sqrt, f32: f32x4Sqrt},
	loop.Floor:              {f64: f64Floor, f32: f32x4Floor},
	loop.Ceil:               {f64: f64Ceil, f32: f32x4Ceil},
	loop.Round:              {f64: f64Nearest, f32: f32x4Nearest},
	loop.And:                {index: i32And, i64: i64And, f32: v128And, i32: v128And},
	loop.Or:                 {index: i32Or, i64: i64Or, f32: v128Or, i32: v128Or},
	loop.Xor:                {index: i32Xor, i64: i64Xor, f32: v128Xor, i32: v128Xor},
	loop.ShiftLeft:          {index: i32Shl, i64: i64Shl, i32: i32x4Shl},
	loop.ShiftRight:         {index: i32ShrS, i64: i64ShrS, i32: i32x4ShrS},
	loop.ShiftRightUnsigned: {index: i32ShrU, i64: i64ShrU, i32: i32x4ShrU},
}

var comparisons = [...]forms{
	loop.Equal:     {i32Eq, i64Eq, f64Eq, f32x4Eq, i32x4Eq},
	loop.Less:      {i32LtS, i64LtS, f64Lt, f32x4Lt, i32x4LtS},
	loop.LessEqual: {index: i32LeS, i64: i64LeS, f64: f64Le, f32: f32x4Le},
	loop.NotEqual:  {index: i32Ne, i64: i64Ne},
}

// unpackings extend the elements at the start of a vector to whole lanes.
var unpackings = map[loop.Elem][]opcode{
	loop.Int8: {i16x8ExtendLowI8x16S, i32x4ExtendLowI16x8S}, loop.Int16: {i32x4ExtendLowI16x8S},
	loop.Uint8: {i16x8ExtendLowI8x16U, i32x4ExtendLowI16x8U}, loop.Uint16: {i32x4ExtendLowI16x8U},
}

// compute leaves an instruction's result on the stack.
func (e *emitter) compute(in *loop.Instr) {
	kind, x, y, z := e.Kind(in.Dst), in.Args[0], in.Args[1], in.Args[2]
	switch in.Op {
	case loop.Move:
		e.push(x)
	case loop.Load:
		e.load(in)
	case loop.Offset:
		e.push(x, y)
		e.int32(int64(in.Imm))
		e.op(i32Mul)
		e.op(i32Add)
	case loop.MulAdd:
		// wazero overwrites an instruction's first operand, so this order keeps a sum in one register.
		e.push(z, y, x)
		e.op(arithmetic[loop.Mul].of(kind))
		e.op(arithmetic[loop.Add].of(kind))
	case loop.Max, loop.Min:
		e.extreme(in.Op, x, y)
	case loop.And, loop.Or, loop.Xor:
		e.bitwise(in.Op, x, y)
	case loop.ShiftLeft, loop.ShiftRight, loop.ShiftRightUnsigned:
		e.shift(in.Op, x, y)
	case loop.Compare:
		e.compare(in.Cond, x, y)
	case loop.Select:
		e.choose(x, y, z)
	case loop.Convert, loop.Bitcast:
		e.convert(in.Op, x, kind)
	case loop.Swap:
		e.permute(x, func(at int) int { return at ^ in.Imm*laneBytes })
	case loop.Spread:
		e.permute(x, func(at int) int { return in.Imm*laneBytes + at%laneBytes })
	case loop.Pack:
		size := in.Elem.Size()
		e.permute(x, func(at int) int { return at/size%lanes*laneBytes + at%size })
	case loop.Unpack:
		e.push(x)
		for _, op := range unpackings[in.Elem] {
			e.op(op)
		}
	default:
		e.push(x, y)
		e.op(arithmetic[in.Op].of(kind))
	}
}

// test leaves 0 or 1 for two scalars, and a mask for two vectors.
func (e *emitter) test(cond loop.Cond, x, y loop.Reg) {
	e.push(x, y)
	e.op(comparisons[cond].of(e.Kind(x)))
}

func (e *emitter) compare(cond loop.Cond, x, y loop.Reg) {
	if e.Kind(x).IsVector() {
		e.test(cond, x, y)
		return
	}
	e.int32(0)
	e.test(cond, x, y)
	e.op(i32Sub)
	e.op(i32x4Splat)
}

func (e *emitter) choose(mask, x, y loop.Reg) {
	e.push(x, y, mask)
	if e.Kind(x).IsVector() {
		e.op(v128Bitselect)
	} else {
		e.op(i32x4ExtractLane, 0)
		e.op(opSelect)
	}
}

// extreme gives y unless x is beyond it. The instructions that keep every NaN take several times as long.
func (e *emitter) extreme(op loop.Op, x, y loop.Reg) {
	if kind := e.Kind(x); kind.IsVector() {
		e.push(y, x)
		e.op(arithmetic[op].of(kind))
		return
	}
	e.push(x, y)
	if op == loop.Max {
		x, y = y, x
	}
	e.test(loop.Less, x, y)
	e.op(opSelect)
}

func (e *emitter) bitwise(op loop.Op, x, y loop.Reg) {
	if kind := e.Kind(y); kind != loop.F64 {
		e.push(x, y)
		e.op(arithmetic[op].of(kind))
		return
	}
	e.convert(loop.Bitcast, x, loop.I64)
	e.convert(loop.Bitcast, y, loop.I64)
	e.op(arithmetic[op].of(loop.I64))
	e.op(f64ReinterpretI64)
}

func (e *emitter) shift(op loop.Op, x, count loop.Reg) {
	kind := e.Kind(x)
	if kind == loop.I64 {
		e.push(x, count)
	} else {
		constant, _ := e.Registers[count].Int()
		e.push(x)
		e.int32(constant)
	}
	e.op(arithmetic[op].of(kind))
}

// permute rearranges a vector's bytes. wazero makes one shuffle of a swizzle, and two of a shuffle.
func (e *emitter) permute(x loop.Reg, source func(at int) int) {
	e.push(x)
	e.op(v128Const)
	for at := range vectorBytes {
		e.bytes(byte(source(at)))
	}
	e.op(i8x16Swizzle)
}

type conversion struct {
	op       loop.Op
	from, to loop.Kind
}

// conversions lists the instructions of each. Those that extract a lane take the first.
var conversions = map[conversion][]opcode{
	{loop.Bitcast, loop.I32, loop.F32}:   {},
	{loop.Bitcast, loop.F32, loop.I32}:   {},
	{loop.Bitcast, loop.I64, loop.F64}:   {f64ReinterpretI64},
	{loop.Bitcast, loop.F64, loop.I64}:   {i64ReinterpretF64},
	{loop.Convert, loop.Index, loop.I64}: {i64ExtendI32S},
	{loop.Convert, loop.I64, loop.Index}: {i32WrapI64},
	{loop.Convert, loop.I32, loop.I64}:   {i32x4ExtractLane, i64ExtendI32S},
	{loop.Convert, loop.I64, loop.I32}:   {i32WrapI64, i32x4Splat},
	{loop.Convert, loop.I32, loop.F32}:   {f32x4ConvertI32x4S},
	{loop.Convert, loop.F32, loop.I32}:   {i32x4TruncSatF32x4S},
	{loop.Convert, loop.F32, loop.F64}:   {f32x4ExtractLane, f64PromoteF32},
	{loop.Convert, loop.F64, loop.F32}:   {f32DemoteF64, f32x4Splat},
	{loop.Convert, loop.I64, loop.F64}:   {f64ConvertI64S},
	{loop.Convert, loop.F64, loop.I64}:   {i64TruncSatF64S},
	{loop.Convert, loop.I64, loop.F32}:   {f32ConvertI64S, f32x4Splat},
}

func (e *emitter) convert(op loop.Op, x loop.Reg, to loop.Kind) {
	steps, exists := conversions[conversion{op, e.Kind(x), to}]
	if !exists {
		panic(fmt.Sprintf("there is no %v from %v to %v", op, e.Kind(x), to))
	}
	e.push(x)
	for _, step := range steps {
		if step == i32x4ExtractLane || step == f32x4ExtractLane {
			e.op(step, 0)
		} else {
			e.op(step)
		}
	}
}
