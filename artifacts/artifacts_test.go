package artifacts_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
)

func load(t *testing.T, b *bundletest.Builder) *artifacts.Bundle {
	t.Helper()
	data, err := b.Bytes()
	require.NoError(t, err)
	loaded, err := artifacts.Load(data)
	require.NoError(t, err)
	return loaded
}

func TestDescribe(t *testing.T) {
	b := bundletest.Sample("interp", "wasm")
	b.HostOps = append(b.HostOps, b.HostOps[0]) // as another shape set would
	d := load(t, b).Describe()
	assert.Equal(t, map[string]int{"LookupTableFindV2": 1, "LookupTableInsertV2": 1}, d.HostOps)
	assert.Equal(t, []artifacts.Table{{Name: "ids", Op: "MutableHashTableV2", Entries: 2, Mutable: true}}, d.Tables)
	assert.Equal(t, map[string]int64{"interp": 8, "wasm": 8}, d.Clusters[0].WeightBytes)
	assert.Equal(t, int64(8), d.Sizes.Weights, "shape sets and targets share the weight")
	assert.Equal(t, []int{2, 3}, d.Signatures[1].ShapeSets[0].Clusters)
	assert.True(t, d.Signatures[1].ShapeSets[0].Stateful)
}

func TestJSONHasNoNulls(t *testing.T) {
	b := bundletest.New("interp")
	b.ShapeSet("nothing", nil, nil, false, "return")
	text, err := json.Marshal(load(t, b).Describe())
	require.NoError(t, err)
	assert.NotContains(t, string(text), "null")
	assert.Contains(t, string(text), `"host_ops":{}`)
}

func TestIRHasNodeNames(t *testing.T) {
	b := load(t, bundletest.Sample("interp"))
	text, err := b.IR("")
	require.NoError(t, err)
	assert.Contains(t, text, `%2 = add %0 %1 : i32[] @"add"`)
	require.NoError(t, b.Close())
	_, err = b.IR("")
	require.ErrorIs(t, err, os.ErrClosed)
	require.ErrorIs(t, b.Verify(), os.ErrClosed)
}
