package irpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
)

const mostMergedStages, mostMergedLayouts = 24, 256

// mergeLaunches joins neighbouring launches where starting the second would take about as long as running it.
func mergeLaunches(_ context.Context, u *Unit) error {
	absorb := absorbOnGPU
	if u.Machine.GPU == nil {
		absorb = func(launch, next *plan.Step) bool { return absorbOnCPU(u.Machine, launch, next) }
	}
	u.Plan.Steps = merged(u.Plan.Steps, absorb)
	return nil
}

// merged applies absorb, which makes a launch do the work of the next one too, or reports that it should not.
func merged(steps []*plan.Step, absorb func(launch, next *plan.Step) bool) (kept []*plan.Step) {
	for _, step := range steps {
		for i, body := range step.Bodies {
			step.Bodies[i] = merged(body, absorb)
		}
		if last := len(kept) - 1; last < 0 || !fitOneKernel(kept[last], step) || !absorb(kept[last], step) {
			kept = append(kept, step)
		}
	}
	return kept
}

func fitOneKernel(launch, next *plan.Step) bool {
	return launch.Kind == plan.Launch && next.Kind == plan.Launch && launch.ScratchBytes+next.ScratchBytes == 0 &&
		len(launch.Stages())+len(next.Stages()) <= mostMergedStages &&
		len(launch.Layouts())+len(next.Layouts()) <= mostMergedLayouts
}

// absorbOnCPU joins launches that are each too small for a second thread.
func absorbOnCPU(model *machine.Model, launch, next *plan.Step) bool {
	isSerial := func(step *plan.Step) bool {
		return len(step.Parts) == 1 && step.Parts[0].Tiles() == 1 &&
			!slices.ContainsFunc(step.Stages(), func(stage plan.Stage) bool { return model.RepaysThreads(stage.Body) })
	}
	if !isSerial(launch) || !isSerial(next) {
		return false
	}
	launch.Parts = []plan.Part{{Grid: oneTile, Stages: append(launch.Stages(), next.Stages()...)}}
	return true
}
