package host

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestItemTreesKeepTheirOldVersions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		positions := rapid.SliceOf(rapid.IntRange(0, 5000)).Draw(t, "positions")
		trees, wanted := []itemTree{{}}, []map[int]*tensor.Tensor{{}}
		for i, position := range positions {
			item, next := tensors.Scalar(int32(i)), maps.Clone(wanted[i])
			next[position] = item
			trees, wanted = append(trees, trees[i].set(position, item)), append(wanted, next)
		}
		for version, tree := range trees {
			for _, position := range append(positions, 0, 1<<20) {
				require.True(t, wanted[version][position] == tree.get(position), "version %d at %d", version, position)
			}
		}
	})
}
