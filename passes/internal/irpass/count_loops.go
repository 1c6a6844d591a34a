package irpass

import (
	"math"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// countLoops turns each While with a fixed number of trips into a For. First it copies fixed arguments
// into bodies: that shows a loop its bounds, and lets weights be packed for the products inside.
func countLoops(u *Unit, f *ir.Func) *ir.Func {
	fixed := fixedValues(f)
	f = rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if !isLoop(v) && v.Op != ir.Case {
			return nil
		}
		return r.spread(v, sinkFixedArguments(r, v, fixed))
	})
	f = ir.MapBodies(f, func(_ *ir.Value, body *ir.Func) *ir.Func { return foldConstants(u, body) })
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.While {
			return nil
		}
		counters := findCounters(v)
		trips, ok := tripCount(v.Bodies[0].Results[0], counters)
		if !ok || slices.ContainsFunc(v.Bodies[0].Values, (*ir.Value).HasEffect) {
			return nil
		}
		return r.spread(v, countedLoop(r, v, counters, trips))
	})
}

func sinkFixedArguments(r *rebuilder, v *ir.Value, fixed []bool) []*ir.Value {
	m := remake{old: v, gives: ir.Axes(0, len(v.Type.Tuple))}
	kept := []int{0} // a Case's index
	if isLoop(v) {
		body, params := loopBody(v)
		m.gives = positions(v.Count, func(i int) bool { return body.Results[i] != params[i] })
		kept = m.gives
	}
	m.takes = slices.Concat(kept, positions(len(v.Args), func(i int) bool {
		return !fixed[v.Args[i].ID] && !slices.Contains(kept, i)
	}))
	m.substitute = func(inner *ir.Builder, _ []*ir.Value, position int) *ir.Value {
		return newCopier(inner).copy(v.Args[position])
	}
	results := m.build(r)
	for i, result := range results {
		if result == nil {
			results[i] = r.get(v.Args[i])
		}
	}
	return results
}

// counter is a carried integer that goes up or down by a constant.
type counter struct{ first, step int }

func smallInteger(v *ir.Value) (int, bool) {
	scalar, ok := v.Splat()
	if !ok || v.Rank() != 0 || v.DType() != tensor.Int32 && v.DType() != tensor.Int64 {
		return 0, false
	}
	value := tensors.Ints(scalar)[0]
	return value, math.MinInt32 <= value && value <= math.MaxInt32
}

// findCounters returns a While's counters by position.
func findCounters(v *ir.Value) map[int]counter {
	body, params := loopBody(v)
	counters := map[int]counter{}
	for i, next := range body.Results {
		first, startsFixed := smallInteger(v.Args[i])
		if !startsFixed || next.Op != ir.Add && next.Op != ir.Sub || !slices.Contains(next.Args, params[i]) {
			continue
		}
		if step, ok := smallInteger(other(next, params[i])); ok && next.Op == ir.Add {
			counters[i] = counter{first, step}
		} else if ok && next.Args[0] == params[i] {
			counters[i] = counter{first, -step}
		}
	}
	return counters
}

const forever = math.MaxInt

// tripCount returns how many times in a row a condition on counters and constants holds.
func tripCount(condition *ir.Value, counters map[int]counter) (trips int, ok bool) {
	trips = forever
	for _, test := range cone(func(v *ir.Value) bool { return v.DType() != tensor.Bool }, condition) {
		if test.Op == ir.And || isSplat(test, 1) {
			continue
		}
		if test.Op != ir.Less && test.Op != ir.LessEqual {
			return 0, false
		}
		var sides [2]counter
		for i, arg := range test.Args {
			if sides[i], ok = counters[arg.Index]; !ok || arg.Op != ir.Param {
				sides[i] = counter{}
				if sides[i].first, ok = smallInteger(arg); !ok {
					return 0, false
				}
			}
		}
		gap, closing := sides[1].first-sides[0].first, sides[0].step-sides[1].step
		if test.Op == ir.LessEqual {
			gap++
		}
		if gap <= 0 {
			trips = 0
		} else if closing > 0 {
			trips = min(trips, ir.CeilDiv(gap, closing))
		}
	}
	if trips > math.MaxInt32 {
		return 0, false
	}
	for _, c := range counters {
		if last := c.first + trips*c.step; last < math.MinInt32 || last > math.MaxInt32 {
			return 0, false
		}
	}
	return trips, true
}

// countedLoop builds the For, in which every counter follows from the trip's number.
func countedLoop(r *rebuilder, v *ir.Value, counters map[int]counter, trips int) []*ir.Value {
	body, _ := loopBody(v)
	args := r.all(v.Args)
	switch trips {
	case 0:
		return args[:v.Count]
	case 1:
		return r.Inline(body, args...)
	}
	kept := positions(v.Count, func(i int) bool { _, isCounter := counters[i]; return !isCounter })
	// merge puts the counters' values, after some number of trips, back among the other carried values.
	merge := func(b *ir.Builder, trips *ir.Value, carried []*ir.Value) []*ir.Value {
		all := make([]*ir.Value, v.Count)
		for i := range all {
			if c, isCounter := counters[i]; isCounter {
				dtype := v.Args[i].DType()
				all[i] = b.Add(b.Mul(b.Convert(trips, dtype), b.Int(dtype, c.step)), b.Int(dtype, c.first))
			} else {
				all[i], carried = carried[0], carried[1:]
			}
		}
		return all
	}
	results := r.For(trips, ir.Pick(args, kept), args[v.Count:],
		func(b *ir.Builder, trip *ir.Value, carried, invariant []*ir.Value) []*ir.Value {
			return ir.Pick(b.Inline(body, slices.Concat(merge(b, trip, carried), invariant)...), kept)
		})
	return merge(r.Builder, r.Int(tensor.Int32, trips), results)
}
