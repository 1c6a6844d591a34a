package wasm

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/tetratelabs/wazero/api"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wasmcode"
)

// launchParams counts the parameters of wasmcode.Launch.
const launchParams = 5

// session is the memory of one call at a time: the layout's Call, moved to a place of its own, then
// the scratch memory of more threads, then the table of addresses.
type session struct {
	*executable
	memory  []byte
	shift   int64 // how far the Call is moved
	table   int64
	callers []caller // by thread
	team    pool.Team

	step *schedule.Step // that is running
	trap atomic.Pointer[error]
}

// caller is what one thread needs to enter the module.
type caller struct {
	launch api.Function
	stack  [launchParams]uint64
	_      [128]byte // keeps the threads' stacks in different cache lines
}

func (e *executable) tableOffset() int64 {
	return e.layout.Call.Bytes + int64(e.threads-1)*wasmcode.Align(e.layout.Scratch.Bytes)
}

// sessionBytes is never zero.
func (e *executable) sessionBytes() int64 {
	return e.tableOffset() + wasmcode.Align(wasmcode.PointerBytes*int64(max(1, len(e.plan.Refs))))
}

func newSession(e *executable, in *instance) *session {
	start := in.reserve()
	s := &session{
		executable: e, memory: in.memory.Bytes, shift: start - e.layout.Call.Address, table: start + e.tableOffset(),
		callers: make([]caller, e.threads),
	}
	for slot, ref := range e.plan.Refs {
		binary.LittleEndian.PutUint32(s.memory[s.entry(slot):], uint32(s.address(ref)))
	}
	for thread := range s.callers {
		s.callers[thread].launch = in.module.ExportedFunction(wasmcode.Launch)
	}
	return s
}

func (s *session) entry(slot int) int64 { return s.table + wasmcode.PointerBytes*int64(slot) }

func (s *session) address(ref *pb.Ref) int64 {
	if ref.Space == pb.Space_WEIGHT {
		return s.layout.Address(ref)
	}
	return s.layout.Address(ref) + s.shift
}

func (s *session) Bytes(ref *pb.Ref) []byte { return s.memory[s.address(ref):][:ref.Size] }

func (s *session) own(span wasmcode.Span) []byte { return s.memory[span.Address+s.shift:][:span.Bytes] }

func (s *session) run(call *device.Call, args, results []device.Buffer) error {
	s.team = s.pool.Join(s.threads)
	defer s.team.Leave()
	for i, arg := range args {
		copy(s.own(s.layout.Params[i]), arg.Host)
	}
	if err := schedule.Run(call, s, s.plan.Body); err != nil {
		return err
	}
	for i, result := range results {
		copy(result.Host, s.own(s.layout.Results[i]))
	}
	return nil
}

func (s *session) Launch(call *device.Call, step *schedule.Step) error {
	s.step = step
	err := s.team.Run(call.Context, s, &s.grains[step.Kernel])
	if s.trap.Load() != nil {
		return diag.Errorf("kernel %s failed: %w", step.Code.Name, *s.trap.Swap(nil))
	}
	return err
}

// Run runs some tasks of the current step. The pool watches the call's context, which wazero would
// do only at a cost in every loop.
func (s *session) Run(thread, begin, end int) {
	c := &s.callers[thread]
	scratch := s.layout.Scratch.Address + s.shift + int64(thread)*wasmcode.Align(s.layout.Scratch.Bytes)
	c.stack = [...]uint64{
		uint64(s.step.Kernel), uint64(s.entry(s.step.FirstRef)), uint64(scratch), uint64(begin), uint64(end),
	}
	if err := c.launch.CallWithStack(context.Background(), c.stack[:]); err != nil {
		s.trap.Store(new(err))
	}
}
