package jit

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// digest identifies something by its content.
type digest [sha256.Size]byte

// digester hashes a sequence of parts, each of which shows where it ends.
type digester struct{ hash hash.Hash }

func newDigester() digester { return digester{sha256.New()} }

func (d digester) bytes(data []byte) {
	d.fields(len(data))
	d.hash.Write(data)
}

// fields adds values whose text holds no semicolon.
func (d digester) fields(values ...any) { fmt.Fprintf(d.hash, "%v;", values) }

func (d digester) message(m proto.Message) {
	d.bytes(diag.Must(proto.MarshalOptions{Deterministic: true}.Marshal(m)))
}

func (d digester) sum() digest { return digest(d.hash.Sum(nil)) }

// summary is what a call needs to know of a function before it is compiled.
type summary struct {
	// digest covers the body, but neither the function's name nor those of its callees: TensorFlow
	// numbers them anew in each trace.
	digest        digest
	callees       []string // in the order of their mention
	constantBytes int      // that its constants take once they are unpacked
	random        bool     // it has ops that keep a generator from call to call
	transfers     bool     // it has _Send or _Recv nodes
}

// namingAttrs hold names that differ from trace to trace, and mean nothing to the compiler.
var namingAttrs = []string{
	"_gradient_op_type", "_user_specified_name", "forward_function_name", "backward_function_name",
}

func withoutAttrs(attrs map[string]*tfpb.AttrValue, names ...string) map[string]*tfpb.AttrValue {
	attrs = maps.Clone(attrs)
	for _, name := range names {
		delete(attrs, name)
	}
	return attrs
}

func summarize(original *tfpb.FunctionDef) *summary {
	s, def := &summary{}, proto.CloneOf(original)
	if def.Signature != nil {
		def.Signature.Name = ""
	}
	for _, attr := range def.GetSignature().GetAttr() {
		s.visitAttr(attr.GetDefaultValue())
	}
	def.Attr = withoutAttrs(def.Attr, namingAttrs...)
	for _, arg := range def.ArgAttr {
		arg.Attr = withoutAttrs(arg.Attr, namingAttrs...)
	}
	for _, node := range def.NodeDef {
		s.random = s.random || rowOf(node.Op).Effect == row.Varies
		s.transfers = s.transfers || sendOps[node.Op] || recvOps[node.Op]
		if opdef.Lookup(node.Op) == nil {
			s.anonymize(&node.Op)
		}
		node.Device, node.Attr = "", withoutAttrs(node.Attr, namingAttrs...)
		s.visitAttrs(node.Attr)
	}
	d := newDigester()
	d.message(def)
	s.digest = d.sum()
	return s
}

// anonymize replaces a callee's name with its position among the callees.
func (s *summary) anonymize(name *string) {
	s.callees = append(s.callees, *name)
	*name = strconv.Itoa(len(s.callees))
}

func (s *summary) visitAttrs(attrs map[string]*tfpb.AttrValue) {
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		s.visitAttr(attrs[name])
	}
}

func (s *summary) visitAttr(attr *tfpb.AttrValue) {
	constants, functions := attr.GetList().GetTensor(), attr.GetList().GetFunc()
	if attr.GetTensor() != nil {
		constants = append(constants, attr.GetTensor())
	}
	if attr.GetFunc() != nil {
		functions = append(functions, attr.GetFunc())
	}
	for _, constant := range constants {
		s.constantBytes += unpackedBytes(constant)
	}
	for _, function := range functions {
		s.anonymize(&function.Name)
		s.visitAttrs(function.Attr)
	}
}
