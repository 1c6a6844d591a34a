package bundletest

import (
	"errors"
	"sync"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// Card is the interpreter behind a memory of its own, as a GPU has. It counts the traffic.
type Card struct {
	mutex              sync.Mutex
	memory             map[uint64][]byte
	lastAddress        uint64
	uploads, downloads int
}

// Traffic returns the numbers of copies so far, and of buffers that are allocated now.
func (c *Card) Traffic() (uploads, downloads, buffers int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.uploads, c.downloads, len(c.memory)
}

func (c *Card) Name() string          { return "test card" }
func (c *Card) Memory() device.Memory { return c }
func (c *Card) Close() error          { return nil }

func (c *Card) Allocate(size int) (device.Buffer, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.memory == nil {
		c.memory = map[uint64][]byte{}
	}
	c.lastAddress++
	c.memory[c.lastAddress] = tensors.AlignedBytes(size)
	return device.Buffer{Address: c.lastAddress, Size: size}, nil
}

func (c *Card) Free(buffer device.Buffer) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.memory[buffer.Address] == nil {
		return errors.New("the buffer is not allocated")
	}
	delete(c.memory, buffer.Address)
	return nil
}

func (c *Card) Upload(to device.Buffer, from []byte) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.uploads++
	copy(c.memory[to.Address], from)
	return nil
}

func (c *Card) Download(to []byte, from device.Buffer) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.downloads++
	copy(to, c.memory[from.Address])
	return nil
}

func (c *Card) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	inner, err := Interpreter().Load(image, weights)
	if err != nil {
		return nil, err
	}
	return Func(func(call *device.Call, args, results []device.Buffer) error {
		return inner.Run(call, c.onHost(args), c.onHost(results))
	}), nil
}

func (c *Card) onHost(buffers []device.Buffer) (mapped []device.Buffer) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, buffer := range buffers {
		mapped = append(mapped, device.Buffer{Host: c.memory[buffer.Address], Size: buffer.Size})
	}
	return mapped
}

// Interpreter returns the interp target's device.
func Interpreter() device.Device {
	return diag.Must(interpreter.Driver.Open(interpreter.Target, device.Options{}))
}

// Func is an executable, and a device on the host's memory that runs it in place of every cluster.
type Func func(call *device.Call, args, results []device.Buffer) error

func (f Func) Name() string                                           { return "test function" }
func (f Func) Memory() device.Memory                                  { return nil }
func (f Func) Close() error                                           { return nil }
func (f Func) Load(device.Image, [][]byte) (device.Executable, error) { return f, nil }

func (f Func) Run(call *device.Call, args, results []device.Buffer) error {
	return f(call, args, results)
}

// Register makes a device the one that a target opens.
func Register(target string, d device.Device) {
	device.Register(device.Driver{
		Targets: []string{target},
		Open:    func(string, device.Options) (device.Device, error) { return d, nil },
	})
}
