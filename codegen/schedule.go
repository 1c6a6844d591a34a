package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// scheduler writes a plan in the form that a bundle stores, with one kernel for all equal launches.
type scheduler struct {
	*pb.Schedule
	launches []*plan.Step // one for each kernel
	byKey    map[string]int
	flops    int64
	onGPU    bool
}

func newScheduler(p *plan.Plan) *scheduler {
	s := &scheduler{Schedule: &pb.Schedule{ArenaBytes: int64(p.ArenaBytes)}, byKey: map[string]int{}}
	for _, weight := range p.Weights {
		s.WeightBytes = append(s.WeightBytes, int64(weight.Bytes()))
	}
	for _, buffer := range p.Arena {
		s.Lifetimes = append(s.Lifetimes, &pb.Lifetime{
			Offset: int64(buffer.Offset), Size: int64(buffer.Size),
			First: int32(buffer.First), Last: int32(buffer.Last), Source: []byte(buffer.Source),
		})
	}
	s.onGPU = p.Machine.GPU != nil
	s.Steps = s.steps(p.Steps, 1)
	s.addChecks(p)
	return s
}

// steps converts steps that run a number of times in each call, as far as that is known.
func (s *scheduler) steps(steps []*plan.Step, times int64) []*pb.Step {
	converted := make([]*pb.Step, len(steps))
	for i, step := range steps {
		out := &pb.Step{
			Kind: pb.Step_Kind(step.Kind), Low: int64(step.Range.Low), High: int64(step.Range.High),
			Count: int32(step.Count), Text: []byte(step.Text), Sources: sources(step),
		}
		operands := step.Operands
		if step.Kind == plan.Launch {
			operands, out.Kernel = step.Table(), int32(s.kernel(step))
			s.ScratchBytes = max(s.ScratchBytes, int64(step.ScratchBytes))
			s.flops += times * s.Kernels[out.Kernel].Flops
		}
		for _, layout := range operands {
			out.Refs = append(out.Refs, refTo(layout, step.Kind == plan.Launch))
		}
		if s.onGPU && step.Kind == plan.Launch {
			addGPUArguments(out, step)
		}
		for _, body := range step.Bodies {
			out.Bodies = append(out.Bodies, &pb.Body{Steps: s.steps(body, times*int64(max(1, step.Range.Len())))})
		}
		converted[i] = out
	}
	return converted
}

// refTo names a layout's bytes. A kernel's may be strided, so they reach to the end of the buffer.
func refTo(layout plan.Layout, forKernel bool) *pb.Ref {
	buffer, size := layout.Buffer, layout.Type.Bytes()
	if forKernel {
		size = buffer.Size - layout.Start()
	}
	return &pb.Ref{
		Space: pb.Space(buffer.Space), Index: int32(buffer.Index),
		Offset: int64(buffer.Offset + layout.Start()), Size: int64(size),
	}
}

// sources lists the nodes behind a step, those of its anchors first.
func sources(step *plan.Step) (all [][]byte) {
	seen := map[string]bool{"": true}
	add := func(v *ir.Value) {
		if v != nil && !seen[v.Source] {
			seen[v.Source], all = true, append(all, []byte(v.Source))
		}
	}
	add(&ir.Value{Source: step.Source})
	for _, part := range step.Parts {
		for _, stage := range part.Stages {
			add(stage.Body.Anchor())
		}
		for _, stage := range part.Stages {
			stage.Body.Walk(add)
		}
	}
	return all
}

func (s *scheduler) kernel(launch *plan.Step) int {
	key := kernelKey(launch)
	if s.onGPU { // its barriers and its use of caches depend on what overlaps
		key += fmt.Sprint(launch.ReadOnly(), launch.Hazards())
	}
	number, known := s.byKey[key]
	if !known {
		number = len(s.launches)
		s.byKey[key], s.launches, s.Kernels = number, append(s.launches, launch), append(s.Kernels, describe(launch))
	}
	return number
}

// kernelKey returns text that is equal for launches that need the same code.
func kernelKey(launch *plan.Step) string {
	var key strings.Builder
	table := launch.Table()
	for _, part := range launch.Parts {
		fmt.Fprintln(&key, part.Grid)
		for _, stage := range part.Stages {
			key.WriteString(stage.Body.Format(func(string) string { return "" }))
		}
	}
	for _, layout := range launch.Layouts() {
		if buffer := layout.Buffer; buffer.Space >= plan.Scratch {
			fmt.Fprintln(&key, buffer.Space, buffer.Index, buffer.Offset+layout.Start(), layout.Strides)
		} else { // a target may rely on what the offset tells of the alignment
			fmt.Fprintln(&key, slices.IndexFunc(table, layout.SameStart), layout.Start()%plan.Alignment, layout.Strides)
		}
	}
	return key.String()
}

// describe names a kernel after its stages and its result, and counts its work.
func describe(launch *plan.Step) *pb.Kernel {
	kernel := &pb.Kernel{}
	var names []string
	var result ir.Type
	for _, part := range launch.Parts {
		names = names[:0]
		for _, stage := range part.Stages {
			names, result = append(names, stage.Name()), stage.Out.Type
			kernel.Bytes += int64(part.Tiles() * stage.Body.Traffic())
			stage.Body.Walk(func(v *ir.Value) { kernel.Flops += int64(part.Tiles() * v.Flops()) })
		}
	}
	kernel.Name = strings.Join(slices.Compact(names), "+") + " " + result.String()
	return kernel
}
