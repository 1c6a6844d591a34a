package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
)

// absorbOnGPU makes tiny launches the stages of one block, and independent ones the parts of one grid.
func absorbOnGPU(launch, next *plan.Step) bool {
	earlier, later := launch.Stages(), next.Stages()
	if !isPlainLaunch(launch) || !isPlainLaunch(next) {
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
	return !slices.ContainsFunc(step.Stages(), isSpecial)
}

func fitsOneBlock(launch *plan.Step, mostElements int) bool {
	part := launch.Parts[0]
	return len(launch.Parts) == 1 && part.Tiles() == 1 &&
		!slices.ContainsFunc(part.Stages, func(stage plan.Stage) bool { return stage.Work() > mostElements })
}
