// Package native maps memory and enters generated code. It holds all of kiln's assembly.
//
// What it assumes of Go's runtime:
//   - A goroutine inside generated code can't be preempted, so the collector waits for it. Callers keep
//     each call short, and generated code never waits.
//   - Generated code uses no stack beyond its return address, and keeps the frame pointer.
//   - Go restores its own registers after an assembly function, and signal handlers find the goroutine
//     through thread-local storage on amd64 and through R28, which kernels leave alone, on arm64.
//   - Go needs the default floating-point mode, so flushing of subnormals is set and undone in each call.
//   - The heap doesn't move, so a table may hold addresses while their owners are kept alive.
package native

import (
	"unsafe"
)

// Region is memory outside Go's heap.
type Region struct {
	// Bytes starts on a page.
	Bytes   []byte
	mapping []byte
}

// Address returns the address of some memory's first byte.
func Address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// hugePage is the size and alignment at which Linux can map memory with one TLB entry.
const hugePage = 2 << 20

// Allocate returns zeroed memory. A page costs nothing until it is touched.
func Allocate(size int) (*Region, error) {
	if size < hugePage/4 {
		mapping, err := mapPages(max(size, 1))
		return &Region{Bytes: mapping[:min(size, len(mapping))], mapping: mapping}, err
	}
	whole := (size + hugePage - 1) / hugePage * hugePage
	mapping, err := mapPages(whole + hugePage)
	if err != nil {
		return nil, err
	}
	aligned := mapping[-Address(mapping)%hugePage:][:whole]
	// A last huge page that would be mostly unused is left in ordinary ones.
	preferHugePages(aligned[:max(hugePage, (size+hugePage/4)/hugePage*hugePage)])
	return &Region{Bytes: aligned[:size], mapping: mapping}, nil
}

// LoadCode copies machine code into executable memory, which is never writable and executable at once.
func LoadCode(code []byte) (*Region, error) {
	mapping, err := mapPages(max(len(code), 1))
	if err != nil {
		return nil, err
	}
	region := &Region{Bytes: mapping[:copy(mapping, code)], mapping: mapping}
	if err := makeExecutable(mapping); err != nil {
		_ = region.Free()
		return nil, err
	}
	return region, nil
}

// Free unmaps the region.
func (r *Region) Free() error {
	mapping := r.mapping
	if *r = (Region{}); mapping == nil {
		return nil
	}
	return unmapPages(mapping)
}
