package depfile_test

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/depfile"
)

var shared = []string{"plain.pb", "my model", "a#b", "$HOME", "12:30", `a\ b`, "模型(1)[2]"}

// Each tool's dry run prints "stale" if it would build "out 1" again.
var tools = []struct {
	command      []string
	file, script string
	names        []string
}{
	{
		[]string{"make", "-n"}, "Makefile", "out\\ 1:\n\techo stale\n-include out.d\n",
		append([]string{"lr=0.1", "a|b", "100%", "it's", "a&b"}, shared...),
	},
	{
		[]string{"ninja", "-n", "-v"}, "build.ninja",
		"rule r\n  command = echo stale\n  depfile = out.d\n  generator = 1\nbuild out$ 1: r\n", shared,
	},
}

func TestBuildToolsFollowTheRule(t *testing.T) {
	for _, tool := range tools {
		for _, name := range tool.names {
			t.Run(tool.command[0]+" "+name, func(t *testing.T) {
				if _, err := exec.LookPath(tool.command[0]); err != nil || runtime.GOOS != "linux" {
					t.Skip("it needs the tool, and Linux's file names")
				}
				t.Chdir(t.TempDir())
				write := func(name, text string, age time.Duration) {
					require.NoError(t, os.WriteFile(name, []byte(text), 0o666))
					require.NoError(t, os.Chtimes(name, time.Time{}, time.Now().Add(-age)))
				}
				isStale := func() bool {
					output, err := exec.Command(tool.command[0], tool.command[1:]...).CombinedOutput()
					require.NoError(t, err, "%s", output)
					return strings.Contains(string(output), "stale")
				}
				write(tool.file, tool.script, 3*time.Hour)
				write(name, "", 3*time.Hour)
				write("out 1", "", 2*time.Hour)
				require.NoError(t, depfile.Write("out.d", "out 1", []string{name}))
				assert.False(t, isStale(), "at first")
				write(name, "", time.Hour)
				assert.True(t, isStale(), "after a change")
				require.NoError(t, os.Remove(name))
				assert.True(t, isStale(), "once the source has gone")
			})
		}
	}
}

func TestRefusesWhatNoToolCanRead(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.ErrorContains(t, depfile.Write("out.d", "out", []string{"a\nall: ; rm"}), "neither Make nor Ninja")
	assert.NoFileExists(t, "out.d")
}
