package mathx_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func trace(name string, wide bool) (steps []step, result int) {
	t := &tracer{wide: wide}
	result = apply(t, name, t.record("argument"), t.record("argument"))
	return t.steps, result
}

func count(steps []step, kind string) int {
	return len(slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.kind != kind }))
}

// peakLive returns the most values alive at once, when the steps run in order and constants stay in memory.
func peakLive(steps []step, result int) int {
	live, peak := map[int]bool{result: true}, 0
	for i, s := range slices.Backward(steps) {
		delete(live, i)
		for _, operand := range s.operands {
			if operand != aConstant {
				live[operand] = true
			}
		}
		peak = max(peak, len(live))
	}
	return peak
}

// These run in the epilogues of matrix products, where every operation and register counts.
func TestCostOfHotFunctions(t *testing.T) {
	type cost struct{ operations, divisions, live int }
	for name, want := range map[string]cost{
		"Exp":      {14, 0, 3},
		"Logistic": {14, 1, 3},
		"Tanh":     {15, 1, 4},
		"Erf":      {16, 1, 4},
		"Erfc":     {33, 1, 5},
		"Gelu":     {14, 0, 4},
	} {
		steps, result := trace(name, false)
		got := cost{len(steps) - count(steps, "argument"), count(steps, "divide"), peakLive(steps, result)}
		assert.Equal(t, want, got, name)
	}
}

func TestFloat32DividesAtMostOnce(t *testing.T) {
	for _, f := range functions {
		steps, _ := trace(f.name, false)
		assert.LessOrEqual(t, count(steps, "divide"), 1, f.name)
	}
}

// Some targets keep masks in registers of their own.
func TestMasksOnlyFeedSelect(t *testing.T) {
	for _, f := range functions {
		for _, wide := range []bool{false, true} {
			steps, _ := trace(f.name, wide)
			for _, s := range steps {
				for i, operand := range s.operands {
					isMask := operand != aConstant && steps[operand].kind == "compare"
					assert.Equal(t, s.kind == "select" && i == 0, isMask, f.name)
				}
			}
		}
	}
}
