package ir

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Parse reads what Func.String prints. To keep tests short, names after % are free, a type that
// follows from the arguments may be left out, ";" may end a value, and "//" starts a comment.
// Values that nothing uses are kept.
func Parse(text string) (*Func, error) {
	p := &parser{rest: text, line: 1}
	var f *Func
	err := diag.Try(func() {
		p.advance()
		f = p.function(0)
		require(p.token == "", "unexpected %q after the function", p.token)
	})
	if err != nil {
		return nil, diag.At(err, "IR line %d", p.line)
	}
	return f, nil
}

type parser struct {
	rest  string
	token string // empty at the end
	line  int
}

const (
	punctuation = "(){}[],:=@;"
	whitespace  = " \t\r\n"
)

func (p *parser) advance() (previous string) {
	previous = p.token
	for {
		trimmed := strings.TrimLeft(p.rest, whitespace)
		p.line += strings.Count(p.rest[:len(p.rest)-len(trimmed)], "\n")
		p.rest = trimmed
		if !strings.HasPrefix(p.rest, "//") {
			break
		}
		_, p.rest, _ = strings.Cut(p.rest, "\n")
		p.line++
	}
	length := strings.IndexAny(p.rest, punctuation+whitespace)
	switch {
	case strings.HasPrefix(p.rest, `"`):
		quoted, err := strconv.QuotedPrefix(p.rest)
		require(err == nil, "a string is not closed")
		length = len(quoted)
	case length < 0:
		length = len(p.rest)
	case length == 0:
		length = 1
	}
	p.token, p.rest = p.rest[:length], p.rest[length:]
	return previous
}

func (p *parser) accept(token string) bool {
	found := p.token == token
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(token string) {
	require(p.accept(token), "expected %q, found %q", token, p.token)
}

// until calls item for each comma-separated entry before the closing token.
func (p *parser) until(closing string, item func()) {
	for first := true; !p.accept(closing); first = false {
		if !first {
			p.expect(",")
		}
		item()
	}
}

func (p *parser) integer() int {
	value, err := strconv.Atoi(p.token)
	require(err == nil, "expected an integer, found %q", p.token)
	p.advance()
	return value
}

func (p *parser) list() (values []int) {
	p.expect("[")
	p.until("]", func() { values = append(values, p.integer()) })
	return values
}

func unquote(token string) string {
	text, err := strconv.Unquote(token)
	require(err == nil, "expected a string, found %q", token)
	return text
}

func (p *parser) op() Op {
	op := slices.Index(opNames[:], p.token)
	require(op > 0, "unknown op %q", p.token)
	p.advance()
	return Op(op)
}

func (p *parser) tensorType() Type {
	for dtype, name := range dtypeNames {
		if p.accept(name) {
			t := Type{DType: dtype, Shape: p.list()}
			requireTensorType(t)
			return t
		}
	}
	diag.Throwf("expected a type, found %q", p.token)
	return Type{}
}

func (p *parser) anyType() (t Type) {
	if !p.accept("(") {
		return p.tensorType()
	}
	p.until(")", func() { t.Tuple = append(t.Tuple, p.tensorType()) })
	return t
}

// scope maps the names in one function to its values.
type scope map[string]*Value

func (s scope) define(name string, v *Value) {
	require(strings.HasPrefix(name, "%") && s[name] == nil, "expected a new name, found %q", name)
	s[name] = v
}

// uses reads names until one that starts the next definition.
func (p *parser) uses(names scope) (values []*Value) {
	for strings.HasPrefix(p.token, "%") && !strings.HasPrefix(strings.TrimLeft(p.rest, whitespace), "=") {
		require(names[p.token] != nil, "%s is not defined", p.token)
		values = append(values, names[p.advance()])
	}
	return values
}

func (p *parser) function(depth int) *Func {
	// Kernels and tiles nest inside the deepest loop.
	require(depth <= limits.Nesting+2, "functions nest more than %d deep", limits.Nesting)
	p.expect("func")
	require(!strings.ContainsAny(p.token, punctuation+`"`), "expected a name, found %q", p.token)
	b, names := NewBuilder(p.advance()), scope{}
	p.expect("(")
	p.until(")", func() {
		name := p.advance()
		param := Value{Op: Param, Type: p.tensorType()}
		if p.accept("range") {
			p.expect("=")
			bounds := p.list()
			require(len(bounds) == 2, "a range has two bounds")
			param.Range = &Range{bounds[0], bounds[1]}
		}
		names.define(name, b.Emit(param))
	})
	p.expect("{")
	for !p.accept("return") {
		name := p.advance()
		p.expect("=")
		names.define(name, p.value(b, names, depth))
		p.accept(";")
	}
	b.f.Results = p.uses(names)
	for _, result := range b.f.Results {
		require(!result.Type.IsTuple(), "a function cannot return a tuple")
	}
	p.expect("}")
	number(b.f)
	return b.f
}

func (p *parser) value(b *Builder, names scope, depth int) *Value {
	v := Value{Op: p.op()}
	require(v.Op != Param, "parameters belong in the function's head")
	v.Args = p.uses(names)
	for p.attr(&v.Attrs) {
	}
	var elements []string
	if v.Op == Constant {
		p.expect("[")
		p.until("]", func() { elements = append(elements, p.advance()) })
	}
	declared := p.accept(":")
	if declared {
		v.Type = p.anyType()
	}
	if v.Op == Constant {
		v.Literal = parseLiteral(elements, v.Type)
	}
	if p.accept("@") {
		v.Source = unquote(p.advance())
	}
	if p.accept("{") {
		for !p.accept("}") {
			v.Bodies = append(v.Bodies, p.function(depth+1))
		}
	}
	emitted := b.Emit(v)
	if declared {
		requireType(v.Type, emitted.Type)
	}
	return emitted
}

// attr reads one attribute, and reports whether there was one.
func (p *parser) attr(a *Attrs) bool {
	named := func(name string) bool {
		found := p.accept(name)
		if found {
			p.expect("=")
		}
		return found
	}
	for _, attr := range a.ints() {
		if named(attr.name) {
			*attr.field = p.integer()
			return true
		}
	}
	for _, attr := range a.lists() {
		if named(attr.name) {
			*attr.field = p.list()
			return true
		}
	}
	switch {
	case named("combine"):
		a.Combine = p.op()
	case named("precision"):
		a.Precision = Precision(unquote(p.advance()))
	case named("text"):
		a.Text = unquote(p.advance())
	case named("window"):
		for p.token == "[" {
			w := p.list()
			require(len(w) == 5, "a window lists size, stride, dilation and two paddings")
			a.Window = append(a.Window, WindowDim{w[0], w[1], w[2], w[3], w[4]})
		}
	default:
		return false
	}
	return true
}

func parseLiteral(elements []string, t Type) *tensor.Tensor {
	require(!t.IsTuple() && len(elements) == t.Shape.Size(), "%d values don't fill type %v", len(elements), t)
	literal := tensors.Zeros(t.DType, t.Shape)
	for i, element := range elements {
		if t.DType == tensor.String {
			tensors.Data[string](literal)[i] = unquote(element)
			continue
		}
		bits, err := parseBits(element, t.DType)
		require(err == nil, "%q is not a value of type %v", element, t.DType)
		size := t.DType.Size()
		copy(literal.Bytes()[i*size:(i+1)*size], binary.LittleEndian.AppendUint64(nil, bits))
	}
	return literal
}

func parseBits(element string, dtype tensor.DType) (uint64, error) {
	width := 8 * dtype.Size()
	switch {
	case dtype == tensor.Bool:
		return strconv.ParseUint(element, 10, 1)
	case dtype.IsUnsigned() || strings.HasPrefix(element, "0x"):
		return strconv.ParseUint(element, 0, width)
	case dtype.IsSigned():
		value, err := strconv.ParseInt(element, 10, width)
		return uint64(value), err
	default:
		value, err := strconv.ParseFloat(element, max(32, width))
		return tensors.Bits(tensors.Cast(tensors.Scalar(value), dtype), 0), err
	}
}
