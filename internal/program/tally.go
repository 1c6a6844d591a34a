package program

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
)

// OpUse counts the nodes of one op that fare alike, and names the first.
type OpUse struct {
	Op       string
	Count    int
	Node     string
	Function string
	Reason   string
}

// Tally counts nodes by op and reason. The zero value is empty.
type Tally struct{ uses map[[2]string]*OpUse }

// Add counts a node.
func (t *Tally) Add(n *graph.Node, reason string) {
	if t.uses == nil {
		t.uses = map[[2]string]*OpUse{}
	}
	key := [2]string{n.Op, reason}
	if t.uses[key] == nil {
		t.uses[key] = &OpUse{Op: n.Op, Node: n.Name, Function: n.Function, Reason: reason}
	}
	t.uses[key].Count++
}

// Sorted returns the counts by op, and then by reason.
func (t *Tally) Sorted() []OpUse {
	var uses []OpUse
	for _, use := range t.uses {
		uses = append(uses, *use)
	}
	slices.SortFunc(uses, func(a, b OpUse) int { return cmp.Or(cmp.Compare(a.Op, b.Op), cmp.Compare(a.Reason, b.Reason)) })
	return uses
}

// UnsupportedError is the cause of the error that lists the ops which kiln can't run.
type UnsupportedError struct{ Uses []OpUse }

func (e *UnsupportedError) Error() string { return "unsupported ops" }

// RunsOnHost reports whether a node, once propagation is done, computes outside any executable.
// Control flow, constants and the access to state don't count.
func RunsOnHost(n *graph.Node) bool {
	return n.Code == nil && n.Cluster == nil && n.State == nil && len(n.Bodies) == 0 && !n.IsConstant()
}
