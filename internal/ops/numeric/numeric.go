// Package numeric defines the TensorFlow ops that lower to IR. Each file holds one family, but for
// expr.go, operands.go, infer.go and window.go, which the families share.
//
// The lowerings follow TensorFlow's CPU kernels, and are shaped for the back ends: index arithmetic
// is done in i32, half types are widened once around a composite op, and tables that depend only on
// shapes and attributes are computed here, in Go.
package numeric

import "github.com/kiln-aot/kiln/internal/ops/row"

// Families lists the package's tables by the name under which the manual shows them.
var Families = map[string]row.Table{
	"Activations":           activations,
	"Arithmetic":            arithmetic,
	"Casts":                 casts,
	"Comparisons and logic": logic,
	"Complex numbers":       complexNumbers,
	"Convolutions":          convolutions,
	"Elementary functions":  elementary,
	"Fills and ranges":      fills,
	"Gathers":               gathers,
	"Identities":            identities,
	"Joins and splits":      joins,
	"Layout":                layout,
	"Matrix products":       products,
	"Normalisation":         normalisations,
	"Padding":               paddings,
	"Pools":                 pools,
	"Reductions":            reductions,
	"Shapes":                shapes,
	"Slices":                slicing,
	"Variable updates":      variableUpdates,
}
