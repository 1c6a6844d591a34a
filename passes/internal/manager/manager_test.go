package manager

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
)

// text is a unit that is broken while it ends in "!".
type text struct{ string }

func (u *text) Dump() string { return u.string }

func (u *text) Verify() error {
	if strings.HasSuffix(u.string, "!") {
		return errors.New("it shouts")
	}
	return nil
}

func appending(name, suffix string) Pass[*text] {
	return Pass[*text]{Name: name, Run: func(_ context.Context, u *text) error {
		u.string += suffix
		return nil
	}}
}

func TestOnlyOptionalPassesCanBeDisabled(t *testing.T) {
	table := []Pass[*text]{appending("a", "a"), appending("b", "b"), appending("c", "c")}
	table[2].Required = true
	unit, timed := new(text), []string{}
	options := Options{Disabled: []string{"b", "c"}, Timing: func(pass string, _ time.Duration) { timed = append(timed, pass) }}
	require.NoError(t, Run(t.Context(), table, unit, "unit", options))
	assert.Equal(t, "ac", unit.string)
	assert.Equal(t, []string{"a", "c"}, timed)
}

func TestVerifyingNamesThePass(t *testing.T) {
	table := []Pass[*text]{appending("break", "!"), appending("mend", ".")}
	require.NoError(t, Run(t.Context(), table, new(text), "unit", Options{}))
	assert.ErrorContains(t, Run(t.Context(), table, new(text), "unit", Options{Verify: true}), "after pass break: it shouts")
	assert.ErrorContains(t, Run(t.Context(), table[:1], new(text), "unit", Options{}), "after pass break")
	assert.ErrorContains(t, Run(t.Context(), table, new(text), "unit", Options{Disabled: []string{"mend"}}), "after pass break")
}

func TestOnlyChangesAreDumped(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new")
	table := []Pass[*text]{appending("idle", ""), appending("busy", "b")}
	require.NoError(t, Run(t.Context(), table, &text{"a"}, "unit", Options{DumpTo: folder}))
	dumps := map[string]string{}
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		dumps[entry.Name()] = string(diag.Must(os.ReadFile(filepath.Join(folder, entry.Name()))))
	}
	assert.Equal(t, map[string]string{"unit.00.input.txt": "a", "unit.02.busy.txt": "ab"}, dumps)
}

func TestARunStopsAtAnErrorOrWhenCancelled(t *testing.T) {
	refusal := errors.New("refused")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, row := range []struct {
		run  func(context.Context, *text) error
		want error
	}{
		{func(context.Context, *text) error { return refusal }, refusal},
		{func(context.Context, *text) error { diag.Throw(refusal); return nil }, refusal},
		{func(context.Context, *text) error { cancel(); return nil }, context.Canceled},
	} {
		unit := new(text)
		assert.ErrorIs(t, Run(ctx, []Pass[*text]{{Run: row.run}, appending("late", "x")}, unit, "unit", Options{}), row.want)
		assert.Empty(t, unit.string)
	}
}

func TestCheckOrder(t *testing.T) {
	first, second := Pass[*text]{Name: "first"}, Pass[*text]{Name: "second", After: "first"}
	assert.NoError(t, CheckOrder([]Pass[*text]{first, second}))
	assert.EqualError(t, CheckOrder([]Pass[*text]{second, first}), "pass second must come after first")
}
