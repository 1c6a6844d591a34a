package tfimport

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
)

// functionImporter adds parameters and named outputs to the importer.
type functionImporter struct {
	*importer
	params map[string][]*graph.Node // a parameter that is a list has a node for each tensor
}

func (l *Library) importFunction(f *function, bound graph.Attrs) (_ *graph.Graph, err error) {
	defer diag.Catch(&err)
	im := functionImporter{newImporter(l, l.producer, len(f.def.GetNodeDef())), map[string][]*graph.Node{}}
	im.function, im.bound = f.op.Name, bound

	body := &graph.Graph{Name: f.op.Name, Attrs: importAttrs(f.def.GetAttr(), bound), Params: im.addParams(f)}
	if err := im.addNodes(f.def.GetNodeDef()); err != nil {
		return nil, err
	}
	if body.Nodes, err = im.connect(im.functionEdges); err != nil {
		return nil, err
	}
	for _, arg := range f.op.Outputs {
		returned, ok := f.def.GetRet()[arg.Name]
		if !ok {
			return nil, diag.Errorf("nothing is returned for output %q", arg.Name)
		}
		edges := im.functionEdges(nil, returned)
		if want := countOf(arg, bound); len(edges) != want {
			return nil, diag.Errorf("output %q has %d tensors, but %d are returned", arg.Name, want, len(edges))
		}
		body.Results = append(body.Results, edges...)
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(f.def.GetControlRet()))) {
		if target := im.producerOf(name, "^"+name); target.def != nil {
			body.Targets = append(body.Targets, target.node)
		}
	}
	return body, nil
}

func (im functionImporter) addParams(f *function) []*graph.Node {
	var params []*graph.Node
	inputShapes := f.def.GetAttr()["_input_shapes"].GetList().GetShape()
	for position, arg := range f.op.Inputs {
		if im.byName[arg.Name] != nil {
			diag.Throwf("two parameters are named %q", arg.Name)
		}
		im.byName[arg.Name] = &source{}
		recorded := recordedShapes(f.def.GetArgAttr()[uint32(position)].GetAttr())
		if len(recorded) == 0 && len(inputShapes) == len(f.op.Inputs) {
			recorded = inputShapes[position : position+1]
		}
		outputs := im.outputs(f.op.Inputs[position:position+1], im.bound)
		for i, output := range outputs {
			name := arg.Name
			if len(outputs) > 1 {
				name += "_" + strconv.Itoa(i)
			}
			if len(recorded) == len(outputs) && output.DType != graph.Resource {
				// What is recorded for a handle may be the shape of its variable.
				output.Spec, _ = Narrow(output.Spec, Shape(recorded[i]))
			}
			params = append(params, &graph.Node{
				Name: name, Op: graph.ArgOp, Function: im.function,
				Attrs:   graph.Attrs{"T": output.DType, "index": len(params)},
				Outputs: []graph.Output{output},
			})
		}
		im.params[arg.Name] = params[len(params)-len(outputs):]
	}
	return params
}

// functionEdges resolves "param" or "node:output". Either may stand for a list of tensors, from
// which a final ":index" picks one.
func (im functionImporter) functionEdges(edges []graph.Edge, input string) []graph.Edge {
	path, index := SplitTensorName(input)
	pick := func(all span) span {
		if path == input {
			spend(&im.inputCount, all.count)
			return all
		}
		if index >= all.count {
			diag.Throwf("input %q is dangling: that list has %d tensors", input, all.count)
		}
		return span{all.start + index, 1}
	}
	if params, ok := im.params[path]; ok {
		picked := pick(span{0, len(params)})
		for _, param := range params[picked.start:][:picked.count] {
			edges = append(edges, graph.Edge{Node: param})
		}
		return edges
	}

	name, outputName, _ := strings.Cut(path, ":")
	producer := im.producerOf(name, input)
	if producer.def == nil {
		diag.Throwf("input %q is dangling: a parameter has no named outputs", input)
	}
	if producer.op == nil {
		return append(edges, im.unknownOutput(producer, outputName, index))
	}
	all, ok := producer.namedOutputs()[outputName]
	if !ok {
		diag.Throwf("input %q is dangling: %s has no output %q", input, producer.op.Name, outputName)
	}
	picked := pick(all)
	for i := range picked.count {
		edges = append(edges, graph.Edge{Node: producer.node, Index: picked.start + i})
	}
	return edges
}

func (s *source) namedOutputs() map[string]span {
	if s.spans == nil {
		s.spans = make(map[string]span, len(s.op.Outputs))
		start := 0
		for _, arg := range s.op.Outputs {
			count := arg.Count(s.node.Attrs)
			s.spans[arg.Name] = span{start, count}
			start += count
		}
	}
	return s.spans
}

// unknownOutput numbers the outputs of an unknown op in the order of their first use. That order
// may not be the op's own, so the recorded shapes no longer apply.
func (im functionImporter) unknownOutput(producer *source, name string, index int) graph.Edge {
	if producer.spans == nil {
		producer.spans, producer.node.Outputs = map[string]span{}, nil
	}
	key := name + ":" + strconv.Itoa(index)
	if _, seen := producer.spans[key]; !seen {
		producer.spans[key] = span{len(producer.spans), 1}
		im.growOutputs(producer.node, len(producer.spans))
	}
	return graph.Edge{Node: producer.node, Index: producer.spans[key].start}
}
