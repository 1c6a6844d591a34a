package irpass

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

// smallMachine has caches that small graphs overflow.
func smallMachine() *machine.Model {
	model := *machine.AVX2
	model.L1, model.L2 = 1<<10, 8<<10
	return &model
}

func compile(t *testing.T, f *ir.Func, disabled ...string) *Unit {
	u := &Unit{Func: f, Machine: smallMachine()}
	require.NoError(t, manager.Run(t.Context(), Table, u, "test", manager.Options{Disabled: disabled, Verify: true}), disabled)
	return u
}

func TestEachOptionalPassWorksAloneAndCanBeLeftOut(t *testing.T) {
	var optional []string
	for _, pass := range Table {
		if !pass.Required {
			optional = append(optional, pass.Name)
		}
	}
	irtest.Each(t, 40, func(t *testing.T, c *irtest.Case, answer *irtest.Answer) {
		before := c.Func.String()
		for i, name := range optional {
			requireAnswer(t, compile(t, c.Func, slices.Concat(optional[:i], optional[i+1:])...), c, answer, "only %s", name)
			requireAnswer(t, compile(t, c.Func, name), c, answer, "without %s", name)
		}
		require.Equal(t, before, c.Func.String(), "a pass changed its input")
	})
}

func TestResultsAreReproducibleAndParse(t *testing.T) {
	irtest.Each(t, 60, func(t *testing.T, c *irtest.Case, _ *irtest.Answer) {
		u := compile(t, c.Func)
		require.Equal(t, u.Dump(), compile(t, c.Func).Dump())
		for _, f := range []*ir.Func{u.Func, u.Prepare} {
			parsed, err := ir.Parse(f.String())
			require.NoError(t, err)
			require.Equal(t, f.String(), parsed.String())
		}
	})
}

func TestLiveBuffersDoNotOverlap(t *testing.T) {
	irtest.Each(t, 150, func(t *testing.T, c *irtest.Case, _ *irtest.Answer) {
		p := compile(t, c.Func).Plan
		for _, buffer := range p.Arena {
			require.Zero(t, buffer.Offset%plan.Alignment)
		}
		(&ledger{t: t, space: plan.Arena, owners: make([]*plan.Buffer, p.ArenaBytes)}).steps(p.Steps)
	})
}

// ledger follows a plan without regard to the lifetimes that it claims, and notes who last wrote each byte.
type ledger struct {
	t      *testing.T
	space  plan.Space
	owners []*plan.Buffer
}

// access writes first, so that it notices a result which lies over an argument.
func (l *ledger) access(writes, reads []plan.Layout) {
	for i, layout := range slices.Concat(writes, reads) {
		if layout.Buffer.Space != l.space {
			continue
		}
		size := layout.Type.DType.Size()
		for at := range tensors.Indices(layout.Type.Shape) {
			start := layout.Start()
			for axis, stride := range layout.Strides {
				start += at[axis] * stride * size
			}
			for b := start; b < start+size; b++ {
				if i < len(writes) {
					l.owners[layout.Buffer.Offset+b] = layout.Buffer
				} else if l.owners[layout.Buffer.Offset+b] != layout.Buffer {
					l.t.Fatalf("byte %d of %v is overwritten, or was never written", b, layout)
				}
			}
		}
	}
}

func (l *ledger) steps(steps []*plan.Step) {
	for _, step := range steps {
		switch step.Kind {
		case plan.Launch:
			l.launch(step)
		case plan.For:
			for range 2 {
				l.access(step.Operands, nil)
				l.steps(step.Bodies[0])
			}
		case plan.While:
			for trip := range 3 {
				l.steps(step.Bodies[0])
				if l.access(nil, step.Operands); trip < 2 {
					l.steps(step.Bodies[1])
				}
			}
		default:
			l.access(nil, step.Operands)
			l.branches(step.Bodies)
		}
	}
}

func (l *ledger) launch(step *plan.Step) {
	var writes, reads []plan.Layout
	for _, part := range step.Parts {
		scratch := &ledger{t: l.t, space: plan.Scratch, owners: make([]*plan.Buffer, step.ScratchBytes)}
		for _, stage := range part.Stages {
			scratch.access([]plan.Layout{stage.Out}, stage.Args)
			if len(step.Parts) == 1 && part.Tiles() == 1 { // then each stage ends before the next begins
				l.access([]plan.Layout{stage.Out}, stage.Args)
			} else {
				writes, reads = append(writes, stage.Out), append(reads, stage.Args...)
			}
		}
	}
	l.access(writes, reads)
}

// branches leaves a byte to an owner only if every branch does.
func (l *ledger) branches(bodies [][]*plan.Step) {
	before := l.owners
	for i, body := range bodies {
		branch := &ledger{t: l.t, space: l.space, owners: slices.Clone(before)}
		if branch.steps(body); i == 0 {
			l.owners = branch.owners
		}
		for b, owner := range branch.owners {
			if l.owners[b] != owner {
				l.owners[b] = nil
			}
		}
	}
}
