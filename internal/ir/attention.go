package ir

// Attention returns softmax(scores)·values. A fusion's body that ends with it, and whose scores follow
// elementwise from a Dot, is the only kind with more than one anchor.
func (b *Builder) Attention(scores, values *Value, precision Precision) *Value {
	last := scores.Rank() - 1
	weights := b.Apply(Exp, b.Sub(scores, b.ReduceKeepDims(Max, scores, last)))
	shares := b.Div(weights, b.ReduceKeepDims(Add, weights, last))
	return b.Emit(Value{Op: Dot, Args: []*Value{shares, values}, Attrs: Attrs{Precision: precision}})
}

// IsAttention reports whether a fusion's body ends with Builder.Attention.
func (f *Func) IsAttention() bool { return f.Results[0].Op == Dot && f.Anchor() != f.Results[0] }

// Scores returns the scores of such a body.
func (f *Func) Scores() *Value {
	weights := f.Results[0].Args[0].Args[0]
	return weights.Args[0].Args[0]
}
