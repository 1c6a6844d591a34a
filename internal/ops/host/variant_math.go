package host

import (
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// OverVariants makes a kernel that applies ZerosLike or AddN to each tensor inside lists or optionals,
// as the gradient of a loop or conditional needs. onTensors is the op's kernel for plain tensors.
func OverVariants(onTensors func(*row.Call) []row.Value) func(*row.Call) []row.Value {
	return func(c *row.Call) []row.Value { return []row.Value{mapVariants(c, onTensors)} }
}

func mapVariants(c *row.Call, onTensors func(*row.Call) []row.Value) row.Value {
	inner := func(inputs []row.Value) row.Value {
		call := *c
		call.Inputs = inputs
		return mapVariants(&call, onTensors)
	}
	switch first := row.As[row.Value](c, 0).(type) {
	case tensorList:
		for position := range first.length {
			if items := itemsAt(c, position, first.length); len(items) > 0 {
				first.items = first.items.set(position, inner(items).(*tensor.Tensor))
			}
		}
		return first
	case optional:
		mapped := optional{present: first.present}
		for position := range first.values {
			var parts []row.Value
			for i := range c.Inputs {
				values := row.As[optional](c, i).values
				ensure(len(values) == len(first.values), "the optionals hold %d and %d values", len(first.values), len(values))
				parts = append(parts, values[position])
			}
			mapped.values = append(mapped.values, inner(parts))
		}
		return mapped
	}
	call := *c
	call.OutputTypes = []tensor.DType{c.In(0).DType()}
	return onTensors(&call)[0]
}

// itemsAt returns each list's element at a position. An unset one stands for zeros, and is left out.
func itemsAt(c *row.Call, position, length int) (items []row.Value) {
	for i := range c.Inputs {
		list := listIn(c, i)
		ensure(list.length == length, "the lists have %d and %d elements", length, list.length)
		if item := list.items.get(position); item != nil {
			items = append(items, item)
		}
	}
	return items
}
