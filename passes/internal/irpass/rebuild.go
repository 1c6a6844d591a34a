package irpass

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
)

// rebuilder makes a new function from an old one, for passes that look for patterns in the old.
type rebuilder struct {
	*ir.Builder
	mapped []*ir.Value
	tuples map[*ir.Value][]*ir.Value
}

// rebuild calls replace for each value of f. It returns the value's replacement, or nil to keep it.
func rebuild(f *ir.Func, replace func(r *rebuilder, v *ir.Value) *ir.Value) *ir.Func {
	b := ir.NewBuilder(f.Name)
	return b.Finish(rebuildInto(b, f, b.CopyParams(f), replace)...)
}

// rebuildInto is rebuild with a builder, and the parameters' replacements, supplied.
func rebuildInto(b *ir.Builder, f *ir.Func, params []*ir.Value,
	replace func(r *rebuilder, v *ir.Value) *ir.Value,
) []*ir.Value {
	r := &rebuilder{Builder: b, mapped: make([]*ir.Value, f.Len()), tuples: map[*ir.Value][]*ir.Value{}}
	copy(r.mapped, params)
	for _, v := range f.Values {
		b.Source = v.Source
		if v.Op == ir.Result && r.tuples[v.Args[0]] != nil {
			r.mapped[v.ID] = r.tuples[v.Args[0]][v.Index]
		} else if r.mapped[v.ID] = replace(r, v); r.mapped[v.ID] == nil {
			r.mapped[v.ID] = r.keep(v)
		}
	}
	return r.all(f.Results)
}

// dropped replaces a value that nothing will use.
var dropped = new(ir.Value)

func (r *rebuilder) get(old *ir.Value) *ir.Value { return r.mapped[old.ID] }

func (r *rebuilder) all(old []*ir.Value) []*ir.Value {
	values := make([]*ir.Value, len(old))
	for i, v := range old {
		values[i] = r.get(v)
	}
	return values
}

func (r *rebuilder) keep(old *ir.Value) *ir.Value { return r.Copy(old, r.all(old.Args)...) }

// spread replaces a tuple by its elements.
func (r *rebuilder) spread(tuple *ir.Value, elements []*ir.Value) *ir.Value {
	r.tuples[tuple] = elements
	return dropped
}

// isPure reports whether a value is a tensor that depends on its arguments alone.
func isPure(v *ir.Value) bool {
	return !v.Type.IsTuple() && v.Op != ir.Param && v.Op != ir.Result && v.Op != ir.Place
}

// dependsOnly marks the values that follow from constants, weights and the parameters that given accepts.
func dependsOnly(f *ir.Func, given func(param *ir.Value) bool) []bool {
	marked := make([]bool, f.Len())
	for _, param := range f.Params {
		marked[param.ID] = given(param)
	}
	for _, v := range f.Values {
		marked[v.ID] = isPure(v) && !slices.ContainsFunc(v.Args, func(arg *ir.Value) bool { return !marked[arg.ID] })
	}
	return marked
}

// fixedValues marks the values that can be computed while compiling.
func fixedValues(f *ir.Func) []bool { return dependsOnly(f, func(*ir.Value) bool { return false }) }

// cone returns the values that roots need, roots included, in order. It doesn't enter those that stop accepts.
func cone(stop func(*ir.Value) bool, roots ...*ir.Value) []*ir.Value {
	var found []*ir.Value
	seen := map[*ir.Value]bool{}
	for pending := slices.Clone(roots); len(pending) > 0; {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !seen[v] && !stop(v) {
			seen[v] = true
			found, pending = append(found, v), append(pending, v.Args...)
		}
	}
	slices.SortFunc(found, func(a, b *ir.Value) int { return cmp.Compare(a.ID, b.ID) })
	return found
}

// copier copies values, with all that they need, from a finished function into another.
type copier struct {
	into   *ir.Builder
	copies map[*ir.Value]*ir.Value // preset to stand in for parameters
}

func newCopier(into *ir.Builder) *copier { return &copier{into, map[*ir.Value]*ir.Value{}} }

func (c *copier) copy(root *ir.Value) *ir.Value {
	for _, v := range cone(func(v *ir.Value) bool { return c.copies[v] != nil }, root) {
		args := make([]*ir.Value, len(v.Args))
		for i, arg := range v.Args {
			args[i] = c.copies[arg]
		}
		c.copies[v] = c.into.Copy(v, args...)
	}
	return c.copies[root]
}

// splatValue returns the number that every element of v equals, if there is one.
func splatValue(v *ir.Value) (float64, bool) {
	scalar, ok := v.Splat()
	if !ok || v.DType().Size() == 0 {
		return 0, false
	}
	return tensors.Floats(scalar)[0], true
}

func isSplat(v *ir.Value, want float64) bool {
	value, ok := splatValue(v)
	return ok && value == want
}

// onlyUser returns the one value that uses v, or nil.
func onlyUser(users [][]*ir.Value, v *ir.Value) *ir.Value {
	if len(users[v.ID]) != 1 {
		return nil
	}
	return users[v.ID][0]
}

// other returns the argument of a binary op that is not x.
func other(v, x *ir.Value) *ir.Value {
	if v.Args[0] == x {
		return v.Args[1]
	}
	return v.Args[0]
}
