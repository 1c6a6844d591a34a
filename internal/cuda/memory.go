package cuda

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
)

// allocate gives no memory the address zero, which the driver would refuse.
func (g *gpu) allocate(size int, purpose string) (address uint64, err error) {
	if size == 0 {
		return 0, nil
	}
	err = g.withRoom(func() error {
		address, err = g.api.Allocate(size)
		return err
	})
	if errors.Is(err, driver.OutOfMemory) {
		return 0, diag.Errorf("%s has no room for %d bytes of %s: %w", g.Name(), size, purpose, err).
			WithHint("use a smaller batch or fewer concurrent calls, or free the card's memory")
	}
	return address, err
}

func (g *gpu) free(address uint64) error {
	if address == 0 {
		return nil
	}
	return g.api.Free(address)
}

// Allocate goes to the driver each time. The bytecode machine keeps the buffers for reuse.
func (g *gpu) Allocate(size int) (device.Buffer, error) {
	buffer := device.Buffer{Size: size}
	err := g.within(func() (err error) {
		buffer.Address, err = g.allocate(size, "a tensor")
		return err
	})
	return buffer, err
}

func (g *gpu) Free(buffer device.Buffer) error {
	return g.within(func() error { return g.free(buffer.Address) })
}

func (g *gpu) Upload(to device.Buffer, from []byte) error {
	if len(from) != to.Size {
		return diag.Errorf("cannot copy %d bytes to a buffer of %d", len(from), to.Size)
	}
	return g.withQueue(func(q *queue) error { return q.upload(to.Address, from) })
}

func (g *gpu) Download(to []byte, from device.Buffer) error {
	if len(to) != from.Size {
		return diag.Errorf("cannot copy %d bytes from a buffer of %d", len(to), from.Size)
	}
	return g.withQueue(func(q *queue) error { return q.download(to, from.Address) })
}

// shared holds what has been made from some bytes, for as long as any executable uses it. A bundle stores equal
// bytes once, so their address identifies them.
type shared[T any] map[sharedKey]*sharedEntry[T]

type sharedKey struct {
	start *byte
	size  int
}

type sharedEntry[T any] struct {
	value T
	users int
}

// acquire takes bytes that are not empty.
func (s shared[T]) acquire(source []byte, create func() (T, error)) (T, error) {
	key := sharedKey{&source[0], len(source)}
	if s[key] == nil {
		value, err := create()
		if err != nil {
			return value, err
		}
		s[key] = &sharedEntry[T]{value: value}
	}
	s[key].users++
	return s[key].value, nil
}

func (s shared[T]) release(source []byte, destroy func(T) error) error {
	key := sharedKey{&source[0], len(source)}
	entry := s[key]
	if entry.users--; entry.users > 0 {
		return nil
	}
	delete(s, key)
	return destroy(entry.value)
}
