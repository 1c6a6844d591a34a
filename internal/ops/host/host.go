// Package host defines the TensorFlow ops that run as Go kernels, and those that kiln refuses.
// Each file holds one family.
package host

import (
	"strings"

	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Families lists the package's tables by the name under which the manual shows them.
var Families = map[string]row.Table{
	"Lookup tables":           tableOps,
	"Strings":                 stringOps,
	"Numbers as text":         numberTextOps,
	"Assertions and printing": checkOps,
}

// rowsByNames expands a table in which a key may list several ops, separated by spaces.
func rowsByNames(grouped row.Table) row.Table {
	table := row.Table{}
	for names, definition := range grouped {
		for name := range strings.FieldsSeq(names) {
			table[name] = definition
		}
	}
	return table
}
