package ptx

import (
	"fmt"
	"strconv"
	"strings"
)

// class is the type that a register is declared with. Instructions say how they read its bits.
type class uint8

const (
	bits32 class = iota
	bits64
	predicate
)

var classes = [...]struct{ name, prefix string }{
	bits32: {"b32", "%r"}, bits64: {"b64", "%rd"}, predicate: {"pred", "%p"},
}

// space is the memory that a pointer points into.
type space uint8

const (
	global   space = iota
	readOnly       // global, and unchanged while the kernel runs
	shared         // its pointers have 32 bits
)

// operand is a register or a constant.
type operand struct {
	register   int    // 0 for a constant
	bits       uint64 // of a constant; of a pointer, the bytes to add to its register
	class      class
	space      space
	isVariable bool
}

func constant(class class, bits uint64) operand { return operand{class: class, bits: bits} }

func word(value int) operand { return constant(bits32, uint64(value)) }

func (x operand) isConstant() bool { return x.register == 0 }

// instruction is a line of text with a gap for each operand: "$" for a register or an integer, "#" for a
// register or a float, and "&" for an address.
type instruction struct {
	template string
	operands []operand
	results  int // how many of the first operands it defines; with none, it is there for its effect
}

// program is a kernel's instructions.
type program struct {
	instructions []instruction
	registers    int
}

func (p *program) newRegister(class class) operand {
	p.registers++
	return operand{register: p.registers, class: class}
}

func (p *program) newVariable(class class) operand {
	variable := p.newRegister(class)
	variable.isVariable = true
	return variable
}

func (p *program) define(results int, template string, operands ...operand) {
	p.instructions = append(p.instructions, instruction{template, operands, results})
}

func (p *program) effect(template string, operands ...operand) { p.define(0, template, operands...) }

// compute adds an instruction whose first gap is a new register, and returns that.
func (p *program) compute(class class, template string, args ...operand) operand {
	result := p.newRegister(class)
	p.define(1, template, append([]operand{result}, args...)...)
	return result
}

func (p *program) move(to, from operand) {
	switch {
	case to == from:
	case to.class == predicate && from.isConstant():
		p.define(1, "setp.ne.s32 $, $, 0", to, word(int(from.bits&1)))
	default:
		p.define(1, "mov."+classes[to.class].name+" $, $", to, from)
	}
}

// rename replaces a register in the instructions from one on.
func (p *program) rename(first int, from, to operand) {
	for _, in := range p.instructions[first:] {
		for i, x := range in.operands {
			if x == from {
				in.operands[i] = to
			}
		}
	}
}

func (p *program) copyOf(x operand) operand {
	result := p.newRegister(x.class)
	p.move(result, x)
	return result
}

// register returns x in a register, for the instructions that take no constant.
func (p *program) register(x operand) operand {
	if x.isConstant() {
		return p.copyOf(x)
	}
	return x
}

// frozen returns an operand that keeps the value that x has now.
func (p *program) frozen(x operand) operand {
	if x.isVariable {
		return p.copyOf(x)
	}
	return x
}

// needed marks the instructions that have an effect, and those that they depend on.
func (p *program) needed() []bool {
	definitions := make([][]int, p.registers+1)
	var pending []int
	for i, in := range p.instructions {
		for _, result := range in.operands[:in.results] {
			definitions[result.register] = append(definitions[result.register], i)
		}
		if in.results == 0 {
			pending = append(pending, i)
		}
	}
	needed := make([]bool, len(p.instructions))
	for len(pending) > 0 {
		i := pending[len(pending)-1]
		pending, needed[i] = pending[:len(pending)-1], true
		for _, arg := range p.instructions[i].operands[p.instructions[i].results:] {
			pending, definitions[arg.register] = append(pending, definitions[arg.register]...), nil
		}
	}
	return needed
}

// print appends the declarations of the registers, and the instructions that are needed.
func (p *program) print(text []byte) []byte {
	out := printer{numbers: make([]int, p.registers+1)}
	for i, isNeeded := range p.needed() {
		if isNeeded {
			out.instruction(p.instructions[i])
		}
	}
	for class, count := range out.counts {
		if count > 0 {
			text = fmt.Appendf(text, "\t.reg .%s %s<%d>;\n", classes[class].name, classes[class].prefix, count+1)
		}
	}
	return append(text, out.text...)
}

// printer numbers the registers of each class as it meets them.
type printer struct {
	text    []byte
	numbers []int
	counts  [len(classes)]int
}

func (p *printer) instruction(in instruction) {
	if strings.HasSuffix(in.template, ":") {
		p.text = append(append(p.text, in.template...), '\n')
		return
	}
	p.text = append(p.text, '\t')
	rest := in.template
	for _, x := range in.operands {
		gap := strings.IndexAny(rest, "$#&")
		p.text = append(p.text, rest[:gap]...)
		p.operand(rest[gap], x)
		rest = rest[gap+1:]
	}
	p.text = append(append(p.text, rest...), ";\n"...)
}

func (p *printer) operand(gap byte, x operand) {
	switch {
	case gap == '&':
		p.text = append(p.text, '[')
		p.operand('$', x)
		if x.bits != 0 {
			p.text = strconv.AppendInt(append(p.text, '+'), int64(x.bits), 10)
		}
		p.text = append(p.text, ']')
	case !x.isConstant():
		if p.numbers[x.register] == 0 {
			p.counts[x.class]++
			p.numbers[x.register] = p.counts[x.class]
		}
		p.text = strconv.AppendInt(append(p.text, classes[x.class].prefix...), int64(p.numbers[x.register]), 10)
	case gap == '#' && x.class == bits32:
		p.text = fmt.Appendf(p.text, "0f%08X", uint32(x.bits))
	case gap == '#':
		p.text = fmt.Appendf(p.text, "0d%016X", x.bits)
	case x.class == bits32:
		p.text = strconv.AppendInt(p.text, int64(int32(x.bits)), 10)
	default:
		p.text = strconv.AppendInt(p.text, int64(x.bits), 10)
	}
}
