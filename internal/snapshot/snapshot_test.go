package snapshot

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/tensor"
)

var update = flag.Bool("update", false, "write the file of the present format version")

func sample() *Snapshot {
	return &Snapshot{
		Signature: "serving_default", Calls: 3,
		Inputs:  tensor.Map{"words": tensor.Of([]string{"a\x00", "\xff"}, 2), "flag": tensor.Of([]bool{true})},
		Outputs: tensor.Map{"odd\xff": tensor.Of([]float64{1.5, -2}, 1, 2), "z": tensor.Of([]complex64{1i})},
		Source: Source{
			Path: "../model", Digest: "sha256:00", Tags: []string{"serve"}, Feeds: []string{"x:0"}, Fetches: []string{"y"},
			Precision: "bf16", StrictMath: true,
		},
	}
}

func encode(t testing.TB, s *Snapshot) []byte {
	var file bytes.Buffer
	require.NoError(t, s.Write(&file))
	return file.Bytes()
}

// A released format stays readable, and changes only with its version.
func TestVersion1(t *testing.T) {
	const path = "testdata/version1.snapshot"
	if *update {
		require.NoError(t, os.WriteFile(path, encode(t, sample()), 0o666))
	}
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, file, encode(t, sample()))
	parsed, err := Parse(file)
	require.NoError(t, err)
	assert.Equal(t, sample(), parsed)
}

func TestAnyDamageIsSeen(t *testing.T) {
	file := encode(t, sample())
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1
		_, err := Parse(flipped)
		assert.Error(t, err, "byte %d flipped", i)
		_, err = Parse(file[:i])
		assert.Error(t, err, "cut at %d", i)
	}
	file[len(Magic)] = FormatVersion + 1
	_, err := Parse(file)
	assert.ErrorContains(t, err, "format version 2, but this kiln reads versions up to 1")
}

func TestTheSourceMovesWithTheSnapshot(t *testing.T) {
	before, after := filepath.Join(t.TempDir(), "before"), filepath.Join(t.TempDir(), "after")
	require.NoError(t, os.MkdirAll(filepath.Join(before, "calls"), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(before, "m.kiln"), nil, 0o666))
	require.NoError(t, sample().Save(filepath.Join(before, "calls", "a"), filepath.Join(before, "m.kiln")))
	require.NoError(t, os.Rename(before, after))

	moved := filepath.Join(after, "calls", "a")
	file, err := os.ReadFile(moved)
	require.NoError(t, err)
	parsed, err := Parse(file)
	require.NoError(t, err)
	assert.Equal(t, "../m.kiln", parsed.Source.Path)
	assert.FileExists(t, parsed.Source.Locate(moved))
}

// FuzzParse gives each input the right checksum, to reach what lies behind it.
func FuzzParse(f *testing.F) {
	file := encode(f, sample())
	f.Add(file[:len(file)-sumSize])
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := bundle.SumOf(body)
		parsed, err := Parse(slices.Concat(body, sum[:]))
		if err != nil {
			return
		}
		again, err := Parse(encode(t, parsed))
		require.NoError(t, err)
		assert.Equal(t, encode(t, parsed), encode(t, again))
	})
}
