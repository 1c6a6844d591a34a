package bundle_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func finish(t *testing.T, b *bundletest.Builder) []byte {
	t.Helper()
	data, err := b.Bytes()
	require.NoError(t, err)
	return data
}

func load(t *testing.T, data []byte) *bundle.Bundle {
	t.Helper()
	b, err := bundle.Load(data)
	require.NoError(t, err)
	return b
}

func TestManifestRoundTrips(t *testing.T) {
	written := bundletest.Sample("interp", "wasm")
	written.Signatures[1].Inputs[0].Default = written.Stored(tensors.Scalar(int32(1)))
	written.Tables[0].Args = []bundle.Tensor{written.AddTensor(tensors.Scalar(""))}
	written.Clusters[0].Nodes[0].Name = "not UTF-8: \xff"
	written.Executables[0].Kernels, written.Executables[0].ArenaBytes, written.Executables[0].Flops = 3, 1<<33, 1<<40
	read := load(t, finish(t, written))
	assert.Equal(t, written.Manifest, read.Manifest)
	assert.NoError(t, read.Verify())
}

func TestEqualInputGivesEqualBytes(t *testing.T) {
	first := finish(t, bundletest.Sample("interp", "wasm", "arm64"))
	for range 10 {
		require.Equal(t, first, finish(t, bundletest.Sample("interp", "wasm", "arm64")))
	}
}

func TestAttrsRoundTrip(t *testing.T) {
	shape := graph.ShapeAttr{Dims: tensor.Shape{-1, 3}}
	function := graph.FuncRef{Name: "f", Attrs: graph.Attrs{"T": tensor.Bool}}
	attrs := graph.Attrs{
		"int": -7, "float": float32(0.5), "bool": false, "string": "\xff", "empty": "", "type": graph.Resource,
		"shape": shape, "anyShape": graph.ShapeAttr{UnknownRank: true}, "func": function, "none": graph.EmptyList{},
		"ints": []int{1}, "floats": []float32{1, 2}, "bools": []bool{true}, "strings": []string{"", "b"},
		"types": []tensor.DType{tensor.Int8}, "shapes": []graph.ShapeAttr{{}, shape}, "funcs": []graph.FuncRef{function},
	}
	words := tensor.Of([]string{"a", "", "bc"}, 3)
	b := bundletest.New("interp")
	b.HostOp("Any", attrs)
	b.HostOp("Const", graph.Attrs{"value": graph.LiteralOf(words)})
	read := load(t, finish(t, b))
	assert.Equal(t, attrs, read.HostOps[0].Site.Attrs)
	literal, err := read.HostOps[1].Site.Literal("value").Tensor()
	require.NoError(t, err)
	assert.Equal(t, words, literal)
}

func TestTensorsRoundTrip(t *testing.T) {
	all := []*tensor.Tensor{
		tensor.Of([]float32{1, 2, 3, 4}, 2, 2), tensor.Of([]complex64{1i}), tensor.Of([]int64{}, 0, 3),
		tensor.Of([]string{"", "\x00b"}, 2), tensor.Of([]string{}, 0), tensor.Of([]bool{true, false}, 2),
	}
	b := bundletest.New("interp")
	for _, constant := range all {
		b.Constant(constant)
	}
	read := load(t, finish(t, b))
	for i, want := range all {
		got, err := read.Tensor(read.Constants[i])
		require.NoError(t, err)
		assert.True(t, tensors.Identical(want, got), "want %v, got %v", want, got)
	}
}

func TestEqualBlobsAreStoredOnce(t *testing.T) {
	b, weight := bundletest.New("interp"), bytes.Repeat([]byte("weight"), 1000)
	assert.Equal(t, b.Add(weight), b.AddSummed(weight, bundle.SumOf(weight)))
	assert.Zero(t, b.Add(nil))
	assert.Less(t, len(finish(t, b)), 2*len(weight))
}

func TestBlobsAreAlignedAndCopiedOnlyIfNeedBe(t *testing.T) {
	b := bundletest.New("interp")
	blob := b.Add([]byte("weight"))
	file := finish(t, b)
	for alignment, prepare := range map[uintptr]func(*bundle.Bundle, []bundle.Blob) error{
		32: (*bundle.Bundle).Prepare, 64: (*bundle.Bundle).PrepareOnCacheLines,
	} {
		room := make([]byte, len(file)+64)
		for shift := range 64 {
			moved := room[shift:][:len(file)]
			copy(moved, file)
			read := load(t, moved)
			require.NoError(t, prepare(read, []bundle.Blob{blob}))
			data, err := read.Bytes(blob)
			require.NoError(t, err)
			require.Equal(t, "weight", string(data))
			require.Zero(t, uintptr(unsafe.Pointer(&data[0]))%alignment)
			assert.Equal(t, uintptr(unsafe.Pointer(&moved[0]))%alignment == 0, &data[0] == &moved[64])
		}
	}
}

func TestOnlyTheBlobsInUseAreChecked(t *testing.T) {
	b := bundletest.New("interp")
	used, unused := b.Add([]byte("used")), b.Add([]byte("other"))
	file := finish(t, b)
	file[bytes.Index(file, []byte("other"))]++
	read := load(t, file)
	require.NoError(t, read.Prepare([]bundle.Blob{used, 0, used}))
	require.ErrorIs(t, read.Prepare([]bundle.Blob{used, unused}), bundle.ErrDamaged)
	require.ErrorIs(t, read.Verify(), bundle.ErrDamaged)
}

func TestVerifySeesEveryByte(t *testing.T) {
	file := finish(t, bundletest.Sample("interp"))
	for at := range file {
		_, err := bundle.Load(file[:at])
		require.Error(t, err, "cut to %d bytes", at)
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		b, err := bundle.Load(flipped)
		if err == nil {
			err = b.Verify()
		}
		require.Error(t, err, "byte %d flipped", at)
	}
}

func TestNewerFormat(t *testing.T) {
	file := finish(t, bundletest.New("interp"))
	binary.LittleEndian.PutUint32(file[len(bundle.Magic):], 9)
	_, err := bundle.Load(file)
	assert.EqualError(t, err, "the bundle has format version 9, but this kiln reads versions up to 1\n"+
		"  hint: upgrade kiln, or compile the model again with this one")
}

func TestOpen(t *testing.T) {
	dir := t.TempDir()
	open := func(contents []byte) error {
		path := filepath.Join(dir, "model.kiln")
		require.NoError(t, os.WriteFile(path, contents, 0o600))
		b, err := bundle.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(b.Verify(), b.Close(), b.Close())
	}
	require.NoError(t, open(finish(t, bundletest.Sample("interp"))))
	require.ErrorContains(t, open(nil), "model.kiln: it is empty")
	require.ErrorContains(t, open([]byte("version https://git-lfs.github.com/spec/v1\n")), "Git LFS pointer")
	_, err := bundle.Open(dir)
	require.ErrorContains(t, err, "it is a folder")
	_, err = bundle.Open(filepath.Join(dir, "missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

// The writer and the reader share their checks, so a fault that one refuses the other does too.
func TestInvalidManifests(t *testing.T) {
	type manifest = bundle.Manifest
	for want, spoil := range map[string]func(m *manifest){
		"it has no target":                    func(m *manifest) { m.Targets = nil },
		"constant 0: there is no blob 99":     func(m *manifest) { m.Constants[0].Data = 99 },
		"4 bytes do not hold a int32[2]":      func(m *manifest) { m.Constants[0].Shape = tensor.Shape{2} },
		"is not a fixed shape":                func(m *manifest) { m.Constants[0].Shape = tensor.Shape{-1} },
		"larger than the limit":               func(m *manifest) { m.Clusters[0].Results[0].Shape = tensor.Shape{1 << 40} },
		"dtype(99) is not a type of tensor":   func(m *manifest) { m.Signatures[0].Inputs[0].Spec.DType = 99 },
		"its value int32[] is not a int64[]":  func(m *manifest) { m.Variables[0].Spec.DType = tensor.Int64 },
		"only one of keys and values":         func(m *manifest) { m.Tables[0].Values = nil },
		"it has no executable for interp":     func(m *manifest) { m.Executables = m.Executables[1:] },
		"its hash and target appear twice":    func(m *manifest) { m.Executables[1] = m.Executables[0] },
		"but its executable for interp maps":  func(m *manifest) { m.Clusters[0].Hash = m.Clusters[1].Hash },
		"weight 0: there is no blob -1":       func(m *manifest) { m.Clusters[0].Weights["interp"][0] = -1 },
		"weights for a target that is not":    func(m *manifest) { m.Clusters[0].Weights["wasm"] = nil },
		"its input -2 refers to nothing":      func(m *manifest) { m.Clusters[0].Nodes[0].Inputs[0] = -2 },
		`signature "count" appears twice`:     func(m *manifest) { m.Signatures[0].Key = "count" },
		"it has no shape set":                 func(m *manifest) { m.Signatures[0].ShapeSets = nil },
		"its types are not the signature's":   func(m *manifest) { m.Signatures[0].Outputs = nil },
		"no batched input has a fixed number": func(m *manifest) { m.Signatures[0].ShapeSets[0].Batching.Inputs[0] = false },
		"(host): index 1 refers to nothing":   func(m *manifest) { m.HostOps = m.HostOps[:1] },
		"int64, which a bundle cannot store":  func(m *manifest) { m.HostOps[0].Site.Attrs = graph.Attrs{"a": int64(1)} },
	} {
		b := bundletest.Sample("interp")
		spoil(&b.Manifest)
		_, err := b.Bytes()
		assert.ErrorContains(t, err, want)
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("no space left")

func (d *fullDisk) Write(data []byte) (int, error) {
	if d.room -= len(data); d.room < 0 {
		return 0, errFull
	}
	return len(data), nil
}

func TestWriterReportsAFullDisk(t *testing.T) {
	for _, room := range []int{0, 70, 200} {
		w := bundle.NewWriter(&fullDisk{room})
		w.Add(make([]byte, 100))
		assert.ErrorIs(t, w.Finish(&bundle.Manifest{Targets: []string{"interp"}}), errFull)
	}
}
