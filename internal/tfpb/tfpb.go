// Package tfpb holds schemas for the parts of TensorFlow's messages that kiln reads. Field numbers
// and names are TensorFlow's, since the binary and text formats depend on them. The proto package
// is kiln.tf, so a program can link TensorFlow's own schemas as well.
package tfpb

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
)

// maxDepth bounds how deep messages nest, and with that the recursion of the code that walks them.
const maxDepth = 200

// Unmarshal reads the binary format, skipping the fields that the schemas leave out.
func Unmarshal(data []byte, message proto.Message) error {
	return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}.Unmarshal(data, message)
}

// UnmarshalText reads the text format, skipping the fields that the schemas leave out.
func UnmarshalText(data []byte, message proto.Message) error {
	if nestsTooDeep(data) {
		return errors.New("exceeded maximum recursion depth")
	}
	options := prototext.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth, Resolver: anyResolver{}}
	return options.Unmarshal(data, message)
}

// nestsTooDeep covers for prototext, whose limit does not apply within the fields that it skips.
func nestsTooDeep(text []byte) bool {
	depth := 0
	var closer byte // of the string or comment that is open
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch char := text[i]; {
		case closer != 0 && char == closer:
			closer = 0
		case closer != 0:
			if char == '\\' && closer != '\n' {
				i++
			}
		case char == '"' || char == '\'':
			closer = char
		case char == '#':
			closer = '\n'
		case char == '{' || char == '<' || char == '[':
			depth++
		case char == '}' || char == '>' || char == ']':
			depth--
		}
	}
	return depth > maxDepth
}

// anyResolver gives types to the Any values that the text format spells out. Only assets are read.
type anyResolver struct{ *protoregistry.Types }

func (anyResolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if strings.HasSuffix(url, "/tensorflow.AssetFileDef") {
		return (*AssetFileDef)(nil).ProtoReflect().Type(), nil
	}
	return (*emptypb.Empty)(nil).ProtoReflect().Type(), nil
}
