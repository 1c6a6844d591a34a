package opstest

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/opdef"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// recordings are written by testdata/scripts/record_ops.py: a file for each family, and in it a
// line of JSON for each case.
//
//go:embed testdata/*.jsonl.gz
var recordings embed.FS

type recordedCase struct {
	Op string
	// Attrs has keys NAME:KIND, where KIND is int, float, bool, string, type, shape, tensor or []KIND.
	// It leaves out defaults.
	Attrs           map[string]json.RawMessage
	Inputs, Outputs []recordedTensor
	Tolerance       float64
	Pointwise       bool
	Fails           bool
}

type recordedTensor struct {
	DType    int32    // TensorFlow's number
	Shape    []int    // missing if the value is undefined
	Values   string   // separated by spaces; a complex number takes two
	Strings  []string // with a character for each byte
	Constant bool
}

// Cases returns all recorded cases. They are shared, so they must not be changed.
var Cases = sync.OnceValue(func() (cases []*Case) {
	for _, entry := range diag.Must(recordings.ReadDir("testdata")) {
		family, _, _ := strings.Cut(entry.Name(), ".")
		cases = append(cases, Read(family, diag.Must(recordings.Open("testdata/"+entry.Name())))...)
	}
	return cases
})

// Read decodes one gzipped recording. It throws if that is damaged.
func Read(family string, recording io.Reader) (cases []*Case) {
	lines := json.NewDecoder(diag.Must(gzip.NewReader(recording)))
	for line := 1; lines.More(); line++ {
		var recorded recordedCase
		if err := lines.Decode(&recorded); err != nil {
			diag.Throw(err)
		}
		cases = append(cases, recorded.decode(fmt.Sprintf("%s/%s/%d", family, recorded.Op, line)))
	}
	return cases
}

func (r *recordedCase) decode(name string) *Case {
	c := &Case{Name: name, Site: row.Site{Op: r.Op, Attrs: graph.Attrs{}}}
	c.Fails, c.Tolerance, c.Pointwise = r.Fails, r.Tolerance, r.Pointwise
	maps.Copy(c.Site.Attrs, opdef.Lookup(r.Op).Defaults)
	for key, value := range r.Attrs {
		attr, kind, _ := strings.Cut(key, ":")
		c.Site.Attrs[attr] = decodeAttr(kind, value)
	}
	for _, input := range r.Inputs {
		c.Inputs, c.Constant = append(c.Inputs, input.decode()), append(c.Constant, input.Constant)
	}
	for _, output := range r.Outputs {
		c.Site.OutputTypes = append(c.Site.OutputTypes, opdef.DType(output.DType))
		c.Want = append(c.Want, output.decode())
	}
	return c
}

func (r recordedTensor) decode() *tensor.Tensor {
	dtype, fields := opdef.DType(r.DType), strings.Fields(r.Values)
	switch {
	case r.Shape == nil:
		return nil
	case dtype == tensor.String:
		return tensor.Of(mapSlice(r.Strings, latin1), r.Shape...)
	case dtype.IsUnsigned() || dtype == tensor.Bool:
		parse := func(text string) uint64 { return diag.Must(strconv.ParseUint(text, 10, 64)) }
		return tensors.Cast(tensor.Of(mapSlice(fields, parse), r.Shape...), dtype)
	case dtype.IsSigned():
		parse := func(text string) int { return diag.Must(strconv.Atoi(text)) }
		return tensors.FromInts(dtype, mapSlice(fields, parse), r.Shape...)
	}
	held := row.IRType(tensor.Spec{DType: dtype, Shape: r.Shape})
	parse := func(text string) float64 { return diag.Must(strconv.ParseFloat(text, max(32, 8*held.DType.Size()))) }
	return row.FromIR(tensors.FromFloats(held.DType, mapSlice(fields, parse), held.Shape...), dtype)
}

func latin1(text string) string {
	return string(mapSlice([]rune(text), func(r rune) byte { return byte(r) }))
}

func decodeAttr(kind string, value json.RawMessage) any {
	item, isList := strings.CutPrefix(kind, "[]")
	switch item {
	case "int":
		return decodeAs(value, isList, func(x int) int { return x })
	case "bool":
		return decodeAs(value, isList, func(x bool) bool { return x })
	case "float":
		parse := func(text string) float32 { return float32(diag.Must(strconv.ParseFloat(text, 32))) }
		return decodeAs(value, isList, parse)
	case "string":
		return decodeAs(value, isList, latin1)
	case "type":
		return decodeAs(value, isList, opdef.DType)
	case "shape":
		return decodeAs(value, isList, func(dims []int) graph.ShapeAttr {
			return graph.ShapeAttr{Dims: dims, UnknownRank: dims == nil}
		})
	default:
		return decodeAs(value, isList, func(t recordedTensor) *graph.Literal { return graph.LiteralOf(t.decode()) })
	}
}

func decodeAs[Written, Attr any](value json.RawMessage, isList bool, convert func(Written) Attr) any {
	if !isList {
		value = []byte("[" + string(value) + "]")
	}
	var written []Written
	if err := json.Unmarshal(value, &written); err != nil {
		diag.Throw(err)
	}
	switch {
	case !isList:
		return convert(written[0])
	case len(written) == 0:
		return graph.EmptyList{}
	}
	return mapSlice(written, convert)
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
