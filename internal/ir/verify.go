package ir

import (
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
)

// Verify checks that a function and the bodies inside it are well formed.
func Verify(f *Func) error {
	all := slices.Concat(f.Params, f.Values)
	defined := func(v *Value, before int) bool { return v != nil && v.ID >= 0 && v.ID < before && all[v.ID] == v }
	for id, v := range all {
		for _, body := range v.Bodies {
			if err := Verify(body); err != nil {
				return diag.At(err, "func %s, %%%d", f.Name, id)
			}
		}
		err := diag.Try(func() {
			require(v.ID == id, "its ID is %d", v.ID)
			require((v.Op == Param) == (id < len(f.Params)), "parameters and values are mixed up")
			require(v.Op != Param || v.Index == id, "the parameter's index is %d", v.Index)
			for _, arg := range v.Args {
				require(defined(arg, id), "an argument is not defined before it")
			}
			requireType(v.Type, checkedType(v))
		})
		if err != nil {
			return diag.At(err, "func %s, %%%d (%v)", f.Name, id, v.Op)
		}
	}
	for i, result := range f.Results {
		if !defined(result, len(all)) || result.Type.IsTuple() {
			return diag.Errorf("func %s: result %d is not one of its tensors", f.Name, i)
		}
	}
	return nil
}
