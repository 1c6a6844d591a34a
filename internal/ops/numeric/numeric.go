// Package numeric defines the TensorFlow ops that lower to IR. A file that starts with a table holds
// one family. expr.go, loops.go, operands.go, infer.go and window.go serve them all.
//
// The lowerings follow TensorFlow's CPU kernels, and are shaped for the back ends: index arithmetic
// is done in i32, half types are widened once around a composite op, and tables that depend only on
// shapes and attributes are computed here, in Go.
package numeric

import "github.com/kiln-aot/kiln/internal/ops/row"

// Families lists the package's tables by the name under which the manual shows them. They are functions, not
// variables, so that the linker can leave the ops out of a program that calls runner.LoadLean alone.
func Families() map[string]row.Table {
	return map[string]row.Table{
		"Activations":              activations(),
		"Arithmetic":               arithmetic(),
		"Blocks and patches":       blocks(),
		"Casts":                    casts(),
		"Colours":                  colours(),
		"Comparisons and logic":    logic(),
		"Complex numbers":          complexNumbers(),
		"Convolutions":             convolutions(),
		"Diagonals":                diagonals(),
		"Elementary functions":     elementary(),
		"Fills and ranges":         fills(),
		"Fourier transforms":       fourier(),
		"Fused ops":                fusedOps(),
		"Gathers":                  gathers(),
		"Gradients":                gradients(),
		"Identities":               identities(),
		"Image resizing":           resizing(),
		"Image warps":              warps(),
		"Joins and splits":         joins(),
		"Layout":                   layout(),
		"Linear algebra":           linearAlgebra(),
		"Matrix products":          products(),
		"Normalisation":            normalisations(),
		"Ordering and searching":   ordering(),
		"Padding":                  paddings(),
		"Pools":                    pools(),
		"Quantisation":             quantisation(),
		"Recurrent cells":          recurrent(),
		"Reductions":               reductions(),
		"Scatters":                 scatters(),
		"Segments":                 segments(),
		"Shapes":                   shapes(),
		"Slices":                   slicing(),
		"Special functions":        specialFunctions(),
		"Stateless random numbers": randomNumbers(),
		"Variable updates":         variableUpdates(),
	}
}
