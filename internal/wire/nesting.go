package wire

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

// Tree names the fields of a message that lead to a recursive one, and what they hold in turn.
type Tree map[int]Tree

// Recursive returns the tree of a message that holds itself by way of two fields.
func Recursive(outer, inner int) Tree {
	tree := Tree{}
	tree[outer] = Tree{inner: tree}
	return tree
}

// CheckNesting guards the generated decoders, which recurse as deeply as their input tells them to.
func CheckNesting(message []byte, tree Tree) error {
	return diag.Try(func() { descend(string(message), tree, 0) })
}

func descend(message string, tree Tree, depth int) {
	if depth > 2*limits.Nesting {
		diag.Throwf("messages are nested more than %d deep", 2*limits.Nesting)
	}
	for fields := NewReader(message); fields.Next(); {
		if inner := tree[fields.Number]; inner != nil && fields.Type == Bytes {
			descend(fields.Data, inner, depth+1)
		}
	}
}
