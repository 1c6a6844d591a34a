package cuda

import (
	"slices"

	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// memoryID names the arena or one result.
type memoryID struct {
	space pb.Space
	index int32
}

func memoryOf(ref *pb.Ref) memoryID {
	if ref.Space == pb.Space_ARENA {
		return memoryID{space: ref.Space}
	}
	return memoryID{ref.Space, ref.Index}
}

// stretch is the bytes between two neighbouring ends of refs, with the launches that used them last.
type stretch struct {
	writer  int // counted from 1
	readers []int
}

// stretches divides memory at every end of a ref.
type stretches struct {
	ends  []int64
	items []stretch
}

func (s *stretches) within(ref *pb.Ref) []stretch {
	if s == nil {
		return nil
	}
	first, _ := slices.BinarySearch(s.ends, ref.Offset)
	end, _ := slices.BinarySearch(s.ends, ref.Offset+ref.Size)
	return s.items[first:end]
}

// divide leaves out parameters and weights, which nothing writes.
func divide(launches []launch) map[memoryID]*stretches {
	memories := map[memoryID]*stretches{}
	for _, l := range launches {
		for _, ref := range l.Refs {
			if ref.Space != pb.Space_ARENA && ref.Space != pb.Space_RESULT {
				continue
			}
			id := memoryOf(ref)
			if memories[id] == nil {
				memories[id] = new(stretches)
			}
			memories[id].ends = append(memories[id].ends, ref.Offset, ref.Offset+ref.Size)
		}
	}
	for _, memory := range memories {
		slices.Sort(memory.ends)
		memory.ends = slices.Compact(memory.ends)
		memory.items = make([]stretch, len(memory.ends))
	}
	return memories
}

// dependencies returns, for each launch, the earlier ones that write what it uses or read what it writes.
// Kernels with checks all write the status, so they keep their order.
func dependencies(launches []launch) [][]int {
	memories, after := divide(launches), make([][]int, len(launches))
	for i, l := range launches {
		var earlier []int
		for _, ref := range l.Refs {
			for _, s := range memories[memoryOf(ref)].within(ref) {
				if s.writer > 0 {
					earlier = append(earlier, s.writer-1)
				}
				if ref.Written {
					earlier = append(earlier, s.readers...)
				}
			}
		}
		after[i] = withoutImplied(earlier, after)
		for _, ref := range l.Refs {
			items := memories[memoryOf(ref)].within(ref)
			for j := range items {
				if ref.Written {
					items[j] = stretch{writer: i + 1, readers: items[j].readers[:0]}
				} else {
					items[j].readers = append(items[j].readers, i)
				}
			}
		}
	}
	return after
}

// withoutImplied drops repeats, and the launches that another in the list waits for directly.
func withoutImplied(earlier []int, after [][]int) []int {
	slices.Sort(earlier)
	earlier = slices.Compact(earlier)
	implied := map[int]bool{}
	for _, i := range earlier {
		for _, j := range after[i] {
			implied[j] = true
		}
	}
	return slices.DeleteFunc(earlier, func(i int) bool { return implied[i] })
}
