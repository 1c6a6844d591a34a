package graphtest

import (
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/internal/tfimport"
	"github.com/kiln-aot/kiln/internal/tfpb"
	"github.com/kiln-aot/kiln/tensor"
)

var dtypes = map[string]tfpb.DataType{
	"f32": tfpb.DataType_DT_FLOAT, "i32": tfpb.DataType_DT_INT32, "i64": tfpb.DataType_DT_INT64,
	"bool": tfpb.DataType_DT_BOOL, "str": tfpb.DataType_DT_STRING,
	"resource": tfpb.DataType_DT_RESOURCE, "variant": tfpb.DataType_DT_VARIANT,
}

var constantPattern = regexp.MustCompile(`^(f32|i32|i64|bool|str)(\[.*\])?:(.*)$`)

// Tensor returns the tensor that a constant stands for.
func Tensor(constant string) *tensor.Tensor {
	t := parseTensor(constant)
	if t == nil {
		panic(constant + " is not a constant")
	}
	return t
}

// parseTensor returns nil if the word is not a constant.
func parseTensor(word string) *tensor.Tensor {
	parts := constantPattern.FindStringSubmatch(word)
	if parts == nil {
		return nil
	}
	dtype, shape := tensor.DType(dtypes[parts[1]]), tensor.Shape(parseInts(parts[2]))
	if dtype == tensor.String {
		return tensor.Of(strings.Split(parts[3], ","), shape...)
	}
	var values []float64
	if seed, isDrawn := strings.CutPrefix(parts[3], "~"); isDrawn {
		random := rand.New(rand.NewPCG(diag.Must(strconv.ParseUint(seed, 10, 64)), 0))
		for range shape.Size() {
			values = append(values, float64(random.IntN(33)-16)/8)
		}
	} else {
		for _, field := range fields(parts[3]) {
			values = append(values, diag.Must(strconv.ParseFloat(field, 64)))
		}
	}
	return tensors.FromFloats(dtype, values, shape...)
}

func fields(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune("[],", r) })
}

func parseInts(list string) (values []int) {
	for _, field := range fields(list) {
		values = append(values, diag.Must(strconv.Atoi(field)))
	}
	return values
}

func typeAttr(dtype tfpb.DataType) *tfpb.AttrValue {
	return &tfpb.AttrValue{Value: &tfpb.AttrValue_Type{Type: dtype}}
}

func listAttr(list *tfpb.AttrValue_ListValue) *tfpb.AttrValue {
	return &tfpb.AttrValue{Value: &tfpb.AttrValue_List{List: list}}
}

// parseAttr reads a type, a constant, 3, true, @function, a list of integers, types or functions between
// brackets, or else a string. Where the key ends in "shape" or "shapes", brackets hold a shape, and ? is any shape.
func parseAttr(key, word string) *tfpb.AttrValue {
	shape := func() *tfpb.TensorShapeProto {
		if word == "?" {
			return &tfpb.TensorShapeProto{UnknownRank: true}
		}
		return tfimport.ShapeProto(parseInts(word))
	}
	number, notNumber := strconv.ParseInt(word, 10, 64)
	switch {
	case word == "true" || word == "false":
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_B{B: word == "true"}}
	case strings.HasSuffix(key, "shape"):
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Shape{Shape: shape()}}
	case strings.HasSuffix(key, "shapes"):
		return listAttr(&tfpb.AttrValue_ListValue{Shape: []*tfpb.TensorShapeProto{shape()}})
	case dtypes[word] != 0:
		return typeAttr(dtypes[word])
	case parseTensor(word) != nil:
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Tensor{Tensor: tfimport.TensorProto(parseTensor(word))}}
	case notNumber == nil:
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_I{I: number}}
	case strings.HasPrefix(word, "@"):
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Func{Func: &tfpb.NameAttrList{Name: word[1:]}}}
	case strings.HasPrefix(word, "["):
		return listAttr(parseList(word))
	}
	return &tfpb.AttrValue{Value: &tfpb.AttrValue_S{S: []byte(word)}}
}

func parseList(word string) *tfpb.AttrValue_ListValue {
	list := &tfpb.AttrValue_ListValue{}
	for _, field := range fields(word) {
		if name, isFunction := strings.CutPrefix(field, "@"); isFunction {
			list.Func = append(list.Func, &tfpb.NameAttrList{Name: name})
		} else if dtypes[field] != 0 {
			list.Type = append(list.Type, dtypes[field])
		} else {
			list.I = append(list.I, diag.Must(strconv.ParseInt(field, 10, 64)))
		}
	}
	return list
}
