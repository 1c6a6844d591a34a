// Package graphtest writes GraphDefs from a short notation, so that a test's graph is a few lines:
//
//	func twice v:f32            a function and its parameters
//	  sum = AddV2 v v
//	  return sum                its results; ^name adds a target
//	x = Placeholder dtype=f32 shape=[-1,3]
//	y = Reshape x i32[2]:-1,1   a constant may stand in place of an input
//	z = PartitionedCall y:0 ^x f=@twice
//
// A constant is f32:1.5, str:word, i32[2]:4,5, or f32[3,4]:~7 for varied values drawn from a seed.
// The attributes that give the types and numbers of inputs, and of a function's results, are filled in.
package graphtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

// Encode returns a graph as a binary GraphDef.
func Encode(text string) (data []byte, err error) {
	defer diag.Catch(&err)
	return proto.Marshal(parse(text))
}

// Write stores a graph in a folder, and returns the file's path.
func Write(t require.TestingT, folder, text string) string {
	data, err := Encode(text)
	require.NoError(t, err)
	path := filepath.Join(folder, "graph.pb")
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return path
}

// output is a value that later lines can name.
type output struct {
	reference string // as an input in a function
	dtype     tfpb.DataType
}

type parser struct {
	def      *tfpb.GraphDef
	results  map[string][]tfpb.DataType // of each function
	function *tfpb.FunctionDef          // nil at the top level
	outputs  map[string][]output        // of the nodes in the function, or else at the top level
}

func parse(text string) *tfpb.GraphDef {
	const producer = 2000
	p := parser{
		def:     &tfpb.GraphDef{Library: &tfpb.FunctionDefLibrary{}, Versions: &tfpb.VersionDef{Producer: producer}},
		results: map[string][]tfpb.DataType{}, outputs: map[string][]output{},
	}
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case words[0] == "func":
			p.startFunction(words[1], words[2:])
		case words[0] == "return":
			p.endFunction(words[1:])
		case len(words) >= 3 && words[1] == "=":
			p.node(words[0], words[2], words[3:])
		default:
			diag.Throwf("cannot read %q", line)
		}
	}
	return p.def
}

func (p *parser) startFunction(name string, params []string) {
	p.function, p.outputs = &tfpb.FunctionDef{
		Signature: &tfpb.OpDef{Name: name}, Ret: map[string]string{}, ControlRet: map[string]string{},
	}, map[string][]output{}
	p.def.Library.Function = append(p.def.Library.Function, p.function)
	for _, param := range params {
		name, dtype, _ := strings.Cut(param, ":")
		arg := &tfpb.OpDef_ArgDef{Name: name, Type: dtypes[dtype]}
		p.function.Signature.InputArg = append(p.function.Signature.InputArg, arg)
		p.outputs[name] = []output{{name, dtypes[dtype]}}
	}
}

func (p *parser) endFunction(results []string) {
	signature := p.function.Signature
	for i, word := range results {
		if target, isTarget := strings.CutPrefix(word, "^"); isTarget {
			p.function.ControlRet[target] = target
			continue
		}
		name := fmt.Sprint("result", i)
		result := p.input(name, word)
		signature.OutputArg = append(signature.OutputArg, &tfpb.OpDef_ArgDef{Name: name, Type: result.dtype})
		p.function.Ret[name], p.results[signature.Name] = result.reference, append(p.results[signature.Name], result.dtype)
	}
	p.function, p.outputs = nil, map[string][]output{}
}

// input resolves a name, or adds a constant under the given name. A node that comes later has no type yet.
func (p *parser) input(constantName, word string) output {
	if parseTensor(word) != nil {
		p.node(constantName, "Const", []string{"value=" + word})
		word = constantName
	}
	resolved := output{reference: word}
	if name, index := tfimport.SplitTensorName(word); index < len(p.outputs[name]) {
		resolved = p.outputs[name][index]
	}
	if p.function == nil {
		resolved.reference = word
	}
	return resolved
}

func (p *parser) node(name, op string, words []string) {
	node := &tfpb.NodeDef{Name: name, Op: op, Attr: map[string]*tfpb.AttrValue{}}
	var types []tfpb.DataType
	for i, word := range words {
		if key, value, isAttr := strings.Cut(word, "="); isAttr {
			node.Attr[key] = parseAttr(key, value)
		} else if strings.HasPrefix(word, "^") {
			node.Input = append(node.Input, word)
		} else {
			input := p.input(fmt.Sprintf("%s/%d", name, i), word)
			node.Input, types = append(node.Input, input.reference), append(types, input.dtype)
		}
	}
	if definition := opdef.Lookup(op); definition != nil {
		fillInputAttrs(node, definition, types)
		p.outputs[name] = p.outputsOf(node, definition)
	} else if results, isFunction := p.results[op]; isFunction {
		for i, dtype := range results {
			p.outputs[name] = append(p.outputs[name], output{fmt.Sprintf("%s:result%d:0", name, i), dtype})
		}
	} else { // a custom op is taken to give the type of its first input
		p.outputs[name] = []output{{name + ":output:0", append(types, tfpb.DataType_DT_FLOAT)[0]}}
	}
	if p.function != nil {
		p.function.NodeDef = append(p.function.NodeDef, node)
	} else {
		p.def.Node = append(p.def.Node, node)
	}
}

// fillInputAttrs assumes that at most one argument is a list.
func fillInputAttrs(node *tfpb.NodeDef, definition *opdef.Op, types []tfpb.DataType) {
	listLength := len(types) - len(definition.Inputs) + 1
	for _, arg := range definition.Inputs {
		count := 1
		if arg.NumberAttr != "" || arg.TypeListAttr != "" {
			count = listLength
		}
		if count < 0 || count > len(types) {
			diag.Throwf("node %s has too few inputs", node.Name)
		}
		setDefault(node, arg.NumberAttr, &tfpb.AttrValue{Value: &tfpb.AttrValue_I{I: int64(count)}})
		setDefault(node, arg.TypeListAttr, listAttr(&tfpb.AttrValue_ListValue{Type: types[:count]}))
		for _, dtype := range types[:count] {
			if dtype != 0 {
				setDefault(node, arg.TypeAttr, typeAttr(dtype))
			}
		}
		types = types[count:]
	}
}

func (p *parser) outputsOf(node *tfpb.NodeDef, definition *opdef.Op) (outputs []output) {
	if value := node.Attr["value"].GetTensor(); value != nil {
		setDefault(node, "dtype", typeAttr(value.GetDtype()))
	}
	callees := []*tfpb.NameAttrList{node.Attr["f"].GetFunc(), node.Attr["then_branch"].GetFunc()}
	callees = append(callees, node.Attr["branches"].GetList().GetFunc()...)
	for _, arg := range definition.Outputs {
		for _, callee := range callees {
			if callee != nil {
				setDefault(node, arg.TypeListAttr, listAttr(&tfpb.AttrValue_ListValue{Type: p.results[callee.GetName()]}))
			}
		}
		dtype := tfpb.DataType(arg.Type)
		if fallback, ok := definition.Defaults[arg.TypeAttr].(tensor.DType); ok {
			setDefault(node, arg.TypeAttr, typeAttr(tfpb.DataType(fallback)))
		}
		if arg.TypeAttr != "" {
			dtype = node.Attr[arg.TypeAttr].GetType()
		}
		types := []tfpb.DataType{dtype}
		if arg.NumberAttr != "" {
			types = slices.Repeat(types, int(node.Attr[arg.NumberAttr].GetI()))
		} else if arg.TypeListAttr != "" {
			types = node.Attr[arg.TypeListAttr].GetList().GetType()
		}
		for i, dtype := range types {
			outputs = append(outputs, output{fmt.Sprintf("%s:%s:%d", node.Name, arg.Name, i), dtype})
		}
	}
	return outputs
}

func setDefault(node *tfpb.NodeDef, name string, value *tfpb.AttrValue) {
	if name != "" && node.Attr[name] == nil {
		node.Attr[name] = value
	}
}
