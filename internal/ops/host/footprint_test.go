package host

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func TestFootprintFollowsTheContents(t *testing.T) {
	const size, slack = 10_000, 500
	text, numbers := tensors.Scalar(strings.Repeat("x", size)), tensors.Vector(make([]int8, size))
	list := newList(numbers.Spec(), 1000).with(0, numbers, false)
	for _, value := range []row.Value{text, numbers, list, optional{present: true, values: []row.Value{text}}} {
		assert.InDelta(t, size, Footprint(value), slack, "%T", value)
	}

	table := &lookupTable{keyType: tensor.String, valueType: tensor.String}
	table.entries = table.newEntries(0)
	table.update(text, text, nil)
	table.update(text, text, nil)
	assert.InDelta(t, 2*size, Footprint(table), slack)
	table.update(text, tensors.Scalar(""), nil)
	table.update(text, nil, nil)
	assert.Less(t, Footprint(table), slack)
}
