package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// dropDeadCode removes the arguments and results of loops and branches that nothing needs. Other
// unused values go whenever a function is built.
func dropDeadCode(_ *Unit, f *ir.Func) *ir.Func {
	users := f.Users()
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if !isLoop(v) && v.Op != ir.Case {
			return nil
		}
		gives := make([]bool, len(v.Type.Tuple))
		for _, result := range users[v.ID] {
			gives[result.Index] = true
		}
		takes := neededArguments(v, gives)
		return r.spread(v, remake{
			old:   v,
			takes: positions(len(takes), func(i int) bool { return takes[i] }),
			gives: positions(len(gives), func(i int) bool { return gives[i] }),
		}.build(r))
	})
}

// neededArguments marks the arguments that the given results need. In a loop, it adds to those results
// the carried values that they depend on.
func neededArguments(v *ir.Value, gives []bool) []bool {
	takes := make([]bool, len(v.Args))
	var pending []*ir.Value
	need := func(position int) {
		takes[position] = true
		if isLoop(v) && position < v.Count {
			body, _ := loopBody(v)
			gives[position], pending = true, append(pending, body.Results[position])
		}
	}
	for i, body := range v.Bodies {
		pending = append(pending, slices.DeleteFunc(slices.Clone(body.Values), func(v *ir.Value) bool { return !v.HasEffect() })...)
		for position, result := range body.Results {
			if isCondition := v.Op == ir.While && i == 0; isCondition || gives[position] {
				pending = append(pending, result)
			}
		}
	}
	for position := range takes {
		if v.Op == ir.Case && position == 0 || isLoop(v) && position < v.Count && gives[position] {
			need(position)
		}
	}
	shift := len(v.Bodies[0].Params) - len(v.Args)
	for seen := map[*ir.Value]bool{}; len(pending) > 0; {
		value := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[value] {
			continue
		}
		seen[value], pending = true, append(pending, value.Args...)
		if value.Op == ir.Param && value.Index >= shift {
			need(value.Index - shift)
		}
	}
	return takes
}
