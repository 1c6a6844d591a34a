package opstest

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ops"
	"github.com/kiln-aot/kiln/internal/ops/numeric"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestKernelsAgreeWithTensorFlow(t *testing.T) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			before := mapSlice(c.Inputs, tensors.Clone)
			require.NoError(t, c.Check(c.Run(t.Context())))
			for i, input := range c.Inputs {
				assert.True(t, tensors.Identical(before[i], input), "input %d was changed", i)
			}
		})
	}
}

func TestLoweringsAgreeWithTensorFlow(t *testing.T) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t *testing.T) {
			p, err := c.Lower()
			if declined := new(row.Declined); errors.As(err, &declined) {
				definition, _ := ops.Lookup(c.Site.Op)
				require.NotNil(t, definition.Host, "it declines (%v), and has no kernel", err)
				return
			}
			if err != nil {
				require.NoError(t, c.Check(nil, err))
				return
			}
			require.NoError(t, ir.Verify(p.Func))
			require.NoError(t, p.Check(interp.Run(t.Context(), p.Func, interp.Env{}, p.Args...)))
		})
	}
}

func TestEveryNumericOpIsRecorded(t *testing.T) {
	assert.Empty(t, Unrecorded(numeric.Families()))
	assert.Equal(t, []string{"Unheard"}, Unrecorded(map[string]row.Table{"": {"Unheard": {}, "Add": {}}}))
}

func TestProgramsCoverMostCases(t *testing.T) {
	programs := Programs()
	assert.Greater(t, len(programs), 1000)
	for _, p := range programs {
		require.Len(t, p.Args, len(p.Func.Params), p.Name)
	}
}

func TestCheckNoticesDifferences(t *testing.T) {
	floats := func(values ...float64) []*tensor.Tensor { return []*tensor.Tensor{tensors.Vector(values)} }
	answer := Answer{Want: floats(100, 1, math.Inf(1), math.NaN()), Tolerance: 0.01}
	require.NoError(t, answer.Check(floats(100, 1.5, math.Inf(1), math.NaN()), nil))
	assert.Error(t, answer.Check(floats(100, 2.5, math.Inf(1), math.NaN()), nil))
	assert.Error(t, answer.Check(floats(100, math.NaN(), math.Inf(1), math.NaN()), nil))
	assert.Error(t, answer.Check(floats(100, 1, math.MaxFloat64, math.NaN()), nil))
	assert.Error(t, answer.Check(floats(100, 1, math.Inf(1), 0), nil))
	assert.Error(t, answer.Check(floats(100, 1), nil))
	assert.Error(t, answer.Check(nil, errors.New("failed")))
	answer.Pointwise = true
	assert.Error(t, answer.Check(floats(100, 1.5, math.Inf(1), math.NaN()), nil))
	answer.Fails = true
	assert.Error(t, answer.Check(answer.Want, nil))
}
