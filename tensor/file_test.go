package tensor

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
)

const arrays = "../testdata/reader/arrays/"

func describe(tensors Map) map[string]string {
	described := map[string]string{}
	for key, t := range tensors {
		described[key] = t.String()
	}
	return described
}

func TestReadsWhatNumPyWrites(t *testing.T) {
	types := diag.Must(ReadFile(arrays+"types.npz", nil))
	assert.Len(t, types, 14)
	for name, got := range types {
		assert.Equal(t, name, got.DType().String())
		if name != "bool" {
			assert.Equal(t, []complex128{0, 1, 2, 3, 4, 5}, diag.Must(Values[complex128](diag.Must(Convert(got, Complex128)))))
		}
	}
	assert.Equal(t, map[string]string{
		"fortran":            "int16[2,3,2] [[[0 1] [2 3] [4 5]] [[6 7] [8 9] [10 11]]]",
		"big_endian":         "float64[3] [0 1 2]",
		"big_endian_complex": "complex64[1] [(1+2i)]",
		"unicode":            `string[3] ["café" "" "日本"]`,
		"big_endian_unicode": `string[2,2] [["a" "bc"] ["d" "é"]]`,
		"binary":             `string[2] ["a\x00b" "\xff"]`,
		"scalar":             "float32[] 1.5",
		"empty":              "int32[0,3] []",
	}, describe(diag.Must(ReadFile(arrays+"variants.npz", nil))))
}

func TestUnnamedArrayGoesToTheOnlyInput(t *testing.T) {
	for _, name := range []string{"unnamed.npz", "version3.npy"} {
		got, err := ReadFile(arrays+name, map[string]Spec{"x": {DType: Float32}})
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"x": "float32[2] [0 1]"}, describe(got))
	}
	_, err := ReadFile(arrays+"matrix.npy", map[string]Spec{"a": {}, "b": {}})
	assert.ErrorContains(t, err, `give a tensor for each of "a", "b"`)
}

func TestBadArrays(t *testing.T) {
	matrix, archive := diag.Must(os.ReadFile(arrays+"matrix.npy")), diag.Must(os.ReadFile(arrays+"types.npz"))
	flipped := slices.Clone(archive)
	flipped[bytes.IndexByte(flipped, '\n')+1] ^= 1
	for want, data := range map[string][]byte{
		`key "words": the array holds pickled`: diag.Must(os.ReadFile(arrays + "objects.npz")),
		"structured arrays":                    diag.Must(os.ReadFile(arrays + "structured.npy")),
		"needs 24 bytes, but has 23":           matrix[:len(matrix)-1],
		"truncated within its header":          matrix[:20],
		"bytes follow the array":               slices.Concat(matrix, matrix),
		"larger than the limit":                npyPreamble("<f4", Shape{1 << 40}),
		`type "M8[s]" is not supported`:        npyPreamble("<M8[s]", Shape{0}),
		".npz file is truncated":               archive[:len(archive)/2],
		"checksum":                             flipped,
		"not a NumPy file":                     []byte("1,2,3"),
		"the file is empty":                    nil,
	} {
		_, err := decodeFile(data, ".npz", nil)
		assert.ErrorContains(t, err, want)
	}
	_, err := ReadFile(arrays+"variants.npz", map[string]Spec{"scalar": {DType: Int32}})
	assert.ErrorContains(t, err, `variants.npz, key "scalar": the value 1.5 cannot`)
	_, err = ReadFile(arrays+"missing.npz", nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestArchiveThatClaimsGigabytesIsRefused(t *testing.T) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	diag.Must(archive.CreateRaw(&zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 8 << 30}))
	require.NoError(t, archive.Close())
	_, err := decodeNPZ(data.Bytes(), nil)
	assert.ErrorIs(t, err, limits.ErrExceeded)
}

func written(t *testing.T, name string, tensors Map) []byte {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, WriteFile(path, tensors))
	return diag.Must(os.ReadFile(path))
}

func TestWritesTheBytesThatNumPyDoes(t *testing.T) {
	matrix := Of([]float32{0, 1, 2, 3, 4, 5}, 2, 3)
	for source, name := range map[*Tensor]string{
		matrix: "matrix.npy", diag.Must(Convert(matrix, BFloat16)): "matrix.npy", Of([]string{"a", "bcd"}, 2): "strings.npy",
	} {
		assert.Equal(t, diag.Must(os.ReadFile(arrays+name)), written(t, name, Map{"x": source}))
	}
}

func TestRoundTrips(t *testing.T) {
	tensors := diag.Must(ReadFile(arrays+"types.npz", nil))
	maps.Copy(tensors, diag.Must(ReadFile(arrays+"variants.npz", nil)))
	tensors["dense/bias:0 é"] = Of([]uint64{math.MaxUint64})
	specs := map[string]Spec{}
	for key, value := range tensors {
		specs[key] = value.Spec()
	}
	for _, name := range []string{"out.npz", "out.JSON"} {
		data := written(t, name, tensors)
		assert.Equal(t, describe(tensors), describe(diag.Must(decodeFile(data, "", specs))))
		assert.Equal(t, data, written(t, name, tensors))
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	folder, one := t.TempDir(), Of([]int8{1})
	assert.ErrorContains(t, WriteFile(filepath.Join(folder, "out.csv"), Map{"a": one}), "end its name in .npz")
	assert.ErrorContains(t, WriteFile(filepath.Join(folder, "out.npy"), Map{"a": one, "b": one}), "holds one tensor, not 2")
	assert.ErrorContains(t, WriteFile(filepath.Join(folder, "out.npz"), Map{"a": nil}), `key "a": the tensor is nil`)
	assert.Empty(t, diag.Must(os.ReadDir(folder)))
}

// requireRewritable checks that whatever a parser accepts is well formed, and survives being saved.
func requireRewritable(t *testing.T, tensors Map) {
	for _, value := range tensors {
		require.NoError(t, value.Check())
		var saved bytes.Buffer
		require.NoError(t, writeNPY(&saved, value))
		again, err := decodeNPY(saved.Bytes())
		require.NoError(t, err)
		require.Equal(t, value.Spec().String(), again.Spec().String())
		require.True(t, bytes.Equal(value.Bytes(), again.Bytes()))
	}
}

func FuzzNPY(f *testing.F) {
	archive := diag.Must(zip.OpenReader(arrays + "variants.npz"))
	defer archive.Close()
	for _, member := range archive.File {
		f.Add(diag.Must(fs.ReadFile(archive, member.Name)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, err := decodeNPY(slices.Clone(data)); err == nil {
			requireRewritable(t, Map{"": value})
		}
	})
}

func FuzzNPZ(f *testing.F) {
	for _, name := range []string{"variants.npz", "unnamed.npz", "objects.npz"} {
		f.Add(diag.Must(os.ReadFile(arrays + name)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if tensors, err := decodeNPZ(data, nil); err == nil {
			requireRewritable(t, tensors)
		}
	})
}
