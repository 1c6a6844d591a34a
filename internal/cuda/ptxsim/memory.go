package ptxsim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Memory is one allocation on the card, aligned to 256 bytes. It remembers which bytes have been written.
// Launches that run at the same time may share it only to read.
type Memory struct {
	data   []byte
	states []byte
}

// What a byte of memory holds.
const (
	unwritten = iota
	written
	undefined // a thread stored an undefined value
	arriving  // cp.async will fill it
)

// NewMemory returns memory that nothing has written.
func NewMemory(size int) *Memory {
	return &Memory{data: make([]byte, size), states: make([]byte, size)}
}

// Size returns the number of bytes.
func (m *Memory) Size() int { return len(m.data) }

// Write copies bytes in.
func (m *Memory) Write(offset int, from []byte) {
	copy(m.data[offset:offset+len(from)], from)
	setStates(m.states[offset:offset+len(from)], written)
}

// Read copies bytes out, and reports whether they had all been written.
func (m *Memory) Read(to []byte, offset int) bool {
	copy(to, m.data[offset:offset+len(to)])
	return bytes.Count(m.states[offset:offset+len(to)], []byte{written}) == len(to)
}

// CopyFrom copies bytes, written or not, from other memory.
func (m *Memory) CopyFrom(offset int, from *Memory, fromOffset, size int) {
	copy(m.data[offset:offset+size], from.data[fromOffset:fromOffset+size])
	copy(m.states[offset:offset+size], from.states[fromOffset:fromOffset+size])
}

// isWritten takes the bytes of one access.
func (m *Memory) isWritten(offset, size int) bool {
	return string(m.states[offset:offset+size]) == allWritten[:size]
}

var allWritten = string(bytes.Repeat([]byte{written}, 32))

func setStates(states []byte, state byte) {
	for i := range states {
		states[i] = state
	}
}

func getBits(from []byte) uint64 {
	switch len(from) {
	case 4:
		return uint64(binary.LittleEndian.Uint32(from))
	case 8:
		return binary.LittleEndian.Uint64(from)
	case 2:
		return uint64(binary.LittleEndian.Uint16(from))
	}
	return uint64(from[0])
}

func putBits(to []byte, value uint64) {
	for i := range to {
		to[i] = byte(value >> (8 * i))
	}
}

type space int

const (
	genericSpace space = iota
	globalSpace
	constSpace
	sharedSpace
	localSpace
	paramSpace
)

var spaces = map[string]space{
	"global": globalSpace, "const": constSpace, "local": localSpace, "param": paramSpace,
	"shared": sharedSpace, "shared::cta": sharedSpace,
}

// Each pointer argument and variable lies in the middle of a window of addresses of its own, so that the
// upper bits of an address say which buffer it came from, however far it has strayed. Shared and local
// memory have small windows, as their addresses must fit 32 bits, and together fill the first large one.
const (
	largeWindowBits = 40
	smallWindowBits = 22
	// genericBase is what cvta adds to a shared or a local address.
	genericBase = 1 << 39
)

func (s space) hasSmallWindows() bool { return s == sharedSpace || s == localSpace }

// windowOrigin returns an address that is aligned as promised and no better.
func windowOrigin(index, windowBits, alignment int) uint64 {
	return uint64(index+1)<<windowBits + 1<<(windowBits-1) + uint64(alignment)
}

func (v *variable) address(index int) uint64 {
	return windowOrigin(index, pick(v.space.hasSmallWindows(), smallWindowBits, largeWindowBits), v.alignment)
}

// buffer is the part of some memory that a window gives access to.
type buffer struct {
	*Memory
	name       string
	space      space
	origin     uint64 // the address of the memory's first byte
	alignment  int
	start, end int
	readOnly   bool
	history    *history // nil if nothing can race on it
}

// addressMap holds a launch's buffers, by window: the kernel's variables, and then its arguments.
type addressMap struct{ buffers []buffer }

func (g *grid) mapMemory() {
	var dynamic buffer // every array without a size names the same memory
	for index, v := range g.kernel.variables {
		b := buffer{name: v.name, space: v.space, origin: v.address(index), alignment: v.alignment, end: v.size}
		switch {
		case v.dynamic && v.space == sharedSpace:
			if dynamic.Memory == nil {
				dynamic = buffer{Memory: NewMemory(g.SharedBytes), history: newHistory(0, g.SharedBytes)}
			}
			b.Memory, b.history, b.end = dynamic.Memory, dynamic.history, g.SharedBytes
		case v.space == sharedSpace:
			b.Memory, b.history = NewMemory(v.size), newHistory(0, v.size)
		case v.space == localSpace:
			b.Memory = NewMemory(v.size * product(g.Block))
		default: // a module's variables serve only as tables
			b.Memory, b.readOnly = NewMemory(v.size), true
			copy(b.data, v.initial)
			setStates(b.states, written)
		}
		g.buffers = append(g.buffers, b)
	}
	const allocationAlignment = 256
	firstArg := len(g.buffers)
	for i, arg := range g.Args {
		if arg.Memory == nil {
			g.params = append(g.params, arg.Value)
			continue
		}
		origin := windowOrigin(len(g.buffers), largeWindowBits, allocationAlignment)
		g.params = append(g.params, origin+uint64(arg.Offset))
		g.buffers = append(g.buffers, buffer{
			Memory: arg.Memory, name: fmt.Sprintf("parameter %d", i), space: globalSpace, origin: origin,
			alignment: allocationAlignment, start: arg.Offset, end: arg.Offset + arg.Size, readOnly: arg.ReadOnly,
		})
	}
	shareHistories(g.buffers[firstArg:])
}

// shareHistories gives one history to each group of overlapping buffers, if any of them can be written.
func shareHistories(buffers []buffer) {
	byMemory := map[*Memory][]*buffer{}
	for i := range buffers {
		byMemory[buffers[i].Memory] = append(byMemory[buffers[i].Memory], &buffers[i])
	}
	for _, rest := range byMemory {
		slices.SortFunc(rest, func(a, b *buffer) int { return cmp.Compare(a.start, b.start) })
		for len(rest) > 0 {
			count, end := 1, rest[0].end
			for ; count < len(rest) && rest[count].start < end; count++ {
				end = max(end, rest[count].end)
			}
			if slices.ContainsFunc(rest[:count], func(b *buffer) bool { return !b.readOnly }) {
				shared := newHistory(rest[0].start, end)
				for _, b := range rest[:count] {
					b.history = shared
				}
			}
			rest = rest[count:]
		}
	}
}

func (m *addressMap) clearBlockMemory() {
	for _, b := range m.buffers {
		if b.space.hasSmallWindows() {
			clear(b.states)
			b.history.forget()
		}
	}
}

func (m *addressMap) release() {
	for _, b := range m.buffers {
		b.history.forget()
	}
}

// locate checks the current thread's access of size bytes, and returns where they are in a buffer's memory.
func (w *warp) locate(in space, address uint64, size, alignment int) (*buffer, int) {
	small := in.hasSmallWindows()
	if in == genericSpace && address>>32 == genericBase>>32 {
		small = true
	}
	window := address >> largeWindowBits
	if small {
		address = uint64(uint32(address))
		window = address >> smallWindowBits
	}
	if window--; window >= uint64(len(w.buffers)) {
		diag.Throwf("the address %#x comes from no buffer", address)
	}
	b := &w.buffers[window]
	if in != b.space && in != genericSpace || small != b.space.hasSmallWindows() {
		diag.Throwf("the address %#x, of %s, is in another state space", address, b.name)
	}
	offset := int(address - b.origin)
	if offset < b.start || offset+size > b.end {
		diag.Throwf("out of bounds: %d bytes at offset %d of %s, which has %d", size, offset-b.start, b.name, b.end-b.start)
	}
	if offset&(alignment-1) != 0 || alignment > b.alignment {
		diag.Throwf("misaligned: %d bytes at offset %d of %s, which starts %d bytes into memory aligned to %d",
			alignment, offset-b.start, b.name, b.start, b.alignment)
	}
	if b.space == localSpace {
		offset += w.thread() * b.end
	}
	return b, offset
}

// read returns the value in up to eight bytes, and whether it is defined.
func (w *warp) read(b *buffer, offset, size int) (uint64, bool) {
	return getBits(b.data[offset : offset+size]), w.isDefined(b, offset, size)
}

// isDefined checks a read of some bytes.
func (w *warp) isDefined(b *buffer, offset, size int) bool {
	if b.isWritten(offset, size) {
		return true
	}
	w.mustHaveArrived(b, offset, size)
	if slices.Contains(b.states[offset:offset+size], unwritten) {
		if b.space == sharedSpace {
			diag.Throwf("uninitialised: nothing has written offset %d of %s", offset, b.name)
		}
		w.lastUnwritten = w.current
	}
	return false
}

func (w *warp) mustHaveArrived(b *buffer, offset, size int) {
	if slices.Contains(b.states[offset:offset+size], arriving) {
		diag.Throwf("in flight: no wait has completed the cp.async to offset %d of %s", offset, b.name)
	}
}

// write stores a value of up to eight bytes.
func (w *warp) write(b *buffer, offset, size int, value uint64, defined bool, kind accessKind) {
	switch {
	case b.readOnly:
		diag.Throwf("%s is read-only", b.name)
	case !defined && b.space == globalSpace:
		w.failUndefined("the value")
	}
	w.mustHaveArrived(b, offset, size)
	data, states := b.data[offset:offset+size], b.states[offset:offset+size]
	w.recordWrite(b, offset, size, kind, defined && getBits(data) == value&lowBits(8*size))
	putBits(data, value)
	setStates(states, pick[byte](defined, written, undefined))
}

func convertAddress(d *decoder) operation {
	toSpace, in, t := d.flag("to"), mustChoose(d, spaces, "state space"), d.dtype()
	base := pick[uint64](in.hasSmallWindows(), genericBase, 0)
	return d.lanewise(func(address, _, _ uint64) uint64 { return pick(toSpace, address-base, address+base) }, t)
}
