// Package snapshot reads and writes recorded calls. docs/bundle-format.md describes the file.
package snapshot

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/snapshot/snapshotpb"
	"github.com/kiln-aot/kiln/tensor"
)

// FormatVersion is the version that this package writes, and the newest that it reads.
const FormatVersion = 1

// Magic starts every snapshot.
const Magic = "\x89KSNP\r\n\x1a"

const (
	headerSize = len(Magic) + 4 + 4 // magic, version, the description's size
	sumSize    = len(bundle.Sum{})
)

// Snapshot is a call and its answer.
type Snapshot struct {
	Signature       string
	Inputs, Outputs tensor.Map // it may leave out optional inputs, and outputs that are not to be checked
	// Calls is how many times in a row a freshly loaded model was called to give Outputs. It is at least 1.
	Calls  int
	Source Source
}

// Source says what was called. A snapshot refers to it rather than holding it, so that it stays small and can be
// checked against another release.
type Source struct {
	Path     string // with slashes, and relative to the snapshot's folder where that is possible
	IsBundle bool
	Digest   string // the model's, as in a bundle's provenance

	// How to open and compile the model.
	Tags, Feeds, Fetches []string
	Precision            string
	StrictMath           bool
}

// Write stores a snapshot whose tensors are well formed. Equal snapshots give equal bytes.
func (s *Snapshot) Write(w io.Writer) error {
	var data [][]byte
	describe := func(tensors tensor.Map) (described []*snapshotpb.Tensor) {
		for _, key := range slices.Sorted(maps.Keys(tensors)) {
			t, stored := tensors[key], bundle.TensorBytes(tensors[key])
			data, described = append(data, stored), append(described, &snapshotpb.Tensor{
				Key: []byte(key), Dtype: uint32(t.DType()), Dims: convertInts[int64](t.Shape()), Size: uint64(len(stored)),
			})
		}
		return described
	}
	description, err := proto.MarshalOptions{Deterministic: true}.Marshal(&snapshotpb.Description{
		Signature: []byte(s.Signature), Inputs: describe(s.Inputs), Outputs: describe(s.Outputs), Calls: uint32(s.Calls),
		Source: &snapshotpb.Source{
			Path: []byte(s.Source.Path), IsBundle: s.Source.IsBundle, Digest: s.Source.Digest,
			Tags: convertTexts[[]byte](s.Source.Tags), Feeds: convertTexts[[]byte](s.Source.Feeds),
			Fetches: convertTexts[[]byte](s.Source.Fetches), Precision: s.Source.Precision, StrictMath: s.Source.StrictMath,
		},
	})
	if err != nil {
		return err
	}
	header := binary.LittleEndian.AppendUint32([]byte(Magic), FormatVersion)
	header = binary.LittleEndian.AppendUint32(header, uint32(len(description)))
	hasher, size := xxh3.New(), int64(sumSize)
	for _, part := range slices.Concat([][]byte{header, description}, data) {
		if size += int64(len(part)); size > limits.GraphFileBytes {
			return limits.Exceeded("the snapshot would be larger than the limit of 2 GiB")
		}
		if _, err := io.MultiWriter(w, hasher).Write(part); err != nil {
			return err
		}
	}
	sum := hasher.Sum128().Bytes()
	_, err = w.Write(sum[:])
	return err
}

// Is reports whether a file starts as a snapshot does.
func Is(file []byte) bool { return bytes.HasPrefix(file, []byte(Magic)) }

func damaged(what string) error {
	return diag.Errorf("the snapshot is damaged: %s", what).WithHint("copy or record it again")
}

// Parse checks every byte of a snapshot. Its tensors may share the file's memory.
func Parse(file []byte) (*Snapshot, error) {
	if !Is(file) {
		return nil, diag.Errorf("it is not a kiln snapshot").WithHint("make one with `kiln run --record`")
	}
	if len(file) < headerSize+sumSize {
		return nil, damaged("it is cut short")
	}
	if version := binary.LittleEndian.Uint32(file[len(Magic):]); version > FormatVersion {
		return nil, diag.Errorf("the snapshot has format version %d, but this kiln reads versions up to %d",
			version, FormatVersion).WithHint("upgrade kiln")
	}
	body, sum := file[:len(file)-sumSize], bundle.Sum(file[len(file)-sumSize:])
	if bundle.SumOf(body) != sum {
		return nil, damaged("it has the wrong checksum")
	}
	var description snapshotpb.Description
	size, rest := binary.LittleEndian.Uint32(body[headerSize-4:]), body[headerSize:]
	if uint64(size) > uint64(len(rest)) || proto.Unmarshal(rest[:size], &description) != nil {
		return nil, damaged("its description cannot be parsed")
	}
	source := description.GetSource()
	s := &Snapshot{Signature: string(description.Signature), Calls: max(1, int(description.Calls)), Source: Source{
		Path: string(source.GetPath()), IsBundle: source.GetIsBundle(), Digest: source.GetDigest(),
		Tags: convertTexts[string](source.GetTags()), Feeds: convertTexts[string](source.GetFeeds()),
		Fetches:   convertTexts[string](source.GetFetches()),
		Precision: source.GetPrecision(), StrictMath: source.GetStrictMath(),
	}}
	var err error
	if s.Inputs, rest, err = parseTensors(description.Inputs, rest[size:]); err != nil {
		return nil, err
	}
	if s.Outputs, rest, err = parseTensors(description.Outputs, rest); err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, damaged("it has bytes after its last tensor")
	}
	return s, nil
}

func parseTensors(described []*snapshotpb.Tensor, data []byte) (tensors tensor.Map, rest []byte, err error) {
	tensors = tensor.Map{}
	for _, stored := range described {
		key := string(stored.Key)
		spec := tensor.Spec{DType: tensor.DType(stored.Dtype), Shape: convertInts[int](stored.Dims)}
		isValid := uint32(spec.DType) == stored.Dtype && spec.DType.Valid() &&
			limits.CheckTensor(spec.DType, spec.Shape) == nil
		if !isValid || tensors[key] != nil || stored.Size > uint64(len(data)) {
			return nil, nil, damaged("a tensor has an impossible key, type or size")
		}
		if tensors[key], err = bundle.ParseTensor(spec, data[:stored.Size]); err != nil {
			return nil, nil, damaged(err.Error())
		}
		data = data[stored.Size:]
	}
	return tensors, data, nil
}

func convertInts[To, From int | int64](values []From) (converted []To) {
	for _, value := range values {
		converted = append(converted, To(value))
	}
	return converted
}

func convertTexts[To, From string | []byte](texts []From) (converted []To) {
	for _, text := range texts {
		converted = append(converted, To(text))
	}
	return converted
}
