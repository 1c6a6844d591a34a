package opdef

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// table is written by testdata/scripts/op_table.py. Each line is an op, with five columns whose
// items are separated by spaces; "-" marks an empty column.
//
//	name
//	inputs    NAME:TYPE, where TYPE is a type's number, a type attribute T, N*T for a list of N
//	outputs   tensors or ...T for a list of types; a leading & marks a reference
//	defaults  NAME:KIND=JSON, where KIND is int, float, bool, string, type, shape or tensor, or []KIND
//	traits    stateful; xla=ATTR:MASK,... for each XLA kernel; const=INPUT,... for XLA's constant inputs
//
//go:embed ops.tsv
var table string

// ops parses a line when it is first asked for, since a model uses few of them.
var ops = sync.OnceValue(func() map[string]func() *Op {
	ops := make(map[string]func() *Op, strings.Count(table, "\n"))
	for line := range strings.Lines(table) {
		name, _, _ := strings.Cut(line, "\t")
		ops[name] = sync.OnceValue(func() *Op { return parseOp(strings.TrimSpace(line)) })
	}
	return ops
})

// Lookup returns the op of that name, or nil if TensorFlow has none.
func Lookup(name string) *Op {
	if parse, ok := ops()[name]; ok {
		return parse()
	}
	return nil
}

// Names lists all ops in order.
func Names() []string { return slices.Sorted(maps.Keys(ops())) }

func parseOp(line string) *Op {
	var columns [][]string
	for column := range strings.SplitSeq(line, "\t") {
		columns = append(columns, strings.Fields(strings.TrimPrefix(column, "-")))
	}
	op := &Op{Name: columns[0][0], Inputs: parseArgs(columns[1]), Outputs: parseArgs(columns[2]), Defaults: graph.Attrs{}}
	for _, item := range columns[3] {
		name, typedValue, _ := strings.Cut(item, ":")
		kind, value, _ := strings.Cut(typedValue, "=")
		op.Defaults[name] = parseDefault(kind, value)
	}
	for _, item := range columns[4] {
		trait, list, _ := strings.Cut(item, "=")
		values := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		switch trait {
		case "stateful":
			op.Stateful = true
		case "xla":
			op.XLAKernels = append(op.XLAKernels, parseKernel(values))
		case "const":
			for i := range op.Inputs {
				op.Inputs[i].XLAConstant = slices.Contains(values, op.Inputs[i].Name)
			}
		}
	}
	return op
}

func parseArgs(items []string) []Arg {
	args := make([]Arg, len(items))
	for i, item := range items {
		arg := &args[i]
		arg.Name, item, _ = strings.Cut(item, ":")
		item, arg.Ref = strings.CutPrefix(item, "&")
		if count, element, ok := strings.Cut(item, "*"); ok {
			arg.NumberAttr, item = count, element
		}
		if attr, ok := strings.CutPrefix(item, "..."); ok {
			arg.TypeListAttr = attr
		} else if number, err := strconv.ParseInt(item, 10, 32); err == nil {
			arg.Type = DType(int32(number))
		} else {
			arg.TypeAttr = item
		}
	}
	return args
}

func parseKernel(constraints []string) Kernel {
	kernel := Kernel{}
	for _, constraint := range constraints {
		attr, mask, _ := strings.Cut(constraint, ":")
		kernel[attr] = diag.Must(strconv.ParseUint(mask, 16, 64))
	}
	return kernel
}

func parseDefault(kind, text string) any {
	kind, isList := strings.CutPrefix(kind, "[]")
	if isList && text == "[]" {
		return graph.EmptyList{}
	}
	switch kind {
	case "int":
		return decode(text, isList, unchanged[int])
	case "bool":
		return decode(text, isList, unchanged[bool])
	case "string":
		return decode(text, isList, unchanged[string])
	case "type":
		return decode(text, isList, DType)
	case "float":
		return decode(text, isList, func(digits string) float32 {
			return float32(diag.Must(strconv.ParseFloat(digits, 32)))
		})
	case "shape":
		return decode(text, isList, func(dims tensor.Shape) graph.ShapeAttr {
			return graph.ShapeAttr{Dims: dims, UnknownRank: dims == nil}
		})
	default:
		return decode(text, isList, jsonTensor.literal)
	}
}

type jsonTensor struct {
	DType  int32
	Shape  []int
	Values []float64
}

func (t jsonTensor) literal() *graph.Literal {
	return graph.LiteralOf(tensors.FromFloats(DType(t.DType), t.Values, t.Shape...))
}

func unchanged[T any](value T) T { return value }

// decode reads one JSON value, or a list of them, and converts each to an attribute's type.
func decode[JSON, Attr any](text string, isList bool, convert func(JSON) Attr) any {
	if !isList {
		text = "[" + text + "]"
	}
	var values []JSON
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		diag.Throw(err)
	}
	converted := make([]Attr, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	if isList {
		return converted
	}
	return converted[0]
}
