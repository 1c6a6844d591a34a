package ir_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/tensors"
)

func TestPrintedFunctionsParseToTheSame(t *testing.T) {
	irtest.Each(t, 100, func(t *testing.T, c *irtest.Case, _ *irtest.Answer) {
		parsed, err := ir.Parse(c.Func.String())
		require.NoError(t, err)
		require.NoError(t, ir.Verify(parsed))
		require.Equal(t, c.Func.String(), parsed.String())
		// Equal text would not show an attribute that the printer leaves out.
		want, wantErr := c.Interpret(t.Context(), c.Func)
		got, gotErr := c.Interpret(t.Context(), parsed)
		require.Equal(t, wantErr, gotErr)
		for i := range want {
			require.True(t, tensors.Identical(want[i], got[i]), "result %d", i)
		}
	})
}

const awkward = `func main(%0 i32[] range=[-2,5], %1 f32[0,3]) {
  %2 = constant [-0,+Inf,0x7fc00123,1e-45,0.1] : f32[5] @"a \"node\"\n// }"
  %3 = constant [0xfe01,65504] : f16[2]
  %4 = constant [18446744073709551615] : u64[]
  %5 = constant [-9223372036854775808] : i64[1]
  %6 = constant ["","\xff]"] : str[2]
  %7 = exchange %0 text="infeed" : (bool[], bf16[2])
  %8 = result %7 index=1 : bf16[2]
  return %2 %3 %4 %5 %6 %8 %8
}
`

func TestAwkwardValuesSurvive(t *testing.T) {
	f, err := ir.Parse(awkward)
	require.NoError(t, err)
	assert.Equal(t, awkward, f.String())
	assert.Equal(t, []uint32{1 << 31, 0x7f800000, 0x7fc00123, 1, 0x3dcccccd}, tensors.View[uint32](f.Values[0].Literal.Bytes()))
}

func TestShorthand(t *testing.T) {
	f, err := ir.Parse("// a comment\nfunc f(%x f32[2,3]) { %a = transpose %x dims=[1,0]; %unused = neg %a return %a }")
	require.NoError(t, err)
	assert.Equal(t, `func f(%0 f32[2,3]) {
  %1 = transpose %0 dims=[1,0] : f32[3,2]
  %2 = neg %1 : f32[3,2]
  return %1
}
`, f.String())
}

// illFormed maps a value, in a function with the parameters below, to what is wrong with it.
var illFormed = map[string]string{
	"frobnicate %x":                                     `unknown op "frobnicate"`,
	"neg %nothing":                                      "%nothing is not defined",
	"neg %x %x":                                         "neg takes 1 arguments, not 2",
	"neg %x : f32[3,2]":                                 "types f32[2,3] and f32[3,2] don't match",
	"param : f32[]":                                     "parameters belong in the function's head",
	"constant [1,2] : f32[3]":                           "2 values don't fill type f32[3]",
	"constant [256] : u8[]":                             `"256" is not a value of type uint8`,
	"weight index=-1 : f32[]":                           "negative index",
	"weight : f32[1099511627776]":                       "limit",
	"iota axis=1 : i32[4]":                              "axis 1 is out of range for rank 1",
	"exp %i":                                            "exp is not defined for int32",
	"add %x %i":                                         "don't match",
	"lt %p %p":                                          "lt is not defined for bool",
	"select %p %x %x":                                   "don't match",
	"bitcast %x : f64[2,3]":                             "differ in size",
	"broadcast %x dims=[1,0] : f32[3,2]":                "repeated or out of order",
	"broadcast %x dims=[0,1] : f32[2,4]":                "cannot broadcast",
	"reshape %x : f32[5]":                               "cannot reshape",
	"transpose %x dims=[0,0]":                           "not a permutation",
	"dynamic_slice %x %i %i : f32[3,1]":                 "does not fit",
	"dynamic_slice %x %i %p : f32[1,1]":                 "a start has type bool[]",
	"dynamic_update %x %i":                              "cannot write i32[] into f32[2,3]",
	"pad %i %i low=[1] high=[1]":                        "needs 0 dimensions",
	"concat %x %i":                                      "cannot join",
	"gather %x %i axis=2":                               "cannot index",
	"gather %x %x":                                      "indices have type float32",
	"scatter %x %x %i":                                  "don't match",
	"reduce %x dims=[0] combine=sub":                    "cannot combine with sub",
	"scan %x combine=and":                               "and is not defined for float32",
	"dot %x %x":                                         "cannot multiply matrices",
	"dot %x %x panel=8 : f32[2,3]":                      "a packed argument cannot have shape",
	"conv %x %x count=1":                                "has 3 channels",
	"winograd_in %x count=3 : f32[1]":                   "tiles of 2 or 4 pixels",
	"check %i":                                          "check is not defined for int32",
	"result %x":                                         "cannot take an argument",
	"case %i":                                           "needs an index and a body",
	"neg %x { func g() { return } }":                    "takes no body",
	"while %i count=1":                                  "needs a condition and a body",
	"fusion { func g() { return } }":                    "one body with one result",
	"for { func g(%n i32[]) { return } }":               "has no range",
	"for %i count=2 { func g() { return } }":            "carries 2 of 1 arguments",
	"case %i %x { func g() { return } }":                "takes 0 parameters, not 1",
	"pool %x combine=max window=[1,1,1,0,0]":            "cannot slide",
	"slice %x start=[0,1] step=[1,1] : f32[2,3]":        "leaves dimension 1",
	"slice %x start=[0,0] step=[1,0] : f32[2,3]":        "step 0",
	"pool %x combine=max window=[1,1,1,0,0][1,0,1,0,0]": "stride 0",
	"parallel %i { func g(%a i32[]) { return %a } }":    "is not placed",
	"case %i { func g() { %a = neg %x; return %a } }":   "%x is not defined",
	"fusion %i { func g(%a i32[] range=[3,3]) { return %a } }": "empty or too wide",
}

func withValue(value string) string {
	return "func f(%x f32[2,3], %i i32[], %p bool[]) {\n%v = " + value + "\nreturn }"
}

func TestIllFormedValuesAreRefused(t *testing.T) {
	for value, want := range illFormed {
		_, err := ir.Parse(withValue(value))
		assert.ErrorContains(t, err, want, value)
		assert.ErrorContains(t, err, "IR line", value)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	_, err := ir.Parse(strings.Repeat("func f() { %v = fusion { ", 100_000))
	assert.ErrorContains(t, err, "nest more than")
}

func TestVerifyFindsWhatAPassCanBreak(t *testing.T) {
	const text = `func f(%x f32[2], %i i32[]) {
		%a = neg %x; %b = add %a %x
		%c = case %i %b { func g(%y f32[2]) { %z = abs %y; return %z } }
		%d = result %c; return %d }`
	for want, damage := range map[string]func(f *ir.Func){
		"%2 (neg): an argument is not defined before it": func(f *ir.Func) { f.Values[0].Args[0] = f.Values[1] },
		"func g, %1 (abs): an argument is not defined":   func(f *ir.Func) { f.Values[2].Bodies[0].Values[0].Args[0] = f.Params[0] },
		"its ID is 7":                        func(f *ir.Func) { f.Values[1].ID = 7 },
		"the parameter's index is 5":         func(f *ir.Func) { f.Params[1].Index = 5 },
		"parameters and values are mixed up": func(f *ir.Func) { f.Values[0].Op = ir.Param },
		"don't match":                        func(f *ir.Func) { f.Values[1].Type.Shape = []int{3} },
		"invalid op":                         func(f *ir.Func) { f.Values[1].Op = ir.Invalid },
		"result 0 is not one of its tensors": func(f *ir.Func) { f.Results[0] = f.Values[2] },
	} {
		f, err := ir.Parse(text)
		require.NoError(t, err)
		require.NoError(t, ir.Verify(f))
		damage(f)
		assert.ErrorContains(t, ir.Verify(f), want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(awkward)
	for value := range illFormed {
		f.Add(withValue(value))
	}
	for seed := range uint64(20) {
		c, _ := irtest.Random(seed)
		f.Add(c.Func.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ir.Parse(text)
		if err != nil {
			return
		}
		require.NoError(t, ir.Verify(parsed))
		again, err := ir.Parse(parsed.String())
		require.NoError(t, err)
		require.Equal(t, parsed.String(), again.String())
	})
}
