package opstest

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

var mutations = flag.Int("mutations", 6, "how many damaged copies of each case to try")

var (
	oddIntegers = []int{0, 1, -1, 2, -2, 3, 5, 7, 33, -100, math.MinInt32, 1 << 40, math.MaxInt64, math.MinInt64}
	oddFloats   = []float64{0, -1, 0.5, 1e-30, 1e30, -1e30, math.NaN(), math.Inf(1)}
	oddTypes    = []tensor.DType{
		tensor.Float32, tensor.Float16, tensor.Int32, tensor.Int64, tensor.Uint8,
		tensor.Bool, tensor.String, tensor.Complex64,
	}
)

// mutator damages cases.
type mutator struct {
	*rand.Rand
	integers []int
}

func pick[T any](m mutator, choices []T) T { return choices[m.IntN(len(choices))] }

func (m mutator) mutate(original *Case) *Case {
	c := *original
	c.Inputs, c.Site.Attrs = slices.Clone(c.Inputs), maps.Clone(c.Site.Attrs)
	c.Site.OutputTypes = slices.Clone(c.Site.OutputTypes)
	for range 1 + m.IntN(2) {
		switch kind := m.IntN(20); {
		case kind < 6 && len(c.Site.Attrs) > 0:
			name := pick(m, slices.Sorted(maps.Keys(c.Site.Attrs)))
			c.Site.Attrs[name] = m.attr(c.Site.Attrs[name])
		case kind == 6 && len(c.Site.OutputTypes) > 0:
			c.Site.OutputTypes[m.IntN(len(c.Site.OutputTypes))] = pick(m, oddTypes)
		case len(c.Inputs) == 0:
		case kind == 7:
			c.Inputs = c.Inputs[:len(c.Inputs)-1]
		case kind == 8:
			i := m.IntN(len(c.Inputs))
			c.Inputs[i] = tensors.Zeros(pick(m, oddTypes), c.Inputs[i].Shape())
		case kind < 14:
			i := m.IntN(len(c.Inputs))
			c.Inputs[i] = resized(c.Inputs[i], m.list(c.Inputs[i].Shape(), []int{0, 1, 2, 3, 5}))
		default:
			i := m.IntN(len(c.Inputs))
			c.Inputs[i] = m.contents(c.Inputs[i])
		}
	}
	return &c
}

// list drops, adds or changes an element.
func (m mutator) list(list, choices []int) []int {
	list = slices.Clone(list)
	switch kind := m.IntN(4); {
	case kind == 0 || len(list) == 0:
		return append(list, pick(m, choices))
	case kind == 1:
		return list[1:]
	}
	list[m.IntN(len(list))] = pick(m, choices)
	return list
}

func (m mutator) attr(value any) any {
	switch value := value.(type) {
	case int:
		return pick(m, m.integers)
	case []int:
		return m.list(value, m.integers)
	case float32:
		return float32(pick(m, oddFloats))
	case bool:
		return !value
	case string:
		return pick(m, []string{"", "SAME", "VALID", "EXPLICIT", "NCHW", value + value, value[len(value)/2:]})
	case []string:
		return value[min(1, len(value)):]
	}
	return value
}

// resized fills another shape with a tensor's elements, again and again.
func resized(t *tensor.Tensor, shape tensor.Shape) *tensor.Tensor {
	result := tensors.Zeros(t.DType(), shape)
	for rest := result.Bytes(); len(rest) > 0 && len(t.Bytes()) > 0; {
		rest = rest[copy(rest, t.Bytes()):]
	}
	return result
}

func (m mutator) contents(t *tensor.Tensor) *tensor.Tensor {
	switch size := t.Shape().Size(); {
	case size > 0 && t.DType().IsInteger():
		return tensors.FromInts(t.DType(), ir.WithDim(tensors.Ints(t), m.IntN(size), pick(m, m.integers)), t.Shape()...)
	case size > 0 && t.DType().IsFloat():
		contents := slices.Clone(tensors.Floats(t))
		contents[m.IntN(size)] = pick(m, oddFloats)
		return tensors.FromFloats(t.DType(), contents, t.Shape()...)
	}
	return t
}

// isSmall reports whether a function is quick to interpret.
func isSmall(f *ir.Func) bool {
	const most = 1 << 16
	small := true
	f.Walk(func(v *ir.Value) {
		wideWindow := slices.ContainsFunc(v.Window, func(w ir.WindowDim) bool { return w.Size > most })
		small = small && v.Size() < most && !wideWindow
	})
	return small
}

// exercise uses a case in every way. It may fail, but must not panic.
func (m mutator) exercise(t *testing.T, c *Case, hasKernel bool) {
	defer func() {
		if failure := recover(); failure != nil {
			describe := func(t *tensor.Tensor) string { return fmt.Sprintf("%v=%.24x", t.Spec(), t.Bytes()) }
			t.Fatalf("%v\nwith %v and %v\n%s", failure, c.Site.Attrs, mapSlice(c.Inputs, describe), debug.Stack())
		}
	}()
	_, _ = infer(c.Site, mapSlice(c.Inputs, func(t *tensor.Tensor) row.Fact { return blurred(t, m.Rand, 0.2) }))
	if p, err := c.Lower(); err == nil && isSmall(p.Func) {
		_, _ = interp.Run(t.Context(), p.Func, interp.Env{}, p.Args...)
	}
	if hasKernel {
		_, _ = c.Run(t.Context())
	}
}

func TestMalformedNodesNeverPanic(t *testing.T) {
	for i, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			definition, _ := ops.Lookup(c.Site.Op)
			m := mutator{Rand: rand.New(rand.NewPCG(3, uint64(i))), integers: oddIntegers}
			if definition.Host == nil { // a kernel would rightly fill gigabytes for this one
				m.integers = append(slices.Clone(oddIntegers), math.MaxInt32)
			}
			for range *mutations {
				m.exercise(t, m.mutate(c), definition.Host != nil)
			}
		})
	}
}
