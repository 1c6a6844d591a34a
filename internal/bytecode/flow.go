package bytecode

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
)

// blocks splits a program into runs of instructions that are entered only at their start. It returns
// each instruction's block, and the blocks from which each block can be entered.
func blocks(p *Program) (blockOf []int, predecessors [][]int) {
	starts := make([]bool, len(p.Instructions)+1)
	for at, in := range p.Instructions {
		starts[at+1] = starts[at+1] || opcodes[in.Op].ends
		for _, target := range in.Targets {
			starts[target] = true
		}
	}
	blockOf = make([]int, len(p.Instructions))
	for at := 1; at < len(blockOf); at++ {
		blockOf[at] = blockOf[at-1]
		if starts[at] {
			blockOf[at]++
		}
	}
	predecessors = make([][]int, blockOf[len(blockOf)-1]+1)
	for at, in := range p.Instructions {
		successors := in.Targets
		if !opcodes[in.Op].ends && starts[at+1] {
			successors = []int{at + 1}
		}
		for _, successor := range successors {
			predecessors[blockOf[successor]] = append(predecessors[blockOf[successor]], blockOf[at])
		}
	}
	return blockOf, predecessors
}

// checkAssigned walks back from each use of a register to its assignments, so the cost is the total
// size of the live ranges. The program's form must already have been checked.
func checkAssigned(p *Program, inputs int) error {
	blockOf, predecessors := blocks(p)
	assignedIn := make([][]int, p.Registers)
	usedOnEntryTo := make([][]int, p.Registers)
	for at, in := range p.Instructions {
		block := blockOf[at]
		for _, register := range in.Args {
			if assigned := assignedIn[register]; len(assigned) == 0 || assigned[len(assigned)-1] != block {
				usedOnEntryTo[register] = append(usedOnEntryTo[register], block)
			}
		}
		for _, register := range in.Results {
			assignedIn[register] = append(assignedIn[register], block)
		}
	}
	// A block is settled for a register if it assigns it or has been visited. The marks are register+1.
	settled := make([]int, len(predecessors))
	for register := inputs; register < p.Registers; register++ {
		for _, block := range assignedIn[register] {
			settled[block] = register + 1
		}
		for pending := usedOnEntryTo[register]; len(pending) > 0; {
			block := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			if block == 0 {
				return diag.Errorf("r%d may be used before it is assigned", register)
			}
			for _, predecessor := range predecessors[block] {
				if settled[predecessor] != register+1 {
					settled[predecessor] = register + 1
					pending = append(pending, predecessor)
				}
			}
		}
	}
	return nil
}

// LastUses lists, for each instruction of a verified program, registers that nothing reads after it.
// A register that is last mentioned inside a loop is left out.
func LastUses(p *Program) [][]int {
	last := make([]int, p.Registers) // one more than the position of the last mention
	loopsOpened := make([]int, len(p.Instructions)+1)
	for at, in := range p.Instructions {
		for _, register := range slices.Concat(in.Args, in.Results) {
			last[register] = at + 1
		}
		for _, target := range in.Targets {
			if target <= at {
				loopsOpened[target]++
				loopsOpened[at+1]--
			}
		}
	}
	depth := loopsOpened
	for at := 1; at < len(depth); at++ {
		depth[at] += depth[at-1]
	}
	dead := make([][]int, len(p.Instructions))
	for register, after := range last {
		if after > 0 && depth[after-1] == 0 {
			dead[after-1] = append(dead[after-1], register)
		}
	}
	return dead
}
