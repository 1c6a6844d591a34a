package irpass

import (
	"strconv"

	"github.com/kiln-aot/kiln/internal/ir"
)

func mergeEqualValues(_ *Unit, f *ir.Func) *ir.Func {
	b := ir.NewBuilder(f.Name)
	mergeAsBuilt(b)
	return b.Finish(b.Inline(f, b.CopyParams(f)...)...)
}

// mergeAsBuilt makes a builder return an earlier value instead of adding an equal one.
func mergeAsBuilt(b *ir.Builder) {
	known, numbers := map[string]*ir.Value{}, map[*ir.Value]int{}
	b.Intercept = func(v *ir.Value) *ir.Value {
		if v.Op == ir.Exchange || v.Op == ir.Place || len(v.Bodies) > 0 {
			return nil
		}
		key := []byte(v.Key())
		for _, arg := range v.Args {
			if numbers[arg] == 0 {
				numbers[arg] = len(numbers) + 1
			}
			key = strconv.AppendInt(append(key, ' '), int64(numbers[arg]), 10)
		}
		earlier := known[string(key)]
		if earlier == nil {
			known[string(key)] = v
		}
		return earlier
	}
}
