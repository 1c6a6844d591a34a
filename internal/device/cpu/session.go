package cpu

import (
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/native"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// session is the memory of one call at a time: the arena, then each thread's frame and scratch.
type session struct {
	*executable
	memory   *native.Region
	table    []uintptr // the address of each of the plan's refs
	launches []launch  // by the step's first ref
	backward []bool    // likewise: the direction of its next run
	team     pool.Team
	// These keep the memory behind the table alive.
	args, results []device.Buffer
}

// launch is a step, ready for any thread to run. It never changes, so every core keeps a copy.
type launch struct {
	kernel       uintptr
	table        *uintptr
	firstScratch uintptr
	scratchStep  uintptr
}

func (l *launch) Run(thread, begin, end int) {
	native.Call(l.kernel, l.table, l.firstScratch+uintptr(thread)*l.scratchStep, begin, end)
}

func newSession(e *executable) (*session, error) {
	const page = 4096 // keeps one thread's prefetcher out of another's memory
	roundUp := func(size int64) int { return ir.CeilDiv(int(size), page) * page }
	arena, frame := roundUp(e.plan.ArenaBytes), roundUp(e.plan.FrameBytes)
	perThread := frame + roundUp(e.plan.ScratchBytes)
	memory, err := native.Allocate(arena + e.threads*perThread)
	if err != nil {
		return nil, diag.Errorf("cannot allocate %d bytes of working memory: %w", arena+e.threads*perThread, err)
	}
	refs := len(e.plan.Refs)
	s := &session{executable: e, memory: memory, table: make([]uintptr, refs), launches: make([]launch, refs)}
	s.backward = make([]bool, refs)
	for slot, ref := range e.plan.Refs {
		if ref.Space == pb.Space_ARENA || ref.Space == pb.Space_WEIGHT {
			s.table[slot] = native.Address(s.Bytes(ref))
		}
	}
	schedule.Walk(e.plan.Body, func(step *schedule.Step) {
		if step.Code != nil {
			s.launches[step.FirstRef] = launch{
				kernel: native.Address(e.code.Bytes) + uintptr(step.Code.Offset), table: &s.table[step.FirstRef],
				firstScratch: native.Address(memory.Bytes) + uintptr(arena+frame), scratchStep: uintptr(perThread),
			}
		}
	})
	return s, nil
}

func (s *session) bind(args, results []device.Buffer) {
	s.args, s.results = args, results
	for _, slot := range s.bindings {
		// Writing only what changed leaves the table in the other cores' caches.
		if address := native.Address(s.Bytes(s.plan.Refs[slot])); s.table[slot] != address {
			s.table[slot] = address
		}
	}
}

func (s *session) Bytes(ref *pb.Ref) []byte {
	memory := s.memory.Bytes
	switch ref.Space {
	case pb.Space_PARAM:
		memory = s.args[ref.Index].Host
	case pb.Space_RESULT:
		memory = s.results[ref.Index].Host
	case pb.Space_WEIGHT:
		memory = s.weights[ref.Index]
	}
	return memory[ref.Offset : ref.Offset+ref.Size]
}

func (s *session) Launch(call *device.Call, step *schedule.Step) error {
	grain := &s.grains[step.Kernel]
	if step.InLoop {
		turned := *grain
		turned.Backward, s.backward[step.FirstRef] = s.backward[step.FirstRef], !s.backward[step.FirstRef]
		grain = &turned
	}
	return s.team.Run(call.Context, &s.launches[step.FirstRef], grain)
}
