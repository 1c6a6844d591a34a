package irpass

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/tensor"
)

// hoistFromLoops computes before a For what doesn't change from trip to trip. It also takes out the
// input projection of a recurrent layer: a small product on each trip becomes one large product.
func hoistFromLoops(_ *Unit, f *ir.Func) *ir.Func {
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.For {
			return nil
		}
		h := newHoister(r, v)
		params := h.inner.CopyParams(h.body)
		changed := *v
		changed.Bodies = []*ir.Func{h.inner.Finish(rebuildInto(h.inner, h.body, params, h.replace)...)}
		return r.Copy(&changed, h.args...)
	})
}

type hoister struct {
	body             *ir.Func
	inner            *ir.Builder
	outer            *copier
	args             []*ir.Value
	fixed, invariant []bool
	users            [][]*ir.Value
}

func newHoister(r *rebuilder, v *ir.Value) *hoister {
	body, params := loopBody(v)
	h := &hoister{body: body, inner: r.Body(body.Name), outer: newCopier(r.Builder), args: r.all(v.Args)}
	h.fixed, h.users = fixedValues(body), body.Users()
	h.invariant = dependsOnly(body, func(param *ir.Value) bool { return param.Index > v.Count })
	for i, param := range params {
		h.outer.copies[param] = h.args[i]
	}
	return h
}

// pass hands a value that is computed before the loop to its body.
func (h *hoister) pass(outer *ir.Value) *ir.Value {
	h.args = append(h.args, outer)
	return h.inner.Param(outer.Type)
}

func (h *hoister) replace(r *rebuilder, v *ir.Value) *ir.Value {
	switch {
	case h.fixed[v.ID]:
	case h.invariant[v.ID] && v.Op.Kind() != ir.View:
		needed := slices.ContainsFunc(h.users[v.ID], func(user *ir.Value) bool {
			return user == nil || !h.invariant[user.ID] || user.Op.Kind() == ir.View
		})
		if needed {
			return h.pass(h.outer.copy(v))
		}
	case v.Op == ir.Dot && v.Args[1].Rank() == 2 && h.invariant[v.Args[1].ID]:
		return h.project(r, v)
	}
	return nil
}

// stepOf returns the DynamicSlice behind a value that is this trip's step of an invariant sequence.
func (h *hoister) stepOf(v *ir.Value) *ir.Value {
	if v.Op == ir.Reshape {
		v = v.Args[0]
	}
	if v.Op != ir.DynamicSlice || v.Rank() == 0 || !h.invariant[v.Args[0].ID] {
		return nil
	}
	sequence := v.Args[0].Shape()
	// If the loop visits few of the steps, computing them all would cost more than it saves.
	if !v.Shape().Equal(ir.WithDim(sequence, 0, 1)) || sequence[0] > 2*h.body.Params[0].Range.Len() {
		return nil
	}
	return v
}

// project rewrites a product whose left side is a step of a sequence, or joins one to the state.
func (h *hoister) project(r *rebuilder, v *ir.Value) *ir.Value {
	x, last := v.Args[0], v.Rank()-1
	parts := []*ir.Value{x}
	if x.Op == ir.Concat && x.Axis == last {
		parts = x.Args
	}
	if !slices.ContainsFunc(parts, func(part *ir.Value) bool { return h.stepOf(part) != nil }) {
		return nil
	}
	var sum *ir.Value
	row := 0
	for _, part := range parts {
		var term *ir.Value
		depth := part.Shape()[last]
		if step := h.stepOf(part); step != nil {
			b, sequence := h.outer.into, h.outer.copy(step.Args[0])
			all := b.Reshape(sequence, slices.Concat(sequence.Shape()[:1], part.Shape()))
			projected := h.pass(b.Copy(v, all, b.SliceAxis(h.outer.copy(v.Args[1]), 0, row, depth)))
			term = r.Reshape(r.DynamicSlice(projected, slices.Concat(tensor.Shape{1}, v.Shape()), r.get(step.Args[1])), v.Shape())
		} else {
			term = r.Copy(v, r.get(part), r.SliceAxis(r.get(v.Args[1]), 0, row, depth))
		}
		if row += depth; sum != nil {
			term = r.Add(sum, term)
		}
		sum = term
	}
	return sum
}
