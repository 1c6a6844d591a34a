package emit

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/bytecode"
	"github.com/kiln-aot/kiln/internal/graph"
)

// bytecode returns the program that runs a top-level graph. Each value gets a register of its own.
func (e *emitter) bytecode(g *graph.Graph) bytecode.Program {
	a := assembler{emitter: e, registers: map[graph.Edge]int{}}
	results := a.graph(g, a.fresh(len(g.Params)))
	a.Emit(bytecode.Instruction{Op: bytecode.Return, Args: results})
	return a.Program
}

type assembler struct {
	*emitter
	bytecode.Program
	registers map[graph.Edge]int
}

func (a *assembler) fresh(count int) []int {
	registers := make([]int, count)
	for i := range registers {
		registers[i] = a.NewRegister()
	}
	return registers
}

func (a *assembler) registersOf(edges []graph.Edge) []int {
	registers := make([]int, len(edges))
	for i, edge := range edges {
		registers[i] = a.registers[edge]
	}
	return registers
}

// graph emits a graph whose parameters are in the given registers, and returns those of its results.
func (a *assembler) graph(g *graph.Graph, params []int) []int {
	for i, param := range g.Params {
		a.registers[param.Out(0)] = params[i]
	}
	for _, n := range g.Nodes {
		args, results := a.registersOf(n.Inputs), a.fresh(len(n.Outputs))
		for i, register := range results {
			a.registers[n.Out(i)] = register
		}
		a.node(n, args, results)
	}
	return a.registersOf(g.Results)
}

func (a *assembler) node(n *graph.Node, args, results []int) {
	emit := func(op bytecode.Opcode, index int, results []int) {
		a.Emit(bytecode.Instruction{Op: op, Index: index, Args: args, Results: results})
	}
	switch n.Op {
	case graph.ConstOp:
		for i, output := range n.Outputs {
			emit(bytecode.Constant, a.constant(output.Value), results[i:i+1])
		}
	case graph.HandleOp:
		emit(bytecode.Table, a.table(n.State), results)
	case graph.ReadOp:
		emit(bytecode.Read, a.variable(n.State), results)
	case graph.WriteOp:
		emit(bytecode.Write, a.variable(n.State), results)
	case graph.LaunchOp:
		emit(bytecode.Launch, a.cluster(n), results)
	case graph.WhileOp:
		a.loop(n, args, results)
	case graph.IfOp:
		a.conditional(bytecode.Branch, n, args, results)
	case graph.CaseOp:
		a.conditional(bytecode.Switch, n, args, results)
	default:
		emit(bytecode.Host, a.hostOp(n), results)
	}
}

// next returns the position of the instruction that will be emitted next.
func (a *assembler) next() int { return len(a.Instructions) }

func (a *assembler) move(to, from []int) {
	if len(to) > 0 {
		a.Emit(bytecode.Instruction{Op: bytecode.Move, Args: from, Results: to})
	}
}

// loop keeps the loop's variables in the registers of its results.
func (a *assembler) loop(n *graph.Node, args, results []int) {
	a.move(results, args[:len(results)])
	params, start := slices.Concat(results, args[len(results):]), a.next()
	condition := a.graph(n.Bodies[0], params)
	branch := a.Emit(bytecode.Instruction{Op: bytecode.Branch, Args: condition})
	a.move(results, a.graph(n.Bodies[1], params))
	a.Emit(bytecode.Instruction{Op: bytecode.Jump, Targets: []int{start}})
	a.Instructions[branch].Targets = []int{branch + 1, a.next()}
}

func (a *assembler) conditional(op bytecode.Opcode, n *graph.Node, args, results []int) {
	choice := a.Emit(bytecode.Instruction{Op: op, Args: args[:1]})
	var starts, exits []int
	for i, body := range n.Bodies {
		starts = append(starts, a.next())
		a.move(results, a.graph(body, args[1:]))
		if i < len(n.Bodies)-1 {
			exits = append(exits, a.Emit(bytecode.Instruction{Op: bytecode.Jump}))
		}
	}
	a.Instructions[choice].Targets = starts
	for _, exit := range exits {
		a.Instructions[exit].Targets = []int{a.next()}
	}
}
