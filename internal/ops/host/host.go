// Package host defines the TensorFlow ops that run as Go kernels, and those that kiln refuses.
// Each file holds one family.
package host

import (
	"maps"
	"strings"

	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Families lists the package's tables by the name under which the manual shows them. They are functions, not
// variables, so that the linker can leave the ops out of a program that calls runner.LoadLean alone.
func Families() map[string]row.Table {
	return map[string]row.Table{
		"Lookup tables":           tableOps(),
		"Strings":                 merged(stringOps(), letterCaseOps(), regexOps(), unicodeOps(), numberTextOps(), encodingOps()),
		"Hashes and crosses":      merged(hashOps(), crossOps()),
		"Example parsing":         exampleOps(),
		"Sparse tensors":          merged(sparseLayoutOps(), sparseMathOps(), sparseSegmentOps(), setOps()),
		"Lists and optionals":     merged(listOps(), optionalOps()),
		"Ragged tensors":          merged(raggedOps(), packingOps()),
		"Selecting and counting":  merged(selectionOps(), countOps()),
		"Detection and decoding":  merged(suppressionOps(), ctcOps()),
		"Images":                  imageOps(),
		"Audio":                   audioOps(),
		"Random numbers":          randomOps(),
		"Assertions and printing": checkOps(),
		"Refused":                 refusedOps(),
	}
}

func merged(tables ...row.Table) row.Table {
	all := row.Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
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
