package cuda

import (
	"cmp"
	"encoding/binary"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// session is an arena and the graphs that refer to it. It serves one call at a time.
type session struct {
	*executable
	api    driver.API
	arena  uint64
	graphs []*graph // by segment, once it has run

	// These belong to the current call.
	call     *device.Call
	queue    *queue
	buffers  []uint64 // the addresses of the parameters, and then of the results
	counters []int32  // of the counted loops that the host is in
	launch   driver.Launch
}

func newSession(e *executable) (*session, error) {
	arena, err := e.gpu.allocate(int(e.plan.ArenaBytes), "working memory")
	if err != nil {
		return nil, err
	}
	return &session{executable: e, api: e.gpu.api, arena: arena, graphs: make([]*graph, e.program.segments)}, nil
}

func closeSessions(sessions []*session) (err error) {
	for _, s := range sessions {
		for _, g := range s.graphs {
			err = cmp.Or(err, g.close(s.api))
		}
		err = cmp.Or(err, s.gpu.free(s.arena))
	}
	return err
}

func (s *session) run(call *device.Call, q *queue, args, results []device.Buffer) error {
	s.call, s.queue, s.buffers, s.counters = call, q, s.buffers[:0], s.counters[:0]
	defer func() { s.call, s.queue = nil, nil }()
	for _, buffer := range args {
		s.buffers = append(s.buffers, buffer.Address)
	}
	for _, buffer := range results {
		s.buffers = append(s.buffers, buffer.Address)
	}
	if status := s.plan.Status; status != nil {
		if err := s.api.Zero(s.address(status), cudacode.StatusBytes, q.use()); err != nil {
			return err
		}
	}
	if err := s.perform(s.program.actions); err != nil {
		return err
	}
	_, err := s.settle(nil)
	return err
}

// slot returns where in buffers a parameter or a result is.
func (s *session) slot(ref *pb.Ref) int {
	if ref.Space == pb.Space_RESULT {
		return len(s.image.Params) + int(ref.Index)
	}
	return int(ref.Index)
}

func (s *session) address(ref *pb.Ref) uint64 {
	base := s.arena
	if ref.Space == pb.Space_WEIGHT {
		base = s.weights[ref.Index]
	} else if isBound(ref) {
		base = s.buffers[s.slot(ref)]
	}
	return base + uint64(ref.Offset)
}

// bind returns a launch with this call's arguments. It is valid until the next one.
func (s *session) bind(l launch) *driver.Launch {
	args := s.launch.Args[:0]
	for _, ref := range l.Refs {
		args = append(args, driver.Arg{Value: s.address(ref), IsPointer: true, Size: int(ref.Size), Written: ref.Written})
	}
	for _, scalar := range l.Scalars {
		value := scalar.Value
		if loop := int(scalar.Loop) - 1; loop >= len(s.counters) {
			value = l.unrolled[loop-len(s.counters)]
		} else if loop >= 0 {
			value = s.counters[loop]
		}
		args = append(args, driver.Arg{Value: uint64(uint32(value))})
	}
	s.launch = driver.Launch{
		Function: s.functions[l.Kernel], Args: args,
		Blocks: int(l.Code.Tasks), Threads: int(l.Code.Threads), SharedBytes: int(l.Code.SharedBytes),
	}
	return &s.launch
}

// perform is where a call can be cancelled: what has been queued always runs to its end.
func (s *session) perform(actions []action) error {
	if err := s.call.Context.Err(); err != nil {
		return err
	}
	for _, a := range actions {
		var err error
		switch {
		case a.segment != nil:
			err = s.runSegment(a.segment)
		case a.step.Kind == pb.Step_FOR:
			err = s.runCounted(a)
		case a.step.Kind == pb.Step_WHILE:
			err = s.runWhile(a)
		case a.step.Kind == pb.Step_CASE:
			err = s.runCase(a)
		default:
			err = s.exchange(a.step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) runSegment(segment *segment) error {
	if segment.asGraph && s.call.Profile == nil {
		return s.runGraph(segment)
	}
	for _, l := range segment.launches {
		var err error
		if s.call.Profile == nil {
			err = s.api.Launch(s.bind(l), s.queue.use())
		} else if err = s.queue.launchTimed(s.bind(l), &l.Profile); err == nil && len(s.queue.timed) == mostTimed {
			err = s.queue.reportTimes(s.call.Profile)
		}
		if err != nil {
			return diag.At(err, "kernel %s", l.Code.Name)
		}
	}
	return nil
}

func (s *session) runCounted(loop action) error {
	depth := len(s.counters)
	for counter := loop.step.Low; counter < loop.step.High; counter++ {
		s.counters = append(s.counters[:depth], int32(counter))
		if err := s.perform(loop.bodies[0]); err != nil {
			return err
		}
	}
	s.counters = s.counters[:depth]
	return nil
}

func (s *session) runWhile(loop action) error {
	for {
		if err := s.perform(loop.bodies[0]); err != nil {
			return err
		}
		if goesOn, err := s.settle(loop.step.Refs[0]); err != nil || goesOn[0] == 0 {
			return err
		}
		if err := s.perform(loop.bodies[1]); err != nil {
			return err
		}
	}
}

func (s *session) runCase(choice action) error {
	index, err := s.settle(choice.step.Refs[0])
	if err != nil {
		return err
	}
	// As an unsigned number, a negative index is out of range too.
	return s.perform(choice.bodies[min(binary.LittleEndian.Uint32(index), uint32(len(choice.bodies)-1))])
}

// settle waits for the card, and fails if a check has. It returns the few bytes of an operand, if there is one,
// which are valid until the next transfer.
func (s *session) settle(operand *pb.Ref) (value []byte, err error) {
	q := s.queue
	status := q.staging[:cudacode.StatusBytes]
	if clear(status); s.plan.Status != nil {
		err = s.api.CopyToHost(status, s.address(s.plan.Status), q.use())
	}
	if operand != nil && err == nil {
		value = q.staging[len(status):][:operand.Size]
		err = s.api.CopyToHost(value, s.address(operand), q.use())
	}
	if err == nil {
		err = q.reportTimes(s.call.Profile)
	}
	if err != nil {
		return nil, err
	}
	return value, s.plan.StatusError(status)
}

func (s *session) exchange(step *schedule.Step) error {
	if s.call.Exchange == nil {
		return diag.Errorf("nothing is connected to %s", step.Text)
	}
	if _, err := s.settle(nil); err != nil {
		return err
	}
	copies := make([][]byte, len(step.Refs))
	for i, ref := range step.Refs {
		copies[i] = tensors.AlignedBytes(int(ref.Size))
	}
	args, results := copies[:step.Count], copies[step.Count:]
	for i, arg := range args {
		if err := s.queue.download(arg, s.address(step.Refs[i])); err != nil {
			return err
		}
	}
	if err := s.call.Exchange(string(step.Text), args, results); err != nil {
		return err
	}
	for i, result := range results {
		if err := s.queue.upload(s.address(step.Refs[len(args)+i]), result); err != nil {
			return err
		}
	}
	return s.call.Context.Err()
}
