package simcard

import (
	"unsafe"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/diag"
)

// resource is something that queued work may use after it has been freed.
type resource struct{ freed bool }

func (r *resource) mustExist(what string) {
	if r.freed {
		diag.Throwf("queued work uses %s that has been freed", what)
	}
}

type allocation struct {
	resource
	*ptxsim.Memory
}

type pinned struct {
	resource
	handle uintptr
	bytes  []byte
}

func (d *Driver) Allocate(size int) (uint64, error) {
	address, err := create[uintptr](d, "Allocate", func(c *card) any {
		if size <= 0 {
			refuse(driver.InvalidValue, "cannot allocate %d bytes", size)
		}
		if size > d.MemoryBytes-c.used {
			refuse(driver.OutOfMemory, "")
		}
		c.used += size
		return &allocation{Memory: ptxsim.NewMemory(size)}
	})
	return uint64(address), err
}

func (d *Driver) Free(address uint64) error {
	return destroy(d, "Free", uintptr(address), func(a *allocation) {
		a.freed = true
		d.current().used -= a.Size()
	})
}

// locate returns the allocation that holds some bytes, and their offset in it.
func (d *Driver) locate(address uint64, size int) (*allocation, int) {
	offset := address % (1 << handleBits)
	a := find[allocation](d, uintptr(address-offset))
	if int(offset)+size > a.Size() {
		refuse(driver.InvalidValue, "%d bytes at offset %d leave an allocation of %d", size, offset, a.Size())
	}
	return a, int(offset)
}

func (d *Driver) AllocatePinned(size int) ([]byte, error) {
	p := &pinned{bytes: make([]byte, size)}
	err := d.serve("AllocatePinned", func() {
		c := d.current()
		p.handle = d.newHandle()
		d.objects[p.handle] = object{c, p}
	})
	if err != nil {
		return nil, err
	}
	return p.bytes, nil
}

// findPinned returns the pinned memory that holds some bytes. The driver may use them after a call returns,
// which it must never do with Go's memory.
func (d *Driver) findPinned(bytes []byte) *pinned {
	address := func(of []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(of))) }
	for _, o := range d.objects {
		if p, ok := o.value.(*pinned); ok && len(bytes) > 0 && len(bytes) <= len(p.bytes) &&
			address(bytes)-address(p.bytes) <= uintptr(len(p.bytes)-len(bytes)) {
			return find[pinned](d, p.handle)
		}
	}
	refuse(driver.InvalidValue, "the host's memory is empty or not pinned")
	return nil
}

func (d *Driver) FreePinned(bytes []byte) error {
	return d.serve("FreePinned", func() {
		p := d.findPinned(bytes)
		p.freed = true
		delete(d.objects, p.handle)
	})
}

func (d *Driver) transfer(call string, host []byte, address uint64, on driver.Stream, move func(*allocation, int)) error {
	return d.serve(call, func() {
		p := d.findPinned(host)
		a, offset := d.locate(address, len(host))
		find[stream](d, on).add(func() {
			p.mustExist("pinned memory")
			a.mustExist("memory")
			move(a, offset)
		})
	})
}

func (d *Driver) CopyToCard(to uint64, host []byte, on driver.Stream) error {
	return d.transfer("CopyToCard", host, to, on, func(a *allocation, offset int) { a.Write(offset, host) })
}

func (d *Driver) CopyToHost(host []byte, from uint64, on driver.Stream) error {
	return d.transfer("CopyToHost", host, from, on, func(a *allocation, offset int) {
		if !a.Read(host, offset) {
			diag.Throwf("uninitialised: some of the %d bytes copied to the host were never written", len(host))
		}
	})
}

func (d *Driver) Zero(address uint64, size int, on driver.Stream) error {
	return d.serve("Zero", func() {
		a, offset := d.locate(address, size)
		find[stream](d, on).add(func() {
			a.mustExist("memory")
			a.Write(offset, make([]byte, size))
		})
	})
}
