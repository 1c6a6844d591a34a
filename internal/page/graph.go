package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/tensor"
)

// graph is the flow of data in a shape set: the nodes of its clusters, joined through the bytecode's registers.
type graph struct {
	Title string  `json:"title"`
	Nodes []*node `json:"nodes"`
	// Starts gives, for each cluster that is launched, the position in Nodes of its first node.
	Starts map[int]int `json:"starts"`
}

type node struct {
	Name     string `json:"name"`
	Op       string `json:"op"`
	Kind     string `json:"kind"` // "port", "compiled", "host" or "state"
	Function string `json:"function,omitempty"`
	Cluster  int    `json:"cluster"` // of a compiled node
	Types    string `json:"types,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Inputs   []int  `json:"inputs,omitempty"`
}

func graphs(b *bundle.Bundle) []*graph {
	all := []*graph{}
	for i := range b.Signatures {
		for j := range b.Signatures[i].ShapeSets {
			all = append(all, newGraph(b, &b.Signatures[i], &b.Signatures[i].ShapeSets[j]))
		}
	}
	return all
}

func formatTypes(specs ...tensor.Spec) string {
	texts := make([]string, len(specs))
	for i, spec := range specs {
		texts[i] = spec.String()
	}
	return strings.Join(texts, ", ")
}

type graphBuilder struct {
	*graph
	bundle    *bundle.Bundle
	signature *bundle.Signature
	set       *bundle.ShapeSet
	// producers holds the nodes whose value each register may have, as far as the instructions have been read.
	producers map[int][]int
	tables    map[int]int
}

func newGraph(b *bundle.Bundle, s *bundle.Signature, set *bundle.ShapeSet) *graph {
	g := graphBuilder{
		graph: &graph{Title: s.Key, Nodes: []*node{}, Starts: map[int]int{}}, bundle: b, signature: s, set: set,
		producers: map[int][]int{}, tables: map[int]int{},
	}
	if len(s.ShapeSets) > 1 {
		g.Title += fmt.Sprintf(" (%s)", formatTypes(set.Inputs...))
	}
	for i, port := range s.Inputs {
		g.assign(i, g.add(node{Name: port.Key, Op: "Input", Kind: "port", Types: formatTypes(set.Inputs[i])}))
	}
	for i := range set.Program.Instructions {
		g.instruction(&set.Program.Instructions[i])
	}
	for _, n := range g.Nodes {
		slices.Sort(n.Inputs)
		n.Inputs = slices.Compact(n.Inputs)
	}
	return g.graph
}

func (g *graphBuilder) add(n node) int {
	g.Nodes = append(g.Nodes, &n)
	return len(g.Nodes) - 1
}

// assign keeps the earlier producers too, since a register that is assigned again joins branches or a loop's trips.
func (g *graphBuilder) assign(register int, producers ...int) {
	const mostJoined = 16 // a chain of branches would otherwise join quadratically many
	joined := slices.Concat(g.producers[register], producers)
	slices.Sort(joined)
	joined = slices.Compact(joined)
	g.producers[register] = joined[max(0, len(joined)-mostJoined):]
}

func (g *graphBuilder) inputs(registers ...int) (producers []int) {
	for _, register := range registers {
		producers = append(producers, g.producers[register]...)
	}
	return producers
}

func (g *graphBuilder) instruction(in *bytecode.Instruction) {
	addFor := func(n node) {
		n.Inputs = g.inputs(in.Args...)
		position := g.add(n)
		for _, result := range in.Results {
			g.assign(result, position)
		}
	}
	switch in.Op {
	case bytecode.Move:
		for i, result := range in.Results {
			g.assign(result, g.producers[in.Args[i]]...)
		}
	case bytecode.Launch:
		g.launch(in)
	case bytecode.Host:
		op := g.bundle.HostOps[in.Index]
		addFor(node{Name: op.Node, Op: op.Site.Op, Kind: "host", Function: op.Function, Reason: op.Reason})
	case bytecode.Table:
		if _, added := g.tables[in.Index]; !added {
			table := g.bundle.Tables[in.Index]
			g.tables[in.Index] = g.add(node{Name: table.Name, Op: table.Site.Op, Kind: "state"})
		}
		g.assign(in.Results[0], g.tables[in.Index])
	case bytecode.Read, bytecode.Write:
		variable := g.bundle.Variables[in.Index]
		addFor(node{Name: variable.Name, Op: fmt.Sprint(in.Op, " variable"), Kind: "state", Types: formatTypes(variable.Spec)})
	case bytecode.Return:
		for i, port := range g.signature.Outputs {
			g.add(node{
				Name: port.Key, Op: "Output", Kind: "port", Types: formatTypes(g.set.Outputs[i]), Inputs: g.inputs(in.Args[i]),
			})
		}
	}
}

// launch draws a cluster once, however often it is launched.
func (g *graphBuilder) launch(in *bytecode.Instruction) {
	cluster := &g.bundle.Clusters[in.Index]
	start, drawn := g.Starts[in.Index]
	if !drawn {
		start = len(g.Nodes)
		g.Starts[in.Index] = start
		for _, member := range cluster.Nodes {
			n := node{
				Name: member.Name, Op: member.Op, Kind: "compiled", Function: member.Function, Cluster: in.Index,
				Types: formatTypes(member.Outputs...),
			}
			for _, input := range member.Inputs {
				if input >= 0 {
					n.Inputs = append(n.Inputs, start+input)
				} else {
					n.Inputs = append(n.Inputs, g.producers[in.Args[-1-input]]...)
				}
			}
			g.add(n)
		}
	}
	for i, result := range in.Results {
		position := len(cluster.Nodes) - 1 // a guess, for a bundle that doesn't say
		if i < len(cluster.ResultNodes) {
			position = cluster.ResultNodes[i]
		}
		if position >= 0 {
			g.assign(result, start+position)
		}
	}
}
