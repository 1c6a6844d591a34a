package graph

import "github.com/kiln-aot/kiln/internal/diag"

// Verify checks that each node of a graph, and of the bodies inside it, comes after its inputs and
// fits its bodies and its code.
func Verify(g *Graph) error {
	position := make(map[*Node]int, len(g.Params)+len(g.Nodes))
	for _, param := range g.Params {
		if param.Op != ArgOp || len(param.Outputs) != 1 {
			return diag.Errorf("%s is not a parameter", param.Place())
		}
		position[param] = -1
	}
	for i, n := range g.Nodes {
		if _, repeated := position[n]; repeated {
			return diag.Errorf("%s is listed twice", n.Place())
		}
		position[n] = i
	}
	defined := func(e Edge, before int) bool {
		at, listed := position[e.Node]
		leadsBack := listed && (e.Node.Op == "NextIteration" || e.Node.Op == "RefNextIteration")
		return listed && (at < before || leadsBack) && e.Index >= ControlIndex && e.Index < len(e.Node.Outputs)
	}
	for i, n := range g.Nodes {
		for edge := range n.Dependencies {
			if !defined(edge, i) {
				return diag.Errorf("%s uses %v, which does not come before it", n.Place(), edge)
			}
		}
		if err := verifyParts(n); err != nil {
			return diag.At(err, "%s", n.Place())
		}
	}
	for _, root := range g.Roots() {
		if !defined(root, len(g.Nodes)) {
			return diag.Errorf("graph %q returns %v, which is not in it", g.Name, root)
		}
	}
	return nil
}

func verifyParts(n *Node) error {
	if n.Code != nil && (len(n.Code.Params) != len(n.Inputs) || len(n.Code.Results) != len(n.Outputs)) {
		return diag.Errorf("its code does not fit its inputs and outputs")
	}
	if err := n.CheckBodies(); err != nil {
		return err
	}
	for _, body := range n.Bodies {
		if err := Verify(body); err != nil {
			return err
		}
	}
	return nil
}

// CheckBodies reports a body with the wrong number of parameters or results.
func (n *Node) CheckBodies() error {
	for i, body := range n.Bodies {
		results := len(n.Outputs)
		if n.Op == WhileOp && i == 0 {
			results = 1
		}
		if len(body.Params) != len(n.Args()) || len(body.Results) != results {
			return diag.Errorf("function %q takes %d arguments and gives %d results, not %d and %d",
				body.Name, len(body.Params), len(body.Results), len(n.Args()), results)
		}
	}
	return nil
}
