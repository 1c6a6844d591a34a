package graphpass

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/passes/internal/manager"
)

var mutations = flag.Int("mutations", 60, "how many ways to damage each test graph")

// mutate replaces a few of a graph's ops, inputs and attributes with others that it holds.
func mutate(random *rand.Rand, text string) string {
	var lines [][]string
	var ops, operands []string
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if lines = append(lines, words); len(words) > 2 && words[1] == "=" {
			ops = append(ops, words[2])
			operands = slices.Concat(operands, words[3:], []string{words[0], words[0] + ":1", "^" + words[0]})
		}
	}
	for range 1 + random.IntN(2) {
		words := lines[random.IntN(len(lines))]
		switch at := random.IntN(len(words)); {
		case at == 2 && words[1] == "=":
			words[at] = ops[random.IntN(len(ops))]
		case at > 2 && words[1] == "=", at > 0 && words[0] == "return":
			words[at] = operands[random.IntN(len(operands))]
		}
	}
	return strings.Join(mapSlice(lines, func(words []string) string { return strings.Join(words, " ") }), "\n")
}

// A damaged graph either compiles or gets an error about the model: never a panic, nor a broken invariant.
func TestDamagedGraphs(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.txtar"))
	require.NoError(t, err)
	file, imported := filepath.Join(t.TempDir(), "graph.pb"), 0
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		require.NoError(t, err)
		for seed := range *mutations {
			text := mutate(rand.New(rand.NewPCG(uint64(seed), 0)), string(archive.Files[0].Data))
			data, err := graphtest.Encode(text)
			if err != nil {
				continue
			}
			require.NoError(t, os.WriteFile(file, data, 0o666))
			m, err := model.Open(file, model.Options{Fetches: []string{"y"}})
			if err != nil {
				continue
			}
			imported++
			require.NotPanics(t, func() {
				err = manager.Run(t.Context(), Table, programFor(m), "", manager.Options{Verify: true})
			}, text)
			if err != nil {
				require.NotContains(t, err.Error(), "internal error", text)
			}
		}
	}
	require.Greater(t, imported, len(paths)**mutations/3)
}
