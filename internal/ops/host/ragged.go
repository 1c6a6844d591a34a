package host

import (
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// sparseIndicesOfSplits returns the indices and the tightest dense shape of a ragged tensor with
// valid row splits, outermost first.
func sparseIndicesOfSplits(nested ...[]int64) (indices, shape *tensor.Tensor) {
	sizes := []int64{int64(len(nested[0]) - 1)}
	var outer []int64 // the index of each row of the current level; nil at the first
	for level, splits := range nested {
		rank, longest := level+2, int64(0)
		inner := allocate[int64](int(splits[len(splits)-1]), rank)
		for r := range len(splits) - 1 {
			longest = max(longest, splits[r+1]-splits[r])
			for i := splits[r]; i < splits[r+1]; i++ {
				index := inner[int(i)*rank:][:rank]
				if level == 0 {
					index[0] = int64(r)
				} else {
					copy(index, outer[r*(rank-1):][:rank-1])
				}
				index[rank-1] = i - splits[r]
			}
		}
		outer, sizes = inner, append(sizes, longest)
	}
	return tensor.Of(outer, len(outer)/len(sizes), len(sizes)), tensors.Vector(sizes)
}
