package host

import (
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
)

func unicodeOps() row.Table {
	return rowsByNames(row.Table{
		"UnicodeDecode UnicodeDecodeWithOffsets": {Host: unicodeDecode, Why: whyStrings, Infer: inferUnicodeDecode},

		"UnicodeEncode":    {Host: unicodeEncode, Why: whyStrings, Infer: inferUnicodeEncode},
		"UnicodeTranscode": {Host: unicodeTranscode, Why: whyStrings, Infer: row.SameShape},
		"UnicodeScript":    {Host: row.Simple(unicodeScript), Why: "it searches Unicode's tables", Infer: row.SameShape},
	})
}

// nextChar decodes the start of a text that is not empty. If that is malformed, size says how much to skip.
type nextChar func(text string) (char rune, size int, ok bool)

// nextUTF8 treats the longest prefix of a valid sequence as one error, as Unicode recommends.
func nextUTF8(text string) (char rune, size int, ok bool) {
	char, size = utf8.DecodeRuneInString(text)
	if char != utf8.RuneError || size > 1 {
		return char, size, true
	}
	for size < len(text) && !utf8.FullRuneInString(text[:size+1]) {
		size++
	}
	return utf8.RuneError, size, false
}

func nextUTF16(order binary.ByteOrder) nextChar {
	const firstTrailing = 0xdc00
	return func(text string) (rune, int, bool) {
		if len(text) < 2 {
			return 0, len(text), false
		}
		first := rune(order.Uint16(bytesOfString(text)))
		switch {
		case !utf16.IsSurrogate(first):
			return first, 2, true
		case first >= firstTrailing:
			return 0, 2, false
		case len(text) < 4:
			return 0, len(text), false
		}
		if char := utf16.DecodeRune(first, rune(order.Uint16(bytesOfString(text[2:])))); char != utf8.RuneError {
			return char, 4, true
		}
		return 0, 2, false
	}
}

func nextUTF32(order binary.ByteOrder) nextChar {
	return func(text string) (rune, int, bool) {
		if len(text) < 4 {
			return 0, len(text), false
		}
		char := rune(order.Uint32(bytesOfString(text)))
		return char, 4, utf8.ValidRune(char)
	}
}

// charReader decodes text and applies a node's policy for errors.
type charReader struct {
	next nextChar
	// For an encoding that names no byte order: the marks that may start a text, and the decoder
	// that goes with the second.
	bigMark, littleMark string
	nextLittle          nextChar

	errorPolicy
	replaceControls bool
}

type errorPolicy struct {
	strict, ignore bool
	replacement    rune
}

func newErrorPolicy(site row.Site) errorPolicy {
	mode, replacement := site.Str("errors"), site.Int("replacement_char")
	ensure(mode == "strict" || mode == "ignore" || mode == "replace", "errors %q is not strict, ignore or replace", mode)
	ensure(0 <= replacement && replacement <= unicode.MaxRune, "replacement_char %d is not a code point", replacement)
	return errorPolicy{strict: mode == "strict", ignore: mode == "ignore", replacement: rune(replacement)}
}

func newCharReader(site row.Site) *charReader {
	r := &charReader{errorPolicy: newErrorPolicy(site), replaceControls: site.Bool("replace_control_characters")}
	big, little, name := binary.BigEndian, binary.LittleEndian, site.Str("input_encoding")
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name)) {
	case "utf8":
		r.next = nextUTF8
	case "utf16be":
		r.next = nextUTF16(big)
	case "utf16le":
		r.next = nextUTF16(little)
	case "utf16":
		r.next, r.nextLittle = nextUTF16(big), nextUTF16(little)
		r.bigMark, r.littleMark = "\xfe\xff", "\xff\xfe"
	case "utf32be":
		r.next = nextUTF32(big)
	case "utf32le":
		r.next = nextUTF32(little)
	case "utf32":
		r.next, r.nextLittle = nextUTF32(big), nextUTF32(little)
		r.bigMark, r.littleMark = "\x00\x00\xfe\xff", "\xff\xfe\x00\x00"
	case "latin1", "iso88591":
		r.next = func(text string) (rune, int, bool) { return rune(text[0]), 1, true }
	case "ascii", "usascii":
		r.next = func(text string) (rune, int, bool) { return rune(text[0]), 1, text[0] < utf8.RuneSelf }
	default:
		diag.Throw(diag.Errorf("the input encoding %q is not supported", name).
			WithHint("kiln reads UTF-8, UTF-16, UTF-32, ISO-8859-1 and US-ASCII; convert the text before the call"))
	}
	return r
}

// read calls emit with each character of a text and the offset of its first byte.
func (r *charReader) read(text string, emit func(char rune, offset int)) {
	next, at := r.next, 0
	if r.nextLittle != nil && strings.HasPrefix(text, r.littleMark) {
		next, at = r.nextLittle, len(r.littleMark)
	} else if strings.HasPrefix(text, r.bigMark) {
		at = len(r.bigMark)
	}
	for offset := 0; at < len(text); offset = at { // a mark counts as part of the first character
		char, size, ok := next(text[at:])
		if !ok && r.strict {
			diag.Throwf("the string %.60q is malformed at byte %d", text, at)
		}
		at += size
		if ok && (char >= ' ' || !r.replaceControls) {
			emit(char, offset)
		} else if !r.ignore {
			emit(r.replacement, offset)
		}
	}
}

func charWriter(site row.Site) func(text []byte, char rune) []byte {
	switch name := site.Str("output_encoding"); name {
	case "UTF-16-BE":
		return func(text []byte, char rune) []byte {
			if first, second := utf16.EncodeRune(char); first != utf8.RuneError {
				text, char = binary.BigEndian.AppendUint16(text, uint16(first)), second
			}
			return binary.BigEndian.AppendUint16(text, uint16(char))
		}
	case "UTF-32-BE":
		return func(text []byte, char rune) []byte { return binary.BigEndian.AppendUint32(text, uint32(char)) }
	default:
		ensure(name == "UTF-8", "output_encoding %q is not UTF-8, UTF-16-BE or UTF-32-BE", name)
		return utf8.AppendRune
	}
}

func unicodeDecode(site row.Site) func(*row.Call) []row.Value {
	reader, withOffsets := newCharReader(site), len(site.OutputTypes) > 2
	return func(c *row.Call) []row.Value {
		input := c.Strings(0)
		var chars []int32
		var offsets []int64
		emit := func(char rune, offset int) {
			chars = append(chars, char)
			if withOffsets {
				offsets = append(offsets, int64(offset))
			}
		}
		splits := make([]int64, len(input)+1)
		for i, text := range input {
			reader.read(text, emit)
			splits[i+1] = int64(len(chars))
		}
		outputs := []row.Value{indexVector(splits, outputType(site, 0)), tensors.Vector(chars)}
		if withOffsets {
			outputs = append(outputs, tensors.Vector(offsets))
		}
		return outputs
	}
}

func inferUnicodeDecode(n *row.Inference) {
	for i := range n.Outputs {
		n.SetShape(i, unknown)
	}
	if in := n.In(0); in.Static() {
		n.SetShape(0, plus(in.Shape.Size(), 1))
	}
}

func unicodeTranscode(site row.Site) func(*row.Call) []row.Value {
	reader, write := newCharReader(site), charWriter(site)
	return func(c *row.Call) []row.Value {
		var written []byte
		emit := func(char rune, _ int) { written = write(written, char) }
		return rewriteStrings(c, func(result []byte, text string) []byte {
			written = result
			reader.read(text, emit)
			return written
		})
	}
}

func unicodeEncode(site row.Site) func(*row.Call) []row.Value {
	policy, write := newErrorPolicy(site), charWriter(site)
	return func(c *row.Call) []row.Value {
		chars := tensors.Data[int32](rankedIn(c, 0, "input_values", 1))
		splits := splitsIn(c, 1, "input_splits", len(chars))
		texts := newTextBuilder(len(splits) - 1)
		for r := range len(splits) - 1 {
			text := texts.data
			for _, char := range chars[splits[r]:splits[r+1]] {
				switch {
				case utf8.ValidRune(char) && !unicode.Is(unicode.Noncharacter_Code_Point, char):
					text = write(text, char)
				case policy.strict:
					diag.Throwf("%d is not a Unicode character", char)
				case !policy.ignore:
					text = write(text, policy.replacement)
				case 0 <= char && char <= unicode.MaxRune: // TensorFlow ignores only what is out of range
					text = write(text, char)
				}
			}
			texts.finish(text)
		}
		return []row.Value{texts.tensor(len(splits) - 1)}
	}
}

func inferUnicodeEncode(n *row.Inference) { n.SetShape(0, plus(dimOf(n.In(1), 0), -1)) }
