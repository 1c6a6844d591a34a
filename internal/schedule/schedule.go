// Package schedule loads an executable's plan, and walks it for a device that runs the kernels.
package schedule

import (
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/limits"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
	"github.com/kiln-aot/kiln/internal/wire"
)

// Schedule is a checked plan.
type Schedule struct {
	*pb.Schedule
	Body []Step
	// Refs holds the refs of every step, one after another.
	Refs []*pb.Ref
}

// Step is a pb.Step with what it refers to resolved.
type Step struct {
	*pb.Step
	Code     *pb.Kernel
	FirstRef int  // in Schedule.Refs
	InLoop   bool // or in a branch
	Nested   [][]Step
	Profile  device.Kernel
}

// Parse decodes an image's plan, and checks that everything it refers to exists.
func Parse(image device.Image) (_ *Schedule, err error) {
	s := &Schedule{Schedule: new(pb.Schedule)}
	step := wire.Recursive(4, 1) // Step.bodies, Body.steps
	if err = wire.CheckNesting(image.Plan, wire.Tree{2: step, 9: step}); err == nil {
		err = s.UnmarshalVT(image.Plan)
	}
	if err == nil {
		err = diag.Try(func() {
			const mostScratch = 1 << 30
			expect(within(s.ArenaBytes, 0, limits.ArenaBytes), "the arena's size")
			expect(within(s.ScratchBytes, 0, mostScratch) && within(s.FrameBytes, 0, mostScratch), "the scratch size")
			for _, kernel := range s.Kernels {
				expect(within(kernel.Offset, kernel.Size, int64(len(image.Code))), "a kernel's place")
				expect(kernel.Tasks > 0 && kernel.Tasks < 1<<31 && kernel.Cycles >= 0, "a kernel's tasks")
			}
			s.Body = s.resolve(image, s.Steps, 0)
			s.checkGPUFields(image)
		})
	}
	if err != nil {
		return nil, diag.Errorf("an executable's plan is damaged: %w", err)
	}
	return s, nil
}

func expect(ok bool, what string) {
	if !ok {
		diag.Throwf("%s is out of range", what)
	}
}

// within reports whether size bytes at an offset fit in total.
func within(offset, size, total int64) bool {
	return offset >= 0 && size >= 0 && offset <= total && size <= total-offset
}

// CheckWeights reports whether the weights are those that the plan expects.
func (s *Schedule) CheckWeights(weights [][]byte) error {
	fits := len(weights) == len(s.WeightBytes)
	for i := 0; fits && i < len(weights); i++ {
		fits = int64(len(weights[i])) == s.WeightBytes[i]
	}
	if !fits {
		return diag.Errorf("an executable's weights don't match its plan")
	}
	return nil
}

func (s *Schedule) resolve(image device.Image, steps []*pb.Step, depth int) []Step {
	expect(depth <= limits.Nesting, "the nesting of steps")
	resolved := make([]Step, len(steps))
	for i, step := range steps {
		resolved[i] = Step{Step: step, FirstRef: len(s.Refs), InLoop: depth > 0}
		for _, ref := range step.Refs {
			expect(within(ref.Offset, ref.Size, s.sizeOf(image, ref)), "a reference")
		}
		s.Refs = append(s.Refs, step.Refs...)
		expect(isWellFormed(step, len(s.Kernels)), "a step's operand")
		for _, source := range step.Sources {
			resolved[i].Profile.Sources = append(resolved[i].Profile.Sources, string(source))
		}
		if step.Kind == pb.Step_LAUNCH {
			code, profile := s.Kernels[step.Kernel], &resolved[i].Profile
			resolved[i].Code, profile.Name, profile.Flops, profile.Bytes = code, code.Name, code.Flops, code.Bytes
		}
		for _, body := range step.Bodies {
			resolved[i].Nested = append(resolved[i].Nested, s.resolve(image, body.Steps, depth+1))
		}
	}
	return resolved
}

// sizeOf returns the size of the memory that a ref points into, or -1 if there is none.
func (s *Schedule) sizeOf(image device.Image, ref *pb.Ref) int64 {
	pick := func(types []ir.Type) int64 {
		if ref.Index < 0 || int(ref.Index) >= len(types) {
			return -1
		}
		return int64(types[ref.Index].Bytes())
	}
	switch {
	case ref.Space == pb.Space_ARENA:
		return s.ArenaBytes
	case ref.Space == pb.Space_PARAM:
		return pick(image.Params)
	case ref.Space == pb.Space_RESULT:
		return pick(image.Results)
	case ref.Space == pb.Space_WEIGHT && ref.Index >= 0 && int(ref.Index) < len(s.WeightBytes):
		return s.WeightBytes[ref.Index]
	}
	return -1
}

func isWellFormed(step *pb.Step, kernels int) bool {
	holds := func(ref int, size int64) bool { return len(step.Refs) > ref && step.Refs[ref].Size == size }
	switch step.Kind {
	case pb.Step_LAUNCH:
		return step.Kernel >= 0 && int(step.Kernel) < kernels && len(step.Refs) > 0
	case pb.Step_WHILE:
		return holds(0, 1) && len(step.Bodies) == 2
	case pb.Step_FOR:
		return holds(0, 4) && len(step.Bodies) == 1 && step.Refs[0].Space == pb.Space_ARENA
	case pb.Step_CASE:
		return holds(0, 4) && len(step.Bodies) > 0
	case pb.Step_CHECK:
		return holds(0, 1) && (len(step.Refs) == 1 || holds(1, 4) || holds(1, 8))
	case pb.Step_EXCHANGE:
		return step.Count >= 0 && int(step.Count) <= len(step.Refs)
	}
	return false
}

// Walk calls visit for each step, before those in its bodies.
func Walk(steps []Step, visit func(*Step)) {
	for i := range steps {
		visit(&steps[i])
		for _, body := range steps[i].Nested {
			Walk(body, visit)
		}
	}
}
