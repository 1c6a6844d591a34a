package graphpass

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

	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/program"
	"github.com/kiln-aot/kiln/passes/internal/manager"
	"github.com/kiln-aot/kiln/tensor"
)

var update = flag.Bool("update", false, "rewrite the goldens")

// programOf returns the program for a graph whose output is its node y, with the shapes that it declares.
func programOf(t *testing.T, text string) *program.Program {
	m, err := model.Open(graphtest.Write(t, t.TempDir(), text), model.Options{Fetches: []string{"y"}})
	require.NoError(t, err)
	return programFor(m)
}

func programFor(m *model.Model) *program.Program {
	inputs := mapSlice(m.Signatures[0].Inputs, func(port model.Port) tensor.Spec { return port.Spec })
	entry := &program.Entry{Signature: m.Signatures[0], Inputs: inputs}
	return &program.Program{Library: m.Library, Model: m, Entries: []*program.Entry{entry}}
}

// Each file holds a graph, and then sections named "after PASS" with the program, or the error, that
// the passes up to that one give.
func TestPasses(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.txtar"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			require.NoError(t, err)
			for i, golden := range archive.Files[1:] {
				last := slices.IndexFunc(Table, func(pass manager.Pass[*program.Program]) bool {
					return "after "+pass.Name == golden.Name
				})
				require.GreaterOrEqual(t, last, 0, golden.Name)
				p := programOf(t, string(archive.Files[0].Data))
				err := manager.Run(t.Context(), Table[:last+1], p, "", manager.Options{Verify: true})
				got := p.Dump()
				if err != nil {
					got = "error: " + err.Error() + "\n"
				}
				if archive.Files[1+i].Data = []byte(got); !*update {
					assert.Equal(t, string(golden.Data), got, golden.Name)
				}
			}
			if *update {
				require.NoError(t, os.WriteFile(path, txtar.Format(archive), 0o666))
			}
		})
	}
}

func TestTableOrder(t *testing.T) { require.NoError(t, manager.CheckOrder(Table)) }
