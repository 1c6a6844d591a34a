package backendtest

import (
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// guard says on which side a buffer touches a page that can't be read or written.
type guard uint8

const (
	unguarded guard = iota
	guardBefore
	guardAfter
)

// memory holds the buffers of one trial. Its methods throw.
type memory struct {
	guard    guard
	device   device.Memory // nil if the device works on the host's
	releases []func() error
}

func must(err error) {
	if err != nil {
		diag.Throw(err)
	}
}

// onHost returns a copy of data, which is aligned like a bundle's weights unless it ends at a guard.
func (m *memory) onHost(data []byte) []byte {
	var room []byte
	if m.guard == unguarded {
		room = make([]byte, len(data)+plan.Alignment)
		room = room[-native.Address(room)%plan.Alignment:]
	} else {
		var release func() error
		room, release = betweenGuardPages(len(data))
		m.releases = append(m.releases, release)
	}
	if m.guard == guardAfter {
		room = room[len(room)-len(data):]
	}
	return room[:copy(room, data):len(data)]
}

func (m *memory) buffer(data []byte) device.Buffer {
	if m.device == nil {
		return device.Buffer{Host: m.onHost(data), Size: len(data)}
	}
	buffer := diag.Must(m.device.Allocate(len(data)))
	m.releases = append(m.releases, func() error { return m.device.Free(buffer) })
	must(m.device.Upload(buffer, data))
	return buffer
}

// read returns a copy of what a buffer holds.
func (m *memory) read(buffer device.Buffer) []byte {
	data := tensors.AlignedBytes(buffer.Size)
	if m.device == nil {
		copy(data, buffer.Host)
	} else {
		must(m.device.Download(data, buffer))
	}
	return data
}

func (m *memory) free() {
	for _, release := range m.releases {
		must(release())
	}
}
