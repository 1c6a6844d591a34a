package runner_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/internal/bundle/bundletest"
	"github.com/kiln-aot/kiln/internal/device"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/runner"
	"github.com/kiln-aot/kiln/tensor"
)

// The sample fails on a zero, so this also shows that the padding is made of real rows.
func TestAnyBatchSize(t *testing.T) {
	onEachMemory(t, func(t *testing.T, model *runner.Model) {
		var x, y []float32
		for row := range 12 {
			outputs, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(x...)})
			require.NoError(t, err)
			require.True(t, tensors.Identical(matrix(y...), outputs["y"]), "%d rows give %v", row, outputs["y"])
			value := float32(row + 1)
			x, y = append(x, value, 1), append(y, 2*value, 3)
		}
		x[len(x)-1] = -1
		_, err := model.Run(t.Context(), "", tensor.Map{"x": matrix(x...)})
		assert.EqualError(t, err, `signature "serving_default", rows 8 to 11, node "positive" (Op): x must be positive`)
	})
}

func TestPiecesWasteLittle(t *testing.T) {
	var pieces []int
	bundletest.Register("pieces", bundletest.Func(func(_ *device.Call, args, _ []device.Buffer) error {
		pieces = append(pieces, args[0].Size)
		return nil
	}))
	b := bundletest.New("pieces")
	for i, rows := range []int{32, 1, 8} {
		b.Cluster(fmt.Sprintf("func f(%%x u8[%d]) { return %%x }", rows))
		ports := bundletest.Ports{"x": bundletest.Spec(tensor.Uint8, rows)}
		b.ShapeSet("f", ports, ports, true, fmt.Sprintf("r1 = launch #%d r0; return r1", i))
	}
	model := load(t, b)
	for rows, want := range map[int][]int{
		2: {1, 1}, 7: {8}, 9: {8, 1}, 16: {8, 8}, 30: {32}, 64: {32, 32}, 71: {32, 32, 8},
	} {
		pieces = nil
		_, err := model.Run(t.Context(), "", tensor.Map{"x": tensors.Vector(make([]uint8, rows))})
		require.NoError(t, err)
		assert.Equal(t, want, pieces, "%d rows", rows)
	}
}

func TestStringsAndUnbatchedValues(t *testing.T) {
	b := bundletest.New("interp")
	words := bundletest.Spec(tensor.String, 2)
	ports := bundletest.Ports{"left": words, "right": words, "whole": bundletest.Spec(tensor.Int32, 2)}
	b.ShapeSet("f", ports, ports, true, "return r1, r0, r2")
	batching := b.Signatures[0].ShapeSets[0].Batching
	batching.Inputs[2], batching.Outputs[2] = false, false
	model := load(t, b)

	abc, xyz := tensors.Vector([]string{"a", "b", "c"}), tensors.Vector([]string{"x", "y", "z"})
	whole := tensors.Vector([]int32{5, 6})
	outputs, err := model.Run(t.Context(), "", tensor.Map{"left": abc, "right": xyz, "whole": whole})
	require.NoError(t, err)
	assert.Equal(t, tensor.Map{"left": xyz, "right": abc, "whole": whole}, outputs)

	_, err = model.Run(t.Context(), "", tensor.Map{"left": abc, "right": tensors.Vector([]string{"x"}), "whole": whole})
	assert.ErrorContains(t, err,
		"got left=[3] right=[1] whole=[2], but the bundle was compiled for left=[2] right=[2] whole=[2]")
}

func TestDependentRowsAreNotSplit(t *testing.T) {
	b := bundletest.Sample("interp")
	for i := range b.Signatures[0].ShapeSets {
		b.Signatures[0].ShapeSets[i].Batching = nil
	}
	_, err := load(t, b).Run(t.Context(), "", tensor.Map{"x": matrix(1, 2)})
	assert.EqualError(t, err,
		`signature "serving_default": got x=[1,2], but the bundle was compiled for x=[2,2] or x=[4,2], `+
			"and its rows are not known to be independent, so the batch cannot be split\n"+
			"  hint: compile it again with --shape x=1x2")
}
