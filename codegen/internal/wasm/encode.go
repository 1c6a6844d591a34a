package wasm

import "encoding/binary"

// valueType is the type of a local or of a value on the stack.
type valueType byte

const (
	i32  valueType = 0x7f
	i64  valueType = 0x7e
	f64  valueType = 0x7c
	v128 valueType = 0x7b
)

// opcode is an instruction's number. Above the lowest byte it holds the prefix, if there is one.
type opcode uint16

const (
	saturating opcode = 0xfc << 8
	simd       opcode = 0xfd << 8
)

// The instructions in use, named as in the text format.
const (
	opBlock      opcode = 0x02
	opLoop       opcode = 0x03
	opIf         opcode = 0x04
	opEnd        opcode = 0x0b
	opBr         opcode = 0x0c
	opBrIf       opcode = 0x0d
	opReturn     opcode = 0x0f
	opCall       opcode = 0x10
	callIndirect opcode = 0x11
	opDrop       opcode = 0x1a
	opSelect     opcode = 0x1b
	localGet     opcode = 0x20
	localSet     opcode = 0x21

	i32Load    opcode = 0x28
	i64Load    opcode = 0x29
	f64Load    opcode = 0x2b
	i32Load8S  opcode = 0x2c
	i32Load8U  opcode = 0x2d
	i32Load16S opcode = 0x2e
	i32Load16U opcode = 0x2f
	i64Load32S opcode = 0x34
	i32Store   opcode = 0x36
	i64Store   opcode = 0x37
	f64Store   opcode = 0x39
	i32Const   opcode = 0x41
	i64Const   opcode = 0x42
	f64Const   opcode = 0x44

	i32Eqz opcode = 0x45
	i32Eq  opcode = 0x46
	i32Ne  opcode = 0x47
	i32LtS opcode = 0x48
	i32LeS opcode = 0x4c
	i64Eq  opcode = 0x51
	i64Ne  opcode = 0x52
	i64LtS opcode = 0x53
	i64LeS opcode = 0x57
	f64Eq  opcode = 0x61
	f64Lt  opcode = 0x63
	f64Le  opcode = 0x65

	i32Add  opcode = 0x6a
	i32Sub  opcode = 0x6b
	i32Mul  opcode = 0x6c
	i32DivS opcode = 0x6d
	i32And  opcode = 0x71
	i32Or   opcode = 0x72
	i32Xor  opcode = 0x73
	i32Shl  opcode = 0x74
	i32ShrS opcode = 0x75
	i32ShrU opcode = 0x76
	i64Add  opcode = 0x7c
	i64Sub  opcode = 0x7d
	i64Mul  opcode = 0x7e
	i64DivS opcode = 0x7f
	i64DivU opcode = 0x80
	i64And  opcode = 0x83
	i64Or   opcode = 0x84
	i64Xor  opcode = 0x85
	i64Shl  opcode = 0x86
	i64ShrS opcode = 0x87
	i64ShrU opcode = 0x88

	f64Ceil    opcode = 0x9b
	f64Floor   opcode = 0x9c
	f64Nearest opcode = 0x9e
	f64Sqrt    opcode = 0x9f
	f64Add     opcode = 0xa0
	f64Sub     opcode = 0xa1
	f64Mul     opcode = 0xa2
	f64Div     opcode = 0xa3

	i32WrapI64        opcode = 0xa7
	i64ExtendI32S     opcode = 0xac
	f32ConvertI64S    opcode = 0xb4
	f32DemoteF64      opcode = 0xb6
	f64ConvertI64S    opcode = 0xb9
	f64PromoteF32     opcode = 0xbb
	i64ReinterpretF64 opcode = 0xbd
	f64ReinterpretI64 opcode = 0xbf
	i64TruncSatF64S          = saturating | 0x06

	v128Load         = simd
	v128Load32Splat  = simd | 0x09
	v128Store        = simd | 0x0b
	v128Const        = simd | 0x0c
	i8x16Shuffle     = simd | 0x0d
	i8x16Swizzle     = simd | 0x0e
	i32x4Splat       = simd | 0x11
	f32x4Splat       = simd | 0x13
	i32x4ExtractLane = simd | 0x1b
	f32x4ExtractLane = simd | 0x1f
	i32x4Eq          = simd | 0x37
	i32x4LtS         = simd | 0x39
	f32x4Eq          = simd | 0x41
	f32x4Lt          = simd | 0x43
	f32x4Le          = simd | 0x45
	v128And          = simd | 0x4e
	v128Or           = simd | 0x50
	v128Xor          = simd | 0x51
	v128Bitselect    = simd | 0x52
	v128Load32Lane   = simd | 0x56
	v128Store8Lane   = simd | 0x58
	v128Store16Lane  = simd | 0x59
	v128Store32Lane  = simd | 0x5a
	v128Store64Lane  = simd | 0x5b
	v128Load32Zero   = simd | 0x5c
	v128Load64Zero   = simd | 0x5d
	f32x4Ceil        = simd | 0x67
	f32x4Floor       = simd | 0x68
	f32x4Nearest     = simd | 0x6a

	i16x8ExtendLowI8x16S = simd | 0x87
	i16x8ExtendLowI8x16U = simd | 0x89
	i32x4ExtendLowI16x8S = simd | 0xa7
	i32x4ExtendLowI16x8U = simd | 0xa9

	i32x4Shl  = simd | 0xab
	i32x4ShrS = simd | 0xac
	i32x4ShrU = simd | 0xad
	i32x4Add  = simd | 0xae
	i32x4Sub  = simd | 0xb1
	i32x4Mul  = simd | 0xb5
	i32x4MinS = simd | 0xb6
	i32x4MaxS = simd | 0xb8
	f32x4Sqrt = simd | 0xe3
	f32x4Add  = simd | 0xe4
	f32x4Sub  = simd | 0xe5
	f32x4Mul  = simd | 0xe6
	f32x4Div  = simd | 0xe7
	f32x4Pmin = simd | 0xea
	f32x4Pmax = simd | 0xeb

	i32x4TruncSatF32x4S = simd | 0xf8
	f32x4ConvertI32x4S  = simd | 0xfa
)

// assembler appends the binary format's numbers and instructions.
type assembler struct{ code []byte }

func (a *assembler) bytes(data ...byte) { a.code = append(a.code, data...) }

// unsigned appends an unsigned LEB128 number.
func (a *assembler) unsigned(value int) { a.code = binary.AppendUvarint(a.code, uint64(value)) }

// signed appends a signed LEB128 number.
func (a *assembler) signed(value int64) {
	const more = 0x80
	for ; value < -64 || value >= 64; value >>= 7 {
		a.bytes(byte(value) | more)
	}
	a.bytes(byte(value) &^ more)
}

// sized appends data after its length.
func (a *assembler) sized(data []byte) {
	a.unsigned(len(data))
	a.bytes(data...)
}

// op appends an instruction with unsigned immediates.
func (a *assembler) op(op opcode, immediates ...int) {
	if prefix := byte(op >> 8); prefix != 0 {
		a.bytes(prefix)
		a.unsigned(int(op & 0xff))
	} else {
		a.bytes(byte(op))
	}
	for _, immediate := range immediates {
		a.unsigned(immediate)
	}
}

// access appends a load or store, which promises no alignment. Some take a lane.
func (a *assembler) access(op opcode, offset int, lane ...byte) {
	a.op(op, 0, offset)
	a.bytes(lane...)
}

// int32 pushes the low half of a value.
func (a *assembler) int32(value int64) {
	a.op(i32Const)
	a.signed(int64(int32(value)))
}

// nested appends a block, loop or if, which leaves nothing on the stack.
func (a *assembler) nested(op opcode, body func()) {
	const noResult = 0x40
	a.op(op, noResult)
	body()
	a.op(opEnd)
}
