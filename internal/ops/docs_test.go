package ops

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops/host"
	"github.com/kiln-aot/kiln/internal/ops/numeric"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/ops.md")

const (
	manualPath = "../../docs/ops.md"
	marker     = "<!-- The rest is generated: go test ./internal/ops -update -->\n"
)

func TestEveryRowIsATensorFlowOpAndSaysHowItRuns(t *testing.T) {
	for op, definition := range table() {
		assert.NotNil(t, opdef.Lookup(op), op)
		explainedKernel := definition.Host != nil && definition.Why != ""
		assert.True(t, definition.Lower != nil || explainedKernel || definition.Refusal != "", op)
	}
}

func TestManualListsEveryOp(t *testing.T) {
	current, err := os.ReadFile(manualPath)
	require.NoError(t, err)
	introduction, _, found := strings.Cut(strings.ReplaceAll(string(current), "\r\n", "\n"), marker)
	require.True(t, found, "the page has lost its marker")
	want := introduction + marker + describeFamilies("Numeric ops", numeric.Families()) +
		describeFamilies("Host ops and refusals", host.Families())
	if *update {
		require.NoError(t, os.WriteFile(manualPath, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, strings.ReplaceAll(string(current), "\r\n", "\n"), "run go test ./internal/ops -update")
}

func describeFamilies(title string, families map[string]row.Table) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n## %s\n", title)
	for _, family := range slices.Sorted(maps.Keys(families)) {
		opsByManner := map[string][]string{}
		for _, op := range slices.Sorted(maps.Keys(families[family])) {
			manner := describeRow(families[family][op])
			opsByManner[manner] = append(opsByManner[manner], "`"+op+"`")
		}
		fmt.Fprintf(&text, "\n### %s\n\n| How | Ops |\n|---|---|\n", family)
		for _, manner := range slices.Sorted(maps.Keys(opsByManner)) {
			fmt.Fprintf(&text, "| %s | %s |\n", manner, strings.Join(opsByManner[manner], ", "))
		}
	}
	return text.String()
}

func describeRow(definition row.Row) string {
	switch {
	case definition.Refusal != "":
		return "Refused: " + definition.Refusal
	case definition.Effect == row.ReadsFile:
		return "Only while compiling, in a restore or init op"
	case definition.Lower == nil:
		return "Host: " + definition.Why
	case definition.Why != "":
		return "Compiled, or else host: " + definition.Why
	}
	return "Compiled"
}
