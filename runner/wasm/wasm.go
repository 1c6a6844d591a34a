// Package wasm lets package runner use the executables of the wasm target. Import it for that effect:
//
//	import _ "github.com/kiln-aot/kiln/runner/wasm"
//
// The modules run under wazero, which is pure Go. It compiles them while a bundle loads on amd64 and
// arm64. On other processors, and where the system refuses executable memory, it interprets them.
package wasm

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

func init() {
	device.Register(device.Driver{
		Targets: []string{wasmcode.Target},
		Open: func(_ string, options device.Options) (device.Device, error) {
			return open(bestEngine(), options), nil
		},
	})
}

// engine is one of wazero's two ways to run a module.
type engine struct {
	name   string
	config func() wazero.RuntimeConfig
	// slowdown scales the compiler's estimate of a kernel's cycles.
	slowdown int
}

var (
	// This configuration still falls back to the interpreter if wazero finds something missing.
	compiling    = engine{name: "compiled", config: wazero.NewRuntimeConfig, slowdown: 1}
	interpreting = engine{name: "interpreted", config: wazero.NewRuntimeConfigInterpreter, slowdown: 100}
)

// bestEngine repeats the choice that wazero makes, since it doesn't tell.
func bestEngine() engine {
	systems := map[string][]string{
		"amd64": {"linux", "darwin", "windows", "freebsd", "netbsd", "dragonfly", "solaris", "illumos"},
		"arm64": {"linux", "darwin", "windows", "freebsd", "netbsd"},
	}
	if !slices.Contains(systems[runtime.GOARCH], runtime.GOOS) {
		return interpreting
	}
	if probe, err := native.LoadCode(nil); err != nil || probe.Free() != nil {
		return interpreting
	}
	return compiling
}

// host is the device.
type host struct {
	engine engine
	pool   *pool.Pool

	mutex  sync.Mutex
	loaded map[string]*shared // by identity
}

// shared is an executable that has been loaded once or more.
type shared struct {
	*executable
	host     *host
	identity string
	users    int
}

func open(engine engine, options device.Options) device.Device {
	return &host{engine: engine, pool: pool.New(options.Threads), loaded: map[string]*shared{}}
}

// Load gives equal clusters one executable, and so one copy of the weights. A Keras model has two such
// signatures, and a bundle stores their blobs once.
func (h *host) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	var identity []byte
	for _, blob := range append([][]byte{image.Plan, image.Code}, weights...) {
		identity = fmt.Appendf(identity, "%p %d ", blob, len(blob))
	}
	identity = fmt.Append(identity, image.Params, image.Results)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	s := h.loaded[string(identity)]
	if s == nil {
		e, err := newExecutable(h, image, weights)
		if err != nil {
			return nil, err
		}
		s = &shared{executable: e, host: h, identity: string(identity)}
		h.loaded[s.identity] = s
	}
	s.users++
	return s, nil
}

func (s *shared) Close() error {
	s.host.mutex.Lock()
	defer s.host.mutex.Unlock()
	if s.users--; s.users > 0 {
		return nil
	}
	delete(s.host.loaded, s.identity)
	return s.free()
}

func (h *host) Name() string {
	threads := "1 thread"
	if h.pool.Threads() > 1 {
		threads = fmt.Sprintf("%d threads", h.pool.Threads())
	}
	return fmt.Sprintf("WebAssembly (%s), %s", h.engine.name, threads)
}

// Memory is nil: a call copies its arguments into the module's memory, and its results out.
func (h *host) Memory() device.Memory { return nil }

func (h *host) Close() error {
	h.pool.Close()
	return nil
}
