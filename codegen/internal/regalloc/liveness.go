package regalloc

import (
	"slices"

	"github.com/kiln-aot/kiln/codegen/internal/loop"
)

// liveness says where each register is used. Each instruction has a position; that of a Repeat
// follows its body, where its test is.
type liveness struct {
	uses    [][]int // ascending, including the changes to a variable
	defined []int   // -1 for an input
	last    []int   // extended to the end of a loop that needs the value again
	dying   [][]loop.Reg
	spans   map[*loop.Instr]*span
}

// span describes a loop.
type span struct {
	first, last int // positions, both included
	hasLoops    bool
	entering    []loop.Reg // defined before the loop and used in it
	uses        map[loop.Reg]int
	changes     map[loop.Reg]bool
}

func isImmediate(k *loop.Kernel, machine *Machine, in *loop.Instr, arg int) bool {
	return k.Registers[in.Args[arg]].Origin == loop.Constant && (in.Op == loop.Move || machine.Immediate(k, in, arg))
}

type analysis struct {
	liveness
	kernel   *loop.Kernel
	machine  *Machine
	position int
	open     []*span
}

func analyse(k *loop.Kernel, machine *Machine) *liveness {
	count := len(k.Registers)
	a := &analysis{kernel: k, machine: machine, liveness: liveness{
		uses: make([][]int, count), defined: slices.Repeat([]int{-1}, count), last: make([]int, count),
		spans: map[*loop.Instr]*span{},
	}}
	a.block(k.Body)
	a.dying = make([][]loop.Reg, a.position+1)
	for r, uses := range a.uses {
		if len(uses) > 0 {
			a.dying[a.last[r]] = append(a.dying[a.last[r]], loop.Reg(r))
		}
	}
	return &a.liveness
}

func (a *analysis) block(block *loop.Block) {
	for _, in := range block.Instrs {
		if in.Op == loop.Repeat {
			a.repeat(in)
			continue
		}
		a.instruction(in)
		if in.Body != nil {
			a.block(in.Body)
		}
	}
}

func (a *analysis) repeat(in *loop.Instr) {
	for _, outer := range a.open {
		outer.hasLoops = true
	}
	body := &span{first: a.position, uses: map[loop.Reg]int{}, changes: map[loop.Reg]bool{}}
	a.spans[in] = body
	a.open = append(a.open, body)
	a.block(in.Body)
	body.last = a.position
	a.instruction(in)
	a.open = a.open[:len(a.open)-1]
	for _, r := range body.entering {
		a.last[r] = body.last
	}
}

func (a *analysis) instruction(in *loop.Instr) {
	for i, r := range in.Args {
		if r != 0 && !isImmediate(a.kernel, a.machine, in, i) {
			a.use(r)
		}
	}
	if in.Dst != 0 {
		if a.defined[in.Dst] < 0 {
			a.defined[in.Dst] = a.position
		} else {
			a.use(in.Dst)
		}
		// The result must outlive its own instruction, even if nothing reads it.
		a.last[in.Dst] = a.position + 1
		for _, body := range a.open {
			body.changes[in.Dst] = true
		}
	}
	a.position++
}

func (a *analysis) use(r loop.Reg) {
	a.uses[r] = append(a.uses[r], a.position)
	a.last[r] = a.position
	for _, body := range a.open {
		if a.defined[r] < body.first {
			if body.uses[r]++; body.uses[r] == 1 {
				body.entering = append(body.entering, r)
			}
		}
	}
}

// distance estimates how long it is until a register's next use, following the enclosing loops round.
func (a *allocator) distance(r loop.Reg) int {
	const leavingLoop = 1 << 20
	uses := a.uses[r]
	next, _ := slices.BinarySearch(uses, a.position)
	penalty := 0
	for _, body := range slices.Backward(a.loops) {
		if next < len(uses) && uses[next] <= body.last {
			break
		}
		if body.uses[r] > 0 {
			first, _ := slices.BinarySearch(uses, body.first)
			return penalty + body.last - a.position + uses[first] - body.first
		}
		penalty += leavingLoop
	}
	if next == len(uses) {
		return penalty + leavingLoop
	}
	return penalty + uses[next] - a.position
}

// pressure returns the most values of a class that a loop defines and holds at once.
func (a *allocator) pressure(body *span, class Class) int {
	changes := make([]int, body.last-body.first+2)
	for r := range body.changes {
		if a.defined[r] >= body.first && a.class(r) == class {
			changes[a.defined[r]-body.first]++
			changes[min(a.last[r], body.last+1)-body.first]--
		}
	}
	live, most := 0, 0
	for _, change := range changes {
		live += change
		most = max(most, live)
	}
	return most
}
