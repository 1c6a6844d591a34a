// Package device is the boundary between the bytecode machine and whatever runs executables:
// native code, the IR interpreter, WebAssembly or a GPU.
package device

import (
	"context"
	"time"

	"github.com/kiln-aot/kiln/internal/ir"
)

// Image is an executable as a bundle stores it. Only its target's device knows what Plan and Code hold.
type Image struct {
	Target  string
	Params  []ir.Type
	Results []ir.Type
	Plan    []byte
	Code    []byte
}

// Driver opens the devices that run some targets.
type Driver struct {
	Targets []string
	// Open returns a device for one of the targets, or says what this machine lacks.
	Open func(target string, options Options) (Device, error)
}

// Options configure a device.
type Options struct {
	Threads int // the most that one call may use; 0 means one for each CPU
	Ordinal int // which card, on a machine with several
}

// Device loads executables and owns the memory that they work on. It is safe for concurrent use.
type Device interface {
	// Name describes the device to a user.
	Name() string
	// Load prepares an executable with its weights, which stay valid and unchanged until it is closed.
	// Each weight is aligned to at least 32 bytes.
	Load(image Image, weights [][]byte) (Executable, error)
	// Memory returns the device's own memory, or nil if it works on the host's.
	Memory() Memory
	// Close frees the device, once its executables are closed.
	Close() error
}

// Memory is memory that the host reaches only by copying.
type Memory interface {
	Allocate(size int) (Buffer, error)
	Free(Buffer) error
	Upload(to Buffer, from []byte) error
	Download(to []byte, from Buffer) error
}

// Buffer holds one dense tensor: in Host if the device has no Memory, and otherwise at Address.
type Buffer struct {
	Host    []byte
	Address uint64
	Size    int
}

// Executable is a loaded cluster.
type Executable interface {
	// Run fills results, which overlap neither args nor each other, and leaves args unchanged. It is safe
	// for concurrent use, and allocates nothing in the steady state. A failed check is an *ir.CheckError.
	Run(call *Call, args, results []Buffer) error
	// Close frees the executable. No Run may be in flight.
	Close() error
}

// Call is what an executable needs to know of the call that runs it.
type Call struct {
	Context context.Context
	// Profile, if set, is told of each kernel that runs.
	Profile func(kernel *Kernel, elapsed time.Duration)
	// Exchange carries out an ir.Exchange on host copies of its arguments, and fills its results.
	Exchange func(name string, args, results [][]byte) error
}

// Kernel describes one launch within an executable.
type Kernel struct {
	Name    string
	Sources []string // the ir.Value sources of what it computes
	Flops   int64
	Bytes   int64 // read and written
}
