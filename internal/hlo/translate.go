package hlo

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Translation is a module as IR. It takes the arrays of the module's parameters and returns those of its
// result, each in the order of Shape.Specs. Its nodes are the module's instructions.
type Translation struct {
	graph.Cluster
	Args, Results []tensor.Spec

	indices []indexUse
}

// Translate turns a module into IR. The error lists every opcode that is not supported.
func Translate(m *Module) (_ *Translation, err error) {
	defer diag.Catch(&err)
	checkSupport(m)
	t := &translator{entry: m.entry, positions: map[*instruction]int{}}
	parameters, b := Shape{Tuple: m.Parameters()}, ir.NewBuilder("module")
	t.Args, t.Results = parameters.Specs(), m.ResultShape().Specs()
	params := mapSlice(t.Args, func(spec tensor.Spec) *ir.Value { return b.Param(row.IRType(spec)) })
	t.Func = b.Finish(t.inline(b, m.entry, parameters.fromStored(b, params).tuple).stored(b)...)
	t.extractWeights()
	return &t.Translation, nil
}

func checkSupport(m *Module) {
	counts := map[string]int{}
	m.walk(func(in *instruction) {
		if _, ok := rules[in.ruleName()]; !ok {
			counts[in.ruleName()]++
		}
	})
	if len(counts) == 0 {
		return
	}
	var listed []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		listed = append(listed, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	diag.Throw(diag.Errorf("the module uses opcodes that kiln does not support: %s", strings.Join(listed, ", ")).
		WithHint("docs/replay.md lists those that it does; a module dumped before XLA's optimisations needs the fewest"))
}

func (in *instruction) ruleName() string {
	if in.Opcode == "custom-call" {
		return "custom-call:" + in.CustomCallTarget
	}
	return in.Opcode
}

// translator's methods throw.
type translator struct {
	Translation
	entry     *computation
	positions map[*instruction]int // in Nodes
	// inScalar is set within a computation on scalars, whose values count as those of the instruction that applies it.
	inScalar    bool
	collectives int
	located     bool // the error that is on its way out names its instruction
}

// inline appends a computation to b, and returns its result.
func (t *translator) inline(b *ir.Builder, c *computation, args []value) value {
	require(c != missingCallee, "one of its computations is not named")
	require(len(args) == len(c.parameters), "computation %q takes %d arguments, not %d",
		c.name, len(c.parameters), len(args))
	outerSource, values := b.Source, make(map[*instruction]value, len(c.instructions))
	for _, in := range c.instructions {
		s := &site{translator: t, instruction: in, b: b, arguments: args}
		s.args = mapSlice(in.operands, func(operand *instruction) value { return values[operand] })
		if !t.inScalar {
			b.Source = strconv.Itoa(t.position(c, in))
		}
		err := diag.Try(func() { values[in] = s.translate() })
		if err != nil && !t.located {
			err, t.located = diag.At(err, "%s", c.node(in, c == t.entry).Place()), true
		}
		if err != nil {
			diag.Throw(err)
		}
	}
	b.Source = outerSource
	return values[c.root]
}

func (t *translator) position(c *computation, in *instruction) int {
	if _, listed := t.positions[in]; !listed {
		from := mapSlice(in.operands, func(operand *instruction) int { return t.positions[operand] })
		t.positions[in] = len(t.Nodes)
		t.Nodes = append(t.Nodes, graph.Member{Node: c.node(in, c == t.entry), From: from})
	}
	return t.positions[in]
}

// extractWeights takes the large constants out of the code, as the graph passes do for a model.
func (t *translator) extractWeights() {
	const mostBaked = 16
	t.Func.Walk(func(v *ir.Value) {
		if v.Op == ir.Constant && v.Size() > mostBaked {
			t.Weights = append(t.Weights, graph.LiteralOf(v.Literal))
			v.Op, v.Attrs = ir.Weight, ir.Attrs{Index: len(t.Weights) - 1}
		}
	})
}

// site is an instruction that is being translated.
type site struct {
	*translator
	*instruction
	b         *ir.Builder
	args      []value // its operands
	arguments []value // of the computation that it is in
}

func (s *site) translate() value {
	definition := rules[s.ruleName()]
	require(definition.operands == anyNumber || definition.operands == len(s.args), "it takes %d operands, not %d",
		definition.operands, len(s.args))
	lower := definition.lower
	isComplex := s.shape.DType.IsComplex() || slices.ContainsFunc(s.args, func(v value) bool { return v.im != nil })
	if isComplex && definition.onComplex != nil {
		lower = definition.onComplex
	}
	result := lower(s)
	if !result.fits(s.shape) {
		diag.Throwf("its shape is %v, but its operands give %v", s.shape, ir.Types(leaves(result)))
	}
	return result
}

// operand returns an operand that is an array.
func (s *site) operand(i int) value {
	require(i < len(s.args) && s.args[i].re != nil, "operand %d must be an array", i)
	return s.args[i]
}

// arg returns an operand that is a real array.
func (s *site) arg(i int) *ir.Value {
	require(s.operand(i).im == nil, "it is not supported for complex numbers")
	return s.args[i].re
}

// argsFrom returns the last operands, which are real arrays.
func (s *site) argsFrom(first int) []*ir.Value { return mapSlice(ir.Axes(first, len(s.args)), s.arg) }

// axis returns the one dimension that the instruction names, in an array of the given rank.
func (s *site) axis(rank int) int {
	require(len(s.Dimensions) == 1, "it must name one dimension")
	return s.axes(rank)[0]
}

// axes returns the distinct dimensions that the instruction names, in an array of the given rank.
func (s *site) axes(rank int) []int {
	axes := integers(s.Dimensions)
	requireAxes(axes, rank)
	return axes
}

func (s *site) callee(i int) *computation {
	require(i < len(s.called), "one of its computations is not named")
	return s.called[i]
}
