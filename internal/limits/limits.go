// Package limits states how large an input may be. Each limit lies above what real models bring,
// and is checked before the memory is allocated.
package limits

import (
	"errors"

	"github.com/kiln-aot/kiln/internal/diag"
)

const (
	// Rank is the most dimensions that a tensor may have.
	Rank = 32
	// TensorBytes is the size of the largest tensor.
	TensorBytes = 16 << 30
	// HostResultBytes is the size of the largest result of a host op, where a few bytes of a request
	// (an index, an image's header, a compressed string) can ask for any size.
	HostResultBytes = 1 << 30
	// DecompressedBytes is the most that the strings of one DecodeCompressed call may unpack to.
	DecompressedBytes = 256 << 20
	// ImagePixels is the most pixels that a decoded image may have, over all of its frames.
	ImagePixels = 1 << 27
	// ArenaBytes is the most working memory that one call of an executable may need.
	ArenaBytes = 64 << 30
	// Nodes is the most nodes in a graph, after its calls are inlined.
	Nodes = 2_000_000
	// Nesting is the deepest that calls, loops and conditionals may nest.
	Nesting = 100
	// Values is the most outputs, and the most inputs, that the nodes of one graph may have in all.
	Values = 8_000_000
	// Replicas is the most copies of an executable that may run together.
	Replicas = 1024
	// GraphFileBytes is the size of the largest graph file, packed or unpacked. Protocol buffers end there too.
	GraphFileBytes = 2<<30 - 1
	// UnpackRatio is the most that a gzipped graph or a .npz file may grow, once it is past SmallFileBytes.
	UnpackRatio = 200
	// SmallFileBytes is the size up to which such a file may unpack, however well it was packed.
	SmallFileBytes = 256 << 20
	// JSONBytes is the size of the largest JSON file of tensors.
	JSONBytes = 512 << 20
	// CheckpointIndexBytes is the size of the largest checkpoint index, packed or unpacked.
	CheckpointIndexBytes = 256 << 20
)

// ErrExceeded is the cause of every error that reports a limit.
var ErrExceeded = errors.New("limit exceeded")

// Exceeded returns an error whose cause is ErrExceeded.
func Exceeded(format string, args ...any) *diag.Error {
	err := diag.Errorf(format, args...)
	err.Cause = ErrExceeded
	return err
}

// Unpacked returns the most bytes that a compressed file of the given size may unpack to.
func Unpacked(packedBytes int64) int64 { return max(SmallFileBytes, UnpackRatio*packedBytes) }

// CheckTensor reports whether a tensor is within the limits. It takes a tensor.DType and a
// tensor.Shape, but cannot name them, since package tensor checks its files here.
func CheckTensor[Shape ~[]int](dtype interface{ Size() int }, shape Shape) error {
	const stringHeaderBytes = 16
	if len(shape) > Rank {
		return Exceeded("a tensor has %d dimensions; the limit is %d", len(shape), Rank)
	}
	elementBytes := dtype.Size()
	if elementBytes == 0 {
		elementBytes = stringHeaderBytes
	}
	// Empty dimensions count as 1, so that no part of a shape can overflow when multiplied.
	room := TensorBytes / elementBytes
	for _, dim := range shape {
		if dim < 0 {
			return diag.Errorf("shape %v has a negative dimension", shape)
		}
		room /= max(dim, 1)
	}
	if room == 0 {
		return Exceeded("a tensor of type %v%v is larger than the limit of %d GiB", dtype, shape, TensorBytes>>30)
	}
	return nil
}
