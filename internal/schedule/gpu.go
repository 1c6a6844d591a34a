package schedule

import (
	"encoding/binary"

	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// checkGPUFields checks what only the plans for a GPU have.
func (s *Schedule) checkGPUFields(image device.Image) {
	if !cudacode.IsTarget(image.Target) {
		return
	}
	for _, kernel := range s.Kernels {
		threads := kernel.Threads
		expect(kernel.Entry != "", "a kernel's entry")
		expect(threads > 0 && threads <= cudacode.MostThreads && threads%cudacode.WarpSize == 0, "a kernel's threads")
		expect(within(int64(kernel.SharedBytes), 0, cudacode.MostSharedBytes), "a kernel's shared memory")
	}
	if status := s.Status; status != nil || len(s.Checks) > 0 {
		expect(status != nil && status.Space == pb.Space_ARENA && status.Size == cudacode.StatusBytes &&
			within(status.Offset, status.Size, s.ArenaBytes), "the status")
	}
	checkGPUSteps(s.Body, 0)
}

func checkGPUSteps(steps []Step, loops int32) {
	for _, step := range steps {
		expect(step.Kind != pb.Step_CHECK, "a step's kind")
		for _, scalar := range step.Scalars {
			expect(scalar.Loop >= 0 && scalar.Loop <= loops, "a scalar's loop")
		}
		inner := loops
		if step.Kind == pb.Step_FOR {
			inner++
		}
		for _, body := range step.Nested {
			checkGPUSteps(body, inner)
		}
	}
}

// StatusError returns the error that a copy of the bytes at Status stands for, or nil if no check has failed.
func (s *Schedule) StatusError(status []byte) error {
	number, detail := binary.LittleEndian.Uint64(status), int64(binary.LittleEndian.Uint64(status[8:]))
	if number == 0 {
		return nil
	}
	if number > uint64(len(s.Checks)) {
		return diag.Errorf("an executable reports the failure of a check that it doesn't have")
	}
	check, source := s.Checks[number-1], ""
	if len(check.Sources) > 0 {
		source = string(check.Sources[0])
	}
	return ir.FailedCheck(source, string(check.Text), detail)
}
