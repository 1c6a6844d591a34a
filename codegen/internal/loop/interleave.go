package loop

import "slices"

// Interleave emits independent pieces of straight code, several at a time, taking their instructions in turn.
// A processor overlaps only the instructions that are near each other, so one long chain after another,
// such as an exponential, would leave its units idle. No piece may write memory that another reads.
func (b *Builder) Interleave(pieces, ways int, emit func(piece int)) {
	// Shorter pieces overlap anyway, and would only use more registers.
	const leastLength = 10
	block := b.scopes[b.depth()].block
	groups := (pieces + ways - 1) / ways
	for group := range groups {
		start := len(block.Instrs)
		var code [][]*Instr
		for piece := pieces * group / groups; piece < pieces*(group+1)/groups; piece++ {
			from := len(block.Instrs)
			emit(piece)
			code = append(code, slices.Clone(block.Instrs[from:]))
		}
		if all := block.Instrs[start:]; len(all) >= leastLength*len(code) && !slices.ContainsFunc(all, b.fixesOrder) {
			copy(all, merge(code))
		}
	}
}

func (b *Builder) fixesOrder(in *Instr) bool { return in.Body != nil || b.Register(in.Dst).Mutable }

// merge takes an instruction from each piece in turn. A piece waits for what it shares with an earlier one.
func merge(pieces [][]*Instr) (merged []*Instr) {
	awaited, total := map[Reg]bool{}, 0
	for _, piece := range pieces {
		total += len(piece)
		for _, in := range piece {
			awaited[in.Dst] = in.Dst != 0
		}
	}
	isAwaited := func(r Reg) bool { return awaited[r] }
	for len(merged) < total {
		for i, piece := range pieces {
			if len(piece) > 0 && !slices.ContainsFunc(piece[0].Args[:], isAwaited) {
				merged, pieces[i] = append(merged, piece[0]), piece[1:]
				delete(awaited, piece[0].Dst)
			}
		}
	}
	return merged
}
