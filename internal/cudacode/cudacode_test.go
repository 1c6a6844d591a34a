package cudacode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/cudacode"
)

func TestSplitUndoesJoin(t *testing.T) {
	for _, cubin := range []string{"", "\x7fELF\x00\x01\x00"} {
		code := cudacode.Join([]byte(".version 7.0\n"), []byte(cubin))
		text, binary, err := cudacode.Split(code)
		require.NoError(t, err)
		assert.Equal(t, ".version 7.0\n", string(text))
		assert.Zero(t, code[len(text)])
		assert.Equal(t, cubin, string(binary))
	}
}

func TestSplitRefusesDamagedCode(t *testing.T) {
	for _, code := range []string{"", "no end", "text\x00not a cubin"} {
		_, _, err := cudacode.Split([]byte(code))
		assert.ErrorContains(t, err, "damaged")
	}
}
