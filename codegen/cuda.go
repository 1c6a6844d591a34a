package codegen

import (
	"context"
	"fmt"

	"github.com/kiln-aot/kiln/codegen/internal/gpu"
	"github.com/kiln-aot/kiln/codegen/internal/ptx"
	"github.com/kiln-aot/kiln/internal/cudacode"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// cudaGenerator pairs the GPU schedules with the PTX writer.
type cudaGenerator struct{ target string }

func (g cudaGenerator) kernel(launch *plan.Step, model *machine.Model, described *pb.Kernel) kernelCode {
	k := gpu.Generate(launch, model.GPU, ptx.Target)
	described.Tasks, described.Threads, described.SharedBytes = int64(k.Blocks), int32(k.Threads), int32(k.SharedBytes)
	described.Entry = launch.Parts[0].Stages[0].Name()
	signature := ptx.Signature{
		Capability: cudacode.Capability(g.target), Threads: k.Threads, ReadOnly: k.ReadOnly, Scalars: len(launch.Scalars),
		NeverSpill: k.HasProduct,
	}
	return kernelCode{code: ptx.Compile(k.Code, signature)}
}

func (g cudaGenerator) link(_ context.Context, kernels []kernelCode, schedule *pb.Schedule) ([]byte, error) {
	module := []byte(ptx.Header(cudacode.Capability(g.target)))
	for i, described := range schedule.Kernels {
		described.Entry = fmt.Sprintf("%s_%d", described.Entry, i)
		text := "\n" + ptx.Entry(described.Entry, kernels[i].code)
		described.Offset, described.Size = int64(len(module)), int64(len(text))
		module = append(module, text...)
	}
	schedule.ScratchBytes = 0 // it is in each kernel's shared memory
	return cudacode.Join(module, nil), nil
}

// addChecks lists the checks that a GPU's kernels record.
func (s *scheduler) addChecks(p *plan.Plan) {
	for _, check := range p.Checks {
		s.Checks = append(s.Checks, &pb.Step{Kind: pb.Step_CHECK, Text: []byte(check.Text), Sources: sources(check)})
	}
	if len(p.Checks) > 0 {
		s.Status = &pb.Ref{Space: pb.Space_ARENA, Offset: int64(p.Status.Offset), Size: cudacode.StatusBytes}
	}
}

// addGPUArguments completes the arguments of a launch.
func addGPUArguments(out *pb.Step, launch *plan.Step) {
	for slot, entry := range launch.Table() {
		out.Refs[slot].Written = launch.Writes(entry)
	}
	for _, scalar := range launch.Scalars {
		out.Scalars = append(out.Scalars, &pb.Scalar{Loop: int32(scalar.Loop), Value: int32(scalar.Value)})
	}
}
