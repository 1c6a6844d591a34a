package graphpass

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/passes/internal/manager"
)

// repeat formats a template for each step from 1 to count, with the step before it and the step itself.
func repeat(count int, template string) string {
	var text strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&text, template+"\n", i-1, i)
	}
	return text.String()
}

// growingGraphs each make a graph whose size is proportional to count.
var growingGraphs = map[string]func(count int) string{
	"chain": func(count int) string {
		return "n0 = Placeholder dtype=f32 shape=[4]\n" + repeat(count, "n%[2]d = Tanh n%[1]d") +
			fmt.Sprint("y = Neg n", count)
	},
	"wide": func(count int) string {
		return "x = Placeholder dtype=f32 shape=[4]\n" + repeat(count, "n%[2]d = Mul x f32[17,1]:~%[1]d") +
			"y = AddN " + strings.ReplaceAll(repeat(count, "n%[2]d"), "\n", " ")
	},
	"functions": func(count int) string {
		return repeat(count, "func f%[2]d v:f32\nw = Mul v f32:%[1]d\nreturn w") + "n0 = Placeholder dtype=f32 shape=[4]\n" +
			repeat(count, "n%[2]d = PartitionedCall n%[1]d f=@f%[2]d") +
			fmt.Sprint("y = Neg n", count)
	},
	"host ops": func(count int) string {
		return "n0 = Placeholder dtype=f32 shape=[4]\n" +
			repeat(count, "s%[2]d = AsString n%[1]d\nf%[2]d = StringToNumber s%[2]d\nn%[2]d = Neg f%[2]d") +
			fmt.Sprint("y = Neg n", count)
	},
	"conditionals": func(count int) string {
		return "p = Placeholder dtype=bool shape=[]\nn0 = Placeholder dtype=f32 shape=[4]\n" +
			repeat(count, "s%[2]d = Switch n%[1]d p\nt%[2]d = Neg s%[2]d:1\nn%[2]d = Merge s%[2]d t%[2]d") +
			fmt.Sprint("y = Neg n", count)
	},
	"demanded weights": func(count int) string {
		return "x = Placeholder dtype=f32 shape=[4]\nn0 = Const value=f32[17]:~1\n" + repeat(count, "n%[2]d = Neg n%[1]d") +
			fmt.Sprint("y = AsString n", count)
	},
}

// The memory that is allocated stands in for time, and the small stack rules out recursion along a chain.
func TestCostGrowsLinearly(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(256 << 10))
	allocated := func(t *testing.T, text string) float64 {
		p := programOf(t, text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, manager.Run(t.Context(), Table, p, "", manager.Options{}))
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	for name, graphOf := range growingGraphs {
		t.Run(name, func(t *testing.T) {
			assert.Less(t, allocated(t, graphOf(2500))/allocated(t, graphOf(250)), 12.0)
		})
	}
}

// Each loop needs a second round to settle, which would double the work at each level.
func TestNestedLoopsSettleTogether(t *testing.T) {
	const depth = 40
	text := "func test v:f32\nsize = Size v\nok = Less size i32:9\nreturn ok\n" +
		"func f0 v:f32\nw = Neg v\nreturn w\n" +
		repeat(depth, "func f%[2]d v:f32\nr = While f32[1]:1 cond=@test body=@f%[1]d\nw = ConcatV2 v r i32:0\nreturn w") +
		fmt.Sprint("x = Placeholder dtype=f32 shape=[1]\ny = While x cond=@test body=@f", depth)
	require.NoError(t, manager.Run(t.Context(), Table, programOf(t, text), "", manager.Options{}))
}

func TestRunawayInliningIsRefused(t *testing.T) {
	const leaf, input = "func f0 v:f32\nw = Neg v\nreturn w\n", "x = Placeholder dtype=f32 shape=[]\n"
	for want, text := range map[string]string{
		"with its calls inlined, the graph has more than the limit of 2000000 nodes": leaf +
			repeat(80, "func f%[2]d v:f32\na = PartitionedCall v f=@f%[1]d\nb = PartitionedCall a f=@f%[1]d\nreturn b") +
			input + "y = PartitionedCall x f=@f80",
		"calls, loops and conditionals nest more than the limit of 100 deep": leaf +
			repeat(5000, "func f%[2]d v:f32\na = PartitionedCall v f=@f%[1]d\nreturn a") +
			input + "y = PartitionedCall x f=@f5000",
	} {
		err := manager.Run(t.Context(), Table, programOf(t, text), "", manager.Options{})
		assert.EqualError(t, err, `signature "serving_default": `+want)
	}
}
