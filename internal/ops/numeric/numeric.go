// Package numeric defines the TensorFlow ops that lower to IR. Each file holds one family.
package numeric

import (
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Families lists the package's tables by the name under which the manual shows them.
var Families = map[string]row.Table{
	"Identities": identities,
}

var identities = row.Table{
	"Identity": {
		Lower:   row.Single(func(_ *ir.Builder, n *row.Node) *ir.Value { return n.In(0) }),
		Complex: row.Linear,
		Infer:   row.SameShape,
	},
}
