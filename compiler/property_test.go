package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// steps each make a float32[4] named NEW from two earlier ones, $A and $B, and come with what they mean.
// Their values stay small whole numbers, so that every result is exact.
var steps = []struct {
	lines string
	apply func(a, b [4]float32, at int) float32
}{
	{"NEW = Sub $A $B", func(a, b [4]float32, i int) float32 { return a[i] - b[i] }},
	{"NEW = Maximum $A $B", func(a, b [4]float32, i int) float32 { return max(a[i], b[i]) }},
	{"NEW = ReverseV2 $A i32[1]:0 ^$B", func(a, _ [4]float32, i int) float32 { return a[3-i] }},
	{"NEW = Neg $A _XlaCompile=false", func(a, _ [4]float32, i int) float32 { return -a[i] }},
	{"NEW = Const value=f32[4]:1,-2,3,0", func(_, _ [4]float32, i int) float32 { return [4]float32{1, -2, 3, 0}[i] }},
	{"NEWs = AsString $A\nNEW = StringToNumber NEWs", func(a, _ [4]float32, i int) float32 { return a[i] }},
	{"NEWu = Unique $A\nNEW = GatherV2 NEWu NEWu:1 i32:0", func(a, _ [4]float32, i int) float32 { return a[i] }},
	{
		"NEWm = Max $A i32:0\nNEWp = Less NEWm f32:2\nNEW = If NEWp $A $B then_branch=@viaHost else_branch=@difference",
		func(a, b [4]float32, i int) float32 {
			if max(a[0], a[1], a[2], a[3]) < 2 {
				return b[i]
			}
			return a[i] - b[i]
		},
	},
	{
		"NEWm = Min $B i32:0\nNEWp = Less NEWm f32:0\nNEWs = Switch $A NEWp\nNEWt = Neg NEWs:1\nNEW = Merge NEWs NEWt",
		func(a, b [4]float32, i int) float32 {
			if min(b[0], b[1], b[2], b[3]) < 0 {
				return -a[i]
			}
			return a[i]
		},
	},
	{
		"NEWl = While i32:0 $A $B cond=@twice body=@swap\nNEW = Identity NEWl:2",
		func(a, b [4]float32, i int) float32 { return b[i] - (a[i] - b[i]) },
	},
}

const stepFunctions = `
	func viaHost a:f32 b:f32
	  text = AsString b
	  number = StringToNumber text
	  return number
	func difference a:f32 b:f32
	  d = Sub a b
	  return d
	func twice i:i32 a:f32 b:f32
	  ok = Less i i32:2
	  return ok
	func swap i:i32 a:f32 b:f32
	  next = AddV2 i i32:1
	  d = Sub a b
	  return next b d
`

// randomGraph returns a graph of compiled and host ops in random order, and its result for the input x.
func randomGraph(random *rand.Rand, x [4]float32) (string, *tensor.Tensor) {
	const length, results = 14, 4
	text, values := stepFunctions+"n0 = Placeholder dtype=f32 shape=[4]\n", [][4]float32{x}
	for len(values) < length {
		step, a, b := steps[random.IntN(len(steps))], random.IntN(len(values)), random.IntN(len(values))
		name := func(position int) string { return fmt.Sprint("n", position) }
		text += strings.NewReplacer("NEW", name(len(values)), "$A", name(a), "$B", name(b)).Replace(step.lines) + "\n"
		var next [4]float32
		for i := range next {
			next[i] = step.apply(values[a], values[b], i)
		}
		values = append(values, next)
	}
	text += "y = Pack n0"
	want := x[:]
	for i := length - results; i < length; i++ {
		text, want = text+fmt.Sprint(" n", i), append(want, values[i][:]...)
	}
	return text, tensor.Of(want, 1+results, 4)
}

func TestClusteringNeverChangesAResult(t *testing.T) {
	eachTarget(t, func(t *testing.T, target string) {
		for seed := range uint64(60) {
			x := [4]float32{float32(seed % 5), -1, 1, float32(seed%3) - 1}
			text, want := randomGraph(rand.New(rand.NewPCG(seed, 0)), x)
			model := openGraph(t, text)
			for _, disabled := range [][]string{nil, {"merge-clusters"}} {
				data := compile(t, model, compiler.Options{Targets: []string{target}, DisabledPasses: disabled})
				got, err := runOnce(t, data, tensor.Map{"n0": tensor.Of(x[:], 4)})
				require.NoError(t, err, text)
				require.Equal(t, tensors.Floats(want), tensors.Floats(got["y"]), "without %v:\n%s", disabled, text)
			}
		}
	})
}
