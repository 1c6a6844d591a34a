// Package promise holds kiln to what its releases offered. A file lists each part of an interface on a line, and
// the list may only grow.
package promise

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Keep fails the test if a line of the file is no longer offered, or if something is offered that the file
// lacks. With update, it adds what the file lacks. It never removes a line.
func Keep(t *testing.T, path string, offered []string, update bool) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	promised := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	assert.Empty(t, without(promised, offered), "a release offered these, so they must stay")
	added := without(offered, promised)
	if !update {
		assert.Empty(t, added, "these will be promises: if they are meant to be, run the test with -update")
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(promised, added...))))
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666))
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
