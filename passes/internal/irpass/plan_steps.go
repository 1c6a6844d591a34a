package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// emit appends the steps that compute a value, once every value has its slot.
func (p *functionPlan) emit(v *ir.Value) {
	args, out := p.layouts(v.Args), p.slots[v].Layout
	switch v.Op {
	case ir.Fusion:
		if inPlace(v) {
			p.copy(out, args[v.Bodies[0].Results[0].Args[0].Index], v.Source)
		}
		p.launch(plan.Stage{Body: v.Bodies[0], Args: args, Out: out})
	case ir.Concat:
		for i, part := range concatParts(v, out) {
			p.copy(part, args[i], v.Source)
		}
	case ir.Check:
		p.add(&plan.Step{Kind: plan.Check, Operands: args, Text: v.Text, Source: v.Source})
	case ir.Exchange:
		for i, arg := range args {
			if !slices.Equal(arg.Strides, tensors.Strides(arg.Type.Shape)) {
				args[i] = p.copy(p.newLayout(v.Args[i]), arg, v.Source)
			}
		}
		p.add(&plan.Step{Kind: plan.Exchange, Operands: append(args, p.elements(v)...), Count: len(v.Args), Text: v.Text})
	case ir.While, ir.For:
		p.loop(v, args)
	case ir.Case:
		step, results := &plan.Step{Kind: plan.Case, Operands: args[:1]}, p.elements(v)
		p.add(step)
		for _, branch := range v.Bodies {
			step.Bodies = append(step.Bodies, p.function(branch, args[1:], results, nil))
		}
	case ir.Parallel:
		p.parallel(v, args)
	}
}

func (p *functionPlan) add(step *plan.Step) {
	p.steps = append(p.steps, step)
	p.tick(step.Layouts()...)
}

func (p *functionPlan) launch(stage plan.Stage) {
	if stage.Out.Type.Shape.Size() > 0 {
		p.add(&plan.Step{Kind: plan.Launch, Parts: []plan.Part{{Stages: []plan.Stage{stage}}}})
	}
}

// copy makes to hold what from does, and returns to.
func (p *functionPlan) copy(to, from plan.Layout, source string) plan.Layout {
	if !sameLayout(to, from) {
		b := ir.NewBuilder("copy")
		unchanged := ir.Value{Op: ir.Reshape, Args: []*ir.Value{b.Param(from.Type)}, Type: from.Type, Source: source}
		p.launch(plan.Stage{Body: b.Finish(b.Emit(unchanged)), Args: []plan.Layout{from}, Out: to})
	}
	return to
}

// elements returns the layouts of a tuple's elements.
func (p *functionPlan) elements(tuple *ir.Value) []plan.Layout {
	layouts := p.layouts(p.results[tuple])
	for i, layout := range layouts {
		if layout.Buffer == nil { // nothing reads it
			layouts[i] = p.newLayout(&ir.Value{Type: tuple.Type.Tuple[i], Source: tuple.Source})
		}
	}
	return layouts
}

func (p *functionPlan) loop(v *ir.Value, args []plan.Layout) {
	carried := p.elements(v)
	for i, layout := range carried {
		args[i] = p.copy(layout, args[i], v.Source)
	}
	body, params := loopBody(v)
	step, control := &plan.Step{Kind: plan.While}, tensor.Bool
	if v.Op == ir.For {
		step.Kind, step.Range, control = plan.For, *body.Params[0].Range, tensor.Int32
	}
	step.Operands = []plan.Layout{p.newLayout(&ir.Value{Type: ir.Type{DType: control}, Source: v.Source})}
	p.add(step)
	needed := slices.Concat(step.Operands, args)
	p.tick(needed...)
	if v.Op == ir.While {
		step.Bodies = [][]*plan.Step{p.function(v.Bodies[0], args, step.Operands, nil)}
	} else {
		args = needed
	}
	step.Bodies = append(step.Bodies, p.function(body, args, carried, params[:v.Count]))
	// A body sees only its arguments, so these are all that must last from one trip to the next.
	p.tick(needed...)
}

func (p *functionPlan) parallel(v *ir.Value, args []plan.Layout) {
	step, results := &plan.Step{Kind: plan.Launch}, p.elements(v)
	for _, body := range v.Bodies {
		var part plan.Part
		var tile []plan.Layout
		for axis, param := range body.Params[:v.Count] {
			part.Grid = append(part.Grid, *param.Range)
			tile = append(tile, denseLayout(&plan.Buffer{Space: plan.Tile, Index: axis}, param.Type))
		}
		scratch := &timeline{space: plan.Scratch, weights: p.weights}
		for _, inner := range scratch.function(body, slices.Concat(tile, args), results, nil) {
			part.Stages = append(part.Stages, inner.Parts[0].Stages[0])
		}
		step.Parts, step.ScratchBytes = append(step.Parts, part), max(step.ScratchBytes, scratch.assignOffsets())
	}
	p.add(step)
}
