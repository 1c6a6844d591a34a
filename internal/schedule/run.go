package schedule

import (
	"encoding/binary"
	"time"

	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Session is the memory of one call, on a device whose memory the host can touch.
type Session interface {
	// Launch runs all of a step's tasks, unless the call is cancelled meanwhile.
	Launch(call *device.Call, step *Step) error
	// Bytes returns the memory that a ref names.
	Bytes(ref *pb.Ref) []byte
}

// Run carries out steps. Generated code never waits or loops without bound, so every decision, and
// every chance to cancel, is here.
func Run(call *device.Call, session Session, steps []Step) error {
	for i := range steps {
		var err error
		switch step := &steps[i]; {
		case step.Code == nil:
			err = control(call, session, step)
		case call.Profile == nil:
			err = session.Launch(call, step)
		default:
			start := time.Now()
			err = session.Launch(call, step)
			call.Profile(&step.Profile, time.Since(start))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func control(call *device.Call, session Session, step *Step) error {
	if step.Kind == pb.Step_EXCHANGE {
		return exchange(call, session, step)
	}
	operand := session.Bytes(step.Refs[0])
	switch step.Kind {
	case pb.Step_WHILE:
		for {
			if err := Run(call, session, step.Nested[0]); err != nil || operand[0] == 0 {
				return err
			}
			if err := trip(call, session, step.Nested[1]); err != nil {
				return err
			}
		}
	case pb.Step_FOR:
		for counter := step.Low; counter < step.High; counter++ {
			binary.LittleEndian.PutUint32(operand, uint32(counter))
			if err := trip(call, session, step.Nested[0]); err != nil {
				return err
			}
		}
	case pb.Step_CASE:
		// As an unsigned number, a negative index is out of range too.
		return Run(call, session, step.Nested[min(binary.LittleEndian.Uint32(operand), uint32(len(step.Nested)-1))])
	default:
		if operand[0] == 0 {
			var detail []byte
			if len(step.Refs) > 1 {
				detail = session.Bytes(step.Refs[1])
			}
			return step.Failure(detail)
		}
	}
	return nil
}

func trip(call *device.Call, session Session, body []Step) error {
	if err := call.Context.Err(); err != nil {
		return err
	}
	return Run(call, session, body)
}

// Failure returns the error of a check that failed, given the bytes of its detail.
func (s *Step) Failure(detail []byte) error {
	var value int64
	switch len(detail) {
	case 4:
		value = int64(int32(binary.LittleEndian.Uint32(detail)))
	case 8:
		value = int64(binary.LittleEndian.Uint64(detail))
	}
	var source string
	if len(s.Profile.Sources) > 0 {
		source = s.Profile.Sources[0]
	}
	return ir.FailedCheck(source, string(s.Text), value)
}

func exchange(call *device.Call, session Session, step *Step) error {
	if call.Exchange == nil {
		return diag.Errorf("nothing is connected to %s", step.Text)
	}
	buffers := make([][]byte, len(step.Refs))
	for i, ref := range step.Refs {
		buffers[i] = session.Bytes(ref)
	}
	return call.Exchange(string(step.Text), buffers[:step.Count], buffers[step.Count:])
}
