package tfpolicy

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// deadness works out when each node runs. In TF1's control flow, a Switch leaves one output dead, a
// node with a dead input is dead, and a Merge is alive if any input is. A cluster runs whole or not
// at all, so its nodes must be alive at the same times.
type deadness struct {
	*formulas
	frames map[*graph.Node]*frame
	runs   map[*graph.Node]predicate // always, if there is no entry

	// The Merges that head a loop are taken to iterate together, until their back edges show otherwise.
	irregular map[*frame]bool
	heads     []*graph.Node
}

// Keys of unknowns, besides a graph.Edge for the value of a boolean tensor.
type (
	iterating struct {
		frame *frame
		head  *graph.Node // set in an irregular frame
	}
	alive graph.Edge // an output that is dead for a reason of its own
)

func findDeadness(nodes []*graph.Node, frames map[*graph.Node]*frame) map[*graph.Node]predicate {
	d := &deadness{formulas: newFormulas(), frames: frames, irregular: map[*frame]bool{}}
	for round := 0; ; round++ {
		d.runs, d.heads = map[*graph.Node]predicate{}, nil
		for _, node := range nodes {
			if runs := d.whenRuns(node); runs != always {
				d.runs[node] = runs
			}
		}
		if !d.findIrregularLoops() {
			return d.runs
		}
		// One irregular loop can upset the next. Rather than a round for each, distrust them all.
		if round > 0 {
			for _, head := range d.heads {
				d.irregular[frames[head]] = true
			}
		}
	}
}

func (d *deadness) whenRuns(node *graph.Node) predicate {
	if node.Op == "ControlTrigger" {
		return always
	}
	if isMerge(node) {
		return d.whenMerges(node)
	}
	runs := always
	for _, input := range node.Inputs {
		runs = d.and(runs, d.whenAlive(input))
	}
	for _, input := range node.Control {
		runs = d.and(runs, d.runs[input])
	}
	if isExit(node) {
		return d.afterLoop(node, runs)
	}
	return runs
}

func (d *deadness) whenMerges(node *graph.Node) predicate {
	var inputs []predicate
	for _, input := range node.Inputs {
		if !tfimport.IsNextIteration(input.Node) {
			inputs = append(inputs, d.whenAlive(input))
		}
	}
	if len(inputs) == len(node.Inputs) {
		return d.or(inputs)
	}
	d.heads = append(d.heads, node)
	loop := iterating{frame: d.frames[node]}
	if d.irregular[loop.frame] {
		loop.head = node
	}
	return d.and(d.or(inputs), d.all(d.unknown(loop)))
}

// afterLoop uses that a loop which starts also ends: its Exit is alive if its Enters were.
func (d *deadness) afterLoop(exit *graph.Node, runs predicate) predicate {
	input := exit.Inputs[0]
	if !isLoopSwitch(input.Node) || input.Index != 0 || d.irregular[d.frames[exit]] {
		return runs
	}
	return d.without(runs, []literal{d.unknown(iterating{frame: d.frames[exit]}), -d.unknown(input.Node.Inputs[1])})
}

func (d *deadness) whenAlive(edge graph.Edge) predicate {
	runs := d.runs[edge.Node]
	switch {
	case isSwitch(edge.Node):
		return d.and(runs, d.whenEquals(edge.Node.Inputs[1], edge.Index == 1))
	case edge.Node.Op == "_SwitchN" || edge.Node.Op == "_Recv" || edge.Node.Op == "_HostRecv":
		return d.and(runs, d.all(d.unknown(alive(edge))))
	default:
		return runs
	}
}

func (d *deadness) whenEquals(condition graph.Edge, want bool) predicate {
	if value, known := constantBool(condition.Node); known && value == want {
		return always
	} else if known {
		return never
	}
	if want {
		return d.all(d.unknown(condition))
	}
	return d.all(-d.unknown(condition))
}

func constantBool(node *graph.Node) (value, known bool) {
	literal, ok := node.Attrs["value"].(*graph.Literal)
	if node.Op != "Const" || !ok || literal.Spec.DType != tensor.Bool || literal.Spec.Shape.Size() != 1 {
		return false, false
	}
	constant, err := literal.Tensor()
	return err == nil && constant.Bytes()[0] != 0, err == nil
}

// findIrregularLoops reports whether it found a new loop whose variables may stop at different times.
func (d *deadness) findIrregularLoops() (found bool) {
	continues := map[*frame]predicate{}
	for _, head := range d.heads {
		frame := d.frames[head]
		backEdge := slices.IndexFunc(head.Inputs, func(input graph.Edge) bool { return tfimport.IsNextIteration(input.Node) })
		when := d.and(d.runs[head], d.whenAlive(head.Inputs[backEdge]))
		if first, ok := continues[frame]; !ok {
			continues[frame] = when
		} else if first != when && !d.irregular[frame] {
			d.irregular[frame], found = true, true
		}
	}
	return found
}
