package irtest

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestASeedGivesOneCase(t *testing.T) {
	first, _ := Random(7)
	second, _ := Random(7)
	assert.Equal(t, first.Func.String(), second.Func.String())
	assert.True(t, slices.EqualFunc(first.Args, second.Args, tensors.Identical))
}

func TestCasesCoverTheIRAndHaveSharpAnswers(t *testing.T) {
	const count = 400
	ops, dtypes := map[ir.Op]bool{}, map[tensor.DType]bool{}
	var failing, empty, exact, sharp int
	for seed := range uint64(count) {
		c, answer := Random(seed)
		require.NoError(t, ir.Verify(c.Func))
		require.NoError(t, answer.Check(c.Interpret(t.Context(), c.Func)), seed)
		c.Func.Walk(func(v *ir.Value) { ops[v.Op], dtypes[v.DType()] = true, true })
		tally := func(counter *int, holds bool) {
			if holds {
				*counter++
			}
		}
		tally(&failing, answer.Fails())
		tally(&empty, slices.ContainsFunc(c.Func.Results, func(v *ir.Value) bool { return v.Size() == 0 }))
		tally(&exact, answer.Sharpness(0) == 1)
		tally(&sharp, answer.Sharpness(1e-3) > 0.9)
	}
	madeByPasses := []ir.Op{ir.WinogradIn, ir.WinogradOut, ir.RoundTF32, ir.Exchange}
	for op := ir.Constant; op <= ir.Case; op++ {
		assert.True(t, ops[op] || slices.Contains(madeByPasses, op), op)
	}
	for _, dtype := range DTypes {
		assert.True(t, dtypes[dtype], dtype)
	}
	assert.True(t, failing > 0 && failing < count/10, failing)
	assert.Greater(t, empty, count/100)
	assert.Greater(t, exact, count/5)
	assert.Greater(t, sharp, count*2/3)
}

func answerFor(t *testing.T, text string, args ...*tensor.Tensor) (*Answer, error) {
	f, err := ir.Parse(text)
	require.NoError(t, err)
	return (&Case{Func: f, Args: args}).Answer()
}

func floats(values ...float32) []*tensor.Tensor { return []*tensor.Tensor{tensors.Vector(values)} }

func TestOnlyInexactElementsMayDiffer(t *testing.T) {
	answer, err := answerFor(t, "func f(%x f32[2]) { %y = mul %x %x; return %y }", floats(1.5, 0.1)...)
	require.NoError(t, err)
	above := func(x float32) float32 { return math.Nextafter32(x, 9) }
	tenth := float32(0.1)
	assert.NoError(t, answer.Check(floats(2.25, above(tenth*tenth)), nil))
	assert.ErrorContains(t, answer.Check(floats(above(2.25), tenth*tenth), nil), "element 0")
	assert.ErrorContains(t, answer.Check(floats(2.25, 0.010001), nil), "element 1")
	assert.Error(t, answer.Check(floats(2.25, float32(math.NaN())), nil))
	assert.Error(t, answer.Check(floats(2.25), nil))
	assert.Error(t, answer.Check(nil, &ir.CheckError{}))
}

func TestAStepAfterRoundingIsOpenOnlyNearTheStep(t *testing.T) {
	const text = "func f(%x f32[2]) { %e = exp %x; %i = convert %e : i32[2]; return %i }"
	answer, err := answerFor(t, text, floats(math.Ln2, 1)...)
	require.NoError(t, err)
	integers := func(values ...int32) []*tensor.Tensor { return []*tensor.Tensor{tensors.Vector(values)} }
	assert.NoError(t, answer.Check(integers(1, 2), nil))
	assert.NoError(t, answer.Check(integers(2, 2), nil))
	assert.Error(t, answer.Check(integers(2, 3), nil))
}

func TestChecksNeedAClearOutcome(t *testing.T) {
	const text = `func f(%x f32[2]) {
		%e = exp %x; %two = constant [2,2] : f32[2]; %ok = lt %e %two; %at = iota : i32[2]
		%c = check %ok %at text="at {}" @"node"; return %x }`
	_, err := answerFor(t, text, floats(math.Ln2, 0)...)
	assert.ErrorIs(t, err, ErrUnstable)

	answer, err := answerFor(t, text, floats(0, 5)...)
	require.NoError(t, err)
	assert.NoError(t, answer.Check(nil, &ir.CheckError{Source: "node", Text: "at 1"}))
	assert.Error(t, answer.Check(nil, &ir.CheckError{Source: "node", Text: "at 0"}))
	assert.Error(t, answer.Check(floats(0, 5), nil))
}
