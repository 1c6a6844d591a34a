package loop

import "slices"

// Finish returns the kernel, without unused results and needless moves.
func (b *Builder) Finish() *Kernel {
	used := make([]bool, len(b.kernel.Registers))
	for markUsed(b.kernel.Body, used) {
	}
	dropUnused(b.kernel.Body, used)
	uses := make([]int, len(b.kernel.Registers))
	b.kernel.Body.Walk(func(in *Instr) {
		for _, arg := range in.Args {
			uses[arg]++
		}
	})
	b.updateInPlace(b.kernel.Body, uses)
	return b.kernel
}

func markUsed(block *Block, used []bool) (changed bool) {
	for _, in := range slices.Backward(block.Instrs) {
		if in.Dst != 0 && !used[in.Dst] {
			continue
		}
		for _, arg := range in.Args {
			changed = changed || !used[arg]
			used[arg] = true
		}
		if in.Body != nil && markUsed(in.Body, used) {
			changed = true
		}
	}
	return changed
}

func dropUnused(block *Block, used []bool) {
	block.Instrs = slices.DeleteFunc(block.Instrs, func(in *Instr) bool {
		if in.Body != nil {
			dropUnused(in.Body, used)
		}
		return in.Dst != 0 && !used[in.Dst]
	})
}

// updateInPlace turns "t = op ...; variable = t" into "variable = op ...".
func (b *Builder) updateInPlace(block *Block, uses []int) {
	kept := block.Instrs[:0]
	for _, in := range block.Instrs {
		if in.Body != nil {
			b.updateInPlace(in.Body, uses)
		}
		if source := in.Args[0]; in.Op == Move && len(kept) > 0 && uses[source] == 1 && !b.Register(source).Mutable {
			if previous := kept[len(kept)-1]; previous.Dst == source {
				previous.Dst = in.Dst
				continue
			}
		}
		kept = append(kept, in)
	}
	block.Instrs = kept
}
