package hlo

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// indexUse records that a value must lie in [0, limit) to be a valid index.
type indexUse struct {
	index *ir.Value
	limit int
}

func (t *translator) noteIndex(index *ir.Value, limit int) {
	t.indices = append(t.indices, indexUse{index, max(limit, 1)})
}

// FakeArguments makes up the arrays that the translation takes, the same each time. They are as in FakeArray,
// except that integers which lead to an index are valid ones.
func (t *Translation) FakeArguments() (arrays []*tensor.Tensor, err error) {
	defer diag.Catch(&err)
	limits := t.indexLimits()
	for i, spec := range t.Args {
		integers := smallCounts
		if limit, isIndex := limits[t.Func.Params[i]]; isIndex {
			integers = ir.Range{High: limit}
		}
		arrays = append(arrays, fakeArray(spec, uint64(i), integers))
	}
	return arrays, nil
}

// FakeArray makes up an array from a seed. Floats lie between -0.1 and 0.2, as XLA's do, and integers from 1 to 8.
func FakeArray(spec tensor.Spec, seed uint64) (_ *tensor.Tensor, err error) {
	defer diag.Catch(&err)
	return fakeArray(spec, seed, smallCounts), nil
}

// smallCounts serve as loop bounds and as divisors.
var smallCounts = ir.Range{Low: 1, High: 9}

func fakeArray(spec tensor.Spec, seed uint64, integers ir.Range) *tensor.Tensor {
	stored, random := row.IRType(spec), rand.New(rand.NewPCG(seed, 0))
	if stored.DType.IsFloat() {
		t := tensors.Zeros(tensor.Float32, stored.Shape)
		values := tensors.Data[float32](t)
		for i := range values {
			values[i] = float32(0.3*random.Float32()) - 0.1
		}
		return row.FromIR(tensors.Cast(t, stored.DType), spec.DType)
	}
	if stored.DType == tensor.Bool {
		integers = ir.Range{High: 2}
	} else if stored.DType.Size() < 4 {
		integers.High = min(integers.High, 1+tensors.Ints(ir.Identity(ir.Min, stored.DType))[0])
	}
	t := tensors.Zeros(tensor.Int32, stored.Shape)
	values := tensors.Data[int32](t)
	for i := range values {
		values[i] = int32(integers.Low + random.IntN(integers.Len()))
	}
	return tensors.Cast(t, stored.DType)
}

// indexLimits gives each integer the least limit among the indices that it leads to.
func (t *Translation) indexLimits() map[*ir.Value]int {
	sources, limits := integerSources(t.Func), map[*ir.Value]int{}
	uses := slices.SortedFunc(slices.Values(t.indices), func(a, b indexUse) int { return cmp.Compare(a.limit, b.limit) })
	for _, use := range uses {
		for pending := []*ir.Value{use.index}; len(pending) > 0; {
			v := pending[0]
			pending = pending[1:]
			if _, limited := limits[v]; !limited && v.DType().IsInteger() {
				limits[v], pending = use.limit, append(pending, sources[v]...)
			}
		}
	}
	return limits
}

// integerSources returns the values that each value is made of, looking through loops and branches.
func integerSources(f *ir.Func) map[*ir.Value][]*ir.Value {
	sources := map[*ir.Value][]*ir.Value{}
	f.Walk(func(v *ir.Value) {
		switch v.Op {
		case ir.Gather, ir.DynamicSlice:
			sources[v] = v.Args[:1]
		case ir.Scatter, ir.DynamicUpdate:
			sources[v] = v.Args[:2]
		case ir.While, ir.For, ir.Case:
			addParameterSources(sources, v)
		case ir.Result:
			owner := v.Args[0]
			if owner.Op == ir.While || owner.Op == ir.For {
				body := owner.Bodies[len(owner.Bodies)-1]
				sources[v] = []*ir.Value{owner.Args[v.Index], body.Results[v.Index]}
			} else {
				sources[v] = mapSlice(owner.Bodies, func(branch *ir.Func) *ir.Value { return branch.Results[v.Index] })
			}
		default:
			sources[v] = v.Args
		}
	})
	return sources
}

func addParameterSources(sources map[*ir.Value][]*ir.Value, owner *ir.Value) {
	args, next := owner.Args, owner.Bodies[len(owner.Bodies)-1].Results
	if owner.Op == ir.Case {
		args, next = args[1:], nil
	}
	for _, body := range owner.Bodies {
		for i, param := range body.Params[len(body.Params)-len(args):] {
			sources[param] = append(sources[param], args[i])
			if i < len(next) {
				sources[param] = append(sources[param], next[i])
			}
		}
	}
}
