package cuda

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/schedule"
)

type module struct {
	handle driver.Module
	// allowed holds the dynamic shared memory that each function has been allowed.
	allowed map[driver.Function]int
}

type executable struct {
	gpu     *gpu
	image   device.Image
	plan    *schedule.Schedule
	program program

	module    *module
	functions []driver.Function // by kernel
	weights   []uint64
	uploaded  [][]byte // the weights that it has a share in
	idle      []*session
}

func (g *gpu) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	if !cudacode.IsTarget(image.Target) {
		return nil, diag.Errorf("a GPU cannot run an executable for %s", image.Target)
	}
	plan, err := schedule.Parse(image)
	if err != nil {
		return nil, err
	}
	if err := plan.CheckWeights(weights); err != nil {
		return nil, err
	}
	e := &executable{gpu: g, image: image, plan: plan, program: newProgram(plan.Body, g.mode)}
	g.loading.Lock()
	defer g.loading.Unlock()
	err = g.withQueue(func(q *queue) error {
		err := e.loadCode()
		if err == nil {
			err = e.loadWeights(q, weights)
		}
		if err != nil {
			return cmp.Or(err, q.wait(), e.unload())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.executables[e] = true
	return e, nil
}

func (e *executable) loadCode() (err error) {
	if len(e.plan.Kernels) == 0 {
		return nil
	}
	ptx, cubin, err := cudacode.Split(e.image.Code)
	if err != nil {
		return err
	}
	g := e.gpu
	e.module, err = g.modules.acquire(e.image.Code, func() (*module, error) {
		loaded := &module{allowed: map[driver.Function]int{}}
		return loaded, g.withRoom(func() (err error) {
			loaded.handle, err = g.loadModule(e.image.Target, e.image.Code[:len(ptx)+1], cubin)
			return err
		})
	})
	if err != nil {
		e.module = nil
		return err
	}
	for _, kernel := range e.plan.Kernels {
		function, err := g.api.Function(e.module.handle, kernel.Entry)
		if err != nil {
			return err
		}
		// Whether a launch needs this depends on the static shared memory too, so it is simplest always to ask.
		if bytes := int(kernel.SharedBytes); bytes > e.module.allowed[function] {
			if err := g.api.AllowSharedBytes(function, bytes); err != nil {
				return diag.At(err, "kernel %s, with %d bytes of shared memory", kernel.Name, bytes)
			}
			e.module.allowed[function] = bytes
		}
		e.functions = append(e.functions, function)
	}
	return nil
}

// loadModule prefers the cubin, which needs no compiling. That suits only one generation of cards, and a
// driver that is older than the assembler may still refuse it.
func (g *gpu) loadModule(target string, ptx, cubin []byte) (driver.Module, error) {
	if len(cubin) > 0 && g.card.Capability/10 == cudacode.Capability(target)/10 {
		if handle, err := g.api.LoadModule(cubin); err == nil || errors.Is(err, driver.OutOfMemory) {
			return handle, err
		}
	}
	return g.api.LoadModule(ptx)
}

func (e *executable) loadWeights(q *queue, weights [][]byte) (err error) {
	g := e.gpu
	e.weights = make([]uint64, len(weights))
	for i, weight := range weights {
		if len(weight) == 0 {
			continue
		}
		e.weights[i], err = g.weights.acquire(weight, func() (uint64, error) {
			address, err := g.allocate(len(weight), "weights")
			if err != nil {
				return 0, err
			}
			if err := q.upload(address, weight); err != nil {
				return 0, cmp.Or(err, q.wait(), g.free(address))
			}
			return address, nil
		})
		if err != nil {
			return err
		}
		e.uploaded = append(e.uploaded, weight)
	}
	return nil
}

// unload gives up the executable's share of code and weights.
func (e *executable) unload() (err error) {
	g := e.gpu
	if e.module != nil {
		err = g.modules.release(e.image.Code, func(m *module) error { return g.api.UnloadModule(m.handle) })
	}
	for _, weight := range e.uploaded {
		err = cmp.Or(err, g.weights.release(weight, g.free))
	}
	e.module, e.uploaded = nil, nil
	return err
}

func (e *executable) Run(call *device.Call, args, results []device.Buffer) error {
	if !fit(e.image.Params, args) || !fit(e.image.Results, results) {
		return diag.Errorf("the buffers don't fit an executable that takes %v and gives %v", e.image.Params, e.image.Results)
	}
	g := e.gpu
	return g.withQueue(func(q *queue) (err error) {
		s := takeLast(&g.mutex, &e.idle)
		if s == nil {
			if s, err = newSession(e); err != nil {
				return err
			}
		}
		// The next call may use another stream, so nothing may be left running in the arena.
		err = cmp.Or(s.run(call, q, args, results), q.wait())
		putLast(&g.mutex, &e.idle, s)
		return err
	})
}

func fit(types []ir.Type, buffers []device.Buffer) bool {
	return slices.EqualFunc(types, buffers, func(t ir.Type, buffer device.Buffer) bool {
		return t.Bytes() == 0 || buffer.Size == t.Bytes() && buffer.Address != 0
	})
}

func (e *executable) Close() error {
	g := e.gpu
	g.loading.Lock()
	defer g.loading.Unlock()
	g.mutex.Lock()
	idle := e.idle
	e.idle = nil
	delete(g.executables, e)
	g.mutex.Unlock()
	return g.within(func() error { return cmp.Or(closeSessions(idle), e.unload()) })
}
