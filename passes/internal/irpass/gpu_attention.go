package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/machine"
)

// fuseAttention makes one kernel of a product, any scaling and masking, a softmax along its rows and a second
// product. The kernel keeps the scores in the registers of tensor cores, so the products must be allowed those.
func fuseAttention(u *Unit, f *ir.Func) *ir.Func {
	if !u.Has(machine.FusedAttention) {
		return f
	}
	users := f.Users()
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if !suitsAttention(v) || v.Shape()[v.Rank()-1] > machine.MostHeadSize {
			return nil
		}
		scores := softmaxInput(users, v.Args[0])
		if scores == nil {
			return nil
		}
		chain := chainFromProduct(users, scores, mostScoreSteps)
		if chain == nil || !suitsAttention(chain[0]) {
			return nil
		}
		first, second := machine.MatricesOf(chain[0], chain[0].Shape()), machine.MatricesOf(v, v.Shape())
		if first.Depth > machine.MostHeadSize || first.Count != second.Count || first.Columns != second.Depth {
			return nil
		}
		return r.Reshape(attentionKernel(r, chain, v), v.Shape())
	})
}

const mostScoreSteps = 8

func suitsAttention(v *ir.Value) bool {
	return v.Op == ir.Dot && v.Precision != ir.Exact && v.Panel == 0
}

// beforeReshapes looks through the reshapes that leave rows as they are.
func beforeReshapes(v *ir.Value) *ir.Value {
	for keepsRows(v) {
		v = v.Args[0]
	}
	return v
}

func keepsRows(v *ir.Value) bool {
	x := v.Args
	return v.Op == ir.Reshape && min(v.Rank(), x[0].Rank()) > 0 && v.Shape()[v.Rank()-1] == x[0].Shape()[x[0].Rank()-1]
}

// softmaxInput returns x, if shares is the softmax of its rows and nothing else needs the steps between.
func softmaxInput(users [][]*ir.Value, shares *ir.Value) *ir.Value {
	shares = beforeReshapes(shares)
	if shares.Op != ir.Mul && shares.Op != ir.Div || len(users[shares.ID]) != 1 {
		return nil
	}
	weights, sums := shares.Args[0], perRow(shares.Args[1])
	if shares.Op == ir.Mul {
		if sums == nil || sums.Op != ir.Div || !isSplat(sums.Args[0], 1) {
			return nil
		}
		sums = withoutReshapes(sums.Args[1])
	}
	if weights.Op != ir.Exp || weights.Args[0].Op != ir.Sub ||
		!foldsRows(sums, ir.Add, weights) || len(users[weights.ID]) != 2 {
		return nil
	}
	x, greatest := weights.Args[0].Args[0], perRow(weights.Args[0].Args[1])
	if !foldsRows(greatest, ir.Max, x) || len(users[x.ID]) != 2 {
		return nil
	}
	return x
}

// perRow returns the value whose elements v repeats along each row, if there is one.
func perRow(v *ir.Value) *ir.Value {
	if v.Op != ir.Broadcast || v.Rank() == 0 || v.Args[0].Size() != v.Shape()[:v.Rank()-1].Size() {
		return nil
	}
	if position := slices.Index(v.Dims, v.Rank()-1); position >= 0 && v.Args[0].Shape()[position] > 1 {
		return nil
	}
	return withoutReshapes(v.Args[0])
}

func withoutReshapes(v *ir.Value) *ir.Value {
	for v.Op == ir.Reshape {
		v = v.Args[0]
	}
	return v
}

func foldsRows(v *ir.Value, combine ir.Op, x *ir.Value) bool {
	return v != nil && v.Op == ir.Reduce && v.Combine == combine && v.Args[0] == x && slices.Equal(v.Dims, []int{x.Rank() - 1})
}

// chainFromProduct returns the values from a Dot up to v, each the only user of the last, or nil.
func chainFromProduct(users [][]*ir.Value, v *ir.Value, mostSteps int) []*ir.Value {
	if v.Op == ir.Dot {
		return []*ir.Value{v}
	}
	if mostSteps == 0 || v.Op.Kind() != ir.Elementwise && !keepsRows(v) {
		return nil
	}
	for _, arg := range v.Args {
		if len(users[arg.ID]) != 1 {
			continue
		}
		if chain := chainFromProduct(users, arg, mostSteps-1); chain != nil {
			return append(chain, v)
		}
	}
	return nil
}

// attentionKernel returns the fusion, with all its steps in the shape of the first product.
func attentionKernel(r *rebuilder, chain []*ir.Value, output *ir.Value) *ir.Value {
	b := r.Body("attention")
	inner := newCopier(b)
	var args []*ir.Value
	// outside brings in a value from outside the chain, with the views that lead to it.
	outside := func(v *ir.Value) *ir.Value {
		cone(func(member *ir.Value) bool {
			isFree := member.Op.Kind() == ir.View || member.Op == ir.Constant || member.Op == ir.Iota
			if !isFree && inner.copies[member] == nil {
				inner.copies[member] = b.Emit(ir.Value{Op: ir.Param, Type: member.Type, Attrs: ir.Attrs{Range: member.Range}})
				args = append(args, r.get(member))
			}
			return !isFree
		}, v)
		return inner.copy(v)
	}
	product := chain[0]
	scores := b.Copy(product, outside(product.Args[0]), outside(product.Args[1]))
	for i, step := range chain[1:] {
		if step.Op == ir.Reshape {
			continue
		}
		operands := slices.Repeat([]*ir.Value{scores}, len(step.Args))
		for position, arg := range step.Args {
			if arg != chain[i] {
				operands[position] = b.Reshape(outside(arg), product.Shape())
			}
		}
		scores = b.Copy(step, operands...)
	}
	batch, values := product.Factor()[:len(product.Factor())-2], output.Args[1]
	values = b.Reshape(outside(values), slices.Concat(batch, values.Shape()[values.Rank()-2:]))
	body := b.Finish(b.Attention(scores, values, output.Precision))
	return r.Emit(ir.Value{Op: ir.Fusion, Args: args, Bodies: []*ir.Func{body}})
}
