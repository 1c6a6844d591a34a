// Package codegen turns planned IR into executables. Applications use package compiler, which calls it;
// this package offers only the targets' names and one entry point.
package codegen

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Targets lists the targets that have a code generator.
func Targets() []string {
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.name
	}
	return names
}

// Generate makes the code of every kernel in a plan, and the schedule that runs them.
func Generate(ctx context.Context, p *plan.Plan, target string) (*plan.Executable, error) {
	generator, ok := generatorFor(target)
	if !ok {
		return nil, diag.Errorf("there is no code generator for target %q", target)
	}
	s := newScheduler(p)
	kernels := make([]kernelCode, len(s.launches))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, launch := range s.launches {
		group.Go(func() (err error) {
			defer diag.Contain(&err)
			if err = ctx.Err(); err == nil {
				kernels[i] = generator.kernel(launch, p.Machine, s.Kernels[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, kernel := range kernels {
		s.FrameBytes = max(s.FrameBytes, int64(kernel.frame))
	}
	code, err := generator.link(ctx, kernels, s.Schedule)
	if err != nil {
		return nil, err
	}
	encoded, err := s.MarshalVT()
	return &plan.Executable{Schedule: encoded, Code: code, Kernels: len(kernels), Flops: s.flops}, err
}

// generator is a back end.
type generator interface {
	// kernel makes the code for a launch, and says in described how it is to be run.
	kernel(launch *plan.Step, model *machine.Model, described *pb.Kernel) kernelCode
	// link joins kernels into an executable's code, and says in the schedule where each lies.
	link(ctx context.Context, kernels []kernelCode, schedule *pb.Schedule) ([]byte, error)
}

type kernelCode struct {
	code  []byte
	frame int
}
