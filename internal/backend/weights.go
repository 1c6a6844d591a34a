package backend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Recipe computes one weight blob from the model's weights.
type Recipe struct {
	code    *ir.Func // has one result and no parameters
	weights []*graph.Literal
}

// Recipes splits an executable's Prepare function into one recipe for each blob, given a cluster's weights.
func (e *Executable) Recipes(weights []*graph.Literal) []Recipe {
	recipes := make([]Recipe, len(e.Prepare.Results))
	for i, result := range e.Prepare.Results {
		b := ir.NewBuilder("weight")
		copies := map[*ir.Value]*ir.Value{}
		for _, v := range needed(result) {
			args := make([]*ir.Value, len(v.Args))
			for j, arg := range v.Args {
				args[j] = copies[arg]
			}
			copies[v] = b.Copy(v, args...)
		}
		recipes[i] = Recipe{code: b.Finish(copies[result]), weights: weights}
	}
	return recipes
}

// needed returns the values that result depends on, itself included, in their function's order.
func needed(result *ir.Value) []*ir.Value {
	values, seen := []*ir.Value{result}, map[*ir.Value]bool{result: true}
	for i := 0; i < len(values); i++ {
		for _, arg := range values[i].Args {
			if !seen[arg] {
				seen[arg], values = true, append(values, arg)
			}
		}
	}
	slices.SortFunc(values, func(a, b *ir.Value) int { return cmp.Compare(a.ID, b.ID) })
	return values
}

// Key is equal for two recipes that do the same to the same literals. It has no meaning beyond this process.
func (r Recipe) Key() [sha256.Size]byte {
	key := []byte(r.code.Format(func(string) string { return "" }))
	r.code.Walk(func(v *ir.Value) {
		if v.Op == ir.Weight {
			key = fmt.Appendf(key, " %p", r.weights[v.Index])
		}
	})
	return sha256.Sum256(key)
}

// Bytes returns the size of the blob.
func (r Recipe) Bytes() int { return r.code.Results[0].Type.Bytes() }

// Evaluate computes the blob. It may share its memory with a weight.
func (r Recipe) Evaluate(ctx context.Context) ([]byte, error) {
	results, err := interp.Run(ctx, r.code, interp.Env{Weight: func(index int) (*tensor.Tensor, error) {
		weight, err := r.weights[index].Tensor()
		if err != nil {
			return nil, err
		}
		return row.ToIR(weight), nil
	}})
	if err != nil {
		return nil, err
	}
	return results[0].Bytes(), nil
}
