package limits

import "context"

// Allowance refuses an allocation for which there is no room now. A server that shares its memory
// between requests puts one in their contexts, for the sizes that it can't foresee.
type Allowance func(bytes int) error

type allowanceKey struct{}

// WithAllowance returns a context that carries an allowance.
func WithAllowance(ctx context.Context, allow Allowance) context.Context {
	return context.WithValue(ctx, allowanceKey{}, allow)
}

// AllowanceOf returns a context's allowance, or nil.
func AllowanceOf(ctx context.Context) Allowance {
	allow, _ := ctx.Value(allowanceKey{}).(Allowance)
	return allow
}
