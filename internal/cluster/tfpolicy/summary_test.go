package tfpolicy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/diag"
)

const golden = `Clustered nodes: 9
Unclustered nodes: 2
Number of clusters: 2

unclustered size 2
 Placeholder 1
 _Arg 1
cluster 2 size 5
 Const 1
 Mul 4
cluster 10 size 4
 Neg 4
`

func TestSummaryRoundTrips(t *testing.T) {
	for _, text := range []string{golden, "\ufeff" + strings.ReplaceAll(golden, "\n", "\r\n")} {
		assert.Equal(t, golden, diag.Must(ParseSummary(text)).String())
	}
}

func TestBadSummaries(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     `no line "Clustered nodes: N"`,
		golden + "what is this\n":              "line 13 is not part of a cluster summary",
		strings.TrimSuffix(golden, " Neg 4\n"): `says "Clustered nodes: 9", but lists 5`,
	} {
		_, err := ParseSummary(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestDiff(t *testing.T) {
	want := diag.Must(ParseSummary(golden))
	got := &Summary{Unclustered: want.Unclustered, Clusters: map[int]OpCounts{0: {"Neg": 4}, 1: {"Const": 1, "Mul": 4}}}
	assert.Empty(t, got.Diff(want))

	got.Clusters[1], got.Clusters[2] = OpCounts{"Mul": 4}, OpCounts{"Abs": 1}
	assert.Equal(t, `Number of clusters: golden 2, got 3 (+1)
cluster 1 beside golden cluster 2: golden size 5, got 4
 Const: golden 1, got 0 (-1)
cluster 2 is new: golden size 0, got 1
 Abs: golden 0, got 1 (+1)
`, got.Diff(want))
}
