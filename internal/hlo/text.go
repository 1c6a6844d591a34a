package hlo

import (
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/limits"
)

// parser reads the short and the long form of HLO text.
type parser struct {
	*scanner
	computations map[string]*computation
}

func startsAsText(head string) bool {
	word := newScanner(head).peekWord()
	return word == "HloModule" || word == "ENTRY"
}

func parseText(text string) *Module {
	p := parser{scanner: newScanner(text), computations: map[string]*computation{}}
	m, isText := &Module{}, startsAsText(text)
	err := p.located(func() {
		p.header(m)
		var last *computation
		for last == nil || !p.atEnd() {
			isEntry := p.acceptWord("ENTRY")
			require(!isEntry || m.entry == nil, "the module has a second ENTRY")
			if last, isText = p.computation(), true; isEntry {
				m.entry = last
			}
		}
		if m.entry == nil {
			m.entry = last
		}
	})
	if err != nil && !isText {
		err = diag.Errorf("it is neither HLO text nor an HloSnapshot, HloProto or HloModuleProto")
	}
	if err != nil {
		diag.Throw(err)
	}
	return m
}

// ParseShape reads a shape such as "f32[2,3]" or "(f32[2], s32[])".
func ParseShape(text string) (shape Shape, err error) {
	defer diag.Catch(&err)
	s := newScanner(text)
	if shape = s.shape(0); !s.atEnd() {
		s.fail("the end of the shape")
	}
	return shape, nil
}

// debugTables are numbered lines that newer modules have after their header.
var debugTables = []string{"FileNames", "FunctionNames", "FileLocations", "StackFrames"}

func (p parser) header(m *Module) {
	if !p.acceptWord("HloModule") {
		return
	}
	p.name()
	p.attributes(func(name string) {
		if name == "replica_count" {
			m.Replicas = integer(p.integer())
		} else {
			p.skipValue()
		}
	})
	for slices.ContainsFunc(debugTables, p.acceptWord) {
		for !p.atEnd() && isDigit(p.rest()[0]) {
			p.skipPast("\n")
		}
	}
}

// attributes reads each ", name=" that follows, and lets value read the rest.
func (p parser) attributes(value func(name string)) {
	for p.accept(",") {
		name := p.word("an attribute")
		p.expect("=")
		value(name)
	}
}

func (p parser) computation() *computation {
	c, byName := &computation{name: p.name()}, map[string]*instruction{}
	require(p.computations[c.name] == nil, "computation %q is defined twice", c.name)
	if p.sees("(") { // the signature repeats what the instructions say
		p.list("()", func() {
			p.name()
			p.expect(":")
			p.shape(0)
		})
		p.expect("->")
		p.shape(0)
	}
	p.expect("{")
	var in *instruction
	for !p.accept("}") {
		isRoot := p.acceptWord("ROOT")
		require(!isRoot || c.root == nil, "computation %q has a second ROOT", c.name)
		if in = p.instruction(byName); isRoot {
			c.root = in
		}
		byName[in.Name], c.instructions = in, append(c.instructions, in)
	}
	if c.root == nil {
		c.root = in
	}
	c.finish()
	p.attributes(func(string) { p.skipValue() })
	p.computations[c.name] = c
	return c
}

func (p parser) instruction(earlier map[string]*instruction) *instruction {
	in := &instruction{Instruction: &hlopb.Instruction{Name: p.name(), Largest: true}}
	require(earlier[in.Name] == nil, "instruction %q is defined twice", in.Name)
	p.expect("=")
	in.shape = p.shape(0)
	switch in.Opcode = p.word("an opcode"); in.Opcode {
	case "parameter":
		p.list("()", func() { in.ParameterNumber = p.integer() })
	case "constant":
		p.expect("(")
		in.literal = Literal{Shape: in.shape, Arrays: p.arrays(nil, in.shape)}
		p.expect(")")
	default:
		p.list("()", func() {
			if p.seesShape() {
				p.shape(0)
			}
			name := p.name()
			require(earlier[name] != nil, "operand %q is not defined before its use", name)
			in.operands = append(in.operands, earlier[name])
		})
	}
	p.attributes(func(name string) { p.attribute(in, name) })
	in.groups = in.replicaGroups()
	return in
}

func (s *scanner) seesShape() bool {
	return s.sees("(") || strings.HasPrefix(s.rest()[len(s.peekWord()):], "[")
}

func (s *scanner) shape(depth int) Shape {
	if depth > limits.Nesting {
		diag.Throw(limits.Exceeded("tuples nest more than the limit of %d deep", limits.Nesting))
	}
	if !s.seesShape() {
		s.fail("a shape")
	}
	if s.sees("(") {
		var tuple Shape
		s.list("()", func() { tuple.Tuple = append(tuple.Tuple, s.shape(depth+1)) })
		return tuple
	}
	name := s.word("an element type")
	var dims []int64
	s.list("[]", func() {
		if s.sees("<=") || s.sees("?") {
			diag.Throw(errDynamic)
		}
		dims = append(dims, s.integer())
	})
	layout := s.layout()
	if name == "token" {
		return Shape{isToken: true}
	}
	element, ok := findElementType(func(t elementType) bool { return t.name == name })
	require(ok, "the element type %q is not supported", name)
	return arrayShape(element.dtype, dims, layout)
}

// layout reads the braces that may follow a shape. Those of a literal or a computation have a space on one side.
func (s *scanner) layout() (minorToMajor []int64) {
	rest := s.text[s.at:]
	if len(rest) < 2 || rest[0] != '{' || !isDigit(rest[1]) && rest[1] != ':' && rest[1] != '}' {
		return nil
	}
	s.expect("{")
	for !s.sees("}") && !s.sees(":") {
		minorToMajor = append(minorToMajor, s.integer())
		s.accept(",")
	}
	s.skipPast("}") // tiles and memory spaces
	return minorToMajor
}
