package worker

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/device/interpreter"
)

// patience bounds each wait for something that must happen. No test takes this long unless it fails.
const patience = time.Minute

// testServer is a worker on a loopback port, with a clock that moves only when told to.
type testServer struct {
	*Server
	t       testing.TB
	address string
	clock   *fakeClock
	stop    context.CancelFunc
	stopped func() error // waits for Serve
	ids     atomic.Uint64
}

func startServer(t testing.TB, options Options, changes ...func(*system)) *testServer {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	clock, system := &fakeClock{timers: map[*fakeTimer]time.Duration{}}, realSystem()
	system.afterFunc = clock.afterFunc
	for _, change := range changes {
		change(&system)
	}
	server, err := newServer(options, system)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	s := &testServer{
		Server: server, t: t, address: listener.Addr().String(), clock: clock, stop: stop,
		stopped: sync.OnceValue(func() error { return <-served }),
	}
	t.Cleanup(func() {
		stop()
		assert.NoError(t, server.Close())
		assert.NoError(t, s.stopped())
		assert.Zero(t, s.heldBytes(), "a closed worker holds nothing")
		assert.Zero(t, server.engine.Statistics().Cached)
		assert.Empty(t, server.rendezvous.steps)
	})
	return s
}

func (s *testServer) heldBytes() int { return s.engine.Statistics().HeldBytes }

func (s *testServer) eventually(what string, holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, patience, time.Millisecond, what)
}

// waiters counts the calls that wait for a tensor.
func (s *testServer) waiters() (count int) {
	s.rendezvous.mutex.Lock()
	defer s.rendezvous.mutex.Unlock()
	for _, step := range s.rendezvous.steps {
		count += step.waiters
	}
	return count
}

func assertStatus(t testing.TB, err error, code codes.Code, words string) {
	t.Helper()
	if assert.Error(t, err) {
		assert.Equal(t, code, status.Code(err), "%v", err)
		assert.Contains(t, status.Convert(err).Message(), words)
	}
}

// inBackground starts work, and returns the function that waits for it.
func inBackground(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

type fakeClock struct {
	mutex  sync.Mutex
	now    time.Duration
	timers map[*fakeTimer]time.Duration // when each is due
}

type fakeTimer struct {
	clock *fakeClock
	fire  func()
}

func (c *fakeClock) afterFunc(d time.Duration, fire func()) timer {
	t := &fakeTimer{c, fire}
	t.Reset(d)
	return t
}

func (t *fakeTimer) Reset(d time.Duration) bool {
	t.clock.mutex.Lock()
	defer t.clock.mutex.Unlock()
	t.clock.timers[t] = t.clock.now + d
	return true
}

func (t *fakeTimer) Stop() bool {
	t.clock.mutex.Lock()
	defer t.clock.mutex.Unlock()
	delete(t.clock.timers, t)
	return true
}

// advance moves the time on, and returns once the timers that are due have run.
func (c *fakeClock) advance(d time.Duration) {
	c.mutex.Lock()
	c.now += d
	var due []*fakeTimer
	for t, at := range c.timers {
		if at <= c.now {
			due = append(due, t)
			delete(c.timers, t)
		}
	}
	c.mutex.Unlock()
	for _, t := range due {
		t.fire()
	}
}

// spyDevice is the interpreter, with a way to see and to hold up what runs on it.
type spyDevice struct {
	device.Device
	loaded atomic.Int64 // executables at present
	next   chan func(context.Context)
}

func startSpiedServer(t *testing.T, options Options) (*testServer, *spyDevice) {
	spy := &spyDevice{next: make(chan func(context.Context), 1)}
	open := func(target string, options device.Options) (_ device.Device, err error) {
		spy.Device, err = interpreter.Driver.Open(target, options)
		return spy, err
	}
	device.Register(device.Driver{Targets: interpreter.Driver.Targets, Open: open})
	defer device.Register(interpreter.Driver)
	options.Target = interpreter.Target
	return startServer(t, options), spy
}

// hold starts a call, and returns once that is inside an executable. It stays there until finish.
func (d *spyDevice) hold(call func() error) (finish func() error) {
	entered, released := make(chan bool), make(chan bool)
	d.next <- func(ctx context.Context) {
		close(entered)
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	wait := inBackground(call)
	<-entered
	return func() error {
		close(released)
		return wait()
	}
}

func (d *spyDevice) Load(image device.Image, weights [][]byte) (device.Executable, error) {
	executable, err := d.Device.Load(image, weights)
	d.loaded.Add(1)
	return &spiedExecutable{executable, d}, err
}

type spiedExecutable struct {
	device.Executable
	spy *spyDevice
}

func (e *spiedExecutable) Run(call *device.Call, args, results []device.Buffer) error {
	select {
	case hook := <-e.spy.next:
		hook(call.Context)
	default:
	}
	return e.Executable.Run(call, args, results)
}

func (e *spiedExecutable) Close() error {
	e.spy.loaded.Add(-1)
	return e.Executable.Close()
}
