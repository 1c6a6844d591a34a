package cluster

// order is a list of items that can tell in constant time which of two comes first. Each item has
// a label, and labels grow along the list. When an insertion finds no free label, it spreads out the
// labels around it, which takes logarithmic time on average.
type order struct {
	label      []uint64
	prev, next []int
	head, tail int // sentinels, numbered after the items
}

const labelRange = 1 << 62

func newOrder(items []int) *order {
	size := len(items) + 2
	o := &order{label: make([]uint64, size), prev: make([]int, size), next: make([]int, size), head: size - 2, tail: size - 1}
	last := o.head
	for _, item := range items {
		o.link(last, item)
		last = item
	}
	o.link(last, o.tail)
	o.label[o.tail] = labelRange
	o.spread(o.head, o.tail, len(items))
	return o
}

func (o *order) before(a, b int) bool { return o.label[a] < o.label[b] }

func (o *order) link(a, b int) { o.next[a], o.prev[b] = b, a }

func (o *order) remove(item int) { o.link(o.prev[item], o.next[item]) }

// moveAfter puts item right behind anchor.
func (o *order) moveAfter(anchor, item int) {
	if anchor == item {
		return
	}
	o.remove(item)
	o.link(item, o.next[anchor])
	o.link(anchor, item)

	// Widen the window until its items are sparse: the more it holds, the more room each must have.
	low, high, count := anchor, o.next[item], 1
	for o.label[high]-o.label[low] <= uint64(count+1)*uint64(count+1) {
		if high != o.tail {
			high = o.next[high]
		} else {
			low = o.prev[low]
		}
		count++
	}
	o.spread(low, high, count)
}

// spread gives evenly spaced labels to the count items between low and high.
func (o *order) spread(low, high, count int) {
	step := (o.label[high] - o.label[low]) / uint64(count+1)
	for item := o.next[low]; item != high; item = o.next[item] {
		o.label[item] = o.label[o.prev[item]] + step
	}
}
