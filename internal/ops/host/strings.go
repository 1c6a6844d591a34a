package host

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ir"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

const whyStrings = "it works on strings"

func stringOps() row.Table {
	return row.Table{
		"StringStrip":         {Host: row.Simple(stringStrip), Why: whyStrings, Infer: row.SameShape},
		"StringLength":        {Host: stringLength, Why: whyStrings, Infer: row.SameShape},
		"Substr":              {Host: substr, Why: whyStrings, Infer: inferSubstr},
		"StringJoin":          {Host: row.Simple(stringJoin), Why: whyStrings, Infer: inferStringJoin},
		"ReduceJoin":          {Host: row.Simple(reduceJoin), Why: whyStrings, Infer: inferReduceJoin},
		"UnsortedSegmentJoin": {Host: row.Simple(segmentJoin), Why: whyStrings, Infer: inferSegmentJoin},
		"StringSplit":         {Host: stringSplit, Why: whyStrings, Infer: inferStringSplit},
		"StringSplitV2":       {Host: stringSplitV2, Why: whyStrings, Infer: inferStringSplit},
		"StringNGrams":        {Host: stringNGrams, Why: whyStrings, Infer: inferStringNGrams},
	}
}

// isSpace is C's isspace: TensorFlow knows no white space beyond ASCII.
func isSpace(char byte) bool { return char == ' ' || '\t' <= char && char <= '\r' }

func trimLeadingSpace(text string) string {
	for text != "" && isSpace(text[0]) {
		text = text[1:]
	}
	return text
}

func trimSpace(text string) string {
	for text != "" && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return trimLeadingSpace(text)
}

func stringStrip(c *row.Call) []row.Value { return mapStrings(c, trimSpace) }

// countsCharacters reads the attribute that chooses between bytes and UTF-8 characters.
func countsCharacters(site row.Site) bool {
	unit := site.Str("unit")
	ensure(unit == "BYTE" || unit == "UTF8_CHAR", "unit %q is neither BYTE nor UTF8_CHAR", unit)
	return unit == "UTF8_CHAR"
}

func stringLength(site row.Site) func(*row.Call) []row.Value {
	length := func(text string) int32 { return int32(len(text)) }
	if countsCharacters(site) {
		length = func(text string) (count int32) {
			for i := range len(text) {
				if utf8.RuneStart(text[i]) {
					count++
				}
			}
			return count
		}
	}
	return func(c *row.Call) []row.Value { return mapStrings(c, length) }
}

func substr(site row.Site) func(*row.Call) []row.Value {
	cut := cutBytes
	if countsCharacters(site) {
		cut = cutCharacters
	}
	return func(c *row.Call) []row.Value {
		ensure(c.In(1).Shape().Equal(c.In(2).Shape()), "pos and len must have the same shape")
		shape := ir.BroadcastShape(c.In(0).Shape(), c.In(1).Shape())
		input := tensors.Data[string](broadcastTo(c.In(0), shape))
		positions, lengths := tensors.Int64s(broadcastTo(c.In(1), shape)), tensors.Int64s(broadcastTo(c.In(2), shape))
		result := make([]string, len(input))
		for i, text := range input {
			var ok bool
			if result[i], ok = cut(text, positions[i], lengths[i]); !ok {
				diag.Throwf("pos %d is out of range for the string %.60q at index %d", positions[i], text, i)
			}
		}
		return []row.Value{tensor.Of(result, shape...)}
	}
}

func cutBytes(text string, position, length int64) (string, bool) {
	if position < 0 {
		position += int64(len(text))
	}
	if position < 0 || position > int64(len(text)) {
		return "", false
	}
	if text = text[position:]; length >= 0 && length < int64(len(text)) {
		return text[:length], true
	}
	return text, true
}

func cutCharacters(text string, position, length int64) (string, bool) {
	start, ok := skipCharacters(text, position)
	if position < 0 {
		for start = len(text); position < 0 && start > 0; position++ {
			for start--; start > 0 && !utf8.RuneStart(text[start]); {
				start--
			}
		}
		ok = position == 0
	}
	end, _ := skipCharacters(text[start:], length)
	return text[start : start+end], ok
}

// skipCharacters returns the offset after count characters, and whether there are that many.
func skipCharacters(text string, count int64) (offset int, ok bool) {
	for ; count > 0 && offset < len(text); count-- {
		for offset++; offset < len(text) && !utf8.RuneStart(text[offset]); {
			offset++
		}
	}
	return offset, count <= 0
}

func inferSubstr(n *row.Inference) {
	text, position := n.In(0), n.In(1)
	if text.UnknownRank || position.UnknownRank {
		return
	}
	shape := make(tensor.Shape, max(len(text.Shape), len(position.Shape)))
	for i := range shape {
		size, axis := 1, i-len(shape)
		for _, in := range []row.Fact{text, position} {
			if -axis <= len(in.Shape) && in.Dim(axis) != 1 && (size == 1 || size == unknown) {
				size = in.Dim(axis)
			}
		}
		shape[i] = size
	}
	n.SetShape(0, shape...)
}

func stringJoin(c *row.Call) []row.Value {
	var shape tensor.Shape
	inputs, separator := make([][]string, len(c.Inputs)), c.Str("separator")
	for i := range inputs {
		inputs[i] = c.Strings(i)
		if next := c.In(i).Shape(); len(shape) == 0 {
			shape = next
		} else if len(next) > 0 && !next.Equal(shape) {
			diag.Throwf("cannot join strings of shapes %v and %v", shape, next)
		}
	}
	texts := newTextBuilder(shape.Size())
	for element := range shape.Size() {
		text := texts.data
		for i, input := range inputs {
			if i > 0 {
				text = append(text, separator...)
			}
			text = append(text, input[min(element, len(input)-1)]...) // a scalar serves every element
		}
		texts.finish(text)
	}
	return []row.Value{texts.tensor(shape...)}
}

func inferStringJoin(n *row.Inference) {
	var shape tensor.Shape
	allRanked := true
	for _, in := range n.Inputs {
		allRanked = allRanked && !in.UnknownRank
		if len(shape) == 0 {
			shape = slices.Clone(in.Shape)
		}
		for axis := range shape {
			shape[axis] = firstKnown(shape[axis], dimOf(in, axis))
		}
	}
	if allRanked || len(shape) > 0 {
		n.SetShape(0, shape...)
	}
}

// reducedShape removes axes from a shape, or leaves them with size 1.
func reducedShape(shape tensor.Shape, axes []int, keepDims bool) tensor.Shape {
	reduced := tensor.Shape{}
	for axis, size := range shape {
		if !slices.Contains(axes, axis) {
			reduced = append(reduced, size)
		} else if keepDims {
			reduced = append(reduced, 1)
		}
	}
	return reduced
}

// positiveAxes checks axes that may count from the end.
func positiveAxes(axes []int, rank int) []int {
	positive := make([]int, len(axes))
	for i, axis := range axes {
		positive[i] = row.Axis(axis, rank)
	}
	return positive
}

// knownAxes returns an input's axes if they are known and fit the rank.
func knownAxes(f row.Fact, rank int) (axes []int, ok bool) {
	if f.Static() && f.Shape.Size() == 0 {
		return nil, true
	}
	ok = f.Known.Complete() && diag.Try(func() { axes = positiveAxes(f.Known.Values, rank) }) == nil
	return axes, ok
}

func reduceJoin(c *row.Call) []row.Value {
	input, shape, separator := c.Strings(0), c.In(0).Shape(), c.Str("separator")
	axes := positiveAxes(tensors.Ints(c.In(1)), len(shape))
	kept := ir.OtherAxes(len(shape), axes)
	ensure(len(kept)+len(axes) == len(shape), "reduction_indices names a dimension twice")
	slices.Reverse(axes) // the first one is joined first, so it varies fastest
	strides := tensors.Strides(shape)
	starts := stridedPositions(ir.Pick(shape, kept), ir.Pick(strides, kept))
	offsets := stridedPositions(ir.Pick(shape, axes), ir.Pick(strides, axes))
	texts := newTextBuilder(len(starts))
	for _, start := range starts {
		text := texts.data
		for i, offset := range offsets {
			if i > 0 {
				text = append(text, separator...)
			}
			text = append(text, input[start+offset]...)
			checkTextSize(len(text))
		}
		texts.finish(text)
	}
	return []row.Value{texts.tensor(reducedShape(shape, axes, c.Bool("keep_dims"))...)}
}

func inferReduceJoin(n *row.Inference) {
	if in := n.In(0); !in.UnknownRank {
		if axes, ok := knownAxes(n.In(1), len(in.Shape)); ok {
			n.SetShape(0, reducedShape(in.Shape, axes, n.Bool("keep_dims"))...)
		}
	}
}

// trailingShape returns the dimensions of data that follow those of ids, with which it must start.
func trailingShape(data, ids *tensor.Tensor, name string) tensor.Shape {
	rank := len(ids.Shape())
	if rank > len(data.Shape()) || !data.Shape()[:rank].Equal(ids.Shape()) {
		diag.Throwf("the data's shape %v does not start with the shape %v of %s", data.Shape(), ids.Shape(), name)
	}
	return data.Shape()[rank:]
}

// setTrailing is the inference that goes with trailingShape, for data and ids in the first two inputs.
func setTrailing(n *row.Inference, output, rows int) {
	if data, ids := n.In(0), n.In(1); !ids.UnknownRank && rankOf(data) >= len(ids.Shape) {
		n.SetShape(output, slices.Concat(tensor.Shape{rows}, data.Shape[len(ids.Shape):])...)
	}
}

func segmentJoin(c *row.Call) []row.Value {
	input, separator, segments := c.Strings(0), c.Str("separator"), countIn(c, 2, "num_segments")
	element := trailingShape(c.In(0), c.In(1), "segment_ids")
	shape, width := slices.Concat(tensor.Shape{segments}, element), element.Size()
	joined, total := allocate[[]byte](shape...), 0
	for i, id := range tensors.Int64s(c.In(1)) {
		targets := joined[checkIndex(id, segments, "segment id")*width:]
		for j, text := range input[i*width : (i+1)*width] {
			if len(targets[j]) > 0 { // as in TensorFlow, leading empty strings get no separator
				targets[j] = append(targets[j], separator...)
			}
			targets[j] = append(targets[j], text...)
			total += len(separator) + len(text)
			checkTextSize(total)
		}
	}
	result := make([]string, len(joined))
	for i, text := range joined {
		result[i] = stringOfBytes(text)
	}
	return []row.Value{tensor.Of(result, shape...)}
}

func inferSegmentJoin(n *row.Inference) { setTrailing(n, 0, sizeAt(n.In(2), 0)) }

// splitStrings runs a split op, given the function that appends the tokens of one string.
func splitStrings(c *row.Call, appendTokens func(tokens []string, text string) []string) []row.Value {
	input := tensors.Data[string](rankedIn(c, 0, "input", 1))
	var tokens []string
	splits := make([]int64, len(input)+1)
	for i, text := range input {
		tokens = appendTokens(tokens, text)
		splits[i+1] = int64(len(tokens))
	}
	indices, shape := sparseIndicesOfSplits(splits)
	return []row.Value{indices, tensors.Vector(tokens), shape}
}

func stringSplit(site row.Site) func(*row.Call) []row.Value {
	skipEmpty := site.Bool("skip_empty")
	return func(c *row.Call) []row.Value {
		delimiters := stringIn(c, 1, "delimiter")
		if delimiters == "" {
			return splitStrings(c, appendEachByte)
		}
		var isDelimiter [256]bool
		for i := range len(delimiters) {
			isDelimiter[delimiters[i]] = true
		}
		return splitStrings(c, func(tokens []string, text string) []string {
			for start, i := 0, 0; i <= len(text) && text != ""; i++ {
				if i == len(text) || isDelimiter[text[i]] {
					if i > start || !skipEmpty {
						tokens = append(tokens, text[start:i])
					}
					start = i + 1
				}
			}
			return tokens
		})
	}
}

func appendEachByte(tokens []string, text string) []string {
	tokens = slices.Grow(tokens, len(text))
	for i := range len(text) {
		tokens = append(tokens, text[i:i+1])
	}
	return tokens
}

func stringSplitV2(site row.Site) func(*row.Call) []row.Value {
	mostSplits := site.Int("maxsplit") // negative for no limit
	return func(c *row.Call) []row.Value {
		separator := stringIn(c, 1, "sep")
		return splitStrings(c, func(tokens []string, text string) []string {
			if separator == "" && mostSplits != 0 {
				return appendWords(tokens, text, mostSplits)
			}
			for splits := 0; splits != mostSplits; splits++ {
				token, rest, found := strings.Cut(text, separator)
				if !found {
					break
				}
				tokens, text = append(tokens, token), rest
			}
			return append(tokens, text)
		})
	}
}

func appendWords(tokens []string, text string, mostSplits int) []string {
	text = trimLeadingSpace(text)
	for splits := 1; text != ""; splits++ {
		end := 0
		for end < len(text) && !isSpace(text[end]) {
			end++
		}
		tokens, text = append(tokens, text[:end]), trimLeadingSpace(text[end:])
		if splits == mostSplits {
			return append(tokens, text) // even if it is empty, unlike Python
		}
	}
	return tokens
}

func inferStringSplit(n *row.Inference) { setSparse(n, 0, 1, 2, unknown, dimOf(n.In(0), 0), unknown) }

// nGrams holds the attributes of StringNGrams.
type nGrams struct {
	separator, left, right string
	widths                 []int
	padWidth               int // negative for as much as each width allows
	preserveShort          bool
}

func stringNGrams(site row.Site) func(*row.Call) []row.Value {
	const widest = 1 << 16
	g := nGrams{
		separator: site.Str("separator"), left: site.Str("left_pad"), right: site.Str("right_pad"),
		widths: site.Ints("ngram_widths"), padWidth: site.Int("pad_width"),
		preserveShort: site.Bool("preserve_short_sequences"),
	}
	ensure(g.padWidth <= widest, "pad_width must be at most %d", widest)
	mostPadding := max(g.padWidth, 0)
	for _, width := range g.widths {
		ensure(0 < width && width <= widest, "ngram_widths must lie between 1 and %d", widest)
		mostPadding = max(mostPadding, g.padding(width))
	}
	return func(c *row.Call) []row.Value { return g.run(c, mostPadding) }
}

func (g *nGrams) padding(width int) int {
	if g.padWidth < 0 {
		return width - 1
	}
	return min(g.padWidth, width-1)
}

// run joins each padded row once, so that its n-grams are substrings.
func (g *nGrams) run(c *row.Call, padding int) []row.Value {
	tokens := tensors.Data[string](rankedIn(c, 0, "data", 1))
	if len(tokens) == 0 {
		return []row.Value{c.In(0), tensors.Zeros(c.In(1).DType(), rankedIn(c, 1, "data_splits", 1).Shape())}
	}
	splits := splitsIn(c, 1, "data_splits", len(tokens))
	grams := allocate[string](len(g.widths), len(tokens)+padding*len(splits))[:0]
	resultSplits, rows := make([]int64, len(splits)), newTextBuilder(len(splits)-1)
	var starts []int
	for r := range len(splits) - 1 {
		words, text := tokens[splits[r]:splits[r+1]], rows.data
		starts = slices.Grow(starts[:0], len(words)+2*padding+1)
		for i := -padding; i < len(words)+padding; i++ {
			word := g.right
			if i < 0 {
				word = g.left
			} else if i < len(words) {
				word = words[i]
			}
			starts = append(starts, len(text))
			text = append(append(text, word...), g.separator...)
			checkTextSize(len(text))
		}
		starts = append(starts, len(text))
		rows.finish(text)
		joined := rows.strings[r]
		for _, width := range g.widths {
			unused := padding - g.padding(width)
			for first := unused; first+width < len(starts)-unused; first++ {
				grams = append(grams, joined[starts[first]:starts[first+width]-len(g.separator)])
			}
		}
		if g.preserveShort && len(words) > 0 && int64(len(grams)) == resultSplits[r] {
			ensure(g.padWidth >= 0, "pad_width must not be negative if preserve_short_sequences is set")
			grams = append(grams, joined[:len(joined)-len(g.separator)])
		}
		resultSplits[r+1] = int64(len(grams))
	}
	return []row.Value{tensors.Vector(grams), indexVector(resultSplits, c.In(1).DType())}
}

func inferStringNGrams(n *row.Inference) {
	n.SetShape(0, unknown)
	n.SetShape(1, dimOf(n.In(1), 0))
}
