package artifacts_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/tensor"
)

// changes lists a difference, with "!" before what is breaking.
func changes(t *testing.T, before, after *bundletest.Builder) (lines []string) {
	d, err := artifacts.Diff(load(t, before), load(t, after))
	require.NoError(t, err)
	for _, change := range d.Changes {
		line := fmt.Sprintf("%s %s: %s", change.Kind, change.Subject, change.Text)
		if change.Breaking {
			line = "!" + line
		}
		lines = append(lines, line)
	}
	assert.Equal(t, len(lines) == 0, d.Identical)
	assert.Equal(t, !slices.ContainsFunc(lines, func(line string) bool { return line[0] == '!' }), d.Compatible)
	return lines
}

func TestDiff(t *testing.T) {
	type builder = bundletest.Builder
	const serve, count, lookup = 0, 1, 2
	for name, c := range map[string]struct {
		edit          func(*builder)
		want, reverse []string
	}{
		"nothing": {edit: func(*builder) {}},
		"a signature goes": {
			func(b *builder) { b.Signatures = b.Signatures[:3] },
			[]string{"!signature insert: removed"}, []string{"signature insert: added"},
		},
		"keys change": {
			func(b *builder) { b.Signatures[count].Inputs[0].Key, b.Signatures[count].Outputs[0].Key = "by", "sum" },
			[]string{
				`!signature count: input "by" added: int32[]`, `!signature count: input "step" removed`,
				`signature count: output "sum" added: int32[]`, `!signature count: output "total" removed`,
				"signature count: no longer compiled for step=[], but still takes that", "signature count: now compiled for by=[]",
			}, nil,
		},
		"a default comes": {
			func(b *builder) { b.Signatures[count].Inputs[0].Default = b.Stored(tensor.Of([]int32{1})) },
			[]string{`signature count: input "step" has a new default`},
			[]string{`!signature count: input "step" no longer has a default`},
		},
		"a type changes": {
			func(b *builder) {
				s := &b.Signatures[lookup]
				s.Inputs[0].Spec.DType, s.ShapeSets[0].Inputs[0].DType = tensor.Int64, tensor.Int64
			},
			[]string{`!signature lookup: input "words": string[-1] -> int64[-1]`}, nil,
		},
		"a batch size goes, but rows are independent": {
			func(b *builder) { b.Signatures[serve].ShapeSets = b.Signatures[serve].ShapeSets[:1] },
			[]string{"signature serving_default: no longer compiled for x=[4,2], but still takes that"},
			[]string{"signature serving_default: now compiled for x=[4,2]"},
		},
		"rows are no longer independent": {
			func(b *builder) {
				s := &b.Signatures[serve]
				s.ShapeSets, s.ShapeSets[0].Batching = s.ShapeSets[:1], nil
			},
			[]string{
				"!signature serving_default: no longer takes x=[4,2]", "!signature serving_default: no longer takes any batch size",
			},
			[]string{"signature serving_default: now compiled for x=[4,2]", "signature serving_default: now takes any batch size"},
		},
		"an open shape is fixed": {
			func(b *builder) { b.Signatures[lookup].ShapeSets[0].Inputs[0].Shape = tensor.Shape{3} },
			[]string{"!signature lookup: no longer takes words=[-1]", "signature lookup: now compiled for words=[3]"},
			[]string{
				"signature lookup: no longer compiled for words=[3], but still takes that",
				"signature lookup: now compiled for words=[-1]",
			},
		},
		"an output's shape changes": {
			func(b *builder) { b.Signatures[serve].ShapeSets[0].Outputs[0].Shape = tensor.Shape{2, 3} },
			[]string{`!signature serving_default: output "y" for x=[2,2]: float32[2,2] -> float32[2,3]`}, nil,
		},
		"retraining": {
			func(b *builder) {
				b.Clusters[0].Weights["interp"] = []bundle.Blob{b.Add(make([]byte, 8))}
				b.Variables[0].Initial, b.Provenance.ModelDigest = b.Stored(tensor.Of([]int32{11})), "sha256:01"
			},
			[]string{
				"weights interp: 1 new (8 bytes), 0 gone (0 bytes), 1 the same", `state variable "total": other contents`,
				"provenance model: sha256:00 -> sha256:01",
			}, nil,
		},
		"a host op's attribute": {
			func(b *builder) { b.HostOps[0].Site.Attrs = graph.Attrs{"n": 1} },
			[]string{"host_op LookupTableFindV2: other contents"}, nil,
		},
		"a node's name": {
			func(b *builder) { b.Clusters[0].Nodes[0].Name = "other" },
			[]string{"other node names, bytecode or layout: changed"}, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			edited := func() *builder {
				b := bundletest.Sample("interp")
				c.edit(b)
				return b
			}
			assert.Equal(t, c.want, changes(t, bundletest.Sample("interp"), edited()))
			if c.reverse != nil {
				assert.Equal(t, c.reverse, changes(t, edited(), bundletest.Sample("interp")))
			}
		})
	}
}
