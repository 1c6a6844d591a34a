package listing

import (
	"fmt"
	"strings"

	"github.com/kiln-aot/kiln/internal/device/interpreter"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// Schedule prints the steps, with the memory and the nodes of each. It is empty for the interpreter.
func (e *Executable) Schedule() string {
	if e.Target == interpreter.Target {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "// an arena of %d bytes, and %d of scratch for each thread\n",
		e.Plan.ArenaBytes, e.Plan.ScratchBytes+e.Plan.FrameBytes)
	e.printSteps(&text, e.Plan.Body, "")
	for i, check := range e.Plan.Checks {
		fmt.Fprintf(&text, "// status %d at %s means %q\n", i+1, formatRef(e.Plan.Status), check.Text)
	}
	return text.String()
}

func formatRef(ref *pb.Ref) string {
	name := strings.ToLower(ref.Space.String())
	if ref.Space != pb.Space_ARENA {
		name += fmt.Sprint(ref.Index)
	}
	if ref.Offset != 0 || ref.Space == pb.Space_ARENA {
		name += fmt.Sprint("+", ref.Offset)
	}
	return name
}

func (e *Executable) printSteps(text *strings.Builder, steps []schedule.Step, indent string) {
	line := func(format string, args ...any) { fmt.Fprintf(text, indent+format+"\n", args...) }
	for _, step := range steps {
		body := func(position int) { e.printSteps(text, step.Nested[position], indent+"  ") }
		var refs []string
		for _, ref := range step.Refs {
			refs = append(refs, formatRef(ref))
		}
		operands, nodes := strings.Join(refs, ", "), e.nodesComment(step.Profile.Sources)
		switch step.Kind {
		case pb.Step_LAUNCH:
			line("launch #%d %s (%s)%s", step.Kernel, step.Code.Name, operands, nodes)
		case pb.Step_WHILE:
			line("loop {%s", nodes)
			body(0)
			line("  leave unless %s", operands)
			body(1)
			line("}")
		case pb.Step_FOR:
			line("for %s from %d up to %d {%s", operands, step.Low, step.High, nodes)
			body(0)
			line("}")
		case pb.Step_CASE:
			line("switch %s {%s", operands, nodes)
			for position := range step.Nested {
				line("case %d:", position)
				body(position)
			}
			line("}")
		default:
			line("%s %q (%s)%s", strings.ToLower(step.Kind.String()), step.Text, operands, nodes)
		}
	}
}

// nodesComment names the first node, which is the one that the others were fused with.
func (e *Executable) nodesComment(sources []string) string {
	switch len(sources) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("  ; %q", e.NodeName(sources[0]))
	}
	return fmt.Sprintf("  ; %q and %d more", e.NodeName(sources[0]), len(sources)-1)
}
