package host

import (
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/tensor"
)

// textBuilder makes many strings with few allocations, by cutting them from shared blocks. A kernel
// appends one string's bytes to data and passes the result to finish.
type textBuilder struct {
	data    []byte // the empty rest of the current block
	strings []string
	total   int
}

func newTextBuilder(count int) *textBuilder {
	return &textBuilder{strings: allocate[string](count)[:0]}
}

// finish adds the string that was appended to data.
func (b *textBuilder) finish(text []byte) {
	const smallestBlock, largestBlock, lowRoom = 128, 64 << 10, 32
	b.total += len(text)
	checkTextSize(b.total)
	b.strings = append(b.strings, stringOfBytes(text))
	// If the text outgrew the block, append moved it, and what is left of the new memory serves instead.
	b.data = text[len(text):]
	if cap(b.data) < lowRoom && len(b.strings) < cap(b.strings) {
		b.data = make([]byte, 0, min(max(2*b.total, smallestBlock), largestBlock))
	}
}

func (b *textBuilder) tensor(dims ...int) *tensor.Tensor { return tensor.Of(b.strings, dims...) }

func checkTextSize(size int) {
	if size > limits.HostResultBytes {
		diag.Throw(limits.Exceeded("the resulting strings are longer than the limit of %d MiB", limits.HostResultBytes>>20))
	}
}

// rewriteStrings runs an op that makes a new string of each string in its first input.
func rewriteStrings(c *row.Call, appendResult func(result []byte, text string) []byte) []row.Value {
	input := c.Strings(0)
	texts := newTextBuilder(len(input))
	for _, text := range input {
		texts.finish(appendResult(texts.data, text))
	}
	return []row.Value{texts.tensor(c.In(0).Shape()...)}
}

// mapStrings runs an op that computes one value of each string in its first input.
func mapStrings[T tensor.Element](c *row.Call, compute func(text string) T) []row.Value {
	input := c.Strings(0)
	values := make([]T, len(input))
	for i, text := range input {
		values[i] = compute(text)
	}
	return []row.Value{tensor.Of(values, c.In(0).Shape()...)}
}
