package irpass

import (
	"context"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/tensor"
)

// mostFolded is the most elements in a value that is folded here, where later rules can see the result.
// Larger ones are left for hoist-weights.
const mostFolded = 64

func foldConstants(_ *Unit, f *ir.Func) *ir.Func {
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value { return folded(r.Builder, v, r.all(v.Args)) })
}

// folded returns v's value as a constant, if its arguments are small constants; or else nil.
func folded(b *ir.Builder, v *ir.Value, args []*ir.Value) *ir.Value {
	isSmallConstant := func(arg *ir.Value) bool {
		_, isSplat := arg.Splat()
		return (isSplat || arg.Op == ir.Constant) && arg.Size() <= mostFolded
	}
	if !isPure(v) || len(args) == 0 || v.Size() > mostFolded || v.Op == ir.Broadcast ||
		slices.ContainsFunc(args, func(arg *ir.Value) bool { return !isSmallConstant(arg) }) {
		return nil
	}
	alone := ir.NewBuilder("fold")
	literals := make([]*ir.Value, len(args))
	for i, arg := range args {
		var literal *tensor.Tensor
		if literal = arg.Literal; literal == nil {
			literal, _ = arg.Splat()
			literal = tensor.FromBytes(literal.DType(), literal.Bytes())
		}
		literals[i] = alone.BroadcastTo(alone.Const(literal), arg.Shape())
	}
	results := diag.Must(interp.Run(context.Background(), alone.Finish(alone.Copy(v, literals...)), interp.Env{}))
	return b.Const(results[0])
}
