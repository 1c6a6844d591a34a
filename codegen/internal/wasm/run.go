package wasm

import (
	"encoding/binary"

	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

// runEmitter writes the function wasmcode.Run, which does for one thread what schedule.Run does.
type runEmitter struct {
	assembler
	kernels  []*pb.Kernel
	scratch  int64
	entries  map[*pb.Step]int64 // the address of each step's part of the table
	statuses map[*pb.Step]int64
}

// runFunction returns the function's body, and the table that it expects at wasmcode.TableAddress.
func runFunction(schedule *pb.Schedule, layout *wasmcode.Layout) (code, table []byte) {
	e := &runEmitter{
		kernels: schedule.Kernels, scratch: layout.Scratch.Address,
		entries: map[*pb.Step]int64{}, statuses: map[*pb.Step]int64{},
	}
	wasmcode.Walk(schedule.Steps, func(step *pb.Step) {
		e.entries[step] = int64(wasmcode.TableAddress + len(table))
		for _, ref := range step.Refs {
			table = binary.LittleEndian.AppendUint32(table, uint32(layout.Address(ref)))
		}
	})
	for i, step := range wasmcode.Stops(schedule) {
		e.statuses[step] = int64(i + 1)
	}
	locals{}.declare(&e.assembler)
	e.steps(schedule.Steps)
	e.int32(0)
	e.op(opEnd)
	return e.code, table
}

func (e *runEmitter) steps(steps []*pb.Step) {
	for _, step := range steps {
		switch step.Kind {
		case pb.Step_LAUNCH:
			for _, argument := range []int64{e.entries[step], e.scratch, 0, e.kernels[step.Kernel].Tasks} {
				e.int32(argument)
			}
			e.op(opCall, int(step.Kernel))
		case pb.Step_WHILE:
			e.while(step)
		case pb.Step_FOR:
			e.count(step)
		case pb.Step_CASE:
			e.branch(step)
		case pb.Step_CHECK:
			e.read(i32Load8U, step, 0)
			e.op(i32Eqz)
			e.nested(opIf, func() { e.fail(step) })
		case pb.Step_EXCHANGE:
			e.stop(step)
		}
	}
}

// address pushes the address of one of a step's refs.
func (e *runEmitter) address(step *pb.Step, ref int) {
	e.int32(e.entries[step])
	e.access(i32Load, wasmcode.PointerBytes*ref)
}

func (e *runEmitter) read(load opcode, step *pb.Step, ref int) {
	e.address(step, ref)
	e.access(load, 0)
}

func (e *runEmitter) while(step *pb.Step) {
	e.nested(opLoop, func() {
		e.steps(step.Bodies[0].Steps)
		e.read(i32Load8U, step, 0)
		e.nested(opIf, func() {
			e.steps(step.Bodies[1].Steps)
			e.op(opBr, 1)
		})
	})
}

// count keeps the counter in memory, where kernels read it.
func (e *runEmitter) count(step *pb.Step) {
	e.address(step, 0)
	e.int32(step.Low)
	e.access(i32Store, 0)
	e.nested(opLoop, func() {
		e.read(i32Load, step, 0)
		e.int32(step.High)
		e.op(i32LtS)
		e.nested(opIf, func() {
			e.steps(step.Bodies[0].Steps)
			e.address(step, 0)
			e.read(i32Load, step, 0)
			e.int32(1)
			e.op(i32Add)
			e.access(i32Store, 0)
			e.op(opBr, 1)
		})
	})
}

func (e *runEmitter) branch(step *pb.Step) {
	last := len(step.Bodies) - 1
	e.nested(opBlock, func() {
		for i, body := range step.Bodies[:last] {
			e.read(i32Load, step, 0)
			e.int32(int64(i))
			e.op(i32Eq)
			e.nested(opIf, func() {
				e.steps(body.Steps)
				e.op(opBr, 1)
			})
		}
		e.steps(step.Bodies[last].Steps)
	})
}

func (e *runEmitter) fail(check *pb.Step) {
	e.int32(wasmcode.DetailAddress)
	switch {
	case len(check.Refs) == 1:
		e.op(i64Const, 0)
	case check.Refs[1].Size == 4:
		e.read(i64Load32S, check, 1)
	default:
		e.read(i64Load, check, 1)
	}
	e.access(i64Store, 0)
	e.stop(check)
}

func (e *runEmitter) stop(step *pb.Step) {
	e.int32(e.statuses[step])
	e.op(opReturn)
}
