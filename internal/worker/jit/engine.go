// Package jit runs single ops and functions on values that outlive a call, by compiling each for its
// arguments when it is first used. It knows nothing of the network, and has no kernels of its own.
//
// A call becomes a small program (wrap.go), which goes through the graph passes (analyse.go) and into a
// bundle in memory (build.go). That is cached (cache.go), and runs on the bytecode machine (call.go).
package jit

import (
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/kiln-aot/kiln/internal/backend"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
)

// The causes of the errors that are not simply bad arguments. A limit's cause is limits.ErrExceeded.
var (
	ErrNotFound      = errors.New("not found")
	ErrUnsupported   = errors.New("not supported")
	ErrUninitialized = errors.New("not initialized")
	ErrClosed        = errors.New("the context was closed")
)

func causedBy(cause error, format string, args ...any) *diag.Error {
	err := diag.Errorf(format, args...)
	err.Cause = cause
	return err
}

// Options configure an engine.
type Options struct {
	Target      string
	Threads     int
	MemoryBytes int
	CacheSize   int // in compiled functions
	Logger      *slog.Logger
}

// Engine holds what all clients share: the device, the memory and the compiled code.
// It is safe for concurrent use.
type Engine struct {
	Target string
	Memory *Memory

	logger    *slog.Logger
	device    *sharingDevice
	built     shared[bundle.Hash, *backend.Executable]
	cache     *cache
	compilers *semaphore.Weighted
	scopes    atomic.Uint64 // numbers them

	compilations, builds atomic.Int64
}

// NewEngine opens a target's device.
func NewEngine(options Options) (*Engine, error) {
	targets, err := backend.ResolveTargets([]string{options.Target})
	if err != nil {
		return nil, err
	}
	target := targets[0]
	driver, ok := device.DriverFor(target)
	if !ok {
		return nil, diag.Errorf("this program has no driver for target %q", target).
			WithHint("import kiln's runner/wasm or runner/cuda package for its side effect")
	}
	opened, err := driver.Open(target, device.Options{Threads: options.Threads})
	if err != nil {
		return nil, diag.At(err, "target %s", target)
	}
	e := &Engine{
		Target: target, Memory: &Memory{limit: options.MemoryBytes}, logger: options.Logger,
		device: &sharingDevice{Device: opened}, compilers: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
	}
	e.cache = newCache(options.CacheSize, e.Memory)
	e.Memory.reclaim = e.cache.evictOldest
	return e, nil
}

// Statistics counts an engine's work.
type Statistics struct {
	Compilations int // of ops and functions
	Builds       int // of executables, which compiled functions share
	Cached       int // compiled functions at present
	// HeldBytes is the memory in use, less that of the cache.
	HeldBytes int
}

// Statistics is exact only while no call is in flight.
func (e *Engine) Statistics() Statistics {
	cached, cachedBytes := e.cache.size()
	return Statistics{
		Compilations: int(e.compilations.Load()), Builds: int(e.builds.Load()),
		Cached: cached, HeldBytes: int(e.Memory.used.Load()) - cachedBytes,
	}
}

// Close frees the compiled code and the device. No call may be in flight.
func (e *Engine) Close() error {
	for e.cache.evictOldest() {
	}
	return e.device.Close()
}
