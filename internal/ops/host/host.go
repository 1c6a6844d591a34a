// Package host defines the TensorFlow ops that run as Go kernels, and those that kiln refuses.
// Each file holds one family.
package host

import "github.com/kiln-aot/kiln/internal/ops/row"

// Families lists the package's tables by the name under which the manual shows them.
var Families = map[string]row.Table{}
