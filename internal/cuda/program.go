package cuda

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// mostUnrolled bounds the launches that unrolling adds to a program, and with them the time and memory that its
// graphs take. The host queues the trips of any other counted loop, still without waiting for the card.
const mostUnrolled = 1 << 15

// program is a schedule as the host sees it: runs of launches, between the decisions that it has to make.
type program struct {
	actions  []action
	segments int
}

// action is a segment, or else a step that the host carries out.
type action struct {
	segment *segment
	step    *schedule.Step
	bodies  [][]action
}

// segment is a run of launches that needs nothing from the host.
type segment struct {
	index    int
	launches []launch
	// asGraph is false where a graph would gain nothing: for one launch, or for those that differ every time.
	asGraph bool
	// after lists, for each launch, the earlier ones that it waits for. If it is nil, each waits for the last.
	after [][]int
	// bound lists the launches that use a parameter or a result.
	bound []int
}

type launch struct {
	*schedule.Step
	// unrolled holds the counters of the loops around it that were unrolled. Those are the innermost.
	unrolled []int32
}

type programBuilder struct {
	program
	mode   Mode
	budget int64
}

func newProgram(steps []schedule.Step, mode Mode) program {
	b := programBuilder{mode: mode, budget: mostUnrolled}
	b.actions = b.split(steps, 0)
	return b.program
}

// split takes steps that lie within some counted loops which the host runs.
func (b *programBuilder) split(steps []schedule.Step, hostLoops int) (actions []action) {
	var launches []launch
	endSegment := func() {
		if len(launches) > 0 {
			actions, launches = append(actions, action{segment: b.newSegment(launches, hostLoops)}), nil
		}
	}
	for i := range steps {
		step := &steps[i]
		if step.Kind == pb.Step_LAUNCH {
			launches = append(launches, launch{Step: step})
			continue
		}
		if size := unrolledSize(steps[i : i+1]); size <= b.budget {
			b.budget -= size
			launches = unroll(launches, steps[i:i+1], nil)
			continue
		}
		endSegment()
		decision, inner := action{step: step}, hostLoops
		if step.Kind == pb.Step_FOR {
			inner++
		}
		for _, body := range step.Nested {
			decision.bodies = append(decision.bodies, b.split(body, inner))
		}
		actions = append(actions, decision)
	}
	endSegment()
	return actions
}

// unrolledSize counts the launches in steps, or returns more than mostUnrolled if they can't all be in a graph.
func unrolledSize(steps []schedule.Step) (size int64) {
	const tooMany = mostUnrolled + 1
	for _, step := range steps {
		switch {
		case step.Kind == pb.Step_LAUNCH:
			size++
		case step.Kind != pb.Step_FOR:
			return tooMany
		case step.High > step.Low:
			size += int64(min(uint64(step.High-step.Low), tooMany)) * max(unrolledSize(step.Nested[0]), 1)
		}
	}
	return min(size, tooMany)
}

func unroll(launches []launch, steps []schedule.Step, counters []int32) []launch {
	for i := range steps {
		step := &steps[i]
		if step.Kind == pb.Step_LAUNCH {
			launches = append(launches, launch{step, counters})
			continue
		}
		for counter := step.Low; counter < step.High; counter++ {
			launches = unroll(launches, step.Nested[0], append(slices.Clip(counters), int32(counter)))
		}
	}
	return launches
}

func (b *programBuilder) newSegment(launches []launch, hostLoops int) *segment {
	s := &segment{index: b.segments, launches: launches, asGraph: b.mode != Direct && len(launches) > 1}
	b.segments++
	usesHostCounter := func(scalar *pb.Scalar) bool { return scalar.Loop > 0 && int(scalar.Loop) <= hostLoops }
	for i, l := range launches {
		if slices.ContainsFunc(l.Scalars, usesHostCounter) {
			s.asGraph = false
		}
		if slices.ContainsFunc(l.Refs, isBound) {
			s.bound = append(s.bound, i)
		}
	}
	if s.asGraph && b.mode == Branches {
		s.after = dependencies(launches)
	}
	return s
}

func isBound(ref *pb.Ref) bool { return ref.Space == pb.Space_PARAM || ref.Space == pb.Space_RESULT }
