// Package looptest interprets kernels of any vector width, so that a target's schedules can be tested on a
// machine that can't run its code. It is strict where hardware would be silent: it refuses an access outside
// its buffer, a read of what was never written, and anything that package loop leaves to chance.
package looptest

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
	"github.com/kiln-aot/kiln/internal/diag"
)

// Call is what a kernel is called with.
type Call struct {
	Table        [][]byte
	ScratchBytes int
	Begin, End   int
}

// Run runs a kernel that was made for a target.
func Run(k *loop.Kernel, target loop.Target, call Call) error {
	m := &machine{Kernel: k, target: target, values: make([]value, len(k.Registers)), result: make([]uint32, k.Lanes)}
	lanes := make([]uint32, len(k.Registers)*k.Lanes)
	scratch := &buffer{bytes: make([]byte, call.ScratchBytes), written: make([]bool, call.ScratchBytes)}
	for r, register := range k.Registers {
		v := &m.values[r]
		v.lanes, v.isSet = lanes[r*k.Lanes:][:k.Lanes], register.Origin != loop.Computed
		switch register.Origin {
		case loop.Constant:
			v.bits = register.Bits[0]
			for lane := range v.lanes {
				v.lanes[lane] = uint32(register.Bits[lane%len(register.Bits)])
			}
		case loop.Argument:
			v.buffer = &buffer{bytes: call.Table[register.Slot]}
		case loop.Scratch:
			v.buffer = scratch
		case loop.Begin:
			v.bits = uint64(call.Begin)
		case loop.End:
			v.bits = uint64(call.End)
		}
	}
	return diag.Try(func() { m.block(k.Body) })
}

type buffer struct {
	bytes   []byte
	written []bool // nil if all of it is
}

// value is what a register holds.
type value struct {
	isSet  bool
	bits   uint64  // of a scalar; of a pointer, its offset
	buffer *buffer // of a pointer
	lanes  []uint32
}

// garbage fills the lanes that an op leaves open. As a float it is a NaN, and as an index it is far away.
const garbage = 0x7fdead11

type machine struct {
	*loop.Kernel
	target loop.Target
	values []value
	result []uint32 // a vector in the making, since a result may share a register with an argument
}

func (m *machine) block(block *loop.Block) {
	for _, in := range block.Instrs {
		switch in.Op {
		case loop.If:
			if m.test(in) {
				m.block(in.Body)
			}
		case loop.Repeat:
			for again := true; again; again = m.test(in) {
				m.block(in.Body)
			}
		case loop.Prefetch:
		case loop.Store:
			m.store(in)
		default:
			m.compute(in)
		}
	}
}

// arg returns one of an instruction's arguments.
func (m *machine) arg(in *loop.Instr, position int) *value {
	v := &m.values[in.Args[position]]
	if !v.isSet {
		diag.Throwf("%v reads r%d before it is set", in.Op, in.Args[position])
	}
	return v
}

// uniform returns the one value in all the lanes of an argument.
func (m *machine) uniform(in *loop.Instr, position int) uint32 {
	lanes := m.arg(in, position).lanes
	if !slices.Equal(lanes[1:], lanes[:len(lanes)-1]) {
		diag.Throwf("%v needs r%d to be uniform, but it is %#x", in.Op, in.Args[position], lanes)
	}
	return lanes[0]
}

func (m *machine) test(in *loop.Instr) bool {
	return holds(in.Cond, int64(m.arg(in, 0).bits), int64(m.arg(in, 1).bits))
}

func (m *machine) compute(in *loop.Instr) {
	dst := &m.values[in.Dst]
	switch kind := m.Kind(in.Dst); {
	case kind == loop.Ptr:
		dst.buffer, dst.bits = m.arg(in, 0).buffer, m.scalar(in)
	case kind.IsVector():
		for lane := range m.result {
			m.result[lane] = m.lane(in, lane)
		}
		copy(dst.lanes, m.result)
	default:
		dst.bits = m.scalar(in)
	}
	dst.isSet = true
}

// touch returns the memory of a Load or Store.
func (m *machine) touch(in *loop.Instr) []byte {
	pointer := m.arg(in, 0)
	memory, start := pointer.buffer, int(pointer.bits)+in.Imm
	end := start + in.Bytes()
	if start < 0 || end > len(memory.bytes) {
		diag.Throwf("%v touches bytes %d to %d of a buffer of %d", in.Op, start, end, len(memory.bytes))
	}
	for at := start; at < end && memory.written != nil; at++ {
		if memory.written[at] = memory.written[at] || in.Op == loop.Store; !memory.written[at] {
			diag.Throwf("byte %d of the scratch memory is read before it is written", at)
		}
	}
	return memory.bytes[start:end]
}

func (m *machine) store(in *loop.Instr) {
	var word [8]byte
	to, from := m.touch(in), m.arg(in, 1)
	if !m.Kind(in.Args[1]).IsVector() {
		copy(to, binary.LittleEndian.AppendUint64(word[:0], from.bits))
		return
	}
	for lane := range max(in.Lanes, 1) {
		copy(to[4*lane:], binary.LittleEndian.AppendUint32(word[:0], from.lanes[lane]))
	}
}

// element reads the first element of some memory, and extends it.
func element(memory []byte, elem loop.Elem) uint64 {
	var word [8]byte
	copy(word[:], memory[:elem.Size()])
	return extend(binary.LittleEndian.Uint64(word[:]), elem)
}

func extend(bits uint64, elem loop.Elem) uint64 {
	switch elem {
	case loop.Int8:
		return uint64(int8(bits))
	case loop.Uint8:
		return bits & math.MaxUint8
	case loop.Int16:
		return uint64(int16(bits))
	case loop.Uint16:
		return bits & math.MaxUint16
	case loop.Bits32:
		return uint64(int32(bits))
	}
	return bits
}
