package irpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
)

// mergeLaunches joins neighbouring launches where a GPU would take longer to start the second than to run
// it. Tiny ones become stages of one block, and independent ones become parts of one grid.
func mergeLaunches(_ context.Context, u *Unit) error {
	u.Plan.Steps = merged(u.Plan.Steps)
	return nil
}

func merged(steps []*plan.Step) (kept []*plan.Step) {
	for _, step := range steps {
		for i, body := range step.Bodies {
			step.Bodies[i] = merged(body)
		}
		if len(kept) == 0 || !absorb(kept[len(kept)-1], step) {
			kept = append(kept, step)
		}
	}
	return kept
}

// absorb makes a launch do the work of the next one too, if that is possible and worth it.
func absorb(launch, next *plan.Step) bool {
	const mostStages, mostLayouts = 24, 256
	earlier, later := launch.Stages(), next.Stages()
	if !isPlainLaunch(launch) || !isPlainLaunch(next) || len(earlier)+len(later) > mostStages ||
		len(launch.Layouts())+len(next.Layouts()) > mostLayouts {
		return false
	}
	mustFollow := slices.ContainsFunc(later, func(stage plan.Stage) bool {
		return slices.ContainsFunc(earlier, stage.MustFollow)
	})
	// One block has a vector for each thread at the first size, and still beats a launch at the second.
	mostElements := 2048
	if mustFollow {
		mostElements = 8192
	}
	switch {
	case fitsOneBlock(launch, mostElements) && fitsOneBlock(next, mostElements):
		launch.Parts = []plan.Part{{Grid: oneTile, Stages: append(earlier, later...)}}
	case mustFollow:
		return false
	default:
		launch.Parts = append(launch.Parts, next.Parts...)
	}
	return true
}

// isPlainLaunch reports whether a step has only maps and reductions, which suit a block of any size.
func isPlainLaunch(step *plan.Step) bool {
	isSpecial := func(stage plan.Stage) bool {
		anchor := stage.Body.Anchor()
		return anchor != nil && anchor.Op != ir.Reduce
	}
	return step.Kind == plan.Launch && step.ScratchBytes == 0 && !slices.ContainsFunc(step.Stages(), isSpecial)
}

func fitsOneBlock(launch *plan.Step, mostElements int) bool {
	part := launch.Parts[0]
	return len(launch.Parts) == 1 && part.Tiles() == 1 &&
		!slices.ContainsFunc(part.Stages, func(stage plan.Stage) bool { return stage.Work() > mostElements })
}
