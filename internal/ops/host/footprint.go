package host

import (
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// Footprint estimates the bytes of memory behind a tensor, a table or a variant.
func Footprint(value row.Value) (bytes int) {
	switch value := value.(type) {
	case *tensor.Tensor:
		elements := cellsOf(value)
		return elements.bytes() + elements.textBytes(0, elements.len())
	case *lookupTable:
		return value.footprint()
	case tensorList:
		return value.items.root.footprint()
	case optional:
		for _, part := range value.values {
			bytes += Footprint(part)
		}
	}
	return bytes
}

// bytes leaves out the text of strings.
func (c *cells) bytes() int {
	const stringHeaderBytes = 16
	return len(c.data) + len(c.strings)*stringHeaderBytes
}

// textBytes returns the length of the strings among count elements, from start on.
func (c *cells) textBytes(start, count int) (bytes int) {
	if c.size == 0 {
		for _, text := range c.strings[start : start+count] {
			bytes += len(text)
		}
	}
	return bytes
}

func (t *lookupTable) footprint() int {
	const mapEntryBytes = 48
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	e := t.entries
	if e == nil {
		return 0
	}
	return e.slots*mapEntryBytes + e.keys.bytes() + e.values.bytes() + e.textBytes
}

func (n *itemNode) footprint() int {
	const nodeBytes = 128
	switch {
	case n == nil:
		return 0
	case n.item != nil:
		return nodeBytes + Footprint(n.item)
	case n.children == nil:
		return nodeBytes
	}
	bytes := nodeBytes
	for _, child := range n.children {
		bytes += child.footprint()
	}
	return bytes
}
