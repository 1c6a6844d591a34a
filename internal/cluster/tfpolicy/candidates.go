package tfpolicy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/tensor"
)

// maxCallDepth is how deep TensorFlow looks into functions.
const maxCallDepth = 50

// excludedOps have an XLA kernel, but auto-clustering passes them over.
var excludedOps = setOf(
	// XLA would draw other numbers.
	"Multinomial", "RandomShuffle", "RandomStandardNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal",
	// XLA would drop the check.
	"Assert", "CheckNumerics",
	// XLA is slower or less exact.
	"MatrixInverse", "MatrixSolve", "NonMaxSuppressionV3", "NonMaxSuppressionV4", "Qr", "ResizeBilinearGrad",
	"SelfAdjointEigV2", "Svd",
	// Their state or meaning lies outside one cluster.
	"StackCloseV2", "StackPopV2", "StackPushV2", "StackV2", "CollectiveReduceV2", "ControlTrigger", "SymbolicGradient",
	"Unique",
)

// shapeOps read only their input's shape, which XLA knows even if the value is not a constant.
var shapeOps = setOf("Rank", "Shape", "ShapeN", "Size", "VariableShape")

func setOf(names ...string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// checker decides what XLA can compile, and remembers the answer for each function.
type checker struct {
	library   *tfimport.Library
	functions map[*graph.Graph]*functionFacts
	depth     int
}

type functionFacts struct {
	compilable     bool
	constantParams []int // those that XLA needs at compile time
}

func findCandidates(nodes []*graph.Node, library *tfimport.Library) []bool {
	c := &checker{library: library, functions: map[*graph.Graph]*functionFacts{}}
	mustBeConstant := c.constantNodes(nodes)
	drivesConstant := map[*graph.Node]bool{}
	for _, node := range nodes {
		for _, control := range node.Control {
			if node.Op == "Const" && isLoopBodyPivot(control) {
				drivesConstant[control] = true
			}
		}
	}
	candidates := make([]bool, len(nodes))
	for i, node := range nodes {
		switch {
		case unitOf(node) != "" || xlaAttr(node, "_XlaMustCompile", library) == true:
			candidates[i] = true
		case xlaAttr(node, "_XlaCompile", library) == false || node.Op == graph.ArgOp || node.Op == "_Retval":
		case drivesConstant[node]: // it would tie the loop's constants into one cluster with whatever is near
		case c.compilable(node):
			// A value that changes would cause a new compilation every time, were it made inside the cluster.
			candidates[i] = !mustBeConstant[node] || !library.Op(node.Op).Stateful
		}
	}
	return candidates
}

// isLoopBodyPivot reports whether a node is the Identity through which a value enters a TF1 loop's body.
func isLoopBodyPivot(node *graph.Node) bool {
	return node.Op == "Identity" && isLoopSwitch(node.Inputs[0].Node) && node.Inputs[0].Index == 1
}

func (c *checker) compilable(node *graph.Node) bool {
	op := c.library.Op(node.Op)
	fits := func(kernel opdef.Kernel) bool { return kernel.Accepts(node.Attrs) }
	switch {
	case op == nil || excludedOps[node.Op] || strings.HasPrefix(node.Op, "TensorArray"):
		return false
	case givesType(node, graph.Variant) || takesType(node, graph.Variant) || c.depth > 0 && takesResource(node):
		return false
	case node.Op == "Const" && givesType(node, tensor.String), node.Op == "Identity" && node.Inputs[0].Output().Ref:
		return false
	case !isCall(node, c.library) && !slices.ContainsFunc(op.XLAKernels, fits):
		return false
	}
	return !slices.ContainsFunc(callees(node, c.library), func(callee graph.FuncRef) bool {
		return !c.function(callee).compilable
	})
}

func (c *checker) function(ref graph.FuncRef) *functionFacts {
	if !c.library.Has(ref.Name) || c.depth == maxCallDepth {
		return &functionFacts{}
	}
	body := diag.Must(c.library.Function(ref))
	if facts, ok := c.functions[body]; ok {
		return facts
	}
	// Entered before it is filled, so that a recursive function finds itself not compilable.
	facts := &functionFacts{}
	c.functions[body] = facts
	c.depth++
	facts.compilable = !slices.ContainsFunc(body.Nodes, func(node *graph.Node) bool { return !c.compilable(node) })
	mustBeConstant := c.constantNodes(body.Nodes)
	c.depth--
	for i, param := range body.Params {
		if mustBeConstant[param] {
			facts.constantParams = append(facts.constantParams, i)
		}
	}
	return facts
}

// constantNodes finds the nodes whose values XLA would need at compile time.
func (c *checker) constantNodes(nodes []*graph.Node) map[*graph.Node]bool {
	constant := map[*graph.Node]bool{}
	for _, node := range slices.Backward(nodes) {
		switch {
		case shapeOps[node.Op]:
		case constant[node]:
			for _, input := range node.Inputs {
				constant[input.Node] = true
			}
		default:
			for _, position := range c.constantInputs(node) {
				if position < len(node.Inputs) {
					constant[node.Inputs[position].Node] = true
				}
			}
		}
	}
	return constant
}

func (c *checker) constantInputs(node *graph.Node) []int {
	var positions []int
	for _, callee := range callees(node, c.library) {
		for _, param := range c.function(callee).constantParams {
			if isControlFlow(node) && !strings.HasSuffix(node.Op, "While") {
				param++ // the first input chooses the branch
			}
			positions = append(positions, param)
		}
	}
	if op := c.library.Op(node.Op); op != nil {
		position := 0
		for _, arg := range op.Inputs {
			for range arg.Count(node.Attrs) {
				if arg.XLAConstant {
					positions = append(positions, position)
				}
				position++
			}
		}
	}
	return positions
}

func isCall(node *graph.Node, library *tfimport.Library) bool {
	return node.Op == "PartitionedCall" || node.Op == "StatefulPartitionedCall" || library.Has(node.Op)
}

func isControlFlow(node *graph.Node) bool {
	op := strings.TrimPrefix(node.Op, "Stateless")
	return op == "If" || op == "Case" || op == "While"
}

// callees returns the functions that a call, If, Case or While runs.
func callees(node *graph.Node, library *tfimport.Library) []graph.FuncRef {
	if library.Has(node.Op) {
		return []graph.FuncRef{{Name: node.Op, Attrs: node.Attrs}}
	}
	switch strings.TrimPrefix(node.Op, "Stateless") {
	case "PartitionedCall", "StatefulPartitionedCall":
		return []graph.FuncRef{node.Attrs.Func("f")}
	case "If":
		return []graph.FuncRef{node.Attrs.Func("then_branch"), node.Attrs.Func("else_branch")}
	case "While":
		return []graph.FuncRef{node.Attrs.Func("cond"), node.Attrs.Func("body")}
	case "Case":
		return node.Attrs.Funcs("branches")
	default:
		return nil
	}
}

// xlaAttr returns an attribute of a node, or else of the function that it calls, or nil.
func xlaAttr(node *graph.Node, name string, library *tfimport.Library) any {
	if node.Attrs.Has(name) || !isCall(node, library) {
		return node.Attrs[name]
	}
	if callee := callees(node, library)[0]; library.Has(callee.Name) {
		return diag.Must(library.Function(callee)).Attrs[name]
	}
	return nil
}

// unitOf names the xla.compile or TPU computation that a node belongs to, if any.
func unitOf(node *graph.Node) string {
	for _, name := range []string{"_xla_compile_id", "_tpu_replicate"} {
		if value, ok := node.Attrs[name]; ok {
			return fmt.Sprint(name, "=", value)
		}
	}
	return ""
}

func takesResource(node *graph.Node) bool { return takesType(node, graph.Resource) }

func takesType(node *graph.Node, dtype tensor.DType) bool {
	return slices.ContainsFunc(node.Inputs, func(input graph.Edge) bool { return input.Output().DType == dtype })
}

func givesType(node *graph.Node, dtype tensor.DType) bool {
	return slices.ContainsFunc(node.Outputs, func(output graph.Output) bool { return output.DType == dtype })
}
