package graphpass

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/program"
)

// checkSupport lists every op that kiln can't run, in one error. It comes after propagation so that
// an op in dead code, such as a branch for training, is no obstacle.
//
// Failing that, it reports the first node that fails in every call. One inside a branch or a loop may
// never run, and is left to fail if it does.
func checkSupport(ctx context.Context, p *program.Program) error {
	var unsupported program.Tally
	var signatures []string
	for _, entry := range p.Entries {
		if slices.Contains(signatures, entry.Signature.Key) {
			continue // another shape set would count the same nodes again
		}
		entry.Graph.Walk(func(n *graph.Node) {
			if reason := refusal(n); reason != "" {
				unsupported.Add(n, reason)
				signatures = slices.Compact(append(signatures, entry.Signature.Key))
			}
		})
	}
	if len(signatures) > 0 {
		return unsupportedError(p, signatures, unsupported.Sorted())
	}
	return forEntries(ctx, p, func(entry *program.Entry) {
		for _, n := range entry.Graph.Nodes {
			if n.Failure != nil && n.State != nil {
				diag.Throw(n.Failure)
			} else if n.Failure != nil {
				diag.Throw(diag.At(n.Failure, "%s", n.Place()))
			}
		}
	})
}

// refusal says why a node can't run, or returns "".
func refusal(n *graph.Node) string {
	if len(n.Bodies) > 0 || n.State != nil || n.Code != nil {
		return ""
	}
	definition, hasRow := ops.Lookup(n.Op)
	takesHandle := slices.ContainsFunc(n.Inputs, isHandle)
	_, isRead := variableReads[n.Op]
	switch {
	case n.Op == graph.ConstOp && !n.Outputs[0].DType.Valid():
		return fmt.Sprintf("constants of type %v are not supported", n.Outputs[0].DType)
	case n.IsConstant():
		return ""
	case definition.Refusal != "":
		return definition.Refusal
	case isUnfed(n):
		return "it needs a value, but is not an input of the signature"
	case isSwitch(n), isFlowOp(n, "Merge"), isFlowOp(n, "Enter"), isFlowOp(n, "Exit"):
		return "it is not part of a whole loop or conditional"
	case (hasRow || isRead || writesState(n)) && takesHandle && n.Inputs[0].Node.Op != graph.HandleOp:
		return "which variable or table it uses is decided at run time"
	case n.Op == "VarIsInitializedOp":
		return "its answer depends on which calls came before"
	case !hasRow && opdef.Lookup(n.Op) == nil:
		return "it is a custom op, or newer than TensorFlow 2.19"
	case !hasRow, takesHandle && n.Inputs[0].Node.State != nil && !n.Inputs[0].Node.State.IsTable:
		return "kiln does not implement it"
	case definition.Effect == row.ReadsFile:
		return "it reads a file, and only the model's own assets can be compiled in"
	}
	return ""
}

func unsupportedError(p *program.Program, signatures []string, uses []program.OpUse) error {
	var text strings.Builder
	text.WriteString("kiln cannot run these ops:")
	for _, use := range uses {
		fmt.Fprintf(&text, "\n  %s: %s (node %q", use.Op, use.Reason, use.Node)
		if use.Function != "" {
			fmt.Fprintf(&text, " in function %q", use.Function)
		}
		if use.Count > 1 {
			fmt.Fprintf(&text, ", and %d more", use.Count-1)
		}
		text.WriteString(")")
	}
	err := &diag.Error{
		Where: "signature " + diag.List(signatures), Text: text.String(), Cause: &program.UnsupportedError{Uses: uses},
		Hint: "export the model without them, or cut them off with --feed and --fetch",
	}
	if len(signatures) > 1 {
		err.Where = "signatures " + diag.List(signatures)
	}
	for _, entry := range p.Entries {
		if !slices.Contains(signatures, entry.Signature.Key) {
			return err.WithHint("other signatures don't use them; choose one, as with --signature %s", entry.Signature.Key)
		}
	}
	return err
}

// checkMustCompile holds a model to its own word: jit_compile=True means compile this whole, or fail.
func checkMustCompile(top *graph.Graph) {
	top.Walk(func(n *graph.Node) {
		if n.MustCompile != "" && program.RunsOnHost(n) {
			diag.Throw(&diag.Error{
				Where: n.Place(),
				Text:  fmt.Sprintf("function %q has jit_compile=True, but this node can't be compiled: %s", n.MustCompile, n.Why),
				Hint:  "to run such nodes on the host, add --disable-pass check-must-compile",
			})
		}
	})
}
