package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/savedmodel"
)

func TestDemoReadsAsManyDigitsAsTensorFlow(t *testing.T) {
	const folder = "../../testdata/digits"
	model, err := savedmodel.Open(folder+"/model", savedmodel.Options{})
	require.NoError(t, err)
	defer model.Close()
	bundle := filepath.Join(t.TempDir(), "digits.kiln")
	_, err = compiler.CompileFile(t.Context(), model, compiler.Options{Batch: []int{1, 8}}, bundle)
	require.NoError(t, err)

	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, bundle, folder))
	assert.Contains(t, out.String(), "284 of 300 held-out digits read correctly")
}
