package jit

import (
	"sync"

	"github.com/kiln-aot/kiln/internal/device"
)

// shared keeps one value for each key, for as long as anything uses it. The zero value is empty.
type shared[K comparable, V any] struct {
	mutex sync.Mutex
	items map[K]*sharedItem[V]
}

type sharedItem[V any] struct {
	value V
	close func(V) error
	users int
}

// acquire returns the key's value, which it makes if there is none. Making is slow, so it happens outside
// the lock, and the loser of a race closes its own.
func (s *shared[K, V]) acquire(key K, create func() (V, error), closeValue func(V) error) (V, error) {
	if item := s.use(key, nil); item != nil {
		return item.value, nil
	}
	value, err := create()
	if err != nil {
		return value, err
	}
	made := &sharedItem[V]{value: value, close: closeValue}
	item := s.use(key, made)
	if item != made {
		_ = closeValue(value) // it was never used, and the caller gets a sound one
	}
	return item.value, nil
}

// use adds a user to the key's item, which is fallback if there is none. That may be nil.
func (s *shared[K, V]) use(key K, fallback *sharedItem[V]) *sharedItem[V] {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.items[key] == nil {
		if fallback == nil {
			return nil
		}
		if s.items == nil {
			s.items = map[K]*sharedItem[V]{}
		}
		s.items[key] = fallback
	}
	s.items[key].users++
	return s.items[key]
}

// release undoes acquire, and closes the value after its last user.
func (s *shared[K, V]) release(key K) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	item := s.items[key]
	if item.users--; item.users > 0 {
		return nil
	}
	delete(s.items, key)
	return item.close(item.value)
}

// sharingDevice loads each executable once for each set of weights, however many machines ask for it.
type sharingDevice struct {
	device.Device
	loaded shared[digest, device.Executable]
}

func (d *sharingDevice) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	content := newDigester()
	content.fields(image.Params, image.Results)
	for _, part := range append([][]byte{image.Plan, image.Code}, weights...) {
		content.bytes(part)
	}
	key := content.sum()
	load := func() (device.Executable, error) { return d.Device.Load(image, weights) }
	executable, err := d.loaded.acquire(key, load, device.Executable.Close)
	if err != nil {
		return nil, err
	}
	return &sharedExecutable{Executable: executable, device: d, key: key}, nil
}

type sharedExecutable struct {
	device.Executable
	device *sharingDevice
	key    digest
}

func (e *sharedExecutable) Close() error { return e.device.loaded.release(e.key) }
