// Package cuda runs executables on an NVIDIA GPU. docs/gpu.md explains how.
//
// Where several calls may fail, the first error is kept: after a fault on the card, every later call repeats it.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
)

// Mode says how kernels reach the card.
type Mode string

// The modes. ModeVariable chooses one for a driver.
const (
	// Graphs launches each run of kernels as one CUDA graph, in which they follow one another.
	Graphs Mode = "graphs"
	// Branches lets a graph's kernels overlap where they share no memory that either writes.
	Branches Mode = "branches"
	// Direct launches kernels one by one.
	Direct Mode = "direct"

	ModeVariable = "KILN_CUDA_LAUNCH"
)

// NewDriver returns a driver for the CUDA targets. It calls load only when it is asked for a device.
func NewDriver(load func() (driver.API, error)) device.Driver {
	open := func(target string, options device.Options) (device.Device, error) {
		api, err := load()
		if err != nil {
			return nil, err
		}
		return Open(api, target, options.Ordinal, Mode(os.Getenv(ModeVariable)))
	}
	return device.Driver{Targets: []string{cudacode.SM80, cudacode.SM90}, Open: open}
}

// gpu is one user of a card. Several may share it, as they do its context.
type gpu struct {
	api     driver.API
	card    driver.Card
	ordinal int
	context driver.Context
	mode    Mode

	// loading guards what executables share.
	loading sync.Mutex
	modules shared[*module]
	weights shared[uint64]

	// mutex guards these, and every executable's idle sessions.
	mutex       sync.Mutex
	idleQueues  []*queue
	executables map[*executable]bool
}

// Open returns a card that can run a target. The empty mode is Graphs.
func Open(api driver.API, target string, ordinal int, mode Mode) (device.Device, error) {
	if mode != "" && mode != Graphs && mode != Branches && mode != Direct {
		return nil, diag.Errorf("%s is %q, but must be %s, %s or %s", ModeVariable, mode, Graphs, Branches, Direct)
	}
	count, err := api.Cards()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, diag.Errorf("there is no GPU %d: the driver sees %d, numbered from 0", ordinal, count)
	}
	g := &gpu{
		api: api, ordinal: ordinal, mode: mode,
		modules: shared[*module]{}, weights: shared[uint64]{}, executables: map[*executable]bool{},
	}
	if g.card, err = api.Describe(ordinal); err != nil {
		return nil, err
	}
	if needed := cudacode.Capability(target); g.card.Capability < needed {
		return nil, diag.Errorf("it needs compute capability %s, and %s has %s",
			dotted(needed), g.Name(), dotted(g.card.Capability))
	}
	if g.context, err = api.RetainContext(ordinal); err != nil {
		return nil, diag.At(err, "%s", g.Name())
	}
	return g, nil
}

func dotted(capability int) string { return fmt.Sprintf("%d.%d", capability/10, capability%10) }

func (g *gpu) Name() string { return fmt.Sprintf("GPU %d, %s", g.ordinal, g.card.Name) }

func (g *gpu) Memory() device.Memory { return g }

// within runs work with the context current. A context belongs to an OS thread, so the goroutine is tied to
// one meanwhile, and the thread is left as it was for any other user of CUDA.
func (g *gpu) within(work func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := g.api.PushContext(g.context); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, g.api.PopContext()) }()
	return work()
}

func (g *gpu) Close() error {
	if g.context == 0 {
		return nil
	}
	err := g.within(func() (err error) {
		for _, q := range g.idleQueues {
			err = cmp.Or(err, q.close())
		}
		return err
	})
	g.idleQueues, g.context = nil, 0
	return cmp.Or(err, g.api.ReleaseContext(g.ordinal))
}

// withRoom repeats an attempt that runs out of memory, after freeing the arenas and graphs of idle sessions.
func (g *gpu) withRoom(attempt func() error) error {
	err := attempt()
	if !errors.Is(err, driver.OutOfMemory) {
		return err
	}
	var idle []*session
	g.mutex.Lock()
	for e := range g.executables {
		idle, e.idle = append(idle, e.idle...), nil
	}
	g.mutex.Unlock()
	if len(idle) == 0 {
		return err
	}
	if err := closeSessions(idle); err != nil {
		return err
	}
	return attempt()
}

// takeLast removes the last item of a list that the mutex guards, or returns nil.
func takeLast[T any](mutex *sync.Mutex, list *[]*T) (item *T) {
	mutex.Lock()
	defer mutex.Unlock()
	if last := len(*list) - 1; last >= 0 {
		item, *list = (*list)[last], (*list)[:last]
	}
	return item
}

func putLast[T any](mutex *sync.Mutex, list *[]*T, item *T) {
	mutex.Lock()
	defer mutex.Unlock()
	*list = append(*list, item)
}
