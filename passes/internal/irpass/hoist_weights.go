package irpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// hoistWeights moves everything that follows from weights and constants into the unit's Prepare
// function, whose results become the weights of what remains. No pass has looked at a weight's value,
// so the code is the same after retraining, and each weight is read only when its result is written.
func hoistWeights(_ context.Context, u *Unit) error {
	h := &weightHoister{prepare: ir.NewBuilder("prepare"), indices: map[*ir.Value]int{}}
	mergeAsBuilt(h.prepare)
	u.Func = h.function(u.Func)
	u.Prepare = h.prepare.Finish(h.results...)
	return nil
}

type weightHoister struct {
	prepare *ir.Builder
	results []*ir.Value
	indices map[*ir.Value]int
}

// function replaces fixed values where they are first needed, so weights are stored in order of use.
func (h *weightHoister) function(f *ir.Func) *ir.Func {
	fixed, worthStoring := fixedValues(f), storable(f)
	b, copier := ir.NewBuilder(f.Name), newCopier(h.prepare)
	remaining := newCopier(b)
	for i, param := range b.CopyParams(f) {
		remaining.copies[f.Params[i]] = param
	}
	need := func(roots []*ir.Value) {
		// cone asks about each value that it meets, which is where the stored ones are replaced.
		cone(func(v *ir.Value) bool {
			if remaining.copies[v] == nil && fixed[v.ID] && worthStoring[v.ID] {
				remaining.copies[v] = b.Weight(h.index(copier.copy(v)), v.Type)
			}
			return remaining.copies[v] != nil
		}, roots...)
	}
	copyAll := func(values []*ir.Value) []*ir.Value {
		need(values)
		copies := make([]*ir.Value, len(values))
		for i, v := range values {
			copies[i] = remaining.copy(v)
		}
		return copies
	}
	for _, v := range f.Values {
		if fixed[v.ID] {
			continue
		}
		changed, args := *v, copyAll(v.Args)
		changed.Bodies = slices.Clone(v.Bodies)
		for i, body := range v.Bodies {
			changed.Bodies[i] = h.function(body)
		}
		remaining.copies[v] = b.Copy(&changed, args...)
	}
	return b.Finish(copyAll(f.Results)...)
}

func (h *weightHoister) index(result *ir.Value) int {
	index, known := h.indices[result]
	if !known {
		index = len(h.results)
		h.indices[result], h.results = index, append(h.results, result)
	}
	return index
}

// storable marks the values that, if fixed, are better stored than computed on each call: all but those
// that cost nothing to compute, and those far larger than what they are made from.
func storable(f *ir.Func) []bool {
	const small, growth = 1 << 16, 16
	marked, madeFrom := make([]bool, f.Len()), make([]int, f.Len())
	for _, v := range f.Values {
		if v.Op == ir.Weight || v.Op == ir.Constant {
			madeFrom[v.ID] = v.Size()
		}
		for _, arg := range v.Args {
			madeFrom[v.ID] = min(madeFrom[v.ID]+madeFrom[arg.ID], v.Size())
		}
		isFree := v.Op == ir.Iota || v.Op == ir.Constant && v.Size() == 1 || v.Op == ir.Broadcast
		marked[v.ID] = !isFree && v.Size() <= max(small, growth*madeFrom[v.ID])
	}
	return marked
}
