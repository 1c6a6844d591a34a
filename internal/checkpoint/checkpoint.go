// Package checkpoint reads TensorFlow's checkpoints: an index, and data files that are mapped into
// memory. Keys are variable names in TF1, and paths through the object graph in TF2.
package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/modelfile"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Checkpoint is an open checkpoint. It is safe for concurrent use.
type Checkpoint struct {
	// Prefix is the path of the files without their endings, as RestoreV2 takes it.
	Prefix string
	// Digest is the SHA-256 of the index, which holds a checksum of every tensor.
	Digest [sha256.Size]byte

	entries map[string]*entry
	files   map[int32]*dataFile
}

type entry struct {
	def     *tfpb.BundleEntryProto
	literal *graph.Literal
}

// Open reads the index at prefix+".index", and checks that the data files are there and long enough.
func Open(prefix string) (*Checkpoint, error) {
	index, err := modelfile.Read(prefix+".index", limits.CheckpointIndexBytes)
	if err != nil {
		return nil, diag.At(explainMissing(err), "%s.index", prefix)
	}
	return openIndex(prefix, index)
}

func openIndex(prefix string, index []byte) (*Checkpoint, error) {
	c := &Checkpoint{Prefix: prefix, Digest: sha256.Sum256(index), entries: map[string]*entry{}, files: map[int32]*dataFile{}}
	var header tfpb.BundleHeaderProto
	if err := diag.Try(func() { c.readIndex(index, &header) }); err != nil {
		return nil, diag.At(err, "%s.index", prefix)
	}
	for _, key := range slices.Sorted(maps.Keys(c.entries)) {
		if err := c.locate(c.entries[key].def, header.GetNumShards()); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close releases the files. Tensors may share their memory, so none may be used afterwards.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, file := range c.files {
		errs = append(errs, file.close())
	}
	return errors.Join(errs...)
}

// Files lists the paths of the index and of the data files, in order.
func (c *Checkpoint) Files() []string {
	paths := []string{c.Prefix + ".index"}
	for _, shard := range slices.Sorted(maps.Keys(c.files)) {
		paths = append(paths, c.files[shard].path)
	}
	return paths
}

// Keys lists the tensors in order.
func (c *Checkpoint) Keys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.entries)), func(key string) bool {
		return strings.HasPrefix(key, sliceKeyPrefix)
	})
}

// Has reports whether the checkpoint holds a tensor under key.
func (c *Checkpoint) Has(key string) bool { return c.entries[key] != nil }

// Literal returns a whole tensor, whose bytes are read and checked on first use. Each call gives
// the same Literal. The data is read-only memory, where its alignment allows.
func (c *Checkpoint) Literal(key string) (*graph.Literal, error) {
	if found := c.entries[key]; found != nil {
		return found.literal, nil
	}
	err := diag.Errorf("the checkpoint has no tensor %q", key).
		WithHint("the graph and its variables may come from different exports")
	return nil, diag.At(err, "%s.index", c.Prefix)
}

// ObjectGraph returns the objects that a TF2 checkpoint was saved from. It is nil for a TF1 checkpoint.
func (c *Checkpoint) ObjectGraph() (*tfpb.TrackableObjectGraph, error) {
	found := c.entries["_CHECKPOINTABLE_OBJECT_GRAPH"]
	if found == nil {
		return nil, nil
	}
	stored, err := found.literal.Tensor()
	if err != nil {
		return nil, err
	}
	var objects tfpb.TrackableObjectGraph
	values, err := tensor.Values[string](stored)
	if err != nil || len(values) != 1 || tfpb.Unmarshal([]byte(values[0]), &objects) != nil {
		return nil, diag.At(diag.Errorf("the checkpoint's object graph is damaged"), "%s.index", c.Prefix)
	}
	return &objects, nil
}

func (c *Checkpoint) readIndex(index []byte, header *tfpb.BundleHeaderProto) {
	scanTable(index, func(key string, value []byte) {
		if key == "" {
			if tfpb.Unmarshal(value, header) != nil {
				throwDamaged("its header is malformed")
			}
			return
		}
		if len(c.entries) == limits.Nodes {
			diag.Throw(limits.Exceeded("the checkpoint has more than the limit of %d tensors", limits.Nodes))
		}
		def := &tfpb.BundleEntryProto{}
		if c.entries[key] != nil || tfpb.Unmarshal(value, def) != nil {
			throwDamaged("the entry for %q is malformed", key)
		}
		c.entries[key] = &entry{def: def, literal: c.newLiteral(key, def)}
	})
	if header.GetNumShards() <= 0 {
		throwDamaged("it has no header")
	}
	if header.GetEndianness() != tfpb.BundleHeaderProto_LITTLE {
		diag.Throw(diag.Errorf("the checkpoint is big-endian").WithHint("export the model on a little-endian machine"))
	}
}

func (c *Checkpoint) newLiteral(key string, def *tfpb.BundleEntryProto) *graph.Literal {
	spec := tfimport.Shape(def.GetShape()).Spec(tfimport.DType(def.GetDtype()))
	if !spec.Static() || def.GetOffset() < 0 || def.GetSize() < 0 {
		throwDamaged("the entry for %q is malformed", key)
	}
	if err := limits.CheckTensor(spec.DType, spec.Shape); err != nil {
		diag.Throw(diag.At(err, "tensor %q", key))
	}
	if len(def.GetSlices()) > 0 {
		return c.assemble(key, spec, wholeRegion(spec.Shape))
	}
	return graph.NewLiteral(spec, func() (t *tensor.Tensor, err error) {
		file := c.files[def.GetShardId()]
		err = diag.Try(func() {
			file.read(def.GetOffset(), def.GetSize(), func(data []byte) { t = decode(def, spec, data) })
		})
		return t, diag.At(err, "%s, tensor %q", file.path, key)
	})
}

// locate opens the file that holds an entry's bytes.
func (c *Checkpoint) locate(def *tfpb.BundleEntryProto, shardCount int32) (err error) {
	if len(def.GetSlices()) > 0 {
		return nil
	}
	shard := def.GetShardId()
	if c.files[shard] == nil {
		file, err := openDataFile(fmt.Sprintf("%s.data-%05d-of-%05d", c.Prefix, shard, shardCount))
		if err != nil {
			return err
		}
		c.files[shard] = file
	}
	if file := c.files[shard]; def.GetSize() > file.size-def.GetOffset() {
		err := diag.Errorf("the checkpoint is truncated: the file has %d bytes, but needs at least %d",
			file.size, uint64(def.GetOffset())+uint64(def.GetSize()))
		return diag.At(err.WithHint("copy or download the model again"), "%s", file.path)
	}
	return nil
}

func decode(def *tfpb.BundleEntryProto, spec tensor.Spec, data []byte) *tensor.Tensor {
	var decoded *tensor.Tensor
	var crc uint32
	switch {
	case !spec.DType.Valid():
		diag.Throwf("saved values of type %v are not supported", def.GetDtype())
	case spec.DType == tensor.String:
		decoded, crc = decodeStrings(data, spec.Shape)
	case len(data) != spec.Shape.Size()*spec.DType.Size():
		throwDamaged("%d bytes do not hold a tensor of type %v", len(data), spec)
	default:
		decoded, crc = tensors.FromStoredBytes(spec.DType, data, spec.Shape), crc32.Checksum(data, castagnoli)
	}
	if mask(crc) != def.GetCrc32C() {
		throwDamaged("the data fails its checksum")
	}
	return decoded
}

// decodeStrings reads the lengths, a checksum of the lengths, and the strings. The entry's own
// checksum covers the lengths as fixed-width integers, not as the varints that are stored.
func decodeStrings(data []byte, shape tensor.Shape) (*tensor.Tensor, uint32) {
	const lengthChecksumBytes = 4
	values, ok := tensors.SplitStrings(data, shape.Size(), lengthChecksumBytes)
	if !ok {
		throwDamaged("%d bytes do not hold %d strings", len(data), shape.Size())
	}
	lengths := make([]byte, 0, 4*len(values))
	rest := lengthChecksumBytes
	for _, value := range values {
		if length := uint64(len(value)); length <= math.MaxUint32 {
			lengths = binary.LittleEndian.AppendUint32(lengths, uint32(length))
		} else {
			lengths = binary.LittleEndian.AppendUint64(lengths, length)
		}
		rest += len(value)
	}
	return tensor.Of(values, shape...), crc32.Update(crc32.Checksum(lengths, castagnoli), castagnoli, data[len(data)-rest:])
}
