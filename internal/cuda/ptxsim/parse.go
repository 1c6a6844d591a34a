package ptxsim

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Parse reads a module, and decodes all its instructions.
func Parse(text string) (*Module, error) {
	p := &parser{lexer: lexer{input: text, line: 1}, module: &Module{Kernels: map[string]*Kernel{}}}
	if err := diag.Try(p.parseModule); err != nil {
		return nil, fmt.Errorf("PTX line %d: %w", p.line, err)
	}
	return p.module, nil
}

type parser struct {
	lexer
	module *Module
	scopes []*scope

	// These belong to the kernel that is being read.
	kernel    *Kernel
	labels    map[string]int
	constants map[uint64]slot
	specials  map[string]slot
}

// scope holds the names that one pair of braces declares.
type scope struct {
	variables map[string]*variable
	families  map[string]family // %r<8> by "%r", and a single register by its name
	registers map[string]slot   // those in use
}

type family struct {
	dtype dtype
	count int // 0 for a single register
}

// variable is a named piece of memory, or a parameter.
type variable struct {
	name      string
	space     space
	size      int
	alignment int
	dynamic   bool // its size comes with the launch
	initial   []byte
	param     int
}

func (p *parser) openScope() {
	p.scopes = append(p.scopes, &scope{map[string]*variable{}, map[string]family{}, map[string]slot{}})
}

func (p *parser) closeScope() { p.scopes = p.scopes[:len(p.scopes)-1] }

func (p *parser) innermost() *scope { return p.scopes[len(p.scopes)-1] }

func (p *parser) parseModule() {
	p.openScope()
	p.advance()
	p.parseHeader()
	for p.token != "" {
		switch p.token {
		case ".visible", ".extern", ".weak":
			p.advance()
		case ".file":
			p.skipLine()
		case ".entry":
			p.parseKernel()
		default:
			p.parseDeclaration()
		}
	}
}

func (p *parser) parseHeader() {
	p.expect(".version")
	p.module.Version = int(math.Round(10 * diag.Must(strconv.ParseFloat(p.word(), 64))))
	p.expect(".target")
	number, only := strings.CutSuffix(strings.TrimPrefix(p.word(), "sm_"), "a")
	p.module.Target, p.module.TargetOnly = diag.Must(strconv.Atoi(number)), only
	p.expect(".address_size")
	p.expect("64")
}

func (p *parser) parseDeclaration() {
	switch directive := p.word(); directive {
	case ".reg":
		t := typeNamed(p.word())
		for more := true; more; more = p.accept(",") {
			name, count := p.word(), 0
			if p.accept("<") {
				count = p.integer()
				p.expect(">")
			}
			p.innermost().families[name] = family{t, count}
		}
	case ".shared", ".local", ".global", ".const":
		p.parseVariable(spaces[directive[1:]])
	case ".pragma":
		p.advance()
	default:
		diag.Throwf("the simulator lacks the directive %s", directive)
	}
	p.expect(";")
}

func (p *parser) parseVariable(in space) *variable {
	v := &variable{space: in}
	if p.accept(".align") {
		v.alignment = p.integer()
	}
	t := typeNamed(p.word())
	v.size, v.alignment = t.bytes(), max(v.alignment, t.bytes())
	for in == paramSpace && strings.HasPrefix(p.token, ".") { // what a pointer points to
		if strings.HasSuffix(p.advance(), ".align") {
			p.integer()
		}
	}
	v.name = p.word()
	for p.accept("[") {
		if v.dynamic = p.token == "]"; !v.dynamic {
			v.size *= p.integer()
		}
		p.expect("]")
	}
	if p.accept("=") {
		list := p.accept("{")
		for more := true; more; more = list && p.accept(",") {
			v.initial = append(v.initial, make([]byte, t.bytes())...)
			putBits(v.initial[len(v.initial)-t.bytes():], p.literal().as(t))
		}
		if list {
			p.expect("}")
		}
		v.size, v.dynamic = max(v.size, len(v.initial)), false
	}
	p.innermost().variables[v.name] = v
	return v
}

func (p *parser) parseKernel() {
	p.expect(".entry")
	k := &Kernel{Name: p.word(), module: p.module, mostThreads: mostBlockThreads}
	if p.module.Kernels[k.Name] != nil {
		diag.Throwf("kernel %s is defined twice", k.Name)
	}
	p.kernel, p.module.Kernels[k.Name] = k, k
	p.labels, p.constants, p.specials = map[string]int{}, map[uint64]slot{}, map[string]slot{}
	p.openScope()
	p.parseParams()
	for p.token != "{" {
		p.parseTuning()
	}
	p.parseBody()
	p.closeScope()

	k.code = append(k.code, instruction{flow: exits, line: p.line, text: "}"})
	for i := range k.code {
		if in := &k.code[i]; in.flow == branches {
			var known bool
			if in.target, known = p.labels[in.label]; !known {
				diag.Throwf("kernel %s has no label %s", k.Name, in.label)
			}
		}
	}
	if k.StaticShared > mostStaticShared {
		diag.Throwf("kernel %s declares %d bytes of shared memory; more than %d must be dynamic",
			k.Name, k.StaticShared, mostStaticShared)
	}
}

func (p *parser) parseParams() {
	p.expect("(")
	total := 0
	for more := p.token != ")"; more; more = p.accept(",") {
		p.expect(".param")
		v := p.parseVariable(paramSpace)
		if v.size > 8 {
			diag.Throwf("the simulator lacks parameters that are arrays")
		}
		v.param = len(p.kernel.ParamBytes)
		p.kernel.ParamBytes = append(p.kernel.ParamBytes, v.size)
		total = roundUp(total, v.alignment) + v.size
	}
	p.expect(")")
	if total > mostParamBytes {
		diag.Throwf("kernel %s has %d bytes of parameters; the limit is %d", p.kernel.Name, total, mostParamBytes)
	}
}

func roundUp(size, alignment int) int { return (size + alignment - 1) / alignment * alignment }

func (p *parser) parseTuning() {
	directive, dims := p.word(), [3]int{1, 1, 1}
	for axis := 0; axis == 0 || axis < len(dims) && p.accept(","); axis++ {
		dims[axis] = p.integer()
	}
	switch directive {
	case ".maxntid":
		p.kernel.mostThreads = min(product(dims), mostBlockThreads)
	case ".reqntid":
		p.kernel.requiredBlock = dims
	case ".minnctapersm", ".maxnreg":
	default:
		diag.Throwf("the simulator lacks the directive %s", directive)
	}
}

func (p *parser) parseBody() {
	p.expect("{")
	p.openScope()
	for !p.accept("}") {
		switch {
		case p.token == "{":
			p.parseBody()
		case p.token == ".loc":
			p.skipLine()
		case strings.HasPrefix(p.token, "."):
			p.parseDeclaration()
		default:
			p.parseStatement()
		}
	}
	p.closeScope()
}

// parseStatement reads a label or an instruction.
func (p *parser) parseStatement() {
	start := p.start
	d := &decoder{parser: p, instruction: instruction{line: p.line}}
	if d.guarded = p.accept("@"); d.guarded {
		d.guard = d.condition(p.parseOperand())
	}
	word := p.word()
	if p.accept(":") {
		if _, taken := p.labels[word]; taken {
			diag.Throwf("label %s is defined twice", word)
		}
		p.labels[word] = len(p.kernel.code)
		return
	}
	for more := p.token != ";"; more; more = p.accept(",") {
		d.operands = append(d.operands, p.parseOperand())
	}
	d.text = strings.Join(strings.Fields(p.input[start:p.start]), " ")
	d.decode(word)
	p.kernel.code = append(p.kernel.code, d.instruction)
	p.expect(";")
}

// operand is an instruction's argument as written.
type operand struct {
	name      string // of a register, a variable or a label; empty for a number
	value     literal
	offset    int
	negated   bool
	second    string // after a bar
	isAddress bool
	elements  []operand // of a vector
}

func (p *parser) parseOperand() (o operand) {
	switch {
	case p.accept("{"):
		for more := true; more; more = p.accept(",") {
			o.elements = append(o.elements, p.parseOperand())
		}
		p.expect("}")
	case p.accept("["):
		o = p.parseOperand()
		o.isAddress = true
		p.expect("]")
	case p.token == "-" || isNumber(p.token):
		o.value = p.literal()
	default:
		o.negated = p.accept("!")
		o.name = p.word()
		if p.accept("|") {
			o.second = p.word()
		} else if p.accept("+") {
			if o.offset = p.integer(); o.offset != int(int32(o.offset)) {
				diag.Throwf("the offset %d does not fit 32 bits", o.offset)
			}
		}
	}
	return o
}

// findRegister gives a register its slot when it is first used, so that unused ones cost nothing.
func (p *parser) findRegister(name string) (slot, dtype, bool) {
	prefix := strings.TrimRight(name, "0123456789")
	number, err := strconv.Atoi(name[len(prefix):])
	for _, s := range slices.Backward(p.scopes) {
		declared, ok := s.families[name]
		if !ok || declared.count > 0 {
			if declared = s.families[prefix]; err != nil || number >= declared.count {
				continue
			}
		}
		if _, used := s.registers[name]; !used {
			s.registers[name] = p.newSlot()
		}
		return s.registers[name], declared.dtype, true
	}
	return 0, dtype{}, false
}

func (p *parser) newSlot() slot {
	p.kernel.registers++
	return slot(p.kernel.registers - 1)
}

func (p *parser) findVariable(name string) *variable {
	for _, s := range slices.Backward(p.scopes) {
		if v := s.variables[name]; v != nil {
			return v
		}
	}
	return nil
}

// addressOf returns where a variable lies in its own space.
func (p *parser) addressOf(v *variable) uint64 {
	k := p.kernel
	index := slices.Index(k.variables, v)
	if index < 0 {
		index, k.variables = len(k.variables), append(k.variables, v)
		if v.space == sharedSpace && !v.dynamic {
			k.StaticShared = roundUp(k.StaticShared, v.alignment) + v.size
		}
	}
	return v.address(index)
}
