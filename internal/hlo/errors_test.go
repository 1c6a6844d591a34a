package hlo_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/hlo"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/tensor"
)

func readAndTranslate(data []byte) (*hlo.Translation, error) {
	module, err := hlo.Parse(data)
	if err != nil {
		return nil, err
	}
	return hlo.Translate(module)
}

func TestErrors(t *testing.T) {
	entry := func(body string) string { return "HloModule m\nENTRY e {\nx = f32[2] parameter(0)\n" + body + "\n}" }
	for text, want := range map[string]string{
		"":                       "it is neither HLO text nor an HloSnapshot",
		"PK\x03\x04":             "it is neither HLO text nor an HloSnapshot",
		"HloModule m\nENTRY e {": "line 2: expected a name, but the text ends",
		"ENTRY e {\n}":           `computation "e" has no root instruction`,

		entry("y = f32[99] constant({...})"):        "line 4: a constant's values were left out of the dump\n  hint: dump",
		entry("y = f32[3] constant({1, 2})"):        "a constant has 2 items where its shape needs 3",
		entry("y = s8[] constant(300)"):             "a constant has a value that int8 cannot hold",
		entry("y = f32[<=2] negate(x)"):             "a shape has a dynamic dimension",
		entry("y = f8e5m2[2] convert(x)"):           `the element type "f8e5m2" is not supported`,
		entry("y = f32[2] negate(z)"):               `line 4: operand "z" is not defined before its use`,
		entry("y = f32[2] call(x), to_apply=e"):     `computation "e" is not defined before its use`,
		entry("y = f32[2] parameter(2)"):            `computation "e" has no parameter 1`,
		entry("y = f32[2]{1} negate(x)"):            "[1] are not distinct dimensions of an array of rank 1",
		entry("y = f32[3] negate(x)"):               `node "y" (negate): its shape is f32[3], but its operands give [f32[2]]`,
		entry("y = f32[2] add(x)"):                  `node "y" (add): it takes 2 operands, not 1`,
		entry("y = f32[2] while(x)"):                "one of its computations is not named",
		entry("y = f32[2] slice(x), slice={[1:3]}"): "[1:3:1] is not a range in dimension 0 of [2]",

		entry("y = f32[2] all-reduce(x), replica_groups={{0,1},{1}}"): "replica 1 is in the replica groups twice",

		entry(`a = f32[2] rng(x, x) b = f32[2] custom-call(x), custom_call_target="mine" c = f32[2] rng(x, x)`): "" +
			"opcodes that kiln does not support: custom-call:mine (1), rng (2)",

		"f { p = s32[] parameter(0) q = s32[] tanh(p) } ENTRY e { x = s32[] parameter(0) y = s32[] call(x), to_apply=f }": "" +
			`node "q" (tanh) in function "f": tanh is not defined for int32`,
	} {
		_, err := readAndTranslate([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestLimits(t *testing.T) {
	// Each computation calls the one before it some number of times.
	tower := func(height, calls int) string {
		text := "c0 { p = f32[] parameter(0) }\n"
		for level := 1; level <= height; level++ {
			text += fmt.Sprintf("c%d { p = f32[] parameter(0)", level)
			for call := range calls {
				text += fmt.Sprintf(" v%d = f32[] call(p), to_apply=c%d", call, level-1)
			}
			text += " }\n"
		}
		return text
	}
	for name, text := range map[string]string{
		"deep calls":    tower(limits.Nesting, 1),
		"doubling":      tower(40, 2),
		"deep tuples":   "ENTRY e { p = " + strings.Repeat("(", 1e6),
		"a huge tensor": "ENTRY e { p = f32[100000,100000,100000] parameter(0) }",
	} {
		_, err := readAndTranslate([]byte(text))
		assert.ErrorIs(t, err, limits.ErrExceeded, name)
	}
	_, err := readAndTranslate([]byte(tower(limits.Nesting-1, 1)))
	assert.NoError(t, err)
}

func TestACutSnapshotIsAnError(t *testing.T) {
	whole := read(t, modules+"dumped/matmul.snapshot.pb")
	for _, length := range []int{1, len(whole) / 2, len(whole) - 1} {
		_, err := hlo.Parse(whole[:length])
		assert.Error(t, err, length)
	}
}

func FuzzText(f *testing.F) {
	f.Add([]byte(`sum { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }
		ENTRY e { t = token[] after-all() i = (f32[2], token[]) infeed(t) x = f32[2] get-tuple-element(i), index=0
		y = f32[2] all-reduce(x), replica_groups=[2,2]<=[2,2]T(1,0), to_apply=sum o = token[] outfeed(y, t) }`))
	fuzz(f, "*/*.hlo")
}

func FuzzBinary(f *testing.F) { fuzz(f, "*/*.pb") }

func fuzz(f *testing.F, seeds string) {
	paths, err := filepath.Glob(modules + seeds)
	require.NoError(f, err)
	for _, path := range paths {
		f.Add(read(f, path))
	}
	f.Fuzz(checkAnyInput)
}

var edits = flag.Int("edits", 1000, "how many edited modules TestEditedModules tries")

// Random bytes seldom get past the parser. Changing a word or two, or dropping an attribute, reaches each opcode's rule.
func TestEditedModules(t *testing.T) {
	paths, err := filepath.Glob(modules + "*/*.hlo")
	require.NoError(t, err)
	var texts []string
	for _, path := range paths {
		texts = append(texts, string(read(t, path)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	kinds := []*regexp.Regexp{
		regexp.MustCompile(`[=,{x_:[](-?\d+)`), regexp.MustCompile(` ([a-z-]+)\(`),
		regexp.MustCompile(`[(, ]([a-z][\w.-]*)[,)]`),
		regexp.MustCompile(`(\w+\[[\d,]*\])`), regexp.MustCompile(`(, \w+=(\{[^}]*\}|[\w.>-]+))`),
	}
	odd := []string{"", "0", "-1", "2147483647", "()", "token[]", "c64[]", "pred[0]"}
	for range *edits {
		text := texts[random.IntN(len(texts))]
		for range 1 + random.IntN(2) {
			kind := kinds[random.IntN(len(kinds))]
			places := kind.FindAllStringSubmatchIndex(text, -1)
			if len(places) == 0 {
				continue
			}
			place, other := places[random.IntN(len(places))], places[random.IntN(len(places))]
			replacement := text[other[2]:other[3]]
			if random.IntN(3) == 0 {
				replacement = odd[random.IntN(len(odd))]
			}
			text = text[:place[2]] + replacement + text[place[3]:]
		}
		require.NotPanics(t, func() { checkAnyInput(t, []byte(text)) }, text)
	}
}

// checkAnyInput checks that an input gives an error or sound IR, which runs if it is small.
func checkAnyInput(t *testing.T, data []byte) {
	translated, err := readAndTranslate(data)
	if err != nil {
		return
	}
	require.NoError(t, ir.Verify(translated.Func))
	largest := 0
	measure := func(v *ir.Value) { largest = max(largest, v.Size()) }
	translated.Func.Walk(measure)
	for _, param := range translated.Func.Params {
		measure(param)
	}
	if largest > 1<<12 {
		return
	}
	args, err := translated.FakeArguments()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // a loop may never end
	defer cancel()
	weight := func(index int) (*tensor.Tensor, error) { return translated.Weights[index].Tensor() }
	_, _ = interp.Run(ctx, translated.Func, interp.Env{Weight: weight}, args...)
}
