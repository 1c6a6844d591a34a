package host

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

func encodingOps() row.Table {
	return row.Table{
		"EncodeBase64":     {Host: row.Simple(encodeBase64), Why: whyStrings, Infer: row.SameShape},
		"DecodeBase64":     {Host: row.Simple(decodeBase64), Why: whyStrings, Infer: row.SameShape},
		"DecodeCompressed": {Host: decodeCompressed, Why: whyStrings, Infer: row.SameShape},
		"DecodeCSV":        {Host: decodeCSV, Why: whyStrings, Infer: allLikeFirstInput},
		"DecodePaddedRaw":  {Host: row.Simple(decodePaddedRaw), Why: whyStrings, Infer: inferDecodePaddedRaw},
		"DecodeRaw": {
			Host: row.Simple(decodeRaw), Why: whyStrings, Infer: func(n *row.Inference) { setExtended(n, 0, 0, unknown) },
		},
		"ParseTensor":     {Host: row.Simple(parseTensorOp), Why: whyStrings},
		"SerializeTensor": {Host: row.Simple(serializeTensorOp), Why: whyStrings, Infer: scalarOutputs},
	}
}

func encodeBase64(c *row.Call) []row.Value {
	encoding := base64.RawURLEncoding
	if c.Bool("pad") {
		encoding = base64.URLEncoding
	}
	return rewriteStrings(c, func(result []byte, text string) []byte {
		return encoding.AppendEncode(result, bytesOfString(text))
	})
}

func decodeBase64(c *row.Call) []row.Value {
	return rewriteStrings(c, func(result []byte, text string) []byte {
		if len(text)%4 == 0 {
			text = strings.TrimSuffix(strings.TrimSuffix(text, "="), "=")
		}
		result, err := base64.RawURLEncoding.AppendDecode(result, bytesOfString(text))
		if err != nil || strings.Contains(text, "\n") || strings.Contains(text, "\r") { // Go would skip those
			diag.Throw(diag.Errorf("%.60q is not web-safe base64", text).
				WithHint("write - for + and _ for /, without line breaks"))
		}
		return result
	})
}

func decodeCompressed(site row.Site) func(*row.Call) []row.Value {
	var open func(io.Reader) (io.ReadCloser, error)
	switch kind := site.Str("compression_type"); kind {
	case "":
		return func(c *row.Call) []row.Value { return []row.Value{c.In(0)} }
	case "ZLIB":
		open = zlib.NewReader
	default:
		ensure(kind == "GZIP", "compression_type %q is not ZLIB or GZIP", kind)
		open = func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	}
	return func(c *row.Call) []row.Value {
		total := 0
		return mapStrings(c, func(packed string) string {
			if packed == "" {
				return ""
			}
			var unpacked bytes.Buffer
			reader, err := open(strings.NewReader(packed))
			if err == nil {
				_, err = unpacked.ReadFrom(io.LimitReader(reader, int64(limits.DecompressedBytes-total+1)))
			}
			if err != nil {
				diag.Throwf("cannot decompress the string: %w", err)
			}
			if total += unpacked.Len(); total > limits.DecompressedBytes {
				diag.Throw(limits.Exceeded("the strings decompress to more than %d MiB", limits.DecompressedBytes>>20))
			}
			return stringOfBytes(unpacked.Bytes())
		})
	}
}

func decodeRaw(c *row.Call) []row.Value {
	input, length := c.Strings(0), 0
	for i, text := range input {
		if length = len(input[0]); len(text) != length {
			diag.Throwf("all strings must have one length, but string %d has %d bytes and the first has %d",
				i, len(text), length)
		}
	}
	return reinterpret(c, length)
}

func decodePaddedRaw(c *row.Call) []row.Value {
	length := intIn(c, 1, "fixed_length")
	ensure(length > 0, "fixed_length must be positive, but is %d", length)
	return reinterpret(c, length)
}

// reinterpret reads the first length bytes of each string, padded with zeros, as numbers.
func reinterpret(c *row.Call, length int) []row.Value {
	dtype := outputType(c.Site, 0)
	ensure(dtype.Size() > 0 && length%dtype.Size() == 0, "%d bytes are not a whole number of %v values", length, dtype)
	shape := slices.Concat(c.In(0).Shape(), tensor.Shape{length / dtype.Size()})
	data := newCells(dtype, shape...).data
	for i, text := range c.Strings(0) {
		copy(data[i*length:(i+1)*length], text)
	}
	if !c.Bool("little_endian") {
		for word := range slices.Chunk(data, row.IRType(tensor.Spec{DType: dtype}).DType.Size()) {
			slices.Reverse(word)
		}
	}
	return []row.Value{tensors.FromStoredBytes(dtype, data, shape)}
}

func inferDecodePaddedRaw(n *row.Inference) {
	width := sizeAt(n.In(1), 0)
	if width != unknown {
		width /= max(n.Out(0).DType.Size(), 1)
	}
	setExtended(n, 0, 0, width)
}

type csvFormat struct {
	delimiter byte
	quotes    bool
	columns   []int // those to keep, ascending; all if empty
}

func decodeCSV(site row.Site) func(*row.Call) []row.Value {
	delimiter, missing := site.Str("field_delim"), site.Str("na_value")
	ensure(len(delimiter) == 1, "field_delim %q must be one character", delimiter)
	format := csvFormat{delimiter: delimiter[0], quotes: site.Bool("use_quote_delim"), columns: site.Ints("select_cols")}
	return func(c *row.Call) []row.Value {
		records, width := c.Strings(0), len(site.OutputTypes)
		fields := allocate[string](len(records), width)[:0]
		for i, record := range records {
			if fields = format.appendFields(fields, record); len(fields) != (i+1)*width {
				diag.Throwf("record %d has %d fields, not %d", i, len(fields)-i*width, width)
			}
		}
		outputs := make([]row.Value, width)
		for column, dtype := range site.OutputTypes {
			fallback := c.In(1 + column)
			ensure(fallback.Shape().Size() <= 1, "the default of field %d must have at most one value", column)
			var texts []string
			positions := make([]int, len(records)) // among the default and then the parsed texts
			for i := range records {
				if field := fields[i*width+column]; field != "" && field != missing {
					positions[i], texts = fallback.Shape().Size()+len(texts), append(texts, field)
				} else if fallback.Shape().Size() == 0 {
					diag.Throwf("field %d is required, but record %d lacks it", column, i)
				}
			}
			values := concatRows(flatten(fallback), parseNumbers(texts, dtype, len(texts)))
			outputs[column] = tensors.Reshape(takeRows(values, positions), c.In(0).Shape())
		}
		return outputs
	}
}

func (f *csvFormat) appendFields(fields []string, record string) []string {
	wanted, more := f.columns, record != ""
	for column := 0; more; column++ {
		var field string
		if record != "" {
			if record = strings.TrimLeft(record, "\r\n"); record == "" {
				break
			}
		}
		field, record, more = f.cutField(record)
		if len(f.columns) == 0 {
			fields = append(fields, field)
		} else if column == wanted[0] {
			fields, wanted = append(fields, field), wanted[1:]
			more = more && len(wanted) > 0
		}
	}
	return fields
}

// cutField takes a record's first field, and reports whether a delimiter follows it.
func (f *csvFormat) cutField(record string) (field, rest string, more bool) {
	end := 0
	if f.quotes && strings.HasPrefix(record, `"`) {
		for end = 1; !strings.HasPrefix(record[end:], `"`) || strings.HasPrefix(record[end:], `""`); end++ {
			if end == len(record) {
				diag.Throwf("the quoted field %.60q does not end", record)
			}
			if record[end] == '"' {
				end++
			}
		}
		field = strings.ReplaceAll(record[1:end], `""`, `"`)
		if end++; end < len(record) && record[end] != f.delimiter {
			diag.Throwf("a quote inside the field %.60q must be doubled", record)
		}
	} else {
		for ; end < len(record) && record[end] != f.delimiter; end++ {
			if char := record[end]; char == '\n' || char == '\r' || char == '"' && f.quotes {
				diag.Throwf("the field %.60q holds a quote or a line break, so it must be quoted", record)
			}
		}
		field = record[:end]
	}
	return field, record[min(end+1, len(record)):], end < len(record)
}
