package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// foldBatchNorm rewrites a product followed by fixed scales and offsets for each of its columns as a
// product with scaled weights and one bias. That covers batch norm however it is written, and the
// scaling of attention's queries.
func foldBatchNorm(u *Unit, f *ir.Func) *ir.Func {
	if u.StrictMath {
		return f
	}
	fixed, users := fixedValues(f), f.Users()
	chains := map[*ir.Value][]*ir.Value{} // by their last value; the first is the product
	for _, v := range f.Values {
		isProduct := v.Op == ir.Conv || v.Op == ir.Dot && v.Args[1].Rank() == 2
		if !isProduct || v.Panel > 0 || !fixed[v.Args[1].ID] || !v.DType().IsFloat() || v.Size() == 0 {
			continue
		}
		chain := []*ir.Value{v}
		for next := onlyUser(users, v); next != nil && continuesChain(chain, next, fixed); next = onlyUser(users, next) {
			chain = append(chain, next)
		}
		chains[chain[len(chain)-1]] = chain
	}
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if chain := chains[v]; len(chain) > 1 {
			return foldChain(r, chain)
		}
		return nil
	})
}

// columnAxis returns the first of a value's last axes, which together hold a product's columns, or -1.
func columnAxis(v, product *ir.Value) int {
	columns := product.Shape()[product.Rank()-1]
	for axis := v.Rank(); axis >= 0; axis-- {
		if v.Shape()[axis:].Size() == columns {
			return axis
		}
	}
	return -1
}

func continuesChain(chain []*ir.Value, next *ir.Value, fixed []bool) bool {
	last, axis := chain[len(chain)-1], columnAxis(next, chain[0])
	switch {
	case axis < 0:
		return false
	case next.Op == ir.Reshape:
		return true
	case next.Op != ir.Add && next.Op != ir.Mul && (next.Op != ir.Sub && next.Op != ir.Div || next.Args[0] != last):
		return false
	}
	operand := other(next, last)
	sameInEachRow := next.Shape()[:axis].Size() == 1 ||
		operand.Op == ir.Broadcast && !slices.ContainsFunc(operand.Dims, func(dim int) bool { return dim < axis })
	return fixed[operand.ID] && sameInEachRow
}

func foldChain(r *rebuilder, chain []*ir.Value) *ir.Value {
	product := chain[0]
	columns := tensor.Shape{product.Shape()[product.Rank()-1]}
	var scale, bias *ir.Value
	apply := func(op ir.Op, total *ir.Value, start float64, operand *ir.Value) *ir.Value {
		if total == nil {
			total = r.Like(operand, start)
		}
		return r.Apply(op, total, operand)
	}
	for i, v := range chain[1:] {
		if v.Op == ir.Reshape {
			continue
		}
		axis := columnAxis(v, product)
		firstRow := slices.Concat(slices.Repeat(tensor.Shape{1}, axis), v.Shape()[axis:])
		operand := r.Reshape(r.Slice(r.get(other(v, chain[i])), make([]int, v.Rank()), nil, firstRow), columns)
		if v.Op == ir.Mul || v.Op == ir.Div {
			scale = apply(v.Op, scale, 1, operand)
		}
		if v.Op == ir.Add || v.Op == ir.Sub || bias != nil {
			bias = apply(v.Op, bias, 0, operand)
		}
	}
	weights := r.get(product.Args[1])
	if scale != nil {
		weights = r.Mul(weights, scale)
	}
	result := r.Copy(product, r.get(product.Args[0]), weights)
	if bias != nil {
		result = r.Add(result, bias)
	}
	return r.Reshape(result, chain[len(chain)-1].Shape())
}
