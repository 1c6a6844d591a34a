package backendtest

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ir/interp"
	"github.com/kiln-aot/kiln/internal/ir/irtest"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// networks checks random networks. With caches of several sizes, they are cut into tiles in many ways.
func networks(t *testing.T, target Target, count int) {
	const mostSimulatedFlops, tolerance = 2_000_000, 2e-4
	irtest.EachSeed(t, count, func(t *testing.T, seed uint64) {
		c, l1, flops := irtest.Network(seed), 1024<<(seed%6), 0
		c.Func.Walk(func(v *ir.Value) { flops += v.Flops() })
		if (target.Slow || testing.Short() || target.model().GPU != nil) && flops > mostSimulatedFlops {
			t.Skip("it would take too long")
		}
		weights := interp.Env{Weight: func(i int) (*tensor.Tensor, error) { return c.Weights[i], nil }}
		want, err := interp.Run(t.Context(), c.Func, weights, c.Args...)
		require.NoError(t, err)
		got, err := Run(t, target.WithCaches(l1, 16*l1), c)
		require.NoError(t, err)
		for i := range want {
			// A result that is tiny throughout is a difference of values near 1, and has their error.
			values, largest, worst := tensors.Floats(got[i]), 0.1, 0.0
			for k, value := range tensors.Floats(want[i]) {
				largest, worst = max(largest, math.Abs(value)), max(worst, math.Abs(value-values[k]))
			}
			require.LessOrEqual(t, worst, tolerance*largest, "result %d of %v", i, c.Func)
		}
	})
}
