package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// projection is a product with fixed weights and, perhaps, a fixed bias.
type projection struct {
	dot, bias *ir.Value
	end       *ir.Value // the sum, or the product if there is no bias
}

// mergeDots joins projections of one input, such as attention's queries, keys and values, into one
// wide product, whose input is read once. A projection with more of an epilogue is left to keep it.
func mergeDots(_ *Unit, f *ir.Func) *ir.Func {
	fixed, users := fixedValues(f), f.Users()
	byInput, byEnd := map[*ir.Value][]projection{}, map[*ir.Value]*ir.Value{}
	for _, v := range f.Values {
		if v.Op != ir.Dot || v.Panel > 0 || v.Args[1].Rank() != 2 || !fixed[v.Args[1].ID] || fixed[v.ID] {
			continue
		}
		p := projection{dot: v, end: v}
		if sum := onlyUser(users, v); sum != nil && sum.Op == ir.Add && continuesChain([]*ir.Value{v}, sum, fixed) {
			p.bias, p.end = other(sum, v), sum
		}
		if feedsOnlyDots(users, p.end) {
			byInput[v.Args[0]], byEnd[p.end] = append(byInput[v.Args[0]], p), v.Args[0]
		}
	}
	merged := map[*ir.Value]*ir.Value{}
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		group := byInput[byEnd[v]]
		if len(group) < 2 {
			return nil
		}
		if merged[v] == nil {
			for i, part := range mergeProjections(r, group) {
				merged[group[i].end] = part
			}
		}
		return merged[v]
	})
}

func feedsOnlyDots(users [][]*ir.Value, v *ir.Value) bool {
	return !slices.ContainsFunc(users[v.ID], func(user *ir.Value) bool {
		return user == nil || user.Op != ir.Dot && (user.Op.Kind() != ir.View || !feedsOnlyDots(users, user))
	})
}

func mergeProjections(r *rebuilder, group []projection) (parts []*ir.Value) {
	// The later projections' weights have not been rebuilt yet.
	fixed, last := newCopier(r.Builder), group[0].dot.Rank()-1
	var weights, biases []*ir.Value
	for _, p := range group {
		row := tensor.Shape{p.dot.Shape()[last]}
		bias := r.Zeros(p.dot.DType(), row)
		if p.bias != nil {
			firstRow := slices.Concat(slices.Repeat(tensor.Shape{1}, last), row)
			bias = r.Reshape(r.Slice(fixed.copy(p.bias), make([]int, last+1), nil, firstRow), row)
		}
		weights, biases = append(weights, fixed.copy(p.dot.Args[1])), append(biases, bias)
	}
	all := r.Copy(group[0].dot, r.get(group[0].dot.Args[0]), r.Concat(1, weights...))
	if slices.ContainsFunc(group, func(p projection) bool { return p.bias != nil }) {
		all = r.Add(all, r.Concat(0, biases...))
	}
	start := 0
	for _, p := range group {
		parts = append(parts, r.SliceAxis(all, last, start, p.dot.Shape()[last]))
		start += p.dot.Shape()[last]
	}
	return parts
}
