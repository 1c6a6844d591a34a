package irpass

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/machine"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

var update = flag.Bool("update", false, "rewrite what the files under testdata want")

// Each file testdata/PASS/BEHAVIOUR.txtar holds a function "in", and as "want" what the pass makes of it, or
// "unchanged". Its "options" may name passes to run first, and say "strict".
func TestGoldens(t *testing.T) {
	for _, path := range diag.Must(filepath.Glob("testdata/*/*.txtar")) {
		pass := filepath.Base(filepath.Dir(path))
		t.Run(pass+"/"+strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			archive := diag.Must(txtar.ParseFile(path))
			f, err := ir.Parse(string(*section(archive, "in")))
			require.NoError(t, err)
			options := strings.Fields(string(*section(archive, "options")))
			u := &Unit{Func: f, Machine: machine.AVX2, StrictMath: slices.Contains(options, "strict")}
			run(t, u, options...)
			before := u.Dump()
			run(t, u, pass)

			got := u.Dump()
			if u.Plan != nil {
				got = u.Plan.String()
			} else if got == before {
				got = "unchanged\n"
			}
			want := section(archive, "want")
			if *update {
				*want = []byte(got)
				require.NoError(t, os.WriteFile(path, txtar.Format(archive), 0o666))
			}
			assert.Equal(t, string(*want), got)

			c := irtest.WithInputs(f, 1)
			answer, err := c.Answer()
			require.NoError(t, err)
			requireAnswer(t, u, c, answer)
		})
	}
}

func section(archive *txtar.Archive, name string) *[]byte {
	for i := range archive.Files {
		if archive.Files[i].Name == name {
			return &archive.Files[i].Data
		}
	}
	return new([]byte)
}

// run runs some passes, in the table's order.
func run(t *testing.T, u *Unit, names ...string) {
	table := slices.DeleteFunc(slices.Clone(Table), func(pass manager.Pass[*Unit]) bool { return !slices.Contains(names, pass.Name) })
	require.NoError(t, manager.Run(t.Context(), table, u, "test", manager.Options{Verify: true}))
}

// requireAnswer interprets what the passes have made of a case.
func requireAnswer(t *testing.T, u *Unit, c *irtest.Case, answer *irtest.Answer, context ...any) {
	t.Helper()
	if u.Prepare != nil {
		weights, err := c.Interpret(t.Context(), u.Prepare)
		require.NoError(t, err)
		c = &irtest.Case{Args: c.Args, Weights: weights}
	}
	require.NoError(t, answer.Check(c.Interpret(t.Context(), u.Func)), context...)
}

func TestTable(t *testing.T) {
	require.NoError(t, manager.CheckOrder(Table))
	for _, folder := range diag.Must(os.ReadDir("testdata")) {
		assert.True(t, slices.ContainsFunc(Table, func(pass manager.Pass[*Unit]) bool { return pass.Name == folder.Name() }), folder)
	}
}
