package divergence

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
)

// cuts are the places between the nodes of a function. A place is the ID of the first value after it.
type cuts struct {
	f      *ir.Func
	values []*ir.Value // by ID
	places []int       // ascending, from the first node's start to the last one's end
	// computed marks the values that depend on a parameter. The others are folded or hoisted when compiling, and a cut
	// must not stand in the way of that.
	computed []bool
	lastUse  []int // the ID of the last user, or one past all for a result
}

func cutsOf(f *ir.Func) *cuts {
	c := &cuts{
		f: f, values: slices.Concat(f.Params, f.Values), places: []int{len(f.Params)},
		computed: make([]bool, f.Len()), lastUse: make([]int, f.Len()),
	}
	source := ""
	for _, v := range c.values {
		c.computed[v.ID] = v.Op == ir.Param || v.HasEffect()
		for _, arg := range v.Args {
			c.computed[v.ID], c.lastUse[arg.ID] = c.computed[v.ID] || c.computed[arg.ID], v.ID
		}
		if v.Source != "" && v.Source != source && v.Op != ir.Result {
			if source != "" {
				c.places = append(c.places, v.ID)
			}
			source = v.Source
		}
	}
	for _, result := range f.Results {
		c.lastUse[result.ID] = f.Len()
	}
	c.places = append(c.places, f.Len())
	return c
}

// crossing returns the computed tensors from the first ID up to a place that are still needed there.
func (c *cuts) crossing(first, place int) []*ir.Value {
	return slices.DeleteFunc(slices.Clone(c.values[first:place]), func(v *ir.Value) bool {
		return !c.computed[v.ID] || c.lastUse[v.ID] < place || v.Type.IsTuple()
	})
}

// crossesAny reports whether a value is in crossing for some place.
func (c *cuts) crossesAny(v *ir.Value) bool {
	next, _ := slices.BinarySearch(c.places, v.ID+1)
	return c.computed[v.ID] && c.lastUse[v.ID] >= c.places[next]
}

// part returns the function that computes results by the values between two places. Its parameters stand for
// inputs, which must be all the computed values from before that those need.
func (c *cuts) part(inputs []*ir.Value, from, to int, results []*ir.Value) *ir.Func {
	b, copies := ir.NewBuilder(c.f.Name), make([]*ir.Value, to)
	copiesOf := func(values []*ir.Value) []*ir.Value {
		found := make([]*ir.Value, len(values))
		for i, v := range values {
			found[i] = copies[v.ID]
		}
		return found
	}
	for _, input := range inputs {
		copies[input.ID] = b.Param(input.Type)
	}
	for _, v := range c.values[:to] {
		if v.ID >= from || !c.computed[v.ID] {
			copies[v.ID] = b.Copy(v, copiesOf(v.Args)...)
		}
	}
	return b.Finish(copiesOf(results)...)
}

// prefix returns the function up to a place, with other results.
func (c *cuts) prefix(place int, results []*ir.Value) *ir.Func {
	return c.part(c.f.Params, len(c.f.Params), place, results)
}
