// Package ops is the table of TensorFlow ops, and the ways to use a row: lower it, infer its
// outputs, or run it. The rows themselves are in packages numeric and host.
package ops

import (
	"sync"

	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/numeric"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Unlike sync.OnceValue, this leaves the rows unreachable in a program that never looks one up.
var built struct {
	once  sync.Once
	table row.Table
}

func table() row.Table {
	built.once.Do(func() { built.table = mergeFamilies() })
	return built.table
}

func mergeFamilies() row.Table {
	all := row.Table{}
	for _, families := range []map[string]row.Table{numeric.Families(), host.Families()} {
		for _, family := range families {
			for name, definition := range family {
				if _, taken := all[name]; taken {
					panic("op " + name + " has two rows")
				}
				all[name] = definition
			}
		}
	}
	return all
}

// Lookup returns an op's row.
func Lookup(op string) (row.Row, bool) {
	definition, ok := table()[op]
	return definition, ok
}
