// Package wasm turns kernels into a WebAssembly module that needs only the 2.0 standard: 128-bit SIMD,
// but no relaxed SIMD, threads or imports. Package wasmcode describes the module from outside.
//
// Where there are several ways to say something, the code takes the one that wazero compiles best for
// amd64: it neither schedules instructions nor hoists checks, as the engines of browsers do.
package wasm

import (
	"encoding/binary"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

const (
	lanes       = 4
	laneBytes   = 4
	vectorBytes = lanes * laneBytes
)

// Backend generates the functions of a module.
type Backend struct{}

// Target describes the back end to schedules.
func (Backend) Target() loop.Target {
	return loop.Target{Lanes: lanes, MaxDisplacement: wasmcode.Reach - 1, NoPrefetch: true}
}

// Compile returns a kernel as the body of a function. It needs no frame.
func (Backend) Compile(k *loop.Kernel) (code []byte, frame int) {
	e := &emitter{Kernel: k, locals: assignLocals(k)}
	e.locals.declare(&e.assembler)
	for r, register := range k.Registers {
		if register.Origin == loop.Argument {
			e.op(localGet, tableLocal)
			e.access(i32Load, wasmcode.PointerBytes*register.Slot)
			e.op(localSet, e.locals.of[r])
		}
	}
	e.block(k.Body)
	e.op(opEnd)
	return e.code, 0
}

// emitter selects instructions. Each of the kernel's takes its arguments from locals, and sets one.
type emitter struct {
	assembler
	*loop.Kernel
	locals locals
}

func (e *emitter) block(block *loop.Block) {
	probes := e.probesFor(block)
	for _, in := range block.Instrs {
		if offset, wanted := probes[in]; wanted {
			e.probe(in.Args[0], offset)
		}
		switch in.Op {
		case loop.If:
			e.test(in.Cond, in.Args[0], in.Args[1])
			e.nested(opIf, func() { e.block(in.Body) })
		case loop.Repeat:
			e.nested(opLoop, func() {
				e.block(in.Body)
				e.test(in.Cond, in.Args[0], in.Args[1])
				e.op(opBrIf, 0)
			})
		case loop.Store:
			e.store(in)
		default:
			e.compute(in)
			e.op(localSet, e.locals.of[in.Dst])
		}
	}
}

// push puts registers on the stack. A constant is written out at each use, so it ties up no register.
func (e *emitter) push(regs ...loop.Reg) {
	for _, r := range regs {
		switch register := &e.Registers[r]; {
		case r == 0:
		case register.Origin == loop.Constant:
			e.constant(register)
		default:
			e.op(localGet, e.locals.of[r])
		}
	}
}

func (e *emitter) constant(c *loop.Register) {
	switch typeOf(c.Kind) {
	case i32:
		e.int32(int64(c.Bits[0]))
	case i64:
		e.op(i64Const)
		e.signed(int64(c.Bits[0]))
	case f64:
		e.op(f64Const)
		e.code = binary.LittleEndian.AppendUint64(e.code, c.Bits[0])
	default:
		e.op(v128Const)
		for lane := range lanes {
			e.code = binary.LittleEndian.AppendUint32(e.code, uint32(c.Bits[lane%len(c.Bits)]))
		}
	}
}
