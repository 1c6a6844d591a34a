package model

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"io"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/modelfile"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// readGraphFile returns the model's file as a SavedModel, wrapping a bare GraphDef in one.
func (m *Model) readGraphFile() (*tfpb.SavedModel, error) {
	data, err := modelfile.Read(m.Path, limits.GraphFileBytes)
	if err != nil {
		return nil, err
	}
	m.graphDigest = sha256.Sum256(data)
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		if data, err = gunzip(data); err != nil {
			return nil, err
		}
	}
	saved, isGraphDef, err := parseGraphFile(data)
	if err != nil {
		// Only now, so that a graph is read whatever its name.
		if format := foreignFormatOf(m.Path, data); format != nil {
			return nil, diag.Errorf("this is %s, not a SavedModel or GraphDef", format.name).WithHint("%s", format.remedy)
		}
	}
	m.IsGraphDef = isGraphDef
	return saved, err
}

// gunzip measures the contents before it keeps them, so that a bomb is refused in constant memory.
func gunzip(packed []byte) ([]byte, error) {
	limit := min(limits.GraphFileBytes, limits.Unpacked(int64(len(packed))))
	unpack := func(to io.Writer) (int64, error) {
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return 0, err
		}
		return io.Copy(to, io.LimitReader(reader, limit+1))
	}
	size, err := unpack(io.Discard)
	if err != nil {
		return nil, diag.Errorf("the gzip file is truncated or damaged: %w", err).WithHint(fetchAgain)
	}
	if size > limit {
		return nil, limits.Exceeded("the file unpacks to more than the limit of %d MiB", limit>>20).
			WithHint("if it is a real graph, unpack it with gunzip first")
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = unpack(data)
	return data.Bytes(), err
}

const fetchAgain = "copy, download or export the model again"

var startsSavedModelText = regexp.MustCompile(`^(\s|#.*\n)*(saved_model_schema_version|meta_graphs)\b`)

// parseGraphFile goes by the contents, since frozen graphs are often named saved_model.pb, and text graphs .pb.
func parseGraphFile(data []byte) (saved *tfpb.SavedModel, isGraphDef bool, err error) {
	if len(data) == 0 {
		return nil, false, diag.Errorf("the file is empty").WithHint(fetchAgain)
	}
	parse := parseBinary
	// A SavedModel starts with its schema version. In a GraphDef, field 1 is a node.
	isGraphDef = protowire.EncodeTag(1, protowire.VarintType) != uint64(data[0])
	if text, ok := asText(data); ok {
		data, parse, isGraphDef = text, parseText, !startsSavedModelText.Match(text)
	}

	saved = &tfpb.SavedModel{}
	if isGraphDef {
		saved.MetaGraphs = []*tfpb.MetaGraphDef{{GraphDef: &tfpb.GraphDef{}}}
		err = parse(data, saved.MetaGraphs[0].GraphDef)
	} else {
		err = parse(data, saved)
	}
	hasNodes := func(meta *tfpb.MetaGraphDef) bool {
		return slices.ContainsFunc(meta.GetGraphDef().GetNode(), func(node *tfpb.NodeDef) bool { return node.GetOp() != "" })
	}
	if err == nil && !slices.ContainsFunc(saved.GetMetaGraphs(), hasNodes) {
		err = diag.Errorf("the file holds no graph: it is truncated, or is not a SavedModel or GraphDef")
	}
	return saved, isGraphDef, err
}

// asText returns data as UTF-8 without a byte order mark, unless it is binary.
func asText(data []byte) ([]byte, bool) {
	const sampleBytes = 4096
	decode := func(data []byte) []byte {
		// What cannot be decoded is replaced, and the parser then reports it with its line.
		text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		return text
	}
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }
	if bytes.ContainsFunc(decode(data[:min(len(data), sampleBytes)]), isControl) {
		return nil, false
	}
	return decode(data), true
}

func parseText(data []byte, message proto.Message) error {
	if err := tfpb.UnmarshalText(data, message); err != nil {
		// The library's prefix varies on purpose, and means nothing to a user.
		reason := protoErrorPrefix.ReplaceAllString(err.Error(), "")
		return diag.Errorf("the file is not a whole SavedModel or GraphDef in text format: %.200s", reason)
	}
	return nil
}

var protoErrorPrefix = regexp.MustCompile(`^proto:\pZ`)

func parseBinary(data []byte, message proto.Message) error {
	if tfpb.Unmarshal(data, message) == nil {
		return nil
	}
	for rest := data; len(rest) > 0; {
		_, _, length := protowire.ConsumeField(rest)
		if errors.Is(protowire.ParseError(length), io.ErrUnexpectedEOF) {
			return diag.Errorf("the file is truncated: it ends in the middle of the graph, after %d bytes", len(data)).
				WithHint(fetchAgain)
		}
		if length < 0 {
			break
		}
		rest = rest[length:]
	}
	return diag.Errorf("the file is damaged, or is not a SavedModel or GraphDef").WithHint(fetchAgain)
}
