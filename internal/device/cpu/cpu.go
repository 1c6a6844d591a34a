// Package cpu runs executables of native code.
package cpu

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Driver opens the CPU for any native target that it can run.
var Driver = device.Driver{Targets: native.Targets, Open: open}

func open(target string, options device.Options) (device.Device, error) {
	if err := native.Check(target); err != nil {
		return nil, err
	}
	return &cpu{target: target, pool: pool.New(options.Threads)}, nil
}

type cpu struct {
	target string
	pool   *pool.Pool
}

func (c *cpu) Name() string {
	if c.pool.Threads() == 1 {
		return "CPU, 1 thread"
	}
	return fmt.Sprintf("CPU, %d threads", c.pool.Threads())
}

func (c *cpu) Memory() device.Memory { return nil }

func (c *cpu) Close() error {
	c.pool.Close()
	return nil
}

func (c *cpu) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	plan, err := schedule.Parse(image)
	if err != nil {
		return nil, err
	}
	if err := plan.CheckWeights(weights); err != nil {
		return nil, err
	}
	code, err := native.LoadCode(image.Code)
	if err != nil {
		return nil, diag.Errorf("this system refuses executable memory: %w", err)
	}
	e := &executable{pool: c.pool, image: image, plan: plan, code: code, weights: weights, threads: 1}
	for _, kernel := range plan.Kernels {
		grain := pool.GrainOf(int(kernel.Tasks), int(kernel.Cycles))
		e.grains, e.threads = append(e.grains, grain), min(max(e.threads, grain.Threads), c.pool.Threads())
	}
	for slot, ref := range plan.Refs {
		if ref.Space == pb.Space_PARAM || ref.Space == pb.Space_RESULT {
			e.bindings = append(e.bindings, slot)
		}
	}
	return e, nil
}

type executable struct {
	pool     *pool.Pool
	image    device.Image
	plan     *schedule.Schedule
	code     *native.Region
	weights  [][]byte
	grains   []pool.Grain // by kernel
	threads  int          // the most that any kernel uses
	bindings []int        // the refs that change from call to call

	// Idle sessions: the last one used, whose memory is still cached, and those of concurrent calls.
	recent atomic.Pointer[session]
	mutex  sync.Mutex
	idle   []*session
}

func (e *executable) Run(call *device.Call, args, results []device.Buffer) error {
	if err := device.CheckBuffers(e.image, args, results); err != nil {
		return err
	}
	s, err := e.acquire()
	if err != nil {
		return err
	}
	s.bind(args, results)
	s.team = e.pool.Join(e.threads)
	err = schedule.Run(call, s, e.plan.Body)
	s.team.Leave()
	s.args, s.results = nil, nil
	if other := e.recent.Swap(s); other != nil {
		e.mutex.Lock()
		e.idle = append(e.idle, other)
		e.mutex.Unlock()
	}
	return err
}

func (e *executable) acquire() (*session, error) {
	if s := e.recent.Swap(nil); s != nil {
		return s, nil
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if last := len(e.idle) - 1; last >= 0 {
		s := e.idle[last]
		e.idle = e.idle[:last]
		return s, nil
	}
	return newSession(e)
}

func (e *executable) Close() error {
	err := e.code.Free()
	for _, s := range append(e.idle, e.recent.Swap(nil)) {
		if s != nil {
			err = errors.Join(err, s.memory.Free())
		}
	}
	e.idle = nil
	return err
}
