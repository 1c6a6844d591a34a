package irpass

import (
	"context"
	"maps"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/tensor"
)

// recordChecks turns a GPU's checks into kernels, which note the first failure in the plan's status. The
// host then has no need to wait for each.
func recordChecks(_ context.Context, u *Unit) error {
	p := u.Plan
	plan.Walk(p.Steps, func(step *plan.Step) {
		if step.Kind != plan.Check {
			return
		}
		if p.Status == nil {
			p.Status = &plan.Buffer{Space: plan.Arena, Offset: p.ArenaBytes, Size: plan.Alignment}
			p.ArenaBytes += p.Status.Size
		}
		p.Checks = append(p.Checks, &plan.Step{Kind: plan.Check, Text: step.Text, Source: step.Source})
		part := plan.Part{Grid: oneTile, Stages: recordingStages(step, p.Status, len(p.Checks))}
		*step = plan.Step{Kind: plan.Launch, Parts: []plan.Part{part}, Source: step.Source}
	})
	return nil
}

// oneTile is the grid of a part that runs its stages, one after another, in a single block.
var oneTile = []ir.Range{{High: 1}}

func recordingStages(check *plan.Step, status *plan.Buffer, number int) (stages []plan.Stage) {
	failed := denseLayout(status, ir.Type{DType: tensor.Int64})
	detail := failed
	detail.Offset++
	// record overwrites a field of the status if this check is the first to fail.
	record := func(field, value plan.Layout) {
		b := ir.NewBuilder("record")
		ok, earlier, old := b.Param(check.Operands[0].Type), b.Param(failed.Type), b.Param(field.Type)
		stays := b.Or(ok, b.NotEqual(earlier, b.Like(earlier, 0)))
		body := b.Finish(b.Select(stays, old, b.Convert(b.Param(value.Type), tensor.Int64)))
		args := []plan.Layout{check.Operands[0], failed, field, value}
		stages = append(stages, plan.Stage{Body: body, Args: args, Out: field})
	}
	if len(check.Operands) > 1 {
		record(detail, check.Operands[1])
	}
	// Until passScalars gives it a slot, the buffer holds the value as its index.
	record(failed, denseLayout(&plan.Buffer{Space: plan.Scalar, Index: number}, ir.Type{DType: tensor.Int32}))
	return stages
}

// passScalars makes GPU kernels take loop counters and the numbers of checks by value. A counted loop then
// needs nothing but its launches, and equal checks share a kernel.
func passScalars(_ context.Context, u *Unit) error {
	u.Plan.Steps = withScalars(u.Plan.Steps, map[*plan.Buffer]int{})
	return nil
}

// withScalars rewrites steps, given the depth of the loop of each counter around them.
func withScalars(steps []*plan.Step, counters map[*plan.Buffer]int) (rewritten []*plan.Step) {
	for _, step := range steps {
		for _, operand := range step.Operands {
			if counters[operand.Buffer] > 0 { // the host reads its operands from memory
				store := &plan.Step{Kind: plan.Launch, Parts: []plan.Part{{Stages: []plan.Stage{storingStage(operand)}}}}
				rewritten = append(rewritten, withScalars([]*plan.Step{store}, counters)...)
			}
		}
		for _, stage := range step.Stages() {
			for i, arg := range stage.Args {
				stage.Args[i].Buffer = scalarFor(step, arg.Buffer, counters)
			}
		}
		inner := counters
		if step.Kind == plan.For {
			inner = maps.Clone(counters)
			inner[step.Operands[0].Buffer] = len(counters) + 1
		}
		for i, body := range step.Bodies {
			step.Bodies[i] = withScalars(body, inner)
		}
		rewritten = append(rewritten, step)
	}
	return rewritten
}

func storingStage(counter plan.Layout) plan.Stage {
	b := ir.NewBuilder("copy")
	return plan.Stage{Body: b.Finish(b.Param(counter.Type)), Args: []plan.Layout{counter}, Out: counter}
}

// scalarFor returns the argument of a launch that stands for a buffer, or else the buffer.
func scalarFor(launch *plan.Step, buffer *plan.Buffer, counters map[*plan.Buffer]int) *plan.Buffer {
	scalar := plan.ScalarArgument{Loop: counters[buffer]}
	if buffer.Space == plan.Scalar {
		scalar.Value = buffer.Index
	} else if scalar.Loop == 0 {
		return buffer
	}
	if !slices.Contains(launch.Scalars, scalar) {
		launch.Scalars = append(launch.Scalars, scalar)
	}
	return &plan.Buffer{Space: plan.Scalar, Index: slices.Index(launch.Scalars, scalar)}
}
