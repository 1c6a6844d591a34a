package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/internal/tensors"
)

var (
	spaceNames = [...]string{"arena", "param", "result", "weight", "scratch", "tile", "scalar"}
	stepNames  = [...]string{"launch", "while", "for", "case", "check", "exchange"}
)

// String prints the plan for a person to read.
func (p *Plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "arena of %d bytes\n", p.ArenaBytes)
	printSteps(&text, p.Steps, "")
	return text.String()
}

func printSteps(text *strings.Builder, steps []*Step, indent string) {
	for _, step := range steps {
		fmt.Fprintf(text, "%s%s", indent, stepNames[step.Kind])
		if len(step.Operands) > 0 {
			fmt.Fprint(text, " ", step.Operands)
		}
		text.WriteString("\n")
		for _, part := range step.Parts {
			if len(part.Grid) > 0 {
				fmt.Fprintf(text, "%s  tiles %v\n", indent, part.Grid)
			}
			for _, stage := range part.Stages {
				fmt.Fprintf(text, "%s    %v = %s %v\n", indent, stage.Out, stage.Name(), stage.Args)
			}
		}
		for _, body := range step.Bodies {
			fmt.Fprintf(text, "%s  body\n", indent)
			printSteps(text, body, indent+"    ")
		}
	}
}

func (l Layout) String() string {
	text := spaceNames[l.Buffer.Space]
	if l.Buffer.Space != Arena && l.Buffer.Space != Scratch {
		text += fmt.Sprint(l.Buffer.Index)
	}
	text += fmt.Sprintf("+%d:%v", l.Buffer.Offset+l.Start(), l.Type)
	if !slices.Equal(l.Strides, tensors.Strides(l.Type.Shape)) {
		text += fmt.Sprint("/", l.Strides)
	}
	return text
}

// Name says what kind of work a stage does.
func (s *Stage) Name() string {
	switch anchor := s.Body.Anchor(); {
	case s.Body.IsAttention():
		return "attention"
	case anchor != nil && machine.IsDepthwise(anchor):
		return "depthwise"
	case anchor != nil:
		return anchor.Op.String()
	case slices.ContainsFunc(s.Body.Values, func(v *ir.Value) bool { return v.Op == ir.Gather }):
		return "gather"
	case slices.ContainsFunc(s.Body.Values, func(v *ir.Value) bool { return v.Op.Kind() == ir.Elementwise && v.Rank() > 0 }):
		return "map"
	}
	return "copy"
}
