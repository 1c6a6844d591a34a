package wasm

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/schedule"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

type executable struct {
	pool    *pool.Pool
	image   device.Image
	plan    *schedule.Schedule
	layout  *wasmcode.Layout
	weights [][]byte
	grains  []pool.Grain // by kernel
	threads int          // the most that any kernel uses

	runtime wazero.Runtime
	module  wazero.CompiledModule

	mutex     sync.Mutex
	instances []*instance // only the last may have room for more sessions
	idle      []*session  // the last one's memory is the likeliest to be cached
}

func newExecutable(h *host, image device.Image, weights [][]byte) (*executable, error) {
	plan, err := schedule.Parse(image)
	if err != nil {
		return nil, err
	}
	if err := plan.CheckWeights(weights); err != nil {
		return nil, err
	}
	e := &executable{pool: h.pool, image: image, plan: plan, weights: weights, threads: 1}
	if e.layout, err = wasmcode.LayoutOf(plan.Schedule); err != nil {
		return nil, err
	}
	for _, kernel := range plan.Kernels {
		grain := pool.GrainOf(int(kernel.Tasks), int(kernel.Cycles)*h.engine.slowdown)
		e.grains, e.threads = append(e.grains, grain), min(max(e.threads, grain.Threads), h.pool.Threads())
	}
	for e.threads > 1 && e.layout.Call.Address+e.sessionBytes() > wasmcode.MemoryBytes {
		e.threads--
	}
	ctx := experimental.WithCompilationWorkers(context.Background(), min(runtime.GOMAXPROCS(0), h.pool.Threads()))
	e.runtime = wazero.NewRuntimeWithConfig(ctx, h.engine.config())
	if err := e.compile(ctx); err != nil {
		return nil, errors.Join(diag.Errorf("an executable's module cannot be loaded: %w", err), e.free())
	}
	return e, nil
}

// compile also checks what wazero would otherwise panic at.
func (e *executable) compile(ctx context.Context) (err error) {
	if e.module, err = e.runtime.CompileModule(ctx, e.image.Code); err != nil {
		return err
	}
	memory, launch := e.module.ExportedMemories()[wasmcode.Memory], e.module.ExportedFunctions()[wasmcode.Launch]
	if memory == nil || memory.Min() != wasmcode.Pages(e.layout.Call.End()) ||
		launch == nil || !slices.Equal(launch.ParamTypes(), slices.Repeat([]api.ValueType{api.ValueTypeI32}, launchParams)) {
		return errors.New("its exports don't match its plan")
	}
	return nil
}

func (e *executable) Run(call *device.Call, args, results []device.Buffer) error {
	if err := device.CheckBuffers(e.image, args, results); err != nil {
		return err
	}
	s, err := e.acquire()
	if err != nil {
		return err
	}
	err = s.run(call, args, results)
	e.mutex.Lock()
	e.idle = append(e.idle, s)
	e.mutex.Unlock()
	return err
}

// acquire makes the first instance only when it is needed, so a shape set that is never called costs
// no copy of the weights.
func (e *executable) acquire() (*session, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if last := len(e.idle) - 1; last >= 0 {
		s := e.idle[last]
		e.idle = e.idle[:last]
		return s, nil
	}
	if len(e.instances) == 0 || e.instances[len(e.instances)-1].isFull() {
		fresh, err := newInstance(e)
		if err != nil {
			return nil, err
		}
		e.instances = append(e.instances, fresh)
	}
	return newSession(e, e.instances[len(e.instances)-1]), nil
}

func (e *executable) free() error {
	err := e.runtime.Close(context.Background())
	for _, in := range e.instances {
		err = errors.Join(err, in.memory.Free())
	}
	// wazero unmaps the machine code once the collector finds it unreachable.
	e.module, e.instances, e.idle = nil, nil, nil
	return err
}
