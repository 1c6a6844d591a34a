package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireOnlyFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestFailureLeavesThePreviousFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	require.NoError(t, WriteBytes(path, []byte("old")))
	err := Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		return errors.Join(err, io.ErrShortWrite)
	})
	require.ErrorIs(t, err, io.ErrShortWrite)
	requireOnlyFile(t, path, "old")
	require.NoError(t, WriteBytes(path, []byte("new")))
	requireOnlyFile(t, path, "new")
}

func TestLinksAndPermissionsStay(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix links and permissions")
	}
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.WriteFile(target, nil, 0o600))
	require.NoError(t, os.Symlink(target, link))
	require.NoError(t, WriteBytes(link, []byte("new")))
	requireOnlyFile(t, target, "new")
	info, err := os.Stat(target)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
}

func TestErrorNamesThePathAndNotTheTemporaryFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "out")
	err := WriteBytes(path, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, path+": cannot write the file")
	assert.NotContains(t, err.Error(), "out.tmp")
}
