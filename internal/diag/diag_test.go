package diag

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestErrorGathersPlaces(t *testing.T) {
	inner := Errorf("cannot read: %w", io.EOF).WithHint("try %d", 2)
	err := At(At(inner, "node %q", "a"), "file")
	assert.EqualError(t, err, "file, node \"a\": cannot read: EOF\n  hint: try 2")
	assert.ErrorIs(t, err, io.EOF)
	assert.Empty(t, inner.Where)
	assert.NoError(t, At(nil, "file"))
}

func TestAtKeepsTheTextAroundAWrappedError(t *testing.T) {
	assert.EqualError(t, At(fmt.Errorf("outer: %w", Errorf("inner")), "file"), "file: outer: inner")
}

func TestTryCatchesOnlyThrows(t *testing.T) {
	assert.NoError(t, Try(func() { assert.Equal(t, 1, Must(1, nil)) }))
	assert.ErrorIs(t, Try(func() { Must(1, io.EOF) }), io.EOF)
	assert.EqualError(t, Try(func() { Throwf("bad %d", 1) }), "bad 1")
	assert.PanicsWithValue(t, "a bug", func() { _ = Try(func() { panic("a bug") }) })
}

func TestList(t *testing.T) {
	assert.Equal(t, "none", List(nil))
	assert.Equal(t, `"a", "b\n"`, List([]string{"a", "b\n"}))
	assert.Contains(t, List(make([]string, 23)), `"" and 3 more`)
}

func TestNearMatches(t *testing.T) {
	names := []string{"bias", "dense/Softmax", "softmax_1", "sofmax"}
	assert.Equal(t, []string{"sofmax", "softmax_1", "dense/Softmax"}, NearMatches("softmax", names))
	assert.Empty(t, NearMatches("kernel", names))
}
