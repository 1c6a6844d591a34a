// Package hlo reads XLA's modules and snapshots, as text or as protocol buffers, and translates them to IR.
// It also prints shapes and literals as XLA does.
package hlo

import (
	"io"
	"os"
	"path/filepath"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/hlo/hlopb"
	"github.com/kiln-aot/kiln/internal/limits"
)

// Module is an XLA module, with the arguments and result of one run if it came from a snapshot.
type Module struct {
	// Replicas is the number that the module declares or its replica groups name, and otherwise 1.
	Replicas  int
	Arguments []Literal
	Result    *Literal

	entry *computation
}

// Name returns the name of the entry computation.
func (m *Module) Name() string { return m.entry.name }

// Parameters returns the shapes of the entry computation's parameters.
func (m *Module) Parameters() []Shape {
	return mapSlice(m.entry.parameters, func(in *instruction) Shape { return in.shape })
}

// ResultShape returns the shape of the entry computation's result.
func (m *Module) ResultShape() Shape { return m.entry.root.shape }

type computation struct {
	name         string
	instructions []*instruction // each after its operands
	parameters   []*instruction
	root         *instruction

	cost  int // bounds the work of translating it, with every call inlined
	depth int // of the calls inside it
}

// instruction keeps its attributes in the message that a binary module has them in, whichever way it was read.
type instruction struct {
	*hlopb.Instruction
	shape    Shape
	operands []*instruction
	called   []*computation
	literal  Literal
	groups   [][]int // of replicas
	width    int     // the number of shapes in shape, itself included
}

// Parse reads an HloSnapshot, an HloProto, an HloModuleProto or HLO text.
func Parse(data []byte) (m *Module, err error) {
	defer diag.Catch(&err)
	if wrappers, isBinary := binaryForm(data); isBinary {
		m = decodeBinary(data, wrappers)
	} else {
		m = parseText(string(data))
	}
	m.Replicas = max(m.Replicas, 1)
	m.walk(func(in *instruction) {
		for _, group := range in.groups {
			for _, replica := range group {
				m.Replicas = max(m.Replicas, replica+1)
			}
		}
	})
	return m, nil
}

// Detect reports whether a path names a regular file that is called, or starts, like a module.
func Detect(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	if filepath.Ext(path) == ".hlo" {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	const headBytes = 16 << 10
	head, _ := io.ReadAll(io.LimitReader(file, headBytes))
	_, isBinary := binaryForm(head)
	return isBinary || startsAsText(string(head))
}

// ReadFile returns the contents of a file that is small enough to be a module.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLarge := limits.Exceeded("the file is larger than the limit of 2 GiB")
	if info, err := file.Stat(); err == nil && info.Size() > limits.GraphFileBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, limits.GraphFileBytes+1))
	if len(data) > limits.GraphFileBytes {
		return nil, tooLarge
	}
	return data, err
}

// walk visits each instruction that the entry computation can reach, once.
func (m *Module) walk(visit func(*instruction)) {
	seen := map[*computation]bool{m.entry: true}
	for pending := []*computation{m.entry}; len(pending) > 0; pending = pending[1:] {
		for _, in := range pending[0].instructions {
			visit(in)
			for _, callee := range in.called {
				if !seen[callee] {
					seen[callee], pending = true, append(pending, callee)
				}
			}
		}
	}
}

// finish numbers the parameters, and checks the limits that make it safe to inline every call. A computation
// can call only those that were finished before it, so there is no recursion.
func (c *computation) finish() {
	require(c.root != nil, "computation %q has no root instruction", c.name)
	byNumber := map[int64]*instruction{}
	for _, in := range c.instructions {
		if in.Opcode == "parameter" {
			require(byNumber[in.ParameterNumber] == nil, "computation %q has parameter %d twice",
				c.name, in.ParameterNumber)
			byNumber[in.ParameterNumber] = in
		}
		in.width = in.shape.width()
		c.charge(in)
	}
	for number := range int64(len(byNumber)) {
		require(byNumber[number] != nil, "computation %q has no parameter %d", c.name, number)
		c.parameters = append(c.parameters, byNumber[number])
	}
}

func (c *computation) charge(in *instruction) {
	// A reduction or a sort applies its computation in several places, and within loops of its own.
	copies, nesting := 4, 3
	switch in.Opcode {
	case "call", "fusion", "while", "conditional":
		copies, nesting = 1, 1
	}
	operandWidth := 0
	for _, operand := range in.operands {
		operandWidth += operand.width
	}
	c.cost += in.width
	for _, callee := range in.called {
		c.cost += copies*callee.cost + operandWidth
		c.depth = max(c.depth, callee.depth+nesting)
	}
	if c.depth >= limits.Nesting {
		diag.Throw(limits.Exceeded("calls, loops and conditionals nest more than the limit of %d deep", limits.Nesting))
	}
	if c.cost > limits.Nodes {
		diag.Throw(limits.Exceeded("with its calls inlined, computation %q is larger than the limit of %d instructions",
			c.name, limits.Nodes))
	}
}

// node describes an instruction of the computation, for errors, profiles and listings.
func (c *computation) node(in *instruction, isEntry bool) *graph.Node {
	n := &graph.Node{Name: in.Name, Op: in.Opcode}
	if !isEntry {
		n.Function = c.name
	}
	return n
}

func require(ok bool, format string, args ...any) {
	if !ok {
		diag.Throwf(format, args...)
	}
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// reach bounds every number in an attribute, so that products of two cannot overflow.
const reach = 1 << 31

func integer[T int32 | int64](number T) int {
	require(-reach < int64(number) && int64(number) < reach, "the number %d is too large", number)
	return int(number)
}

func integers[T int32 | int64](numbers []T) []int {
	require(len(numbers) <= limits.Rank, "a list has %d dimensions; the limit is %d", len(numbers), limits.Rank)
	return mapSlice(numbers, integer)
}

// requireAxes checks that axes are distinct dimensions of an array.
func requireAxes(axes []int, rank int) {
	seen := make([]bool, rank)
	for _, axis := range axes {
		require(axis >= 0 && axis < rank && !seen[axis],
			"%v are not distinct dimensions of an array of rank %d", axes, rank)
		seen[axis] = true
	}
}

func requirePermutation(axes []int, rank int) {
	require(len(axes) == rank, "%v are not the dimensions of an array of rank %d", axes, rank)
	requireAxes(axes, rank)
}
