package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// Blocks of one tensor overlap exactly if they share an element. Those of tensors that share memory may be
// said to when they don't, but never the reverse.
func TestOverlapsAgreesWithTheBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := tensor.Shape(rapid.SliceOfN(rapid.IntRange(1, 4), 0, 3).Draw(t, "shape"))
		buffers := []*plan.Buffer{{}, {Offset: 2 * rapid.IntRange(0, whole.Size()).Draw(t, "offset")}}
		var layouts [2]plan.Layout
		owners, shared := map[int]bool{}, false
		for i := range layouts {
			layout := plan.Layout{
				Buffer: buffers[i*rapid.IntRange(0, 1).Draw(t, "buffer")], Strides: tensors.Strides(whole),
				Type: ir.Type{DType: tensor.Int16},
			}
			for axis, size := range whole {
				start := rapid.IntRange(0, size-1).Draw(t, "start")
				layout.Offset += start * layout.Strides[axis]
				layout.Type.Shape = append(layout.Type.Shape, rapid.IntRange(1, size-start).Draw(t, "size"))
			}
			for at := range tensors.Indices(layout.Type.Shape) {
				address := layout.Buffer.Offset + layout.Start()
				for axis, position := range at {
					address += 2 * position * layout.Strides[axis]
				}
				shared, owners[address] = shared || owners[address], true
			}
			layouts[i] = layout
		}
		if shared || layouts[0].Buffer == layouts[1].Buffer {
			require.Equal(t, shared, layouts[0].Overlaps(layouts[1]))
			require.Equal(t, shared, layouts[1].Overlaps(layouts[0]))
		}
	})
}
