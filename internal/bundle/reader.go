package bundle

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/kiln-aot/kiln/internal/bundle/bundlepb"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/wire"
	"github.com/kiln-aot/kiln/tensor"
)

// Bundle is an open bundle whose manifest has been checked. Each blob is checked when it is first
// asked for. A Bundle is safe for concurrent use; nothing in it may be changed.
type Bundle struct {
	Manifest
	Version int // of the format

	file           []byte
	manifestOffset int
	extents        []extent
	blobs          []checkedBlob
	release        func() error
}

type checkedBlob struct {
	once sync.Once
	data []byte
	err  error
}

// ErrDamaged is the cause of every error that reports a fault in a bundle's bytes.
var ErrDamaged = errors.New("the bundle is damaged")

func damaged(format string, args ...any) error {
	err := diag.Errorf("the bundle is damaged: "+format, args...).WithHint("copy or compile it again")
	err.Cause = ErrDamaged
	return err
}

// Load reads a bundle from memory, which it goes on using and never changes.
func Load(file []byte) (*Bundle, error) {
	if !bytes.HasPrefix(file, []byte(Magic)) {
		return nil, notABundle(file)
	}
	if len(file) < alignment+trailerSize {
		return nil, damaged("it is cut short")
	}
	version := binary.LittleEndian.Uint32(file[len(Magic):])
	if version > FormatVersion {
		return nil, diag.Errorf("the bundle has format version %d, but this kiln reads versions up to %d",
			version, FormatVersion).WithHint("upgrade kiln, or compile the model again with this one")
	}
	if version == 0 {
		return nil, damaged("its format version is 0")
	}
	b := &Bundle{Version: int(version), file: file}
	message, err := b.readManifest()
	if err != nil {
		return nil, err
	}
	if err := b.locateBlobs(message.GetBlobs()); err != nil {
		return nil, err
	}
	if b.Manifest, err = decodeManifest(message); err == nil {
		err = validate(&b.Manifest, b.extents)
	}
	if err != nil {
		return nil, damaged("%v", err)
	}
	return b, nil
}

func notABundle(file []byte) error {
	switch {
	case len(file) == 0:
		return diag.Errorf("it is empty, not a kiln bundle").WithHint("make one with `kiln compile`")
	case bytes.HasPrefix(file, []byte("version https://git-lfs")):
		return diag.Errorf("it is a Git LFS pointer, not a kiln bundle").WithHint("fetch the file with `git lfs pull`")
	}
	return diag.Errorf("it is not a kiln bundle").WithHint("make one with `kiln compile`")
}

func (b *Bundle) readManifest() (*bundlepb.Manifest, error) {
	end := len(b.file) - trailerSize
	trailer := b.file[end:]
	if !bytes.HasSuffix(trailer, []byte(Magic)) {
		return nil, damaged("its end is missing")
	}
	offset, size := binary.LittleEndian.Uint64(trailer), binary.LittleEndian.Uint64(trailer[8:])
	if offset > uint64(end) || size != uint64(end)-offset {
		return nil, damaged("its manifest is not where its trailer says")
	}
	b.manifestOffset = int(offset)
	data := b.file[offset:end]
	if SumOf(data) != Sum(trailer[16:]) {
		return nil, damaged("its manifest has the wrong checksum")
	}
	var message bundlepb.Manifest
	attr := wire.Recursive(10, 2) // Attr.functions, Function.attrs
	site := wire.Tree{2: attr}
	nesting := wire.Tree{6: {2: site}, 7: {1: site}} // tables and host_ops
	if wire.CheckNesting(data, nesting) != nil || message.UnmarshalVT(data) != nil {
		return nil, damaged("its manifest cannot be parsed")
	}
	return &message, nil
}

// locateBlobs checks that the blobs and the manifest follow each other with nothing but padding between.
func (b *Bundle) locateBlobs(blobs []*bundlepb.Blob) error {
	next := alignUp(headerSize)
	for i, blob := range blobs {
		if next > b.manifestOffset || blob.GetOffset() != uint64(next) ||
			blob.GetSize() > uint64(b.manifestOffset-next) || len(blob.GetSum()) != len(Sum{}) {
			return damaged("blob %d is out of place", i+1)
		}
		b.extents = append(b.extents, extent{offset: next, size: int(blob.GetSize()), sum: Sum(blob.GetSum())})
		next = alignUp(next + int(blob.GetSize()))
	}
	if next != b.manifestOffset {
		return damaged("its manifest is out of place")
	}
	b.blobs = make([]checkedBlob, len(blobs))
	return nil
}

// Size returns the bytes in the file.
func (b *Bundle) Size() int { return len(b.file) }

// File returns the whole file, unchecked. As with Bytes, the memory is read-only and valid until Close.
func (b *Bundle) File() []byte { return b.file }

// ManifestSize returns the bytes in the stored manifest.
func (b *Bundle) ManifestSize() int { return len(b.file) - trailerSize - b.manifestOffset }

// Sum identifies the whole bundle, since the manifest holds the sum of every blob.
func (b *Bundle) Sum() Sum { return Sum(b.file[len(b.file)-trailerSize+16:]) }

// BlobSize returns the length of one of the manifest's blobs, without reading it.
func (b *Bundle) BlobSize(blob Blob) int { return extentOf(b.extents, blob).size }

// BlobSum returns the recorded sum of one of the manifest's blobs, without reading it.
func (b *Bundle) BlobSum(blob Blob) Sum { return extentOf(b.extents, blob).sum }

func extentOf(extents []extent, blob Blob) extent {
	if blob == 0 {
		return extent{}
	}
	return extents[blob-1]
}

// embedAlignment is what Go's linker gives the data of go:embed, which should be usable in place.
const embedAlignment = 32

// Bytes returns one of the manifest's blobs, checked and aligned to at least 32 bytes. The memory is
// read-only, and valid until Close.
func (b *Bundle) Bytes(blob Blob) ([]byte, error) { return b.alignedBytes(blob, embedAlignment) }

func (b *Bundle) alignedBytes(blob Blob, least uintptr) ([]byte, error) {
	if blob == 0 {
		return nil, nil
	}
	checked := &b.blobs[blob-1]
	checked.once.Do(func() {
		if checked.data, checked.err = b.check(blob); checked.err == nil && addressOf(checked.data)%least != 0 {
			checked.data = alignedCopy(checked.data)
		}
	})
	return checked.data, checked.err
}

func (b *Bundle) check(blob Blob) ([]byte, error) {
	at := b.extents[blob-1]
	data := b.file[at.offset : at.offset+at.size : at.offset+at.size]
	if SumOf(data) != at.sum {
		return nil, damaged("the %d bytes at offset %d have the wrong checksum", at.size, at.offset)
	}
	return data, nil
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func alignedCopy(data []byte) []byte {
	room := make([]byte, len(data)+alignment)
	room = room[-addressOf(room)%alignment:][:len(data):len(data)]
	copy(room, data)
	return room
}

// Tensor returns a stored tensor. As with Bytes, its memory is read-only and valid until Close.
func (b *Bundle) Tensor(stored Tensor) (*tensor.Tensor, error) {
	data, err := b.Bytes(stored.Data)
	if err != nil {
		return nil, err
	}
	t, err := ParseTensor(stored.Spec(), data)
	if err != nil {
		return nil, damaged("%v", err)
	}
	return t, nil
}

// Image returns one of the manifest's executables, in the bundle's memory.
func (b *Bundle) Image(e *Executable) (device.Image, error) {
	plan, planErr := b.Bytes(e.Plan)
	code, codeErr := b.Bytes(e.Code)
	image := device.Image{Target: e.Target, Params: e.Params, Results: e.Results, Plan: plan, Code: code}
	return image, cmp.Or(planErr, codeErr)
}

// Prepare checks blobs on all CPUs, so that asking for them afterwards costs nothing.
func (b *Bundle) Prepare(blobs []Blob) error {
	return b.inParallel(blobs, b.Bytes)
}

// PrepareOnCacheLines is Prepare, but copies those of the blobs that are new and not aligned to 64 bytes.
func (b *Bundle) PrepareOnCacheLines(blobs []Blob) error {
	return b.inParallel(blobs, func(blob Blob) ([]byte, error) { return b.alignedBytes(blob, alignment) })
}

// Verify checks every byte that Load did not: all the blobs, and that the padding is zero.
func (b *Bundle) Verify() error {
	all := make([]Blob, len(b.extents))
	ends := []int{headerSize}
	for i, at := range b.extents {
		all[i] = Blob(i + 1)
		ends = append(ends, at.offset+at.size)
	}
	for _, end := range ends {
		if slices.ContainsFunc(b.file[end:alignUp(end)], func(pad byte) bool { return pad != 0 }) {
			return damaged("the padding at offset %d is not zero", end)
		}
	}
	return b.inParallel(all, b.check)
}

// inParallel reads the largest blobs first, so that none is left to run alone at the end.
func (b *Bundle) inParallel(blobs []Blob, read func(Blob) ([]byte, error)) error {
	blobs = slices.Clone(blobs)
	slices.SortFunc(blobs, func(x, y Blob) int {
		return cmp.Or(cmp.Compare(b.BlobSize(y), b.BlobSize(x)), cmp.Compare(x, y))
	})
	blobs = slices.Compact(blobs)
	failures := make([]error, len(blobs))
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(blobs)) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < len(blobs); i = int(taken.Add(1)) - 1 {
				_, failures[i] = read(blobs[i])
			}
		})
	}
	workers.Wait()
	return cmp.Or(failures...)
}

// Close releases the file. Nothing that came from the bundle's blobs may be used afterwards.
func (b *Bundle) Close() error {
	release := b.release
	b.release = nil
	if release == nil {
		return nil
	}
	return release()
}
