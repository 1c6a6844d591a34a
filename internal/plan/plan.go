// Package plan describes an executable before its code exists: which kernels run in which order, and
// where in memory every value lies.
package plan

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// Alignment is the alignment of every buffer in the arena and in scratch memory.
const Alignment = 64

// Plan is the schedule and the memory of one function.
type Plan struct {
	Steps      []*Step
	ArenaBytes int
	Arena      []*Buffer
	Weights    []ir.Type
	Machine    *machine.Model // that it was made for
	// On a GPU, Checks are not among the steps. Kernels record the first that fails in Status.
	Checks []*Step
	Status *Buffer
}

// Executable is what a code generator makes of a plan.
type Executable struct {
	Schedule, Code []byte
	Kernels        int
	Flops          int64 // in one call, counting one trip of each loop whose trips aren't known
}

// Space says whose memory a buffer is.
type Space uint8

// The spaces.
const (
	Arena   Space = iota // the call's working memory
	Param                // the function's Index-th argument
	Result               // its Index-th result
	Weight               // its Index-th weight
	Scratch              // the working memory of the thread that runs a tile
	Tile                 // no memory: the Index-th coordinate of the tile that is being computed
	Scalar               // no memory: the Index-th of a GPU launch's Scalars
)

// Buffer is a block of memory.
type Buffer struct {
	Space Space
	Index int
	Size  int
	// In the arena and in scratch memory: where it lies, and the first and last steps that touch it.
	Offset      int
	First, Last int
	Source      string
}

// Layout says where a tensor's elements are.
type Layout struct {
	Buffer  *Buffer
	Offset  int // in elements, like the strides
	Strides []int
	Type    ir.Type
}

// Stage computes one fusion.
type Stage struct {
	Body *ir.Func
	Args []Layout
	Out  Layout
}

// Part is a box of tiles, each of which runs the same stages.
type Part struct {
	Grid   []ir.Range
	Stages []Stage
}

// StepKind says what a step does.
type StepKind uint8

// The kinds of step.
const (
	Launch   StepKind = iota // runs Parts: one stage without a grid, shared out by its own loops, or tiles
	While                    // runs Bodies[0], and while the bool Operands[0] is then true, Bodies[1] and again
	For                      // runs Bodies[0] with each value of Range in the i32 Operands[0]
	Case                     // runs the body that the i32 Operands[0] picks
	Check                    // fails with Text unless the bool Operands[0] is true; Operands[1] is the detail
	Exchange                 // hands the first Count Operands to the host operation Text, which fills the rest
)

// Step is one entry of a schedule.
type Step struct {
	Kind         StepKind
	Parts        []Part
	ScratchBytes int
	Scalars      []ScalarArgument
	Bodies       [][]*Step
	Operands     []Layout
	Range        ir.Range
	Count        int
	Text         string
	Source       string
}

// Walk calls visit for each step, before those in its bodies.
func Walk(steps []*Step, visit func(*Step)) {
	for _, step := range steps {
		visit(step)
		for _, body := range step.Bodies {
			Walk(body, visit)
		}
	}
}

// Tiles returns how many tiles a part has.
func (p *Part) Tiles() int {
	tiles := 1
	for _, axis := range p.Grid {
		tiles *= axis.Len()
	}
	return tiles
}

// SameStart reports whether two layouts start at the same address.
func (l Layout) SameStart(other Layout) bool {
	return l.Buffer == other.Buffer && l.Start() == other.Start()
}

// Start returns the bytes from the start of the buffer to the first element.
func (l Layout) Start() int { return l.Offset * l.Type.DType.Size() }

// Layouts returns every layout that the step itself touches, some perhaps more than once.
func (s *Step) Layouts() []Layout {
	layouts := slices.Clone(s.Operands)
	for _, part := range s.Parts {
		for _, stage := range part.Stages {
			layouts = append(append(layouts, stage.Args...), stage.Out)
		}
	}
	return layouts
}

// Table returns the layouts whose addresses a launch passes to its kernel.
func (s *Step) Table() (table []Layout) {
	for _, layout := range s.Layouts() {
		if layout.Buffer.Space < Scratch && !slices.ContainsFunc(table, layout.SameStart) {
			table = append(table, layout)
		}
	}
	return table
}
