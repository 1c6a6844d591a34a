package graph

import (
	"fmt"
	"strings"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// String prints the graph for dumps and tests. It leaves out attributes, and reads no weight.
//
//	graph main(x float32[2,3]) {
//	  y = Relu(x) : float32[2,3]
//	  return y
//	}
func (g *Graph) String() string {
	var text strings.Builder
	g.print(&text, "")
	return text.String()
}

func (g *Graph) print(text *strings.Builder, indent string) {
	params := join(g.Params, func(param *Node) string { return param.Name + " " + param.Outputs[0].describe() })
	fmt.Fprintf(text, "%sgraph %s(%s) {\n", indent, g.Name, params)
	for _, n := range g.Nodes {
		n.print(text, indent+"  ")
	}
	fmt.Fprintf(text, "%s  %s\n%s}\n", indent, strings.TrimSpace("return "+join(g.Roots(), edgeName)), indent)
}

func (n *Node) print(text *strings.Builder, indent string) {
	var inputs []Edge
	for edge := range n.Dependencies {
		inputs = append(inputs, edge)
	}
	fmt.Fprintf(text, "%s%s = %s(%s)", indent, n.Name, n.Op, join(inputs, edgeName))
	if n.State != nil {
		fmt.Fprintf(text, " %q", n.State.Name())
	}
	if len(n.Outputs) > 0 {
		text.WriteString(" : " + join(n.Outputs, Output.describe))
	}
	if n.Failure != nil {
		fmt.Fprintf(text, "  // fails: %v", n.Failure)
	} else if n.Why != "" {
		text.WriteString("  // on the host: " + n.Why)
	}
	text.WriteString("\n")
	for _, body := range n.Bodies {
		body.print(text, indent+"  ")
	}
	if n.Cluster != nil {
		for line := range strings.Lines(n.Cluster.Func.Format(n.Cluster.nameOf)) {
			text.WriteString(indent + "  " + line)
		}
	}
}

func (c *Cluster) nameOf(source string) string {
	var position int
	if _, err := fmt.Sscan(source, &position); err != nil || position < 0 || position >= len(c.Nodes) {
		return source
	}
	return c.Nodes[position].Name
}

func edgeName(e Edge) string {
	switch e.Index {
	case ControlIndex:
		return "^" + e.Node.Name
	case 0:
		return e.Node.Name
	}
	return e.String()
}

func (o Output) describe() string {
	const mostShown = 8
	switch {
	case o.List != nil:
		return fmt.Sprintf("list(%d of %v)", o.List.Length, o.List.Element())
	case o.DType == Resource:
		return "resource"
	case o.DType == Variant:
		return "variant"
	case o.Ref:
		return "&" + o.String()
	case o.Value == nil:
		return o.String()
	case o.Weight:
		return o.String() + " weight"
	case o.Shape.Size() > mostShown || o.DType.IsComplex():
		return o.String() + " constant"
	}
	t, err := o.Value.Tensor()
	switch {
	case err != nil:
		return o.String() + " damaged"
	case o.DType == tensor.String:
		return fmt.Sprintf("%v %q", o.Spec, tensors.Data[string](t))
	case o.DType.IsFloat():
		return fmt.Sprintf("%v %.6g", o.Spec, tensors.Floats(t))
	}
	return fmt.Sprintf("%v %d", o.Spec, tensors.Data[int64](tensors.Cast(t, tensor.Int64)))
}

func join[T any](items []T, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, ", ")
}
