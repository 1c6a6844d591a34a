package irpass

import (
	"cmp"
	"slices"

	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/plan"
)

// timeline records when each buffer of one space is in use.
type timeline struct {
	space     plan.Space
	now       int
	buffers   []*plan.Buffer // in order of first use
	weights   map[int]*plan.Buffer
	alignment int // if it is more than plan.Alignment
}

func (t *timeline) newLayout(v *ir.Value) plan.Layout {
	alignment := max(t.alignment, plan.Alignment)
	size := ir.CeilDiv(v.Type.Bytes(), alignment) * alignment
	return denseLayout(&plan.Buffer{Space: t.space, Size: size, Source: v.Source}, v.Type)
}

func (t *timeline) weight(v *ir.Value) *plan.Buffer {
	if t.weights[v.Index] == nil {
		t.weights[v.Index] = &plan.Buffer{Space: plan.Weight, Index: v.Index, Size: v.Type.Bytes()}
	}
	return t.weights[v.Index]
}

// tick starts a new moment, in which the layouts are in use.
func (t *timeline) tick(layouts ...plan.Layout) {
	t.now++
	for _, layout := range layouts {
		if buffer := layout.Buffer; buffer.Space == t.space {
			if buffer.First == 0 {
				buffer.First, t.buffers = t.now, append(t.buffers, buffer)
			}
			buffer.Last = t.now
		}
	}
}

// assignOffsets places the buffers so that none overlaps another in use, and returns the bytes needed.
func (t *timeline) assignOffsets() int {
	// Placing by size takes quadratic time, and is worth it only where it saves much.
	const mostBySize, worthSaving = 1000, 1 << 20
	total := t.placeInOrder()
	if len(t.buffers) > mostBySize || total <= worthSaving {
		return total
	}
	offsets, smaller := t.offsetsBySize()
	if total-smaller < worthSaving {
		return total
	}
	for buffer, offset := range offsets {
		buffer.Offset = offset
	}
	return smaller
}

// offsetsBySize gives each buffer, from the largest down, the lowest offset that is free throughout its use.
func (t *timeline) offsetsBySize() (offsets map[*plan.Buffer]int, total int) {
	bySize := slices.Clone(t.buffers)
	slices.SortStableFunc(bySize, func(a, b *plan.Buffer) int { return cmp.Compare(b.Size, a.Size) })
	offsets = map[*plan.Buffer]int{}
	var placed []*plan.Buffer // by offset
	for _, buffer := range bySize {
		offset := 0
		for _, other := range placed {
			if other.First <= buffer.Last && buffer.First <= other.Last && offsets[other] < offset+buffer.Size {
				offset = max(offset, offsets[other]+other.Size)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, offset, func(b *plan.Buffer, offset int) int {
			return cmp.Compare(offsets[b], offset)
		})
		placed, offsets[buffer], total = slices.Insert(placed, at, buffer), offset, max(total, offset+buffer.Size)
	}
	return offsets, total
}

// placeInOrder gives each buffer the tightest gap there is at its first use, which tends to be memory that is
// still cached.
func (t *timeline) placeInOrder() (total int) {
	byEnd := slices.Clone(t.buffers)
	slices.SortStableFunc(byEnd, func(a, b *plan.Buffer) int { return cmp.Compare(a.Last, b.Last) })
	var gaps []ir.Range // ascending
	for _, buffer := range t.buffers {
		for ; byEnd[0].Last < buffer.First; byEnd = byEnd[1:] {
			gaps = addGap(gaps, ir.Range{Low: byEnd[0].Offset, High: byEnd[0].Offset + byEnd[0].Size})
		}
		best := -1
		for i, gap := range gaps {
			if gap.Len() >= buffer.Size && (best < 0 || gap.Len() < gaps[best].Len()) {
				best = i
			}
		}
		if best < 0 { // grow the space, from the start of a gap at its end if there is one
			gaps = addGap(gaps, ir.Range{Low: total, High: total + buffer.Size + 1})
			best = len(gaps) - 1
			total = gaps[best].Low + buffer.Size
			gaps[best].High = total
		}
		buffer.Offset = gaps[best].Low
		if gaps[best].Low += buffer.Size; gaps[best].Len() == 0 {
			gaps = slices.Delete(gaps, best, best+1)
		}
	}
	return total
}

// addGap inserts a gap, joining it to those that it touches.
func addGap(gaps []ir.Range, gap ir.Range) []ir.Range {
	if gap.Len() == 0 {
		return gaps
	}
	at, _ := slices.BinarySearchFunc(gaps, gap.Low, func(g ir.Range, low int) int { return cmp.Compare(g.Low, low) })
	end := at
	if at < len(gaps) && gaps[at].Low == gap.High {
		gap.High, end = gaps[at].High, at+1
	}
	if at > 0 && gaps[at-1].High == gap.Low {
		gap.Low, at = gaps[at-1].Low, at-1
	}
	return slices.Replace(gaps, at, end, gap)
}
