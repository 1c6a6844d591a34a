package ir

import (
	"math"
	"strconv"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// String prints the function in the form that Parse reads:
//
//	func main(%0 f32[2,3]) {
//	  %1 = transpose %0 dims=[1,0] : f32[3,2] @"model/transpose"
//	  return %1
//	}
//
// Attributes with their zero value are left out. An op's bodies follow it, between braces.
func (f *Func) String() string { return f.Format(func(source string) string { return source }) }

// Format is String with each source passed through rename. An empty source is not printed.
func (f *Func) Format(rename func(source string) string) string {
	p := printer{rename: rename}
	p.function(f, "")
	return string(p.text)
}

// Key returns text that is equal for two values exactly when they apply the same op in the same way,
// whatever their arguments and sources.
func (v *Value) Key() string {
	p := printer{rename: func(string) string { return "" }}
	p.write(v.Op.String())
	p.details(v, "")
	return string(p.text)
}

// intAttr and listAttr name the plain attributes for the printer and the parser.
type intAttr struct {
	name  string
	field *int
}

type listAttr struct {
	name  string
	field *[]int
}

func (a *Attrs) ints() [4]intAttr {
	return [...]intAttr{{"index", &a.Index}, {"axis", &a.Axis}, {"count", &a.Count}, {"panel", &a.Panel}}
}

func (a *Attrs) lists() [5]listAttr {
	return [...]listAttr{{"dims", &a.Dims}, {"start", &a.Start}, {"step", &a.Step}, {"low", &a.Low}, {"high", &a.High}}
}

type printer struct {
	text   []byte
	rename func(string) string
}

func (p *printer) write(parts ...string) {
	for _, part := range parts {
		p.text = append(p.text, part...)
	}
}

func (p *printer) name(v *Value) { p.text = strconv.AppendInt(append(p.text, '%'), int64(v.ID), 10) }

func (p *printer) names(values []*Value) {
	for _, v := range values {
		p.write(" ")
		p.name(v)
	}
}

func (p *printer) list(values ...int) { p.write(tensor.Shape(values).String()) }

func (p *printer) function(f *Func, indent string) {
	p.write(indent, "func ", f.Name, "(")
	for i, param := range f.Params {
		if i > 0 {
			p.write(", ")
		}
		p.name(param)
		p.write(" ", param.Type.String())
		if param.Range != nil {
			p.write(" range=")
			p.list(param.Range.Low, param.Range.High)
		}
	}
	p.write(") {\n")
	for _, v := range f.Values {
		p.write(indent, "  ")
		p.name(v)
		p.write(" = ", v.Op.String())
		p.names(v.Args)
		p.details(v, indent)
		p.write("\n")
	}
	p.write(indent, "  return")
	p.names(f.Results)
	p.write("\n", indent, "}\n")
}

// details prints what follows a value's arguments.
func (p *printer) details(v *Value, indent string) {
	p.attrs(&v.Attrs)
	p.write(" : ", v.Type.String())
	if v.Source != "" {
		if source := p.rename(v.Source); source != "" {
			p.write(" @", strconv.Quote(source))
		}
	}
	if len(v.Bodies) > 0 {
		p.write(" {\n")
		for _, body := range v.Bodies {
			p.function(body, indent+"    ")
		}
		p.write(indent, "  }")
	}
}

func (p *printer) attrs(a *Attrs) {
	if a.Combine != Invalid {
		p.write(" combine=", a.Combine.String())
	}
	for _, attr := range a.ints() {
		if *attr.field != 0 {
			p.write(" ", attr.name, "=", strconv.Itoa(*attr.field))
		}
	}
	for _, attr := range a.lists() {
		if len(*attr.field) > 0 {
			p.write(" ", attr.name, "=")
			p.list(*attr.field...)
		}
	}
	for i, w := range a.Window {
		if i == 0 {
			p.write(" window=")
		}
		p.list(w.Size, w.Stride, w.Dilation, w.Low, w.High)
	}
	if a.Precision != Exact {
		p.write(" precision=", strconv.Quote(string(a.Precision)))
	}
	if a.Text != "" {
		p.write(" text=", strconv.Quote(a.Text))
	}
	if a.Literal != nil {
		p.write(" ")
		p.literal(a.Literal)
	}
}

func (p *printer) literal(t *tensor.Tensor) {
	element := elementFormatter(t)
	p.write("[")
	for i := range t.Shape().Size() {
		if i > 0 {
			p.write(",")
		}
		p.write(element(i))
	}
	p.write("]")
}

// elementFormatter prints elements exactly. A NaN is printed as its bits, since its payload can be observed.
func elementFormatter(t *tensor.Tensor) func(i int) string {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return func(i int) string { return strconv.Quote(tensors.Data[string](t)[i]) }
	case dtype == tensor.Uint64:
		return func(i int) string { return strconv.FormatUint(tensors.Data[uint64](t)[i], 10) }
	case dtype.IsFloat():
		values, bits := tensors.Floats(t), max(32, 8*dtype.Size())
		return func(i int) string {
			if math.IsNaN(values[i]) {
				return "0x" + strconv.FormatUint(tensors.Bits(t, i), 16)
			}
			return strconv.FormatFloat(values[i], 'g', -1, bits)
		}
	default:
		values := tensors.Int64s(t)
		return func(i int) string { return strconv.FormatInt(values[i], 10) }
	}
}
