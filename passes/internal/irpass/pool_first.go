package irpass

import (
	"github.com/kiln-aot/kiln/internal/ir"
)

// poolFirst swaps a pointwise convolution with a summing pool that follows it. Both are linear, and the
// product then has fewer rows.
func poolFirst(u *Unit, f *ir.Func) *ir.Func {
	if u.StrictMath {
		return f
	}
	users := f.Users()
	return rebuild(f, func(r *rebuilder, v *ir.Value) *ir.Value {
		if v.Op != ir.Pool || v.Combine != ir.Add || v.DType().Size() < 4 {
			return nil
		}
		dot := v.Args[0]
		if dot.Op != ir.Dot || dot.Args[1].Rank() != 2 || onlyUser(users, dot) != v ||
			v.Window[v.Rank()-1] != unmoving || 2*v.Size() > dot.Size() {
			return nil
		}
		return r.Copy(dot, r.Copy(v, r.get(dot.Args[0])), r.get(dot.Args[1]))
	})
}
