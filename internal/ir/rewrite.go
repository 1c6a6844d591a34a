package ir

// Rule says what replaces a value v of an old function. args are the replacements of its arguments.
// It returns b.Copy(v, args...) to keep the value, and may return nil for one that nothing will use.
type Rule func(b *Builder, v *Value, args []*Value) *Value

// Replay runs rule on each of f's values in order, with args for f's parameters, and returns the
// replacements of its results.
func (b *Builder) Replay(f *Func, args []*Value, rule Rule) []*Value {
	require(len(args) == len(f.Params), "func %s takes %d arguments, not %d", f.Name, len(f.Params), len(args))
	replacements := make([]*Value, f.Len())
	copy(replacements, args)
	lookUp := func(old []*Value) []*Value {
		found := make([]*Value, len(old))
		for i, v := range old {
			found[i] = replacements[v.ID]
		}
		return found
	}
	outerSource := b.Source
	for _, v := range f.Values {
		if b.Source = v.Source; v.Source == "" {
			b.Source = outerSource
		}
		replacements[v.ID] = rule(b, v, lookUp(v.Args))
	}
	b.Source = outerSource
	return lookUp(f.Results)
}

// Rewrite returns a function with f's parameters, whose values rule makes from f's. It does not
// enter bodies: see Transform.
func Rewrite(f *Func, rule Rule) *Func {
	b := NewBuilder(f.Name)
	return b.Finish(b.Replay(f, b.CopyParams(f), rule)...)
}

// CopyParams adds parameters like f's, ranges included.
func (b *Builder) CopyParams(f *Func) []*Value {
	params := make([]*Value, len(f.Params))
	for i, param := range f.Params {
		params[i] = b.Copy(param)
	}
	return params
}

// Transform applies pass to the bodies of f's control ops, innermost first, and then to f.
// It leaves the bodies of fusions alone.
func Transform(f *Func, pass func(*Func) *Func) *Func {
	for _, v := range f.Values {
		if v.Op.Kind() == Control {
			return pass(MapBodies(f, func(_ *Value, body *Func) *Func { return Transform(body, pass) }))
		}
	}
	return pass(f)
}

// MapBodies returns f with each body of its control ops replaced.
func MapBodies(f *Func, replace func(owner *Value, body *Func) *Func) *Func {
	return Rewrite(f, func(b *Builder, v *Value, args []*Value) *Value {
		changed := *v
		if v.Op.Kind() == Control {
			changed.Bodies = make([]*Func, len(v.Bodies))
			for i, body := range v.Bodies {
				changed.Bodies[i] = replace(v, body)
			}
		}
		return b.Copy(&changed, args...)
	})
}
