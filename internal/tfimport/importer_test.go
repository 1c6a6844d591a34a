package tfimport

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

func parse[M proto.Message](t testing.TB, text string, message M) M {
	t.Helper()
	text = strings.ReplaceAll(text, "FLOAT_T", `attr { key: "T" value { type: DT_FLOAT } }`)
	require.NoError(t, tfpb.UnmarshalText([]byte(text), message))
	return message
}

func importText(t *testing.T, text string) (*graph.Graph, *Library, error) {
	t.Helper()
	def := parse(t, text, &tfpb.GraphDef{})
	library, err := NewLibrary(def, parse(t, customOps, &tfpb.OpList{}))
	require.NoError(t, err)
	g, err := Graph(def, library)
	return g, library, err
}

// describe gives a line for each node: name, inputs, and the types of its outputs.
func describe(nodes []*graph.Node) []string {
	return convertEach(nodes, func(node *graph.Node) string {
		inputs := convertEach(node.Inputs, graph.Edge.String)
		for _, control := range node.Control {
			inputs = append(inputs, "^"+control.Name)
		}
		return fmt.Sprint(node.Name, " ", inputs, " ", node.Outputs)
	})
}

const (
	customOps = `op { name: "Custom" input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type_attr: "U" }
		attr { name: "U" default_value { type: DT_INT64 } } }`

	placeholder = `node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
		attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }`

	topLevel = `
		node { name: "sum" op: "AddV2" input: ["top", "strange:2", "^custom"] FLOAT_T
			attr { key: "_class" value { s: "dropped" } } attr { key: "_XlaCompile" value { b: true } }
			attr { key: "_output_shapes" value { list { shape { dim { size: 7 } } } } } }
		node { name: "top" op: "Unique" input: "x" FLOAT_T }
		node { name: "strange" op: "Strange" }
		node { name: "custom" op: "Custom" input: "x:0" }` + placeholder

	loop = placeholder + `
		node { name: "next" op: "NextIteration" input: "merge" FLOAT_T }
		node { name: "merge" op: "Merge" input: ["x", "next"] FLOAT_T attr { key: "N" value { i: 2 } } }`

	withFunction = placeholder + `
		node { name: "call" op: "halves" input: "x" FLOAT_T }
		library { function {
			signature { name: "halves" attr { name: "T" } input_arg { name: "in" type_attr: "T" }
				output_arg { name: "first" type_attr: "T" } output_arg { name: "index" type: DT_INT32 } }
			attr { key: "_XlaMustCompile" value { b: true } }
			arg_attr { key: 0 value { attr { key: "_output_shapes" value { list { shape { dim { size: 2 } } } } } } }
			node_def { name: "sum" op: "AddN" input: "parts:output"
				attr { key: "N" value { i: 2 } } attr { key: "T" value { placeholder: "T" } } }
			node_def { name: "parts" op: "Unpack" input: ["in", "^in"]
				attr { key: "num" value { i: 2 } } attr { key: "T" value { placeholder: "T" } } }
			node_def { name: "unique" op: "Unique" input: "parts:output:1" attr { key: "T" value { placeholder: "T" } } }
			node_def { name: "strange" op: "Strange" }
			node_def { name: "user" op: "Stranger" input: ["strange:b:0", "strange:a:0", "strange:b:0"] }
			ret { key: "first" value: "sum:sum:0" } ret { key: "index" value: "unique:idx:0" }
			control_ret { key: "effect" value: "user" }
		} }`
)

func TestGraph(t *testing.T) {
	g, _, err := importText(t, topLevel)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"x [] [float32[-1,4]]",
		"top [x:0] [float32[...] int32[...]]",
		"strange [] [dtype(0)[...] dtype(0)[...] dtype(0)[...]]",
		"custom [x:0] [int64[...]]",
		"sum [top:0 strange:2 ^custom] [float32[7]]",
	}, describe(g.Nodes))
	assert.Equal(t, graph.Attrs{"T": tensor.Float32, "_XlaCompile": true}, g.Nodes[4].Attrs)
	assert.Equal(t, tensor.Int32, g.Nodes[1].Attrs["out_idx"])
}

func TestLoopIsNoCycle(t *testing.T) {
	g, _, err := importText(t, loop)
	require.NoError(t, err)
	assert.Equal(t, "merge [x:0 next:0] [float32[...] int32[...]]", describe(g.Nodes)[1])
}

func TestEmptyPlaceholderShapeDependsOnTheProducer(t *testing.T) {
	const node = `node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
		attr { key: "shape" value { shape {} } } }`
	for producer, want := range map[string]string{"21": "float32[...]", "22": "float32[]"} {
		g, _, err := importText(t, node+"versions { producer: "+producer+" }")
		require.NoError(t, err)
		assert.Equal(t, want, g.Nodes[0].Outputs[0].String())
	}
}

func TestEditedPlaceholderVoidsRecordedShapes(t *testing.T) {
	const recorded = `attr { key: "_output_shapes" value { list { shape { dim { size: 1 } } } } }`
	g, _, err := importText(t, strings.Replace(placeholder, "attr", recorded+" attr", 1)+
		`node { name: "y" op: "Neg" input: "x" FLOAT_T `+recorded+`}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"x [] [float32[-1,4]]", "y [x:0] [float32[...]]"}, describe(g.Nodes))
}

func TestBadGraphs(t *testing.T) {
	for text, want := range map[string]string{
		placeholder: `node "x" (Placeholder): another node has the same name`,
		`node { name: "y" op: "Neg" input: "z" FLOAT_T }`:                                          `node "y" (Neg): input "z" is dangling`,
		`node { name: "y" op: "Neg" input: "x:1" FLOAT_T }`:                                        "that node has 1 outputs",
		`node { name: "y" op: "NoOp" input: "^z" }`:                                                `input "^z" is dangling`,
		`node { name: "y" op: "Neg" input: "x" }`:                                                  `attribute "T" is missing`,
		`node { name: "y" op: "AddV2" input: "x" FLOAT_T }`:                                        "takes 2 inputs, but the node has 1",
		`node { name: "y" op: "Strange" input: "z:2000000000" } node { name: "z" op: "Strange" }`:  "limit",
		`node { name: "y" op: "Unpack" input: "x" FLOAT_T attr { key: "num" value { i: -1 } } }`:   "out of range",
		`node { name: "y" op: "Strange" input: "z" } node { name: "z" op: "Strange" input: "^y" }`: `cycle through the nodes "y", "z"`,
	} {
		_, _, err := importText(t, placeholder+text)
		assert.ErrorContains(t, err, want)
	}
}

func TestLongChainInReverse(t *testing.T) {
	const length = 50_000
	def := &tfpb.GraphDef{}
	for i := range length {
		def.Node = append(def.Node, &tfpb.NodeDef{Name: strconv.Itoa(i), Op: "NoOp", Input: []string{"^" + strconv.Itoa(i+1)}})
	}
	def.Node[length-1].Input = nil
	g, err := Graph(def, diag.Must(NewLibrary(def, nil)))
	require.NoError(t, err)
	assert.Equal(t, "0", g.Nodes[length-1].Name)
}

func TestFunction(t *testing.T) {
	g, library, err := importText(t, withFunction)
	require.NoError(t, err)
	assert.Equal(t, "call [x:0] [float32[...] int32[...]]", describe(g.Nodes)[1])

	ref := graph.FuncRef{Name: "halves", Attrs: graph.Attrs{"T": tensor.Int8}}
	body, err := library.Function(ref)
	require.NoError(t, err)
	assert.Equal(t, []string{"in [] [int8[2]]"}, describe(body.Params))
	assert.Equal(t, []string{
		"parts [in:0] [int8[...] int8[...]]",
		"sum [parts:0 parts:1] [int8[...]]",
		"unique [parts:1] [int8[...] int32[...]]",
		"strange [] [dtype(0)[...] dtype(0)[...]]",
		"user [strange:0 strange:1 strange:0] []",
	}, describe(body.Nodes))
	assert.Equal(t, "[sum:0 unique:1]", fmt.Sprint(body.Results))
	assert.Equal(t, body.Nodes[4:], body.Targets)
	assert.Equal(t, true, body.Attrs["_XlaMustCompile"])
	assert.Equal(t, "halves", body.Nodes[0].Function)

	assert.Same(t, body, diag.Must(library.Function(ref)))
	other := diag.Must(library.Function(graph.FuncRef{Name: "halves", Attrs: g.Nodes[1].Attrs}))
	assert.Equal(t, tensor.Float32, other.Params[0].Outputs[0].DType)
}

func TestBadFunctions(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"parts:output:1", "parts:output:2", "that list has 2 tensors"},
		{"unique:idx:0", "unique:index:0", `Unique has no output "index"`},
		{"unique:idx:0", "in:out:0", "a parameter has no named outputs"},
		{"sum:sum:0", "parts:output", "but 2 are returned"},
		{`key: "first"`, `key: "second"`, `nothing is returned for output "first"`},
		{`placeholder: "T"`, `placeholder: "U"`, `no value for the function's attribute "U"`},
		{`"halves"`, `"thirds"`, `no function "halves"`},
	} {
		_, library, err := importText(t, strings.ReplaceAll(withFunction, c.from, c.to))
		require.NoError(t, err)
		_, err = library.Function(graph.FuncRef{Name: "halves", Attrs: graph.Attrs{"T": tensor.Int8}})
		assert.ErrorContains(t, err, c.want)
	}
}

func TestLibraryGrows(t *testing.T) {
	library := diag.Must(NewLibrary(nil, nil))
	function := parse(t, withFunction, &tfpb.GraphDef{}).GetLibrary().GetFunction()[0]
	require.NoError(t, library.Add(function, proto.CloneOf(function)))
	assert.Equal(t, []string{"halves"}, library.Names())
	assert.ErrorContains(t, library.Add(&tfpb.FunctionDef{Signature: function.Signature}), "two different functions")
	assert.ErrorContains(t, library.Add(&tfpb.FunctionDef{Signature: &tfpb.OpDef{Name: "Neg"}}), "the name of an op")

	node, err := library.Node(parse(t, `op: "halves" FLOAT_T`, &tfpb.NodeDef{}))
	require.NoError(t, err)
	assert.Len(t, node.Outputs, 2)
	library.Remove("halves")
	assert.False(t, library.Has("halves"))
}

func requireWellFormed(t *testing.T, g *graph.Graph) {
	seen := map[*graph.Node]bool{}
	for _, node := range slices.Concat(g.Params, g.Nodes, []*graph.Node{{Inputs: g.Results, Control: g.Targets}}) {
		for _, input := range node.Inputs {
			require.Less(t, input.Index, len(input.Node.Outputs))
			require.True(t, seen[input.Node] || IsNextIteration(input.Node))
		}
		for _, control := range node.Control {
			require.True(t, seen[control] || IsNextIteration(control))
		}
		seen[node] = true
	}
}

func FuzzGraphAndFunctions(f *testing.F) {
	for _, text := range []string{topLevel, loop, withFunction} {
		f.Add(diag.Must(proto.Marshal(parse(f, text, &tfpb.GraphDef{}))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var def tfpb.GraphDef
		if tfpb.Unmarshal(data, &def) != nil {
			return
		}
		library, err := NewLibrary(&def, nil)
		if err != nil {
			return
		}
		if g, err := Graph(&def, library); err == nil {
			requireWellFormed(t, g)
		}
		for _, name := range library.Names() {
			if body, err := library.Function(graph.FuncRef{Name: name, Attrs: graph.Attrs{"T": tensor.Int8}}); err == nil {
				requireWellFormed(t, body)
			}
		}
	})
}
