package graph

import (
	"crypto/sha256"

	"github.com/kiln-aot/kiln/internal/ir"
)

// Cluster is a group of nodes that becomes one executable.
type Cluster struct {
	// Func names a node by its position in Nodes, in decimal, and a weight by its position in Weights.
	Func    *ir.Func
	Weights []*Literal
	Nodes   []Member
}

// Member is a node of a cluster.
type Member struct {
	*Node
	// From holds positions in the cluster's Nodes or, if negative, -1-i for its parameter i.
	From []int
}

// Hash returns the signature hash, which depends neither on names nor on the values of weights.
func (c *Cluster) Hash() [sha256.Size]byte { return sha256.Sum256([]byte(c.Func.String())) }
