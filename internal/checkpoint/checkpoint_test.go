package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const fixtures = "../../testdata/reader/checkpoints"

func open(t *testing.T, prefix string) *Checkpoint {
	t.Helper()
	c, err := Open(prefix)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func read(c *Checkpoint, key, slice string) (*tensor.Tensor, error) {
	literal, err := c.Slice(key, slice)
	if err != nil {
		return nil, err
	}
	return literal.Tensor()
}

func copyFixtures(t *testing.T) (prefix, data string) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(fixtures)))
	return filepath.Join(folder, "types"), filepath.Join(folder, "types.data-00000-of-00001")
}

func TestEveryType(t *testing.T) {
	special := map[string]string{
		"bool":       "bool[2,3] [[false true true] [true true true]]",
		"complex64":  "complex64[2,3] [[(0+0i) (1+0i) (2+0i)] [(3+0i) (4+0i) (5+0i)]]",
		"complex128": "complex128[2,3] [[(0+0i) (1+0i) (2+0i)] [(3+0i) (4+0i) (5+0i)]]",
		"strings":    `string[3] ["" "\x00\xff" "` + strings.Repeat("x", 200) + `"]`,
		"empty":      "float32[0,3] []",
	}
	for _, mapped := range []bool{true, false} {
		c := open(t, fixtures+"/types")
		if !mapped {
			require.NoError(t, c.files[0].mapping.Unmap())
		}
		require.Len(t, c.Keys(), 17)
		for _, key := range c.Keys() {
			want, ok := special[key]
			if !ok {
				want = key + "[2,3] [[0 1 2] [3 4 5]]"
			}
			assert.Equal(t, want, diag.Must(read(c, key, "")).String())
		}
		assert.Nil(t, diag.Must(c.ObjectGraph()))
	}
}

func TestSlices(t *testing.T) {
	c := open(t, fixtures+"/sliced")
	assert.Len(t, c.Keys(), 42)
	for i, value := range tensors.Ints(diag.Must(read(c, "table", ""))) {
		require.Equal(t, i, value)
	}
	assert.Equal(t, "int32[2,2] [[276 277] [280 281]]", diag.Must(read(c, "table", "100 4 69,2:0,2")).String())
	assert.Equal(t, []int{280, 284}, tensors.Ints(diag.Must(read(c, "table", "100 4 70,30:0,1")))[:2])
	assert.Equal(t, `string[3] ["a" "b" "c"]`, diag.Must(read(c, "words", "3 -")).String())
	assert.Equal(t, "int8[2,1] [[2] [5]]", diag.Must(read(open(t, fixtures+"/types"), "int8", "2 3 -:2,1")).String())

	for _, slice := range []string{"100 5 -:-", "100 4 -", "100 4 99,2:-", "100 4 -1,2:-", "100 4 a:-", "-"} {
		_, err := c.Slice("table", slice)
		assert.ErrorContains(t, err, "does not fit", slice)
	}
	_, err := c.Literal("tabel")
	assert.ErrorContains(t, err, `no tensor "tabel"`)
}

func TestCompressedBlock(t *testing.T) {
	value := strings.Repeat("v", 100)
	block := slices.Concat([]byte{0, 2, 100}, []byte("k1"+value), []byte{1, 1, 0}, []byte("2"), make([]byte, 4))
	found := map[string]string{}
	scanTable(tableOf(snappy.Encode(nil, block), snappyCompressed), func(key string, value []byte) { found[key] = string(value) })
	assert.Equal(t, map[string]string{"k1": value, "k2": ""}, found)
}

func TestSlicesMustTileTheTensor(t *testing.T) {
	pieceAt := func(start int) piece {
		return piece{region{[]int{start}, tensor.Shape{2}}, graph.LiteralOf(tensors.Vector([]int8{1, 2}))}
	}
	for _, pieces := range [][]piece{{pieceAt(0)}, {pieceAt(0), pieceAt(1)}} {
		assert.ErrorContains(t, diag.Try(func() { join(pieces, tensor.Int8, wholeRegion(tensor.Shape{4})) }), "overlap")
	}
}

func TestBadDataFiles(t *testing.T) {
	prefix, data := copyFixtures(t)
	require.NoError(t, os.Truncate(data, 10))
	_, err := Open(prefix)
	assert.ErrorContains(t, err, data+": the checkpoint is truncated")

	require.NoError(t, os.WriteFile(data, []byte("version https://git-lfs.github.com/spec/v1\n"), 0o644))
	_, err = Open(prefix)
	assert.ErrorContains(t, err, "Git LFS pointer")

	require.NoError(t, os.Remove(data))
	_, err = Open(prefix)
	assert.ErrorContains(t, err, data+": this file of the checkpoint is missing")
}

func readAll(prefix string) (values []string, err error) {
	defer diag.Catch(&err)
	c := diag.Must(Open(prefix))
	defer c.Close()
	for _, key := range c.Keys() {
		values = append(values, diag.Must(read(c, key, "")).String())
	}
	return values, nil
}

func TestNoFlippedByteGoesUnnoticed(t *testing.T) {
	prefix, data := copyFixtures(t)
	want := diag.Must(readAll(prefix))
	for _, path := range []string{prefix + ".index", data} {
		file := diag.Must(os.OpenFile(path, os.O_WRONLY, 0))
		for i, original := range diag.Must(os.ReadFile(path)) {
			diag.Must(file.WriteAt([]byte{original ^ 0x10}, int64(i)))
			if got, err := readAll(prefix); err == nil {
				require.Equal(t, want, got, "byte %d of %s", i, path)
			}
			diag.Must(file.WriteAt([]byte{original}, int64(i)))
		}
		require.NoError(t, file.Close())
	}
}

func TestTruncationWhileOpenIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to truncate a mapped file")
	}
	prefix, data := copyFixtures(t)
	c := open(t, prefix)
	require.NoError(t, os.Truncate(data, 0))
	for _, key := range []string{"float32", "strings"} {
		_, err := read(c, key, "")
		assert.ErrorContains(t, err, "truncated while it was open")
	}
}

func TestReadingAfterCloseIsAnError(t *testing.T) {
	c := open(t, fixtures+"/types")
	require.NoError(t, c.Close())
	_, err := read(c, "float32", "")
	assert.ErrorContains(t, err, "closed")
}

// tableOf wraps one block in an index with valid checksums, so that fuzzing reaches past them.
func tableOf(block []byte, compression byte) []byte {
	var table []byte
	add := func(block []byte, compression byte) (handle []byte) {
		handle = binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(table))), uint64(len(block)))
		stored := append(slices.Clip(block), compression)
		table = binary.LittleEndian.AppendUint32(append(table, stored...), mask(crc32.Checksum(stored, castagnoli)))
		return handle
	}
	handle := add(block, compression)
	footer := make([]byte, footerBytes-8)
	copy(footer[2:], add(slices.Concat([]byte{0, 0, byte(len(handle))}, handle, make([]byte, 4)), uncompressed))
	return binary.LittleEndian.AppendUint64(append(table, footer...), tableMagic)
}

func FuzzIndex(f *testing.F) {
	for _, name := range []string{"types", "sliced"} {
		index := diag.Must(os.ReadFile(fixtures + "/" + name + ".index"))
		var block []byte
		scanTable(index, func(key string, value []byte) {
			if !strings.HasPrefix(key, "layer") {
				block = slices.Concat(block, []byte{0, byte(len(key)), byte(len(value))}, []byte(key), value)
			}
		})
		f.Add(index)
		f.Add(append(block, 0, 0, 0, 0))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, index := range [][]byte{data, tableOf(data, uncompressed)} {
			for _, name := range []string{"types", "sliced"} {
				c, err := openIndex(fixtures+"/"+name, index)
				if err != nil {
					continue
				}
				for _, key := range c.Keys() {
					if value, err := read(c, key, ""); err == nil {
						require.NoError(t, value.Check())
					}
				}
				require.NoError(t, c.Close())
			}
		}
	})
}
